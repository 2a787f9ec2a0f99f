//! Glue's JSON API. We need nine of its calls, and its SDK would take minutes to compile.

use std::collections::BTreeSet;

use backon::Retryable;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use object_store::client::{HttpClient, HttpErrorKind};
use serde_json::Value;

use super::super::commit_status::{RequestOutcome, RetryPolicy};
use super::super::reply::Reply;
use super::super::sigv4::Signer;
use crate::error::{Error, Result, invalid};
use crate::table::io::{Aws, Properties, causes, endpoint, may_have_arrived, redact};

pub(super) const NOT_FOUND: &str = "EntityNotFoundException";
pub(super) const ALREADY_EXISTS: &str = "AlreadyExistsException";
pub(super) const CONCURRENT_MODIFICATION: &str = "ConcurrentModificationException";

/// Glue sends these with the status 400, like its refusals.
const THROTTLED: [&str; 3] = ["ThrottlingException", "RequestLimitExceeded", "TooManyRequestsException"];
const IN_DOUBT: [&str; 3] =
    ["InternalServiceException", "OperationTimeoutException", "FederationSourceRetryableException"];

pub(super) struct Client {
    http: HttpClient,
    url: String,
    signer: Signer,
    /// The account whose catalog it is, if not the caller's.
    catalog_id: Option<String>,
    /// How often a throttled request is sent again.
    max_retries: usize,
    pub retry: RetryPolicy,
    secrets: Properties,
}

/// How a call failed.
pub(super) struct Fault {
    /// The name of Glue's exception, if it sent one.
    pub code: String,
    pub error: Error,
    was_sent: bool,
    in_doubt: bool,
    is_silent: bool,
}

impl Fault {
    fn unsent(error: Error) -> Self {
        Self { code: String::new(), error, was_sent: false, in_doubt: false, is_silent: false }
    }

    pub fn attempt<T>(self) -> RequestOutcome<T> {
        match (self.in_doubt, self.was_sent) {
            (true, _) => RequestOutcome::Unknown(self.error),
            (false, true) => RequestOutcome::Refused(self.error),
            (false, false) => RequestOutcome::Unsent(self.error),
        }
    }
}

impl Client {
    pub fn new(properties: &Properties, http: HttpClient) -> Result<Self> {
        let aws = Aws { properties, families: &["glue", "client"] };
        let Some(region) = aws.region(&["glue.region", "client.region", "client.assume-role.region"])? else {
            invalid!("A Glue catalog needs the property glue.region, or a region in AWS_REGION or the profile.");
        };
        let variable = |name| std::env::var(name).ok().filter(|url| !url.is_empty());
        let named = properties.get("glue.endpoint").map(String::from);
        let url = named.or_else(|| ["AWS_ENDPOINT_URL_GLUE", "AWS_ENDPOINT_URL"].into_iter().find_map(variable));
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        Ok(Self {
            http,
            url: endpoint("glue.endpoint", &url.unwrap_or(format!("https://glue.{region}.{domain}")))?.into(),
            signer: Signer::new(&aws, &region, "glue")?,
            catalog_id: properties.get("glue.id").map(Into::into),
            max_retries: properties.number("glue.max-retries")?.unwrap_or(10),
            retry: RetryPolicy::of(properties)?,
            secrets: properties.clone(),
        })
    }

    /// Sends a request, and again only while it is throttled. A second copy of a change fails on its `VersionId`.
    pub async fn call(&self, operation: &str, mut body: Value) -> Result<Value, Fault> {
        if let Some(id) = &self.catalog_id {
            body["CatalogId"] = id.as_str().into();
        }
        let body = Bytes::from(body.to_string());
        // With jitter, so that those who were throttled together do not come back together.
        let backoff = self.retry.backoff().with_max_times(self.max_retries).with_jitter();
        let mut was_throttled = false;
        let reply = (|| self.send(operation, body.clone()))
            .retry(backoff)
            .when(|fault| THROTTLED.contains(&&*fault.code))
            .notify(|_, _| was_throttled = true)
            .await;
        reply.map_err(|fault| Fault { was_sent: fault.was_sent || was_throttled, ..fault })
    }

