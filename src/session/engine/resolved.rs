//! The place in a catalog that a table's name stands for.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use futures::future::join_all;
use itertools::Itertools;

use super::namespace::ResolvedNamespace;
use crate::error::{Error, Result, suggestion};
use crate::evolve::model::{Name, Plan, PlannedStep};
use crate::session::provider::IcebergCatalogProvider;
use crate::table::catalog::{CatalogOps, Overlay, Table, TableName};
use crate::workflow::changeset::TableIdentifier;

/// How many namespaces an error searches for a table that is not where it was named.
const SEARCHED_NAMESPACES: usize = 16;

/// Where a table is, or would be.
#[derive(Clone, Debug)]
pub(super) struct ResolvedTable {
    pub catalog: Arc<IcebergCatalogProvider>,
    pub ops: Arc<dyn CatalogOps>,
    pub name: TableName,
    /// The name as SQL spells it, with the catalog unless that is the session's own.
    pub title: String,
}

impl ResolvedTable {
    pub fn new(catalog: Arc<IcebergCatalogProvider>, name: TableName, settings: &ConfigOptions) -> Self {
        let is_own = catalog.name == settings.catalog.default_catalog;
        let title = if is_own { name.to_string() } else { format!("{}.{name}", Name::exact(&catalog.name)) };
        Self { ops: catalog.ops.clone(), catalog, name, title }
    }

    /// The place of another table in its namespace.
    pub fn sibling(&self, name: &str) -> Self {
        let catalog = self.title.strip_suffix(&self.name.to_string()).unwrap_or_default();
        let name = TableName { namespace: self.name.namespace.clone(), name: name.into() };
        Self { title: format!("{catalog}{name}"), name, ..self.clone() }
    }

    pub fn identifier(&self) -> TableIdentifier {
        TableIdentifier { catalog: self.catalog.name.clone(), name: self.name.clone() }
    }

    pub fn namespace(&self) -> ResolvedNamespace {
        ResolvedNamespace { catalog: self.catalog.clone(), levels: self.name.namespace.clone() }
    }

    /// Fails if a view has the name. Without the right to list views, the catalog will tell when it is asked to commit.
    pub async fn check_is_no_view(&self) -> Result<()> {
        match self.ops.list_views(&self.name.namespace).await {
            Ok(views) if views.contains(&self.name.name) => {
                Err(Error::AlreadyExists(format!("{} is a view of the catalog. Choose another name.", self.title)))
            }
            _ => Ok(()),
        }
    }

    pub async fn load(&self) -> Result<Option<Table>> {
        self.ops.load(&self.name).await
    }

    /// The table as it is first found, with changes that nobody else sees.
    pub fn overlaid(&self) -> Self {
        let catalog = Arc::new(self.catalog.through(Arc::new(Overlay::new(self.ops.clone()))));
        Self { ops: catalog.ops.clone(), catalog, ..self.clone() }
    }

    /// Asks what a change will ask, so that an overlay has the answers.
    pub async fn warm_up(self) {
        let namespace = &self.name.namespace;
        if matches!(self.load().await, Ok(None)) {
            drop(self.ops.namespace_exists(namespace).await);
            drop(self.ops.list_views(namespace).await);
        }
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
        if self.check_is_no_view().await.is_err() {
            return Error::NotFound(format!(
                "{} is a view, and not a table. Views are listed, but not read or changed. Name its table instead.",
                self.title
            ));
        }
        let mut tables = self.ops.list_tables(namespace).await.unwrap_or_default();
        tables.extend(self.catalog.session_table_names(&namespace.join(".")));
        let advice = if name.split_once('$').is_some_and(|(table, _)| tables.iter().any(|it| it == table)) {
            " A table's metadata is in $files, $history, $manifests, $refs and $snapshots.".into()
        } else if tables.is_empty() {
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
        if let ("snapshots" | "manifests" | "files" | "refs" | "history", Some((table, outer))) =
            (name.as_str(), namespace.split_last())
        {
            return suggest(outer, format!("{table}${name}"));
        }
        let all = self.ops.list_namespaces().await.unwrap_or_default();
        let searched = all.iter().sorted().take(SEARCHED_NAMESPACES).collect_vec();
        let listings = join_all(searched.iter().map(|other| self.ops.list_tables(other))).await;
        match listings.into_iter().position(|tables| tables.is_ok_and(|tables| tables.contains(name))) {
            Some(found) => suggest(searched[found], name.clone()),
            None => self.namespace().similar_among(&all),
        }
    }

    pub fn plan(&self, base_version: Option<String>, steps: Vec<PlannedStep>) -> Plan {
        Plan { table: self.title.clone(), base_version, steps, refusal: None }
    }
}
