//! A session's Iceberg catalogs.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use datafusion::config::ConfigOptions;
use itertools::Itertools;

use super::resolved::ResolvedTable;
use crate::error::{Error, Result};
use crate::evolve::model::Name;
use crate::session::provider::{IcebergCatalogProvider, NamespaceMap};
use crate::table::catalog::{Catalog, Overlay, TableName};
use crate::table::io::FileAccess;

#[derive(Clone, Debug)]
pub(super) struct Catalogs {
    mounted: Arc<RwLock<BTreeMap<String, Arc<IcebergCatalogProvider>>>>,
    /// Whether each catalog is seen through an overlay, as in a dry run.
    pub has_overlays: bool,
    pub namespaces: NamespaceMap,
}

impl Catalogs {
    pub fn new(has_overlays: bool) -> Self {
        Self { mounted: Arc::default(), has_overlays, namespaces: NamespaceMap::default() }
    }

    /// The same catalogs, each under an overlay of its own.
    pub fn overlaid(&self) -> Self {
        let dry = |catalog: Arc<IcebergCatalogProvider>| {
            (catalog.name.clone(), Arc::new(catalog.through(Arc::new(Overlay::new(catalog.ops.clone())))))
        };
        let mounted = Arc::new(RwLock::new(self.all().into_iter().map(dry).collect()));
        Self { mounted, has_overlays: true, namespaces: self.namespaces.clone() }
    }

    /// How many tables of any of them may be loaded at a time.
    pub fn concurrency(&self) -> usize {
        self.read().values().map(|catalog| catalog.ops.capabilities().concurrency).min().unwrap_or(1)
    }

    pub fn get(&self, name: &str) -> Result<Arc<IcebergCatalogProvider>> {
        let absent = || {
            Error::NotFound(format!(
                "{} is not an Iceberg catalog of this session. SHOW CATALOGS lists them.",
                Name::exact(name)
            ))
        };
        self.read().get(name).cloned().ok_or_else(absent)
    }

    pub fn mount(&self, catalog: Catalog) -> Arc<IcebergCatalogProvider> {
        let ops = if self.has_overlays { Arc::new(Overlay::new(catalog.ops())) } else { catalog.ops() };
        let mounted = Arc::new(IcebergCatalogProvider::new(&catalog, ops, self.namespaces.clone()));
        self.mounted.write().unwrap_or_else(PoisonError::into_inner).insert(mounted.name.clone(), mounted.clone());
        mounted
    }

    pub fn names(&self) -> Vec<String> {
        self.read().keys().cloned().collect()
    }

    pub fn all(&self) -> Vec<Arc<IcebergCatalogProvider>> {
        self.read().values().cloned().collect()
    }

    pub fn files(&self, settings: &ConfigOptions) -> FileAccess {
        let mounted = self.read();
        let catalog = mounted.get(&settings.catalog.default_catalog).or(mounted.values().next());
        catalog.map(|catalog| catalog.files.clone()).unwrap_or_default()
    }

    /// The place of the table with this name. `None` if it is in another kind of catalog, or a view or external table.
    pub fn find(
        &self,
        name: &[Name],
        settings: &ConfigOptions,
        is_catalog: impl Fn(&str) -> bool,
    ) -> Option<ResolvedTable> {
        let (table, outer) = name.split_last()?;
        let (catalog, schema) = self.find_schema(outer, settings, is_catalog)?;
        if catalog.session_table(&schema, table.as_str()).is_some() {
            return None;
        }
        let name = TableName { namespace: catalog.namespace(&schema), name: table.as_str().into() };
        Some(ResolvedTable::new(catalog, name, settings))
    }

    /// The catalog of the schema with this name, and what DataFusion calls the schema. No name is the session's own.
    pub fn find_schema(
        &self,
        name: &[Name],
        settings: &ConfigOptions,
        is_catalog: impl Fn(&str) -> bool,
    ) -> Option<(Arc<IcebergCatalogProvider>, String)> {
        let mounted = self.read();
        let (catalog, levels) = match name {
            [first, levels @ ..]
                if !levels.is_empty() && (mounted.contains_key(first.as_str()) || is_catalog(first.as_str())) =>
            {
                (first.as_str(), levels)
            }
            levels => (settings.catalog.default_catalog.as_str(), levels),
        };
        let schema = match levels {
            [] => settings.catalog.default_schema.clone(),
            levels => levels.iter().map(Name::as_str).join("."),
        };
        let catalog = mounted.get(catalog)?.clone();
        (schema != "information_schema").then_some((catalog, schema))
    }

    fn read(&self) -> RwLockReadGuard<'_, BTreeMap<String, Arc<IcebergCatalogProvider>>> {
        self.mounted.read().unwrap_or_else(PoisonError::into_inner)
    }
}
