//! The name mapping of each imported file. A conversion moves a column's name to a new field, but in the files from
//! before it, that name is still the old one's.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::{Error, Result};
use crate::evolve::model::{BoundUsing, Column, Definition, Lineage, MappedField, NameMapping, Record};
use crate::table::format::ContentFile;
use crate::table::metadata::TableMetadata;

#[derive(Debug)]
pub(super) struct Mappings {
    /// The table's mapping, or advice on its absence. Only a file without field IDs needs it.
    entries: Result<Vec<MappedField>, String>,
    lineage: Lineage,
    /// The mappings that are in use, by the places of the records that came after their files.
    rewound: Mutex<HashMap<BTreeSet<usize>, Arc<NameMapping>>>,
    /// Fields that lost a name to another field.
    remapped: HashSet<i32>,
    /// Fields that a conversion gave a name.
    converted: HashSet<i32>,
    data_folder: String,
}

impl Mappings {
    pub fn new(table: &TableMetadata, definition: &Definition) -> Result<Self> {
        let mut mappings = Self {
            entries: NameMapping::entries(definition),
            lineage: Lineage::default(),
            rewound: Mutex::default(),
            remapped: HashSet::new(),
            converted: HashSet::new(),
            data_folder: table.data_folder(),
        };
        let Ok(entries) = &mappings.entries else { return Ok(mappings) };
        let current = NameMapping::of(entries.clone());
        for stored in &table.definition().history.schemas {
            current.collect_unmapped(&stored.schema()?.columns, &mut mappings.remapped);
        }
        mappings.lineage = Lineage::of(definition)?;
        let converted = mappings.conversions().flat_map(|(_, _, bound)| bound.field.walk()).map(|field| field.id);
        mappings.converted = converted.collect();
        Ok(mappings)
    }

    pub fn is_absent(&self) -> bool {
        self.entries.is_err()
    }

    /// Whether the file's statistics on this field describe that field. An importer files them by the mapping of its
    /// day, and even if the column has another type.
    pub fn trusts_stats(&self, file: &ContentFile, id: i32) -> bool {
        if self.converted.contains(&id) {
            return file.file_path.starts_with(&self.data_folder);
        }
        !self.remapped.contains(&id)
    }

    /// The mapping of a file without field IDs. `misfits` tells whether, under a mapping, the file has a column for a
    /// field that cannot be read as it: such a file was imported after the conversion, with the columns of before.
    pub fn of_file(
        &self,
        table: &TableMetadata,
        file: &ContentFile,
        misfits: impl Fn(&NameMapping, &Column) -> bool,
    ) -> Result<Arc<NameMapping>> {
        let entries = self.entries.as_ref();
        let entries =
            entries.map_err(|fix| Error::Unsupported(format!("{} has no field IDs. {fix}", file.file_path)))?;
        let sequence_number = file.file_sequence_number.unwrap_or(file.sequence_number);
        let mut later = BTreeSet::new();
        for (place, record, bound) in self.conversions().rev() {
            let is_older = match record.after {
                Some(point) if point.sequence_number.is_none() => {
                    point.includes(sequence_number, added_at(table, file)?)
                }
                point => point.is_some_and(|point| point.includes(sequence_number, None)),
            };
            if is_older || misfits(&self.rewound(entries, &later), &bound.field) {
                later.insert(place);
            }
        }
        Ok(self.rewound(entries, &later))
    }

    fn conversions(&self) -> impl DoubleEndedIterator<Item = (usize, &Record, &BoundUsing)> {
        self.lineage.records.iter().enumerate().filter_map(|(place, record)| {
            Some((place, record, record.for_late_files().filter(|bound| bound.replaces.is_some())?))
        })
    }

    fn rewound(&self, entries: &[MappedField], later: &BTreeSet<usize>) -> Arc<NameMapping> {
        let rewind = || {
            let mut entries = entries.to_vec();
            self.lineage.rewind_mapping(&mut entries, later);
            Arc::new(NameMapping::of(entries))
        };
        let mut known = self.rewound.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(later.clone()).or_insert_with(rewind).clone()
    }
}

/// When the file was added or, if that snapshot has expired, the time of the oldest that has not.
fn added_at(table: &TableMetadata, file: &ContentFile) -> Result<Option<i64>> {
    let snapshots = table.snapshots()?;
    let oldest = || snapshots.values().map(|snapshot| snapshot.timestamp_ms).min();
    Ok(snapshots.get(&file.snapshot_id).map(|snapshot| snapshot.timestamp_ms).or_else(oldest))
}
