//! Requests to a REST catalog: routes, headers, replies, and the retries that are always safe.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use itertools::Itertools;
use object_store::client::{HttpClient, HttpError, HttpErrorKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;

use super::super::commit_status::{RequestOutcome, RetryPolicy, pause};
use super::super::reply::Reply;
use super::auth::Auth;
use crate::error::{Error, Result, invalid};
use crate::table::io::{Properties, causes, endpoint, may_have_arrived, redact};

/// All but the characters that URLs leave unreserved.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) struct Client {
    http: HttpClient,
    auth: Auth,
    headers: HeaderMap,
    /// Up to and including the catalog's prefix.
    base: String,
    /// The user's properties.
    pub own: Properties,
    /// The user's properties, between the server's defaults and overrides.
    pub properties: Properties,
    pub retry: RetryPolicy,
    /// How long the server remembers an `Idempotency-Key`, if it does.
    pub key_lifetime: Option<Duration>,
    /// Such as `GET /v1/{prefix}/namespaces`. Empty if the server does not list them.
    pub endpoints: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Config {
    defaults: Option<BTreeMap<String, Value>>,
    overrides: Option<BTreeMap<String, Value>>,
    idempotency_key_lifetime: Option<String>,
    endpoints: Option<Vec<String>>,
}

impl Client {
    /// Asks the server for its configuration.
    pub async fn connect(own: &Properties, http: HttpClient) -> Result<Self> {
        let uri = uri(own)?;
        let mut client = Self {
            auth: Auth::new(&uri, own, &http)?,
            http,
            headers: headers(own)?,
            base: format!("{uri}/v1"),
            own: own.clone(),
            properties: own.clone(),
            retry: RetryPolicy::of(own)?,
            key_lifetime: None,
            endpoints: vec![],
        };
        let route = with_query("config", own.get("warehouse").map(|warehouse| ("warehouse", warehouse)));
        let config = client.configuration(&route).await?;
        let properties = texts(config.defaults).with(own).with(&texts(config.overrides));
        let prefix = properties.get("prefix").unwrap_or_default().trim_matches('/');
        // The server sends the prefix ready for the URL.
        let base = endpoint("prefix", &format!("{}/v1/{prefix}", self::uri(&properties)?))?;
        client.base = base.as_str().trim_end_matches('/').into();
        client.headers = headers(&properties)?;
        client.key_lifetime = config.idempotency_key_lifetime.as_deref().map(iso_duration);
        Ok(Self { properties, endpoints: config.endpoints.unwrap_or_default(), ..client })
    }

    /// The first request. If it fails, the error names the settings to look at.
    async fn configuration(&self, route: &str) -> Result<Config> {
        let advised = |error, settings: &str| match error {
            Error::Storage { location, message } if location == redact(&self.url(route)) => {
                Error::Storage { location, message: format!("{}. Check {settings}.", message.trim_end_matches('.')) }
            }
            of_token => of_token,
        };
        let transport =
            if self.base.starts_with("https:") { "uri, ssl.cabundle and ssl.client.cert" } else { "the property uri" };
        let reply = self.get(route).await.map_err(|error| advised(error, transport))?;
        let settings = match reply.status.as_u16() {
            200..300 => return self.parse(route, &reply).map_err(|error| advised(error, "the property uri")),
            401 | 403 | 419 => self.auth.settings(),
            _ => "warehouse, and that uri ends before /v1",
        };
        Err(advised(self.inaccessible(route, &reply.complaint()), settings))
    }

    /// Whether the server lists this endpoint. `None` if it lists none.
    pub fn offers(&self, method: &str, route: &str) -> Option<bool> {
        let is_it = |endpoint: &String| endpoint.starts_with(method) && endpoint.ends_with(route);
        (!self.endpoints.is_empty()).then(|| self.endpoints.iter().any(is_it))
    }

    /// The levels of a namespace as one name.
    pub fn join(&self, namespace: &[String]) -> Result<String> {
        let separator = self.properties.get("namespace-separator").unwrap_or("%1F");
        let separator = percent_decode_str(separator).decode_utf8_lossy();
        if let Some(level) = namespace.iter().find(|level| level.contains(&*separator)) {
            invalid!(
                "The schema name {level:?} holds {separator:?}, which this catalog puts between nested names. Choose another name."
            );
        }
        Ok(namespace.join(&separator))
    }

    pub async fn get(&self, route: &str) -> Result<Reply> {
        self.ask(&Call::new(Method::GET, route, Bytes::new())).await
    }

    /// Sends a request that changes nothing. Gives any reply but a server's error, which is retried and then reported.
    pub async fn ask(&self, call: &Call) -> Result<Reply> {
        let route = &call.route;
        let mut waits = self.retry.waits();
        loop {
            let (error, delay) = match self.exchange(call).await? {
                Ok(reply) if !may_have_arrived(Ok(reply.status)) => return Ok(reply),
                Ok(reply) => (self.refusal(route, &reply), reply.retry_after),
                // A server that is down or silent is reported at once.
                Err(error) if matches!(error.kind(), HttpErrorKind::Connect | HttpErrorKind::Timeout) => {
                    return Err(self.inaccessible(route, &causes(&error)));
                }
                Err(error) => (self.inaccessible(route, &causes(&error)), None),
            };
            pause(waits.next().ok_or(error)?.max(delay.unwrap_or_default())).await;
        }
    }

    /// A request that changes something, with a key of its own if the server takes one.
    pub fn call(&self, method: Method, route: &str, body: impl Into<Bytes>) -> Call {
        Call {
            key: self.key_lifetime.map(|_| uuid::Uuid::now_v7().to_string()),
            ..Call::new(method, route, body.into())
        }
    }

    /// Sends a change once. `answered` interprets a reply that leaves no doubt.
    pub async fn change<T>(&self, call: &Call, answered: impl FnOnce(Reply) -> RequestOutcome<T>) -> RequestOutcome<T> {
        match self.exchange(call).await {
            Ok(Ok(reply)) if reply.status == StatusCode::TOO_MANY_REQUESTS => {
                RequestOutcome::Throttled(self.refusal(&call.route, &reply), reply.retry_after.unwrap_or_default())
            }
            Ok(Ok(reply)) if !may_have_arrived(Ok(reply.status)) => answered(reply),
            Ok(Ok(reply)) => match reply.retry_after.filter(|_| reply.status == StatusCode::SERVICE_UNAVAILABLE) {
                Some(delay) => RequestOutcome::Deferred(self.refusal(&call.route, &reply), delay),
                None => RequestOutcome::Unknown(self.refusal(&call.route, &reply)),
            },
            Ok(Err(error)) if may_have_arrived(Err(&error)) => {
                RequestOutcome::Unknown(self.inaccessible(&call.route, &causes(&error)))
            }
            Ok(Err(error)) => RequestOutcome::Unsent(self.inaccessible(&call.route, &causes(&error))),
            Err(unsent) => RequestOutcome::Unsent(unsent),
        }
    }

    /// Repeats a request that was turned away for an expired token or, unless it is a commit, for coming too soon.
    async fn exchange(&self, call: &Call) -> Result<Result<Reply, HttpError>> {
        let mut waits = self.retry.waits();
        let mut renewed = false;
        let mut table_token = call.table_token.as_deref();
        loop {
            let mut request = Request::builder().method(&call.method).uri(self.url(&call.route));
            if let Some(key) = &call.key {
                request = request.header("idempotency-key", key);
            }
            let mut request =
                request.body(call.body.clone()).map_err(|error| self.inaccessible("", &error.to_string()))?;
            request.headers_mut().extend(self.headers.clone());
            request.headers_mut().extend(call.headers.clone());
            let token = self.auth.authorize(&mut request, table_token).await?;
            let reply = match Reply::fetch(&self.http, request).await {
                Ok(reply) => reply,
                unanswered => return Ok(unanswered),
            };
            match reply.status.as_u16() {
                401 | 419 if table_token.is_some() => table_token = None,
                401 | 419 if !renewed && self.auth.forget(token.as_ref()).await => renewed = true,
                429 if !call.is_commit
                    && let Some(wait) = waits.next() =>
                {
                    pause(wait.max(reply.retry_after.unwrap_or_default())).await;
                }
                _ => return Ok(Ok(reply)),
            }
        }
    }

    /// The body of a reply that should have been a success.
    pub fn parse<'a, T: Deserialize<'a>>(&self, route: &str, reply: &'a Reply) -> Result<T> {
        if !reply.status.is_success() {
            return Err(self.refusal(route, reply));
        }
        // The parser's own message could quote a credential.
        serde_json::from_slice(&reply.body).map_err(|error| {
            let line = error.line();
            let column = error.column();
            self.inaccessible(
                route,
                &format!("the reply is not an Iceberg REST catalog's (line {line}, column {column})"),
            )
        })
    }

    pub fn refusal(&self, route: &str, reply: &Reply) -> Error {
        let complaint = self.properties.scrub(&reply.complaint());
        match reply.status.as_u16() {
            400 | 422 => Error::Invalid(format!("The catalog refused the request: {complaint}")),
            405 | 406 => Error::Unsupported(format!("The catalog does not support the request: {complaint}")),
            _ => self.inaccessible(route, &complaint),
        }
    }

    pub fn inaccessible(&self, route: &str, cause: &str) -> Error {
        Error::Storage { location: redact(&self.url(route)), message: self.properties.scrub(cause) }
    }

    /// The URL of a route, which is below the catalog's prefix unless it is a whole URL. Names in a route are escaped,
    /// and so never are.
    fn url(&self, route: &str) -> String {
        if route.contains("://") { route.into() } else { format!("{}/{route}", self.base) }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Client").field("base", &redact(&self.base)).finish_non_exhaustive()
    }
}

/// A request that can be sent more than once.
pub(super) struct Call {
    method: Method,
    pub route: String,
    body: Bytes,
    key: Option<String>,
    pub headers: HeaderMap,
    /// Came with the table, and is tried before the catalog's own.
    pub table_token: Option<String>,
    /// Whether it changes a table, and so is sent again only after a look at that.
    is_commit: bool,
}

impl Call {
    pub fn new(method: Method, route: &str, body: Bytes) -> Self {
        Self {
            method,
            route: route.into(),
            body,
            key: None,
            headers: HeaderMap::new(),
            table_token: None,
            is_commit: false,
        }
    }

    pub fn committing(self) -> Self {
        Self { is_commit: true, ..self }
    }
}

/// A name as one segment of a route.
pub(super) fn segment(name: &str) -> Result<String> {
    // No escaping keeps a URL parser from resolving the dots.
    if ["", ".", ".."].contains(&name) {
        invalid!("{name:?} cannot be a name in a REST catalog. Choose one that is more than dots.");
    }
    Ok(utf8_percent_encode(name, RESERVED).to_string())
}

pub(super) fn with_query<'a>(route: &str, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query =
        query.into_iter().map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, RESERVED))).join("&");
    if query.is_empty() { route.into() } else { format!("{route}?{query}") }
}

