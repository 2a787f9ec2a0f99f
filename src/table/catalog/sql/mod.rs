//! A catalog in two SQL tables, shared with PyIceberg's SQL catalog and Java's JDBC catalog.

mod database;
mod postgres;
mod transaction;

use std::collections::BTreeSet;
use std::sync::OnceLock;

use async_trait::async_trait;

use super::commit_status::{RequestOutcome, RetryPolicy};
use super::evidence::{find_rename, find_table};
use super::metastore::{Metastore, Swap};
use super::names::{check_folder_name, namespace_taken};
use super::ops::check_droppable;
use super::table::stored_form;
use super::view::ViewMetadata;
use super::{Capabilities, CatalogOps, Namespace, Table, TableName, View};
use crate::error::{Error, Result, invalid};
use crate::table::io::{FileAccess, Properties};
use crate::table::metadata::Commit;
use database::Database;

/// The second implies the first, for whoever finds it.
const CREATE_TABLES: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (catalog_name VARCHAR(255) NOT NULL, \
     namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000), \
     PRIMARY KEY (catalog_name, namespace, property_key))",
    "CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL, \
     table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000), \
     previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5), \
     PRIMARY KEY (catalog_name, table_namespace, table_name))",
];

const THE_ROW: &str = "catalog_name = $1 AND table_namespace = $2 AND table_name = $3";

#[derive(Debug)]
pub(super) struct Sql {
    /// The catalog's name, which is part of every row's key.
    name: String,
    database: Database,
    layout: OnceLock<Layout>,
    warehouse: Option<String>,
    files: FileAccess,
    retry: RetryPolicy,
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    V0,
    /// The layout with the column `iceberg_type`, which tells tables from views.
    V1,
}

impl Layout {
    fn only_tables(self) -> &'static str {
        match self {
            Self::V0 => "",
            Self::V1 => "AND (iceberg_type = 'TABLE' OR iceberg_type IS NULL)",
        }
    }

    /// The SQL that registers a table. It takes the row's key and the table's first file.
    fn insert_statement(self) -> String {
        let (column, value) = match self {
            Self::V0 => ("", ""),
            Self::V1 => (", iceberg_type", ", 'TABLE'"),
        };
        format!(
            "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location{column}) \
             VALUES ($1, $2, $3, $4{value}) ON CONFLICT DO NOTHING"
        )
    }
}

/// The SQL of a commit. It takes the row's key, the new file and the old one.
fn swap_statement() -> String {
    format!(
        "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5 \
         WHERE {THE_ROW} AND metadata_location = $5"
    )
}

impl Sql {
    pub async fn open(name: &str, properties: &Properties, files: &FileAccess) -> Result<Self> {
        let catalog = Self {
            name: name.into(),
            database: Database::open(properties).await?,
            layout: OnceLock::new(),
            warehouse: properties.get("warehouse").map(stored_form).transpose()?,
            files: files.clone(),
            retry: RetryPolicy::of(properties)?,
        };
        catalog.layout().await?;
        Ok(catalog)
    }

    /// `None` until someone creates the catalog's tables.
    async fn layout(&self) -> Result<Option<Layout>> {
        if self.layout.get().is_none() {
            let columns = self.database.columns("iceberg_tables").await?;
            if !columns.is_empty() {
                let typed = columns.iter().any(|column| column.eq_ignore_ascii_case("iceberg_type"));
                self.layout.get_or_init(|| if typed { Layout::V1 } else { Layout::V0 });
            }
        }
        Ok(self.layout.get().copied())
    }

    async fn layout_for_writing(&self) -> Result<Layout> {
        if let Some(layout) = self.layout().await? {
            return Ok(layout);
        }
        for statement in CREATE_TABLES {
            // PostgreSQL fails the loser of a race even with IF NOT EXISTS, but only once.
            if self.run(statement, &[]).await.is_err() {
                self.run(statement, &[]).await?;
            }
        }
        Ok(self.layout().await?.unwrap_or(Layout::V1))
    }

