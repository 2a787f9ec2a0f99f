//! A job's tasks, sent to a cluster in bundles, and the running of one bundle there.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::value::RawValue;

use super::message::{Request, from_json, read_reply, to_json};
use super::outline::Outline;
use super::{FileJob, Outputs};
use crate::error::{Error, Result};
use crate::progress::{FileProgress, Task};
use crate::table::io::{FileAccess, found, in_parallel, redact};

/// The most bundles that one client has on the cluster at a time, running or waiting.
pub(crate) const MOST_TASKS: usize = 512;

/// The limits of a bundle, which is redone whole if its executor is lost, and travels as one message.
const BUNDLE_FILES: usize = 64;
const BUNDLE_BYTES: u64 = 256 << 20;
const BUNDLE_JSON_BYTES: usize = 1 << 20;

/// Has one of a cluster's executors answer a request.
#[async_trait]
pub(crate) trait Scheduler: Send + Sync {
    /// Dropping the future withdraws the request.
    async fn run(&self, request: String) -> Result<String>;

    /// Waits until the cluster has been told of every request that was withdrawn.
    #[cfg(feature = "cli")]
    async fn finish_withdrawals(&self);
}

/// The session's cluster. It is kept in the configuration, where table functions find it too.
pub(crate) struct Cluster(pub Box<dyn Scheduler>);

#[derive(Default)]
struct Bundle {
    /// The place of its first task.
    first: usize,
    tasks: Vec<Box<RawValue>>,
    progress: Vec<FileProgress>,
}

impl Cluster {
    pub(super) fn run<J: FileJob>(
        self: &Arc<Self>,
        job: Arc<J>,
        tasks: Vec<J::Task>,
        progress: Arc<Task>,
    ) -> Outputs<J> {
        // Few files go one by one, so that every executor gets some.
        let most_files = tasks.len().div_ceil(MOST_TASKS).min(BUNDLE_FILES);
        let bundles = tasks.into_iter().enumerate().peekable().batching(move |tasks| {
            let mut bundle = Bundle { first: tasks.peek()?.0, ..Bundle::default() };
            let mut bytes = 0;
            let mut json_bytes = 0;
            for (_, task) in tasks.take(most_files) {
                let (size, rows) = J::size(&task);
                let json = to_json(&task);
                bytes += size;
                json_bytes += json.get().len();
                bundle.progress.push(progress.file(size, rows));
                bundle.tasks.push(json);
                if bytes >= BUNDLE_BYTES || json_bytes >= BUNDLE_JSON_BYTES {
                    break;
                }
            }
            Some(bundle)
        });
        let cluster = self.clone();
        let (table, after) = job.table();
        let outline = Outline::new(table, after);
        let sent = stream::iter(bundles).map(move |bundle| cluster.clone().send(job.clone(), outline.clone(), bundle));
        sent.buffer_unordered(MOST_TASKS).map_ok(|outputs| stream::iter(outputs).map(Ok)).try_flatten().boxed()
    }

    async fn send<J: FileJob>(
        self: Arc<Self>,
        job: Arc<J>,
        outline: Result<Outline>,
        bundle: Bundle,
    ) -> Result<Vec<(usize, J::Output)>> {
        let (table, _) = job.table();
        let Bundle { first, tasks, progress } = bundle;
        let kind = J::KIND.into();
        let settings = to_json(job.settings());
        let request = Request { kind, table: outline?, settings, tasks }.to_message();
        let outputs: Vec<J::Output> = read_reply(&self.0.run(request).await?)?;

        // The same location can lead an executor to another disk or server, which the commit would then name.
        let sample = outputs.iter().find_map(J::written).map(|file| (file.file_path.clone(), file.file_size_in_bytes));
        if let Some((location, size)) = sample
            && found(table.files.length(&location).await)? != Some(size)
        {
            return Err(Error::Invalid(format!(
                "An executor wrote {}, and the client finds no such file. Give both the same store or shared disk.",
                redact(&location)
            )));
        }
        drop(progress);
        Ok((first..).zip(outputs).collect())
    }
}

/// Runs a request's tasks on this machine, as a client without a cluster would.
#[cfg_attr(not(feature = "cluster"), allow(dead_code))]
pub(crate) async fn serve<J: FileJob>(
    request: Request,
    files: &FileAccess,
    session: &SessionState,
) -> Result<Box<RawValue>> {
    let (table, after) = request.table.open(files)?;
    let job = Arc::new(J::rebuild(&table, &after, from_json(request.settings.get())?, session)?);
    let tasks: Vec<J::Task> = request.tasks.iter().map(|task| from_json(task.get())).try_collect()?;
    let start = move |task| in_parallel(job.clone().run(task, FileProgress::default()));
    let outputs: Vec<_> = stream::iter(tasks).map(start).buffered(J::concurrency(1)).boxed().try_collect().await?;
    Ok(to_json(outputs))
}
