//! The one loop that prepares, sends, settles and retries a transaction.

use async_trait::async_trait;

use super::cancellation::Cancellation;
use super::outcome::find_snapshot;
use super::prepare::{Prepared, Transaction};
use super::retry::Retries;
use super::uncommitted::UncommittedFiles;
use crate::error::{Error, Result};
use crate::table::catalog::{CatalogOps, CommitStatus, Table, TableName};

/// What a statement wants of a table, stated anew for each version that it finds.
#[async_trait]
pub(crate) trait Operation: Send {
    /// The transaction for the table as it is now, if it exists. `None` if nothing is to be committed.
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Transaction>>;

    /// The error for when other writers have won every attempt.
    fn retries_exhausted(&self) -> Error;

    /// Called once its transaction has taken effect.
    async fn committed(&mut self) {}

    /// Whether the last transaction replaces data files.
    fn is_rewrite(&self) -> bool {
        false
    }
}

/// Commits to one table.
pub(crate) struct Driver<'a> {
    pub ops: &'a dyn CatalogOps,
    pub name: &'a TableName,
    pub cancellation: &'a Cancellation,
    /// Removed if the operation ends before a commit names them.
    pub uncommitted: UncommittedFiles,
}

impl Driver<'_> {
    /// Whether the operation's transaction took effect. False if it had none.
    pub async fn commit(&self, operation: &mut dyn Operation) -> Result<bool> {
        let outcome = self.attempts(operation).await;
        self.uncommitted.remove().await;
        outcome
    }

    async fn attempts(&self, operation: &mut dyn Operation) -> Result<bool> {
        let (mut retries, mut lost) = (Retries::default(), None::<Prepared>);
        loop {
            let base = self.cancellation.unless_requested(self.ops.load(self.name)).await?;
            if lost.as_ref().zip(base.as_ref()).is_some_and(|(lost, now)| has_snapshot(now, lost)) {
                return Ok(true);
            }
            let Some(transaction) = operation.plan(base).await? else { return Ok(false) };
            let Some(prepared) = transaction.prepare(&self.uncommitted).await? else { return Ok(true) };
            if self.send(&prepared).await? {
                return Ok(true);
            }
            self.cancellation.resume()?;
            let may_retry = match &prepared {
                Prepared::Update { base, .. } if !base.is_staged => {
                    retries.wait(&base.metadata, operation.is_rewrite()).await
                }
                _ => lost.is_none(),
            };
            if !may_retry {
                return Err(operation.retries_exhausted());
            }
            lost = Some(prepared);
        }
    }

    /// False if another writer came first.
    pub(super) async fn send(&self, prepared: &Prepared) -> Result<bool> {
        self.cancellation.defer()?;
        self.uncommitted.keep();
        match prepared.send(self.ops, self.name).await {
            Ok(()) => Ok(true),
            Err(Error::Conflict(_)) => Ok(false),
            Err(Error::AlreadyExists(_)) if self.ops.load(self.name).await?.is_some() => Ok(false),
            Err(unknown @ Error::UnknownOutcome(_)) => match self.search_manifests(prepared).await {
                Ok(CommitStatus::Committed) => Ok(true),
                Ok(CommitStatus::Absent) => Ok(false),
                Ok(CommitStatus::Unclear) | Err(_) => Err(unknown),
            },
            Err(_) if self.has_moved(prepared).await => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Then any refusal may be a lost race. Java answers 400 if another branch has taken the sequence number.
    async fn has_moved(&self, prepared: &Prepared) -> bool {
        let Prepared::Update { base, .. } = prepared else { return false };
        let is_newer = |now: Option<Table>| now.is_some_and(|now| !base.is_same_version(&now));
        !base.is_staged && self.ops.load(self.name).await.is_ok_and(is_newer)
    }

    async fn search_manifests(&self, prepared: &Prepared) -> Result<CommitStatus> {
        if let Prepared::Update { base, commit } = prepared
            && let Some((branch, snapshot)) = commit.first_snapshot()
            && self.ops.keeps_snapshots()
            && let Some(now) = self.ops.load(self.name).await?
            && base.is_same_table(&now)
        {
            return find_snapshot(&now, branch, snapshot).await;
        }
        Ok(CommitStatus::Unclear)
    }
}

/// An attempt that was taken for lost may have landed since.
fn has_snapshot(now: &Table, attempt: &Prepared) -> bool {
    let Prepared::Update { commit, .. } = attempt else { return false };
    let id = commit.first_snapshot().and_then(|(_, snapshot)| snapshot["snapshot-id"].as_i64());
    id.is_some_and(|id| now.metadata.snapshot(id).is_ok())
}