    /// Runs a statement whose outcome is not worth settling. Gives whether it changed a row.
    async fn run(&self, sql: &str, arguments: &[&str]) -> Result<bool> {
        match self.database.execute(sql, arguments).await {
            RequestOutcome::Done(changed) => Ok(changed),
            RequestOutcome::Unsent(error) | RequestOutcome::Refused(error) | RequestOutcome::Throttled(error, _) => {
                Err(error)
            }
            RequestOutcome::Unknown(cause) | RequestOutcome::Deferred(cause, _) => Err(Error::UnknownOutcome(format!(
                "It is unknown whether the catalog was changed: look at SHOW TABLES. {cause}"
            ))),
        }
    }

    /// Runs a statement on the row of `name`, whose key it has as `$1` to `$3`. Changing no row is `otherwise`.
    async fn change_row(&self, sql: &str, name: &TableName, more: &[&str], otherwise: Error) -> RequestOutcome<()> {
        let namespace = name.namespace.join(".");
        match self.database.execute(sql, &[&[&*self.name, &namespace, &name.name], more].concat()).await {
            RequestOutcome::Done(true) => RequestOutcome::Done(()),
            RequestOutcome::Done(false) => RequestOutcome::Refused(otherwise),
            RequestOutcome::Unsent(error) => RequestOutcome::Unsent(error),
            RequestOutcome::Refused(error) | RequestOutcome::Throttled(error, _) => RequestOutcome::Refused(error),
            RequestOutcome::Unknown(cause) | RequestOutcome::Deferred(cause, _) => RequestOutcome::Unknown(cause),
        }
    }
}

#[async_trait]
impl Metastore for Sql {
    fn files(&self) -> &FileAccess {
        &self.files
    }

    async fn metadata_location(&self, name: &TableName) -> Result<Option<String>> {
        let Some(layout) = self.layout().await? else { return Ok(None) };
        let sql = format!("SELECT metadata_location FROM iceberg_tables WHERE {THE_ROW} {}", layout.only_tables());
        Ok(self.database.texts(&sql, &[&self.name, &name.namespace.join("."), &name.name]).await?.pop())
    }

    async fn default_location(&self, name: &TableName) -> Result<String> {
        self.layout_for_writing().await?;
        let sql = "SELECT property_value FROM iceberg_namespace_properties \
                   WHERE catalog_name = $1 AND namespace = $2 AND property_key = 'location'";
        let of_namespace = self.database.texts(sql, &[&self.name, &name.namespace.join(".")]).await?.pop();
        name.namespace.iter().chain([&name.name]).try_for_each(|name| check_folder_name(name))?;
        match (of_namespace, &self.warehouse) {
            (Some(folder), _) => Ok(format!("{}/{}", folder.trim_end_matches('/'), name.name)),
            (None, Some(warehouse)) => Ok(format!("{warehouse}/{}/{}", name.namespace.join("/"), name.name)),
            (None, None) => Err(name.unplaced()),
        }
    }

    async fn register(&self, table: &Table) -> Result<()> {
        let sql = self.layout_for_writing().await?.insert_statement();
        let name = &table.name;
        let arguments = [&*table.metadata_location];
        let send = || self.change_row(&sql, name, &arguments, name.taken());
        self.retry.send_and_check_status(name, send, || find_table(self, table)).await
    }

    async fn swap(&self, swap: &Swap<'_>) -> Result<()> {
        let sql = swap_statement();
        let name = &swap.base.name;
        let arguments = [&*swap.next.metadata_location, &swap.base.metadata_location];
        let send = || self.change_row(&sql, name, &arguments, name.conflict());
        self.retry.send_and_check_status(name, send, || swap.find(self)).await
    }

    async fn swap_all(&self, commits: &[(Table, Commit)]) -> Result<()> {
        self.commit_together(commits).await
    }
}

