//! How often, and after how long, a commit that lost a race is tried again.

use std::time::{Duration, Instant};

use crate::table::io::spawn;
use crate::table::metadata::TableMetadata;

/// The attempts of one statement, under the table's `commit.retry.*` properties.
#[derive(Default)]
pub(crate) struct Retries {
    /// When the first was lost, so that the hours of a rewrite do not count.
    started: Option<Instant>,
    made: u32,
}

impl Retries {
    /// Waits for the next attempt. False if there is none left.
    ///
    /// A rewrite has much to lose, and more to catch up on the longer it waits. So it tries often, and soon.
    pub async fn wait(&mut self, table: &TableMetadata, is_rewrite: bool) -> bool {
        let setting = |key, default: u64| table.property(&format!("commit.retry.{key}")).unwrap_or(default);
        let timeout = Duration::from_millis(setting("total-timeout-ms", 1_800_000));
        let has_time = self.started.get_or_insert_with(Instant::now).elapsed() < timeout;
        let (retries, doublings) = if is_rewrite { (100, 0) } else { (4, self.made + 1) };
        if u64::from(self.made) >= setting("num-retries", retries) || !has_time {
            return false;
        }
        let longest = setting("min-wait-ms", 100).saturating_mul(2u64.saturating_pow(doublings));
        // Writers that lost together must not come back together.
        let wait =
            Duration::from_millis(longest.min(setting("max-wait-ms", 60_000))).mul_f64(rand::random_range(0.5..1.0));
        self.made += 1;
        spawn(async move { tokio::time::sleep(wait).await }).await;
        true
    }
}
