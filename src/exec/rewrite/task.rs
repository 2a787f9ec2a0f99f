//! The trial or the rewrite of one data file.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::input::InputFile;
use super::pass::{Output, Pass};
use super::patch::{Patch, Recovered};
use super::setup::{Setup, short_hash};
use super::{copy, decode};
use crate::error::Result;
use crate::evolve::model::{Assignment, Column, RewriteStats, Rows, StepIndex};
use crate::exec::scan::FileScanTask;
use crate::progress::FileProgress;
use crate::table::format::ContentFile;

/// One data file, and the late values that its rows are owed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RewriteTask {
    pub scan: Arc<FileScanTask>,
    pub patch: Option<Arc<Patch>>,
    /// Whether its rows move into the table's layout, together with those of other files.
    pub moves: bool,
    /// The purge whose values are in one of its delete files, which can go once it has been applied.
    pub freeing: Option<StepIndex>,
}

/// The result of the task for one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct TaskResult {
    pub stats: RewriteStats,
    /// The files that replace it, data files first. `None` if it stays, or if this was a trial.
    pub files: Option<Vec<ContentFile>>,
}

impl TaskResult {
    /// Whether the file has to be rewritten, and has not been.
    pub fn is_pending(&self) -> bool {
        self.files.is_none() && !self.stats.steps.is_empty()
    }
}

/// A key that two tasks of a rewrite share only if they give the same rows.
pub(super) fn key(RewriteTask { scan, patch, moves, .. }: &RewriteTask) -> String {
    let FileScanTask { file, deletes } = &**scan;
    let deletes = deletes.files(file).map(ContentFile::key).sorted().collect_vec();
    short_hash(&(&file.file_path, file.first_row_id.map(|id| (id, file.sequence_number)), deletes, patch, moves))
}

/// Whether the rewrite may change the file: `false` if its statistics prove that it does not.
pub(super) fn may_change(setup: &Setup, file: &ContentFile) -> bool {
    let may_apply = |Assignment { step, rows, bound }: &Assignment| {
        let non_nulls = |id| setup.reader.stats(file, id)?.non_nulls();
        let is_needless = match rows {
            Rows::All => false,
            Rows::WithoutValueBeside(ids) if ids.iter().all(|id| non_nulls(*id) == Some(0)) => true,
            Rows::WithoutValue | Rows::WithoutValueBeside(_) => non_nulls(bound.field.id) == Some(file.record_count),
            Rows::Late(_) => is_known_to_have(setup, file, &bound.field),
        };
        step.is_some() && setup.live.contains(&bound.field.id) && !is_needless
    };
    !setup.rewrite.purged.is_empty() || setup.rewrite.all_assignments().any(may_apply)
}

/// Whether the file's statistics prove that it has a column for the field.
pub(super) fn is_known_to_have(setup: &Setup, file: &ContentFile, field: &Column) -> bool {
    field.walk().any(|field| setup.reader.stats(file, field.id).is_some_and(|stats| stats.values > Some(0)))
}

/// Runs the task: a trial, unless it `writes`. A value that fails is recorded in the stats, and is no error.
pub(super) async fn run(
    setup: Arc<Setup>,
    task: RewriteTask,
    writes: bool,
    progress: FileProgress,
) -> Result<TaskResult> {
    let source = open(&setup, &task).await?;
    if let Some(refused) = refusal(&source) {
        return Ok(refused);
    }
    let certain = certain_steps(&source, &task);
    let mut result = TaskResult::default();
    let mut rows = source.file().record_count;

    // Either only its rows can tell whether it changes, or it is certain to and is only being tried.
    let needs_trial = if certain.is_empty() { source.has_assignments() } else { !writes };
    if needs_trial {
        (result.stats, rows) = trial(&source, if writes { FileProgress::default() } else { progress.clone() }).await?;
    }
    if writes && !result.stats.has_failed() && !(certain.is_empty() && result.stats.steps.is_empty()) {
        let (pass, files) = if source.can_be_copied().await? {
            copy::rewrite(&source, progress).await?
        } else {
            let pass = Pass::new(&source, Output::All, progress)?;
            let files = decode::rewrite(&source, &pass).await;
            (pass, files)
        };
        result.stats = pass.assigner.stats().clone();
        if result.stats.has_failed() {
            // The writing has stopped at the failure, and the notes count all rows.
            let failures = result.stats.failures;
            (result.stats, rows) = trial(&source, FileProgress::default()).await?;
            failures.into_iter().for_each(|failure| result.stats.fail(failure));
        } else {
            result.files = Some(files?);
            rows = source.parquet.rows() - source.deleted().await?.len();
        }
    }

    complete(&mut result.stats, &source, certain, rows);
    Ok(result)
}

pub(super) async fn open(setup: &Arc<Setup>, task: &RewriteTask) -> Result<Arc<InputFile>> {
    let mut source = InputFile::open(setup, task.scan.clone(), &setup.live).await?;
    if let Some(patch) = &task.patch {
        source.recovered = Recovered::read(&source, patch).await?;
    }
    Ok(source.into())
}

/// The result of a file that fails before any of its own rows is read.
pub(super) fn refusal(source: &InputFile) -> Option<TaskResult> {
    let failure = source.refusal().or_else(|| source.recovered.stats.failures.first().cloned())?;
    Some(TaskResult { stats: failure.into(), files: None })
}

/// The steps that rewrite the file whatever its rows are.
pub(super) fn certain_steps(source: &InputFile, task: &RewriteTask) -> BTreeSet<StepIndex> {
    let relayout = source.setup.rewrite.relayout.as_ref().filter(|_| task.moves).map(|relayout| relayout.step);
    source.certain_steps().into_iter().chain(relayout).chain(task.freeing).collect()
}

/// Adds to what a pass over the file has counted. It has these many live rows.
pub(super) fn complete(stats: &mut RewriteStats, source: &InputFile, certain: BTreeSet<StepIndex>, rows: u64) {
    stats.add(&source.recovered.stats);
    if let Some(step) = source.setup.rewrite.catch_up_step.filter(|step| certain.contains(step)) {
        let stats = stats.steps.entry(step).or_default();
        stats.recovered = source.recovered.rows;
        stats.unplaced += if source.is_forgotten { rows } else { 0 };
    }
    for step in certain {
        stats.steps.entry(step).or_default();
    }
    for stats in stats.steps.values_mut() {
        (stats.files, stats.rows, stats.bytes) = (1, rows, source.file().file_size_in_bytes);
    }
}

/// What the assignments make of all the file's rows, and the number of those.
async fn trial(source: &Arc<InputFile>, progress: FileProgress) -> Result<(RewriteStats, u64)> {
    let pass = Pass::new(source, Output::Only(&[]), progress)?;
    pass.outcomes(source.row_groups()).await?.try_for_each(async |_| Ok(())).await?;
    Ok((pass.assigner.stats().clone(), pass.rows_read()))
}
