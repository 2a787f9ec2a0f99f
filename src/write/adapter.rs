//! A catalog of one table, which is the only way to get a writer from `iceberg-datafusion`.

use std::collections::HashMap;

use async_trait::async_trait;
use iceberg::table::Table;
use iceberg::{Catalog, Error, ErrorKind, Namespace, NamespaceIdent, Result, TableCommit, TableCreation, TableIdent};

#[derive(Debug)]
pub(super) struct OneTable(pub Table);

fn read_only<T>() -> Result<T> {
    Err(Error::new(ErrorKind::FeatureUnsupported, "this catalog only shows one table"))
}

#[async_trait]
impl Catalog for OneTable {
    async fn list_namespaces(&self, _: Option<&NamespaceIdent>) -> Result<Vec<NamespaceIdent>> {
        Ok(vec![self.0.identifier().namespace().clone()])
    }

    async fn namespace_exists(&self, namespace: &NamespaceIdent) -> Result<bool> {
        Ok(namespace == self.0.identifier().namespace())
    }

    async fn get_namespace(&self, namespace: &NamespaceIdent) -> Result<Namespace> {
        Ok(Namespace::new(namespace.clone()))
    }

    async fn list_tables(&self, _: &NamespaceIdent) -> Result<Vec<TableIdent>> {
        Ok(vec![self.0.identifier().clone()])
    }

    async fn table_exists(&self, table: &TableIdent) -> Result<bool> {
        Ok(table == self.0.identifier())
    }

    async fn load_table(&self, _: &TableIdent) -> Result<Table> {
        Ok(self.0.clone())
    }

    async fn create_namespace(&self, _: &NamespaceIdent, _: HashMap<String, String>) -> Result<Namespace> {
        read_only()
    }

    async fn update_namespace(&self, _: &NamespaceIdent, _: HashMap<String, String>) -> Result<()> {
        read_only()
    }

    async fn drop_namespace(&self, _: &NamespaceIdent) -> Result<()> {
        read_only()
    }

    async fn create_table(&self, _: &NamespaceIdent, _: TableCreation) -> Result<Table> {
        read_only()
    }

    async fn register_table(&self, _: &TableIdent, _: String) -> Result<Table> {
        read_only()
    }

    async fn update_table(&self, _: TableCommit) -> Result<Table> {
        read_only()
    }

    async fn rename_table(&self, _: &TableIdent, _: &TableIdent) -> Result<()> {
        read_only()
    }

    async fn drop_table(&self, _: &TableIdent) -> Result<()> {
        read_only()
    }

    async fn purge_table(&self, _: &TableIdent) -> Result<()> {
        read_only()
    }
}
