//! Ctrl-C: the first asks the running statement to stop, the second ends the process.

use tokio::sync::watch;

use super::INTERRUPTED;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    Busy,
    Stopping,
}

pub(super) struct Interrupts(watch::Sender<State>);

/// A guard that makes Ctrl-C a request to stop while it lives.
pub(super) struct Busy(watch::Sender<State>);

impl Interrupts {
    pub fn listen() -> Self {
        let state = watch::Sender::new(State::Idle);
        let listener = state.clone();
        tokio::spawn(async move {
            while tokio::signal::ctrl_c().await.is_ok() {
                match listener.send_replace(State::Stopping) {
                    State::Busy => continue,
                    State::Stopping => {
                        say!("\nInterrupted twice. A commit in flight may have landed: check the table.")
                    }
                    State::Idle => {}
                }
                std::process::exit(INTERRUPTED.into());
            }
        });
        Self(state)
    }

    pub fn busy(&self) -> Busy {
        self.0.send_replace(State::Busy);
        Busy(self.0.clone())
    }

    pub fn was_pressed(&self) -> bool {
        *self.0.borrow() == State::Stopping
    }

    pub fn pressed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut state = self.0.subscribe();
        async move { drop(state.wait_for(|state| *state == State::Stopping).await) }
    }

    /// The result of `work`, unless Ctrl-C comes first.
    pub async fn cut_short<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            // Polled second, the signal would never be seen: a busy query uses up the task's whole budget.
            biased;
            () = self.pressed() => None,
            done = work => Some(done),
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.send_replace(State::Idle);
    }
}
