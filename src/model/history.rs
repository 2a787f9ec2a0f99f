//! What a table remembers of its earlier definitions.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{PartitionField, Schema, from_deep_json};
use crate::error::{Error, Result};

/// A table's ID counters, and every schema and partition spec it stores, the current ones included.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub last_column_id: i32,
    pub last_partition_id: i32,
    pub current_schema_id: i32,
    pub current_spec_id: i32,
    /// In the order they were added.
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

    /// False only if no field has this name in any letter case. Much cheaper than parsing.
    pub fn may_mention(&self, name: &str) -> bool {
        let json = String::from_utf8_lossy(&self.json);
        // JSON can spell any character as an escape.
        json.contains('\\') || json.to_lowercase().contains(&format!("\"{}\"", name.to_lowercase()))
    }
}
