//! Doing the same to many data files: on this machine's cores, or on a cluster's executors.

mod message;
mod outline;
mod remote;

use std::sync::Arc;

use datafusion::execution::SessionState;
use futures::stream::{self, BoxStream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(feature = "cluster")]
pub(crate) use self::message::{Request, answer};
pub(crate) use self::remote::Cluster;
#[cfg(feature = "cluster")]
pub(crate) use self::remote::{MOST_TASKS, Scheduler, serve};
use crate::error::Result;
use crate::evolve::model::Definition;
use crate::progress::{FileProgress, Reporter};
use crate::table::catalog::Table;
use crate::table::format::ContentFile;
use crate::table::io::{Unfinished, in_parallel};

/// Work that is done file by file. An executor rebuilds it from its table and its settings.
pub(crate) trait FileJob: Sized + Send + Sync + 'static {
    /// The name of this kind of job in a request.
    const KIND: &str;
    type Settings: Serialize + DeserializeOwned;
    type Task: Serialize + DeserializeOwned + Send + 'static;
    type Output: Serialize + DeserializeOwned + Send + 'static;

    /// The table as it is, and its definition once the plan has run.
    fn table(&self) -> (&Table, &Definition);

    fn settings(&self) -> Self::Settings;

    fn rebuild(table: &Table, after: &Definition, settings: Self::Settings, session: &SessionState) -> Result<Self>;

    /// The number of files to work on at a time, with these cores.
    fn concurrency(cores: usize) -> usize;

    fn inputs(task: &Self::Task) -> impl Iterator<Item = &ContentFile>;

    /// The bytes and the rows that a task reads.
    fn size(task: &Self::Task) -> (u64, u64) {
        Self::inputs(task)
            .fold((0, 0), |(bytes, rows), file| (bytes + file.file_size_in_bytes, rows + file.record_count))
    }

    /// One of the files that a task has made, if it has made any.
    fn written(_: &Self::Output) -> Option<&ContentFile> {
        None
    }

    fn run(
        self: Arc<Self>,
        task: Self::Task,
        progress: FileProgress,
    ) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// The output of each task with the task's place, as they finish. Dropping it stops the rest.
pub(crate) type Outputs<J> = BoxStream<'static, Result<(usize, <J as FileJob>::Output)>>;

/// The cores, or the cluster, that do a statement's work on data files.
#[derive(Clone)]
pub(crate) struct Workers {
    pub progress: Reporter,
    cores: usize,
    cluster: Option<Arc<Cluster>>,
}

impl Workers {
    pub fn of(session: &SessionState, progress: &Reporter) -> Self {
        let config = session.config();
        Self { progress: progress.clone(), cores: config.target_partitions(), cluster: config.get_extension() }
    }

    /// Runs the tasks of `job`. `activity` is its label in the progress.
    pub fn run<J: FileJob>(&self, activity: &'static str, job: Arc<J>, tasks: Vec<J::Task>) -> Outputs<J> {
        let bytes = tasks.iter().map(|task| J::size(task).0).sum();
        let progress = Arc::new(self.progress.start_bytes(activity, tasks.len(), bytes));
        if let Some(cluster) = &self.cluster {
            return cluster.run(job, tasks, progress);
        }
        let start = move |(place, task): (usize, J::Task)| {
            let (bytes, rows) = J::size(&task);
            let file = progress.file(bytes, rows);
            let (job, unfinished) = (job.clone(), Unfinished::new());
            in_parallel(async move {
                let _until_it_ends = unfinished;
                Ok((place, job.run(task, file).await?))
            })
        };
        stream::iter(tasks.into_iter().enumerate()).map(start).buffer_unordered(J::concurrency(self.cores)).boxed()
    }
}
