//! One table's part in a commit: its operations, and what they have prepared for the version last seen.

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::prepare::{Prepared, PreparedUpdate};
use super::{Cancellation, Transaction, UncommittedFiles, commit_all};
use crate::error::{Error, Result};
use crate::table::catalog::{CatalogOps, Table, TableName};

/// What a statement wants of a table, stated anew for each version that it finds.
#[async_trait]
pub(crate) trait Operation: Send {
    /// The transaction for the table as it is now, if it exists. `None` if nothing is to be committed.
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Transaction>>;

    /// The error for when other writers have won every attempt.
    fn retries_exhausted(&self) -> Error;

    /// Called once its transaction has taken effect, with the table if that has been loaded since. It fails if
    /// work that follows the commit is left undone.
    async fn committed(&mut self, _now: Option<&Table>) -> Result<()> {
        Ok(())
    }

    /// Whether the table is loaded for it. One that is to be dropped may be too damaged for that.
    fn needs_table(&self) -> bool {
        true
    }
}

/// Where one table's commits go.
#[derive(Clone)]
pub(crate) struct Committer<'a> {
    pub ops: &'a dyn CatalogOps,
    pub name: &'a TableName,
    pub cancellation: &'a Cancellation,
    /// Removed if the operation ends before a commit names them.
    pub uncommitted: UncommittedFiles,
}

impl Committer<'_> {
    /// Commits one operation, as a batch of one. Gives whether it had a transaction.
    pub async fn commit(&self, operation: &mut dyn Operation) -> Result<bool> {
        let mut table = TableCommit::new(self.clone(), vec![operation]);
        let outcome = commit_all(&mut [&mut table]).await;
        table.abandon().await;
        outcome.map(|()| table.has_transaction)
    }
}

pub(crate) struct TableCommit<'a> {
    pub(super) committer: Committer<'a>,
    /// The operations, which run in order. There is at least one, and only updates can share a commit.
    pub(super) operations: Vec<&'a mut dyn Operation>,
    /// The table as it was last prepared for, once it has been.
    base: Option<Option<Table>>,
    pub(super) has_transaction: bool,
    /// `None` if there is nothing to send.
    pub(super) prepared: Option<Prepared>,
}

impl<'a> TableCommit<'a> {
    pub fn new(committer: Committer<'a>, operations: Vec<&'a mut dyn Operation>) -> Self {
        Self { committer, operations, base: None, has_transaction: false, prepared: None }
    }

    /// Removes the files that were written for it, unless a commit has named them.
    pub async fn abandon(&mut self) {
        self.committer.uncommitted.remove().await;
    }

    /// Forgets what was prepared, such as a staged table that is now to be created by itself.
    pub fn reset(&mut self) {
        self.base = None;
        self.has_transaction = false;
        self.prepared = None;
    }

    /// Whether what is prepared creates a table.
    pub fn creates(&self) -> bool {
        self.prepared.as_ref().is_some_and(Prepared::creates)
    }

    /// Has the catalog stage a new table, which is what a transaction can hold. False if it would not.
    pub async fn stage(&mut self) -> Result<bool> {
        let Some(Prepared::Create { definition, location }) = &self.prepared else { return Ok(true) };
        let Some(staged) = self.committer.ops.stage(self.committer.name, definition, location.as_deref()).await? else {
            return Ok(false);
        };
        self.prepared = Some(Prepared::Update(PreparedUpdate::empty(staged)));
        Ok(true)
    }

    pub(super) fn load(&self) -> BoxFuture<'a, Result<Option<Table>>> {
        let Committer { ops, name, cancellation, .. } = self.committer;
        if !self.operations.iter().any(|operation| operation.needs_table()) {
            return Box::pin(async { Ok(None) });
        }
        Box::pin(cancellation.unless_requested(ops.load(name)))
    }

    pub(super) fn update(&self) -> Option<&PreparedUpdate> {
        match &self.prepared {
            Some(Prepared::Update(update)) => Some(update),
            _ => None,
        }
    }

    pub(super) fn is_prepared_for(&self, now: Option<&Table>) -> bool {
        match (&self.base, now) {
            (Some(Some(base)), Some(now)) => base.is_same_version(now),
            (Some(None), None) => true,
            _ => false,
        }
    }

    /// Plans each operation on what those before it would leave, and joins their commits.
    pub(super) async fn prepare(&mut self, base: Option<Table>) -> Result<()> {
        self.reset();
        for operation in &mut self.operations {
            let so_far = match &self.prepared {
                Some(Prepared::Update(update)) => Some(update.result()?),
                _ => base.clone(),
            };
            let Some(transaction) = operation.plan(so_far).await? else { continue };
            self.has_transaction = true;
            match (&mut self.prepared, transaction.prepare(&self.committer.uncommitted).await?) {
                (Some(Prepared::Update(update)), Some(Prepared::Update(next))) => update.append(next),
                (none @ None, first) => *none = first,
                (Some(_), _) => {}
            }
        }
        self.base = Some(base);
        Ok(())
    }
}
