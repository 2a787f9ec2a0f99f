//! What every kind of catalog can do.

use std::fmt::Debug;

use async_trait::async_trait;

use super::commit_status::RequestOutcome;
use super::names::{namespace_absent, namespace_not_empty, namespace_taken};
use super::{Namespace, Table, TableName, View};
use crate::error::{Error, Result};
use crate::evolve::model::Definition;
use crate::table::metadata::Commit;

/// What differs between catalogs, beyond how they are called.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capabilities {
    /// How many calls a caller with many tables makes at a time.
    pub concurrency: usize,
    /// Whether [`TableOps::commit_all`] is worth trying.
    pub transactions: bool,
    /// Whether a namespace may hold views.
    pub views: bool,
    /// Whether it can delete the files of a table that it drops.
    pub purge: bool,
    /// Why it cannot rename a table, if it cannot.
    pub rename_obstacle: Option<&'static str>,
    /// What a renamed table does not take along.
    pub rename_note: Option<&'static str>,
    /// Whether it commits our snapshots as they are. If not, it can only append, under snapshots of its own making.
    pub keeps_snapshots: bool,
    /// Whether it applies a commit to whichever version meets the requirements, and numbers schemas and specs itself.
    pub assigns_ids: bool,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            concurrency: super::DEFAULT_CONCURRENCY,
            transactions: false,
            views: false,
            purge: false,
            rename_obstacle: None,
            rename_note: None,
            keeps_snapshots: true,
            assigns_ids: false,
        }
    }
}

/// Loading, creating and committing to tables.
#[async_trait]
pub(crate) trait TableOps: Send + Sync {
    /// The table as it is now, or `None` if it or its namespace is absent.
    async fn load(&self, name: &TableName) -> Result<Option<Table>>;

    /// Creates a table without rows, in a namespace that exists. Fails with `AlreadyExists` if the name is taken.
    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table>;

    /// The table that [`Self::create`] would make, so that files can be written for it before it exists.
    /// `None` if this catalog cannot create a table with rows.
    async fn stage(&self, _name: &TableName, _: &Definition, _location: Option<&str>) -> Result<Option<Table>> {
        Ok(None)
    }

    /// Applies `commit`, which was made against `base`, atomically and durably. A staged `base` is created with it.
    ///
    /// `Ok` means that it took effect, exactly once. `Conflict` means that it did not and never will, so the caller may
    /// reload and plan again. `UnknownOutcome` means that reading back could not tell. Any other error means that it
    /// did not take effect.
    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()>;

    /// Applies each commit to its table, or none. Fails as [`Self::commit`] does, or with `Unsupported`.
    async fn commit_all(&self, _commits: &[(Table, Commit)]) -> Result<()> {
        Err(no_transactions())
    }
}

/// A catalog: its tables, and the namespaces and views around them.
#[async_trait]
pub(crate) trait CatalogOps: TableOps + Debug {
    fn capabilities(&self) -> Capabilities;

    /// Every namespace, nested ones included.
    async fn list_namespaces(&self) -> Result<Vec<Namespace>>;

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool>;

    /// Fails with `AlreadyExists` if the namespace does.
    async fn create_namespace(&self, namespace: &Namespace) -> Result<()>;

    /// Fails with `NotFound` if the namespace is absent, and with `Invalid` if it is not empty.
    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()>;

    /// The names of a namespace's tables, none of which is loaded. An absent namespace has none.
    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>>;

    /// Refuses a table that this kind of catalog cannot keep. It touches nothing, so a dry run can ask too.
    fn validate_table(&self, _name: &TableName, _: &Definition, _location: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Gives the reason why the catalog would refuse `base` the columns of `after`, if it tells beforehand.
    async fn validate_schema(&self, _base: &Table, _after: &Definition) -> Option<String> {
        None
    }

    /// Gives the reason why this one table cannot be renamed.
    async fn validate_rename(&self, _name: &TableName) -> Result<Option<String>> {
        Ok(None)
    }

    /// Fails if the catalog is known to take no commit, so that no rows are written in vain.
    async fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    /// Gives the table another name, in a namespace that exists. Its files stay where they are.
    /// Fails with `AlreadyExists` if the name is taken.
    async fn rename(&self, table: &Table, to: &TableName) -> Result<()>;

    /// Removes the table from the catalog. Its files stay, unless the catalog can `purge` them and is asked to.
    /// Fails with `NotFound` if the table is absent.
    async fn drop_table(&self, name: &TableName, purge: bool) -> Result<()>;

    /// The Iceberg views of a namespace, in order.
    async fn list_views(&self, _namespace: &Namespace) -> Result<Vec<String>> {
        Ok(vec![])
    }

    async fn load_view(&self, _name: &TableName) -> Result<Option<View>> {
        Ok(None)
    }
}

pub(super) fn no_transactions() -> Error {
    Error::Unsupported("This kind of catalog has no transactions.".into())
}

/// Fails as [`CatalogOps::drop_namespace`] does, unless the namespace exists and is empty.
pub(super) async fn check_droppable(ops: &dyn CatalogOps, namespace: &Namespace) -> Result<()> {
    if !ops.namespace_exists(namespace).await? {
        return Err(namespace_absent(namespace));
    }
    let is_nested = |other: &Namespace| other.len() > namespace.len() && other.starts_with(namespace);
    if !ops.list_tables(namespace).await?.is_empty() || ops.list_namespaces().await?.iter().any(is_nested) {
        return Err(namespace_not_empty(namespace));
    }
    Ok(())
}

/// Reads back an `attempt` to create or drop a namespace, after which whether it exists should be `exists`.
pub(super) async fn check_namespace_status(
    ops: &dyn CatalogOps,
    namespace: &Namespace,
    exists: bool,
    attempt: RequestOutcome<()>,
) -> Result<()> {
    let is_as_wanted = async || ops.namespace_exists(namespace).await.is_ok_and(|now| now == exists);
    match attempt {
        RequestOutcome::Done(()) => Ok(()),
        // A server checks the right to create before it looks.
        RequestOutcome::Refused(Error::Storage { .. }) if exists && is_as_wanted().await => {
            Err(namespace_taken(namespace))
        }
        RequestOutcome::Unsent(error) | RequestOutcome::Refused(error) | RequestOutcome::Throttled(error, _) => {
            Err(error)
        }
        _ if is_as_wanted().await => Ok(()),
        RequestOutcome::Unknown(cause) | RequestOutcome::Deferred(cause, _) => Err(Error::UnknownOutcome(format!(
            "It is unknown whether the schema was changed: look at SHOW SCHEMAS. {cause}"
        ))),
    }
}
