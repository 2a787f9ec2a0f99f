//! Whether a snapshot landed, judged from those that a table lists.
//!
//! Snapshots expire while their rows live on, and some servers show only the head, without its parent. So not finding
//! one proves nothing, unless another has its place in the branch.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::evidence::CommitStatus;
use crate::table::metadata::TableMetadata;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Link {
    snapshot_id: i64,
    parent_snapshot_id: Option<i64>,
    sequence_number: Option<i64>,
    manifest_list: Option<String>,
}

/// The UUID that ends the name of a manifest list. A catalog that gives our snapshot another ID keeps it.
pub(super) fn commit_uuid(manifest_list: &str) -> Option<uuid::Uuid> {
    let stem = manifest_list.strip_suffix(".avro")?;
    stem.get(stem.len().checked_sub(uuid::fmt::Hyphenated::LENGTH)?..)?.parse().ok()
}

/// Looks in `version` for `snapshot`, which was sent to `branch`.
pub(super) fn look_for_snapshot(snapshot: &Value, branch: &str, version: &TableMetadata) -> CommitStatus {
    let (Ok(ours), Ok(heads)) = (Link::deserialize(snapshot), version.branches()) else { return CommitStatus::Unclear };
    let listed = version.snapshots_json().filter_map(|json| serde_json::from_slice::<Link>(&json).ok());
    let mut listed: HashMap<_, _> = listed.map(|link| (link.snapshot_id, link)).collect();
    let uuid = |link: &Link| link.manifest_list.as_deref().and_then(commit_uuid);
    let shows_ours = |link: &Link| {
        [Some(link.snapshot_id), link.parent_snapshot_id].contains(&Some(ours.snapshot_id))
            || uuid(link).is_some_and(|its| Some(its) == uuid(&ours))
    };
    if listed.values().any(shows_ours) {
        return CommitStatus::Committed;
    }
    let mut ancestor = heads.get(branch).copied().flatten();
    if ancestor == ours.parent_snapshot_id {
        return CommitStatus::Absent;
    }
    while let Some(link) = ancestor.and_then(|id| listed.remove(&id)) {
        ancestor = link.parent_snapshot_id;
        let has_our_parent = ancestor.is_some() && ancestor == ours.parent_snapshot_id;
        let has_our_number = link.sequence_number.zip(ours.sequence_number).is_some_and(|(its, our)| its == our);
        if has_our_parent || has_our_number {
            return CommitStatus::Absent;
        }
    }
    CommitStatus::Unclear
}
