//! Reading and writing a metadata file.

use std::collections::{BTreeMap, HashSet};
use std::io::{BufWriter, Read, Write};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::entries::{Entries, missing, parse, to_json};
use super::snapshot::{Refs, Snapshots};
use crate::error::{Error, Result};
use crate::evolve::model::{
    Definition, HASHED_PATHS, History, NO_PARTITION_ID, Point, SortField, Spec, StoredSchema, Transform, is_versioned,
    next_id,
};

/// One version of a table's metadata.
#[derive(Clone, Debug)]
pub(crate) struct TableMetadata {
    pub(super) entries: Entries,
    /// The file or URL it came from, for errors.
    pub(super) source: String,
    pub(super) sort_orders: Vec<SortOrder>,
    pub(super) sort_order_id: i32,
    location: String,
    definition: Definition,
    version: OnceLock<String>,
    /// The snapshots that commits which are only planned have taken out since it was loaded.
    pub(super) removed: Arc<HashSet<i64>>,
    pub(super) snapshots: OnceLock<Result<Arc<Snapshots>, String>>,
    pub(super) refs: OnceLock<Result<Arc<Refs>, String>>,
}

/// A stored sort order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SortOrder {
    #[serde(rename = "order-id")]
    pub id: i32,
    pub fields: Vec<SortField>,
}

impl TableMetadata {
    /// Reads the file at `source`. Its name says whether it is compressed.
    pub fn parse(source: &str, file: Bytes) -> Result<Self> {
        let read = || {
            let compressed = source.ends_with(".gz.metadata.json") || source.ends_with(".metadata.json.gz");
            let json = if compressed { gunzip(&file)? } else { file };
            Entries::parse(&json)
        };
        let entries = read().map_err(|message| Error::Damaged { location: source.into(), message })?;
        Self::from_entries(source, entries, &[])
    }

    /// `known` are all its schemas, if the caller has them, which spares parsing them again.
    pub(super) fn from_entries(source: &str, entries: Entries, known: &[Arc<StoredSchema>]) -> Result<Self> {
        if let Ok(Some(version @ 4..)) = entries.get::<u64>("format-version") {
            return Err(Error::Unsupported(format!(
                "{source} has format version {version}. Only versions 1 to 3 are supported."
            )));
        }
        Self::read(source, entries, known).map_err(|message| Error::Damaged { location: source.into(), message })
    }

    fn read(source: &str, entries: Entries, known: &[Arc<StoredSchema>]) -> Result<Self, String> {
        let format_version: u8 = entries.require("format-version")?;
        if format_version == 0 {
            return Err("\"format-version\" is 0".into());
        }
        let optional_in_format_1 = ["table-uuid", "last-sequence-number", "schemas", "partition-specs", "sort-orders"];
        if let Some(key) = optional_in_format_1.iter().find(|key| format_version > 1 && !entries.has(key)) {
            return Err(missing(key));
        }
        let point = Point {
            sequence_number: entries.get("last-sequence-number")?.filter(|_| format_version > 1),
            timestamp_ms: entries.require("last-updated-ms")?,
        };

        let (schemas, current_schema_id) = read_schemas(&entries, known)?;
        let current = schemas.iter().find(|schema| schema.id == current_schema_id);
        let current = current.ok_or_else(|| not_stored("current-schema-id", current_schema_id, "schemas"))?;
        let schema = current.schema().map_err(|error| error.to_string())?.clone();

        let (specs, current_spec_id) = read_specs(&entries)?;
        let spec = specs.iter().find(|spec| spec.id == current_spec_id);
        let partitioning =
            spec.ok_or_else(|| not_stored("default-spec-id", current_spec_id, "partition-specs"))?.fields.clone();

        let mut sort_orders: Vec<SortOrder> = entries.parsed_list("sort-orders")?;
        sort_orders.sort_by_key(|order| order.id);
        let sort_order_id = entries.get("default-sort-order-id")?.unwrap_or(0);
        let sort_order = match sort_orders.iter().find(|order| order.id == sort_order_id) {
            Some(order) => order.fields.clone(),
            None if sort_order_id == 0 => vec![],
            None => return Err(not_stored("default-sort-order-id", sort_order_id, "sort-orders")),
        };

        let last_column_id = entries.require("last-column-id")?;
        // A counter that lags would hand out an ID twice, and so show one column's data under another.
        if let Some(field) = schema.fields().find(|field| field.id > last_column_id) {
            return Err(format!("\"last-column-id\" is {last_column_id}, but {} has the ID {}", field.name, field.id));
        }
        let partition_ids = specs.iter().flat_map(|spec| &spec.fields).map(|field| field.field_id);
        let last_partition_id = match entries.get("last-partition-id")? {
            Some(id) => id,
            None if format_version == 1 => partition_ids.max().unwrap_or(NO_PARTITION_ID),
            None => return Err(missing("last-partition-id")),
        };
        let history = History {
            table_uuid: entries.get("table-uuid")?,
            point,
            last_column_id,
            last_partition_id,
            current_schema_id,
            current_spec_id,
            schemas,
            specs,
        };
        let properties: BTreeMap<String, String> = entries.get("properties")?.unwrap_or_default();
        Ok(Self {
            source: source.into(),
            location: entries.require("location")?,
            definition: Definition { format_version, schema, partitioning, sort_order, properties, history },
            sort_orders,
            sort_order_id,
            entries,
            version: OnceLock::new(),
            removed: Arc::default(),
            snapshots: OnceLock::new(),
            refs: OnceLock::new(),
        })
    }

