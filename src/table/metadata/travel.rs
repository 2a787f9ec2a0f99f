//! The states that a table has had: its refs, its log, and the snapshot that `AS OF` names.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::DateTime;
use itertools::Itertools;
use serde::Deserialize;

use super::TableMetadata;
use crate::error::{Error, Result};
use crate::evolve::model::{RefKind, Schema, quote};

/// What a query asks for in place of the current snapshot.
#[derive(Clone, Debug)]
pub(crate) enum AsOf {
    /// A branch, a tag or a snapshot's ID.
    Version(String),
    /// Milliseconds since 1970.
    Timestamp(i64),
}

/// A branch or a tag.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct SnapshotRef {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: String,
    pub max_ref_age_ms: Option<i64>,
    pub min_snapshots_to_keep: Option<i32>,
    pub max_snapshot_age_ms: Option<i64>,
}

/// When a snapshot became the head of `main`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LogEntry {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

impl SnapshotRef {
    pub fn is_branch(&self) -> bool {
        self.kind.eq_ignore_ascii_case("branch")
    }

    pub fn kind(&self) -> RefKind {
        if self.is_branch() { RefKind::Branch } else { RefKind::Tag }
    }
}

impl TableMetadata {
    /// The branches and tags. `main` is among them once it has a head, though early writers did not list it.
    pub fn refs(&self) -> Result<BTreeMap<String, SnapshotRef>> {
        let mut refs: BTreeMap<String, SnapshotRef> = self.get("refs")?.unwrap_or_default();
        if let Some(snapshot_id) = self.current_snapshot_id()? {
            let main = SnapshotRef { snapshot_id, kind: "branch".into(), ..SnapshotRef::default() };
            refs.entry("main".into()).or_insert(main);
        }
        Ok(refs)
    }

    /// The log of `main`, oldest first.
    pub fn snapshot_log(&self) -> Result<Vec<LogEntry>> {
        let log = self.entries.parsed_list::<LogEntry>("snapshot-log").map_err(|fault| self.damaged(fault))?;
        Ok(log.into_iter().sorted_by_key(|entry| entry.timestamp_ms).collect())
    }

    /// The parent of each snapshot, by ID.
    pub fn snapshot_parents(&self) -> Result<HashMap<i64, Option<i64>>> {
        Ok(self.snapshots()?.values().map(|snapshot| (snapshot.snapshot_id, snapshot.parent_snapshot_id)).collect())
    }

    /// The snapshot's ID, and the schema to read it under: the current one for a branch, and else its own.
    pub fn state(&self, as_of: &AsOf, table: impl std::fmt::Display) -> Result<(Option<i64>, Arc<Schema>)> {
        let current = &self.definition().schema;
        let absent = |what: String, advice: &str| Error::NotFound(format!("{table} has no {what}. {advice}"));
        let id = match as_of {
            AsOf::Version(name) => match (self.refs()?.get(name), name.parse()) {
                (Some(branch), _) if branch.is_branch() => {
                    return Ok((Some(branch.snapshot_id), current.clone()));
                }
                (Some(tag), _) => tag.snapshot_id,
                (None, Ok(id)) => id,
                (None, _) if name == "main" => return Ok((None, current.clone())),
                (None, _) => {
                    return Err(absent(format!("branch or tag {}", quote(name)), "Its $refs table lists them."));
                }
            },
            AsOf::Timestamp(time) => {
                let log = self.snapshot_log()?;
                let Some(entry) = log.iter().rfind(|entry| entry.timestamp_ms <= *time) else {
                    let first = log.first().map(|first| format!("Its history begins at {}.", utc(first.timestamp_ms)));
                    let advice = first.as_deref().unwrap_or("Its history is empty.");
                    return Err(absent(format!("snapshot as old as {}", utc(*time)), advice));
                };
                entry.snapshot_id
            }
        };
        let Some(snapshot) = self.snapshots()?.get(&id) else {
            return Err(absent(format!("snapshot {id}"), "Its $snapshots table lists those that have not expired."));
        };
        // Early writers of format 1 recorded no schema.
        let Some(schema_id) = snapshot.schema_id else { return Ok((Some(id), current.clone())) };
        match self.definition().history.schemas.iter().find(|stored| stored.id == schema_id) {
            Some(stored) => Ok((Some(id), stored.schema()?.clone())),
            None => Err(self.damaged(format!("schema {schema_id}, of snapshot {id}, is not among its \"schemas\""))),
        }
    }
}

fn utc(milliseconds: i64) -> String {
    DateTime::from_timestamp_millis(milliseconds).map_or_else(|| format!("{milliseconds} ms"), |time| time.to_string())
}
