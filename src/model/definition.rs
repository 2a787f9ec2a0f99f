//! What a table is, apart from its data.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{History, PartitionField, Path, Schema, SortField, SortTerm, Term, Transform};

/// The property that gives field IDs to the columns of imported files.
pub(crate) const NAME_MAPPING: &str = "schema.name-mapping.default";
/// How the properties that this crate keeps for itself begin.
pub(crate) const OWN_PREFIX: &str = "evolve.";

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
        let spell = |field: &SortField| SortTerm {
            term: self.term(&field.transform, field.source_id),
            descending: field.descending,
            nulls_first: field.nulls_first,
        };
        self.sort_order.iter().map(spell).collect()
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