    /// The metadata without the properties that a server has added to its reply, and that are not the table's.
    pub fn without_properties(mut self, is_added: impl Fn(&str) -> bool) -> Self {
        if self.definition.properties.extract_if(.., |key, _| is_added(key)).count() > 0 {
            self.entries.set("properties", &self.definition.properties);
        }
        self
    }

    /// The table's UUID, which only very old tables of format 1 lack.
    pub fn uuid(&self) -> Option<&str> {
        self.definition.history.table_uuid.as_deref()
    }

    /// The table's stored location, without a trailing slash.
    pub fn location(&self) -> &str {
        self.location.trim_end_matches('/')
    }

    /// Where new metadata files and manifests go.
    pub fn metadata_folder(&self) -> String {
        self.folder(&self.definition, &["write.metadata.path"], "metadata")
    }

    /// Where new data files go.
    pub fn data_folder(&self) -> String {
        self.data_folder_under(&self.definition)
    }

    /// Where the data files go that are written under `definition`, which a commit is yet to make the table's.
    pub fn data_folder_under(&self, definition: &Definition) -> String {
        let keys: &[&str] = if definition.flag(HASHED_PATHS) == Some(true) {
            &["write.data.path", "write.object-storage.path", "write.folder-storage.path"]
        } else {
            &["write.data.path", "write.folder-storage.path"]
        };
        self.folder(definition, keys, "data")
    }

    /// The text in the name of every data file and manifest that we write for this table. It proves that an orphan is
    /// ours to delete, also in a folder that tables share.
    pub fn own_mark(&self) -> String {
        hex::encode(&Sha256::digest(self.uuid().unwrap_or(self.location()).to_lowercase())[..6])
    }

    /// A random UUID whose last part is the mark. Some stores take a manifest only under a name that Java would give it.
    pub fn new_marked_uuid(&self) -> String {
        let (uuid, mark) = (uuid::Uuid::new_v4().to_string(), self.own_mark());
        format!("{}{mark}", &uuid[..uuid.len() - mark.len()])
    }

    /// A name for a new file, which sorts by time.
    pub fn new_file_name(&self, ending: &str) -> String {
        format!("{}-{}{ending}", self.own_mark(), uuid::Uuid::now_v7())
    }

    fn folder(&self, definition: &Definition, keys: &[&str], default: &str) -> String {
        match keys.iter().find_map(|key| definition.properties.get(*key)) {
            Some(folder) => folder.trim_end_matches('/').into(),
            None => format!("{}/{default}", self.location()),
        }
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// The ID of the current sort order.
    pub fn sort_order_id(&self) -> i32 {
        self.sort_order_id
    }

    /// The ID that this sort order has, or would get.
    pub fn id_of_order(&self, fields: &[SortField]) -> i32 {
        match self.sort_orders.iter().find(|order| order.fields == fields) {
            _ if self.definition.sort_order == fields => self.sort_order_id,
            Some(stored) => stored.id,
            // Order 0 is reserved for "unsorted".
            None if fields.is_empty() => 0,
            None => next_id(self.sort_orders.iter().map(|order| order.id)).max(1),
        }
    }

    /// Every stored sort order.
    pub fn sort_orders(&self) -> &[SortOrder] {
        &self.sort_orders
    }

    /// A table property, if it is set and parses.
    pub fn property<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.definition.properties.get(key)?.trim().to_lowercase().parse().ok()
    }

