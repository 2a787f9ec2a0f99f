//! Putting rows in the order of their keys, and in batches that are quick to encode.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat, concat_batches, take, take_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::once::plan_of;
use super::sort_pool::SortPool;
use crate::exec::values::in_form;

/// The memory of all the sorts together, unless the session has a limit. A sort may need each row twice.
const SORT_MEMORY: usize = 4 << 30;
/// The size of a batch that is sorted by itself. DataFusion is slow to merge hundreds.
const RUN_BYTES: usize = 32 << 20;
/// The size of a batch that is encoded. With several pages of a column in a row, its compressor stays in the cache.
const BATCH_BYTES: usize = 16 << 20;
const MOST_BATCH_ROWS: usize = 1 << 16;
const SORT_KEY: &str = "sort_key";

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The sort of one stream of rows.
#[derive(Clone)]
pub(crate) struct Sort {
    /// `None` if any order will do.
    pub ordering: Option<LexOrdering>,
    pub context: Arc<TaskContext>,
    /// It is this sort's alone. In a shared pool, another could take what it needs to spill.
    pub memory: usize,
}

impl Sort {
    /// Puts any number of rows in order: on disk if they outgrow the memory.
    pub fn arrange(self, rows: Batches) -> Batches {
        let Some(ordering) = self.ordering.clone() else { return joined(rows, self.batch_bytes()) };
        let sorted = async move {
            let run_bytes = RUN_BYTES.min(self.memory / 16);
            let keyed = rows.map(move |batch| with_sort_key(&batch?, &ordering).map(|rows| cut(rows, run_bytes)));
            let mut runs = joined(keyed.try_flatten().boxed(), run_bytes);
            let Some(first) = runs.try_next().await? else { return Ok(stream::empty().boxed()) };
            let context = self.own_context(self.batch_rows(first.num_rows(), get_record_batch_memory_size(&first)))?;
            let key = first.num_columns() - 1;
            let by_key = [PhysicalSortExpr::new_default(Arc::new(Column::new(SORT_KEY, key)))];
            let runs = RecordBatchStreamAdapter::new(first.schema(), stream::iter([Ok(first)]).chain(runs));
            let sorted = SortExec::new(by_key.into(), plan_of(Box::pin(runs))?).execute(0, context.into())?;
            Result::<_>::Ok(sorted.map(move |batch| Ok(batch?.project(&Vec::from_iter(0..key))?)).boxed())
        };
        stream::once(sorted).try_flatten().boxed()
    }

    /// Sorts rows of about `bytes` in one piece, which spares a merge and two copies. It starts when it is first polled.
    pub(super) fn in_memory(self, parts: Vec<RecordBatch>, bytes: usize) -> Batches {
        let sorted = async move {
            let (Some(first), Some(ordering)) = (parts.first(), &self.ordering) else {
                return internal_err!("a sort has no rows or no order");
            };
            let order = order(&sort_keys(&parts, ordering)?);
            // A column at a time, so that it is still in the cache when its rows are picked.
            let sorted = |at| Result::<_>::Ok(take(&whole(&parts, |part| Ok(part.column(at).clone()))?, &order, None)?);
            let columns = (0..first.num_columns()).map(sorted).try_collect()?;
            let rows = RecordBatch::try_new(first.schema(), columns)?;
            let (count, step) = (order.len(), self.batch_rows(order.len(), bytes));
            let batches = (0..count).step_by(step).map(move |start| Ok(rows.slice(start, step.min(count - start))));
            Result::<_>::Ok(stream::iter(batches))
        };
        stream::once(sorted).try_flatten().boxed()
    }

    /// A merge holds a few batches for each file that it has spilled.
    fn batch_bytes(&self) -> usize {
        BATCH_BYTES.min(self.memory / 128)
    }

    /// The rows of a sorted batch, if so many `rows` have so many `bytes`.
    fn batch_rows(&self, rows: usize, bytes: usize) -> usize {
        let rows_in = |size: usize| size / (bytes / rows.max(1)).max(1);
        let wanted = rows_in(self.batch_bytes()).min(MOST_BATCH_ROWS).max(self.context.session_config().batch_size());
        wanted.min(rows_in(self.memory / 64)).max(1)
    }

    fn own_context(&self, batch_rows: usize) -> Result<TaskContext> {
        let config =
            self.context.session_config().clone().with_batch_size(batch_rows).with_sort_spill_reservation_bytes(0);
        let runtime = RuntimeEnvBuilder::from_runtime_env(&self.context.runtime_env());
        let runtime = runtime.with_memory_pool(Arc::new(SortPool::new(self.memory))).build_arc()?;
        Ok(TaskContext::default().with_session_config(config).with_runtime(runtime))
    }
}

/// The memory of all of a statement's sorts together.
pub(crate) fn sort_memory(context: &TaskContext) -> usize {
    match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(limit) => limit,
        _ if context.runtime_env().disk_manager.tmp_files_enabled() => SORT_MEMORY,
        _ => usize::MAX,
    }
}

/// One column of all the parts.
fn whole(parts: &[RecordBatch], column: impl Fn(&RecordBatch) -> Result<ArrayRef>) -> Result<ArrayRef> {
    let pieces: Vec<_> = parts.iter().map(column).try_collect()?;
    Ok(concat(&pieces.iter().map(AsRef::as_ref).collect_vec())?)
}

