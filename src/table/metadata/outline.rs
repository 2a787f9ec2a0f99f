//! A metadata file that has a definition and nothing else.

use itertools::Itertools;
use serde_json::json;

use super::TableMetadata;
use super::entries::{Entries, to_json};
use super::table_metadata::SortOrder;
use crate::evolve::model::{Definition, NAME_MAPPING};

impl TableMetadata {
    /// The JSON of this table with `definition` and its earlier schemas and specs, but no snapshot or log.
    pub fn without_data(&self, definition: Definition) -> String {
        let Definition { format_version, schema, sort_order, properties, history, .. } = definition.stored();
        let mut entries = Entries::default();
        entries.set("format-version", format_version);
        entries.set("table-uuid", self.uuid());
        entries.set("location", self.location());
        entries.set("last-sequence-number", 0);
        entries.set("last-updated-ms", 0);
        entries.set("last-column-id", schema.fields().map(|field| field.id).fold(history.last_column_id, i32::max));
        entries.set_list("schemas", history.schemas.iter().map(|stored| stored.json().clone()));
        entries.set("current-schema-id", history.current_schema_id);
        entries.set_list("partition-specs", history.specs.iter().map(to_json));
        entries.set("default-spec-id", history.current_spec_id);
        entries.set("last-partition-id", history.last_partition_id);
        entries.set_list("sort-orders", [to_json(SortOrder { id: self.sort_order_id, fields: sort_order })]);
        entries.set("default-sort-order-id", self.sort_order_id);
        // In format 1, only the time of its snapshot tells which name mapping an imported file was made for.
        if format_version == 1 && properties.contains_key(NAME_MAPPING) {
            let all = self.snapshots().into_iter().flatten();
            let times = all.map(|(id, snapshot)| json!({"snapshot-id": id, "timestamp-ms": snapshot.timestamp_ms}));
            entries.set_list("snapshots", times.map(to_json));
        }
        entries.set("properties", properties);
        entries.to_json().iter().map(|part| String::from_utf8_lossy(part)).join("")
    }
}
