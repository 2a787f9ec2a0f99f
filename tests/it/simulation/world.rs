//! The servers of one schedule.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use bytes::Bytes;
use iceberg::spec::{SchemaRef, Snapshot, TableMetadata};
use rand::Rng;
use serde_json::{Value, json};
use sqlx::{Connection, SqliteConnection};

use super::metastore::{self, Metastore};
use super::requests::{is_for_catalog, stage_create, subject, updates};
use super::setup::{CatalogKind, WAREHOUSE};
use super::statements::MIGRATIONS;
use crate::catalogs::fake::catalog::{Catalog, Staging};
use crate::catalogs::fake::glue::{Glue, operation};
use crate::catalogs::fake::store::Store;
use crate::catalogs::fake::{Request, Response, shuffle_lists};
use crate::catalogs::recording::record_own;

#[derive(Clone)]
pub struct World {
    pub catalog: CatalogKind,
    store: Store,
    pub rest: Catalog,
    glue: Glue,
    pub metastore: Metastore,
    /// The file of the SQL catalog's database, as it starts.
    pub database: Vec<u8>,
    /// The schema of each snapshot, by its ID and its manifest list. Attempts at one commit share the ID.
    snapshot_schemas: HashMap<(i64, String), SchemaRef>,
    /// Whether a writer has asked the REST server for a table without rows.
    pub has_created_empty: bool,
    /// The snapshots of the commits whose schema or spec the REST server gave another ID than they stated.
    pub reassigned_snapshots: HashSet<i64>,
    /// The snapshots that have ever had a child.
    pub parent_snapshots: HashSet<i64>,
}

impl World {
    pub fn new(catalog: CatalogKind) -> Self {
        let mut store = Store::default();
        for (version, up) in MIGRATIONS {
            let text = format!("-- migrate:up\n{up};\n-- migrate:down\n");
            store.put(format!("bucket/migrations/{version}.sql"), text.into());
        }
        Self {
            catalog,
            store,
            rest: Catalog::new(WAREHOUSE),
            glue: Glue::default(),
            metastore: Metastore::new(catalog),
            database: vec![],
            snapshot_schemas: HashMap::new(),
            has_created_empty: false,
            reassigned_snapshots: HashSet::new(),
            parent_snapshots: HashSet::new(),
        }
    }

    /// Draws the ways in which real servers differ, and describes them.
    pub fn vary(&mut self, random: &mut impl Rng) -> String {
        self.has_created_empty = false;
        let list_order = random.random();
        if self.catalog == CatalogKind::Rest {
            let has_keys = random.random_bool(0.25);
            let rest = &mut self.rest;
            rest.config["idempotency-key-lifetime"] = json!(has_keys.then_some("PT30M"));
            rest.staging = if random.random_bool(0.25) { Staging::Refused } else { Staging::Honoured };
            rest.shows_head_only = random.random_bool(0.25);
            rest.order = list_order;
            return format!("keys: {has_keys}, staging: {:?}, head only: {}", rest.staging, rest.shows_head_only);
        }
        for (_, bytes) in self.store.objects.iter_mut().filter(|(key, _)| key.ends_with(".metadata.json")) {
            let mut metadata = serde_json::from_slice(bytes).unwrap();
            shuffle_lists(&mut metadata, list_order);
            *bytes = metadata.to_string().into();
        }
        String::new()
    }

    pub fn answer(&mut self, request: &Request) -> Response {
        if !is_for_catalog(request) {
            if request.method() == "PUT" && subject(request).ends_with(".metadata.json") {
                self.note_snapshots(request.body());
            }
            return self.store.answer(request);
        }
        if operation(request).is_some() {
            return self.glue.answer(request);
        }
        if metastore::method(request).is_some() {
            return self.metastore.answer(request);
        }
        record_own(request);
        self.has_created_empty |= stage_create(request) == Some(false);
        let response = self.rest.answer(request);
        if !self.rest.written.is_empty() && subject(request).ends_with("/tables/t") {
            self.note_reassigned_ids(&updates(request));
        }
        self.store_metadata();
        response
    }