    /// A top-level value other than the schemas, specs, sort orders, snapshots and logs.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.entries.get(key).map_err(|fault| self.damaged(fault))
    }

    pub fn has_removed(&self, snapshot_id: i64) -> bool {
        self.removed.contains(&snapshot_id)
    }

    /// The earlier metadata files that the log lists, oldest first.
    pub fn previous_files(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Logged {
            #[serde(rename = "metadata-file")]
            file: String,
        }
        let log: Vec<Logged> = self.entries.parsed_list("metadata-log").map_err(|fault| self.damaged(fault))?;
        Ok(log.into_iter().map(|entry| entry.file).collect())
    }

    /// The fingerprint of the table's UUID and definition. Users store it, so its inputs never change.
    pub fn version(&self) -> String {
        self.version.get_or_init(|| self.fingerprint()).clone()
    }

    fn fingerprint(&self) -> String {
        let Definition { format_version, schema, partitioning, sort_order, properties, .. } = &self.definition;
        let properties: BTreeMap<_, _> = properties.iter().filter(|(key, _)| is_versioned(key)).collect();
        let rest = to_json((self.uuid().map(str::to_lowercase), format_version, partitioning, sort_order, properties));
        let mut hash = Sha256::new();
        schema.write_json(0, &mut BufWriter::new(&mut hash));
        hex::encode(&hash.chain_update(rest).finalize()[..8])
    }

    /// This version's JSON, in parts, which spare a copy of a long history.
    pub fn to_json(&self) -> Vec<Bytes> {
        self.entries.to_json()
    }

    /// How the name of the file that stores this version ends.
    pub fn file_suffix(&self) -> &'static str {
        if self.is_compressed() { ".gz.metadata.json" } else { ".metadata.json" }
    }

    /// The contents of the file that stores this version.
    pub fn to_file(&self) -> Bytes {
        self.encode(self.to_json()).concat().into()
    }

    /// `json`, compressed if this version's properties say so.
    pub fn encode(&self, json: Vec<Bytes>) -> Vec<Bytes> {
        if !self.is_compressed() {
            return json;
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        let written = json.iter().try_for_each(|part| encoder.write_all(part));
        vec![written.and_then(|()| encoder.finish()).expect("memory takes any write").into()]
    }

    fn is_compressed(&self) -> bool {
        self.property::<String>("write.metadata.compression-codec").is_some_and(|codec| codec == "gzip")
    }

    pub(super) fn damaged(&self, message: String) -> Error {
        Error::Damaged { location: self.source.clone(), message }
    }
}

fn gunzip(file: &[u8]) -> Result<Bytes, String> {
    let mut json = Vec::new();
    MultiGzDecoder::new(file).read_to_end(&mut json).map_err(|error| format!("it is not valid gzip: {error}"))?;
    Ok(json.into())
}

fn not_stored(key: &str, id: i32, list: &str) -> String {
    format!("\"{key}\" is {id}, which is not among its \"{list}\"")
}

fn schema_id(json: &[u8]) -> Result<i32, String> {
    #[derive(Deserialize)]
    struct Head {
        #[serde(rename = "schema-id", default)]
        id: i32,
    }
    // Java's files and ours begin so, which spares a pass over every field of every schema.
    let digits =
        json.strip_prefix(br#"{"type":"struct","schema-id":"#).and_then(|rest| rest.split(|c| *c == b',').next());
    let quick = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
    quick.map_or_else(|| Ok(parse::<Head>("schemas", json)?.id), Ok)
}

/// The schemas by ascending ID, which is the order of their addition, and the current ID. Writers list them in any
/// order.
fn read_schemas(entries: &Entries, known: &[Arc<StoredSchema>]) -> Result<(Vec<Arc<StoredSchema>>, i32), String> {
    let store = |json: Bytes| Ok(Arc::new(StoredSchema::from_json(schema_id(&json)?, json)));
    let mut schemas = match (known, entries.has("schemas")) {
        ([], true) => entries.list("schemas").map(store).collect::<Result<_, String>>()?,
        ([], false) => vec![store(entries.raw("schema").ok_or_else(|| missing("schema"))?.clone())?],
        _ => known.to_vec(),
    };
    schemas.sort_by_key(|schema| schema.id);
    let current = if entries.has("schemas") { entries.require("current-schema-id")? } else { schemas[0].id };
    Ok((schemas, current))
}

/// The partition specs by ascending ID, and the default ID.
fn read_specs(entries: &Entries) -> Result<(Vec<Spec>, i32), String> {
    let (stored, current) = if entries.has("partition-specs") {
        (entries.parsed_list("partition-specs")?, entries.require("default-spec-id")?)
    } else {
        (vec![json!({"spec-id": 0, "fields": entries.require::<Value>("partition-spec")?})], 0)
    };
    let mut specs = stored.iter().map(read_spec).collect::<Result<Vec<_>, _>>()?;
    specs.sort_by_key(|spec| spec.id);
    Ok((specs, current))
}

fn read_spec(json: &Value) -> Result<Spec, String> {
    let mut spec = Spec::deserialize(json).map_err(|error| format!("\"partition-specs\" is not valid: {error}"))?;
    for (position, field) in spec.fields.iter_mut().enumerate() {
        // The parsed field cannot tell, as Paimon numbers columns from 0.
        if json["fields"][position]["source-id"].is_null() && !matches!(field.transform, Transform::Other(_)) {
            return Err(format!("partition field {} has no \"source-id\"", field.name));
        }
        // Early writers of format 1 numbered the fields by position only.
        if field.field_id == 0 {
            field.field_id = NO_PARTITION_ID + 1 + position as i32;
        }
    }
    Ok(spec)
}
