//! Runs async work for a Python caller: without the GIL, and watching for Ctrl-C.

use std::panic::resume_unwind;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;
use std::{process, thread};

use datafusion_evolve::{Error, Result};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, Shared, select};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::error::{InterfaceError, exception};

/// The stack of each thread. DataFusion recurses once for each term of a long expression, and an overflow would end the
/// user's notebook. Only the pages in use take memory.
const STACK_BYTES: usize = 256 << 20;
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// A future that is ready once the caller has been interrupted.
pub type Stop = Shared<oneshot::Receiver<()>>;

pub fn runtime() -> PyResult<&'static Handle> {
    static RUNTIME: LazyLock<(Runtime, u32)> = LazyLock::new(|| {
        let runtime = Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
        (runtime.expect("the system can start a thread"), process::id())
    });
    let (runtime, owner) = &*RUNTIME;
    // A fork copies no threads, so the work would wait forever.
    if *owner != process::id() {
        return Err(InterfaceError::new_err(
            "This process was forked from one that had connected. Start it with multiprocessing's spawn method.",
        ));
    }
    Ok(runtime.handle())
}

/// Waits for `work`. If a signal handler raises meanwhile, tells `work` to stop, waits on, and then raises that.
pub fn wait<T: Send>(py: Python, work: impl AsyncFnOnce(Stop) -> Result<T> + Send) -> PyResult<T> {
    let runtime = runtime()?;
    let (outcome, interrupt) = py.detach(|| {
        thread::scope(|scope| {
            let (stop, stopped) = oneshot::channel();
            let (running, ended) = mpsc::channel::<()>();
            let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                let _running = running;
                runtime.block_on(work(stopped.shared()))
            })?;
            let mut stop = Some(stop);
            let mut interrupt = None;
            while ended.recv_timeout(SIGNAL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                if let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) {
                    interrupt.get_or_insert(raised);
                    drop(stop.take());
                }
            }
            PyResult::Ok((worker.join().unwrap_or_else(|panic| resume_unwind(panic)), interrupt))
        })
    })?;
    match interrupt.or_else(|| py.check_signals().err()) {
        None => outcome.map_err(|error| exception(py, error)),
        Some(interrupt) => Err(explain(py, interrupt, outcome.err())),
    }
}

/// Abandons `work` at `stop`. Only for work that commits nothing.
pub async fn until<T>(stop: Stop, work: impl Future<Output = Result<T>>) -> Result<T> {
    match select(stop, Box::pin(work)).await {
        Either::Left(_) => Err(Error::Interrupted),
        Either::Right((outcome, _)) => outcome,
    }
}

/// Makes the interrupt say how the work ended, since a commit may have outrun it.
fn explain(py: Python, interrupt: PyErr, failure: Option<Error>) -> PyErr {
    let finished = "The call had already finished, and any change is committed.";
    let text = failure.as_ref().map_or(finished.into(), Error::to_string);
    let is_ctrl_c = interrupt.is_instance_of::<PyKeyboardInterrupt>(py);
    let raised = if is_ctrl_c { PyKeyboardInterrupt::new_err(text) } else { interrupt };
    if let Some(unknown @ Error::UnknownOutcome(_)) = failure {
        raised.set_cause(py, Some(exception(py, unknown)));
    }
    raised
}
