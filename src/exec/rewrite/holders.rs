//! The snapshots and tags from which a purged field can still be read.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

use crate::error::Result;
use crate::table::metadata::TableMetadata;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Snapshot {
    snapshot_id: i64,
    timestamp_ms: i64,
    schema_id: Option<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Ref {
    snapshot_id: i64,
    #[serde(rename = "type")]
    kind: String,
}

/// The numbers of such snapshots and of such tags. It counts from the first snapshot whose schema had a purged field,
/// since files keep what is dropped later.
pub(super) fn count(table: &TableMetadata, is_purged: impl Fn(i32) -> bool) -> Result<(u64, u64)> {
    let mut without = HashSet::new();
    for stored in &table.definition().history.schemas {
        if !stored.schema()?.fields().any(|field| is_purged(field.id)) {
            without.insert(stored.id);
        }
    }
    let snapshots: Vec<Snapshot> =
        table.snapshots_json().filter_map(|json| serde_json::from_slice(&json).ok()).collect();
    let with_field = snapshots.iter().filter(|snapshot| snapshot.schema_id.is_none_or(|id| !without.contains(&id)));
    let since = with_field.map(|snapshot| snapshot.timestamp_ms).min().unwrap_or(i64::MIN);
    let holders: HashSet<_> = snapshots.iter().filter(|it| it.timestamp_ms >= since).map(|it| it.snapshot_id).collect();
    let refs: BTreeMap<String, Ref> = table.get("refs")?.unwrap_or_default();
    let tags = refs.values().filter(|it| it.kind.eq_ignore_ascii_case("tag") && holders.contains(&it.snapshot_id));
    Ok((holders.len() as u64, tags.count() as u64))
}
