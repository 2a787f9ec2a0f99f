//! A session's Iceberg catalogs.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use datafusion::config::ConfigOptions;
use itertools::Itertools;

use super::policy::Policy;
use super::resolved::ResolvedTable;
use crate::error::{Error, Result};
use crate::evolve::model::Name;
use crate::session::provider::{IcebergCatalogProvider, NamespaceMap};
use crate::table::catalog::{Catalog, Overlay, TableName};
use crate::table::io::FileAccess;

#[derive(Clone, Debug)]
pub(super) struct Catalogs {
    mounted: Arc<RwLock<BTreeMap<String, Arc<IcebergCatalogProvider>>>>,
    /// Every catalog is seen through an overlay.
    pub is_dry: bool,
    /// A preview names the views that its steps break.
    pub shows_views: bool,
    pub policy: Arc<Policy>,
    pub namespaces: NamespaceMap,
}

impl Catalogs {
    pub fn new(is_dry: bool) -> Self {
        let (mounted, policy, namespaces) = Default::default();
        Self { mounted, is_dry, shows_views: true, policy, namespaces }
    }

    /// The same catalogs, each under an overlay of its own.
    pub fn fork(&self, shows_views: bool) -> Self {
        let dry = |catalog: Arc<IcebergCatalogProvider>| {
            (catalog.name.clone(), Arc::new(catalog.through(Arc::new(Overlay::new(catalog.ops.clone())))))
        };
        let mounted = Arc::new(RwLock::new(self.all().into_iter().map(dry).collect()));
        Self { mounted, is_dry: true, shows_views, ..self.clone() }
    }

    /// How many tables of any of them may be loaded at a time.
    pub fn concurrency(&self) -> usize {
        self.read().values().map(|catalog| catalog.ops.concurrency()).min().unwrap_or(1)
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
        let ops = if self.is_dry { Arc::new(Overlay::new(catalog.ops())) } else { catalog.ops() };
        let mounted = Arc::new(IcebergCatalogProvider::new(
            catalog.name(),
            ops,
            catalog.files().clone(),
            self.namespaces.clone(),
        ));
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

    /// `None` for a name in another kind of catalog, and for a view or external table.
    pub fn find(
        &self,
        name: &[Name],
        settings: &ConfigOptions,
        is_catalog: impl Fn(&str) -> bool,
    ) -> Option<ResolvedTable> {
        let (defaults, mounted) = (&settings.catalog, self.read());
        let (table, outer) = name.split_last()?;
        let (catalog, levels) = match outer {
            [first, levels @ ..]
                if !levels.is_empty() && (mounted.contains_key(first.as_str()) || is_catalog(first.as_str())) =>
            {
                (first.as_str(), levels)
            }
            levels => (defaults.default_catalog.as_str(), levels),
        };
        let schema = match levels {
            [] => defaults.default_schema.clone(),
            levels => levels.iter().map(Name::as_str).join("."),
        };
        let catalog = mounted.get(catalog)?.clone();
        if schema == "information_schema" || catalog.session_table(&schema, table.as_str()).is_some() {
            return None;
        }
        let name = TableName { namespace: catalog.namespace(&schema), name: table.as_str().into() };
        Some(ResolvedTable::new(catalog, name, settings))
    }

    fn read(&self) -> RwLockReadGuard<'_, BTreeMap<String, Arc<IcebergCatalogProvider>>> {
        self.mounted.read().unwrap_or_else(PoisonError::into_inner)
    }
}
