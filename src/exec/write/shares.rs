//! Dividing keyed rows among writers, so that no partition has two, and each gets its rows in order.
//!
//! Rows go into groups by a hash of their partition. If all fit the memory, each group is sorted there for a writer of its
//! own. Otherwise each core takes some groups, in a sort that spills. An open file for every partition could not spill.

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::BatchPartitioner;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, SinkExt, StreamExt, TryStreamExt, future};
use itertools::Itertools;

use super::layout::Layout;
use super::sort::{Batches, Sort, sort_memory};
use crate::error::Result;
use crate::table::io::in_parallel;

/// The size up to which a group is quicker to sort in one piece.
const GROUP_BYTES: usize = 512 << 20;
const LEAST_GROUPS: usize = 128;
/// The batches that wait for a sort which is busy.
const BATCHES_AHEAD: usize = 16;

/// One batch, as the rows of each group that has some.
struct Divided {
    parts: Vec<(usize, RecordBatch)>,
    row_bytes: usize,
}

/// The rows of each writer. `cores` of them must be read at a time.
pub(super) async fn shares(
    rows: Batches,
    layout: Arc<Layout>,
    context: Arc<TaskContext>,
    cores: usize,
) -> Result<Vec<Batches>> {
    let memory = sort_memory(&context);
    // One writer gives the fewest files, and its columns are still encoded on all cores.
    let writers = if layout.partitioning().is_empty() { 1 } else { cores };
    let sort = Sort { ordering: layout.ordering(), context, memory: memory / writers };
    if sort.ordering.is_none() {
        return Ok(vec![sort.arrange(rows)]);
    }
    let groups = LEAST_GROUPS.max(4 * cores);
    let divided = rows.map(move |batch| {
        let layout = layout.clone();
        in_parallel(async move { divide(batch?, &layout, groups) })
    });
    let mut divided = divided.buffered(cores).boxed();

    let (mut held, mut sizes) = (vec![], vec![0; groups]);
    while let Some(batch) = divided.try_next().await? {
        batch.parts.iter().for_each(|(group, rows)| sizes[*group] += rows.num_rows() * batch.row_bytes);
        held.push(batch);
        if sizes.iter().sum::<usize>() > memory / 2 || sizes.iter().any(|size| *size > GROUP_BYTES.min(sort.memory / 2))
        {
            return Ok(spilling(stream::iter(held).map(Ok).chain(divided).boxed(), &sort, writers));
        }
    }
    let by_group = held.into_iter().flat_map(|batch| batch.parts).into_group_map();
    // The largest first, so that the cores end together.
    let by_size = by_group.into_iter().sorted_by_key(|(group, _)| (Reverse(sizes[*group]), *group));
    Ok(by_size.map(|(group, rows)| sort.clone().in_memory(rows, sizes[group])).collect())
}

fn divide(batch: RecordBatch, layout: &Layout, groups: usize) -> Result<Divided> {
    // Views would keep all the pages that they were decoded from.
    let compact = |column: &ArrayRef| column.as_string_view_opt().map_or(column.clone(), |views| Arc::new(views.gc()));
    let rows = batch.num_rows().max(1);
    let batch = RecordBatch::try_new(batch.schema(), batch.columns().iter().map(compact).collect())?;
    let parts = match layout.partitioning() {
        keys if keys.is_empty() => vec![(0, batch)],
        keys => {
            BatchPartitioner::new_hash_partitioner(keys, groups, Time::new())?.partition_iter(batch)?.try_collect()?
        }
    };
    // Each part is a slice of one new batch, and has its size.
    let row_bytes = parts.first().map_or(0, |(_, part)| get_record_batch_memory_size(part).div_ceil(rows));
    Ok(Divided { parts, row_bytes })
}

fn spilling(mut divided: BoxStream<'static, Result<Divided>>, sort: &Sort, writers: usize) -> Vec<Batches> {
    let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..writers).map(|_| mpsc::channel(BATCHES_AHEAD)).unzip();
    let handed_out = in_parallel(async move {
        while let Some(batch) = divided.try_next().await? {
            for (writer, parts) in batch.parts.into_iter().map(|(group, rows)| (group % writers, rows)).into_group_map()
            {
                // A writer that has gone has an error of its own, which stops the others.
                _ = senders[writer].send(parts).await;
            }
        }
        Ok(())
    });
    let handed_out = handed_out.shared();
    let share = |parts: mpsc::Receiver<Vec<RecordBatch>>| {
        let rows = parts.map(|parts| Ok(concat_batches(parts[0].schema_ref(), &parts)?));
        // A channel also ends after a failure.
        let failure =
            handed_out.clone().into_stream().filter_map(|end| future::ready(end.err().map(|it| Err(it.into()))));
        sort.clone().arrange(rows.chain(failure).boxed())
    };
    receivers.into_iter().map(share).collect()
}
