//! The other engine's operations on rows. Each also notes what the rows of `main` must be from then on.

use iceberg::spec::{FormatVersion, PartitionSpec, SchemaRef};
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;
use serde_json::json;

use super::files::{DataFile, LAST_UPDATED, ROW_ID, Record, id_of, live_row_ids};
use super::snapshot::{NewSnapshot, has_sources};
use super::{Context, Rows, Written};
use crate::simulation::setup::{FIELD_ID_OF_ID, FIELD_ID_OF_V, KEPT_ROW};

/// How a row leaves its file. Format 1 can only copy the others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    CopyOnWrite,
    ByPosition,
    ByKey,
}

pub(super) fn append(cx: &mut Context) -> Option<()> {
    let mut change = Change::new(cx)?;
    change.insert(cx);
    change.commit(cx, "append")
}

/// Appends as a stream does that started long ago. Two rows share the file, so that one can be copied beside the other.
pub(super) fn append_late(cx: &mut Context) -> Option<()> {
    let mut change = Change::with_oldest_schema(cx)?;
    change.insert(cx);
    change.insert(cx);
    change.commit(cx, "append")
}

/// Writes a whole row without reading the old one, as Flink does, perhaps with an old schema.
pub(super) fn upsert(cx: &mut Context) -> Option<()> {
    let is_stale = cx.table().format_version() > FormatVersion::V1 && cx.random.random_bool(0.5);
    let mut change = if is_stale { Change::with_oldest_schema(cx)? } else { Change::new(cx)? };
    let old = change.take_row(cx, Mode::ByKey)?;
    change.write_whole(cx, id_of(&old));
    change.commit(cx, "overwrite")
}

pub(super) fn update(cx: &mut Context, mode: Mode) -> Option<()> {
    let mut change = Change::new(cx)?;
    change.update(cx, mode)?;
    change.commit(cx, "overwrite")
}

/// Updates one row, and inserts another.
pub(super) fn merge(cx: &mut Context, mode: Mode) -> Option<()> {
    let mut change = Change::new(cx)?;
    change.update(cx, mode)?;
    change.insert(cx);
    change.commit(cx, "overwrite")
}

pub(super) fn delete(cx: &mut Context, mode: Mode) -> Option<()> {
    let mut change = Change::new(cx)?;
    let old = change.take_row(cx, mode)?;
    change.rows.remove(&id_of(&old));
    let operation = if change.records.is_empty() { "delete" } else { "overwrite" };
    change.commit(cx, operation)
}

/// Rewrites `main` with the columns of the current schema, as one file for each partition of the current spec.
pub(super) fn compact(cx: &mut Context) -> Option<()> {
    let mut change = Change::new(cx)?;
    change.records.extend(change.snapshot.files.iter().flat_map(DataFile::live).map(|(_, record)| record.clone()));
    change.snapshot.remove_where(|_| true);
    change.commit(cx, "replace")
}

/// Takes back the last commit to `main`, whoever made it.
pub(super) fn roll_back(cx: &mut Context) -> Option<()> {
    let table = cx.table();
    let head = table.current_snapshot().filter(|_| !cx.world.rest.shows_head_only)?;
    let parent = table.snapshot_by_id(head.parent_snapshot_id()?)?;
    let (before, after) = (live_row_ids(cx.world, head)?, live_row_ids(cx.world, parent)?);
    match cx.done.rows_before.get(&head.snapshot_id()) {
        Some(rows) => cx.done.rows = rows.clone(),
        // The rows that the table starts with stay.
        None if cx.done.rows.keys().any(|id| !after.contains(id)) => return None,
        None => {
            cx.done.undid_writer_at.get_or_insert(cx.now);
            cx.done.undone_inserts.extend(before.into_iter().filter(|id| !after.contains(id)));
        }
    }
    let id = parent.snapshot_id();
    cx.commit(json!([{"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": id}]));
    Some(())
}

/// One commit's change to the rows.
struct Change {
    snapshot: NewSnapshot,
    schema: SchemaRef,
    spec: PartitionSpec,
    /// The field ID of `q` in that schema.
    q: i32,
    /// What it writes.
    records: Vec<Record>,
    /// What `main` has afterwards.
    rows: Rows,
    changes_unknown_row: bool,
}

