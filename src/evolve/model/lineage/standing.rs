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
    /// The places of the records that bring each field into the table, by itself or within a struct.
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
                let given = record.for_late_files().into_iter().flat_map(|bound| bound.field.walk().skip(1));
                for id in given.map(|field| field.id).chain([id]) {
                    entries.entry(id).or_default().push(place);
                }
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
        let record = &self.lineage.records[place];
        let found = match &record.event {
            _ if let Some(holder) = record.field_id().filter(|holder| *holder != id) => {
                self.derive_within(id, holder, place, needs_evidence)
            }
            Event::Restore { bound, .. } => self.restore(id, place, bound.as_ref()),
            // Field IDs only grow, so a writer that knew a higher one had seen this field come.
            Event::Derivation { bound, .. } => self.apply(place, bound, needs_evidence || self.highest_id > id),
            Event::Fill { .. } | Event::Purge { .. } => None,
        };
        self.known.insert((id, place, needs_evidence), found.clone());
        found
    }

    /// The values that the field had before come first, since they are exact. But the records that gave those may read
    /// fields that have been converted or dropped since, and so not fit a newer file.
    fn restore(&mut self, id: i32, place: usize, bound: Option<&BoundUsing>) -> Option<BTreeSet<usize>> {
        let earlier = self.derive(id, place, true);
        match (earlier, bound.and_then(|bound| self.apply(place, bound, true))) {
            (Some(earlier), Some(own)) if !own.is_superset(&earlier) && !self.has_all_inputs(&earlier) => Some(own),
            (earlier, own) => earlier.or(own),
        }
    }

    fn has_all_inputs(&mut self, places: &BTreeSet<usize>) -> bool {
        let records = &self.lineage.records;
        places.iter().all(|place| {
            let mut inputs = records[*place].for_late_files().into_iter().flat_map(BoundUsing::inputs);
            inputs.all(|id| self.derive(id, *place, true).is_some())
        })
    }

    /// A field has its values from the record at `place` if the struct around it has, and else from earlier ones.
    fn derive_within(&mut self, id: i32, holder: i32, place: usize, needs_evidence: bool) -> Option<BTreeSet<usize>> {
        let with_holder = self.derive(holder, place + 1, needs_evidence).filter(|places| places.contains(&place));
        with_holder.or_else(|| self.derive(id, place, needs_evidence || !self.stored.contains(&holder)))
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