    /// Reads, and again after a server's error. `None` if what it names does not exist.
    pub async fn get(&self, operation: &str, body: Value) -> Result<Option<Value>> {
        let call = || self.call(operation, body.clone());
        match call.retry(self.retry.backoff()).when(|fault| fault.in_doubt && !fault.is_silent).await {
            Ok(reply) => Ok(Some(reply)),
            Err(fault) if fault.code == NOT_FOUND => Ok(None),
            Err(fault) => Err(fault.error),
        }
    }

    /// The items under `key`, of every page.
    pub async fn list(&self, operation: &str, mut body: Value, key: &str) -> Result<Vec<Value>> {
        let mut items = vec![];
        let mut seen = BTreeSet::new();
        while let Some(mut page) = self.get(operation, body.clone()).await? {
            items.append(page[key].as_array_mut().unwrap_or(&mut vec![]));
            match page["NextToken"].as_str().filter(|token| !token.is_empty()) {
                Some(token) if seen.insert(token.to_owned()) => body["NextToken"] = token.into(),
                Some(_) => return Err(self.error(operation, "the pages of the list go round in a circle")),
                None => break,
            }
        }
        Ok(items)
    }

    async fn send(&self, operation: &str, body: Bytes) -> Result<Value, Fault> {
        let request = Request::post(&self.url).header(CONTENT_TYPE, "application/x-amz-json-1.1");
        let request = request.header("x-amz-target", format!("AWSGlue.{operation}")).body(body);
        let mut request = request.map_err(|error| Fault::unsent(self.error(operation, &error.to_string())))?;
        self.signer.sign(&mut request).await.map_err(Fault::unsent)?;
        let reply = Reply::fetch(&self.http, request).await.map_err(|error| Fault {
            in_doubt: may_have_arrived(Err(&error)),
            is_silent: error.kind() == HttpErrorKind::Timeout,
            ..Fault::unsent(self.error(operation, &format!("{}. Check glue.endpoint and glue.region.", causes(&error))))
        })?;
        let json = if reply.body.is_empty() { Ok(serde_json::json!({})) } else { serde_json::from_slice(&reply.body) };
        match json {
            Ok(json @ Value::Object(_)) if reply.status.is_success() => Ok(json),
            json => Err(self.fault(operation, &reply, &json.unwrap_or_default())),
        }
    }

    fn fault(&self, operation: &str, reply: &Reply, json: &Value) -> Fault {
        // It may come as `com.amazonaws.glue#Name`.
        let code = match json["__type"].as_str().and_then(|code| code.rsplit('#').next()) {
            None if reply.status == StatusCode::TOO_MANY_REQUESTS => THROTTLED[0],
            code => code.unwrap_or_default(),
        };
        let advice = match code {
            "" if !reply.status.is_server_error() => " That is not a reply of Glue's: check glue.endpoint.",
            "AccessDeniedException" => " Check the rights of these credentials, and glue.id.",
            "UnrecognizedClientException" | "InvalidSignatureException" | "ExpiredTokenException" => {
                " Check glue.profile-name or glue.access-key-id, and glue.region."
            }
            code if THROTTLED.contains(&code) => " To keep trying for longer, raise glue.max-retries.",
            _ => "",
        };
        let complaint = self.secrets.scrub(&reply.complaint());
        let error = match code {
            "InvalidInputException" | "ValidationException" => {
                Error::Invalid(format!("Glue refused {operation}: {complaint}"))
            }
            _ => self.error(operation, &format!("{}.{advice}", complaint.trim_end_matches('.'))),
        };
        // A proxy's login page is a success too.
        let in_doubt = may_have_arrived(Ok(reply.status)) || reply.status.is_success() || IN_DOUBT.contains(&code);
        Fault { was_sent: true, code: code.into(), in_doubt, ..Fault::unsent(error) }
    }

    pub fn error(&self, operation: &str, cause: &str) -> Error {
        Error::Storage { location: redact(&self.url), message: format!("{operation}: {cause}") }
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Client").field("url", &redact(&self.url)).finish_non_exhaustive()
    }
}
