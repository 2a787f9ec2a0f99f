//! An `INSERT` for a host behind FFI, which sees one node over its own rows.
//!
//! The host's optimizer cannot learn what our nodes need, and would put its own between them. And its nodes abort
//! the process unless they are polled on its threads.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::channel::mpsc;
use futures::{FutureExt, StreamExt, stream};
use tokio::runtime::Handle;

use crate::exec::write::{plan_insert, plan_of};
use crate::table::catalog::{CatalogOps, Table};
use crate::table::io::runtime;

/// `None` follows the last batch.
type Message = Option<Result<RecordBatch>>;

#[derive(Debug)]
pub(super) struct HostedInsertExec {
    input: Arc<dyn ExecutionPlan>,
    ops: Arc<dyn CatalogOps>,
    table: Table,
    properties: Arc<PlanProperties>,
}

impl HostedInsertExec {
    pub fn new(ops: Arc<dyn CatalogOps>, table: &Table, input: Arc<dyn ExecutionPlan>) -> Result<Self> {
        let properties = plan_insert(ops.clone(), table, input.clone(), 1)?.properties().clone();
        Ok(Self { input, ops, table: table.clone(), properties })
    }
}

impl DisplayAs for HostedInsertExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: table={}", self.name(), self.table.name)
    }
}

impl ExecutionPlan for HostedInsertExec {
    fn name(&self) -> &str {
        "IcebergInsertExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut input: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.ops.clone(), &self.table, input.swap_remove(0))?))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let _inside = Handle::try_current().is_err().then(|| runtime().enter());
        let partitions = 0..self.input.output_partitioning().partition_count();
        let rows = partitions.map(|partition| self.input.execute(partition, context.clone()));
        let rows = stream::select_all(rows.collect::<Result<Vec<_>>>()?);

        let (sender, receiver) = mpsc::channel(1);
        let received = plan_of(received(self.input.schema(), receiver))?;
        let cores = context.session_config().target_partitions();
        let count = plan_insert(self.ops.clone(), &self.table, received, cores)?.execute(0, context)?;

        // If the writers hang up, `count` has their error.
        let send = rows.map(Some).chain(stream::iter([None])).map(Ok).forward(sender);
        let sending = send.into_stream().flat_map(|_| stream::empty());
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::select(sending, count))))
    }
}

/// The host's rows, on our threads.
fn received(schema: SchemaRef, messages: mpsc::Receiver<Message>) -> SendableRecordBatchStream {
    // A part of the rows must not be committed as all of them.
    let cut_short = stream::iter([Some(Err(exec_datafusion_err!("The host gave up the INSERT.")))]);
    let batches = messages.chain(cut_short).scan((), |_, message| std::future::ready(message));
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}
