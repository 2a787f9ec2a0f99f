//! The columns for which a file can be late, and what a file's statistics and fields tell of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::super::setup::Setup;
use super::super::task::is_known_to_have;
use super::past_file::is_emptied;
use crate::evolve::model::{Column, Record, Rows, Standing, Type};
use crate::table::format::{ContentFile, FieldIndex, FieldPath, Literal, arrow_type};
use crate::table::metadata::Snapshot;

/// A column's place in [`LateColumns`].
pub(super) type ColumnIndex = usize;

pub(super) struct LateColumns {
    pub setup: Arc<Setup>,
    columns: Vec<LateColumn>,
    /// How many of them a `USING` has given values. The others are the structs around those and the fields within, which
    /// an engine can lose or set by themselves.
    given: usize,
    /// The places of the lineage's records that made them.
    places: Vec<usize>,
}

struct LateColumn {
    /// The field that it is before the statement, and then the others that it has been, newest first.
    fields: Vec<FieldPath>,
}

impl LateColumn {
    fn id(&self) -> i32 {
        self.fields[0].field().id
    }
}

impl LateColumns {
    /// `None` if the rewrite catches up on nothing.
    pub fn of(setup: &Arc<Setup>) -> Option<Self> {
        let rewrite = &setup.rewrite;
        rewrite.catch_up_step?;
        let stored = rewrite.catch_ups.iter().filter_map(|assignment| match assignment.rows {
            Rows::Late(place) if place < rewrite.first_own_record => Some((place, assignment.bound.field.id)),
            _ => None,
        });
        let (places, ids): (Vec<_>, Vec<_>) = stored.unzip();

        let mut wanted = setup.live.clone();
        wanted.extend(setup.assignments().flat_map(|(index, _)| setup.inputs(index)));
        let index = FieldIndex::of(&setup.union);
        let mut families: HashMap<i32, Vec<i32>> =
            setup.union.fields().map(|it| (setup.family(it.id), it.id)).into_group_map();
        let columns = ids.into_iter().rev().filter_map(|latest| {
            let mut ids = families.remove(&setup.family(latest))?;
            ids.sort_by_key(|id| (*id != latest, -id));
            let is_wanted = ids.iter().any(|id| wanted.contains(id));
            is_wanted.then(|| LateColumn { fields: ids.iter().filter_map(|id| index.get(*id)).collect() })
        });
        let mut columns = columns.collect_vec();
        let given = columns.len();
        let ancestries = columns.iter().filter_map(|column| setup.reader.schema.ancestry(column.id()));
        let others =
            ancestries.flat_map(|ancestry| [&ancestry[..], &fields_within(ancestry[ancestry.len() - 1])].concat());
        let others = others.filter(|field| families.remove(&setup.family(field.id)).is_some());
        let others = others.filter_map(|field| index.get(field.id)).collect_vec();
        columns.extend(others.into_iter().map(|path| LateColumn { fields: vec![path] }));
        (given > 0).then(|| Self { setup: setup.clone(), columns, given, places })
    }

    fn given(&self) -> impl Iterator<Item = &Column> {
        self.columns[..self.given].iter().map(|column| column.fields[0].field())
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.places.iter().map(|place| &self.setup.rewrite.lineage.records[*place])
    }

    /// Whether all the columns got their fields after this snapshot, so that none of its files was late yet.
    pub fn came_after(&self, snapshot: &Snapshot) -> bool {
        let schemas = &self.setup.table().metadata.definition().history.schemas;
        let lacks = |id: i32| {
            let stored = schemas.iter().find(|stored| Some(stored.id) == snapshot.schema_id);
            stored.is_some_and(|stored| stored.schema().is_ok_and(|schema| schema.fields().all(|field| field.id < id)))
        };
        self.records().all(|record| match record.after {
            Some(point) => point.includes(snapshot.sequence_number, Some(snapshot.timestamp_ms)),
            None => record.field_id().is_some_and(lacks),
        })
    }

