//! The threads that do the crate's I/O, so that its futures can be driven from any thread.

use std::cell::Cell;
use std::sync::LazyLock;

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

use crate::error::Result;

thread_local! {
    /// Whether this thread belongs to one call of [`detach`].
    static DETACHED: Cell<bool> = const { Cell::new(false) };
}

/// The runtime that owns our sockets and timers. It starts on first use.
pub(crate) fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| start(Builder::new_multi_thread().enable_all()));
    &RUNTIME
}

fn start(builder: &mut Builder) -> Runtime {
    builder.thread_name("evolve-io").thread_stack_size(8 << 20).build().expect("the system can start a thread")
}

/// Runs `work` to its end on a thread of its own, even if the caller stops waiting.
///
/// There it may parse for long and touch the disk directly, which spares a thread switch for each file.
pub(crate) async fn detach<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    // Not the pool of `runtime()`, which these threads wait for and so must never fill.
    static POOL: LazyLock<Runtime> = LazyLock::new(|| start(Builder::new_current_thread().max_blocking_threads(64)));
    if DETACHED.get() {
        return work.await;
    }
    join(POOL.spawn_blocking(|| {
        DETACHED.set(true);
        runtime().block_on(work)
    }))
    .await
}

/// Runs work that needs sockets or timers.
pub(crate) async fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    if DETACHED.get() { work.await } else { join(runtime().spawn(work)).await }
}

/// Starts `work` as a task of its own, which stops when the returned future is dropped.
pub(crate) fn in_parallel<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    work: F,
) -> impl Future<Output = Result<T>> + Send + use<T, F> {
    // A host that calls through FFI polls from a thread of its own runtime, which this library cannot see.
    let _inside = Handle::try_current().is_err().then(|| runtime().enter());
    let task = SpawnedTask::spawn(work);
    async { task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))? }
}

/// Runs work that waits for the disk.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    if DETACHED.get() { work() } else { join(runtime().spawn_blocking(work)).await }
}

async fn join<T>(task: JoinHandle<T>) -> T {
    // Unconstrained, or a `block_on` inside a Tokio task would wait for a budget that nobody refills.
    // Our runtimes never stop, so a task ends early only by a panic.
    tokio::task::unconstrained(task).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
