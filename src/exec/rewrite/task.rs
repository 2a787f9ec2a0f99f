//! The trial or the rewrite of one data file.

use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::input::InputFile;
use super::pass::{Output, Pass};
use super::setup::{Setup, short_hash};
use super::{copy, decode};
use crate::error::Result;
use crate::evolve::model::{Assignment, RewriteStats, Rows, StepStats};
use crate::exec::scan::FileScanTask;
use crate::progress::FileProgress;
use crate::table::format::ContentFile;

/// The result of the task for one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TaskResult {
    pub stats: RewriteStats,
    /// The files that replace it. `None` if it stays, or if this was a trial.
    pub files: Option<Vec<ContentFile>>,
}

impl TaskResult {
    /// Whether the file has to be rewritten, and has not been.
    pub fn is_pending(&self) -> bool {
        self.files.is_none() && !self.stats.steps.is_empty()
    }
}

/// A key that two tasks of a rewrite share only if they give the same rows.
pub(super) fn key(FileScanTask { file, deletes }: &FileScanTask) -> String {
    let deletes = deletes.files(file).map(ContentFile::key).sorted().collect_vec();
    short_hash(&json!([file.file_path, file.first_row_id.map(|id| (id, file.sequence_number)), deletes]))
}

/// Whether the rewrite may change the file: `false` if its statistics prove that it does not.
pub(super) fn may_change(setup: &Setup, file: &ContentFile) -> bool {
    let may_apply = |Assignment { step, rows, bound }: &Assignment| {
        let stats = |id| setup.reader.stats(file, id);
        let is_needless = match rows {
            Rows::All => false,
            Rows::WithoutValue => stats(bound.field.id).and_then(|stats| stats.non_nulls()) == Some(file.record_count),
            Rows::InFilesWithoutField => {
                bound.field.walk().any(|it| stats(it.id).is_some_and(|it| it.values > Some(0)))
            }
        };
        step.is_some() && setup.live.contains(&bound.field.id) && !is_needless
    };
    !setup.rewrite.purged.is_empty() || setup.rewrite.all_assignments().any(may_apply)
}

/// Runs the task: a trial, unless it `writes`. A value that fails is recorded in the stats, and is no error.
pub(super) async fn run(
    setup: Arc<Setup>,
    scan: Arc<FileScanTask>,
    writes: bool,
    progress: FileProgress,
) -> Result<TaskResult> {
    let source = InputFile::open(setup, scan).await?;
    let certain = source.certain_steps();
    let mut result = TaskResult::default();
    let mut rows = source.file().record_count;

    // Either only its rows can tell whether it changes, or it is certain to and is only being tried.
    let needs_trial = if certain.is_empty() { source.has_assignments() } else { !writes };
    if needs_trial {
        let pass = Pass::new(&source, Output::None, if writes { FileProgress::default() } else { progress.clone() })?;
        let counted = count_rows(&source, &pass).await;
        result.stats = pass.assigner.stats().clone();
        if result.stats.failure.is_some() {
            return Ok(result);
        }
        rows = counted?;
    }
    if writes && !(certain.is_empty() && result.stats.steps.is_empty()) {
        let can_copy = source.can_be_copied().await?;
        let pass = Pass::new(&source, if can_copy { Output::Changed } else { Output::All }, progress)?;
        let files = if can_copy {
            copy::rewrite(&source, &pass).await.map(|file| vec![file])
        } else {
            decode::rewrite(&source, &pass).await
        };
        result.stats = pass.assigner.stats().clone();
        if result.stats.failure.is_some() {
            return Ok(result);
        }
        rows = result.files.insert(files?).iter().map(|file| file.record_count).sum();
    }

    for step in certain {
        result.stats.steps.entry(step).or_default();
    }
    for step_stats in result.stats.steps.values_mut() {
        *step_stats = StepStats { files: 1, rows, bytes: source.file().file_size_in_bytes, ..*step_stats };
    }
    Ok(result)
}

async fn count_rows(source: &InputFile, pass: &Arc<Pass>) -> Result<u64> {
    pass.rows(source.row_groups()).await?.try_for_each(async |_| Ok(())).await?;
    Ok(pass.rows_read())
}
