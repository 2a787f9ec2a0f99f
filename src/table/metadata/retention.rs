//! The snapshots and references that a table's retention settings keep, as in Iceberg Java's `RemoveSnapshots`.

use std::collections::{BTreeMap, HashSet};

use super::{Snapshot, SnapshotRef, TableMetadata};
use crate::error::{Result, invalid};
use crate::evolve::model::{quote, snapshot_age_ms};

pub(crate) type Refs = BTreeMap<String, SnapshotRef>;

impl TableMetadata {
    /// The time before which snapshots are due, unless a branch says otherwise.
    pub fn retention_cutoff(&self, now: i64) -> Result<i64> {
        self.setting("history.expire.max-snapshot-age-ms")?;
        Ok(now.saturating_sub(snapshot_age_ms(&self.definition().properties)))
    }

    /// Takes out of `refs` those that are past their age, and gives the IDs of the snapshots that stay.
    pub fn retained(&self, refs: &mut Refs, cutoff: i64, now: i64) -> Result<HashSet<i64>> {
        let snapshots = self.snapshots()?;
        let ref_age = self.setting("history.expire.max-ref-age-ms")?.unwrap_or(i64::MAX);
        let fewest = self.setting("history.expire.min-snapshots-to-keep")?.unwrap_or(1);
        refs.retain(|name, reference| {
            let age = snapshots.get(&reference.snapshot_id).map(|head| now.saturating_sub(head.timestamp_ms));
            name == "main" || age.is_some_and(|age| age <= reference.max_ref_age_ms.unwrap_or(ref_age))
        });

        let mut retained: HashSet<i64> = refs.values().map(|reference| reference.snapshot_id).collect();
        let mut referenced = retained.clone();
        for branch in refs.values().filter(|reference| reference.is_branch()) {
            let parent = |child: &&Snapshot| snapshots.get(&child.parent_snapshot_id?);
            let ancestors = std::iter::successors(snapshots.get(&branch.snapshot_id), parent).take(snapshots.len());
            let cutoff = branch.max_snapshot_age_ms.map_or(cutoff, |age| now.saturating_sub(age));
            let fewest = branch.min_snapshots_to_keep.map_or(fewest, i64::from);
            let kept =
                (0..).zip(ancestors.clone()).take_while(|(count, it)| *count < fewest || it.timestamp_ms >= cutoff);
            retained.extend(kept.map(|(_, snapshot)| snapshot.snapshot_id));
            referenced.extend(ancestors.map(|snapshot| snapshot.snapshot_id));
        }
        let young = snapshots.values().filter(|snapshot| snapshot.timestamp_ms >= cutoff);
        retained.extend(young.map(|snapshot| snapshot.snapshot_id).filter(|id| !referenced.contains(id)));
        Ok(retained)
    }

    /// A number that decides what is deleted, so that no default may stand in for a mistyped one.
    fn setting(&self, key: &str) -> Result<Option<i64>> {
        match (self.definition().properties.get(key), self.property(key)) {
            (Some(text), None) => invalid!("The table's property {key} is {}. Set it to a whole number.", quote(text)),
            (_, number) => Ok(number),
        }
    }
}