/// For each row, bytes that compare as its keys do.
fn sort_keys(parts: &[RecordBatch], ordering: &LexOrdering) -> Result<Rows> {
    let (mut fields, mut keys) = (vec![], vec![]);
    for key in ordering {
        let values = whole(parts, |part| Ok(key.evaluate_to_sort_column(part)?.values))?;
        fields.push(SortField::new_with_options(values.data_type().clone(), key.options));
        keys.push(values);
    }
    Ok(RowConverter::new(fields)?.convert_columns(&keys)?)
}

/// The positions of the rows, by their keys. Equal ones keep their order.
fn order(keys: &Rows) -> UInt32Array {
    // Most keys fit a number, or differ within it, and then no comparison has to look them up.
    let start = |key: &[u8]| {
        let mut bytes = [0; 16];
        let length = key.len().min(bytes.len());
        bytes[..length].copy_from_slice(&key[..length]);
        let number = u128::from_be_bytes(bytes);
        // Without the alignment of a `u128`, there is a quarter less to move.
        ((number >> 64) as u64, number as u64)
    };
    let mut order = keys.iter().map(|key| start(key.data())).zip(0u32..).collect_vec();
    order.sort_unstable();
    for ties in order.chunk_by_mut(|one, next| one.0 == next.0) {
        ties.sort_by_key(|(_, row)| keys.row(*row as usize));
    }
    UInt32Array::from_iter_values(order.into_iter().map(|(_, row)| row))
}

/// The rows in a form whose memory DataFusion's sort counts rightly.
///
/// Their keys come last, as one column. Of several its merge would make one, which can outgrow all that it has counted.
/// And they have no views, since it would hold on to, and count many times, all the buffers that those point into.
fn with_sort_key(batch: &RecordBatch, ordering: &LexOrdering) -> Result<RecordBatch> {
    let plain = |ty: &DataType| if *ty == DataType::Utf8View { DataType::Utf8 } else { ty.clone() };
    let fields = batch.schema_ref().fields().iter().map(|it| it.as_ref().clone().with_data_type(plain(it.data_type())));
    let columns = batch.columns().iter().map(|column| in_form(column, &plain(column.data_type())));
    let keys: ArrayRef = Arc::new(sort_keys(std::slice::from_ref(batch), ordering)?.try_into_binary()?);
    let schema = Schema::new(fields.chain([Field::new(SORT_KEY, DataType::Binary, false)]).collect_vec());
    Ok(RecordBatch::try_new(schema.into(), columns.chain([Ok(keys)]).try_collect()?)?)
}

/// Cuts a batch into parts of about `bytes`. They are copies, since a slice counts as all of it.
fn cut(batch: RecordBatch, bytes: usize) -> Batches {
    let (rows, parts) = (batch.num_rows(), get_record_batch_memory_size(&batch).div_ceil(bytes.max(1)));
    if parts <= 1 {
        return stream::iter([Ok(batch)]).boxed();
    }
    let step = rows.div_ceil(parts).max(1);
    let part = move |start| {
        let positions = UInt32Array::from_iter_values(start as u32..rows.min(start + step) as u32);
        Ok(take_record_batch(&batch, &positions)?)
    };
    stream::iter((0..rows).step_by(step).map(part)).boxed()
}

/// Joins batches until they have `bytes`.
fn joined(batches: Batches, bytes: usize) -> Batches {
    let runs = stream::try_unfold(batches.fuse(), move |mut batches| async move {
        let (mut run, mut size) = (vec![], 0);
        while size <= bytes
            && let Some(batch) = batches.try_next().await?
        {
            size += get_record_batch_memory_size(&batch);
            run.push(batch);
        }
        let Some(first) = run.first() else { return Ok(None) };
        Ok(Some((concat_batches(&first.schema(), &run)?, batches)))
    });
    runs.boxed()
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::AsArray;
    use datafusion::arrow::datatypes::UInt32Type;

    use super::*;

    #[tokio::test]
    async fn rows_that_are_all_key_are_sorted_in_little_memory() -> Result<()> {
        const ROWS: u32 = 600_000;
        let batches = (0..ROWS).step_by(8000).map(|start| {
            let shuffled = (start..start + 8000).map(|row| row * 7001 % ROWS);
            let part = |of: fn(u32) -> u32| Arc::new(UInt32Array::from_iter_values(shuffled.clone().map(of))) as _;
            Ok(RecordBatch::try_from_iter([("high", part(|it| it / 1000)), ("low", part(|it| it % 1000))])?)
        });
        let key = |(at, name)| PhysicalSortExpr::new_default(Arc::new(Column::new(name, at)));
        let ordering = LexOrdering::new(["high", "low"].into_iter().enumerate().map(key));
        let sort = Sort { ordering, context: Arc::default(), memory: 6 << 20 };
        let sorted: Vec<_> = sort.arrange(stream::iter(batches).boxed()).try_collect().await?;
        let numbers = sorted.iter().flat_map(|batch| {
            let [high, low] = ["high", "low"].map(|name| batch[name].as_primitive::<UInt32Type>().values());
            high.iter().zip(low).map(|(high, low)| high * 1000 + low)
        });
        assert!(numbers.eq(0..ROWS));
        Ok(())
    }
}
