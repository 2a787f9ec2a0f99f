//! Snapshots, which are parsed only when a statement needs them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::TableMetadata;
use super::entries::parse;
use crate::error::Result;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Snapshot {
    pub snapshot_id: i64,
    pub parent_snapshot_id: Option<i64>,
    #[serde(default)]
    pub sequence_number: i64,
    #[serde(default)]
    pub timestamp_ms: i64,
    /// Early writers of format 1 recorded none.
    pub schema_id: Option<i32>,
    pub manifest_list: Option<String>,
    /// Early writers of format 1 listed the manifests here instead.
    pub manifests: Option<Vec<String>>,
    /// The key of the manifest list, if that is encrypted.
    pub key_id: Option<String>,
    #[serde(default)]
    pub summary: Value,
}

/// A table's snapshots by ID, in the order of its metadata.
pub(crate) type Snapshots = IndexMap<i64, Snapshot>;

/// A table's branches and tags.
#[derive(Debug)]
pub(super) struct Refs {
    heads: BTreeMap<String, Option<i64>>,
    stored: BTreeMap<String, Map<String, Value>>,
}

/// The number of snapshots that are searched one by one. The head of a branch is mostly among the last.
const RECENT: usize = 4;

impl Snapshot {
    pub fn property(&self, key: &str) -> Option<&str> {
        self.summary[key].as_str()
    }

    /// A count in the summary. Writers leave out those that are zero.
    pub fn count(&self, key: &str) -> u64 {
        self.property(key).and_then(|count| count.parse().ok()).unwrap_or(0)
    }

    pub fn operation(&self) -> Option<&str> {
        self.property("operation")
    }

    /// Whether this product wrote it.
    pub fn is_ours(&self) -> bool {
        self.property("engine-name") == Some(env!("CARGO_PKG_NAME"))
    }
}

impl TableMetadata {
    pub fn snapshots(&self) -> Result<&Snapshots> {
        let read = || {
            let all: Vec<Snapshot> = self.entries.parsed_list("snapshots")?;
            Ok(Arc::new(all.into_iter().map(|snapshot| (snapshot.snapshot_id, snapshot)).collect()))
        };
        self.snapshots.get_or_init(read).as_deref().map_err(|fault| self.damaged(fault.clone()))
    }

    /// Every snapshot's JSON. Most writers put the oldest first, but nothing may rely on it.
    pub fn snapshots_json(&self) -> impl DoubleEndedIterator<Item = Bytes> {
        self.entries.list("snapshots")
    }

    pub fn current_snapshot_id(&self) -> Result<Option<i64>> {
        Ok(self.head_of("main")?.flatten())
    }

    pub fn current_snapshot(&self) -> Result<Option<Snapshot>> {
        self.current_snapshot_id()?.map(|id| self.snapshot(id)).transpose()
    }

    pub fn snapshot(&self, id: i64) -> Result<Snapshot> {
        for json in self.snapshots_json().rev().take(RECENT) {
            let snapshot: Snapshot = parse("snapshots", &json).map_err(|fault| self.damaged(fault))?;
            if snapshot.snapshot_id == id {
                return Ok(snapshot);
            }
        }
        let found = self.snapshots()?.get(&id).cloned();
        found.ok_or_else(|| self.damaged(format!("snapshot {id} is not among its \"snapshots\"")))
    }

    /// The head of each branch. `main` is always there, without a head until the first write.
    pub fn branches(&self) -> Result<BTreeMap<String, Option<i64>>> {
        Ok(self.parsed_refs()?.heads.clone())
    }

    /// The head of one of the [`Self::branches`].
    pub fn head_of(&self, branch: &str) -> Result<Option<Option<i64>>> {
        Ok(self.parsed_refs()?.heads.get(branch).copied())
    }

    /// A branch or tag with all its settings. Empty if there is none.
    pub(super) fn stored_ref(&self, name: &str) -> Result<Map<String, Value>> {
        Ok(self.parsed_refs()?.stored.get(name).cloned().unwrap_or_default())
    }

    fn parsed_refs(&self) -> Result<&Refs> {
        let read =
            || Ok(Arc::new(Refs { heads: self.read_heads()?, stored: self.entries.get("refs")?.unwrap_or_default() }));
        self.refs.get_or_init(read).as_deref().map_err(|fault| self.damaged(fault.clone()))
    }

    fn read_heads(&self) -> Result<BTreeMap<String, Option<i64>>, String> {
        #[derive(Deserialize)]
        struct Ref {
            #[serde(rename = "snapshot-id")]
            head: i64,
            #[serde(rename = "type")]
            kind: String,
        }
        let refs: BTreeMap<String, Ref> = self.entries.get("refs")?.unwrap_or_default();
        let branches = refs.into_iter().filter(|(_, entry)| entry.kind.eq_ignore_ascii_case("branch"));
        let mut heads: BTreeMap<_, _> = branches.map(|(name, entry)| (name, Some(entry.head))).collect();
        // Old writers state only the current snapshot, and some new ones only the branch.
        let current = self.entries.get::<i64>("current-snapshot-id")?.filter(|id| *id != -1);
        match (heads.entry("main".into()).or_insert(current), current) {
            (Some(head), Some(current)) if *head != current => {
                Err(format!("\"current-snapshot-id\" is {current}, but the branch main is at {head}"))
            }
            _ => Ok(heads),
        }
    }
}
