//! `REWRITE DATA`: the write path, fed by a group of files, so that a partition does not get a sliver from each.

mod groups;
mod selection;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SessionState;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::UnionExec;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub(super) use self::groups::groups;
pub(super) use self::selection::Selection;
use super::checkpoints::Checkpoints;
use super::decode::hide_dropped_bounds;
use super::job::{self, RewriteJob};
use super::pass::{Output, Pass};
use super::setup::{Setup, short_hash};
use super::task::{self, RewriteTask, TaskResult};
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Definition, RewriteStats};
use crate::exec::workers::FileJob;
use crate::exec::write::{WritePlan, plan_of};
use crate::progress::FileProgress;
use crate::table::catalog::Table;
use crate::table::format::{CONCURRENT_READS, ContentFile, nullable_schema};
use crate::table::transaction::Cancellation;

pub(crate) struct RelayoutJob {
    rewrite: RewriteJob,
    sort_order_id: i32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    rewrite: job::Settings,
    sort_order_id: i32,
}

impl RelayoutJob {
    pub(super) fn new(setup: Arc<Setup>) -> Self {
        let sort_order_id = setup.table().metadata.id_of_order(&setup.after.sort_order);
        Self { rewrite: RewriteJob::new(setup, true), sort_order_id }
    }

    /// The files that replace the group's. A value that fails is recorded in the stats, and is no error.
    async fn rewrite(&self, group: &[RewriteTask], progress: FileProgress) -> Result<TaskResult> {
        let setup = &self.rewrite.setup;
        let opened = group.iter().map(|task| task::open(setup, task).boxed()).collect_vec();
        let sources: Vec<_> = stream::iter(opened).buffered(CONCURRENT_READS).boxed().try_collect().await?;
        if let Some(refused) = sources.iter().find_map(|source| task::refusal(source)) {
            return Ok(refused);
        }
        let passes: Vec<_> =
            sources.iter().map(|source| Pass::new(source, Output::All, progress.clone())).try_collect()?;

        // An undo takes a file that has a hidden column at its word, so rows that never had it get files of their own.
        let mut by_fields = IndexMap::<Vec<i32>, Vec<_>>::new();
        for pass in &passes {
            let fields = pass.written.iter().flat_map(Column::walk).map(|field| field.id).collect();
            by_fields.entry(fields).or_default().push(pass.clone());
        }
        let writes = by_fields.into_values().map(|passes| self.write(passes).boxed()).collect_vec();
        let written = stream::iter(writes).buffered(1).try_concat().boxed().await;

        let mut stats = RewriteStats::default();
        for (task, source, pass) in itertools::izip!(group, &sources, &passes) {
            let mut own = pass.assigner.stats().clone();
            task::complete(&mut own, source, task::certain_steps(source, task), pass.rows_read());
            stats.add(&own);
        }
        let files = if stats.has_failed() { None } else { Some(written?) };
        Ok(TaskResult { stats, files })
    }

    /// Writes the rows of passes that all give the same columns.
    async fn write(&self, passes: Vec<Arc<Pass>>) -> Result<Vec<ContentFile>> {
        let setup = &self.rewrite.setup;
        let cores = setup.state.config().target_partitions();
        let mut layout = passes[0].layout(true)?;
        layout.sort_order_id = Some(self.sort_order_id);
        let schema = nullable_schema(&passes[0].written);

        let reader = |first: usize| {
            let own = passes.iter().skip(first).step_by(cores).cloned().collect_vec();
            let shared = schema.clone();
            let rows = stream::iter(own).then(async |pass| pass.all_rows().await).try_flatten();
            let batches = rows.map(move |columns| Ok::<_, Error>(RecordBatch::try_new(shared.clone(), columns?)?));
            plan_of(Box::pin(RecordBatchStreamAdapter::new(schema.clone(), batches.err_into())))
        };
        let input = UnionExec::try_new((0..cores.min(passes.len())).map(reader).try_collect()?)?;
        let plan = WritePlan::under(layout, Default::default());
        let output = plan.over(input, cores).execute(0, setup.state.task_ctx())?;
        let mut files = plan.files(output, &Cancellation::default()).await?;
        hide_dropped_bounds(setup, &mut files);
        Ok(files)
    }
}

impl FileJob for RelayoutJob {
    const KIND: &str = "relayout";
    type Settings = Settings;
    type Task = Vec<RewriteTask>;
    type Output = TaskResult;

    fn table(&self) -> (&Table, &Definition) {
        self.rewrite.table()
    }

    fn settings(&self) -> Settings {
        Settings { rewrite: self.rewrite.settings(), sort_order_id: self.sort_order_id }
    }

    fn rebuild(table: &Table, after: &Definition, settings: Settings, session: &SessionState) -> Result<Self> {
        let rewrite = RewriteJob::rebuild(table, after, settings.rewrite, session)?;
        Ok(Self { rewrite, sort_order_id: settings.sort_order_id })
    }

    /// One group takes every core.
    fn concurrency(_: usize) -> usize {
        1
    }

    fn inputs(group: &Vec<RewriteTask>) -> impl Iterator<Item = &ContentFile> {
        group.iter().map(|task| &task.scan.file)
    }

    fn written(result: &TaskResult) -> Option<&ContentFile> {
        RewriteJob::written(result)
    }

    async fn run(self: Arc<Self>, group: Self::Task, progress: FileProgress) -> Result<TaskResult> {
        let key = short_hash(&(group.iter().map(task::key).collect_vec(), self.sort_order_id));
        Checkpoints::of(&self.rewrite.setup)
            .resume(&key, progress, |progress| self.rewrite(&group, progress).boxed())
            .await
    }
}
