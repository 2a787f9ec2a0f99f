//! The files that are begun and neither finished nor taken back. A process that ended now would leave them behind.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::watch;

use super::runtime;

/// The longest that a statement which has failed waits for a store to take something back.
pub(crate) const CLEANUP_TIME: Duration = Duration::from_secs(10);

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
static OPEN: LazyLock<watch::Sender<BTreeSet<u64>>> = LazyLock::new(watch::Sender::default);

/// Stands for one such file while it lives.
pub(super) struct Unfinished(u64);

impl Unfinished {
    pub fn new() -> Self {
        let number = NEXT_NUMBER.fetch_add(1, Relaxed);
        OPEN.send_modify(|open| open.extend([number]));
        Self(number)
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        OPEN.send_if_modified(|open| open.remove(&self.0));
    }
}

/// The files that are begun from now on.
pub(crate) struct LaterFiles(u64);

impl LaterFiles {
    pub fn new() -> Self {
        Self(NEXT_NUMBER.load(Relaxed))
    }

    /// Waits until those that were begun so far are finished or taken back. The tasks that hold them end in their own time.
    pub async fn settled(self) {
        let begun = self.0..NEXT_NUMBER.load(Relaxed);
        let is_settled = move |open: &BTreeSet<u64>| open.range(begun.clone()).next().is_none();
        let mut open = OPEN.subscribe();
        if !is_settled(&open.borrow()) {
            runtime::spawn(async move { tokio::time::timeout(CLEANUP_TIME, open.wait_for(is_settled)).await.is_ok() })
                .await;
        }
    }
}
