//! A REST catalog whose requirements and updates are the `iceberg` crate's, and so not the code under test.
//!
//! As Java's `TableMetadata.Builder` does, it ignores the ID that a new schema or spec states: one that equals a stored
//! one takes that ID, and any other the highest stored ID plus one. `assigned_ids.rs` compares the two servers.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use iceberg::TableUpdate;
use iceberg::spec::{FormatVersion, SortOrder, TableMetadata, TableMetadataBuilder, UnboundPartitionSpec};
use iceberg_catalog_rest::{CommitTableRequest, CreateTableRequest};
use serde_json::{Value, json};

use super::{Request, Response, decode, header, query, reply, shuffle_lists};

/// Small, so that every list takes several pages.
const PAGE: usize = 2;

/// How a server treats `stage-create`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Staging {
    #[default]
    Honoured,
    Refused,
    /// It creates the table at once.
    Ignored,
}

#[derive(Clone, Default)]
pub struct Catalog {
    warehouse: String,
    /// The reply to `/v1/config`. Its prefix is required of every other route.
    pub config: Value,
    /// Further keys of every reply that describes a table.
    pub vended: Value,
    /// The metadata files written since they were last taken, by location.
    pub written: Vec<(String, Bytes)>,
    pub staging: Staging,
    /// Whether it shows only one snapshot, without its parent, and no earlier metadata file, as Nessie does.
    pub shows_head_only: bool,
    /// Decides the order of the lists in the metadata.
    pub order: u64,
    /// The tables that are staged, by UUID.
    staged: HashMap<uuid::Uuid, TableMetadata>,
    namespaces: BTreeSet<String>,
    tables: BTreeMap<(String, String), (String, TableMetadata)>,
    replies: HashMap<String, Response>,
}

pub fn error(status: u16, message: impl ToString) -> Response {
    reply(status, json!({"error": {"message": message.to_string(), "type": "Fake", "code": status}}).to_string())
}

impl Catalog {
    pub fn new(warehouse: &str) -> Self {
        let config = json!({"defaults": {}, "overrides": {"prefix": "lakes/one%3A1"}});
        Self { warehouse: warehouse.into(), config, vended: json!({}), ..Self::default() }
    }

    /// All of a table's metadata, whatever its clients are shown.
    pub fn metadata(&self, namespace: &str, name: &str) -> &TableMetadata {
        &self.tables[&(namespace.to_owned(), name.to_owned())].1
    }

    /// Commits as another engine would.
    pub fn update(&mut self, namespace: &str, name: &str, updates: Value) {
        let request = serde_json::from_value(json!({"requirements": [], "updates": updates})).unwrap();
        let response = self.commit((namespace.into(), name.into()), request);
        assert_eq!(response.status(), 200, "{:?}", response.body());
    }

    /// Commits main's files to the branch `audit`, which takes the next sequence number.
    pub fn commit_to_branch(&mut self, namespace: &str, name: &str) {
        let table = self.metadata(namespace, name);
        let Some(head) = table.current_snapshot() else { return };
        let id = rand::random_range(1..i64::MAX);
        let mut snapshot = json!({
            "snapshot-id": id,
            "parent-snapshot-id": head.snapshot_id(),
            "sequence-number": table.next_sequence_number(),
            "timestamp-ms": table.last_updated_ms(),
            "manifest-list": head.manifest_list(),
            "schema-id": table.current_schema_id(),
            "summary": {"operation": "append"},
        });
        if table.format_version() == FormatVersion::V3 {
            snapshot["first-row-id"] = json!(table.next_row_id());
            snapshot["added-rows"] = json!(0);
        }
        let branch = json!({"action": "set-snapshot-ref", "ref-name": "audit", "type": "branch", "snapshot-id": id});
        self.update(namespace, name, json!([{"action": "add-snapshot", "snapshot": snapshot}, branch]));
    }

    pub fn answer(&mut self, request: &Request) -> Response {
        let Some(key) = header(request, "idempotency-key") else { return self.route(request) };
        if !self.replies.contains_key(key) {
            let response = self.route(request);
            self.replies.insert(key.into(), response);
        }
        self.replies[key].clone()
    }

