//! An Iceberg catalog as DataFusion sees it. A table is loaded each time a statement names it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::logical_expr::TableType;
use itertools::Itertools;

use super::metadata_tables::metadata_table;
use super::namespace_map::NamespaceMap;
use super::table::table_provider;
use super::views::keep;
use crate::error::{Error, Result};
use crate::table::catalog::{Catalog, CatalogOps, Namespace, Table, TableName, spell};
use crate::table::io::FileAccess;

/// DataFusion's listings cannot fail, and an empty one would be a lie. A failed one holds this name,
/// and asking about it gives the error.
const UNLISTED: &str = "(the catalog could not be listed)";

#[derive(Clone, Debug)]
pub(crate) struct IcebergCatalogProvider {
    pub name: String,
    pub address: String,
    pub ops: Arc<dyn CatalogOps>,
    pub files: FileAccess,
    namespaces: NamespaceMap,
    local: Arc<Mutex<Local>>,
}

/// What lives in the session alone.
#[derive(Debug, Default)]
struct Local {
    /// Views and external tables, by schema and name.
    tables: BTreeMap<(String, String), Arc<dyn TableProvider>>,
    listing_error: Option<Error>,
    /// The namespaces that names with dots have been found to stand for.
    dotted: BTreeMap<String, Namespace>,
    omissions: Weak<Omissions>,
}

/// What a walk through the catalog has left out, and why.
#[derive(Debug, Default)]
pub(crate) struct Omissions(Mutex<BTreeSet<String>>);

impl Omissions {
    pub fn take(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[derive(Debug)]
struct Schema {
    catalog: IcebergCatalogProvider,
    name: String,
    /// Whether its tables are being walked through, and not asked for by a name that the user gave.
    is_listed: AtomicBool,
}

impl IcebergCatalogProvider {
    pub fn new(catalog: &Catalog, ops: Arc<dyn CatalogOps>, namespaces: NamespaceMap) -> Self {
        Self {
            name: catalog.name().into(),
            address: catalog.address().into(),
            ops,
            files: catalog.files().clone(),
            namespaces,
            local: Arc::default(),
        }
    }

    /// The same catalog, with the session's own tables, through other `ops`.
    pub fn through(&self, ops: Arc<dyn CatalogOps>) -> Self {
        Self { ops, ..self.clone() }
    }

    pub fn session_table(&self, schema: &str, name: &str) -> Option<Arc<dyn TableProvider>> {
        self.local().tables.get(&(schema.into(), name.into())).cloned()
    }

    pub fn session_table_names(&self, schema: &str) -> Vec<String> {
        self.local().tables.keys().filter(|(held_by, _)| held_by == schema).map(|(_, name)| name.clone()).collect()
    }

    /// DataFusion's schemas do not nest, so it knows a nested namespace by its dotted name. But a level may have
    /// dots of its own, as Hive's folder `sales.db` does, and only the catalog can tell.
    pub fn namespace(&self, schema: &str) -> Namespace {
        let typed: Namespace = schema.split('.').map(String::from).collect();
        let nested = self.namespaces.resolve(typed.clone());
        if nested.len() == 1 || nested != typed {
            return nested;
        }
        if let Some(known) = self.local().dotted.get(schema) {
            return known.clone();
        }
        let Some(found) = wait(self.longest_stored_start(&nested)) else { return nested };
        let rest = &nested[found.join(".").split('.').count()..];
        if rest.is_empty() {
            self.local().dotted.insert(schema.into(), found.clone());
        }
        [&found, rest].concat()
    }

    async fn longest_stored_start(&self, nested: &Namespace) -> Option<Namespace> {
        if self.ops.namespace_exists(nested).await.ok()? {
            return Some(nested.clone());
        }
        let dotted = nested.join(".") + ".";
        let all = self.ops.list_namespaces().await.ok()?;
        let starts = all.into_iter().filter(|levels| dotted.starts_with(&(levels.join(".") + ".")));
        starts.max_by_key(|levels| (levels.join(".").len(), levels.len()))
    }

    /// While the result is held, a walk passes over a table or schema that it cannot open.
    pub fn allow_omissions(&self) -> Arc<Omissions> {
        let mut local = self.local();
        let omissions = local.omissions.upgrade().unwrap_or_default();
        local.omissions = Arc::downgrade(&omissions);
        omissions
    }

    fn listing(&self, stored: Result<Vec<String>>, local: Vec<String>) -> Vec<String> {
        match stored {
            Ok(names) => names.into_iter().chain(local).sorted().dedup().collect(),
            Err(error) => {
                self.local().listing_error = Some(error);
                vec![UNLISTED.into()]
            }
        }
    }

    fn local(&self) -> MutexGuard<'_, Local> {
        self.local.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl CatalogProvider for IcebergCatalogProvider {
    fn schema_names(&self) -> Vec<String> {
        let stored = wait(self.ops.list_namespaces()).map(|all| all.iter().map(|levels| levels.join(".")).collect());
        let local = self.local().tables.keys().map(|(schema, _)| schema.clone()).collect();
        self.listing(stored, local)
    }

    /// To ask whether it exists would cost every query a request.
    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(Schema { catalog: self.clone(), name: name.into(), is_listed: false.into() }))
    }
}

impl Schema {
    fn name_of(&self, table: &str) -> TableName {
        TableName { namespace: self.catalog.namespace(&self.name), name: table.into() }
    }

