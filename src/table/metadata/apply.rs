//! Making a table's first version, and its next.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::commit::LAST_ADDED;
use super::entries::{Entries, to_json};
use super::table_metadata::SortOrder;
use super::{Commit, TableMetadata, Update};
use crate::error::Result;
use crate::evolve::model::{Definition, NO_PARTITION_ID, Spec, StoredSchema};

impl TableMetadata {
    /// The first version of a new table.
    pub fn create(definition: &Definition, location: &str) -> Result<Self> {
        let Definition { format_version, schema, partitioning, sort_order, properties, .. } = definition;
        let stored = Arc::new(StoredSchema::new(0, schema.clone()));
        let order = SortOrder { id: (!sort_order.is_empty()).into(), fields: sort_order.clone() };
        let mut entries = Entries::default();
        entries.set("format-version", format_version);
        entries.set("table-uuid", uuid::Uuid::new_v4().to_string());
        entries.set("location", location);
        entries.set("last-updated-ms", now());
        entries.set("last-column-id", schema.fields().map(|field| field.id).max().unwrap_or(0));
        entries.set("current-schema-id", 0);
        entries.push("schemas", stored.json().clone());
        entries.set("default-spec-id", 0);
        entries.push("partition-specs", to_json(Spec { id: 0, fields: partitioning.clone() }));
        entries
            .set("last-partition-id", partitioning.iter().map(|field| field.field_id).max().unwrap_or(NO_PARTITION_ID));
        entries.set("default-sort-order-id", order.id);
        entries.push("sort-orders", to_json(order));
        entries.set("properties", properties);
        entries.set("refs", json!({}));
        for log in ["snapshots", "snapshot-log", "metadata-log"] {
            entries.set_list(log, []);
        }
        add_keys_of_format(&mut entries, *format_version);
        Ok(Self::from_entries(location, entries, &[stored])?.with_format_1_copies())
    }

    /// The version that follows this one, which is stored at `stored_at` unless that is empty. Requirements are not
    /// checked: the commit must have been made against this version.
    pub fn apply(&self, commit: &Commit, stored_at: &str) -> Result<Self> {
        let mut next = Next::new(self).map_err(|fault| self.damaged(fault))?;
        commit.updates.iter().try_for_each(|update| next.apply(update)).map_err(|fault| self.damaged(fault))?;
        if let Some(refs) = next.refs {
            next.entries.set("refs", refs);
        }
        next.entries.set("last-updated-ms", next.now);
        let mut metadata = Self::from_entries(&self.source, next.entries, &next.schemas)?.with_format_1_copies();
        let removed = commit.updates.iter().flat_map(|update| match update {
            Update::RemoveSnapshots { snapshot_ids } => &snapshot_ids[..],
            _ => &[],
        });
        metadata.removed = Arc::new(self.removed.iter().chain(removed).copied().collect());

        let kept = metadata.property("write.metadata.previous-versions-max").unwrap_or(100i64).max(1) as usize;
        let newest = to_json(json!({"timestamp-ms": next.previous_update, "metadata-file": stored_at}));
        let older = self.entries.list("metadata-log").tail(kept - 1);
        metadata.entries.set_list("metadata-log", older.chain((!stored_at.is_empty()).then_some(newest)));
        Ok(metadata)
    }

    /// Format 1 repeats the current schema and spec for its oldest readers. Later formats must not.
    fn with_format_1_copies(mut self) -> Self {
        let Definition { format_version, partitioning, history, .. } = self.definition();
        let current = history.schemas.iter().find(|schema| schema.id == history.current_schema_id);
        if let (1, Some(schema)) = (format_version, current) {
            let schema = schema.json().clone();
            let spec = to_json(partitioning);
            self.entries.set_raw("schema", schema);
            self.entries.set_raw("partition-spec", spec);
        } else {
            self.entries.remove("schema");
            self.entries.remove("partition-spec");
        }
        self
    }
}

fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

fn add_keys_of_format(entries: &mut Entries, format_version: u8) {
    for (since, key, first) in [
        (2, "table-uuid", json!(uuid::Uuid::new_v4().to_string())),
        (2, "last-sequence-number", json!(0)),
        (3, "next-row-id", json!(0)),
    ] {
        if format_version >= since && !entries.has(key) {
            entries.set(key, first);
        }
    }
}

/// A version under construction.
struct Next {
    entries: Entries,
    schemas: Vec<Arc<StoredSchema>>,
    previous_update: i64,
    now: i64,
    /// The ID of the schema, spec or sort order that was added last.
    last_added: i32,
    /// The branches and tags, once an update has changed one. A rewrite changes every branch.
    refs: Option<IndexMap<String, Value>>,
}

impl Next {
    fn new(base: &TableMetadata) -> Result<Self, String> {
        let history = &base.definition().history;
        let mut entries = base.entries.clone();
        // Format 1 may lack all of these, and its first specs had no field IDs.
        if base.definition().format_version == 1 {
            if !entries.has("schemas") {
                entries.set_list("schemas", history.schemas.iter().filter_map(|stored| numbered(stored)));
            }
            if !entries.has("partition-specs") || !entries.has("last-partition-id") {
                entries.set_list("partition-specs", history.specs.iter().map(to_json));
            }
            if !entries.has("sort-orders") {
                entries.push("sort-orders", to_json(SortOrder { id: 0, fields: vec![] }));
            }
            entries.set("current-schema-id", history.current_schema_id);
            entries.set("default-spec-id", history.current_spec_id);
            entries.set("last-partition-id", history.last_partition_id);
            entries.set("default-sort-order-id", base.sort_order_id);
        }
        let previous_update: i64 = entries.require("last-updated-ms")?;
        // Java refuses a file whose times run backwards, as they would if another writer's clock is ahead.
        let now = now().max(previous_update);
        Ok(Self { entries, schemas: history.schemas.clone(), previous_update, now, last_added: LAST_ADDED, refs: None })
    }