/// Properties from a server. Some send numbers and booleans where the specification has text.
pub(super) fn texts(values: Option<BTreeMap<String, Value>>) -> Properties {
    let values = values.into_iter().flatten().filter(|(_, value)| !value.is_null());
    values.map(|(key, value)| (key, value.as_str().map_or_else(|| value.to_string(), String::from))).collect()
}

fn uri(properties: &Properties) -> Result<String> {
    let Some(uri) = properties.get("uri") else { invalid!("A REST catalog needs the property uri.") };
    Ok(endpoint("uri", uri)?.as_str().trim_end_matches('/').into())
}

fn headers(properties: &Properties) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    // Nessie signs only if it is asked to, and then also for a client that has keys.
    let has_keys = properties.first(&["s3.access-key-id", "s3.profile-name", "s3.role-arn"]).is_some();
    let may_sign = properties.flag("s3.remote-signing-enabled")?.unwrap_or(!has_keys);
    let kinds = if may_sign { "vended-credentials,remote-signing" } else { "vended-credentials" };
    headers.insert("x-iceberg-access-delegation", HeaderValue::from_static(kinds));
    own_headers(properties, headers)
}

/// `headers`, with the `header.*` properties on top.
pub(super) fn own_headers(properties: &Properties, mut headers: HeaderMap) -> Result<HeaderMap> {
    for (key, value) in &properties.0 {
        let Some(name) = key.strip_prefix("header.") else { continue };
        let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.trim())) else {
            invalid!("The property {key} is not a valid HTTP header. Take out spaces in its name, and line breaks.");
        };
        _ = if value.is_empty() { headers.remove(name) } else { headers.insert(name, value) };
    }
    Ok(headers)
}

/// Reads `PT30M` or `P1DT12H`. A part that is not understood counts as no time, which errs on the safe side.
fn iso_duration(text: &str) -> Duration {
    let (date, time) = text.trim_start_matches('P').split_once('T').unwrap_or((text.trim_start_matches('P'), ""));
    let sum = |text: &str, units: &[(char, u64)]| -> u64 {
        let seconds = |part: &str| {
            units
                .iter()
                .find_map(|(unit, length)| Some(u64::from(part.strip_suffix(*unit)?.parse::<u32>().ok()?) * length))
        };
        text.split_inclusive(char::is_alphabetic).filter_map(seconds).sum()
    };
    Duration::from_secs(sum(date, &[('D', 86_400)]) + sum(time, &[('H', 3600), ('M', 60), ('S', 1)]))
}
