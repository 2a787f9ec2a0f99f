//! The node that checks the rows of an `INSERT`, and adds the keys by which they are partitioned and sorted.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::layout::Layout;

/// The size of a batch that is to be sorted. DataFusion sorts each by itself, and is slow to merge hundreds.
const RUN_BYTES: usize = 32 << 20;

#[derive(Debug)]
pub(super) struct IcebergKeyExec {
    input: Arc<dyn ExecutionPlan>,
    layout: Arc<Layout>,
    properties: Arc<PlanProperties>,
}

impl IcebergKeyExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, layout: Arc<Layout>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(layout.keyed.clone()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Self { input, layout, properties: properties.into() }
    }
}

impl DisplayAs for IcebergKeyExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for IcebergKeyExec {
    fn name(&self) -> &str {
        "IcebergKeyExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut input: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(input.swap_remove(0), self.layout.clone())))
    }

    /// Keeps the order, so that an `ORDER BY` reaches the files of a table that has none of its own.
    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let layout = self.layout.clone();
        let run_bytes = match context.memory_pool().memory_limit() {
            _ if layout.ordering().is_none() => 0,
            MemoryLimit::Finite(limit) => RUN_BYTES.min(limit / (16 * context.session_config().target_partitions())),
            _ => RUN_BYTES,
        };
        let keyed = self.input.execute(partition, context)?.map(move |batch| layout.add_keys(&batch?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), joined(keyed.fuse().boxed(), run_bytes))))
    }
}

/// Joins batches until they have `bytes`.
fn joined(batches: BoxStream<'static, Result<RecordBatch>>, bytes: usize) -> impl Stream<Item = Result<RecordBatch>> {
    stream::try_unfold(batches, move |mut batches| async move {
        let (mut run, mut size) = (vec![], 0);
        while size <= bytes
            && let Some(batch) = batches.try_next().await?
        {
            size += get_record_batch_memory_size(&batch);
            run.push(batch);
        }
        let Some(first) = run.first() else { return Ok(None) };
        Ok(Some((concat_batches(&first.schema(), &run)?, batches)))
    })
}