    fn apply(&mut self, update: &Update) -> Result<(), String> {
        match update {
            Update::AssignUuid { uuid } => self.entries.set("table-uuid", uuid),
            Update::SetLocation { location } => self.entries.set("location", location),
            Update::UpgradeFormatVersion { format_version } => {
                self.entries.set("format-version", format_version);
                add_keys_of_format(&mut self.entries, *format_version);
            }
            Update::AddSchema { schema } => {
                let fields = schema.schema().map_err(|error| error.to_string())?.fields();
                self.raise("last-column-id", fields.map(|field| field.id.into()).max())?;
                self.add("schemas", schema.id, schema.json().clone());
                self.schemas.push(schema.clone());
            }
            Update::AddSpec { spec } => {
                self.raise("last-partition-id", spec.fields.iter().map(|field| field.field_id.into()).max())?;
                self.add("partition-specs", spec.id, to_json(spec));
            }
            Update::AddSortOrder { sort_order } => self.add("sort-orders", sort_order.id, to_json(sort_order)),
            Update::SetCurrentSchema { schema_id } => self.choose("current-schema-id", *schema_id),
            Update::SetDefaultSpec { spec_id } => self.choose("default-spec-id", *spec_id),
            Update::SetDefaultSortOrder { sort_order_id } => self.choose("default-sort-order-id", *sort_order_id),
            Update::RemoveProperties { removals } => {
                self.edit_properties(|properties| properties.retain(|key, _| !removals.contains(key)))?;
            }
            Update::SetProperties { updates } => {
                let updates = updates.iter().map(|(key, value)| (key.clone(), json!(value)));
                self.edit_properties(|properties| properties.extend(updates))?;
            }
            Update::AddSnapshot { snapshot } => self.add_snapshot(snapshot)?,
            Update::RemoveSnapshots { snapshot_ids } => {
                self.remove_snapshots(&snapshot_ids.iter().copied().collect())?
            }
            Update::RemoveSnapshotRef { ref_name } => drop(self.refs()?.shift_remove(ref_name)),
            Update::SetSnapshotRef { ref_name, reference } => {
                self.refs()?.insert(ref_name.clone(), json!(reference));
                if ref_name == "main" {
                    let head = reference.get("snapshot-id");
                    self.entries.set("current-snapshot-id", head);
                    self.entries.push("snapshot-log", to_json(json!({"timestamp-ms": self.now, "snapshot-id": head})));
                }
            }
        }
        Ok(())
    }

    fn add_snapshot(&mut self, snapshot: &Value) -> Result<(), String> {
        if self.entries.has("last-sequence-number") {
            self.raise("last-sequence-number", snapshot["sequence-number"].as_i64())?;
        }
        if let (Some(first), Some(added)) = (snapshot["first-row-id"].as_i64(), snapshot["added-rows"].as_i64()) {
            self.raise("next-row-id", Some(first + added))?;
        }
        // Time travel finds a snapshot by its log entry, so the two times should be one.
        self.now = snapshot["timestamp-ms"].as_i64().unwrap_or(self.now).max(self.previous_update);
        self.entries.push("snapshots", to_json(snapshot));
        Ok(())
    }

    fn remove_snapshots(&mut self, ids: &HashSet<i64>) -> Result<(), String> {
        #[derive(Deserialize)]
        struct OfSnapshot {
            #[serde(rename = "snapshot-id")]
            id: i64,
        }
        let is_removed = |json: &[u8]| serde_json::from_slice::<OfSnapshot>(json).is_ok_and(|it| ids.contains(&it.id));
        let kept: Vec<_> = self.entries.list("snapshots").filter(|json| !is_removed(json)).collect();
        self.entries.set_list("snapshots", kept);
        // The log must have no gap, or time travel into it would find a snapshot that was not current then.
        let log: Vec<_> = self.entries.list("snapshot-log").rev().take_while(|json| !is_removed(json)).collect();
        self.entries.set_list("snapshot-log", log.into_iter().rev());
        for key in ["statistics", "partition-statistics"] {
            if let Some(mut files) = self.entries.get::<Vec<Value>>(key)? {
                files.retain(|file| !file["snapshot-id"].as_i64().is_some_and(|id| ids.contains(&id)));
                self.entries.set(key, files);
            }
        }
        Ok(())
    }

    fn add(&mut self, list: &str, id: i32, json: bytes::Bytes) {
        self.entries.push(list, json);
        self.last_added = id;
    }

    fn choose(&mut self, key: &str, id: i32) {
        self.entries.set(key, if id == LAST_ADDED { self.last_added } else { id });
    }

    /// Counters never fall.
    fn raise(&mut self, counter: &str, to: Option<i64>) -> Result<(), String> {
        let value = self.entries.get(counter)?.max(to);
        self.entries.set(counter, value);
        Ok(())
    }

    fn edit_properties(&mut self, edit: impl FnOnce(&mut IndexMap<String, Value>)) -> Result<(), String> {
        let mut properties = self.entries.get("properties")?.unwrap_or_default();
        edit(&mut properties);
        self.entries.set("properties", properties);
        Ok(())
    }

    fn refs(&mut self) -> Result<&mut IndexMap<String, Value>, String> {
        if self.refs.is_none() {
            self.refs = self.entries.get("refs")?;
        }
        Ok(self.refs.get_or_insert_default())
    }
}

/// The lone schema of an early table, which has no `schema-id` of its own.
fn numbered(stored: &StoredSchema) -> Option<bytes::Bytes> {
    Some(stored.schema().ok()?.to_json(stored.id).into())
}
