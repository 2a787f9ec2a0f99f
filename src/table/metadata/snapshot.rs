//! Finding a snapshot without parsing them all.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Deserialize;

use super::TableMetadata;
use super::entries::parse;
use crate::error::Result;

/// What a scan needs of a snapshot.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    pub snapshot_id: i64,
    pub manifest_list: Option<String>,
    /// Early writers of format 1 listed the manifests here instead.
    pub manifests: Option<Vec<String>>,
    /// The key of the manifest list, if that is encrypted.
    pub key_id: Option<String>,
    #[serde(default)]
    pub summary: serde_json::Value,
}

impl TableMetadata {
    /// Every snapshot's JSON. Most writers put the oldest first, but nothing may rely on it.
    pub fn snapshots_json(&self) -> impl DoubleEndedIterator<Item = Bytes> {
        self.entries.list("snapshots")
    }

    pub fn current_snapshot_id(&self) -> Result<Option<i64>> {
        Ok(self.branches()?.remove("main").flatten())
    }

    pub fn current_snapshot(&self) -> Result<Option<Snapshot>> {
        self.current_snapshot_id()?.map(|id| self.snapshot(id)).transpose()
    }

    pub fn snapshot(&self, id: i64) -> Result<Snapshot> {
        for json in self.snapshots_json().rev() {
            let snapshot: Snapshot = parse("snapshots", &json).map_err(|fault| self.damaged(fault))?;
            if snapshot.snapshot_id == id {
                return Ok(snapshot);
            }
        }
        Err(self.damaged(format!("snapshot {id} is not among its \"snapshots\"")))
    }

    /// The head of each branch. `main` is always there, without a head until the first write.
    pub fn branches(&self) -> Result<BTreeMap<String, Option<i64>>> {
        #[derive(Deserialize)]
        struct Ref {
            #[serde(rename = "snapshot-id")]
            head: i64,
            #[serde(rename = "type")]
            kind: String,
        }
        let refs: BTreeMap<String, Ref> = self.get("refs")?.unwrap_or_default();
        let branches = refs.into_iter().filter(|(_, entry)| entry.kind.eq_ignore_ascii_case("branch"));
        let mut heads: BTreeMap<_, _> = branches.map(|(name, entry)| (name, Some(entry.head))).collect();
        // Old writers state only the current snapshot, and some new ones only the branch.
        let current = self.get::<i64>("current-snapshot-id")?.filter(|id| *id != -1);
        match (heads.entry("main".into()).or_insert(current), current) {
            (Some(head), Some(current)) if *head != current => {
                Err(self.damaged(format!("\"current-snapshot-id\" is {current}, but the branch main is at {head}")))
            }
            _ => Ok(heads),
        }
    }
}
