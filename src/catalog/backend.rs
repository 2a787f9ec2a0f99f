//! What every kind of catalog can do.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;

use crate::error::Result;
use crate::io::FileAccess;
use crate::metadata::{Commit, Document};
use crate::model::{Definition, Name};

/// A namespace's levels, outermost first.
pub(crate) type Namespace = Vec<String>;

/// A table's place in its catalog.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TableName {
    pub namespace: Namespace,
    pub name: String,
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.namespace.iter().chain([&self.name]).map(Name::exact).format("."))
    }
}

/// A table as it was at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub name: TableName,
    pub document: Arc<Document>,
    /// Where `document` is stored, as the table's own metadata log would spell it.
    pub metadata_location: String,
    /// Reaches the table's files: with its credentials, and relative locations resolved.
    pub files: FileAccess,
}

#[async_trait]
pub(crate) trait Backend: Debug + Send + Sync {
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

    /// Fails with `AlreadyExists` if the table does, also after a lost race. The caller has seen to
    /// it that the namespace exists.
    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table>;

    /// Applies `commit`, which was made against `base`, atomically and durably.
    ///
    /// `Ok` means it landed, exactly once. `Conflict` means it did not and never will, so the caller may
    /// reload and plan again. `UnknownOutcome` means that reading back could not tell. Any other error
    /// means it did not land.
    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()>;

    /// Removes the table from the catalog and leaves its data files. Fails with `NotFound` if it is absent.
    async fn drop_table(&self, name: &TableName) -> Result<()>;
}
