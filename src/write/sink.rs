//! An `INSERT` from its first row to its commit.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Fields, Schema as ArrowSchema, SchemaRef};
use datafusion::common::runtime::JoinSet;
use datafusion::common::{Result as DataFusionResult, ScalarValue, SchemaExt};
use datafusion::datasource::sink::DataSink;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, TryStreamExt};

use super::append::{append, did_not_land, discard};
use super::data_files::{NewFile, plan_of, write_partition};
use super::layout::Layout;
use super::manifest::Addition;
use crate::catalog::{Backend, Gate, Table};
use crate::error::Result;
use crate::scan::{arrow_schema, default_value, in_parallel, refuse_encrypted};

/// How many partitions are written at a time.
const OPEN_PARTITIONS: usize = 8;
/// How many batches may wait for each partition's writer.
const QUEUED_BATCHES: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Insert {
    backend: Arc<dyn Backend>,
    table: Table,
    layout: Arc<Layout>,
    /// The input's schema with every column nullable, or DataFusion would refuse a NULL without naming its column.
    schema: SchemaRef,
}

type Writers = JoinSet<Result<Vec<NewFile>>>;

impl Insert {
    pub fn new(backend: Arc<dyn Backend>, table: Table, input: &SchemaRef) -> Result<Self> {
        refuse_encrypted(&table)?;
        let schema = &table.document.definition().schema;
        arrow_schema(schema)?.logically_equivalent_names_and_types(input)?;
        for column in schema.columns.iter().filter(|column| column.write_default.is_some()) {
            default_value(column, |column| &column.write_default)?;
        }
        let fields: Fields = input.fields().iter().map(|field| field.as_ref().clone().with_nullable(true)).collect();
        Ok(Self { layout: Layout::new(&table)?.into(), schema: ArrowSchema::new(fields).into(), backend, table })
    }

    async fn run(self, rows: SendableRecordBatchStream, context: Arc<TaskContext>) -> Result<u64> {
        let mut files = vec![];
        let mut outcome = self.write(rows, &context, &mut files).await;
        if outcome.is_ok() && !files.is_empty() {
            // Writers finish in any order. Within a partition, names follow the order of the rows.
            files.sort_by(|a, b| a.location.cmp(&b.location));
            let addition = Addition {
                files: &files,
                definition: self.table.document.definition(),
                partition_types: self.layout.partition_types(),
                sort_order_id: self.layout.sort_order_id,
            };
            let gate = context.session_config().get_extension::<Gate>().unwrap_or_default();
            outcome = append(&*self.backend, &self.table, &addition, &self.layout.fields_with_nulls(), &gate).await;
        }
        let count = files.iter().map(|file| file.rows).sum();
        if outcome.as_ref().is_err_and(did_not_land) {
            discard(&self.table, files.into_iter().map(|file| file.location)).await;
        }
        outcome.map(|()| count)
    }

    /// Adds to `files` all that was written, also when it fails.
    async fn write(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
        files: &mut Vec<NewFile>,
    ) -> Result<()> {
        let layout = self.layout.clone();
        let keyed = rows.map(move |batch| layout.add_keys(&batch?));
        let mut rows: SendableRecordBatchStream =
            Box::pin(RecordBatchStreamAdapter::new(self.layout.keyed.clone(), keyed));
        // A sort can spill to disk. An open file for each of any number of partitions could not.
        if let Some(ordering) = self.layout.ordering() {
            rows = SortExec::new(ordering, plan_of(rows)?).execute(0, context.clone())?;
        }
        let mut writers = Writers::new();
        let mut outcome = self.feed(rows, context, &mut writers, files).await;
        while !writers.is_empty() {
            outcome = outcome.and(finish_one(&mut writers, files).await);
        }
        outcome
    }

    /// Starts a writer for each partition as its rows come by.
    async fn feed(
        &self,
        mut rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
        writers: &mut Writers,
        files: &mut Vec<NewFile>,
    ) -> Result<()> {
        let session = SessionStateBuilder::new().with_runtime_env(context.runtime_env());
        let session = Arc::new(
            session.with_config(context.session_config().clone().with_create_default_catalog_and_schema(false)).build(),
        );
        let mut current: Option<(Vec<ScalarValue>, mpsc::Sender<_>)> = None;
        while let Some(batch) = rows.try_next().await? {
            for (partition, run) in self.layout.runs(&batch)? {
                let mut queue = match current.take().filter(|(open, _)| *open == partition) {
                    Some((_, queue)) => queue,
                    None => {
                        if writers.len() == OPEN_PARTITIONS {
                            finish_one(writers, files).await?;
                        }
                        let (queue, rows) = mpsc::channel(QUEUED_BATCHES);
                        let rows = Box::pin(RecordBatchStreamAdapter::new(self.layout.stored_arrow.clone(), rows));
                        let (insert, session, partition) = (self.clone(), session.clone(), partition.clone());
                        writers.spawn(async move {
                            write_partition(&insert.table, &insert.layout, &*session, &partition, rows).await
                        });
                        queue
                    }
                };
                // A writer stops listening only when it has failed, and that failure is the one to report.
                if queue.send(Ok(run)).await.is_err() {
                    return Ok(());
                }
                current = Some((partition, queue));
            }
        }
        Ok(())
    }
}

async fn finish_one(writers: &mut Writers, files: &mut Vec<NewFile>) -> Result<()> {
    if let Some(joined) = writers.join_next().await {
        files.extend(joined.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??);
    }
    Ok(())
}

impl DisplayAs for Insert {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "IcebergAppend(table={})", self.table.name)
    }
}

#[async_trait]
impl DataSink for Insert {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(&self, rows: SendableRecordBatchStream, context: &Arc<TaskContext>) -> DataFusionResult<u64> {
        Ok(in_parallel(self.clone().run(rows, context.clone())).await?)
    }
}
