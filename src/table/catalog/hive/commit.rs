//! Changing a table's entry under its lock, and finding out whether that worked.

use hive_metastore as hms;

use super::super::commit_status::{ReadBack, RequestOutcome};
use super::super::evidence::find_rename;
use super::super::hive_style::METADATA_LOCATION;
use super::super::{Table, TableName};
use super::lock::Lock;
use super::thrift::Failure;
use super::verbatim::Verbatim;
use super::{Hive, entry};
use crate::error::{Error, Result};

impl Hive {
    /// Replaces the entry of `base` by what `change` makes of it, unless the table has moved on.
    pub(super) async fn alter<F: Future<Output = Result<ReadBack<()>>>>(
        &self,
        base: &Table,
        change: impl Fn(hms::Table) -> Result<hms::Table>,
        read_back: impl Fn() -> F,
    ) -> Result<()> {
        let name = &base.name;
        let lock = if base.metadata.property("engine.hive.lock-enabled").unwrap_or(self.takes_locks) {
            Some(Lock::acquire(&self.client, name, self.locking).await?)
        } else {
            None
        };
        let mut sent = match self.prepare(base, &change, lock.as_ref()).await {
            Ok(entry) => self.client.alter_table(name, entry, Some(&base.metadata_location)).await,
            Err(error) => Err(Failure::Refused(error)),
        };
        // The lock alone then decides a race, as it does for Java.
        if lock.is_some()
            && matches!(&sent, Err(Failure::Failed(cause)) if cannot_compare(cause))
            && let Ok(entry) = self.prepare(base, &change, lock.as_ref()).await
        {
            sent = self.client.alter_table(name, entry, None).await;
        }
        let is_lost = matches!(sent, Err(Failure::Lost(_)));
        let outcome = self.send_and_check_status(name, sent, read_back).await;
        let Some(lock) = lock else { return outcome };
        match outcome {
            // Released, it would let in another writer, whose commit our request might yet overwrite.
            Err(unknown) if is_lost => Err(Error::UnknownOutcome(format!(
                "{unknown} The metastore's lock {} on the table is left to expire, as the request may yet arrive.",
                lock.id
            ))),
            Ok(()) if lock.heartbeat().await.is_ok_and(|is_held| !is_held) => {
                Err(name.unknown_outcome("The metastore's lock expired during the commit."))
            }
            outcome => {
                lock.release().await;
                outcome
            }
        }
    }

    pub(super) async fn rename_entry(&self, table: &Table, to: &TableName) -> Result<()> {
        super::check_name(&to.name)?;
        self.alter(table, |entry| entry::renamed(entry, &table.name, to), || find_rename(self, table, to)).await
    }

    async fn prepare(
        &self,
        base: &Table,
        change: impl Fn(hms::Table) -> Result<hms::Table>,
        lock: Option<&Lock<'_>>,
    ) -> Result<(hms::Table, Verbatim)> {
        let is_base = |entry: &hms::Table| entry::parameter(entry, METADATA_LOCATION) == Some(&base.metadata_location);
        let current = self.client.table_verbatim(&base.name).await?.filter(|(entry, _)| is_base(entry));
        let (current, stored) = current.ok_or_else(|| base.name.conflict())?;
        let changed = change(current)?;
        match lock {
            Some(lock) if !lock.heartbeat().await? => Err(lock.expired()),
            _ => Ok((changed, stored)),
        }
    }

    /// Reads back a change that failed. It is never resent: before Hive 2.3.10 nothing would stop a late copy.
    pub(super) async fn send_and_check_status<F: Future<Output = Result<ReadBack<()>>>>(
        &self,
        name: &TableName,
        sent: Result<(), Failure>,
        read_back: impl Fn() -> F,
    ) -> Result<()> {
        let (cause, is_over) = match sent {
            Ok(()) => return Ok(()),
            Err(Failure::Refused(error)) => return Err(error),
            Err(Failure::Failed(cause)) => (cause, true),
            Err(Failure::Lost(cause)) => (cause, false),
        };
        let attempt = || async {
            if is_over { RequestOutcome::Refused(cause.clone()) } else { RequestOutcome::Unknown(cause.clone()) }
        };
        let read_back = || async {
            Ok(match read_back().await? {
                ReadBack::Resend => ReadBack::Wait,
                ReadBack::Never(_) if !is_over => ReadBack::Wait,
                finding => finding,
            })
        };
        self.client.retry.send_and_check_status(name, attempt, read_back).await
    }
}

/// Whether the metastore failed to compare the table's location with the expected one. It can only do so in direct SQL,
/// and without that falls back on JDO.
fn cannot_compare(cause: &Error) -> bool {
    matches!(cause, Error::Storage { message, .. } if message.contains("JDO"))
}
