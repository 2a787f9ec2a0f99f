//! The metadata tables `t$refs` and `t$history`.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::metadata_tables::columns;
use crate::error::Result;
use crate::evolve::model::{Column, Type};
use crate::table::metadata::TableMetadata;

pub(super) fn ref_columns() -> Vec<Column> {
    columns([
        ("name", Type::String),
        ("type", Type::String),
        ("snapshot_id", Type::Long),
        ("max_reference_age_in_ms", Type::Long),
        ("min_snapshots_to_keep", Type::Int),
        ("max_snapshot_age_in_ms", Type::Long),
    ])
}

pub(super) fn ref_rows(metadata: &TableMetadata) -> Result<Vec<Value>> {
    let rows = metadata.refs()?.into_iter().map(|(name, entry)| {
        json!({
            "name": name,
            "type": entry.kind.to_uppercase(),
            "snapshot_id": entry.snapshot_id,
            "max_reference_age_in_ms": entry.max_ref_age_ms,
            "min_snapshots_to_keep": entry.min_snapshots_to_keep,
            "max_snapshot_age_in_ms": entry.max_snapshot_age_ms,
        })
    });
    Ok(rows.collect())
}

pub(super) fn history_columns() -> Vec<Column> {
    columns([
        ("made_current_at", Type::Timestamptz),
        ("snapshot_id", Type::Long),
        ("parent_id", Type::Long),
        ("is_current_ancestor", Type::Boolean),
    ])
}

pub(super) fn history_rows(metadata: &TableMetadata) -> Result<Vec<Value>> {
    let parents = metadata.snapshot_parents()?;
    let parent = |id: &i64| *parents.get(id)?;
    // A damaged table may have a ring of parents.
    let ancestors = std::iter::successors(metadata.current_snapshot_id()?, parent).take(parents.len());
    let ancestors: HashSet<_> = ancestors.filter(|id| parents.contains_key(id)).collect();
    let rows = metadata.snapshot_log()?.into_iter().map(|entry| {
        json!({
            "made_current_at": entry.timestamp_ms.checked_mul(1000),
            "snapshot_id": entry.snapshot_id,
            "parent_id": parent(&entry.snapshot_id),
            "is_current_ancestor": ancestors.contains(&entry.snapshot_id),
        })
    });
    Ok(rows.collect())
}
