//! The exclusive lock on a table that every Iceberg writer takes before it swaps the metadata file.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use hive_metastore as hms;
use pilota::FastStr;

use super::super::TableName;
use super::super::commit_status::pause;
use super::calls::key;
use super::thrift::{Client, Failure};
use crate::error::{Error, Result};
use crate::table::io::Properties;

const TIMEOUT: &str = "iceberg.hive.lock-timeout-ms";

/// Who is in the way is looked at on one poll in this many.
const POLLS_PER_LOOK: usize = 8;

/// How long to wait for a lock, and how often to ask.
#[derive(Clone, Copy, Debug)]
pub(super) struct LockPolicy {
    timeout: Duration,
    first_wait: Duration,
    longest_wait: Duration,
}

impl LockPolicy {
    pub fn of(properties: &Properties) -> Result<Self> {
        // Java's in milliseconds, or else PyIceberg's in seconds.
        let wait = |bound: &str, default: u64| -> Result<Duration> {
            let seconds = properties.number::<f64>(&format!("lock-check-{bound}-wait-time"))?;
            let millis = properties.number(&format!("iceberg.hive.lock-check-{bound}-wait-ms"))?;
            Ok(Duration::from_millis(millis.or(seconds.map(|seconds| (seconds * 1000.0) as u64)).unwrap_or(default)))
        };
        let timeout = Duration::from_millis(properties.number(TIMEOUT)?.unwrap_or(180_000));
        Ok(Self { timeout, first_wait: wait("min", 50)?, longest_wait: wait("max", 5000)? })
    }
}

/// A lock that was asked for. It lasts until it is released, or has had no heartbeat for `hive.txn.timeout`.
pub(super) struct Lock<'a> {
    client: &'a Client,
    table: &'a TableName,
    /// Finds the lock if the reply with its ID is lost.
    agent: FastStr,
    pub id: i64,
}

impl<'a> Lock<'a> {
    pub async fn acquire(client: &'a Client, table: &'a TableName, policy: LockPolicy) -> Result<Self> {
        let mut lock =
            Self { client, table, agent: format!("datafusion-evolve-{}", uuid::Uuid::new_v4()).into(), id: 0 };
        let state = lock.request().await?;
        match lock.wait(state, policy).await {
            Ok(()) => Ok(lock),
            Err(error) => {
                lock.release().await;
                Err(error)
            }
        }
    }

