//! Storage credentials that a catalog hands out for one table, and their renewal.

use std::fmt::Debug;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::Properties;
use crate::error::Result;

/// Properties for the locations that start with `prefix`.
#[derive(Clone, Debug)]
pub(crate) struct StorageCredential {
    pub prefix: String,
    pub properties: Properties,
}

/// A source of fresh credentials.
#[async_trait]
pub(crate) trait Vendor: Debug + Send + Sync {
    async fn credentials(&self) -> Result<Vec<StorageCredential>>;
}

#[derive(Debug)]
pub(super) struct Vended {
    vendor: Arc<dyn Vendor>,
    held: Mutex<Held>,
    renewing: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
struct Held {
    credentials: Vec<StorageCredential>,
    since_ms: i64,
}

/// Credentials are renewed this long before they expire, or halfway there if that is later.
const MARGIN_MS: i64 = 5 * 60 * 1000;

impl Vended {
    pub fn new(credentials: Vec<StorageCredential>, vendor: Arc<dyn Vendor>) -> Self {
        Self { vendor, held: Mutex::new(Held { credentials, since_ms: now_ms() }), renewing: Default::default() }
    }

    /// The credential with the longest prefix of `location`.
    pub fn credential(&self, location: &str) -> Option<StorageCredential> {
        // Catalogs vend for `s3://` what a table's files may spell `s3a://`.
        let spell = |text: &str| text.replacen("s3a://", "s3://", 1).replacen("s3n://", "s3://", 1);
        let held = self.held();
        let location = spell(location) + "/";
        let matching = held.credentials.iter().filter(|credential| location.starts_with(&spell(&credential.prefix)));
        matching.max_by_key(|credential| credential.prefix.len()).cloned()
    }

    /// The properties for `location`, renewed first if they are about to expire.
    pub async fn fresh(&self, location: &str) -> Result<Properties> {
        let _one_at_a_time = self.renewing.lock().await;
        let current = || self.credential(location).map(|credential| credential.properties).unwrap_or_default();
        if let Some(expiry) = expiry_ms(&current()) {
            let margin = MARGIN_MS.min(expiry.saturating_sub(self.held().since_ms) / 2).max(0);
            if now_ms() >= expiry - margin {
                match self.vendor.credentials().await {
                    Ok(credentials) => *self.held() = Held { credentials, since_ms: now_ms() },
                    Err(error) if now_ms() >= expiry => return Err(error),
                    Err(_) => self.held().since_ms = now_ms(),
                }
            }
        }
        Ok(current())
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The earliest expiry of the credentials. S3, Google and Azure each have a key of their own for it.
fn expiry_ms(properties: &Properties) -> Option<i64> {
    let times = properties.0.iter().filter(|(key, _)| key.contains("token-expires-at"));
    times.filter_map(|(_, time)| time.parse().ok()).min()
}

fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
