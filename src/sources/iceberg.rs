//! Iceberg's own schemas: in memory, as JSON, and inside a metadata file.

use super::FileTarget;
use crate::error::{Error, Result};
use crate::evolve::model::{Schema, Target};
use crate::table::metadata::TableMetadata;

impl Target {
    /// Exactly this schema, with its comments, defaults and identifier fields. Columns match by name,
    /// unless [`Target::by_field_id`] says otherwise.
    pub fn from_iceberg(schema: &iceberg::spec::Schema) -> Result<Self> {
        let json = serde_json::to_string(schema).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(schema_file(&json)?.target)
    }

    /// `BY FIELD ID`: columns match by their IDs, which must be the table's own.
    pub fn by_field_id(self, by_field_id: bool) -> Self {
        Self { by_field_id, ..self }
    }
}

pub(super) fn schema_file(json: &str) -> Result<FileTarget> {
    Ok(file_target(&super::json::parse(json)?, None))
}

/// The current schema of a metadata file. Its layout and properties are no part of a schema.
pub(super) fn metadata_file(json: String) -> Result<FileTarget> {
    let metadata = TableMetadata::parse("It", json.into())?;
    Ok(file_target(&metadata.definition().schema, metadata.uuid()))
}

fn file_target(schema: &Schema, table_uuid: Option<&str>) -> FileTarget {
    let key = schema.identifier_ids.iter().filter_map(|id| schema.path(*id));
    let target = Target::new(schema.columns.clone()).primary_key(key);
    FileTarget { target, table_uuid: table_uuid.map(str::to_owned), has_field_ids: true }
}
