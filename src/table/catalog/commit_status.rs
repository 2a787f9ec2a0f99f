//! Seeing a change through, whatever became of its reply.
//!
//! Any reply but a success is only a hint: a gateway may have sent the request twice, and answered with the refusal
//! of its second copy. So a refusal is believed once the table shows no trace of the change. After a request has ended
//! in doubt not even that is enough, as it may still land.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::{Table, TableName, TableOps};
use crate::error::{Error, Result};
use crate::table::io::Properties;

/// How one request ended.
pub(super) enum RequestOutcome<T> {
    Done(T),
    /// The request never reached the catalog.
    Unsent(Error),
    /// The request is over, and the catalog says that it had no effect.
    Refused(Error),
    /// Refused, but the server will take it after this long.
    Throttled(Error, Duration),
    /// The request may have taken effect, or may yet.
    Unknown(Error),
    /// The outcome is unknown, but the server asks for the request again after this long.
    Deferred(Error, Duration),
}

/// What reading back showed.
pub(super) enum ReadBack<T> {
    Done(T),
    /// The change was not committed, and never can be.
    Never(Error),
    /// The change is not committed so far, and could take effect only once however often it is sent.
    Resend,
    /// The change is not committed so far, and a second copy might take effect too.
    Wait,
    /// The name has no table, or one that is not ours. That bears out a refusal, but tells nothing of a lost reply.
    Displaced(Error),
    Unclear,
}

/// How long to keep looking.
#[derive(Clone, Copy, Debug)]
pub(super) struct RetryPolicy {
    retries: u32,
    first_wait: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { retries: 4, first_wait: Duration::from_millis(200) }
    }
}

impl RetryPolicy {
    pub fn of(properties: &Properties) -> Result<Self> {
        let Self { retries, first_wait } = Self::default();
        Ok(Self {
            retries: properties.number("commit.status-check.num-retries")?.unwrap_or(retries),
            first_wait: properties.number("commit.status-check.min-wait-ms")?.map_or(first_wait, Duration::from_millis),
        })
    }

    /// The pause before each retry.
    pub fn backoff(self) -> ExponentialBuilder {
        ExponentialBuilder::new()
            .with_min_delay(self.first_wait)
            .with_max_delay(self.first_wait.saturating_mul(64))
            .with_max_times(self.retries as usize)
    }

    pub fn waits(self) -> ExponentialBackoff {
        self.backoff().build()
    }

    /// Sends a change to `name`, and reads back until its outcome is known or the retries end.
    pub async fn send_and_check_status<
        T,
        A: Future<Output = RequestOutcome<T>>,
        F: Future<Output = Result<ReadBack<T>>>,
    >(
        self,
        name: &TableName,
        send: impl Fn() -> A,
        read_back: impl Fn() -> F,
    ) -> Result<T> {
        let mut waits = self.waits();
        let mut attempt = send().await;
        let mut unknown_because = None;
        loop {
            let (error, invited) = match attempt {
                RequestOutcome::Done(done) => return Ok(done),
                RequestOutcome::Unsent(error) if unknown_because.is_none() => return Err(error),
                RequestOutcome::Unsent(error) | RequestOutcome::Refused(error) => (error, None),
                RequestOutcome::Throttled(error, delay) => (error, Some(delay)),
                RequestOutcome::Unknown(cause) => (unknown_because.get_or_insert(cause).clone(), None),
                RequestOutcome::Deferred(cause, delay) => (unknown_because.get_or_insert(cause).clone(), Some(delay)),
            };
            let mut may_resend = false;
            while !may_resend {
                let wait = waits.next();
                let is_over = unknown_because.is_none();
                may_resend = match read_back().await {
                    Ok(ReadBack::Done(done)) => return Ok(done),
                    Ok(ReadBack::Never(error)) => return Err(error),
                    Ok(ReadBack::Displaced(error)) if is_over => return Err(error),
                    Ok(ReadBack::Unclear) if is_over => return Err(name.unknown_outcome(error)),
                    Ok(ReadBack::Resend | ReadBack::Wait) if is_over && invited.and(wait).is_none() => {
                        return Err(error);
                    }
                    Ok(ReadBack::Resend) => true,
                    Ok(ReadBack::Wait) => invited.is_some(),
                    Ok(ReadBack::Displaced(_) | ReadBack::Unclear) | Err(_) => false,
                };
                let Some(wait) = wait else { return Err(name.unknown_outcome(unknown_because.unwrap_or(error))) };
                pause(wait.max(invited.unwrap_or_default())).await;
            }
            attempt = send().await;
        }
    }

    /// Drops a table. Only one that was seen before can be seen to have gone.
    pub async fn drop_and_check_status<A: Future<Output = RequestOutcome<()>>>(
        self,
        ops: &dyn TableOps,
        name: &TableName,
        send: impl Fn() -> A,
    ) -> Result<()> {
        let before = match ops.load(name).await {
            Ok(table) => Some(table.ok_or_else(|| name.absent())?),
            // A damaged table must be droppable too.
            Err(_) => None,
        };
        let is_replaced = |now: &Table| before.as_ref().is_some_and(|before| !before.is_same_table(now));
        let read_back = || async {
            let now = ops.load(name).await?;
            Ok(if now.as_ref().is_none_or(is_replaced) { ReadBack::Done(()) } else { ReadBack::Wait })
        };
        let send = || async {
            match send().await {
                RequestOutcome::Refused(error) if before.is_none() => RequestOutcome::Unsent(error),
                attempt => attempt,
            }
        };
        self.send_and_check_status(name, send, read_back).await
    }
}

pub(super) async fn pause(wait: Duration) {
    if !wait.is_zero() {
        tokio::time::sleep(wait).await;
    }
}