    /// Compares the IDs that a commit states with those that it has just been given.
    fn note_reassigned_ids(&mut self, updates: &[Value]) {
        let table = self.rest.metadata("db", "t");
        let is_reassigned = |update: &Value| match update["action"].as_str().unwrap() {
            "add-schema" => update["schema"]["schema-id"] != table.current_schema_id(),
            "add-spec" => update["spec"]["spec-id"] != table.default_partition_spec_id(),
            _ => false,
        };
        if updates.iter().any(is_reassigned) {
            self.reassigned_snapshots
                .extend(updates.iter().filter_map(|update| update["snapshot"]["snapshot-id"].as_i64()));
        }
    }

    /// Puts the files that the REST server has written into the store.
    pub fn store_metadata(&mut self) {
        for (location, bytes) in std::mem::take(&mut self.rest.written) {
            self.note_snapshots(&bytes);
            self.write(&location, bytes);
        }
    }

    fn note_snapshots(&mut self, metadata_file: &[u8]) {
        let table = parse_metadata(metadata_file);
        for snapshot in table.snapshots() {
            self.parent_snapshots.extend(snapshot.parent_snapshot_id());
            self.snapshot_schemas
                .entry((snapshot.snapshot_id(), snapshot.manifest_list().into()))
                .or_insert_with(|| table.current_schema().clone());
        }
    }

    /// The field ID of `q`, if a REST server has the table.
    pub fn field_id_of_q(&self) -> Option<i32> {
        (self.catalog == CatalogKind::Rest)
            .then(|| self.rest.metadata("db", "t").current_schema().field_id_by_name("q"))?
    }

    /// The schema that a snapshot was written for: the current one of the first metadata file that had it.
    pub fn schema_of(&self, snapshot: &Snapshot) -> &SchemaRef {
        &self.snapshot_schemas[&(snapshot.snapshot_id(), snapshot.manifest_list().into())]
    }

    pub fn read(&self, location: &str) -> Option<&Bytes> {
        self.store.objects.get(location.trim_start_matches("s3://"))
    }

    pub fn write(&mut self, location: &str, bytes: Bytes) {
        self.store.put(location.trim_start_matches("s3://").into(), bytes);
    }

    /// The current metadata of `db.t`, found and parsed without the code under test.
    pub async fn metadata(&self, database: &Path) -> TableMetadata {
        let location: String = match self.catalog {
            CatalogKind::Rest => return self.rest.metadata("db", "t").clone(),
            CatalogKind::Filesystem => {
                let version =
                    |key: &String| key.strip_prefix("bucket/db/t/metadata/v")?.split('.').next()?.parse::<u32>().ok();
                let last = self.store.objects.keys().filter_map(version).max().unwrap();
                format!("{WAREHOUSE}/db/t/metadata/v{last}.metadata.json")
            }
            CatalogKind::Sql => {
                let mut connection =
                    SqliteConnection::connect(&format!("sqlite:///{}", database.display())).await.unwrap();
                let query = sqlx::query_scalar("SELECT metadata_location FROM iceberg_tables WHERE table_name = 't'");
                query.fetch_one(&mut connection).await.unwrap()
            }
            CatalogKind::Glue => {
                self.glue.tables[&("db".into(), "t".into())]["Parameters"]["metadata_location"].as_str().unwrap().into()
            }
            CatalogKind::Hive | CatalogKind::OldHive => {
                self.metastore.hive.tables["t"].parameters.as_ref().unwrap()["metadata_location"].to_string()
            }
        };
        parse_metadata(self.read(&location).expect("the current metadata file exists"))
    }
}

fn parse_metadata(file: &[u8]) -> TableMetadata {
    let mut metadata: Value = serde_json::from_slice(file).unwrap();
    // A snapshot from format 1 has no sequence number, which the `iceberg` crate requires in format 3.
    for snapshot in metadata.get_mut("snapshots").and_then(Value::as_array_mut).into_iter().flatten() {
        snapshot.as_object_mut().unwrap().entry("sequence-number").or_insert(json!(0));
    }
    serde_json::from_value(metadata).unwrap()
}