    async fn request(&mut self) -> Result<hms::LockState> {
        use hms::ThriftHiveMetastoreLockResultRecv as Reply;
        let (dbname, name) = key(self.table);
        let r#type = hms::LockType::EXCLUSIVE;
        let level = hms::LockLevel::TABLE;
        let rqst = hms::LockRequest {
            component: vec![hms::LockComponent { r#type, level, dbname, tablename: Some(name), ..Default::default() }],
            txnid: None,
            user: self.client.user(),
            hostname: std::env::var("HOSTNAME").unwrap_or("unknown".into()).into(),
            agent_info: Some(self.agent.clone()),
        };
        let arguments = hms::ThriftHiveMetastoreLockArgsSend { rqst };
        let mut waits = self.client.retry.waits();
        loop {
            let (error, is_lost) = match self.client.call("lock", &arguments).await {
                Ok(Reply::Ok(lock)) => {
                    self.id = lock.lockid;
                    return Ok(lock.state);
                }
                Ok(_) => return Err(self.client.error("it took the lock for a transaction's")),
                Err(Failure::Refused(error)) => return Err(error),
                Err(Failure::Failed(error)) => (without_locks(&error), false),
                Err(Failure::Lost(error)) => (error, true),
            };
            if let Some(lock) = self.locks().await.into_iter().find(|lock| self.is_ours(lock)) {
                self.id = lock.lockid;
                return Ok(lock.state);
            }
            pause(waits.next().filter(|_| is_lost).ok_or(error)?).await;
        }
    }

    async fn wait(&self, mut state: hms::LockState, policy: LockPolicy) -> Result<()> {
        use hms::ThriftHiveMetastoreCheckLockResultRecv as Reply;
        let rqst = hms::CheckLockRequest { lockid: self.id, ..Default::default() };
        let arguments = hms::ThriftHiveMetastoreCheckLockArgsSend { rqst };
        let start = Instant::now();
        let backoff = ExponentialBuilder::new().with_factor(1.5).without_max_times();
        let mut waits = backoff
            .with_min_delay(policy.first_wait.min(policy.longest_wait))
            .with_max_delay(policy.longest_wait)
            .build();
        let mut polls = 0;
        while state == hms::LockState::WAITING {
            let Some(left) = policy.timeout.checked_sub(start.elapsed()) else {
                return Err(self.timed_out(policy.timeout).await);
            };
            polls += 1;
            if polls % POLLS_PER_LOOK == 0 {
                self.release_abandoned().await;
            }
            pause(waits.next().unwrap_or(left).min(left)).await;
            // This is a heartbeat too.
            state = match self.client.ask("check_lock", &arguments).await? {
                Reply::Ok(lock) => lock.state,
                _ => hms::LockState::NOT_ACQUIRED,
            };
        }
        if state == hms::LockState::ACQUIRED { Ok(()) } else { Err(self.expired()) }
    }

    /// Whether the lock is still ours. If so, it lasts a whole timeout from now.
    pub async fn heartbeat(&self) -> Result<bool> {
        use hms::ThriftHiveMetastoreHeartbeatResultRecv as Reply;
        let ids = hms::HeartbeatRequest { lockid: Some(self.id), txnid: None };
        let reply = self.client.ask("heartbeat", &hms::ThriftHiveMetastoreHeartbeatArgsSend { ids }).await?;
        Ok(matches!(reply, Reply::Ok(())))
    }

    /// Releases the lock. If this fails, the lock expires.
    pub async fn release(self) {
        self.unlock(self.id).await;
    }

    async fn unlock(&self, lockid: i64) {
        let arguments = hms::ThriftHiveMetastoreUnlockArgsSend { rqst: hms::UnlockRequest { lockid } };
        let _: Result<hms::ThriftHiveMetastoreUnlockResultRecv> = self.client.ask("unlock", &arguments).await;
    }

    /// Releases a second copy of our own request, and the locks that have expired.
    ///
    /// The thread that should expire them is off in many metastores, where a killed writer blocks its table for good.
    async fn release_abandoned(&self) {
        let timeout = self.client.setting("hive.txn.timeout").await.and_then(|text| milliseconds(&text));
        let locks = self.locks().await;
        // The metastore's clock, which ours need not agree with.
        let Some(now) = locks.iter().find(|lock| lock.lockid == self.id).map(|lock| lock.lastheartbeat) else { return };
        for lock in locks.iter().filter(|lock| lock.lockid != self.id && lock.txnid.unwrap_or(0) == 0) {
            if self.is_ours(lock) || timeout.is_some_and(|timeout| now.saturating_sub(lock.lastheartbeat) > timeout) {
                self.unlock(lock.lockid).await;
            }
        }
    }

    /// The locks on the table, as far as the metastore tells.
    async fn locks(&self) -> Vec<hms::ShowLocksResponseElement> {
        use hms::ThriftHiveMetastoreShowLocksResultRecv as Reply;
        let (database, name) = key(self.table);
        let rqst = hms::ShowLocksRequest {
            dbname: Some(database.clone()),
            tablename: Some(name.clone()),
            ..Default::default()
        };
        let reply = self.client.ask("show_locks", &hms::ThriftHiveMetastoreShowLocksArgsSend { rqst }).await;
        let locks = reply.ok().and_then(|Reply::Ok(reply)| reply.locks).into_iter().flatten();
        locks.filter(|lock| lock.dbname == database && lock.tablename.as_ref() == Some(&name)).collect()
    }

    fn is_ours(&self, lock: &hms::ShowLocksResponseElement) -> bool {
        lock.agent_info.as_ref() == Some(&self.agent)
    }

    pub fn expired(&self) -> Error {
        Error::Conflict(format!(
            "The metastore's lock on {} expired before the commit. Run the statement again.",
            self.table
        ))
    }

    async fn timed_out(&self, timeout: Duration) -> Error {
        let holder = self.locks().await.into_iter().find(|lock| lock.state == hms::LockState::ACQUIRED);
        let holder = holder.map(|lock| format!(" {} on {} holds lock {}.", lock.user, lock.hostname, lock.lockid));
        let table = self.table;
        let holder = holder.unwrap_or_default();
        self.client
            .error(format!("{table} was still locked after {timeout:?}.{holder} To wait longer, raise {TIMEOUT}."))
    }
}

fn without_locks(cause: &Error) -> Error {
    Error::Invalid(format!(
        "The metastore gives no lock. It may lack its transaction tables, such as HIVE_LOCKS. On Hive 2.3.10 or 4, \
         iceberg.engine.hive.lock-enabled=false commits without one. {cause}"
    ))
}

/// Reads one of Hive's durations, such as `300s`. A bare number is of seconds.
fn milliseconds(text: &str) -> Option<i64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let length = match unit.trim().to_lowercase().as_str() {
        "ms" | "msec" => 1,
        "" | "s" | "sec" | "seconds" => 1000,
        "m" | "min" | "minutes" => 60_000,
        "h" | "hour" | "hours" => 3_600_000,
        _ => return None,
    };
    number.parse::<i64>().ok()?.checked_mul(length)
}