    fn route(&mut self, request: &Request) -> Response {
        if request.uri().path() == "/v1/config" {
            return reply(200, self.config.to_string());
        }
        if request.uri().path().ends_with("/transactions/commit") {
            return self.commit_all(serde_json::from_slice(request.body()).unwrap());
        }
        let start = format!("/v1/{}/namespaces", self.config["overrides"]["prefix"].as_str().unwrap());
        let Some(rest) = request.uri().path().strip_prefix(&start) else { return error(400, "no such route") };
        let segments: Vec<String> = rest.split('/').skip(1).map(decode).collect();
        if segments.first().is_some_and(|namespace| !self.namespaces.contains(namespace)) {
            return error(404, "no such namespace");
        }
        let key = || (segments[0].clone(), segments[2].clone());
        let tables = || self.tables.keys().filter(|(namespace, _)| *namespace == segments[0]).map(|(_, name)| name);
        let children = |parent: String| {
            let is_child = move |name: &&String| name.rsplit_once('\x1f').unwrap_or_default().0 == parent;
            self.namespaces.iter().filter(is_child).map(|name| json!(name.split('\x1f').collect::<Vec<_>>())).collect()
        };
        match (request.method().as_str(), segments.len()) {
            ("GET", 0) => page(request, "namespaces", children(query(request, "parent").unwrap_or_default())),
            ("POST", 0) => {
                let body: Value = serde_json::from_slice(request.body()).unwrap();
                let levels: Vec<String> = serde_json::from_value(body["namespace"].clone()).unwrap();
                if self.namespaces.insert(levels.join("\x1f")) {
                    reply(200, body.to_string())
                } else {
                    error(409, "exists")
                }
            }
            ("GET", 1) => reply(200, "{}"),
            ("DELETE", 1) if tables().count() + Vec::len(&children(segments[0].clone())) > 0 => error(409, "not empty"),
            ("DELETE", 1) => {
                self.namespaces.remove(&segments[0]);
                reply(204, "")
            }
            ("GET", 2) => {
                let namespace: Vec<_> = segments[0].split('\x1f').collect();
                page(
                    request,
                    "identifiers",
                    tables().map(|name| json!({"namespace": namespace, "name": name})).collect(),
                )
            }
            ("POST", 2) => self.create(&segments[0], serde_json::from_slice(request.body()).unwrap()),
            ("POST", 3) => self.commit(key(), serde_json::from_slice(request.body()).unwrap()),
            (_, 3) if !self.tables.contains_key(&key()) => error(404, "no such table"),
            ("GET", 3) => self.describe(&key()),
            ("DELETE", 3) => {
                self.tables.remove(&key());
                reply(204, "")
            }
            _ => error(400, "no such route"),
        }
    }

    fn create(&mut self, namespace: &str, mut request: CreateTableRequest) -> Response {
        let key = (namespace.to_owned(), request.name);
        if self.tables.contains_key(&key) {
            return error(409, "exists");
        }
        let version = request.properties.remove("format-version");
        let version = version.map_or(FormatVersion::V2, |version| serde_json::from_str(&version).unwrap());
        let location = request.location.unwrap_or_else(|| format!("{}/{}", self.warehouse, uuid::Uuid::new_v4()));
        let spec = request.partition_spec.unwrap_or_default();
        let order = request.write_order.unwrap_or_else(SortOrder::unsorted_order);
        let builder = TableMetadataBuilder::new(request.schema, spec, order, location, version, request.properties);
        match (request.stage_create == Some(true), self.staging) {
            (false, _) | (true, Staging::Ignored) => self.store(key, builder),
            (true, Staging::Refused) => error(400, "stage-create is not supported"),
            (true, Staging::Honoured) => {
                let metadata = builder.and_then(TableMetadataBuilder::build).unwrap().metadata;
                self.staged.insert(metadata.uuid(), metadata.clone());
                self.show(None, &metadata)
            }
        }
    }

    fn commit(&mut self, key: (String, String), request: CommitTableRequest) -> Response {
        let (file, metadata) = self.tables.get(&key).cloned().unzip();
        if let Err(failed) = request.requirements.iter().try_for_each(|each| each.check(metadata.as_ref())) {
            return error(if metadata.is_some() { 409 } else { 404 }, failed.message());
        }
        if metadata.as_ref().is_some_and(|table| chooses_ignored_addition(table, &request.updates)) {
            return error(400, "Cannot set the last added schema or spec: none has been added");
        }
        let staged = || match request.updates.first()? {
            TableUpdate::AssignUuid { uuid } => self.staged.get(uuid).cloned(),
            _ => None,
        };
        let Some(metadata) = metadata.or_else(staged) else { return error(404, "no such table") };
        let builder = metadata.into_builder(file);
        self.store(key, request.updates.into_iter().try_fold(builder, |builder, update| update.apply(builder)))
    }

