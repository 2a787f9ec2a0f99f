//! The ID counters, schemas and partition specs that a table keeps from its earlier definitions.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{PartitionField, Point, Schema, from_deep_json};
use crate::error::{Error, Result};

/// The ID before a table's first partition field.
pub(crate) const NO_PARTITION_ID: i32 = 999;

/// A table's ID counters, and every schema and partition spec it stores, the current ones included.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// Absent from a table that is yet to be created, and from very old ones.
    pub table_uuid: Option<String>,
    /// How far the table's history has come.
    pub point: Point,
    pub last_column_id: i32,
    pub last_partition_id: i32,
    pub current_schema_id: i32,
    pub current_spec_id: i32,
    /// The schemas, in the order they were added.
    pub schemas: Vec<Arc<StoredSchema>>,
    pub specs: Vec<Spec>,
}

/// A stored partition spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    #[serde(rename = "spec-id")]
    pub id: i32,
    pub fields: Vec<PartitionField>,
}

/// A stored schema. Most statements need none but the current one, so it is parsed on first use.
#[derive(Debug)]
pub(crate) struct StoredSchema {
    pub id: i32,
    json: Bytes,
    parsed: OnceLock<Result<Arc<Schema>, String>>,
}

impl StoredSchema {
    pub fn from_json(id: i32, json: Bytes) -> Self {
        Self { id, json, parsed: OnceLock::new() }
    }

    pub fn new(id: i32, schema: Arc<Schema>) -> Self {
        Self { id, json: schema.to_json(id).into(), parsed: OnceLock::from(Ok(schema)) }
    }

    /// The schema as the metadata file has it.
    pub fn json(&self) -> &Bytes {
        &self.json
    }

    pub fn schema(&self) -> Result<&Arc<Schema>> {
        let parse = || from_deep_json::<Schema>(&self.json).map(Arc::new);
        let parsed = self.parsed.get_or_init(parse).as_ref();
        parsed.map_err(|fault| Error::Invalid(format!("schema {} is not valid: {fault}", self.id)))
    }

    /// Whether a field may have one of these names in any letter case; `false` is certain. Much cheaper than parsing.
    pub fn may_mention(&self, names: &[&str]) -> bool {
        let Ok(json) = str::from_utf8(&self.json) else { return true };
        let json = if json.is_ascii() { json.to_ascii_lowercase() } else { json.to_lowercase() };
        // JSON can spell any character as an escape.
        json.contains('\\') || names.iter().any(|name| json.contains(&format!("\"{}\"", name.to_lowercase())))
    }
}

impl History {
    /// The ID of the stored schema that equals `schema`.
    pub fn find_schema(&self, schema: &Schema) -> Option<i32> {
        if schema.fields().any(|field| field.id > self.last_column_id) {
            return None;
        }
        let is_same = |stored: &&Arc<StoredSchema>| stored.schema().is_ok_and(|stored| **stored == *schema);
        self.schemas.iter().find(is_same).map(|stored| stored.id)
    }

    /// Whether the stored schema with this ID equals `schema`.
    pub fn names(&self, id: i32, schema: &Arc<Schema>) -> bool {
        self.schemas.iter().any(|stored| stored.id == id && stored.schema().is_ok_and(|stored| stored == schema))
    }

    pub fn next_schema_id(&self) -> i32 {
        next_id(self.schemas.iter().map(|stored| stored.id))
    }

    pub fn find_spec(&self, fields: &[PartitionField]) -> Option<i32> {
        self.specs.iter().find(|spec| spec.fields == fields).map(|spec| spec.id)
    }

    pub fn next_spec_id(&self) -> i32 {
        next_id(self.specs.iter().map(|spec| spec.id))
    }
}

/// The ID for a new schema, spec or sort order.
pub(crate) fn next_id(ids: impl Iterator<Item = i32>) -> i32 {
    ids.max().map_or(0, |highest| highest.saturating_add(1))
}