    /// Whether no snapshot can have come between the first of their records and this one.
    pub fn came_with(&self, snapshot: &Snapshot) -> bool {
        let follows = |record: &Record| {
            record.after.and_then(|point| point.sequence_number) >= Some(snapshot.sequence_number - 1)
        };
        self.records().all(follows)
    }

    /// `false` if the statistics prove that the file is not late.
    pub fn may_be_late(&self, file: &ContentFile) -> bool {
        self.given().any(|field| !is_known_to_have(&self.setup, file, field))
    }

    /// The most rows that can lack a value in some column, by the file's statistics.
    pub fn most_vacancies(&self, file: &ContentFile) -> u64 {
        let of_field = |field: &Column| {
            let stats = self.setup.reader.stats(file, field.id).filter(|_| field.initial_default.is_none());
            file.record_count.saturating_sub(stats.and_then(|stats| stats.non_nulls()).unwrap_or(0))
        };
        let sum = self.given().map(of_field).fold(0, u64::saturating_add);
        sum.min(file.record_count)
    }

    /// The columns for which a file with these fields is late, and the structs around them that Java reads as NULL in it.
    pub fn late_in(&self, stored: &HashSet<i32>) -> Vec<ColumnIndex> {
        let rewrite = &self.setup.rewrite;
        let mut standing = rewrite.lineage.standing(stored, rewrite.first_own_record);
        let is_late = |id: &i32| matches!(standing.of(*id), Standing::Late(_) | Standing::Forgotten(_));
        let late: HashSet<i32> = self.columns.iter().map(LateColumn::id).filter(is_late).collect();
        let is_lost_with_them = |id: i32| {
            let holder = self.setup.reader.schema.field(id).filter(|holder| is_emptied(holder, stored));
            holder.is_some_and(|holder| holder.walk().any(|field| late.contains(&field.id)))
        };
        self.columns.iter().map(LateColumn::id).positions(|id| late.contains(&id) || is_lost_with_them(id)).collect()
    }

    /// The field under which a file with these fields has the column.
    pub fn held(&self, column: ColumnIndex, stored: &HashSet<i32>) -> Option<&FieldPath> {
        self.columns[column].fields.iter().find(|path| stored.contains(&path.field().id))
    }

    /// The fields that a donor gives values to, if it is owed these columns. Hidden ones too, which an undo will trust.
    pub fn wanted(&self, columns: &[ColumnIndex]) -> Vec<i32> {
        columns.iter().flat_map(|column| &self.columns[*column].fields).map(|path| path.field().id).collect()
    }

    /// `false` if the partitions or the bounds prove that `new` has no row that is in `old`.
    pub fn may_share_rows(&self, old: &ContentFile, new: &ContentFile) -> bool {
        let reader = &self.setup.reader;
        let are_apart = |column: &Column| {
            let ty = arrow_type(&column.ty);
            let bound = |bytes: Option<&[u8]>| Literal::from_bound(bytes?, &ty)?.typed(&ty);
            let old = reader.stats(old, column.id).filter(|stats| stats.nulls == Some(0))?;
            let new = reader.stats(new, column.id)?;
            Some(bound(old.upper)? < bound(new.lower)? || bound(new.upper)? < bound(old.lower)?)
        };
        // Writers disagree on the order of the others.
        let is_ordered = |column: &&Column| {
            let ty = arrow_type(&column.ty);
            column.ty == Type::String || ty.is_integer() || ty.is_temporal()
        };
        (old.spec_id != new.spec_id || old.partition == new.partition)
            && !reader.schema.columns.iter().filter(is_ordered).any(|column| are_apart(column) == Some(true))
    }
}

/// The fields of a struct, and of the structs among those.
fn fields_within(field: &Column) -> Vec<&Column> {
    let Type::Struct(fields) = &field.ty else { return vec![] };
    fields.iter().chain(fields.iter().flat_map(fields_within)).collect()
}