    fn commit_all(&mut self, mut request: Value) -> Response {
        let mut next = self.clone();
        for change in serde_json::from_value::<Vec<CommitTableRequest>>(request["table-changes"].take()).unwrap() {
            let name = change.identifier.clone().unwrap();
            let response = next.commit((name.namespace.to_url_string(), name.name), change);
            if !response.status().is_success() {
                return response;
            }
        }
        *self = next;
        reply(204, "")
    }

    fn store(&mut self, key: (String, String), builder: iceberg::Result<TableMetadataBuilder>) -> Response {
        let metadata = match builder.and_then(TableMetadataBuilder::build) {
            Ok(built) => built.metadata,
            Err(refusal) => return error(400, refusal),
        };
        let file = format!("{}/metadata/{}.metadata.json", metadata.location(), uuid::Uuid::new_v4());
        self.written.push((file.clone(), to_json(&metadata).to_string().into()));
        self.tables.insert(key.clone(), (file, metadata));
        self.describe(&key)
    }

    fn describe(&self, key: &(String, String)) -> Response {
        let (file, metadata) = &self.tables[key];
        self.show(Some(file), metadata)
    }

    fn show(&self, file: Option<&str>, metadata: &TableMetadata) -> Response {
        let mut body = self.vended.clone();
        let mut shown = to_json(metadata);
        if self.shows_head_only {
            let mut snapshots = shown["snapshots"].as_array().cloned().unwrap_or_default();
            snapshots.retain(|snapshot| snapshot["snapshot-id"] == shown["current-snapshot-id"]);
            snapshots.iter_mut().for_each(|head| _ = head.as_object_mut().unwrap().remove("parent-snapshot-id"));
            shown["snapshots"] = snapshots.into();
            shown["snapshot-log"] = json!([]);
            shown["metadata-log"] = json!([]);
        }
        shuffle_lists(&mut shown, self.order);
        body["metadata-location"] = json!(file);
        body["metadata"] = shown;
        reply(200, body.to_string())
    }
}

/// The metadata with its `refs`, which Java writes in every format, and the `iceberg` crate not in format 1.
fn to_json(metadata: &TableMetadata) -> Value {
    let mut json = json!(metadata);
    if metadata.format_version() == FormatVersion::V1 {
        let upgraded = metadata.clone().into_builder(None).upgrade_format_version(FormatVersion::V2).unwrap();
        json["refs"] = json!(upgraded.build().unwrap().metadata)["refs"].take();
    }
    json
}

/// Whether the updates add a schema or spec that is stored already, and then choose it by -1.
///
/// The `iceberg` crate allows that. Java ignores such an addition, and so has nothing for -1 to stand for.
fn chooses_ignored_addition(table: &TableMetadata, updates: &[TableUpdate]) -> bool {
    // Java compares the fields of specs without their IDs.
    let terms = |spec: &UnboundPartitionSpec| {
        spec.fields().iter().map(|field| (field.source_id, field.transform, field.name.clone())).collect::<Vec<_>>()
    };
    updates.windows(2).any(|pair| match pair {
        [TableUpdate::AddSchema { schema }, TableUpdate::SetCurrentSchema { schema_id: -1 }] => {
            let identifiers: BTreeSet<_> = schema.identifier_field_ids().collect();
            table.schemas_iter().any(|stored| {
                stored.as_struct() == schema.as_struct() && identifiers == stored.identifier_field_ids().collect()
            })
        }
        [TableUpdate::AddSpec { spec }, TableUpdate::SetDefaultSpec { spec_id: -1 }] => {
            table.partition_specs_iter().any(|stored| terms(&(**stored).clone().into()) == terms(spec))
        }
        _ => false,
    })
}

fn page(request: &Request, key: &str, items: Vec<Value>) -> Response {
    let start = query(request, "pageToken").and_then(|token| token.strip_prefix("a+b&")?.parse().ok()).unwrap_or(0);
    let next = (start + PAGE < items.len()).then(|| format!("a+b&{}", start + PAGE));
    reply(200, json!({key: items[start..items.len().min(start + PAGE)], "next-page-token": next}).to_string())
}
