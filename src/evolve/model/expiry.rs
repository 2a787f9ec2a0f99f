//! A plan's expiry of snapshots, and what it would do. The planner asks; `exec::expiry` answers.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;

use super::{Definition, Expiry, Lineage, Name, Path};
use crate::error::{Error, Result};

/// A kind of reference to a snapshot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefKind {
    /// One that moves with each commit to it.
    Branch,
    /// One that stays.
    Tag,
}

#[derive(Clone, Debug)]
pub(crate) struct ExpirySpec {
    pub expiry: Expiry,
    /// The column of `HOLDING COLUMN`.
    pub erasure: Option<Erasure>,
}

/// A dropped column whose values are to be in no file.
#[derive(Clone, Debug)]
pub(crate) struct Erasure {
    pub path: Path,
    /// The dropped fields that it has been, and those below them.
    pub field_ids: BTreeSet<i32>,
    /// The other dropped columns that have its values, each with its fields. They take a purge of their own.
    pub sources: BTreeMap<String, BTreeSet<i32>>,
    /// Whether the table has a column at that path.
    pub is_live: bool,
    /// If none was dropped under its name, the last name of one that had it earlier.
    pub renamed_to: Option<String>,
}

/// What only the files still know of an erased column, once schemas have expired.
#[derive(Clone, Debug, Default)]
pub(crate) struct Strays {
    /// Its fields, with those that the files call by its name, and nameless ones of which only bounds are left.
    pub field_ids: Vec<i32>,
    /// What they call the other dropped columns whose last names are lost. Any may be the column, so each counts as
    /// residue. It takes a purge of its own, since it may also be another.
    pub forgotten: BTreeSet<String>,
    /// Whether a snapshot has values of any field whose last name is lost. `None` if no schema has expired.
    pub has_nameless_values: Option<bool>,
}

impl Strays {
    pub const DOUBT: &str = "Its files have dropped columns whose last names have expired, so any may be this one.";

    pub fn purges(&self) -> impl Iterator<Item = String> {
        self.forgotten.iter().map(|name| format!("PURGE COLUMN {}", Name::exact(name)))
    }

    pub fn advice(&self) -> Option<String> {
        (!self.forgotten.is_empty()).then(|| format!("{} They take {}.", Self::DOUBT, self.purges().join(", ")))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ExpiryReport {
    pub strays: Strays,
    pub snapshots: u64,
    pub files: u64,
    pub bytes: u64,
    /// The branches and tags that are older than their settings allow, and go too.
    pub aged_refs: Vec<String>,
    /// The branches and tags whose snapshots hold the column.
    pub obstacles: Vec<(RefKind, String)>,
    /// Why nothing can be deleted, if that is so.
    pub refusal: Option<String>,
    /// The late rows whose values only the expiring snapshots lead to.
    pub late_rows: u64,
    /// The folders outside the table's own in which files stay that only the removed snapshots use.
    pub foreign_folders: BTreeSet<String>,
    /// The orphans that hold the column, and are not ours to delete.
    pub foreign_orphans: u64,
    /// The time before which snapshots expire, in milliseconds, unless a column decides.
    pub cutoff_ms: Option<i64>,
    /// Whether an earlier statement of a dry run would have added snapshots, which are not counted.
    pub follows_rewrite: bool,
    /// Whether an earlier run was stopped before it had finished.
    pub is_resumed: bool,
}

/// The time for which a table with these properties keeps its snapshots.
pub(crate) fn snapshot_age_ms(properties: &BTreeMap<String, String>) -> i64 {
    const FIVE_DAYS: i64 = 5 * 24 * 3_600_000;
    properties.get("history.expire.max-snapshot-age-ms").and_then(|age| age.trim().parse().ok()).unwrap_or(FIVE_DAYS)
}

impl RefKind {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Branch => "branch",
            Self::Tag => "tag",
        }
    }
}

impl Erasure {
    pub fn name(&self) -> &str {
        self.path.names().last().map_or("", Name::as_str)
    }

    /// Its fields, and those of its sources.
    pub fn all_ids(&self) -> impl Iterator<Item = i32> {
        self.field_ids.iter().chain(self.sources.values().flatten()).copied()
    }

    /// The error for when neither the table nor a file knows of the column.
    pub fn absence(&self, verb: &str, strays: &Strays) -> Error {
        let path = &self.path;
        let advice = match &self.renamed_to {
            _ if self.is_live => Some(format!("To erase the one that it has now, write DROP COLUMN {path} PURGE.")),
            Some(name) => Some(format!("One of that name was renamed, and dropped as {}.", Name::exact(name))),
            None if strays.has_nameless_values == Some(false) => {
                Some("No snapshot has values that could be its own. So it is erased already, or misspelt.".into())
            }
            None => strays.advice(),
        };
        let has = if strays.has_nameless_values.is_some() { "remembers" } else { "has dropped" };
        let cause = format!("Cannot {verb} {path}: the table {has} no such column.");
        Error::NotFound([cause].into_iter().chain(advice).join(" "))
    }
}

impl Definition {
    /// Whether an expiry has removed some schema, and with it the names that fields once had.
    pub(crate) fn has_lost_schemas(&self) -> Result<bool> {
        let known = self.known_field_ids()?;
        Ok((0..).zip(&self.history.schemas).any(|(id, stored)| stored.id != id)
            || (1..=self.history.last_column_id).any(|id| !known.contains(&id)))
    }

    /// The IDs of the fields that a stored schema or the lineage still describes.
    pub(crate) fn known_field_ids(&self) -> Result<HashSet<i32>> {
        let lineage = Lineage::of(self)?;
        let mut known: HashSet<_> =
            lineage.fields().flat_map(|(_, field)| field.walk()).map(|field| field.id).collect();
        for stored in &self.history.schemas {
            known.extend(stored.schema()?.fields().map(|field| field.id));
        }
        Ok(known)
    }
}
