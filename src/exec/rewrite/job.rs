//! The rewrite as work for this machine or a cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::DateTime;
use datafusion::execution::SessionState;
use serde::{Deserialize, Serialize};

use super::checkpoints::Checkpoints;
use super::setup::Setup;
use super::task::{self, RewriteTask, TaskResult};
use crate::error::Result;
use crate::evolve::model::{Definition, RewriteSpec};
use crate::exec::workers::FileJob;
use crate::progress::FileProgress;
use crate::table::catalog::Table;
use crate::table::format::ContentFile;

/// The number of files in progress for each core, so that it is busy while some wait for storage.
const FILES_PER_CORE: usize = 2;

pub(crate) struct RewriteJob {
    pub(super) setup: Arc<Setup>,
    /// Whether files are written. Otherwise this is a trial.
    writes: AtomicBool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    rewrite: RewriteSpec,
    writes: bool,
    /// The value of `now()`, in nanoseconds.
    started: Option<i64>,
}

impl RewriteJob {
    pub(super) fn new(setup: Arc<Setup>, writes: bool) -> Self {
        Self { setup, writes: writes.into() }
    }

    /// Turns the job into a trial for the files that have not been started.
    pub(super) fn stop_writing(&self) {
        self.writes.store(false, Ordering::Relaxed);
    }
}

impl FileJob for RewriteJob {
    const KIND: &str = "rewrite";
    type Settings = Settings;
    type Task = RewriteTask;
    type Output = TaskResult;

    fn table(&self) -> (&Table, &Definition) {
        (self.setup.table(), &self.setup.after)
    }

    fn settings(&self) -> Settings {
        let started = self.setup.state.execution_props().query_execution_start_time;
        Settings {
            rewrite: self.setup.rewrite.clone(),
            writes: self.writes.load(Ordering::Relaxed),
            started: started.and_then(|time| time.timestamp_nanos_opt()),
        }
    }

    fn rebuild(table: &Table, after: &Definition, settings: Settings, session: &SessionState) -> Result<Self> {
        let mut session = session.clone();
        session.execution_props_mut().query_execution_start_time = settings.started.map(DateTime::from_timestamp_nanos);
        Ok(Self::new(Setup::new(table, after, &settings.rewrite, &session)?.into(), settings.writes))
    }

    fn concurrency(cores: usize) -> usize {
        FILES_PER_CORE * cores
    }

    fn inputs(task: &RewriteTask) -> impl Iterator<Item = &ContentFile> {
        std::iter::once(&task.scan.file)
    }

    fn written(result: &TaskResult) -> Option<&ContentFile> {
        result.files.as_ref()?.first()
    }

    async fn run(self: Arc<Self>, task: RewriteTask, progress: FileProgress) -> Result<TaskResult> {
        if !self.writes.load(Ordering::Relaxed) {
            return task::run(self.setup.clone(), task, false, progress).await;
        }
        let key = task::key(&task);
        let work = |progress| task::run(self.setup.clone(), task, true, progress);
        Checkpoints::of(&self.setup).resume(&key, progress, work).await
    }
}
