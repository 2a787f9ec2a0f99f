//! Whether a snapshot was committed, where the catalog's metadata cannot tell: some show only the head, and snapshots expire.

use std::collections::BTreeSet;

use serde_json::Value;

use super::prepare::Prepared;
use super::{Committer, TableCommit};
use crate::error::Result;
use crate::table::catalog::{CommitStatus, Table};
use crate::table::format::{Manifest, manifests};

/// Whether the table has the snapshot of the attempt that is prepared.
pub(super) fn has_snapshot(table: &TableCommit, now: Option<&Table>) -> bool {
    let snapshot = table.update().and_then(|update| update.prediction.snapshots.first());
    snapshot.zip(now).is_some_and(|(snapshot, now)| now.metadata.snapshot(snapshot.snapshot_id).is_ok())
}

/// Looks for the first snapshot of a commit whose outcome is unknown. It speaks for all the tables in the commit.
pub(super) async fn search_manifests(sent: &[(&Committer<'_>, &Prepared)]) -> Result<CommitStatus> {
    for (committer, prepared) in sent {
        if let Prepared::Update(update) = prepared
            && let Some((branch, snapshot)) = update.commit.first_snapshot()
            && committer.ops.capabilities().keeps_snapshots
            && let Some(now) = committer.ops.load(committer.name).await?
            && update.base.is_same_table(&now)
        {
            return find_snapshot(&now, branch, snapshot).await;
        }
    }
    Ok(CommitStatus::Unclear)
}

/// Looks in the manifests of `now` for `snapshot`, which was sent to `branch`. Each entry keeps the ID and the
/// sequence number of the snapshot that added it, and no two snapshots have one number.
async fn find_snapshot(now: &Table, branch: &str, snapshot: &Value) -> Result<CommitStatus> {
    let Some(head) = now.metadata.branches()?.get(branch).copied().flatten() else { return Ok(CommitStatus::Unclear) };
    let number = snapshot["sequence-number"].as_i64();
    let status_by = |id: i64, its_number: Option<i64>| {
        if snapshot["snapshot-id"] == id {
            Some(CommitStatus::Committed)
        } else {
            (number.is_some() && its_number == number).then_some(CommitStatus::Absent)
        }
    };
    let mut listed = manifests(now, &now.metadata.snapshot(head)?).await?;
    if let Some(status) =
        listed.iter().find_map(|listed| status_by(listed.added_snapshot_id, Some(listed.sequence_number)))
    {
        return Ok(status);
    }
    // A later snapshot may have merged the manifests.
    listed.retain(|listed| listed.existing_files_count != Some(0) && listed.sequence_number >= number.unwrap_or(0));
    for listed in listed {
        let files = Manifest::read(now, &listed, &BTreeSet::new()).await?.files;
        if let Some(status) = files.iter().find_map(|file| status_by(file.snapshot_id, file.file_sequence_number)) {
            return Ok(status);
        }
    }
    Ok(CommitStatus::Unclear)
}
