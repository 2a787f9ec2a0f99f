//! Stopping a statement, without ever leaving it in doubt whether it committed.

use std::pin::pin;

use tokio::sync::watch;

use crate::error::{Error, Result};
use crate::table::io::LaterFiles;

/// Carries a request to stop to one statement.
#[derive(Debug, Default)]
pub(crate) struct Cancellation(watch::Sender<State>);

#[derive(Clone, Copy, Debug, Default)]
struct State {
    is_requested: bool,
    /// The work must end by itself: it has sent a commit, or has files to remove.
    is_deferred: bool,
}

impl Cancellation {
    /// Runs `work`, and abandons it at `stop` unless it has deferred that. After a failure the process may well end, so
    /// this waits for the files that the work had begun to be taken back.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>>, stop: impl Future<Output = ()>) -> Result<T> {
        let files = LaterFiles::new();
        let outcome = self.run_until(Box::pin(work), stop).await;
        if outcome.is_err() {
            files.settled().await;
        }
        outcome
    }

    async fn run_until<T>(&self, work: impl Future<Output = Result<T>>, stop: impl Future<Output = ()>) -> Result<T> {
        let mut work = pin!(work);
        tokio::select! {
            biased;
            () = stop => self.0.send_modify(|state| state.is_requested = true),
            outcome = &mut work => return outcome,
        }
        let is_deferred = self.0.borrow().is_deferred;
        if is_deferred { work.await } else { Err(Error::Interrupted) }
    }

    /// From here on the work is not abandoned. To be called before a commit is sent; fails if a stop came first.
    pub fn defer(&self) -> Result<()> {
        self.set_deferred(true)
    }

    /// Lets the work be abandoned again, once the last commit's status is known.
    pub fn resume(&self) -> Result<()> {
        self.set_deferred(false)
    }

    pub fn is_requested(&self) -> bool {
        self.0.borrow().is_requested
    }

    /// Abandons `work` at a stop, for a caller that has deferred it.
    pub async fn unless_requested<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut state = self.0.subscribe();
        tokio::select! {
            biased;
            () = async { drop(state.wait_for(|state| state.is_requested).await) } => Err(Error::Interrupted),
            outcome = work => outcome,
        }
    }

    fn set_deferred(&self, is_deferred: bool) -> Result<()> {
        let may_go_on = self.0.send_if_modified(|state| {
            if !state.is_requested {
                state.is_deferred = is_deferred;
            }
            !state.is_requested
        });
        if may_go_on { Ok(()) } else { Err(Error::Interrupted) }
    }
}
