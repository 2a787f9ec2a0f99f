//! The HTTP client under object stores and REST catalogs.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use http::StatusCode;
use itertools::Itertools;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, SpawnService,
};
use reqwest::redirect::Policy;

use super::s3_writes::ObjectHeaders;
use super::uplink::UPLINK;
use super::{Properties, Tls, runtime};
use crate::error::{Error, Result, chain, invalid};

/// The times for which a server may stay silent. A long transfer that makes progress never times out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Timeouts {
    pub connect: Duration,
    pub read: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Redirects {
    Follow,
    /// Follow none: a redirected POST becomes a GET, whose success would pass for the POST's.
    Refuse,
}

impl Timeouts {
    /// The timeouts from `{family}.connect-timeout` and `{family}.request-timeout`, in seconds.
    pub fn of(properties: &Properties, family: &str) -> Result<Self> {
        let seconds = |name: &str, default: f64| {
            let key = format!("{family}.{name}");
            match Duration::try_from_secs_f64(properties.number(&key)?.unwrap_or(default)) {
                Ok(duration) if !duration.is_zero() => Ok(duration),
                _ => invalid!("The property {key} must be a number of seconds above 0."),
            }
        };
        Ok(Self { connect: seconds("connect-timeout", 5.0)?, read: seconds("request-timeout", 20.0)? })
    }
}

/// The settings from which a client is built.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ClientSettings {
    timeouts: Timeouts,
    redirects: Redirects,
    tls: Tls,
    proxy: Option<String>,
}

/// The client for one `family` of properties, such as `s3`.
///
/// Clients are shared, because a new one reads the system's certificates and has no open connection.
pub(crate) fn http_client(properties: &Properties, family: &str, redirects: Redirects) -> Result<HttpClient> {
    static CLIENTS: LazyLock<Mutex<HashMap<ClientSettings, HttpClient>>> = LazyLock::new(Mutex::default);
    let javas_proxy = properties.get("http-client.proxy-endpoint").filter(|_| ["s3", "glue"].contains(&family));
    let settings = ClientSettings {
        timeouts: Timeouts::of(properties, family)?,
        redirects,
        tls: if family == "rest" { Tls::of(properties)? } else { Tls::default() },
        proxy: properties.get(&format!("{family}.proxy-uri")).or(javas_proxy).map(Into::into),
    };
    let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(client) = clients.get(&settings) {
        return Ok(client.clone());
    }
    let mut client = reqwest::Client::builder()
        .user_agent(concat!("datafusion-evolve/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(settings.timeouts.connect)
        .read_timeout(settings.timeouts.read)
        .redirect(if redirects == Redirects::Follow { Policy::default() } else { Policy::none() })
        // One HTTP/2 connection is slower than many of HTTP/1, and decoding would falsify lengths.
        .http1_only()
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate();
    if let Some(url) = &settings.proxy {
        let Ok(proxy) = reqwest::Proxy::all(url) else { invalid!("The property {family}.proxy-uri must be a URL.") };
        client = client.proxy(proxy);
    }
    let client = settings.tls.apply(client)?.build();
    let client = client.map_err(|error| Error::Invalid(format!("Cannot set up an HTTP client: {}", causes(&error))))?;
    let client = HttpClient::new(SpawnService::new(client, runtime().handle().clone()));
    Ok(clients.entry(settings).or_insert(client).clone())
}

/// Whether a request that ended so may have taken effect, or may yet, without our being told.
pub(crate) fn may_have_arrived(outcome: Result<StatusCode, &HttpError>) -> bool {
    match outcome {
        Ok(status) => status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT,
        Err(error) => error.kind() != HttpErrorKind::Connect,
    }
}

/// An error and those beneath it, each said once. URLs lose their query, which may be a signature.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let texts = chain(error).map(ToString::to_string);
    let all = texts.reduce(|all, text| if all.contains(&text) { all } else { format!("{all}: {text}") });
    let all = all.unwrap_or_default();
    all.split(' ')
        .map(|word| word.split_once('?').filter(|(url, _)| url.contains("://")).map_or(word, |(url, _)| url))
        .join(" ")
}

/// A request extension that records whether `object_store`'s attempts at the request reached the server.
#[derive(Clone, Default)]
pub(super) struct Delivery {
    was_sent: Arc<AtomicBool>,
    is_uncertain: Arc<AtomicBool>,
}

impl Delivery {
    fn note(&self, outcome: Result<StatusCode, &HttpError>) {
        self.was_sent.fetch_or(outcome.is_ok() || may_have_arrived(outcome), Ordering::Relaxed);
        self.is_uncertain.fetch_or(may_have_arrived(outcome), Ordering::Relaxed);
    }

    pub fn was_sent(&self) -> bool {
        self.was_sent.load(Ordering::Relaxed)
    }

    /// Whether an attempt may have taken effect, or may yet, without a reply that says so.
    pub fn is_uncertain(&self) -> bool {
        self.is_uncertain.load(Ordering::Relaxed)
    }
}

/// Signs requests to S3 in our place.
#[async_trait]
pub(crate) trait RequestSigner: Send + Sync {
    async fn sign(&self, request: &mut HttpRequest, region: &str) -> Result<()>;
}

/// Stands between an object store and the network, to record how requests end and keep secrets out of errors.
#[derive(Clone)]
pub(crate) struct Transport {
    pub client: HttpClient,
    pub secrets: Properties,
    /// A signed URL's query. It is added here because `object_store` prints its URLs.
    pub query: Option<String>,
    /// The signer, with the bucket's region.
    pub signer: Option<(Arc<dyn RequestSigner>, String)>,
    pub(super) object_headers: Option<ObjectHeaders>,
}

impl Transport {
    pub fn new(client: HttpClient, secrets: &Properties) -> Self {
        Self { client, secrets: secrets.clone(), query: None, signer: None, object_headers: None }
    }

    pub fn of(properties: &Properties, family: &str) -> Result<Self> {
        Ok(Self::new(http_client(properties, family, Redirects::Follow)?, properties))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some(query) = &self.query {
            let signed = format!("{}?{query}", request.uri()).parse::<http::Uri>();
            *request.uri_mut() = signed.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        }
        if let Some(headers) = &self.object_headers {
            headers.add_to(&mut request).await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        }
        if let Some((signer, region)) = &self.signer {
            signer.sign(&mut request, region).await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        }
        let delivery = request.extensions().get::<Delivery>().cloned();
        let outcome = UPLINK.send(&self.client, request).await;
        if let Some(delivery) = delivery {
            delivery.note(outcome.as_ref().map(HttpResponse::status));
        }
        let response = outcome?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await.unwrap_or_default();
        let summary = summary(&self.secrets.scrub(&String::from_utf8_lossy(&body)));
        Ok(HttpResponse::from_parts(head, summary.into()))
    }
}

/// The code and message of an error page. The rest of S3's repeats the request, session token included.
fn summary(page: &str) -> String {
    if page.trim_start_matches('\u{feff}').trim_start().starts_with('<') {
        ["Code", "Message"].into_iter().filter_map(|name| xml_element(page, name)).join(": ")
    } else {
        page.split_whitespace().join(" ").chars().take(300).collect()
    }
}

/// The first line of the text in the first element of this name.
pub(super) fn xml_element<'a>(page: &'a str, name: &str) -> Option<&'a str> {
    page.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next()
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}
