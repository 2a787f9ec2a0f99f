//! A catalog for dry runs: it reads the real one and keeps every change in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::memo::Memo;
use super::names::namespace_taken;
use super::ops::check_droppable;
use super::table::PLANNED_LOCATION;
use super::{Capabilities, CatalogOps, Namespace, Table, TableName, TableOps, View};
use crate::error::{Result, invalid};
use crate::evolve::model::Definition;
use crate::table::io::FileAccess;
use crate::table::metadata::{Commit, TableMetadata};

/// Asks the real catalog about each table and namespace at most once.
#[derive(Debug)]
pub(crate) struct Overlay {
    real: Arc<dyn CatalogOps>,
    state: Mutex<State>,
    real_tables: Memo<TableName, Option<Table>>,
    real_namespaces: Memo<Namespace, bool>,
    real_views: Memo<Namespace, Vec<String>>,
}

#[derive(Debug, Default)]
struct State {
    /// The tables that were changed here; `None` if dropped.
    tables: BTreeMap<TableName, Option<Table>>,
    /// The namespaces that were created or dropped here, and whether they exist.
    namespaces: BTreeMap<Namespace, bool>,
}

impl Overlay {
    pub fn new(real: Arc<dyn CatalogOps>) -> Self {
        Self {
            real,
            state: Mutex::default(),
            real_tables: Memo::default(),
            real_namespaces: Memo::default(),
            real_views: Memo::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `real`, with what was added and without what was removed.
fn merge<'a, T: Ord + Clone + 'a>(real: Vec<T>, changes: impl Iterator<Item = (&'a T, bool)>) -> Vec<T> {
    let mut all = BTreeSet::from_iter(real);
    for (item, exists) in changes {
        _ = if exists { all.insert(item.clone()) } else { all.remove(item) };
    }
    all.into_iter().collect()
}

#[async_trait]
impl TableOps for Overlay {
    async fn load(&self, name: &TableName) -> Result<Option<Table>> {
        if let Some(changed) = self.state().tables.get(name) {
            return Ok(changed.clone());
        }
        let real = self.real.clone();
        self.real_tables.get(name, |name| async move { real.load(&name).await }).await
    }

    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table> {
        self.real.validate_table(name, definition, location)?;
        if self.load(name).await?.is_some() {
            return Err(name.taken());
        }
        let location = location.unwrap_or(PLANNED_LOCATION);
        let metadata = TableMetadata::create(definition, location)?;
        let table = Table::new(name, metadata, format!("{location}/metadata/v1.metadata.json"), &FileAccess::default());
        self.state().tables.insert(name.clone(), Some(table.clone()));
        Ok(table)
    }

    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()> {
        let metadata = Arc::new(base.metadata.apply(commit, &base.metadata_location)?);
        self.real.validate_table(&base.name, metadata.definition(), None)?;
        let mut state = self.state();
        let is_base = |table: &Table| Arc::ptr_eq(&table.metadata, &base.metadata);
        if state.tables.get(&base.name).is_some_and(|changed| !changed.as_ref().is_some_and(is_base)) {
            return Err(base.name.conflict());
        }
        state.tables.insert(base.name.clone(), Some(Table { metadata, ..base.clone() }));
        Ok(())
    }
}

#[async_trait]
impl CatalogOps for Overlay {
    fn capabilities(&self) -> Capabilities {
        Capabilities { transactions: false, assigns_ids: false, ..self.real.capabilities() }
    }

    async fn list_namespaces(&self) -> Result<Vec<Namespace>> {
        let real = self.real.list_namespaces().await?;
        Ok(merge(real, self.state().namespaces.iter().map(|(namespace, exists)| (namespace, *exists))))
    }

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool> {
        if let Some(exists) = self.state().namespaces.get(namespace) {
            return Ok(*exists);
        }
        let real = self.real.clone();
        self.real_namespaces.get(namespace, |namespace| async move { real.namespace_exists(&namespace).await }).await
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        if self.namespace_exists(namespace).await? {
            return Err(namespace_taken(namespace));
        }
        self.state().namespaces.extend((1..=namespace.len()).map(|depth| (namespace[..depth].to_vec(), true)));
        Ok(())
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        check_droppable(self, namespace).await?;
        self.state().namespaces.insert(namespace.clone(), false);
        Ok(())
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let real = self.real.list_tables(namespace).await?;
        let state = self.state();
        let changed = state.tables.iter().filter(|(name, _)| name.namespace == *namespace);
        Ok(merge(real, changed.map(|(name, table)| (&name.name, table.is_some()))))
    }

    fn validate_table(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<()> {
        self.real.validate_table(name, definition, location)
    }

    async fn validate_rename(&self, name: &TableName) -> Result<Option<String>> {
        self.real.validate_rename(name).await
    }

    async fn validate_schema(&self, base: &Table, after: &Definition) -> Option<String> {
        self.real.validate_schema(base, after).await
    }

    async fn check_writable(&self) -> Result<()> {
        invalid!("A dry run writes no rows. Run the INSERT through its own session, which skips it.")
    }

    async fn rename(&self, table: &Table, to: &TableName) -> Result<()> {
        self.real.validate_table(to, table.metadata.definition(), None)?;
        if self.load(to).await?.is_some() {
            return Err(to.taken());
        }
        let renamed = Table { name: to.clone(), ..table.clone() };
        self.state().tables.extend([(table.name.clone(), None), (to.clone(), Some(renamed))]);
        Ok(())
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let real = self.real.clone();
        self.real_views.get(namespace, |namespace| async move { real.list_views(&namespace).await }).await
    }

    async fn load_view(&self, name: &TableName) -> Result<Option<View>> {
        self.real.load_view(name).await
    }

    async fn drop_table(&self, name: &TableName, _purge: bool) -> Result<()> {
        self.load(name).await?.ok_or_else(|| name.absent())?;
        self.state().tables.insert(name.clone(), None);
        Ok(())
    }
}
