//! Telling which of the rows that were written is which of those that were removed.
//!
//! A wrong match would store a wrong value, so a row that is in doubt is left over, and counted.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Field, Schema, SchemaRef, UInt32Type};
use datafusion::error::DataFusionError;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::super::patch::positions;
use super::super::row_lineage::{ROW_ID, RowLineage};
use super::super::setup::Setup;
use super::super::union::retain;
use super::digests::{Digest, digests, of_rows};
use super::past_file::Selection;
use crate::error::Result;
use crate::evolve::model::Column;
use crate::exec::write::{Batches, Sort, sort_memory};
use crate::table::format::FieldIndex;

/// The most changed rows that are held in memory, to look for chains among them.
const MOST_CHANGED: u64 = 1 << 20;

/// The place of a file among those of one side, and a position in it.
pub(super) type RowRef = (u32, u32);

/// What the writer may have done to the rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Motion {
    Copied,
    /// They were copied by a rewrite of ours, which gave new fields values.
    Extended,
    Changed,
}

/// The rows on both sides that are not matched yet.
#[derive(Clone)]
pub(super) struct Matcher {
    setup: Arc<Setup>,
    pub old: Vec<Selection>,
    pub new: Vec<Selection>,
    pub pairs: Vec<(RowRef, RowRef)>,
}

/// What is the same in a row before and after.
#[derive(Clone)]
enum Identity {
    RowId,
    /// Rows that are equal in all columns are interchangeable.
    Content(Vec<Column>),
    /// A key tells only if it is unique.
    Key(Vec<Column>),
}

impl Matcher {
    pub fn new(setup: &Arc<Setup>, old: Vec<Selection>, new: Vec<Selection>) -> Self {
        Self { setup: setup.clone(), old, new, pairs: vec![] }
    }

    /// Matches all that it can. The rows that are then left on both sides may be each other.
    pub async fn run(&mut self, motion: Motion) -> Result<()> {
        let have_ids = self.old.iter().all(|old| old.file.scan.file.first_row_id.is_some());
        if have_ids && self.new.iter().all(|new| new.file.stored.contains(&ROW_ID)) {
            self.pair(&Identity::RowId).await?;
            // The writer keeps IDs, so the rest were deleted, inserted, or given a value.
            if motion == Motion::Changed && (!self.pairs.is_empty() || self.stores_an_id().await?) {
                self.new.iter_mut().for_each(|new| new.rows.clear());
            }
        }
        let sides = self.new.iter().chain(self.old.iter().filter(|_| motion == Motion::Extended));
        let is_stored = |field: &Column| sides.clone().all(|side| side.file.stored.contains(&field.id));
        let columns = retain(&self.setup.union.columns, &is_stored);
        let first_by_content = self.pairs.len();
        self.pair(&Identity::Content(columns.clone())).await?;
        if self.read_as_in_java(&columns) {
            self.pair(&Identity::Content(columns.clone())).await?;
        }
        if motion == Motion::Changed && self.is_open() && !self.pair_by_key(&columns).await? && !self.is_in_order() {
            self.break_chains(&columns, first_by_content).await?;
        }
        Ok(())
    }

    /// Reads the old rows as Java does from now on. Gives whether any differ.
    fn read_as_in_java(&mut self, columns: &[Column]) -> bool {
        let switched = self.old.iter_mut().filter_map(|old| old.file.as_in_java(columns).map(|file| old.file = file));
        switched.count() > 0
    }

    fn is_open(&self) -> bool {
        count(&self.old) > 0 && count(&self.new) > 0
    }

    /// Whether each matched row has the same place among the rows that came as it had among those that left. Engines copy
    /// in order, so a row that has become what another was would be out of place.
    fn is_in_order(&self) -> bool {
        let unmatched_before = |side: &[Selection], (file, position): RowRef| {
            count(&side[..file as usize]) + side[file as usize].rows.rank(position.into())
        };
        let pairs = self.pairs.iter().sorted_unstable().collect_vec();
        pairs.is_sorted_by_key(|(_, new)| *new)
            && pairs.iter().all(|(old, new)| unmatched_before(&self.old, *old) == unmatched_before(&self.new, *new))
    }

