//! The fields that have been one column. Each conversion makes a new one, so they form a tree.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Event, Lineage, Record};

/// One conversion, taken forward or back.
pub(crate) enum Link<'a> {
    Forward(&'a Record),
    Back(&'a Record),
}

/// The fields that have been one column, or one field of a column.
pub(crate) struct Relatives {
    firsts: HashMap<i32, i32>,
    by_first: HashMap<i32, Vec<i32>>,
}

impl Relatives {
    fn linked_by(predecessors: HashMap<i32, i32>) -> Self {
        let firsts = firsts(predecessors);
        Self { by_first: firsts.iter().map(|(id, first)| (*first, *id)).into_group_map(), firsts }
    }

    pub fn first(&self, id: i32) -> i32 {
        *self.firsts.get(&id).unwrap_or(&id)
    }

    pub fn family(&self, id: i32) -> Vec<i32> {
        self.firsts.get(&id).map_or(vec![id], |first| self.by_first[first].clone())
    }
}

impl Lineage {
    /// The field that each converted one took the place of.
    pub(super) fn predecessors(&self) -> HashMap<i32, i32> {
        let forgotten = self.forgotten.iter().flat_map(|old| old.field_ids.windows(2).map(|pair| (pair[1], pair[0])));
        let recorded = self.records.iter().filter_map(|record| match &record.event {
            Event::Derivation { bound, .. } => Some((bound.field.id, bound.replaces?)),
            _ => None,
        });
        // A field is younger than the one that it replaces, so no damaged property can make a cycle.
        forgotten.chain(recorded).filter(|(new, old)| old < new).collect()
    }

    /// The field with this ID, and those that it was converted from, newest first.
    pub fn ancestry(&self, id: i32) -> Vec<i32> {
        let predecessors = self.predecessors();
        std::iter::successors(Some(id), |id| predecessors.get(id).copied()).collect()
    }

    /// For each field that has been converted from or to, the first field of its column.
    pub fn families(&self) -> HashMap<i32, i32> {
        firsts(self.predecessors())
    }

    /// As [`Self::predecessors`], and with the fields below a column that was cast as a whole. Those get new IDs too, and
    /// their names may part afterwards.
    pub fn predecessors_at_any_depth(&self) -> HashMap<i32, i32> {
        let casts = self.records.iter().filter_map(|record| match &record.event {
            Event::Derivation { bound, .. } if bound.field.ty.is_nested() => Some(bound),
            _ => None,
        });
        let conversions = casts.filter(|bound| bound.is_mere_cast());
        let below = conversions.flat_map(|bound| bound.cast_pairs()).map(|(new, old)| (new.id, old.id));
        below.filter(|(new, old)| old < new).chain(self.predecessors()).collect()
    }

    pub fn relatives(&self) -> Relatives {
        Relatives::linked_by(self.predecessors_at_any_depth())
    }

    /// Whether the record of a conversion of this field has been let go.
    pub fn has_forgotten(&self, id: i32) -> bool {
        self.forgotten.iter().any(|old| old.field_ids.contains(&id))
    }

    /// The field with this ID, and all that it was converted from or to.
    pub fn family(&self, id: i32) -> Vec<i32> {
        Relatives::linked_by(self.predecessors()).family(id)
    }

    /// The fields that had this name, or were purged under it, and that no stored schema may have any more.
    pub fn former_ids(&self, name: &str) -> Vec<i32> {
        let is_it = |other: &String| other.to_lowercase() == name.to_lowercase();
        let forgotten = self.forgotten.iter().filter(|old| old.names.iter().any(is_it)).flat_map(|old| &old.field_ids);
        let purged = self.records.iter().flat_map(|record| match &record.event {
            Event::Purge { name, field_ids } if is_it(name) => &field_ids[..],
            _ => &[],
        });
        forgotten.chain(purged).copied().collect()
    }

    /// The field of this one's family that was in the table last.
    pub fn latest_relative(&self, id: i32) -> i32 {
        let family = self.family(id);
        let entered = self.records.iter().rev().filter(|record| !matches!(record.event, Event::Fill { .. }));
        entered.filter_map(Record::field_id).find(|id| family.contains(id)).unwrap_or(id)
    }

    /// The conversions that lead from one field of a family to another. `None` if one of them is forgotten.
    pub fn way(&self, from: i32, to: i32) -> Option<Vec<Link<'_>>> {
        let back = self.ancestry(from);
        let forward = self.ancestry(to);
        let conversion = |id: &i32| {
            self.records.iter().find(|it| matches!(&it.event, Event::Derivation { bound, .. } if bound.field.id == *id))
        };
        let back_links = back.iter().filter(|id| !forward.contains(id)).map(|id| conversion(id).map(Link::Back));
        let forward_links =
            forward.iter().rev().filter(|id| !back.contains(id)).map(|id| conversion(id).map(Link::Forward));
        back_links.chain(forward_links).collect()
    }
}

/// For each field in these links from a new one to an older one, the first that it leads to.
fn firsts(links: HashMap<i32, i32>) -> HashMap<i32, i32> {
    let mut families = HashMap::new();
    for (new, old) in links.into_iter().sorted_unstable() {
        let first = *families.entry(old).or_insert(old);
        families.insert(new, first);
    }
    families
}
