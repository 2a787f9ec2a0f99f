//! Runs a catalog's calls on the crate's own threads.
//!
//! DataFusion lists tables from synchronous code, and a host behind FFI has no runtime of ours. This
//! also sees a commit through when its caller goes away.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Capabilities, CatalogOps, Namespace, Table, TableName, TableOps, View};
use crate::error::Result;
use crate::evolve::model::Definition;
use crate::table::io::detach;
use crate::table::metadata::Commit;

#[derive(Debug)]
pub(super) struct Detached {
    pub inner: Arc<dyn CatalogOps>,
    /// The user's setting for [`Capabilities::concurrency`].
    pub concurrency: usize,
}

/// Calls a method of the inner catalog with owned copies of the borrowed arguments, and then the `last` as it is.
macro_rules! forward {
    ($self:ident.$method:ident($($argument:ident),* $(; $last:expr)?)) => {{
        let inner = $self.inner.clone();
        $(let $argument = $argument.to_owned();)*
        detach(async move { inner.$method($(&$argument),* $(, $last)?).await }).await
    }};
}

#[async_trait]
impl TableOps for Detached {
    async fn load(&self, name: &TableName) -> Result<Option<Table>> {
        forward!(self.load(name))
    }

    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table> {
        let location = location.map(String::from);
        forward!(self.create(name, definition; location.as_deref()))
    }

    async fn stage(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Option<Table>> {
        let location = location.map(String::from);
        forward!(self.stage(name, definition; location.as_deref()))
    }

    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()> {
        forward!(self.commit(base, commit))
    }

    async fn commit_all(&self, commits: &[(Table, Commit)]) -> Result<()> {
        forward!(self.commit_all(commits))
    }
}

#[async_trait]
impl CatalogOps for Detached {
    fn capabilities(&self) -> Capabilities {
        Capabilities { concurrency: self.concurrency, ..self.inner.capabilities() }
    }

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

    fn validate_table(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<()> {
        self.inner.validate_table(name, definition, location)
    }

    async fn validate_schema(&self, base: &Table, after: &Definition) -> Option<String> {
        forward!(self.validate_schema(base, after))
    }

    async fn validate_rename(&self, name: &TableName) -> Result<Option<String>> {
        forward!(self.validate_rename(name))
    }

    async fn check_writable(&self) -> Result<()> {
        forward!(self.check_writable())
    }

    async fn rename(&self, table: &Table, to: &TableName) -> Result<()> {
        forward!(self.rename(table, to))
    }

    async fn drop_table(&self, name: &TableName, purge: bool) -> Result<()> {
        forward!(self.drop_table(name; purge))
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<String>> {
        forward!(self.list_views(namespace))
    }

    async fn load_view(&self, name: &TableName) -> Result<Option<View>> {
        forward!(self.load_view(name))
    }
}