    async fn stores_an_id(&self) -> Result<bool> {
        for new in &self.new {
            let mut batches = new.file.read(&RowLineage::columns()[..1], None).await?;
            while let Some(batch) = batches.try_next().await? {
                if batch.column(0).null_count() < batch.num_rows() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Matches by the identifier fields. Does nothing if the table has none, or if keys may have shifted among rows.
    async fn pair_by_key(&mut self, columns: &[Column]) -> Result<bool> {
        let is_stored = |id: &i32| self.old.iter().chain(&self.new).all(|side| side.file.stored.contains(id));
        let keys = [&self.setup.reader.schema.identifier_ids, &self.setup.after.schema.identifier_ids];
        let Some(ids) = keys.into_iter().find(|ids| !ids.is_empty() && ids.iter().all(is_stored)) else {
            return Ok(false);
        };
        let index = FieldIndex::of(&self.setup.union);
        let key = Identity::Key(ids.iter().filter_map(|id| Some(index.get(*id)?.root)).collect());
        let mut keyed = self.clone();
        keyed.pair(&key).await?;
        if keyed.is_open() && !keyed.is_in_order() {
            let others = Identity::Content(retain(columns, &|field| !ids.contains(&field.id)));
            if count(&keyed.new) > MOST_CHANGED {
                return Ok(false);
            }
            let inserted = distinct(&keyed.new, &others).await?;
            let mut removed = rows(self.old.clone(), others);
            while let Some((_, digests, _)) = removed.try_next().await? {
                if digests.iter().any(|digest| inserted.contains(digest)) {
                    return Ok(false);
                }
            }
        }
        *self = keyed;
        Ok(true)
    }

    /// Takes back the matches that may be chance: `SET n = n + 1` makes one row what another was. Such a row equals a
    /// changed one in all the columns that were not set.
    async fn break_chains(&mut self, columns: &[Column], first: usize) -> Result<()> {
        let mut untouched = vec![];
        let is_small = count(&self.old) + count(&self.new) <= MOST_CHANGED;
        for column in columns.iter().filter(|_| is_small) {
            let identity = Identity::Content(vec![column.clone()]);
            let (old, new) = (distinct(&self.old, &identity).await?, distinct(&self.new, &identity).await?);
            if old.is_subset(&new) || new.is_subset(&old) {
                untouched.push(column.clone());
            }
        }
        let identity = Identity::Content(untouched);
        let changed = distinct(&self.old, &identity).await?;

        let mut matched =
            self.old.iter().map(|old| Selection { rows: Default::default(), ..old.clone() }).collect_vec();
        self.pairs[first..].iter().for_each(|(old, _)| restore(&mut matched, *old));
        let mut batches = rows(matched, identity);
        while let Some((file, digests, positions)) = batches.try_next().await? {
            let doubted = digests.iter().zip(positions).filter(|(digest, _)| changed.contains(digest));
            doubted.for_each(|(_, position)| restore(&mut self.old, (file, position)));
        }
        let is_doubted =
            |((file, position), _): &mut (RowRef, RowRef)| self.old[*file as usize].rows.contains((*position).into());
        for (_, new) in self.pairs.extract_if(first.., is_doubted) {
            restore(&mut self.new, new);
        }
        Ok(())
    }

    /// Matches the rows of one identity, and takes them out.
    async fn pair(&mut self, identity: &Identity) -> Result<()> {
        if !self.is_open() {
            return Ok(());
        }
        let first_new = self.old.len() as u32;
        let mut sorted = self.sorted(identity)?;
        let mut close = |group: &mut Vec<RowRef>| {
            let (old, new) = group.split_at(group.partition_point(|(file, _)| *file < first_new));
            let new = new.iter().map(|(file, position)| (file - first_new, *position));
            if matches!(identity, Identity::Content(_)) || group.len() == 2 {
                for (old, new) in old.iter().zip(new) {
                    self.old[old.0 as usize].rows.remove(old.1.into());
                    self.new[new.0 as usize].rows.remove(new.1.into());
                    self.pairs.push((*old, new));
                }
            }
            group.clear();
        };
        let mut group = vec![];
        let mut current = None;
        while let Some(batch) = sorted.try_next().await? {
            let digests = batch.column(0).as_primitive::<Decimal128Type>().values();
            let [files, positions] = [1, 2].map(|at| batch.column(at).as_primitive::<UInt32Type>().values());
            for (row, digest) in digests.iter().enumerate() {
                if current.replace(*digest) != Some(*digest) {
                    close(&mut group);
                }
                group.push((files[row], positions[row]));
            }
        }
        close(&mut group);
        Ok(())
    }

    /// The digest, file and position of all rows of both sides, in that order. It spills under the session's limit.
    fn sorted(&self, identity: &Identity) -> Result<Batches> {
        // A decimal is Arrow's only number of 128 bits.
        let types =
            [("digest", DataType::Decimal128(38, 0)), ("file", DataType::UInt32), ("position", DataType::UInt32)];
        let schema: SchemaRef = Schema::new(types.map(|(name, ty)| Field::new(name, ty, false)).to_vec()).into();
        let shared = schema.clone();
        let batches = rows([&self.old[..], &self.new].concat(), identity.clone()).map(move |rows| {
            let (file, digests, positions) = rows?;
            let digests = Decimal128Array::from_iter_values(digests.into_iter().map(|digest| digest as i128));
            let columns: Vec<ArrayRef> = vec![
                Arc::new(digests.with_data_type(shared.field(0).data_type().clone())),
                Arc::new(UInt32Array::from_value(file, positions.len())),
                Arc::new(UInt32Array::from(positions)),
            ];
            Ok::<_, DataFusionError>(RecordBatch::try_new(shared.clone(), columns)?)
        });
        let order = schema.fields().iter().map(|field| col(field.name(), &schema).map(PhysicalSortExpr::new_default));
        let ordering = LexOrdering::new(order.collect::<Result<Vec<_>, _>>()?);
        let context = self.setup.state.task_ctx();
        Ok(Sort { ordering, memory: sort_memory(&context), context }.arrange(batches.boxed()))
    }
}

pub(super) fn count(side: &[Selection]) -> u64 {
    side.iter().map(|selection| selection.rows.len()).sum()
}

fn restore(side: &mut [Selection], (file, position): RowRef) {
    side[file as usize].rows.insert(position.into());
}

async fn distinct(side: &[Selection], identity: &Identity) -> Result<HashSet<Digest>> {
    let digests = rows(side.to_vec(), identity.clone());
    digests.map_ok(|(_, digests, _)| HashSet::from_iter(digests)).try_concat().await
}

/// The place of a file, and the digest and the position of some of its rows.
type Batch = (u32, Vec<Digest>, Vec<u32>);

fn rows(side: Vec<Selection>, identity: Identity) -> BoxStream<'static, Result<Batch>> {
    let read = move |(place, Selection { file, rows }): (u32, Selection)| {
        let identity = identity.clone();
        async move {
            let (columns, row_lineage) = match identity {
                Identity::RowId => (RowLineage::columns()[..1].to_vec(), RowLineage::of(&file.scan.file)),
                Identity::Content(columns) | Identity::Key(columns) => (columns, None),
            };
            let batches = file.read(&columns, Some(&rows)).await?.map(move |batch| {
                let batch = batch?;
                let values = &batch.columns()[..columns.len()];
                let digests = match row_lineage {
                    Some(row_lineage) => digests(&row_lineage.ids(&values[0], batch.column(1))?)?,
                    None => of_rows(values, batch.num_rows())?,
                };
                Ok((place, digests, positions(batch.columns()).iter().map(|position| *position as u32).collect()))
            });
            Result::<_>::Ok(batches)
        }
    };
    let selected = (0..).zip(side).filter(|(_, selection)| !selection.rows.is_empty());
    stream::iter(selected.collect_vec()).then(read).try_flatten().boxed()
}
