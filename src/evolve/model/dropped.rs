//! The columns that a table once had, as found in its stored schemas.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::{Column, Definition, Lineage, Name, Relatives, Schema, StoredSchema};
use crate::error::Result;

/// The property that lists schema IDs in the order in which they were last current. A schema that is not listed came
/// later.
///
/// Iceberg reuses a schema's ID when a table returns to it, so the stored order can hide which column
/// was dropped last. The property is written only by a drop for which it would.
const SCHEMA_ORDER: &str = "evolve.schema-order";

/// A parent's field ID, or `None` for the table itself.
type Parent = Option<i32>;

/// Each dropped field, as it was last.
#[derive(Default)]
pub(crate) struct Dropped {
    by_id: HashMap<i32, (Parent, Column)>,
    /// Field IDs by parent and lower-case name, the most recently dropped first.
    by_name: HashMap<(Parent, String), Vec<i32>>,
}

impl Dropped {
    pub fn of(definition: &Definition) -> Result<Self> {
        let mut seen: HashSet<i32> = definition.schema.fields().map(|field| field.id).collect();
        let mut dropped = Self::default();
        for stored in definition.schemas_by_age().into_iter().rev() {
            for column in &stored.schema()?.columns {
                dropped.add(None, column, &mut seen);
            }
        }
        let lineage = Lineage::of(definition)?;
        for (parent, column) in lineage.fields() {
            dropped.add(parent, column, &mut seen);
        }
        dropped.order_by(&lineage);
        Ok(dropped)
    }

    fn add(&mut self, parent: Parent, column: &Column, seen: &mut HashSet<i32>) {
        if seen.insert(column.id) {
            self.by_name.entry((parent, column.name.to_lowercase())).or_default().push(column.id);
            self.by_id.insert(column.id, (parent, column.clone()));
        }
        for child in column.ty.children() {
            self.add(Some(column.id), child, seen);
        }
    }

    /// Puts the fields of one column in the order in which they were replaced, which expired schemas no longer tell.
    fn order_by(&mut self, lineage: &Lineage) {
        let families = lineage.families();
        for replaced in lineage.records.iter().filter_map(|record| record.for_late_files()?.replaces) {
            let (Some((parent, column)), Some(family)) = (self.by_id.get(&replaced), families.get(&replaced)) else {
                continue;
            };
            let ids = self.by_name.entry((*parent, column.name.to_lowercase())).or_default();
            let first = ids.iter().position(|id| families.get(id) == Some(family));
            if let Some((first, own)) = first.zip(ids.iter().position(|id| *id == replaced)) {
                ids[first..=own].rotate_right(1);
            }
        }
        // The field that a column was last is dropped after all that it replaced.
        for ids in self.by_name.values_mut() {
            if families.contains_key(&ids[0])
                && let latest = lineage.latest_relative(ids[0])
                && let Some(own) = ids.iter().position(|id| *id == latest)
            {
                ids[..=own].rotate_right(1);
            }
        }
    }

    pub fn last_named(&self, parent: Parent, name: &Name) -> Option<&Column> {
        self.all_named(parent, name).next()
    }

    /// The dropped fields of this name, the most recently dropped first.
    pub fn all_named(&self, parent: Parent, name: &Name) -> impl Iterator<Item = &Column> {
        let ids = self.by_name.get(&(parent, name.as_str().to_lowercase())).into_iter().flatten();
        ids.map(|id| &self.by_id[id].1).filter(|column| name.any_case || column.name == name.as_str())
    }

    pub fn field(&self, id: i32) -> Option<&Column> {
        self.by_id.get(&id).map(|(_, column)| column)
    }

    pub fn with_id(&self, parent: Parent, id: i32) -> Option<&Column> {
        self.by_id.get(&id).filter(|(held_by, _)| *held_by == parent).map(|(_, column)| column)
    }

    pub fn names_under(&self, parent: Parent) -> impl Iterator<Item = &str> {
        self.by_id.values().filter(move |(held_by, _)| *held_by == parent).map(|(_, column)| column.name.as_str())
    }
}

impl Definition {
    /// Whether a dropped field may have one of these names; `false` is certain. Parses no old schema but the first.
    pub(crate) fn may_have_dropped(&self, names: &[&str]) -> bool {
        let history = &self.history;
        // A table that still has every ID that it gave out has dropped nothing.
        let has_every_id = || {
            let has_id_0 = |schema: &Arc<Schema>| schema.fields().any(|field| field.id == 0);
            let starts_at_0 = || history.schemas.first().is_some_and(|first| first.schema().is_ok_and(has_id_0));
            self.schema.fields().filter(|field| field.id > 0).count() == history.last_column_id as usize
                && (has_id_0(&self.schema) || !starts_at_0())
        };
        let old_schemas = || history.schemas.iter().filter(|stored| stored.id != history.current_schema_id);
        // Past a few names, one parse is cheaper than a search for each.
        !names.is_empty()
            && !has_every_id()
            && old_schemas().any(|stored| names.len() > 16 || stored.may_mention(names))
    }

    /// Records that the fields with these IDs, which `before` had and this lacks, were dropped last.
    pub(crate) fn note_drops(&mut self, before: &Definition, ids: &HashSet<i32>) -> Result<()> {
        let left = before.history.current_schema_id;
        let order = self.schemas_by_age().iter().map(|stored| stored.id).collect_vec();
        if ids.is_empty() || order.last().is_none_or(|last| *last == left) {
            return Ok(());
        }
        let dropped = Dropped::of(self)?;
        let is_found = |column: &&Column| {
            let (parent, _) = dropped.by_id.get(&column.id)?;
            Some(dropped.last_named(*parent, &Name::any_case(&column.name))? == *column)
        };
        if !before.schema.fields().filter(|field| ids.contains(&field.id)).all(|field| is_found(&field) == Some(true)) {
            let order = order.into_iter().filter(|id| *id != left).chain([left]).join(",");
            self.properties.insert(SCHEMA_ORDER.into(), order);
        }
        Ok(())
    }

    /// The fields whose last name is known. Once schemas have expired, any other may have been dropped under any name.
    pub(crate) fn named_field_ids(&self, relatives: &Relatives) -> Result<HashSet<i32>> {
        let stored_ids: HashSet<_> = self.history.schemas.iter().map(|stored| stored.id).collect();
        // For each column, whether the last schema that has it is the one from which it was dropped.
        let mut is_named = HashMap::new();
        for stored in self.history.schemas.iter().sorted_by_key(|stored| stored.id) {
            let has_successor = stored_ids.contains(&(stored.id + 1));
            is_named.extend(stored.schema()?.fields().map(|field| (relatives.first(field.id), has_successor)));
        }
        is_named.extend(self.schema.fields().map(|field| (relatives.first(field.id), true)));
        Ok(is_named.into_iter().filter(|(_, is_named)| *is_named).flat_map(|(id, _)| relatives.family(id)).collect())
    }

    /// The stored schemas, in the order in which they were last current.
    fn schemas_by_age(&self) -> Vec<&Arc<StoredSchema>> {
        let listed = self.properties.get(SCHEMA_ORDER).into_iter().flat_map(|order| order.split(','));
        let ranks: HashMap<i32, usize> = listed.filter_map(|id| id.parse().ok()).zip(0..).collect();
        self.history
            .schemas
            .iter()
            .sorted_by_key(|stored| ranks.get(&stored.id).copied().unwrap_or(usize::MAX))
            .collect()
    }
}
