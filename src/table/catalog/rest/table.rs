//! A table on the wire: the requests that create and change it, and the reply that describes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::TableRequirement;
use object_store::client::HttpRequest;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::super::reply::Reply;
use super::super::{Table, TableName};
use super::client::{Client, texts};
use super::signing::{RemoteSigner, SigningConfig};
use crate::error::{Error, Result};
use crate::evolve::model::Definition;
use crate::table::io::{FileAccess, RequestSigner, StorageCredential, Vendor};
use crate::table::metadata::{Commit, TableMetadata, Update};

/// The REST crate's own type would pass the metadata through `TableMetadata`, which cannot hold every table.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded<'a> {
    metadata_location: Option<String>,
    #[serde(borrow)]
    metadata: &'a RawValue,
    config: Option<BTreeMap<String, Value>>,
    storage_credentials: Option<Vec<VendedCredential>>,
    read_restrictions: Option<BTreeMap<String, Value>>,
    remote_signing_config: Option<SigningConfig>,
}

#[derive(Deserialize)]
struct VendedCredential {
    prefix: String,
    config: BTreeMap<String, String>,
}

impl Loaded<'_> {
    /// The table's `config` holds everywhere, and under each credential.
    fn credentials(self) -> Vec<StorageCredential> {
        let config = texts(self.config);
        let credentials = self.storage_credentials.into_iter().flatten().map(|credential| StorageCredential {
            prefix: credential.prefix,
            properties: config.with(&credential.config.into_iter().collect()),
        });
        let everywhere =
            (!config.0.is_empty()).then(|| StorageCredential { prefix: String::new(), properties: config.clone() });
        everywhere.into_iter().chain(credentials).collect()
    }
}

/// The table in `reply`, which `route` loads.
pub(super) fn parse(
    client: &Arc<Client>,
    route: &str,
    name: &TableName,
    reply: &Reply,
    files: &FileAccess,
) -> Result<Table> {
    let mut loaded: Loaded = client.parse(route, reply)?;
    if loaded.read_restrictions.iter().flatten().any(|(_, rule)| !rule.is_null()) {
        return Err(Error::Unsupported(format!(
            "The catalog asks readers of {name} to filter rows or mask columns, which is not supported. \
             Connect as a principal without such restrictions."
        )));
    }
    let json = reply.body.slice_ref(loaded.metadata.get().as_bytes());
    let metadata =
        TableMetadata::parse(&format!("The metadata of {name} in its catalog"), json)?.without_properties(is_nessies);
    let config = texts(loaded.config.clone());
    let signing = loaded.remote_signing_config.take();
    let metadata_location = loaded.metadata_location.take().unwrap_or_default();
    let credentials = loaded.credentials();
    let mut files = files.clone();
    let reload = || Reload { client: client.clone(), route: route.into() };
    if !credentials.is_empty() {
        files = files.with_credentials(credentials, Arc::new(reload()));
    }
    if let Some(signer) = RemoteSigner::new(client, route, &config, signing)? {
        files = files.with_signer(Arc::new(RenewedSigner { current: Mutex::new(signer.into()), reload: reload() }));
    }
    let planning = config.get("scan-planning-mode").or(client.properties.get("scan-planning-mode"));
    if planning.is_some_and(|mode| mode.eq_ignore_ascii_case("server")) {
        files = files.refusing(Error::Unsupported(format!(
            "The catalog plans the scans of {name} itself (scan-planning-mode=server), which is not supported. \
             Only changes that need none of its data can be made."
        )));
    }
    Ok(Table::new(name, metadata, metadata_location, &files))
}

/// Nessie adds these to each reply. They name its own commit, and so change whenever any table does.
fn is_nessies(property: &str) -> bool {
    property.starts_with("nessie.commit.") || property.starts_with("nessie.catalog.")
}

/// Renews credentials by loading the table again, which works on servers without a route for them too.
#[derive(Debug)]
struct Reload {
    client: Arc<Client>,
    route: String,
}

