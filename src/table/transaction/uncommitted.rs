//! The files that a statement may still remove.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::StreamExt;

use crate::table::format::CONCURRENT_READS;
use crate::table::io::FileAccess;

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

    /// Removes the files. One that stays does no harm, so a failure is not reported.
    pub async fn remove(&self) {
        let all = std::mem::take(&mut *self.lock());
        let remove = |(files, location): (FileAccess, String)| async move { drop(files.delete(&location).await) };
        futures::stream::iter(all).for_each_concurrent(CONCURRENT_READS, remove).await;
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(FileAccess, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
