//! A Hive metastore, shared with the Hive catalogs of Java, Trino and PyIceberg.

mod calls;
mod columns;
mod commit;
mod entry;
mod lock;
mod thrift;
mod verbatim;

use async_trait::async_trait;
use hive_metastore as hms;

use super::commit_status::{ReadBack, RequestOutcome};
use super::evidence::find_table;
use super::hive_style::{self, METADATA_LOCATION, TABLE_TYPE, check_is_flat, database, is_iceberg};
use super::metastore::{Metastore, Swap};
use super::names::namespace_absent;
use super::ops::check_namespace_status;
use super::table::stored_form;
use super::view::ViewMetadata;
use super::{Capabilities, CatalogOps, Namespace, Table, TableName, View};
use crate::error::{Result, invalid};
use crate::evolve::model::Definition;
use crate::table::io::{FileAccess, Properties};
use lock::LockPolicy;
use thrift::{Client, Failure};

#[derive(Debug)]
pub(super) struct Hive {
    client: Client,
    warehouse: Option<String>,
    locking: LockPolicy,
    /// Whether a commit takes a lock, for tables that do not say.
    takes_locks: bool,
    files: FileAccess,
}

impl Hive {
    pub async fn connect(properties: &Properties, files: &FileAccess) -> Result<Self> {
        Ok(Self {
            warehouse: properties.get("warehouse").map(stored_form).transpose()?,
            locking: LockPolicy::of(properties)?,
            takes_locks: properties.flag("iceberg.engine.hive.lock-enabled")?.unwrap_or(true),
            files: files.clone(),
            client: Client::connect(properties).await?,
        })
    }

    /// An Iceberg table's entry, and its metadata location.
    async fn entry(&self, name: &TableName) -> Result<Option<(hms::Table, String)>> {
        let Some(entry) = self.client.table(name).await? else { return Ok(None) };
        let file = hive_style::metadata_location(name, |key| entry::parameter(&entry, key))?.to_owned();
        Ok(Some((entry, file)))
    }

    /// The names of the entries whose `table_type` is wanted.
    async fn names(&self, namespace: &Namespace, is_wanted: fn(Option<&str>) -> bool) -> Result<Vec<String>> {
        let entries = self.client.tables(namespace).await?.into_iter();
        let wanted = entries.filter(|entry| is_wanted(entry::parameter(entry, TABLE_TYPE)));
        Ok(itertools::sorted(wanted.filter_map(|entry| Some(entry.table_name?.to_string()))).collect())
    }

    async fn change_namespace(&self, namespace: &Namespace, exists: bool, sent: Result<(), Failure>) -> Result<()> {
        let attempt = match sent {
            Ok(()) => RequestOutcome::Done(()),
            Err(Failure::Refused(error) | Failure::Failed(error)) => RequestOutcome::Refused(error),
            Err(Failure::Lost(cause)) => RequestOutcome::Unknown(cause),
        };
        check_namespace_status(self, namespace, exists, attempt).await
    }
}

fn is_view(table_type: Option<&str>) -> bool {
    table_type.is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg-view"))
}

fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        invalid!(
            "{name:?} cannot be a name in a Hive metastore, which takes only letters, digits and underscores. Choose another."
        );
    }
    Ok(())
}

#[async_trait]
impl Metastore for Hive {
    fn files(&self) -> &FileAccess {
        &self.files
    }

    async fn metadata_location(&self, name: &TableName) -> Result<Option<String>> {
        Ok(self.entry(name).await?.map(|(_, file)| file))
    }

    async fn default_location(&self, name: &TableName) -> Result<String> {
        let of_database = self.client.database(&name.namespace).await?.and_then(|database| database.location_uri);
        hive_style::default_location(name, of_database.as_deref(), self.warehouse.as_deref())
    }

    async fn register(&self, table: &Table) -> Result<()> {
        let sent = self.client.create_table(&table.name, entry::new(table, self.client.user())?).await;
        self.send_and_check_status(&table.name, sent, || find_table(self, table)).await
    }

    async fn swap(&self, swap: &Swap<'_>) -> Result<()> {
        self.alter(swap.base, |entry| entry::updated(entry, Some(swap.base), &swap.next), || swap.find(self)).await
    }
}

#[async_trait]
impl CatalogOps for Hive {
    fn capabilities(&self) -> Capabilities {
        Capabilities { views: true, ..Capabilities::default() }
    }

    async fn list_namespaces(&self) -> Result<Vec<Namespace>> {
        Ok(itertools::sorted(self.client.databases().await?).map(|name| vec![name.to_string()]).collect())
    }

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool> {
        Ok(self.client.database(namespace).await?.is_some())
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        check_is_flat(namespace, "A Hive metastore")?;
        check_name(&database(namespace))?;
        let location = self.warehouse.as_deref().map(|warehouse| hive_style::database_location(namespace, warehouse));
        self.change_namespace(namespace, true, self.client.create_database(namespace, location.transpose()?).await)
            .await
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        // Hive 2.3 fails on an absent one with a NullPointerException.
        self.client.database(namespace).await?.ok_or_else(|| namespace_absent(namespace))?;
        self.change_namespace(namespace, false, self.client.drop_database(namespace).await).await
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        self.names(namespace, is_iceberg).await
    }

    fn validate_table(&self, name: &TableName, _: &Definition, _: Option<&str>) -> Result<()> {
        check_name(&name.name)
    }

    async fn validate_schema(&self, base: &Table, after: &Definition) -> Option<String> {
        // From `base`, not from the entry: in a dry run the table may have changed in memory alone.
        let old = columns::of(base.metadata.definition(), None, &[]);
        let new = columns::of(after, None, &[]);
        columns::incompatibility(&old, &new, true)?;
        self.client.setting(columns::GUARD).await.filter(|guard| guard.eq_ignore_ascii_case("true"))?;
        // Hive 3 brought catalogs. Hive 4 exempts the tables that its own engine can read.
        let is_hive_2 = self.client.database(&base.name.namespace).await.ok()??.catalog_name.is_none();
        let serde = self.client.table(&base.name).await.ok()?.and_then(|entry| entry.sd?.serde_info?.serialization_lib);
        columns::incompatibility(&old, &new, is_hive_2)
            .filter(|_| is_hive_2 || serde.as_deref() != Some(entry::ICEBERG_SERDE))
    }

    async fn validate_rename(&self, name: &TableName) -> Result<Option<String>> {
        Ok(self.entry(name).await?.and_then(|(entry, _)| entry::rename_obstacle(name, &entry)))
    }

    async fn rename(&self, table: &Table, to: &TableName) -> Result<()> {
        self.rename_entry(table, to).await
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<String>> {
        self.names(namespace, is_view).await
    }

    async fn load_view(&self, name: &TableName) -> Result<Option<View>> {
        let view = self.client.table(name).await?.filter(|entry| is_view(entry::parameter(entry, TABLE_TYPE)));
        let Some(file) = view.as_ref().and_then(|view| entry::parameter(view, METADATA_LOCATION)) else {
            return Ok(None);
        };
        Ok(Some(ViewMetadata::parse(file, &self.files.read(file).await?)?.current()))
    }

    async fn drop_table(&self, name: &TableName, _purge: bool) -> Result<()> {
        self.entry(name).await?.ok_or_else(|| name.absent())?;
        let read_back = || async { Ok(self.entry(name).await?.map_or(ReadBack::Done(()), |_| ReadBack::Resend)) };
        self.send_and_check_status(name, self.client.drop_table(name).await, read_back).await
    }
}