impl Reload {
    async fn reply(&self) -> Result<Reply> {
        let client = self.client.clone();
        let route = self.route.clone();
        crate::table::io::spawn(async move { client.get(&route).await }).await
    }

    async fn signer(&self) -> Result<Option<RemoteSigner>> {
        let reply = self.reply().await?;
        let loaded: Loaded = self.client.parse(&self.route, &reply)?;
        RemoteSigner::new(&self.client, &self.route, &texts(loaded.config), loaded.remote_signing_config)
    }
}

#[async_trait]
impl Vendor for Reload {
    async fn credentials(&self) -> Result<Vec<StorageCredential>> {
        let reply = self.reply().await?;
        Ok(self.client.parse::<Loaded>(&self.route, &reply)?.credentials())
    }
}

/// Loads the table again when its signer refuses, as the address of Nessie's lasts for only three hours.
struct RenewedSigner {
    current: Mutex<Arc<RemoteSigner>>,
    reload: Reload,
}

#[async_trait]
impl RequestSigner for RenewedSigner {
    async fn sign(&self, request: &mut HttpRequest, region: &str) -> Result<()> {
        let tried = self.current.lock().await.clone();
        let Err(refusal) = tried.sign(request, region).await else { return Ok(()) };
        let mut current = self.current.lock().await;
        if Arc::ptr_eq(&current, &tried) {
            *current = self.reload.signer().await.ok().flatten().ok_or(refusal)?.into();
        }
        let renewed = current.clone();
        drop(current);
        renewed.sign(request, region).await
    }
}

pub(super) fn creation(
    name: &TableName,
    definition: &Definition,
    location: Option<String>,
    stage_create: bool,
) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    #[serde(rename_all = "kebab-case")]
    struct Creation<'a> {
        name: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        location: Option<String>,
        schema: &'a RawValue,
        partition_spec: Value,
        write_order: Value,
        stage_create: bool,
        properties: BTreeMap<String, String>,
    }
    let schema = definition.schema.to_json(0);
    let order = &definition.sort_order;
    let mut properties = definition.properties.clone();
    properties.insert("format-version".into(), definition.format_version.to_string());
    to_json(&Creation {
        name: &name.name,
        location,
        schema: serde_json::from_slice(&schema).map_err(unwritable)?,
        partition_spec: json!({"spec-id": 0, "fields": definition.partitioning}),
        write_order: json!({"order-id": i32::from(!order.is_empty()), "fields": order}),
        stage_create,
        properties,
    })
}

/// A `CommitTableRequest`.
#[derive(Serialize)]
pub(super) struct Change<'a> {
    identifier: Value,
    requirements: &'a [TableRequirement],
    updates: Vec<CountedUpdate<'a>>,
}

#[derive(Serialize)]
struct CountedUpdate<'a> {
    #[serde(flatten)]
    update: &'a Update,
    /// Deprecated, but older servers fail without it, or take the schema's highest ID for the table's.
    #[serde(rename = "last-column-id", skip_serializing_if = "Option::is_none")]
    last_column_id: Option<i32>,
}

impl<'a> Change<'a> {
    pub fn new(base: &Table, commit: &'a Commit) -> Result<Self> {
        let mut highest = base.metadata.definition().history.last_column_id;
        let mut updates = vec![];
        for update in &commit.updates {
            let mut last_column_id = None;
            if let Update::AddSchema { schema } = update {
                highest = schema.schema()?.fields().map(|field| field.id).fold(highest, i32::max);
                last_column_id = Some(highest);
            }
            updates.push(CountedUpdate { update, last_column_id });
        }
        let identifier = json!({"namespace": base.name.namespace, "name": base.name.name});
        Ok(Self { identifier, requirements: &commit.requirements, updates })
    }
}

pub(super) fn to_json(body: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(body).map_err(unwritable)
}

fn unwritable(error: serde_json::Error) -> Error {
    Error::Invalid(format!("Cannot write the request as JSON: {error}"))
}
