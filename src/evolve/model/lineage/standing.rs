//! What one data file has of one field. Catch-up, undo, purge and dry runs all ask here.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Event, Lineage};
use crate::evolve::model::{BoundUsing, HIGHEST_FIELD_ID, MappedField};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Standing {
    /// The file has the field's values.
    Has,
    /// Its writer had an older schema. The records at these places give the values, in this order.
    Late(BTreeSet<usize>),
    /// It is as late as that, but from before the oldest record that is kept, so its values are out of reach.
    Forgotten(BTreeSet<usize>),
    /// It owes the field nothing: it was written while that was dropped, or no `USING` made the field.
    Newer,
}

/// One file against the first records of a lineage.
pub(crate) struct FileStanding<'a> {
    lineage: &'a Lineage,
    stored: &'a HashSet<i32>,
    highest_id: i32,
    /// The places of the records that bring each field into the table.
    entries: HashMap<i32, Vec<usize>>,
    end: usize,
    known: HashMap<(i32, usize, bool), Option<BTreeSet<usize>>>,
}

impl Lineage {
    /// Looks at a file that has the fields `stored`, by the records before the place `end`.
    pub fn standing<'a>(&'a self, stored: &'a HashSet<i32>, end: usize) -> FileStanding<'a> {
        let mut entries = HashMap::<_, Vec<_>>::new();
        for (place, record) in self.records.iter().enumerate().take(end) {
            if let (Event::Derivation { .. } | Event::Restore { .. }, Some(id)) = (&record.event, record.field_id()) {
                entries.entry(id).or_default().push(place);
            }
        }
        let highest_id = stored.iter().copied().filter(|id| *id <= HIGHEST_FIELD_ID).max().unwrap_or(0);
        FileStanding { lineage: self, stored, highest_id, entries, end, known: HashMap::new() }
    }

    /// Turns the table's name mapping into that of an imported file which the records at these places came after.
    /// Each has moved a column's name to another field, and the file's column is still the old one.
    pub fn rewind_mapping(&self, mapping: &mut [MappedField], later: &BTreeSet<usize>) {
        for record in later.iter().rev().map(|place| &self.records[*place]) {
            if let Some(BoundUsing { field, replaces: Some(old), .. }) = record.for_late_files()
                && self.family(field.id).contains(old)
            {
                MappedField::move_names(mapping, field.id, *old);
            }
        }
    }
}

impl FileStanding<'_> {
    pub fn of(&mut self, field_id: i32) -> Standing {
        match self.derive(field_id, self.end, false) {
            None => Standing::Newer,
            Some(places) if places.is_empty() => Standing::Has,
            Some(places) if self.is_forgotten(field_id) => Standing::Forgotten(places),
            Some(places) => Standing::Late(places),
        }
    }

    fn is_forgotten(&mut self, field_id: i32) -> bool {
        if self.lineage.forgotten.is_empty() || self.derive(field_id, self.end, true).is_some() {
            return false;
        }
        self.lineage.ancestry(field_id).iter().any(|id| self.stored.contains(id))
    }

    /// The records before `end` that give the field its values. `None` if the file owes it nothing.
    ///
    /// A file that lacks a field which has been there ever since must be older than that. But once the field has been
    /// dropped, the file may as well be newer, and counts as late only with the *evidence* of the field's sources.
    fn derive(&mut self, id: i32, end: usize, needs_evidence: bool) -> Option<BTreeSet<usize>> {
        if self.stored.contains(&id) {
            return Some(BTreeSet::new());
        }
        let place = *self.entries.get(&id)?.iter().rfind(|place| **place < end)?;
        if let Some(known) = self.known.get(&(id, place, needs_evidence)) {
            return known.clone();
        }
        let found = match &self.lineage.records[place].event {
            // The values that the field had before come first, since they are exact.
            Event::Restore { bound, .. } => {
                self.derive(id, place, true).or_else(|| self.apply(place, bound.as_ref()?, true))
            }
            // Field IDs only grow, so a writer that knew a higher one had seen this field come.
            Event::Derivation { bound, .. } => self.apply(place, bound, needs_evidence || self.highest_id > id),
            Event::Fill { .. } | Event::Purge { .. } => None,
        };
        self.known.insert((id, place, needs_evidence), found.clone());
        found
    }

    fn apply(&mut self, place: usize, bound: &BoundUsing, needs_evidence: bool) -> Option<BTreeSet<usize>> {
        if needs_evidence {
            let reads = || bound.reads.iter().map(|column| column.id).collect();
            let sources: Vec<i32> = bound.replaces.map_or_else(reads, |replaced| vec![replaced]);
            if sources.is_empty() || sources.into_iter().any(|id| self.derive(id, place, true).is_none()) {
                return None;
            }
        }
        let mut places = BTreeSet::from([place]);
        for id in bound.inputs() {
            places.extend(self.derive(id, place, needs_evidence).unwrap_or_default());
        }
        Some(places)
    }
}
