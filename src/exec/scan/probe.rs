//! One question about the data, put to one file: first to its statistics, and if need be to the file itself.

use std::collections::{BTreeSet, HashSet};

use super::overflow;
use super::projection::{FieldLocation, FileSchema};
use super::reader::TableReader;
use super::rows::FileScanTask;
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Count, Question, Type};
use crate::table::format::{ContentFile, FieldIndex, FieldPath, Literal, Manifest};

/// A question, with the fields that it is about.
#[derive(Debug)]
pub(super) enum Probe {
    /// Data files, all or those of one spec.
    Files(Option<i32>),
    FilesWithoutIds,
    /// The primitive fields at or below the one asked about.
    Values(Vec<FieldPath>),
    EqualityDeletes(HashSet<i32>),
    Nulls(FieldPath),
    FilesLacking(FieldPath),
    RowsLacking(FieldPath),
    FilesOutOfRange(FieldPath),
}

impl Probe {
    pub fn new(question: Question, before: &FieldIndex, after: &FieldIndex) -> Result<Self> {
        let find = |first: &FieldIndex, second: &FieldIndex, id| {
            let path = first.get(id).or_else(|| second.get(id));
            path.ok_or_else(|| Error::NotFound(format!("No field has the ID {id}.")))
        };
        Ok(match question {
            Question::DataFiles => Self::Files(None),
            Question::FilesInSpec(id) => Self::Files(Some(id)),
            Question::FilesWithoutIds => Self::FilesWithoutIds,
            Question::Values(id) => {
                let path = find(before, after, id)?;
                let leaves = path.field().walk().filter(|field| !field.ty.is_nested());
                Self::Values(leaves.map(|leaf| find(before, after, leaf.id)).collect::<Result<_>>()?)
            }
            Question::EqualityDeletes(id) => {
                Self::EqualityDeletes(find(before, after, id)?.field().walk().map(|field| field.id).collect())
            }
            Question::Nulls(id) => Self::Nulls(find(after, before, id)?),
            Question::FilesLacking(id) => Self::FilesLacking(find(after, before, id)?),
            Question::RowsLacking(id) => Self::RowsLacking(find(after, before, id)?),
            Question::FilesOutOfRange(id) => Self::FilesOutOfRange(find(after, before, id)?),
        })
    }

    /// Adds the IDs of the fields whose statistics may answer the probe.
    pub fn add_wanted(&self, wanted: &mut BTreeSet<i32>) {
        match self {
            Self::Values(leaves) => wanted.extend(leaves.iter().map(|leaf| leaf.field().id)),
            Self::Nulls(field)
            | Self::FilesLacking(field)
            | Self::RowsLacking(field)
            | Self::FilesOutOfRange(field) => wanted.extend(field.field().walk().map(|field| field.id)),
            Self::Files(_) | Self::FilesWithoutIds | Self::EqualityDeletes(_) => {}
        }
    }

    /// The file's share of the answer, or `None` if it must be opened.
    pub fn ask_statistics(
        &self,
        reader: &TableReader,
        manifest: &Manifest,
        file: &ContentFile,
        has_deletes: bool,
    ) -> Option<Count> {
        match self {
            // These are not counted file by file.
            Self::Files(_) | Self::EqualityDeletes(_) => Some(Count::Exactly(0)),
            Self::FilesWithoutIds => None,
            Self::Values(leaves) => {
                let values = leaves.iter().map(|leaf| values(reader, manifest, file, leaf));
                Some(match values.fold(Count::Exactly(0), sum) {
                    Count::Exactly(count @ 1..) if has_deletes => Count::AtMost(count),
                    count => count,
                })
            }
            Self::Nulls(field) => {
                nulls(reader, file, field).filter(|nulls| *nulls == 0 || !has_deletes).map(Count::Exactly)
            }
            Self::FilesOutOfRange(field) if values(reader, manifest, file, field).is_zero() => Some(Count::Exactly(0)),
            Self::FilesOutOfRange(field) => {
                overflow::by_bounds(reader.stats(file, field.field().id)?, field).map(|any| Count::Exactly(any.into()))
            }
            Self::FilesLacking(field) | Self::RowsLacking(field) => {
                let is_there = |field: &Column| {
                    reader.stats(file, field.id).is_some_and(|stats| stats.values.is_some_and(|count| count > 0))
                        || reader.identity_value(file, field.id).is_some()
                };
                field.field().walk().any(is_there).then_some(Count::Exactly(0))
            }
        }
    }

