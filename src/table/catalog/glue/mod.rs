//! AWS Glue's Data Catalog, shared with the Glue catalogs of Java and PyIceberg, and with Athena.

mod client;
mod entry;
mod rename;

use async_trait::async_trait;
use object_store::client::HttpClient;
use serde_json::{Value, json};

use super::commit_status::RequestOutcome;
use super::evidence::find_table;
use super::hive_style::{self, TABLE_TYPE, check_is_flat, database, is_iceberg};
use super::metastore::{Metastore, Swap};
use super::names::{namespace_absent, namespace_taken};
use super::ops::check_namespace_status;
use super::table::stored_form;
use super::{Capabilities, CatalogOps, Namespace, Table, TableName, spell};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::Definition;
use crate::table::io::{FileAccess, Properties};
use client::{ALREADY_EXISTS, CONCURRENT_MODIFICATION, Client, NOT_FOUND};

#[derive(Debug)]
pub(super) struct Glue {
    client: Client,
    warehouse: Option<String>,
    /// Glue limits the old versions that it keeps of a table, and then refuses commits.
    skip_archive: bool,
    files: FileAccess,
}

impl Glue {
    pub fn new(properties: &Properties, files: &FileAccess, http: HttpClient) -> Result<Self> {
        Ok(Self {
            client: Client::new(properties, http)?,
            warehouse: properties.get("warehouse").map(stored_form).transpose()?,
            skip_archive: properties.flag("glue.skip-archive")?.unwrap_or(true),
            files: files.clone(),
        })
    }

    async fn database(&self, namespace: &Namespace) -> Result<Option<Value>> {
        let reply = self.client.get("GetDatabase", json!({"Name": database(namespace)})).await?;
        Ok(reply.map(|mut reply| reply["Database"].take()))
    }

    /// The tables and views of every kind.
    async fn entries(&self, namespace: &Namespace) -> Result<Vec<Value>> {
        self.client.list("GetTables", json!({"DatabaseName": database(namespace)}), "TableList").await
    }

    /// An Iceberg table's entry, and its metadata location.
    async fn entry(&self, name: &TableName) -> Result<Option<(Value, String)>> {
        let Some(mut reply) = self.client.get("GetTable", key(name)).await? else { return Ok(None) };
        let entry = reply["Table"].take();
        let file = hive_style::metadata_location(name, |key| entry["Parameters"][key].as_str())?.to_owned();
        Ok(Some((entry, file)))
    }

    /// Sends a change once. `refusals` are our errors for some of Glue's exceptions.
    async fn change(&self, operation: &str, body: Value, refusals: &[(&str, Error)]) -> RequestOutcome<()> {
        let Err(fault) = self.client.call(operation, body).await else { return RequestOutcome::Done(()) };
        match refusals.iter().find(|(code, _)| *code == fault.code) {
            Some((_, error)) => RequestOutcome::Refused(error.clone()),
            None => fault.attempt(),
        }
    }

    async fn create_entry(&self, name: &TableName, input: Value) -> RequestOutcome<()> {
        let body = json!({"DatabaseName": database(&name.namespace), "TableInput": input});
        let refusals = [(ALREADY_EXISTS, name.taken()), (NOT_FOUND, namespace_absent(&name.namespace))];
        self.change("CreateTable", body, &refusals).await
    }

    /// Replaces the entry of `base` by what `change` makes of it, unless the table has moved on.
    async fn update_entry(&self, base: &Table, change: impl FnOnce(&Value) -> Value) -> RequestOutcome<()> {
        let name = &base.name;
        let entry = match self.entry(name).await {
            Ok(Some((entry, file))) if file == base.metadata_location => entry,
            Ok(_) => return RequestOutcome::Unsent(name.conflict()),
            Err(error) => return RequestOutcome::Unsent(error),
        };
        let Some(version) = entry["VersionId"].as_str() else {
            let cause = format!(
                "{name} has no VersionId, without which one commit could overwrite another. Check glue.endpoint"
            );
            return RequestOutcome::Unsent(self.client.error("GetTable", &cause));
        };
        let body = json!({
            "DatabaseName": database(&name.namespace),
            "TableInput": change(&entry),
            "VersionId": version,
            "SkipArchive": self.skip_archive,
        });
        self.change("UpdateTable", body, &[(CONCURRENT_MODIFICATION, name.conflict()), (NOT_FOUND, name.conflict())])
            .await
    }
}

