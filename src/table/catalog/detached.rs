//! Runs a backend on the crate's own threads.
//!
//! DataFusion lists tables from synchronous code, and a host behind FFI has no runtime of ours. This
//! also sees a commit through when its caller goes away.

use std::sync::Arc;

use async_trait::async_trait;

use super::{CatalogOps, Namespace, Table, TableName, View};
use crate::error::Result;
use crate::evolve::model::Definition;
use crate::table::io::detach;
use crate::table::metadata::Commit;

/// With the catalog's [concurrency](CatalogOps::concurrency).
#[derive(Debug)]
pub(super) struct Detached(pub Arc<dyn CatalogOps>, pub usize);

/// Calls the same method of the inner backend, with copies of the arguments.
macro_rules! forward {
    ($self:ident.$method:ident($($argument:ident),*)) => {{
        let (ops, $($argument,)*) = ($self.0.clone(), $($argument.clone(),)*);
        detach(async move { ops.$method($(&$argument),*).await }).await
    }};
}

#[async_trait]
impl CatalogOps for Detached {
    async fn list_namespaces(&self) -> Result<Vec<Namespace>> {
        forward!(self.list_namespaces())
    }

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool> {
        forward!(self.namespace_exists(namespace))
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        forward!(self.create_namespace(namespace))
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        forward!(self.drop_namespace(namespace))
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        forward!(self.list_tables(namespace))
    }

    async fn load(&self, name: &TableName) -> Result<Option<Table>> {
        forward!(self.load(name))
    }

    fn check(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<()> {
        self.0.check(name, definition, location)
    }

    async fn objection(&self, base: &Table, after: &Definition) -> Option<String> {
        forward!(self.objection(base, after))
    }

    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table> {
        let (ops, name, definition) = (self.0.clone(), name.clone(), definition.clone());
        let location = location.map(String::from);
        detach(async move { ops.create(&name, &definition, location.as_deref()).await }).await
    }

    async fn stage(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Option<Table>> {
        let (ops, name, definition) = (self.0.clone(), name.clone(), definition.clone());
        let location = location.map(String::from);
        detach(async move { ops.stage(&name, &definition, location.as_deref()).await }).await
    }

    async fn create_staged(&self, staged: &Table, commit: &Commit) -> Result<()> {
        forward!(self.create_staged(staged, commit))
    }

    async fn check_writable(&self) -> Result<()> {
        forward!(self.check_writable())
    }

    fn keeps_snapshots(&self) -> bool {
        self.0.keeps_snapshots()
    }

    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()> {
        forward!(self.commit(base, commit))
    }

    fn concurrency(&self) -> usize {
        self.1
    }

    fn has_transactions(&self) -> bool {
        self.0.has_transactions()
    }

    async fn commit_all(&self, commits: &[(Table, Commit)]) -> Result<()> {
        let (ops, commits) = (self.0.clone(), commits.to_vec());
        detach(async move { ops.commit_all(&commits).await }).await
    }

    fn rename_obstacle(&self) -> Option<&'static str> {
        self.0.rename_obstacle()
    }

    async fn rename(&self, table: &Table, to: &TableName) -> Result<()> {
        forward!(self.rename(table, to))
    }

    fn has_views(&self) -> bool {
        self.0.has_views()
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<String>> {
        forward!(self.list_views(namespace))
    }

    async fn load_view(&self, name: &TableName) -> Result<Option<View>> {
        forward!(self.load_view(name))
    }

    async fn drop_table(&self, name: &TableName) -> Result<()> {
        forward!(self.drop_table(name))
    }

    fn can_purge(&self) -> bool {
        self.0.can_purge()
    }

    async fn purge_table(&self, name: &TableName) -> Result<()> {
        forward!(self.purge_table(name))
    }
}
