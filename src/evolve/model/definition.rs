//! A table's definition: all of it but its data.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    History, LINEAGE, NO_PARTITION_ID, PartitionField, Path, Schema, SortField, SortTerm, Spec, StoredSchema, Term,
    Transform,
};

/// The key that is set like a property, but stored as the table's format.
pub(crate) const FORMAT_VERSION: &str = "format-version";
/// The property that gives field IDs to the columns of imported files.
pub(crate) const NAME_MAPPING: &str = "schema.name-mapping.default";
/// The property that names the master key of an encrypted table.
pub(crate) const ENCRYPTION_KEY: &str = "encryption.key-id";
/// The property that starts each data file's path with a hash, which spreads requests over a store's servers.
pub(crate) const HASHED_PATHS: &str = "write.object-storage.enabled";
/// The prefix of the properties that this crate keeps for itself.
pub(crate) const OWN_PREFIX: &str = "evolve.";

/// The property that tells which applied plan created the table, so that its undo drops no other.
pub(crate) const CREATION: &str = "evolve.creation";

/// The property that tells which statements of a saved plan have led to the table's version, if the plan names another.
pub(crate) const STAND_IN: &str = "evolve.stand-in";

/// The property that an expiry changes before it deletes our uncommitted files, so that no running statement commits them.
pub(crate) const SWEEP: &str = "evolve.sweep";

/// Whether the property is part of a table's version. The lineage changes with the data.
pub(crate) fn is_versioned(key: &str) -> bool {
    ![LINEAGE, STAND_IN, SWEEP].contains(&key)
}

/// A table's format, schema, partitioning, sort order and properties.
///
/// Two definitions are equal when these are, field IDs included.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The format version: 1, 2 or 3.
    pub format_version: u8,
    /// The current schema.
    pub schema: Arc<Schema>,
    /// The current partition spec, with the void fields that format 1 leaves behind.
    pub partitioning: Vec<PartitionField>,
    /// The current sort order; empty if unsorted.
    pub sort_order: Vec<SortField>,
    /// The properties.
    pub properties: BTreeMap<String, String>,
    pub(crate) history: History,
}

impl Definition {
    /// The empty definition that a new table starts from.
    pub(crate) fn blank(format_version: u8) -> Self {
        Self {
            format_version,
            schema: Arc::default(),
            partitioning: vec![],
            sort_order: vec![],
            properties: BTreeMap::new(),
            history: History { last_partition_id: NO_PARTITION_ID, ..History::default() },
        }
    }

    /// This definition with its schema and spec added to its history, as a commit would leave it.
    pub(crate) fn stored(mut self) -> Self {
        let history = &mut self.history;
        history.current_schema_id = history.find_schema(&self.schema).unwrap_or_else(|| {
            let id = history.next_schema_id();
            history.schemas.push(Arc::new(StoredSchema::new(id, self.schema.clone())));
            id
        });
        history.current_spec_id = history.find_spec(&self.partitioning).unwrap_or_else(|| {
            let id = history.next_spec_id();
            history.specs.push(Spec { id, fields: self.partitioning.clone() });
            id
        });
        self
    }

    /// A property as a boolean. As in Java, any word but `true` is false.
    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        self.properties.get(key).map(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    /// The partition fields that still partition.
    pub(crate) fn live_partitioning(&self) -> impl Iterator<Item = &PartitionField> {
        self.partitioning.iter().filter(|field| field.transform != Transform::Void)
    }

    /// A stored transform and source as a statement would spell them.
    pub(crate) fn term(&self, transform: &Transform, source_id: i32) -> Term {
        let source = self.schema.path(source_id).unwrap_or_else(|| Path::new([format!("field {source_id}")]));
        Term { transform: transform.clone(), source }
    }

    pub(crate) fn sort_terms(&self) -> Vec<SortTerm> {
        self.sort_order.iter().map(|field| field.spelled(self.term(&field.transform, field.source_id))).collect()
    }

    /// The paths of the identifier fields.
    pub(crate) fn key(&self) -> Vec<Path> {
        self.schema.identifier_ids.iter().filter_map(|id| self.schema.path(*id)).collect()
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.format_version == other.format_version
            && self.schema == other.schema
            && self.partitioning == other.partitioning
            && self.sort_order == other.sort_order
            && self.properties == other.properties
    }
}
