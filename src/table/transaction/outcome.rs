//! Whether a snapshot landed, where the catalog's metadata cannot tell: some show only the head, and snapshots expire.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::error::Result;
use crate::table::catalog::{CommitStatus, Table};
use crate::table::format::{Manifest, manifests};

/// Looks in the manifests of `now` for `snapshot`, which was sent to `branch`. Each entry keeps the ID and the
/// sequence number of the snapshot that added it, and no two snapshots have one number.
pub(super) async fn find_snapshot(now: &Table, branch: &str, snapshot: &Value) -> Result<CommitStatus> {
    let Some(head) = now.metadata.branches()?.get(branch).copied().flatten() else { return Ok(CommitStatus::Unclear) };
    let number = snapshot["sequence-number"].as_i64();
    let judge = |id: i64, its_number: Option<i64>| match snapshot["snapshot-id"] == id {
        true => Some(CommitStatus::Committed),
        false => (number.is_some() && its_number == number).then_some(CommitStatus::Absent),
    };
    let mut listed = manifests(now, &now.metadata.snapshot(head)?).await?;
    if let Some(status) = listed.iter().find_map(|listed| judge(listed.added_snapshot_id, Some(listed.sequence_number)))
    {
        return Ok(status);
    }
    // A later snapshot may have merged the manifests.
    listed.retain(|listed| listed.existing_files_count != Some(0) && listed.sequence_number >= number.unwrap_or(0));
    for listed in listed {
        let files = Manifest::read(now, &listed, &BTreeSet::new()).await?.files;
        if let Some(status) = files.iter().find_map(|file| judge(file.snapshot_id, file.file_sequence_number)) {
            return Ok(status);
        }
    }
    Ok(CommitStatus::Unclear)
}
