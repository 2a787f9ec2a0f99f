//! One reading of a file: some columns come in, the assignments are made, and the columns to write go out.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use futures::StreamExt;
use futures::stream::BoxStream;
use itertools::Itertools;

use super::assigner::{Assigner, Made};
use super::input::InputFile;
use super::row_lineage::RowLineage;
use super::union::{Projector, retain};
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Definition, Schema};
use crate::exec::scan::{ScanRequest, position_column};
use crate::exec::write::Layout;
use crate::progress::FileProgress;
use crate::table::format::Part;

pub(super) struct Pass {
    source: Arc<InputFile>,
    request: ScanRequest,
    pub assigner: Assigner,
    row_lineage: Option<RowLineage>,
    pub written: Vec<Column>,
    to_written: Vec<Part>,
    progress: FileProgress,
    rows_read: AtomicU64,
}

/// The columns that a pass gives.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Output<'a> {
    Changed,
    All,
    /// Just these, which are not for a file. A trial has none.
    Only(&'a [Column]),
}

/// One batch, after its assignments.
pub(super) struct Transformed {
    /// A value that has failed is NULL.
    pub columns: Vec<ArrayRef>,
    pub made: Vec<Made>,
}

impl Transformed {
    fn unless_failed(self) -> Result<Vec<ArrayRef>> {
        let has_failed = self.made.iter().any(|made| made.outcomes.first_failure().is_some());
        if has_failed { Err(Error::Interrupted) } else { Ok(self.columns) }
    }
}

impl Pass {
    pub fn new(source: &Arc<InputFile>, output: Output, progress: FileProgress) -> Result<Arc<Self>> {
        let setup = &source.setup;
        let inputs: HashSet<_> = source.assignments.iter().flat_map(|index| setup.inputs(*index)).collect();
        let made = source.assignments().flat_map(|assignment| assignment.bound.field.walk()).map(|field| field.id);
        let kept: HashSet<_> = setup.live.iter().chain(&source.stored).copied().chain(made).collect();
        let has = |field: &Column, ids: &HashSet<i32>| field.walk().any(|field| ids.contains(&field.id));

        let mut read = retain(&setup.union.columns, &|it| has(it, &kept) || has(it, &inputs));
        let mut written = match output {
            Output::Only(columns) => columns.to_vec(),
            Output::Changed | Output::All => {
                let changes = source.changes();
                let written = read.iter().filter(|column| output == Output::All || changes(column));
                let stays = |field: &Column| has(field, &kept) && !setup.rewrite.purged.contains_key(&field.id);
                let written = retain(&written.cloned().collect_vec(), &stays);
                source.refuse_unwritable(&written)?;
                written
            }
        };
        let needed = written.iter().map(|column| column.id).chain(source.assigned()).chain(inputs).collect();
        read.retain(|column| has(column, &needed));

        let row_lineage = RowLineage::of(source.file()).filter(|_| !matches!(output, Output::Only(_)));
        if row_lineage.is_some() {
            read.extend(RowLineage::columns());
            written.extend(RowLineage::columns());
        }
        if row_lineage.is_some() || source.recovered.rows > 0 || written.contains(&position_column()) {
            read.push(position_column());
        }
        Ok(Arc::new(Self {
            assigner: Assigner::new(setup, &source.assignments, &read)?,
            to_written: Projector::of(&read).columns(&written)?,
            request: source.request(read),
            source: source.clone(),
            row_lineage,
            written,
            progress,
            rows_read: AtomicU64::new(0),
        }))
    }

    /// The columns to write, for the live rows of these row groups. A row that fails ends them, and is in the stats.
    pub async fn rows(self: &Arc<Self>, groups: Range<usize>) -> Result<BoxStream<'static, Result<Vec<ArrayRef>>>> {
        Ok(self.outcomes(groups).await?.map(|batch| batch?.unless_failed()).boxed())
    }

    /// The same, with what became of each value. It goes on after a row that fails.
    pub async fn outcomes(self: &Arc<Self>, groups: Range<usize>) -> Result<BoxStream<'static, Result<Transformed>>> {
        let pass = self.clone();
        let batches = self.source.read(&self.request, groups).await?;
        let rows = batches.map(move |batch| pass.transform(&batch?)).then(async |rows| {
            // Decoding a row group never waits, and a task can only be stopped where it does.
            tokio::task::yield_now().await;
            rows
        });
        Ok(rows.boxed())
    }

    pub async fn all_rows(self: &Arc<Self>) -> Result<BoxStream<'static, Result<Vec<ArrayRef>>>> {
        self.rows(self.source.row_groups()).await
    }

    pub fn rows_read(&self) -> u64 {
        self.rows_read.load(Ordering::Relaxed)
    }

    pub fn read_ids(&self) -> HashSet<i32> {
        self.request.columns.iter().flat_map(Column::walk).map(|field| field.id).collect()
    }

    fn transform(&self, batch: &RecordBatch) -> Result<Transformed> {
        let mut columns = batch.columns().to_vec();
        let patched = self.source.recovered.apply(&self.request.columns, &mut columns)?;
        let (mut columns, changed, made) = self.assigner.apply(columns, batch.num_rows(), &patched)?;
        if let Some(row_lineage) = self.row_lineage {
            row_lineage.inherit(&mut columns, &changed)?;
        }
        self.rows_read.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
        self.progress.finish_rows(batch.num_rows() as u64);
        let columns = self.to_written.iter().map(|part| part.build(&columns, batch.num_rows())).try_collect()?;
        Ok(Transformed { columns, made })
    }

    /// The layout of the new files: in the table's new partitions and order, or else just as they come.
    pub fn layout(&self, is_new: bool) -> Result<Layout> {
        let setup = &self.source.setup;
        let schema = Arc::new(Schema { columns: self.written.clone(), identifier_ids: vec![] });
        let table = setup.table();
        let definition = Definition { schema, ..setup.after.clone() };
        if is_new {
            let order_id = setup.keeps_order(&BTreeSet::new()).then(|| table.metadata.sort_order_id());
            return Layout::under(table, definition, String::new(), order_id);
        }
        Layout::under(
            table,
            Definition { partitioning: vec![], sort_order: vec![], ..definition },
            self.source.partition_folders(),
            None,
        )
    }
}
