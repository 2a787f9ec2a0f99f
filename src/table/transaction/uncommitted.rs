//! The files that a statement may still remove.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::{StreamExt, TryStreamExt};

use crate::table::format::CONCURRENT_READS;
use crate::table::io::{CLEANUP_TIME, FileAccess, spawn};

/// Files that no commit has named. Once one is sent they stay, whatever the reply: an orphan is harmless.
#[derive(Clone, Debug, Default)]
pub(crate) struct UncommittedFiles(Arc<Mutex<Vec<(FileAccess, String)>>>);

impl UncommittedFiles {
    /// Notes a file that is about to be written.
    pub fn add(&self, files: &FileAccess, location: &str) {
        self.lock().push((files.clone(), location.into()));
    }

    pub(super) fn keep(&self) {
        self.lock().clear();
    }

    /// Removes the files. One that stays does no harm, so a failure is not reported, and a store that
    /// keeps one waiting is not asked for the rest.
    pub async fn remove(&self) {
        let all = std::mem::take(&mut *self.lock());
        let remove = |(files, location): (FileAccess, String)| {
            spawn(async move { tokio::time::timeout(CLEANUP_TIME, files.delete(&location)).await.map(drop) })
        };
        let _ = futures::stream::iter(all).map(Ok).try_for_each_concurrent(CONCURRENT_READS, remove).await;
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(FileAccess, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
