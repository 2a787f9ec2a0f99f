//! Getting a `TableCommit`, which only a `Transaction` can build and only a catalog is shown.
//!
//! Left to itself, a transaction would also replay its actions, unchecked, on whatever it finds after a lost race.

use std::collections::HashMap;
use std::sync::OnceLock;

use async_trait::async_trait;
use iceberg::table::Table;
use iceberg::transaction::Transaction;
use iceberg::{Catalog, ErrorKind, Namespace, NamespaceIdent, Result, TableCommit, TableCreation, TableIdent};

/// What `transaction` would send for `table`.
pub(super) async fn commit_of(table: &Table, transaction: Transaction) -> crate::Result<TableCommit> {
    let capture = Capture { table: table.clone(), commit: OnceLock::new() };
    transaction.commit(&capture).await?;
    Ok(capture.commit.into_inner().map_or_else(unused, Ok)?)
}

#[derive(Debug)]
struct Capture {
    table: Table,
    commit: OnceLock<TableCommit>,
}

fn unused<T>() -> Result<T> {
    Err(iceberg::Error::new(ErrorKind::FeatureUnsupported, "a transaction is expected to load and update one table"))
}

#[async_trait]
#[rustfmt::skip]
impl Catalog for Capture {
    async fn load_table(&self, _: &TableIdent) -> Result<Table> {
        Ok(self.table.clone())
    }

    async fn update_table(&self, commit: TableCommit) -> Result<Table> {
        self.commit.set(commit).map_or_else(|_| unused(), |()| Ok(self.table.clone()))
    }

    async fn list_namespaces(&self, _: Option<&NamespaceIdent>) -> Result<Vec<NamespaceIdent>> { unused() }
    async fn create_namespace(&self, _: &NamespaceIdent, _: HashMap<String, String>) -> Result<Namespace> { unused() }
    async fn get_namespace(&self, _: &NamespaceIdent) -> Result<Namespace> { unused() }
    async fn namespace_exists(&self, _: &NamespaceIdent) -> Result<bool> { unused() }
    async fn update_namespace(&self, _: &NamespaceIdent, _: HashMap<String, String>) -> Result<()> { unused() }
    async fn drop_namespace(&self, _: &NamespaceIdent) -> Result<()> { unused() }
    async fn list_tables(&self, _: &NamespaceIdent) -> Result<Vec<TableIdent>> { unused() }
    async fn create_table(&self, _: &NamespaceIdent, _: TableCreation) -> Result<Table> { unused() }
    async fn drop_table(&self, _: &TableIdent) -> Result<()> { unused() }
    async fn purge_table(&self, _: &TableIdent) -> Result<()> { unused() }
    async fn table_exists(&self, _: &TableIdent) -> Result<bool> { unused() }
    async fn rename_table(&self, _: &TableIdent, _: &TableIdent) -> Result<()> { unused() }
    async fn register_table(&self, _: &TableIdent, _: String) -> Result<Table> { unused() }
}
