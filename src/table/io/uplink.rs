//! The one limit on large uploads in flight. Each must be sent within the request timeout, and all share one line.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse};
use tokio::sync::Semaphore;

/// The size from which a request counts.
const LARGE_BYTES: usize = 1 << 20;
const MOST_IN_FLIGHT: usize = 32;
const FIRST_IN_FLIGHT: usize = 4;
/// An upload that takes less shows that the line has room for one more.
const QUICK: Duration = Duration::from_secs(3);

pub(super) static UPLINK: Uplink = Uplink::new();

/// The limit grows while uploads are quick, and falls by one for each that times out.
pub(super) struct Uplink {
    free: Semaphore,
    limit: AtomicUsize,
}

impl Uplink {
    const fn new() -> Self {
        Self { free: Semaphore::const_new(FIRST_IN_FLIGHT), limit: AtomicUsize::new(FIRST_IN_FLIGHT) }
    }

    pub async fn send(&self, client: &HttpClient, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.body().content_length() < LARGE_BYTES {
            return client.execute(request).await;
        }
        let place = self.free.acquire().await.expect("the semaphore is never closed");
        let started = Instant::now();
        let outcome = client.execute(request).await;
        match &outcome {
            Ok(response) if response.status().is_success() && started.elapsed() < QUICK && self.move_limit(1) => {
                self.free.add_permits(1)
            }
            Err(error) if error.kind() == HttpErrorKind::Timeout && self.move_limit(-1) => place.forget(),
            _ => {}
        }
        outcome
    }

    /// Whether the limit had room to move so.
    fn move_limit(&self, by: isize) -> bool {
        let moved = |limit: usize| limit.checked_add_signed(by).filter(|limit| (1..=MOST_IN_FLIGHT).contains(limit));
        self.limit.fetch_update(Relaxed, Relaxed, moved).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;
    use futures::future::join_all;
    use object_store::client::HttpService;

    use super::*;

    /// A line on which an upload times out unless it is alone.
    #[derive(Debug, Default)]
    struct SlowLine(AtomicUsize);

    #[async_trait]
    impl HttpService for SlowLine {
        async fn call(&self, _: HttpRequest) -> Result<HttpResponse, HttpError> {
            let was_busy = self.0.fetch_add(1, Relaxed) > 0;
            tokio::task::yield_now().await;
            if self.0.fetch_sub(1, Relaxed) > 1 || was_busy {
                return Err(HttpError::new(HttpErrorKind::Timeout, std::fmt::Error));
            }
            Ok(HttpResponse::new(String::new().into()))
        }
    }

    #[tokio::test]
    async fn uploads_that_time_out_together_give_way_until_one_gets_through() {
        let (uplink, line) = (Uplink::new(), HttpClient::new(SlowLine::default()));
        let upload = || uplink.send(&line, HttpRequest::new(vec![0; LARGE_BYTES].into()));
        let outcomes = join_all((0..=FIRST_IN_FLIGHT).map(|_| upload())).await;
        assert_eq!(outcomes.iter().position(Result::is_ok), Some(FIRST_IN_FLIGHT));
    }
}