fn key(name: &TableName) -> Value {
    json!({"DatabaseName": database(&name.namespace), "Name": name.name.to_lowercase()})
}

fn names<'a>(entries: impl IntoIterator<Item = &'a Value>) -> impl Iterator<Item = String> {
    itertools::sorted(entries.into_iter().filter_map(|entry| entry["Name"].as_str().map(String::from)))
}

#[async_trait]
impl Metastore for Glue {
    fn files(&self) -> &FileAccess {
        &self.files
    }

    async fn metadata_location(&self, name: &TableName) -> Result<Option<String>> {
        Ok(self.entry(name).await?.map(|(_, file)| file))
    }

    async fn default_location(&self, name: &TableName) -> Result<String> {
        let database = self.database(&name.namespace).await?.unwrap_or_default();
        if database["FederatedDatabase"]["ConnectionType"] == "aws:s3tables" {
            return Err(Error::Unsupported(format!(
                "{name} would be in S3 Tables. Create it through their REST endpoint, with the type rest."
            )));
        }
        hive_style::default_location(name, database["LocationUri"].as_str(), self.warehouse.as_deref())
    }

    async fn register(&self, table: &Table) -> Result<()> {
        let send = || self.create_entry(&table.name, entry::new(table));
        self.client.retry.send_and_check_status(&table.name, send, || find_table(self, table)).await
    }

    async fn swap(&self, swap: &Swap<'_>) -> Result<()> {
        let send = || self.update_entry(swap.base, |entry| entry::updated(entry, Some(swap.base), &swap.next));
        self.client.retry.send_and_check_status(&swap.base.name, send, || swap.find(self)).await
    }
}

#[async_trait]
impl CatalogOps for Glue {
    fn capabilities(&self) -> Capabilities {
        Capabilities { rename_note: Some(rename::NOTE), ..Capabilities::default() }
    }

    async fn list_namespaces(&self) -> Result<Vec<Namespace>> {
        Ok(names(&self.client.list("GetDatabases", json!({}), "DatabaseList").await?).map(|name| vec![name]).collect())
    }

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool> {
        Ok(namespace.len() == 1 && self.database(namespace).await?.is_some())
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        check_is_flat(namespace, "Glue")?;
        entry::why_unfit_name(&database(namespace)).map_or(Ok(()), |why| Err(Error::Invalid(why)))?;
        let body = json!({"DatabaseInput": {"Name": database(namespace)}});
        let attempt = self.change("CreateDatabase", body, &[(ALREADY_EXISTS, namespace_taken(namespace))]).await;
        check_namespace_status(self, namespace, true, attempt).await
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        // Glue would drop the database's tables with it.
        if let Some(table) = names(&self.entries(namespace).await?).next() {
            invalid!(
                "Schema {} is not empty: it holds {table}. Drop its tables first, of every kind.",
                spell(namespace)
            );
        }
        let body = json!({"Name": database(namespace)});
        let attempt = self.change("DeleteDatabase", body, &[(NOT_FOUND, namespace_absent(namespace))]).await;
        check_namespace_status(self, namespace, false, attempt).await
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let entries = self.entries(namespace).await?;
        Ok(names(entries.iter().filter(|entry| is_iceberg(entry["Parameters"][TABLE_TYPE].as_str()))).collect())
    }

    fn validate_table(&self, name: &TableName, definition: &Definition, _: Option<&str>) -> Result<()> {
        let why = entry::why_unfit_name(&name.name).or_else(|| entry::why_unfit_columns(&definition.schema));
        why.map_or(Ok(()), |why| Err(Error::Invalid(why)))
    }

    async fn validate_schema(&self, _: &Table, after: &Definition) -> Option<String> {
        entry::why_unfit_columns(&after.schema)
    }

    async fn validate_rename(&self, name: &TableName) -> Result<Option<String>> {
        Ok(self.entry(name).await?.and_then(|(entry, _)| rename::obstacle(name, &entry)))
    }

    async fn rename(&self, table: &Table, to: &TableName) -> Result<()> {
        self.rename_entry(table, to).await
    }

    async fn drop_table(&self, name: &TableName, _purge: bool) -> Result<()> {
        self.entry(name).await?.ok_or_else(|| name.absent())?;
        let refusals = [(NOT_FOUND, name.absent())];
        self.client.retry.drop_and_check_status(self, name, || self.change("DeleteTable", key(name), &refusals)).await
    }
}
