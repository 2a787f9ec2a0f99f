//! The place in a catalog that a table's name stands for.

use std::sync::Arc;

use datafusion::config::ConfigOptions;
use futures::future::join_all;
use itertools::Itertools;

use crate::error::{Error, Result, nearest, suggestion};
use crate::evolve::model::{Name, Plan, PlannedStep, quote};
use crate::evolve::syntax::Expected;
use crate::session::provider::IcebergCatalogProvider;
use crate::table::catalog::{CatalogOps, Namespace, Overlay, Table, TableName, spell};
use crate::workflow::changeset::TableIdentifier;

/// The namespace that needs no `CREATE SCHEMA`.
pub(super) const DEFAULT_NAMESPACE: &str = "default";

/// How many namespaces an error searches for a table that is not where it was named.
const SEARCHED_NAMESPACES: usize = 16;

/// Where a table is, or would be.
#[derive(Clone, Debug)]
pub(super) struct ResolvedTable {
    pub catalog: Arc<IcebergCatalogProvider>,
    pub ops: Arc<dyn CatalogOps>,
    pub name: TableName,
    /// As SQL spells it, with the catalog unless that is the session's own.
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

    /// `EXPECT VERSION`.
    pub fn check_version(&self, found: Option<&Table>, expected: Option<&str>) -> Result<()> {
        let Some(expected) = expected else { return Ok(()) };
        let found = match found.map(|table| table.metadata.version()) {
            Some(version) if version.eq_ignore_ascii_case(expected) => return Ok(()),
            Some(version) => format!("has version {}", quote(&version)),
            None => "does not exist".into(),
        };
        Err(Error::Conflict(format!(
            "Expected version {}, but {} {found}. Nothing was changed. Make a new plan, and review it.",
            quote(expected),
            self.title
        )))
    }

    pub fn check_emptiness(&self, found: &Table, expected: &Expected) -> Result<()> {
        if !expected.is_empty || found.metadata.snapshots_json().next().is_none() {
            return Ok(());
        }
        Err(Error::Conflict(format!(
            "Rows have been written to {}, so it was not dropped. To drop it with them, leave out EXPECT EMPTY. \
             To keep it, remove the statement.",
            self.title
        )))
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
    pub fn scratch(&self) -> Self {
        Self { ops: Arc::new(Overlay::new(self.ops.clone())), ..self.clone() }
    }

    /// Asks what a change will ask, so that an overlay has the answers. An empty name stands for its schema.
    pub async fn warm_up(self) {
        let namespace = &self.name.namespace;
        if self.name.name.is_empty() {
            drop(self.ops.namespace_exists(namespace).await);
        } else if matches!(self.load().await, Ok(None)) {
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
            None => self.similar_among(&all),
        }
    }

    /// Fails unless a table can be created in the namespace.
    pub async fn prepare_namespace(&self) -> Result<()> {
        let namespace = &self.name.namespace;
        if self.ops.namespace_exists(namespace).await? {
            return Ok(());
        }
        if *namespace == [DEFAULT_NAMESPACE] {
            return match self.ops.create_namespace(namespace).await {
                Err(Error::AlreadyExists(_)) => Ok(()),
                outcome => outcome,
            };
        }
        let (schema, advice) = (spell(namespace), self.similar_namespace().await);
        let advice = match &namespace[..] {
            [first, rest @ ..] if !rest.is_empty() && self.ops.namespace_exists(&rest.to_vec()).await? => {
                format!(" If {first} is a catalog's name, open this one under it, as with --catalog.")
            }
            _ => advice,
        };
        Err(Error::NotFound(format!("Schema {schema} does not exist. CREATE SCHEMA {schema} makes it.{advice}")))
    }

    pub async fn similar_namespace(&self) -> String {
        self.similar_among(&self.ops.list_namespaces().await.unwrap_or_default())
    }

    fn similar_among(&self, all: &[Namespace]) -> String {
        let typed = self.name.namespace.join(".");
        let others = all.iter().map(|namespace| namespace.join(".")).collect_vec();
        match others.contains(&typed) {
            true => String::new(),
            false => nearest(&typed, others.iter().map(String::as_str))
                .map(|name| format!(" Did you mean the schema {name}?"))
                .unwrap_or_default(),
        }
    }

    pub fn plan(&self, base_version: Option<String>, steps: Vec<PlannedStep>) -> Plan {
        Plan { table: self.title.clone(), base_version, steps, refusal: None }
    }
}
