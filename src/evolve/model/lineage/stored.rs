//! The lineage as table properties, and what is let go to keep it small.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Event, Forgotten, Lineage, Record};
use crate::error::{Error, Result};
use crate::evolve::model::{BoundUsing, Definition, Schema, from_deep_json, quote};

/// The property that holds the lineage. It is no part of a table's version, since it changes with the data.
pub(crate) const LINEAGE: &str = "evolve.lineage";
/// A hash of the statements that have rewritten the table. It gives each of them a version of its own to end at.
pub(crate) const REWRITES: &str = "evolve.rewrites";
/// The first format of the lineage: this prefix and a field ID, with that field's [`BoundUsing`].
const USING: &str = "evolve.using.";
const FORMAT: u32 = 2;

/// How many records of each kind one column keeps, and how many all dropped columns keep together.
const KEPT_RECORDS: usize = 32;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Stored<L> {
    format: u32,
    /// Engines copy properties to new tables, whose field IDs mean something else. A new table does not know it yet.
    table_uuid: Option<String>,
    lineage: L,
}

impl Lineage {
    pub fn of(definition: &Definition) -> Result<Self> {
        Self::in_properties(&definition.properties, definition.history.table_uuid.as_deref())
    }

    pub fn in_properties(properties: &BTreeMap<String, String>, table_uuid: Option<&str>) -> Result<Self> {
        let mut lineage = Self::default();
        if let Some(json) = properties.get(LINEAGE) {
            if parse::<Stored<serde::de::IgnoredAny>>(LINEAGE, json)?.format > FORMAT {
                return Err(Error::Unsupported(format!(
                    "A later release wrote the table's property {}. Upgrade datafusion-evolve.",
                    quote(LINEAGE)
                )));
            }
            let stored: Stored<Self> = parse(LINEAGE, json)?;
            if stored.table_uuid.is_none_or(|own| table_uuid.is_some_and(|uuid| own.eq_ignore_ascii_case(uuid))) {
                lineage = stored.lineage;
            }
        }
        let first_format = properties.range(USING.to_owned()..).take_while(|(key, _)| key.starts_with(USING));
        let mut usings = first_format.map(|(key, json)| parse(key, json)).collect::<Result<Vec<BoundUsing>>>()?;
        usings.sort_by_key(|bound| bound.field.id);
        for bound in usings {
            lineage.adopt(bound);
        }
        Ok(lineage)
    }

    /// Whether the table may have files that are late. It parses nothing.
    pub fn is_in(properties: &BTreeMap<String, String>) -> bool {
        properties.keys().any(|key| key == LINEAGE || key.starts_with(USING))
    }

    /// Whether the property is one that rewrites keep for themselves.
    pub fn owns(key: &str) -> bool {
        [LINEAGE, REWRITES].contains(&key) || key.starts_with(USING)
    }

    /// Stores the lineage. The properties of its first format stay, since they are part of the table's version.
    pub fn store(&self, properties: &mut BTreeMap<String, String>, table_uuid: Option<&str>) {
        let stored = Stored { format: FORMAT, table_uuid: table_uuid.map(Into::into), lineage: self };
        properties.insert(LINEAGE.into(), serde_json::to_string(&stored).expect("a lineage has only string keys"));
    }

    /// Removes the properties of the first format, once the lineage is stored and the version changes anyway.
    pub fn remove_first_format(properties: &mut BTreeMap<String, String>) {
        properties.retain(|key, _| !key.starts_with(USING));
    }

    fn adopt(&mut self, bound: BoundUsing) {
        let id = bound.field.id;
        let is_derived =
            |record: &Record| matches!(&record.event, Event::Derivation { bound, .. } if bound.field.id == id);
        if self.records.iter().any(is_derived) || self.has_forgotten(id) {
            return;
        }
        let reads = Schema { columns: bound.reads.clone(), identifier_ids: vec![] };
        let mut ancestry = bound.replaces.and_then(|id| reads.ancestry(id)).unwrap_or_default();
        let replaced = ancestry.pop().cloned();
        self.push(None, ancestry.pop().map(|parent| parent.id), Event::Derivation { bound, replaced, undo: None });
    }

    /// Notes that these snapshots owe no late value, and forgets those at which no branch's history can end any more.
    pub fn mark_caught_up(&mut self, snapshot_ids: &[i64], may_be_reached: impl Fn(i64) -> bool) {
        self.caught_up.retain(|id| may_be_reached(*id) && !snapshot_ids.contains(id));
        self.caught_up.drain(..self.caught_up.len().saturating_sub(KEPT_RECORDS));
        self.caught_up.extend(snapshot_ids);
    }

    /// Lets go of the oldest records of each column, and of columns that were dropped long ago.
    pub fn prune(&mut self, is_live: impl Fn(i32) -> bool) {
        let families = self.families();
        let family = |id: i32| families.get(&id).copied().unwrap_or(id);
        let mut wanted: HashSet<i32> = HashSet::new();
        wanted.extend(self.records.iter().filter_map(Record::field_id).filter(|id| is_live(*id)).map(family));

        let mut counts = HashMap::<_, usize>::new();
        let mut kept = vec![];
        for record in std::mem::take(&mut self.records).into_iter().rev() {
            let column = record.field_id().map(family).filter(|column| wanted.contains(column));
            let count = counts.entry(column.map(|column| (column, std::mem::discriminant(&record.event)))).or_default();
            *count += 1;
            if *count > KEPT_RECORDS {
                self.forget(record.event);
                continue;
            }
            if let (Some(_), Some(bound)) = (column, record.for_late_files()) {
                wanted.extend(bound.inputs().map(family));
            }
            kept.push(record);
        }
        self.records = kept.into_iter().rev().collect();
        self.own_namesakes.retain(|id| is_live(*id));
    }

    fn forget(&mut self, event: Event) {
        let mut old = match event {
            Event::Derivation { bound: BoundUsing { field, replaces: Some(replaced_id), .. }, replaced, .. } => {
                Forgotten {
                    field_ids: vec![replaced_id, field.id],
                    names: replaced.into_iter().chain([field]).map(|field| field.name).collect(),
                }
            }
            Event::Purge { name, field_ids } => Forgotten { names: vec![name], field_ids },
            _ => return,
        };
        let related =
            self.forgotten.extract_if(.., |other| other.field_ids.iter().any(|id| old.field_ids.contains(id)));
        for other in related.collect::<Vec<_>>() {
            old.names.extend(other.names);
            old.field_ids.extend(other.field_ids);
        }
        old.names.sort();
        old.names.dedup();
        old.field_ids.sort_unstable();
        old.field_ids.dedup();
        self.forgotten.push(old);
    }
}

fn parse<T: serde::de::DeserializeOwned>(key: &str, json: &str) -> Result<T> {
    from_deep_json(json.as_bytes())
        .map_err(|fault| Error::Invalid(format!("The table's property {} is damaged: {fault}. Unset it.", quote(key))))
}