    fn or_omit<T: Default>(&self, opened: Result<T>, title: impl FnOnce() -> String) -> Result<T> {
        let omissions = self.catalog.local().omissions.upgrade().filter(|_| self.is_listed.load(Ordering::Relaxed));
        let (Err(error), Some(omissions)) = (&opened, omissions) else { return opened };
        let notice = format!("{} of {} is left out. {error}", title(), self.catalog.name);
        omissions.0.lock().unwrap_or_else(PoisonError::into_inner).insert(notice);
        Ok(T::default())
    }

    fn check_listed(&self, table: &str) -> Result<()> {
        self.catalog.local().listing_error.clone().filter(|_| table == UNLISTED).map_or(Ok(()), Err)
    }

    async fn load(&self, table: &str) -> Result<Option<Table>> {
        // `SELECT * FROM 'data/x.parquet'` is looked for here first, and its URL may hold a secret.
        if table.contains(['/', '\\']) {
            return Ok(None);
        }
        self.catalog.ops.load(&self.name_of(table)).await
    }

    fn check_is_not_stored(&self, table: &str) -> Result<()> {
        match wait(self.load(table))? {
            None => Ok(()),
            Some(table) => Err(Error::AlreadyExists(format!(
                "{} is an Iceberg table, which only DROP TABLE removes. Choose another name.",
                table.name
            ))),
        }
    }
}

#[async_trait]
impl SchemaProvider for Schema {
    fn table_names(&self) -> Vec<String> {
        if self.name == UNLISTED {
            return vec![UNLISTED.into()];
        }
        self.is_listed.store(true, Ordering::Relaxed);
        let namespace = self.catalog.namespace(&self.name);
        let stored = self
            .or_omit(wait(self.catalog.ops.list_tables(&namespace)), || format!("The schema {}", spell(&namespace)));
        self.catalog.listing(stored, self.catalog.session_table_names(&self.name))
    }

    async fn table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        self.check_listed(name)?;
        if let Some(table) = self.catalog.session_table(&self.name, name) {
            return Ok(Some(table));
        }
        let provider = |table| table_provider(self.catalog.ops.clone(), table);
        let stored = self.load(name).await.and_then(|table| table.map(provider).transpose());
        if let Some(table) = self.or_omit(stored, || format!("The table {}", self.name_of(name)))? {
            return Ok(Some(table));
        }
        let Some((name, kind)) = name.rsplit_once('$').filter(|(name, _)| !name.is_empty()) else { return Ok(None) };
        match self.load(name).await? {
            Some(table) => Ok(metadata_table(self.catalog.ops.clone(), table, kind)?),
            None => Ok(None),
        }
    }

    /// Is asked about each listed name, and must not load a thousand tables for `SHOW TABLES`.
    async fn table_type(&self, name: &str) -> DataFusionResult<Option<TableType>> {
        self.check_listed(name)?;
        Ok(Some(self.catalog.session_table(&self.name, name).map_or(TableType::Base, |table| table.table_type())))
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        if self.catalog.session_table(&self.name, &name).is_some() {
            return Err(self.name_of(&name).taken().into());
        }
        self.check_is_not_stored(&name)?;
        table.get_logical_plan().iter().try_for_each(|view| keep(view))?;
        Ok(self.catalog.local().tables.insert((self.name.clone(), name), table))
    }

    fn deregister_table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        let removed = self.catalog.local().tables.remove(&(self.name.clone(), name.into()));
        if removed.is_none() {
            self.check_is_not_stored(name)?;
        }
        Ok(removed)
    }

    fn table_exist(&self, name: &str) -> bool {
        self.catalog.session_table(&self.name, name).is_some() || wait(self.load(name)).is_ok_and(|t| t.is_some())
    }
}

/// Answers DataFusion's synchronous calls. On a thread of its own, since the caller's may be inside an executor.
pub(crate) fn wait<T: Send>(work: impl Future<Output = T> + Send) -> T {
    let outcome = std::thread::scope(|scope| scope.spawn(|| futures::executor::block_on(work)).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
