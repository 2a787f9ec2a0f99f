//! Telling the caller how far long work has come.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use datafusion::common::human_readable_size;

/// How far a long check or rewrite has come. It displays as one line, with the rate and the time left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done, such as `Reading manifests`.
    pub task: &'static str,
    /// The files finished so far.
    pub done: u64,
    /// The files of this task.
    pub total: u64,
    /// The bytes finished so far.
    pub bytes_done: u64,
    /// The bytes of the files that have to be read; 0 if the task does not count them.
    pub bytes_total: u64,
    /// The time since the task began.
    pub elapsed: Duration,
}

impl Progress {
    /// How long the rest will take at the rate so far, once there is one.
    pub fn time_left(&self) -> Option<Duration> {
        let rest = self.bytes_total.saturating_sub(self.bytes_done) as f64 / self.bytes_done as f64;
        Duration::try_from_secs_f64(self.elapsed.as_secs_f64() * rest).ok()
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {} of {}", self.task, self.done, self.total)?;
        let Some(left) = self.time_left().map(|left| left.as_secs().saturating_add(1)) else { return Ok(()) };
        let rate = human_readable_size((self.bytes_done as f64 / self.elapsed.as_secs_f64()) as usize);
        let share = 100.0 * self.bytes_done as f64 / self.bytes_total as f64;
        write!(f, ", {share:.0}%, {rate}/s, {}:{:02}:{:02} left", left / 3600, left / 60 % 60, left % 60)
    }
}

/// Where a session's progress goes.
#[derive(Clone)]
pub(crate) struct Reporter(pub Arc<dyn Fn(Progress) + Send + Sync>);

/// One task, whose files may finish on any thread.
pub(crate) struct Task {
    reporter: Reporter,
    started: Instant,
    state: Mutex<Progress>,
}

/// One file of a task. It counts as finished when the last copy is dropped.
#[derive(Clone, Default)]
pub(crate) struct FileProgress(Option<Arc<OpenFile>>);

struct OpenFile {
    task: Arc<Task>,
    bytes_per_row: f64,
    bytes_left: AtomicU64,
}

impl Default for Reporter {
    fn default() -> Self {
        Self(Arc::new(|_| {}))
    }
}

impl Reporter {
    pub fn start(&self, task: &'static str, files: usize) -> Task {
        self.start_bytes(task, files, 0)
    }

    pub fn start_bytes(&self, task: &'static str, files: usize, bytes_total: u64) -> Task {
        let state =
            Progress { task, done: 0, total: files as u64, bytes_done: 0, bytes_total, elapsed: Duration::ZERO };
        if files > 0 {
            (self.0)(state);
        }
        Task { reporter: self.clone(), started: Instant::now(), state: Mutex::new(state) }
    }
}

impl Task {
    pub fn finish_file(&self) {
        self.report(|state| state.done += 1);
    }

    pub fn file(self: &Arc<Self>, bytes: u64, rows: u64) -> FileProgress {
        let bytes_per_row = bytes as f64 / rows.max(1) as f64;
        FileProgress(Some(Arc::new(OpenFile { task: self.clone(), bytes_per_row, bytes_left: bytes.into() })))
    }

    fn report(&self, change: impl FnOnce(&mut Progress)) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut state);
        state.elapsed = self.started.elapsed();
        (self.reporter.0)(*state);
    }
}

impl FileProgress {
    pub fn finish_rows(&self, rows: u64) {
        let Some(file) = &self.0 else { return };
        let bytes = (rows as f64 * file.bytes_per_row) as u64;
        if file.bytes_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes)).is_ok() {
            file.task.report(|state| state.bytes_done += bytes);
        }
    }

    /// The file took no work, and so says nothing about the rate.
    pub fn skip(self) {
        let Some(file) = self.0 else { return };
        file.task.report(|state| state.bytes_total -= file.bytes_left.swap(0, Ordering::Relaxed));
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        let left = *self.bytes_left.get_mut();
        self.task.report(|state| {
            state.done += 1;
            state.bytes_done += left;
        });
    }
}
