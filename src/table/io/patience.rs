//! How long a request to a store is tried: for minutes if the store is known to be there, and briefly if not.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use http::StatusCode;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

use super::{Properties, Transport, runtime};
use crate::error::Result;

/// The time for which a store that has answered may fail.
const PATIENCE: Duration = Duration::from_secs(5 * 60);
/// The limits for any other, whose address may be wrong. A silent one costs one request timeout, and not five.
const BRIEF_RETRIES: usize = 4;
const BRIEF_TIME: Duration = Duration::from_secs(15);

/// `object_store`'s retries for a `family` of properties, which [`Patient`] cuts short.
pub(super) fn retry_config(properties: &Properties, family: &str) -> Result<RetryConfig> {
    let setting = |name: &str| properties.number::<u64>(&format!("{family}.retry.{name}"));
    let first_wait = setting("min-wait-ms")?.unwrap_or(100).clamp(1, 10_000);
    let longest_wait = setting("max-wait-ms")?.unwrap_or(15_000).max(first_wait);
    Ok(RetryConfig {
        max_retries: setting("num-retries")?.unwrap_or(100) as usize,
        retry_timeout: PATIENCE,
        backoff: BackoffConfig {
            init_backoff: Duration::from_millis(first_wait),
            max_backoff: Duration::from_millis(longest_wait),
            // A wait is drawn from up to this many times the last. With 2, the waits would not grow.
            base: 4.0,
        },
    })
}

/// The servers that have answered, each with the time since which it has only failed.
#[derive(Clone, Debug, Default)]
pub(super) struct Contacts(Arc<Mutex<HashMap<String, Option<Instant>>>>);

impl Contacts {
    /// Notes how a request ended, and says whether its server is still worth waiting for.
    fn note(&self, server: &str, status: Option<StatusCode>) -> bool {
        let mut servers = self.lock();
        if status.is_some_and(|status| !is_transient(status)) {
            servers.insert(server.into(), None);
            return true;
        }
        if matches!(status, Some(StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS)) {
            servers.entry(server.into()).or_default();
        }
        servers.get_mut(server).is_some_and(|since| since.get_or_insert_with(Instant::now).elapsed() < PATIENCE)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Option<Instant>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn is_transient(status: StatusCode) -> bool {
    status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status)
}

/// Leaves retries to `object_store` while a server is worth waiting for. Otherwise it makes a few itself, and ends with
/// an error that `object_store` does not retry.
#[derive(Clone, Debug)]
pub(super) struct Patient {
    pub transport: Transport,
    pub retry: RetryConfig,
    pub contacts: Contacts,
}

#[derive(Debug, thiserror::Error)]
enum GivenUp {
    #[error("the server did not answer")]
    Unanswered(#[source] HttpError),
    #[error("the server answered {0}: {1}")]
    Failed(StatusCode, String),
}

#[async_trait]
impl HttpService for Patient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let server = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let waits = ExponentialBuilder::new().with_min_delay(self.retry.backoff.init_backoff);
        let mut waits = waits.with_max_times(self.retry.max_retries.min(BRIEF_RETRIES)).build();
        let started = Instant::now();
        loop {
            let outcome = self.transport.call(request.clone()).await;
            let is_final = matches!(&outcome, Err(error) if error.kind() == HttpErrorKind::Unknown);
            if is_final || self.contacts.note(&server, outcome.as_ref().ok().map(HttpResponse::status)) {
                return outcome;
            }
            if let Some(wait) = waits.next().filter(|_| started.elapsed() < BRIEF_TIME) {
                runtime::spawn(async move { tokio::time::sleep(wait).await }).await;
                continue;
            }
            let cause = match outcome {
                Ok(response) => {
                    let status = response.status();
                    GivenUp::Failed(status, String::from_utf8_lossy(&response.into_body().bytes().await?).into())
                }
                Err(error) => GivenUp::Unanswered(error),
            };
            return Err(HttpError::new(HttpErrorKind::Unknown, cause));
        }
    }
}

impl HttpConnector for Patient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
