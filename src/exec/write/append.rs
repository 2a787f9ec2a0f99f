//! Committing the files of an `INSERT`, on top of whatever was committed while it ran.

use std::collections::HashSet;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::evolve::model::{Column, Definition, Event, LINEAGE, Lineage, Name, SWEEP};
use crate::table::catalog::Table;
use crate::table::format::ContentFile;
use crate::table::metadata::TableMetadata;
use crate::table::transaction::{Operation, SnapshotUpdate, Transaction};

/// Data files that await their commit.
pub(crate) struct Append {
    /// The table as it was when they were written.
    pub written_for: Table,
    pub rows: u64,
    snapshot: SnapshotUpdate,
    /// The fields in which they have a NULL.
    with_nulls: HashSet<i32>,
}

impl Append {
    pub(super) fn new(written_for: Table, files: Vec<ContentFile>, with_nulls: HashSet<i32>) -> Self {
        let rows = files.iter().map(|file| file.record_count).sum();
        Self {
            snapshot: SnapshotUpdate::append(written_for.metadata.definition(), files),
            written_for,
            rows,
            with_nulls,
        }
    }

    pub fn onto(&self, base: Table) -> Transaction {
        let snapshots = (self.rows > 0).then(|| self.snapshot.clone()).into_iter().collect();
        Transaction::Update { base, definition: None, snapshots, removal: Default::default(), rests_on_data: false }
    }
}

#[async_trait]
impl Operation for Append {
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Transaction>> {
        let first = &self.written_for;
        let base = base.filter(|base| first.is_same_table(base));
        let base = base.ok_or_else(|| lost_race(first, "it was dropped or replaced"))?;
        check_still_fits(first, &base.metadata, &self.with_nulls)?;
        Ok(Some(self.onto(base)))
    }

    fn retries_exhausted(&self) -> Error {
        lost_race(&self.written_for, "other writers kept committing first (see commit.retry.num-retries)")
    }
}

fn lost_race(table: &Table, why: &str) -> Error {
    Error::Conflict(format!(
        "Cannot insert into {}: while the INSERT ran, {why}. No row was added. Look at the table, and run it again.",
        table.name
    ))
}

/// Files stay valid under most changes to a table. This fails on the others.
fn check_still_fits(first: &Table, now: &TableMetadata, with_nulls: &HashSet<i32>) -> Result<()> {
    let before = first.metadata.definition();
    let now = now.definition();
    let written: HashSet<i32> = before.schema.fields().map(|field| field.id).collect();
    if before.properties.get(SWEEP) != now.properties.get(SWEEP) {
        return Err(lost_race(first, "an expiry deleted the table's uncommitted files"));
    }
    if let Some(why) = missed_rewrite(before, now)? {
        return Err(lost_race(first, &why));
    }
    let reads_null = |field: &&Column| {
        if written.contains(&field.id) { with_nulls.contains(&field.id) } else { field.initial_default.is_none() }
    };
    let present = now.schema.fields().filter(|field| written.contains(&field.id) || field.initial_default.is_some());
    let fields = now.schema.columns.iter().chain(present.flat_map(|parent| parent.ty.children()));
    if let Some(path) =
        fields.filter(|field| field.required).find(reads_null).and_then(|field| now.schema.path(field.id))
    {
        return Err(lost_race(first, &format!("{path} became NOT NULL, and a row has no value for it")));
    }
    if !now
        .history
        .specs
        .iter()
        .any(|spec| spec.id == before.history.current_spec_id && spec.fields == before.partitioning)
    {
        return Err(lost_race(first, "its partition spec was removed"));
    }
    // Several engines cannot read a table that has files under such a spec.
    match before.live_partitioning().find(|field| now.schema.field(field.source_id).is_none()) {
        Some(field) => Err(lost_race(first, &format!("the source of its partition field {} was dropped", field.name))),
        None => Ok(()),
    }
}

/// The rewrite, if there was one, after which files of the earlier definition would be late or hold purged values.
fn missed_rewrite(before: &Definition, now: &Definition) -> Result<Option<String>> {
    if before.properties.get(LINEAGE) == now.properties.get(LINEAGE) {
        return Ok(None);
    }
    let is_written = |id: &i32| before.schema.field(*id).is_some();
    let first_unseen = Lineage::of(before)?.next_number();
    let lineage = Lineage::of(now)?;
    Ok(lineage.records.iter().filter(|record| record.number >= first_unseen).find_map(|record| match &record.event {
        Event::Purge { name, field_ids } => {
            field_ids.iter().any(is_written).then(|| format!("{} was purged", Name::exact(name)))
        }
        _ => {
            let id = Some(record.for_late_files()?.field.id).filter(|id| !is_written(id))?;
            Some(format!("{} got its values from a USING", now.schema.path(id)?))
        }
    }))
}
