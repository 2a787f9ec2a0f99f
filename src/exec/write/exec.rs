//! The node that writes each of its input's partitions as data files, and yields a row of JSON for each file.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, EquivalenceProperties, OrderingRequirements};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use tokio::sync::watch;

use super::layout::Layout;
use super::rolling::RollingWriter;
use crate::error::Error;
use crate::table::transaction::UncommittedFiles;

/// What the writers of one plan share.
#[derive(Debug)]
pub(super) struct Writers {
    pub layout: Arc<Layout>,
    pub uncommitted: UncommittedFiles,
    /// The signal that makes all writers end early. Dropping them would leave files on their way to storage.
    pub stop: watch::Sender<bool>,
}

#[derive(Debug)]
pub(super) struct IcebergWriteExec {
    input: Arc<dyn ExecutionPlan>,
    writers: Arc<Writers>,
    properties: Arc<PlanProperties>,
}

impl IcebergWriteExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, writers: Arc<Writers>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Schema::new(vec![Field::new("data_file", DataType::Utf8, false)]).into()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            input.boundedness(),
        );
        Self { input, writers, properties: properties.into() }
    }
}

impl Writers {
    async fn write(self: Arc<Self>, mut rows: SendableRecordBatchStream) -> Result<StringArray, Error> {
        let mut writer = RollingWriter::new(self.layout.clone(), self.uncommitted.clone());
        let mut stop = self.stop.subscribe();
        let written = async {
            loop {
                let batch = tokio::select! {
                    biased;
                    () = stop.wait_for(|stop| *stop).map(drop) => return Err(Error::Interrupted),
                    batch = rows.try_next() => batch?,
                };
                let Some(batch) = batch else { return Ok(()) };
                writer.write(&batch).await?;
            }
        };
        let written = written.await;
        let to_json = |file| Some(serde_json::to_string(file).expect("a file has only string keys"));
        Ok(writer.finish(written).await?.iter().map(to_json).collect())
    }
}

impl DisplayAs for IcebergWriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for IcebergWriteExec {
    fn name(&self) -> &str {
        "IcebergWriteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut input: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(input.swap_remove(0), self.writers.clone())))
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        vec![self.writers.layout.distribution()]
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        vec![self.writers.layout.ordering().map(Into::into)]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![self.writers.layout.ordering().is_none()]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let files = self.writers.clone().write(self.input.execute(partition, context)?);
        let batch =
            files.err_into().map(move |files: Result<_>| Ok(RecordBatch::try_new(schema, vec![Arc::new(files?)])?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batch.into_stream())))
    }
}
