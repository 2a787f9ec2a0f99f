//! Hands progress to a Python function.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use datafusion_evolve::Progress;
use pyo3::prelude::*;

/// The least time between two calls. Taking the GIL more often would slow the work down.
const FRAME: Duration = Duration::from_millis(100);

pub fn reporter(show: Py<PyAny>) -> impl Fn(Progress) + Send + Sync {
    let last = Mutex::new(None::<(&str, Instant)>);
    move |progress| {
        let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|(task, shown)| task != progress.task || shown.elapsed() >= FRAME) {
            *last = Some((progress.task, Instant::now()));
            Python::try_attach(|py| {
                show.call1(py, (progress.to_string(),)).map_err(|error| error.write_unraisable(py, None))
            });
        }
    }
}
