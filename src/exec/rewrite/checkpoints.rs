//! A small file for each finished task, so that a run that was killed need not do it again.
//!
//! Another run of the same statement may take a finished file for its own. So none is deleted after a failure: only an
//! expiry may, which first shuts such runs out.

use chrono::{TimeDelta, Utc};
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::setup::Setup;
use super::task::TaskResult;
use crate::error::Result;
use crate::progress::FileProgress;
use crate::table::format::CONCURRENT_READS;
use crate::table::io::FileAccess;

/// The time for which a checkpoint counts. Older files may be removed as orphans at any moment. Spark does so after
/// three days.
const LIFETIME: TimeDelta = TimeDelta::days(1);

/// The checkpoints of one rewrite. They only save work, so a failure to read or write one is no error.
pub(super) struct Checkpoints {
    files: FileAccess,
    folder: String,
}

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    written_at_ms: i64,
    result: TaskResult,
    /// The fingerprint of each of its files.
    fingerprints: Vec<String>,
}

impl Checkpoints {
    pub fn of(setup: &Setup) -> Self {
        let metadata = &setup.table().metadata;
        let folder = format!("{}/rewrite-{}-{}", metadata.metadata_folder(), setup.hash, metadata.own_mark());
        Self { files: setup.table().files.clone(), folder }
    }

    /// The result of the task with this key: that of an earlier run, or else that of `work`.
    pub async fn resume<F>(
        &self,
        key: &str,
        progress: FileProgress,
        work: impl FnOnce(FileProgress) -> F,
    ) -> Result<TaskResult>
    where
        F: Future<Output = Result<TaskResult>>,
    {
        if let Some(result) = self.read(key).await {
            progress.skip();
            return Ok(result);
        }
        let result = work(progress).await?;
        self.write(key, &result).await;
        Ok(result)
    }

    /// The stored result, if all its files are still as they were written.
    async fn read(&self, key: &str) -> Option<TaskResult> {
        let json = self.files.read(&format!("{}/{key}.json", self.folder)).await.ok()?;
        let Checkpoint { written_at_ms, result, fingerprints } = serde_json::from_slice(&json).ok()?;
        let is_fresh = Utc::now().timestamp_millis().saturating_sub(written_at_ms) < LIFETIME.num_milliseconds();
        (is_fresh && self.fingerprints(&result).await? == fingerprints).then_some(result)
    }

    async fn fingerprints(&self, result: &TaskResult) -> Option<Vec<String>> {
        let all = result.files.as_ref()?.iter().map(|file| self.files.fingerprint(&file.file_path));
        try_join_all(all).await.ok()
    }

    async fn write(&self, key: &str, result: &TaskResult) {
        let Some(fingerprints) = self.fingerprints(result).await else { return };
        let mut result = result.clone();
        result.stats.forget_examples();
        let checkpoint = Checkpoint { written_at_ms: Utc::now().timestamp_millis(), result, fingerprints };
        let json = serde_json::to_vec(&checkpoint).expect("a checkpoint has only strings and numbers as keys");
        let _ = self.files.write_unsynced(&format!("{}/{key}.json", self.folder), json.into()).await;
    }

    /// Deletes the checkpoints. Call it once the rewrite is committed.
    pub async fn remove(&self) {
        let names = self.files.list_children(&self.folder).await.unwrap_or_default().files;
        let remove = |name: String| async move { drop(self.files.delete(&format!("{}/{name}", self.folder)).await) };
        stream::iter(names).for_each_concurrent(CONCURRENT_READS, remove).await;
        let _ = self.files.prune_folder(&self.folder).await;
    }
}
