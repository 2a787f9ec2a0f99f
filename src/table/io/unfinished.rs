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

/// Stands for one such file while it lives, or for a task that may begin one.
pub(crate) struct Unfinished(u64);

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
        let wait = async move {
            let mut open = OPEN.subscribe();
            // A task that is told to stop runs on to its next wait, and may begin a file on the way.
            for _ in ["tasks", "their files"] {
                let begun = self.0..NEXT_NUMBER.load(Relaxed);
                let _ = open.wait_for(|open| open.range(begun.clone()).next().is_none()).await;
            }
        };
        if OPEN.borrow().range(self.0..).next().is_some() {
            runtime::spawn(async { tokio::time::timeout(CLEANUP_TIME, wait).await.is_ok() }).await;
        }
    }
}

#[tokio::test]
async fn a_file_that_a_stopped_task_still_begins_is_waited_for() {
    let (files, task) = (LaterFiles::new(), Unfinished::new());
    let (taken_back, is_taken_back) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let pause = || std::thread::sleep(Duration::from_millis(50));
        pause();
        let _file = Unfinished::new();
        drop(task);
        pause();
        taken_back.send(())
    });
    files.settled().await;
    assert!(is_taken_back.try_recv().is_ok());
}
