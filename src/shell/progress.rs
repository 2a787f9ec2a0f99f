//! One line on a terminal that shows how far a slow statement is.

use std::io::{IsTerminal, Write, stderr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::Progress;

/// The delay before the line appears, so that a quick statement shows nothing.
const FIRST_FRAME: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

#[derive(Clone)]
pub(super) struct ProgressLine {
    enabled: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The time of the next update; `None` between statements.
    next_frame: Option<Instant>,
    drawn: bool,
}

/// A guard that takes the line off the screen when it is dropped.
pub(super) struct Showing(ProgressLine);

impl ProgressLine {
    pub fn new(quiet: bool) -> Self {
        Self { enabled: !quiet && stderr().is_terminal(), state: Arc::default() }
    }

    pub fn start(&self) -> Showing {
        self.state().next_frame = self.enabled.then(|| Instant::now() + FIRST_FRAME);
        Showing(self.clone())
    }

    pub fn show(&self, progress: &Progress) {
        let mut state = self.state();
        let now = Instant::now();
        if state.next_frame.is_some_and(|due| due <= now) {
            *state = State { next_frame: Some(now + FRAME), drawn: true };
            let _ = write!(stderr(), "{CLEAR_LINE}{progress}");
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Showing {
    fn drop(&mut self) {
        if std::mem::take(&mut *self.0.state()).drawn {
            let _ = write!(stderr(), "{CLEAR_LINE}");
        }
    }
}
