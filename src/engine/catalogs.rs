//! A session's Iceberg catalogs, and the table that a name stands for.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use datafusion::config::ConfigOptions;
use futures::future::join_all;
use itertools::Itertools;

use super::provider::Mounted;
use crate::catalog::{Backend, Catalog, Namespace, Overlay, Table, TableName, spell};
use crate::error::{Error, Result, suggestion};
use crate::io::FileAccess;
use crate::model::{Name, Plan, PlannedStep};

/// The namespace that needs no `CREATE SCHEMA`.
pub(super) const DEFAULT_NAMESPACE: &str = "default";

/// How many namespaces an error searches for a table that is not where it was named.
const SEARCHED_NAMESPACES: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Catalogs {
    mounted: Arc<RwLock<BTreeMap<String, Arc<Mounted>>>>,
    /// Every catalog is seen through an overlay.
    pub is_dry: bool,
}

/// Where a table is, or would be.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub catalog: Arc<Mounted>,
    pub backend: Arc<dyn Backend>,
    pub name: TableName,
    /// As SQL spells it, with the catalog unless that is the session's own.
    pub title: String,
}

impl Catalogs {
    pub fn new(is_dry: bool) -> Self {
        Self { mounted: Arc::default(), is_dry }
    }

    pub fn mount(&self, catalog: Catalog) -> Arc<Mounted> {
        let backend = if self.is_dry { Arc::new(Overlay::new(catalog.backend())) } else { catalog.backend() };
        let mounted = Arc::new(Mounted::new(catalog.name(), backend, catalog.files().clone()));
        self.mounted.write().unwrap_or_else(PoisonError::into_inner).insert(mounted.name.clone(), mounted.clone());
        mounted
    }

    pub fn names(&self) -> Vec<String> {
        self.read().keys().cloned().collect()
    }

    pub fn files(&self, settings: &ConfigOptions) -> FileAccess {
        let mounted = self.read();
        let catalog = mounted.get(&settings.catalog.default_catalog).or(mounted.values().next());
        catalog.map(|catalog| catalog.files.clone()).unwrap_or_default()
    }

    /// `None` for a name in another kind of catalog, and for a view or external table.
    pub fn find(&self, name: &[Name], settings: &ConfigOptions, is_catalog: impl Fn(&str) -> bool) -> Option<Place> {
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
        let name = TableName { namespace: namespace_of(&schema), name: table.as_str().into() };
        let is_own = catalog.name == defaults.default_catalog;
        let title = if is_own { name.to_string() } else { format!("{}.{name}", Name::exact(&catalog.name)) };
        Some(Place { backend: catalog.backend.clone(), catalog, name, title })
    }

    fn read(&self) -> RwLockReadGuard<'_, BTreeMap<String, Arc<Mounted>>> {
        self.mounted.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// DataFusion's schemas do not nest, so it knows a nested namespace by its dotted name.
pub(super) fn namespace_of(schema: &str) -> Namespace {
    schema.split('.').map(String::from).collect()
}

impl Place {
    pub async fn load(&self) -> Result<Option<Table>> {
        self.backend.load(&self.name).await
    }

    pub async fn require(&self) -> Result<Table> {
        match self.load().await? {
            Some(table) => Ok(table),
            None => Err(self.absence().await),
        }
    }

    /// The error for a table that is not there, with the nearest name that is.
    pub async fn absence(&self) -> Error {
        let TableName { namespace, name } = &self.name;
        let mut tables = self.backend.list_tables(namespace).await.unwrap_or_default();
        tables.extend(self.catalog.session_table_names(&namespace.join(".")));
        let advice = if tables.is_empty() {
            self.look_elsewhere().await
        } else {
            suggestion(name, tables.iter().map(String::as_str))
        };
        Error::NotFound(format!("Table {} does not exist.{advice}", self.title))
    }

    /// Suggests the metadata table that Spark would take the name for, a namesake, or a similar namespace.
    async fn look_elsewhere(&self) -> String {
        let TableName { namespace, name } = &self.name;
        let catalog = self.title.strip_suffix(&self.name.to_string()).unwrap_or_default();
        let suggest = |namespace: &[String], name: String| {
            format!(" Did you mean {catalog}{}?", TableName { namespace: namespace.into(), name })
        };
        if let ("snapshots" | "manifests", Some((table, outer))) = (name.as_str(), namespace.split_last()) {
            return suggest(outer, format!("{table}${name}"));
        }
        let all = self.backend.list_namespaces().await.unwrap_or_default();
        let searched = all.iter().sorted().take(SEARCHED_NAMESPACES).collect_vec();
        let listings = join_all(searched.iter().map(|other| self.backend.list_tables(other))).await;
        match listings.into_iter().position(|tables| tables.is_ok_and(|tables| tables.contains(name))) {
            Some(found) => suggest(searched[found], name.clone()),
            None => self.similar_among(&all),
        }
    }

    /// Fails unless a table can be created in the namespace.
    pub async fn prepare_namespace(&self) -> Result<()> {
        let namespace = &self.name.namespace;
        if self.backend.namespace_exists(namespace).await? {
            return Ok(());
        }
        if *namespace == [DEFAULT_NAMESPACE] {
            return match self.backend.create_namespace(namespace).await {
                Err(Error::AlreadyExists(_)) => Ok(()),
                outcome => outcome,
            };
        }
        let (schema, advice) = (spell(namespace), self.similar_namespace().await);
        Err(Error::NotFound(format!("Schema {schema} does not exist. CREATE SCHEMA {schema} makes it.{advice}")))
    }

    pub async fn similar_namespace(&self) -> String {
        self.similar_among(&self.backend.list_namespaces().await.unwrap_or_default())
    }

    fn similar_among(&self, all: &[Namespace]) -> String {
        let typed = self.name.namespace.join(".");
        let others = all.iter().map(|namespace| namespace.join(".")).collect_vec();
        match others.contains(&typed) {
            true => String::new(),
            false => suggestion(&typed, others.iter().map(String::as_str)).replacen("mean", "mean the schema", 1),
        }
    }

    pub fn plan(&self, base_version: Option<String>, steps: Vec<PlannedStep>) -> Plan {
        Plan { table: self.title.clone(), base_version, steps }
    }
}
