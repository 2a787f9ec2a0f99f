//! The node that checks the rows of an `INSERT`, and adds the keys by which they are partitioned and sorted.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::StreamExt;

use super::layout::Layout;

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
        let keyed = self.input.execute(partition, context)?.map(move |batch| layout.add_keys(&batch?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), keyed)))
    }
}