impl Change {
    fn new(cx: &Context) -> Option<Self> {
        let snapshot = NewSnapshot::on_main(cx)?;
        let (schema, spec) =
            (snapshot.table.current_schema().clone(), (**snapshot.table.default_partition_spec()).clone());
        let (q, rows) = (schema.field_id_by_name("q")?, cx.done.rows.clone());
        Some(Self { snapshot, schema, spec, q, records: vec![], rows, changes_unknown_row: false })
    }

    fn with_oldest_schema(cx: &Context) -> Option<Self> {
        let change = Self::new(cx)?;
        let table = &change.snapshot.table;
        let schema = table.schemas_iter().min_by_key(|schema| schema.schema_id())?.clone();
        let specs = table.partition_specs_iter().filter(|spec| has_sources(&schema, spec));
        let spec = (**specs.min_by_key(|spec| spec.spec_id())?).clone();
        Some(Self { q: schema.field_id_by_name("q")?, schema, spec, ..change })
    }

    fn insert(&mut self, cx: &mut Context) {
        let id = cx.done.new_number();
        self.write_whole(cx, id);
    }

    fn write_whole(&mut self, cx: &mut Context, id: i32) {
        let (v, q) = (cx.done.new_number(), cx.done.new_number());
        self.records.push([(FIELD_ID_OF_ID, id.into()), (FIELD_ID_OF_V, v.into()), (self.q, q.into())].into());
        self.rows.insert(id, Written { v, q, q_field: self.q, at: cx.now });
    }

    /// Sets `v` or `q` in a row, and writes the rest as the current schema reads it.
    fn update(&mut self, cx: &mut Context, mode: Mode) -> Option<()> {
        let mut record = self.take_row(cx, mode)?;
        let (row, value) = (self.rows.get_mut(&id_of(&record))?, cx.done.new_number());
        if cx.random.random_bool(0.3) {
            record.insert(self.q, value.into());
            *row = Written { q: value, q_field: self.q, at: cx.now, ..*row };
        } else {
            record.insert(FIELD_ID_OF_V, value.into());
            row.v = value;
        }
        let is_known = match self.snapshot.table.format_version() {
            FormatVersion::V3 => record.contains_key(&ROW_ID),
            _ => self.schema.identifier_field_ids().next().is_some(),
        };
        self.changes_unknown_row |= !is_known && !record.contains_key(&self.q);
        record.remove(&LAST_UPDATED);
        self.records.push(record);
        Some(())
    }

    /// Removes a row that no writer has inserted, and gives it. Late rows are favoured.
    fn take_row(&mut self, cx: &mut Context, mode: Mode) -> Option<Record> {
        let files = self.snapshot.files.clone();
        let live = files.iter().flat_map(|file| file.live().map(move |(position, record)| (file, position, record)));
        let choices = live.filter(|(.., record)| id_of(record) != KEPT_ROW && self.rows.contains_key(&id_of(record)));
        let choices = choices.sorted_by_key(|(.., record)| id_of(record)).collect_vec();
        let weight = |(.., record): &(_, _, &Record)| if record.contains_key(&self.q) { 1 } else { 4 };
        let &(file, position, record) = choices.choose_weighted(cx.random, weight).ok()?;
        match (mode, self.snapshot.table.format_version()) {
            (Mode::CopyOnWrite, _) | (_, FormatVersion::V1) => {
                self.snapshot.remove(file);
                self.records.extend(file.live().filter(|(other, _)| *other != position).map(|(_, it)| it.clone()));
            }
            (Mode::ByPosition, _) => self.snapshot.delete_by_position(cx, file, position),
            (Mode::ByKey, _) => self.snapshot.delete_by_key(cx, file, record),
        }
        Some(record.clone())
    }

    fn commit(mut self, cx: &mut Context, operation: &str) -> Option<()> {
        let nulled = self.records.iter().filter(|record| !record.contains_key(&self.q)).map(id_of).collect_vec();
        self.snapshot.add_rows(cx, &self.schema, &self.spec, self.records);
        let id = self.snapshot.commit(cx, operation)?;
        cx.done.rows_before.insert(id, std::mem::replace(&mut cx.done.rows, self.rows));
        cx.done.nulled_rows.extend(nulled);
        cx.done.has_changed_unknown_row |= self.changes_unknown_row;
        Some(())
    }
}
