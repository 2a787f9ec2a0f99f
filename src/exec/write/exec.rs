//! The node that writes its input as data files, and yields a row of JSON for each.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, EquivalenceProperties};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::watch;

use super::layout::Layout;
use super::rolling::RollingWriter;
use super::shares::shares;
use super::sort::Batches;
use crate::error::Error;
use crate::table::io::in_parallel;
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
    cores: usize,
    properties: Arc<PlanProperties>,
}

impl IcebergWriteExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, writers: Arc<Writers>, cores: usize) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Schema::new(vec![Field::new("data_file", DataType::Utf8, false)]).into()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            input.boundedness(),
        );
        Self { input, writers, cores: cores.max(1), properties: properties.into() }
    }
}

impl Writers {
    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T, impl Into<Error>>>) -> Result<T, Error> {
        let mut stop = self.stop.subscribe();
        tokio::select! {
            biased;
            () = stop.wait_for(|stop| *stop).map(drop) => Err(Error::Interrupted),
            done = work => done.map_err(Into::into),
        }
    }

    async fn write(self: Arc<Self>, mut rows: Batches) -> Result<StringArray, Error> {
        let mut writer = RollingWriter::new(self.layout.clone(), self.uncommitted.clone());
        let written = async {
            while let Some(batch) = self.unless_stopped(rows.try_next()).await? {
                writer.write(&batch).await?;
            }
            Ok(())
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
        Ok(Arc::new(Self::new(input.swap_remove(0), self.writers.clone(), self.cores)))
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        vec![Distribution::SinglePartition]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![self.writers.layout.ordering().is_none()]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, writers, cores) = (self.schema(), self.writers.clone(), self.cores);
        let rows = self.input.execute(partition, context.clone())?;
        let files = async move {
            let shares = writers.unless_stopped(shares(rows, writers.layout.clone(), context, cores)).await?;
            let write = move |rows| in_parallel(writers.clone().write(rows));
            Ok::<_, Error>(stream::iter(shares).map(write).buffer_unordered(cores))
        };
        let batches = files
            .try_flatten_stream()
            .map(move |files| Ok(RecordBatch::try_new(schema.clone(), vec![Arc::new(files?)])?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