#[async_trait]
impl CatalogOps for Sql {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            transactions: true,
            views: !matches!(self.layout.get(), Some(Layout::V0)),
            ..Capabilities::default()
        }
    }

    async fn list_namespaces(&self) -> Result<Vec<Namespace>> {
        if self.layout().await?.is_none() {
            return Ok(vec![]);
        }
        let sql = "SELECT table_namespace FROM iceberg_tables WHERE catalog_name = $1 \
                   UNION SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1";
        let mut all = BTreeSet::new();
        for dotted in self.database.texts(sql, &[&self.name]).await?.iter().filter(|dotted| !dotted.is_empty()) {
            let levels: Namespace = dotted.split('.').map(String::from).collect();
            all.extend((1..=levels.len()).map(|depth| levels[..depth].to_vec()));
        }
        Ok(all.into_iter().collect())
    }

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool> {
        Ok(self.list_namespaces().await?.contains(namespace))
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        if let Some(level) = namespace.iter().find(|level| level.is_empty() || level.contains('.')) {
            invalid!(
                "{level:?} cannot be a level of a schema's name in a SQL catalog, which puts dots between them. Choose a name without dots."
            );
        }
        self.layout_for_writing().await?;
        let sql = "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value) \
                   VALUES ($1, $2, 'exists', 'true') ON CONFLICT DO NOTHING";
        if self.namespace_exists(namespace).await? || !self.run(sql, &[&self.name, &namespace.join(".")]).await? {
            return Err(namespace_taken(namespace));
        }
        Ok(())
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        check_droppable(self, namespace).await?;
        let key = [&*self.name, &namespace.join(".")];
        let views = "SELECT table_name FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2";
        if let Some(view) = self.database.texts(views, &key).await?.pop() {
            invalid!("Schema {} is not empty: it holds the view {view}. Drop that with Spark or Trino first.", key[1]);
        }
        self.run("DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2", &key)
            .await
            .map(drop)
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let Some(layout) = self.layout().await? else { return Ok(vec![]) };
        let sql = "SELECT table_name FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2";
        let sql = format!("{sql} {}", layout.only_tables());
        Ok(itertools::sorted(self.database.texts(&sql, &[&self.name, &namespace.join(".")]).await?).collect())
    }

    async fn rename(&self, table: &Table, to: &TableName) -> Result<()> {
        let only_tables = self.layout_for_writing().await?.only_tables();
        let sql = format!(
            "UPDATE iceberg_tables SET table_namespace = $4, table_name = $5 WHERE {THE_ROW} {only_tables} AND NOT EXISTS \
             (SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $4 AND table_name = $5)"
        );
        let name = &table.name;
        let namespace = to.namespace.join(".");
        let lost = Error::Conflict(format!(
            "Another writer took the name {to}, or dropped or renamed {name}. Look at SHOW TABLES."
        ));
        let arguments = [&*namespace, &to.name];
        let send = || self.change_row(&sql, name, &arguments, lost.clone());
        self.retry.send_and_check_status(name, send, || find_rename(self, table, to)).await
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let Some(Layout::V1) = self.layout().await? else { return Ok(vec![]) };
        let sql = "SELECT table_name FROM iceberg_tables \
                   WHERE catalog_name = $1 AND table_namespace = $2 AND iceberg_type = 'VIEW'";
        Ok(itertools::sorted(self.database.texts(sql, &[&self.name, &namespace.join(".")]).await?).collect())
    }

    async fn load_view(&self, name: &TableName) -> Result<Option<View>> {
        let sql = format!("SELECT metadata_location FROM iceberg_tables WHERE {THE_ROW} AND iceberg_type = 'VIEW'");
        let file = self.database.texts(&sql, &[&self.name, &name.namespace.join("."), &name.name]).await?.pop();
        let Some(file) = file else { return Ok(None) };
        Ok(Some(ViewMetadata::parse(&file, &self.files.read(&file).await?)?.current()))
    }

    async fn drop_table(&self, name: &TableName, _purge: bool) -> Result<()> {
        let layout = self.layout().await?.ok_or_else(|| name.absent())?;
        let sql = format!("DELETE FROM iceberg_tables WHERE {THE_ROW} {}", layout.only_tables());
        self.retry.drop_and_check_status(self, name, || self.change_row(&sql, name, &[], name.absent())).await
    }
}
