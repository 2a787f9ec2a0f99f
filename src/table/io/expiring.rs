//! A credential that is fetched when it is first needed, and again before it expires.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::error::Result;

pub(crate) struct Expiring<T>(Mutex<Option<Held<T>>>);

struct Held<T> {
    value: T,
    asked: Instant,
    lifetime: Duration,
}

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Expiring<T> {
    /// Starts with a value of unknown age, which serves until it is forgotten.
    pub fn holding(value: T) -> Self {
        Self(Mutex::new(Some(Held { value, asked: Instant::now(), lifetime: Duration::MAX })))
    }

    /// The current value, or a new one from `fetch`, which also gives its lifetime. Callers share one fetch.
    pub async fn get<F: Future<Output = Result<(T, Duration)>>>(&self, fetch: impl FnOnce() -> F) -> Result<T> {
        let mut held = self.0.lock().await;
        if let Some(held) = held.as_ref().filter(|held| held.asked.elapsed() < held.lifetime / 10 * 9) {
            return Ok(held.value.clone());
        }
        let asked = Instant::now();
        let (value, lifetime) = fetch().await?;
        Ok(held.insert(Held { value, asked, lifetime }).value.clone())
    }

    /// Gives up a value that a server refused, unless it has been replaced already.
    pub async fn forget(&self, is_refused: impl FnOnce(&T) -> bool) {
        self.0.lock().await.take_if(|held| is_refused(&held.value));
    }
}