    /// The file's share of a question about fields, or `None` if its rows must be read.
    pub fn ask_footer(&self, schema: &FileSchema, data: &FileScanTask) -> Result<Option<u64>> {
        Ok(match self {
            Self::FilesLacking(field) => Some(matches!(schema.locate(field), FieldLocation::Absent).into()),
            Self::RowsLacking(field) if matches!(schema.locate(field), FieldLocation::Absent) => {
                Some(data.file.record_count)
            }
            Self::Nulls(field) => match schema.locate(field) {
                FieldLocation::InFile(stored, _) if !stored.is_nullable() => Some(0),
                FieldLocation::Absent if !schema.fill(field.field())?.is_null() => Some(0),
                FieldLocation::Absent if field.is_top_level() && data.deletes.is_empty() => {
                    Some(data.file.record_count)
                }
                _ => None,
            },
            _ => Some(0),
        })
    }
}

/// Adds each count to the one at its position.
pub(super) fn add(counts: &mut [Count], more: impl IntoIterator<Item = (usize, Count)>) {
    for (position, count) in more {
        counts[position] = sum(counts[position], count);
    }
}

pub(super) fn sum(a: Count, b: Count) -> Count {
    combine(a, b, u64::saturating_add)
}

pub(super) fn combine(a: Count, b: Count, numbers: fn(u64, u64) -> u64) -> Count {
    use Count::*;
    match (a, b) {
        (Exactly(a), Exactly(b)) => Exactly(numbers(a, b)),
        (Exactly(a) | AtMost(a), Exactly(b) | AtMost(b)) => AtMost(numbers(a, b)),
        _ => Unknown,
    }
}

/// The non-null values of a primitive field, before deletes.
fn values(reader: &TableReader, manifest: &Manifest, file: &ContentFile, leaf: &FieldPath) -> Count {
    let field = leaf.field();
    let stats = reader.stats(file, field.id);
    if field.ty == Type::Unknown {
        return Count::Exactly(0);
    }
    if let Some(value) = reader.identity_value(file, field.id) {
        return Count::Exactly(if *value == Literal::Null { 0 } else { file.record_count });
    }
    if stats.is_none() && file.is_added && reader.mappings.is_absent() && manifest.predates(field.id) {
        if !leaf.root.walk().any(|field| field.initial_default.is_some()) {
            return Count::Exactly(0);
        }
        if leaf.is_top_level() {
            return Count::Exactly(file.record_count);
        }
    }
    if leaf.is_repeated() {
        return stats.and_then(|stats| stats.values).map_or(Count::Unknown, Count::AtMost);
    }
    match stats.and_then(|stats| stats.non_nulls()) {
        Some(count) => Count::Exactly(count),
        None if field.required && leaf.ancestors().all(|parent| parent.required) => Count::Exactly(file.record_count),
        None => Count::AtMost(file.record_count),
    }
}

/// The nulls of a field where its parent is not null, before deletes, if the manifest proves their number.
fn nulls(reader: &TableReader, file: &ContentFile, path: &FieldPath) -> Option<u64> {
    let field = path.field();
    // No file has a field that is only being added, unless a mapping finds its name in one.
    let last_id = reader.table.metadata.definition().history.last_column_id;
    if field.id > last_id && reader.mappings.is_absent() {
        let is_under_null = path.ancestors().any(|parent| parent.id > last_id && parent.initial_default.is_none());
        let has_none = is_under_null || field.initial_default.is_some();
        return if has_none { Some(0) } else { path.is_top_level().then_some(file.record_count) };
    }
    if path.is_repeated() {
        return None;
    }
    if is_always_present(reader, file, field) {
        return Some(0);
    }
    // Below the top, the statistics cannot tell a null field from a null parent.
    if !path.is_top_level() || field.ty.is_nested() {
        return None;
    }
    reader.stats(file, field.id)?.nulls
}

/// Whether every row has a value at or below this field.
fn is_always_present(reader: &TableReader, file: &ContentFile, field: &Column) -> bool {
    match &field.ty {
        Type::Struct(fields) => fields.iter().any(|field| is_always_present(reader, file, field)),
        Type::List(_) | Type::Map(_) => false,
        _ => match reader.stats(file, field.id) {
            Some(stats) if stats.nulls.is_some() => stats.non_nulls() == Some(file.record_count),
            _ => reader.identity_value(file, field.id).is_some_and(|value| *value != Literal::Null),
        },
    }
}
