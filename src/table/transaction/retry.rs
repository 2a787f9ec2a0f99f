//! How often, and after how long, a commit that lost a race is tried again.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::prepare::PreparedUpdate;
use crate::table::io::spawn;

/// The attempts of one statement, under the table's `commit.retry.*` properties.
#[derive(Default)]
pub(super) struct Retries(Option<Schedule>);

/// Made when the first attempt is lost, so that the hours of a rewrite do not count.
struct Schedule {
    waits: ExponentialBackoff,
    started: Instant,
    timeout: Duration,
}

impl Retries {
    /// Waits for the attempt after the one that made the `lost` updates. False if there is none left.
    pub async fn wait(&mut self, lost: Vec<&PreparedUpdate>) -> bool {
        let schedule = self.0.get_or_insert_with(|| Schedule::new(&lost));
        let Some(wait) = schedule.waits.next() else { return false };
        if schedule.started.elapsed() >= schedule.timeout {
            return false;
        }
        spawn(async move { tokio::time::sleep(wait).await }).await;
        true
    }
}

impl Schedule {
    fn new(lost: &[&PreparedUpdate]) -> Self {
        let started = Instant::now();
        let Some(table) = lost.iter().map(|update| &update.base).find(|base| !base.is_staged) else {
            // One more attempt finds the table that took the name.
            let waits = ExponentialBuilder::new().with_min_delay(Duration::ZERO).with_max_times(1).build();
            return Self { waits, started, timeout: Duration::MAX };
        };
        let setting = |key, default: u64| table.metadata.property(&format!("commit.retry.{key}")).unwrap_or(default);
        let time = |key, default| Duration::from_millis(setting(key, default));
        // A rewrite has much to lose, and more to catch up on the longer it waits. So it tries often, and soon.
        let is_costly = lost.iter().any(|update| update.is_costly);
        let (retries, factor) = if is_costly { (100, 1.0) } else { (4, 2.0) };
        // The jitter up to doubles a wait, so that writers that lost together do not come back together.
        let longest = time("max-wait-ms", 60_000) / 2;
        let waits = ExponentialBuilder::new()
            .with_min_delay(time("min-wait-ms", 100).min(longest))
            .with_max_delay(longest)
            .with_factor(factor)
            .with_max_times(setting("num-retries", retries) as usize)
            .with_jitter();
        Self { waits: waits.build(), started, timeout: time("total-timeout-ms", 1_800_000) }
    }
}
