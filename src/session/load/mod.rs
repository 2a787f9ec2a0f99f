//! The rows of data files, for `COPY .. FROM` and for a quoted file in a query's `FROM`.

mod columns;
mod inputs;
mod int96;
mod json;
mod read;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result as DataFusionResult, project_schema};
use datafusion::config::ParquetOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use self::columns::Columns;
pub(crate) use self::inputs::{Input, inputs};
use self::read::Reading;
use crate::error::Result;
use crate::evolve::model::Schema;
use crate::sources::file::Format;

/// Files as a table.
#[derive(Clone)]
pub(crate) struct FileRows {
    inputs: Arc<[Input]>,
    columns: Arc<Columns>,
    schema: SchemaRef,
    options: Arc<ParquetOptions>,
}

impl FileRows {
    /// The rows as those of a table with `schema`, or else with columns that hold them.
    pub async fn new(mut inputs: Vec<Input>, schema: Option<Arc<Schema>>, options: &ParquetOptions) -> Result<Self> {
        inputs.iter().try_for_each(|input| input.format().map(drop))?;
        // Spark leaves an empty CSV file for a task without rows.
        if inputs.iter().any(|input| input.size > 0) {
            inputs.retain(|input| input.size > 0 || !matches!(input.format(), Ok(Format::Csv)));
        }
        let columns = match schema {
            Some(schema) => Columns::Assigned(schema),
            None => Columns::of(&inputs, options).await?,
        };
        let schema = columns.arrow_schema();
        Ok(Self { inputs: inputs.into(), columns: columns.into(), schema, options: options.clone().into() })
    }
}

#[async_trait]
impl TableProvider for FileRows {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let wanted = project_schema(&self.schema, projection)?;
        let cores = state.config().target_partitions().max(1);
        let least_to_share = state.config_options().optimizer.repartition_file_min_size as u64;
        let readings = self.inputs.iter().flat_map(|input| {
            let is_shared = input.size > least_to_share && matches!(input.format(), Ok(Format::Parquet));
            let shares = if is_shared { cores.div_ceil(self.inputs.len()) } else { 1 };
            let wanted = &wanted;
            (0..shares).map(move |share| Reading {
                input: input.clone(),
                columns: self.columns.clone(),
                wanted: wanted.clone(),
                options: self.options.clone(),
                share,
                shares,
            })
        });
        let readings = readings.collect_vec();
        let partition = |readings: &[Reading]| Arc::new(Partition(readings.to_vec())) as _;
        let partitions = readings.chunks(readings.len().div_ceil(cores)).map(partition).collect();
        Ok(Arc::new(StreamingTableExec::try_new(wanted, partitions, None, [], false, limit)?))
    }
}

/// What one core reads, which is something.
struct Partition(Vec<Reading>);

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.0[0].wanted
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::iter(self.0.clone()).flat_map(|reading| {
            let input = reading.input.clone();
            let conformed = reading
                .clone()
                .batches()
                .map(move |batch| reading.columns.conform(&batch?, &reading.input, &reading.wanted));
            conformed.map_err(move |error| input.refusal(error).into())
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema().clone(), batches))
    }
}

/// Leaves out the files, whose locations may hold secrets.
impl fmt::Debug for FileRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("FileRows").field("files", &self.inputs.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Partition").field("files", &self.0.len()).finish_non_exhaustive()
    }
}
