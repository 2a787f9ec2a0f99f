//! What every kind of catalog can do.

use std::fmt::Debug;

use async_trait::async_trait;

use super::commit_status::RequestOutcome;
use super::names::{namespace_absent, namespace_not_empty, namespace_taken};
use super::{Namespace, Table, TableName, View};
use crate::error::{Error, Result};
use crate::evolve::model::Definition;
use crate::table::metadata::Commit;

const CANNOT_RENAME: &str =
    "This kind of catalog cannot rename a table. Copy it with CREATE TABLE .. AS, then drop it.";

#[async_trait]
pub(crate) trait CatalogOps: Debug + Send + Sync {
    /// Every namespace, nested ones included.
    async fn list_namespaces(&self) -> Result<Vec<Namespace>>;

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool>;

    /// Fails with `AlreadyExists` if it does.
    async fn create_namespace(&self, namespace: &Namespace) -> Result<()>;

    /// Fails with `NotFound` if it is absent, and with `Invalid` if it is not empty.
    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()>;

    /// Loads no table. An absent namespace has none.
    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>>;

    /// The table as it is now, or `None` if it or its namespace is absent.
    async fn load(&self, name: &TableName) -> Result<Option<Table>>;

    /// Refuses a table that this kind of catalog cannot keep. It touches nothing, so a dry run can ask too.
    fn check(&self, _name: &TableName, _definition: &Definition, _location: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Why the catalog would refuse to give `base` the columns of `after`, if it tells beforehand.
    async fn objection(&self, _base: &Table, _after: &Definition) -> Option<String> {
        None
    }

    /// Fails with `AlreadyExists` if the table does, also after a lost race. The caller has seen to
    /// it that the namespace exists.
    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table>;

    /// The table that [`Self::create`] would make, so that files can be written for it before it exists.
    /// `None` if this catalog cannot create a table with rows.
    async fn stage(
        &self,
        _name: &TableName,
        _definition: &Definition,
        _location: Option<&str>,
    ) -> Result<Option<Table>> {
        Ok(None)
    }

    /// Creates a staged table with `commit` applied, atomically. Fails as [`Self::create`] does.
    async fn create_staged(&self, staged: &Table, _commit: &Commit) -> Result<()> {
        Err(Error::Unsupported(format!("The catalog of {} cannot create a table with rows.", staged.name)))
    }

    /// Whether its commits stay in memory, so that no file may be written for them.
    fn is_dry_run(&self) -> bool {
        false
    }

    /// Fails if it is known to take no commit, so that no rows are written in vain.
    async fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    /// Whether it commits our snapshots as they are. If not, it can only append, under snapshots of its own making.
    fn keeps_snapshots(&self) -> bool {
        true
    }

    /// Applies `commit`, which was made against `base`, atomically and durably.
    ///
    /// `Ok` means it landed, exactly once. `Conflict` means it did not and never will, so the caller may
    /// reload and plan again. `UnknownOutcome` means that reading back could not tell. Any other error
    /// means it did not land.
    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()>;

    /// How many calls a caller with many tables makes at a time.
    fn concurrency(&self) -> usize {
        super::DEFAULT_CONCURRENCY
    }

    /// Whether [`Self::commit_all`] is worth trying.
    fn has_transactions(&self) -> bool {
        false
    }

    /// Applies each commit to its table, or none. A staged table is created. Fails as [`Self::commit`] and
    /// [`Self::create`] do, or with `Unsupported`.
    async fn commit_all(&self, _commits: &[(Table, Commit)]) -> Result<()> {
        Err(Error::Unsupported("This kind of catalog has no transactions.".into()))
    }

    /// Why it cannot [rename](Self::rename) a table, if it cannot.
    fn rename_obstacle(&self) -> Option<&'static str> {
        Some(CANNOT_RENAME)
    }

    /// Gives the table another name, in a namespace that exists. Its files stay where they are.
    /// Fails with `AlreadyExists` if the name is taken.
    async fn rename(&self, _table: &Table, _to: &TableName) -> Result<()> {
        Err(Error::Unsupported(CANNOT_RENAME.into()))
    }

    /// False if no namespace need be asked for its views.
    fn has_views(&self) -> bool {
        false
    }

    /// The Iceberg views of a namespace, in order.
    async fn list_views(&self, _namespace: &Namespace) -> Result<Vec<String>> {
        Ok(vec![])
    }

    async fn load_view(&self, _name: &TableName) -> Result<Option<View>> {
        Ok(None)
    }

    /// Removes the table from the catalog and leaves its data files. Fails with `NotFound` if it is absent.
    async fn drop_table(&self, name: &TableName) -> Result<()>;

    fn can_purge(&self) -> bool {
        false
    }

    /// As [`Self::drop_table`], but a catalog that [can](Self::can_purge) is asked to delete the files too.
    async fn purge_table(&self, name: &TableName) -> Result<()> {
        self.drop_table(name).await
    }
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
