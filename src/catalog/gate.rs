//! Stopping a statement, without ever leaving it in doubt whether it committed.

use std::pin::pin;

use tokio::sync::watch;

use crate::error::{Error, Result};

/// Stands between one statement and its commits.
#[derive(Debug, Default)]
pub(crate) struct Gate(watch::Sender<State>);

#[derive(Clone, Copy, Debug, Default)]
struct State {
    is_stopped: bool,
    /// A commit has been sent, and may have landed.
    is_passed: bool,
}

impl Gate {
    /// Runs `work`, and abandons it at `stop` unless it has sent a commit, whose outcome must be told.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>>, stop: impl Future<Output = ()>) -> Result<T> {
        let mut work = pin!(work);
        tokio::select! {
            biased;
            () = stop => self.0.send_modify(|state| state.is_stopped = true),
            outcome = &mut work => return outcome,
        }
        let is_passed = self.0.borrow().is_passed;
        if is_passed { work.await } else { Err(Error::Interrupted) }
    }

    /// To be called before a commit is sent.
    pub fn pass(&self) -> Result<()> {
        self.set_passed(true)
    }

    /// To be called when the last commit is settled and more work follows, which may be abandoned again.
    pub fn reset(&self) -> Result<()> {
        self.set_passed(false)
    }

    pub async fn stopped(&self) {
        let _ = self.0.subscribe().wait_for(|state| state.is_stopped).await;
    }

    fn set_passed(&self, is_passed: bool) -> Result<()> {
        let may_go_on = self.0.send_if_modified(|state| {
            if !state.is_stopped {
                state.is_passed = is_passed;
            }
            !state.is_stopped
        });
        if may_go_on { Ok(()) } else { Err(Error::Interrupted) }
    }
}
