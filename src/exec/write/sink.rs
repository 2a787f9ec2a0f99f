//! The last node of an `INSERT`, which commits the files that those below it wrote.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result as DataFusionResult;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};

use super::plan::WritePlan;
use crate::error::Result;
use crate::table::catalog::{CatalogOps, Table, TableName};
use crate::table::io::in_parallel;
use crate::table::transaction::{Cancellation, Committer};

/// Appends the rows of `input`, written for `table`, to whichever version of it is current by then.
pub(crate) fn plan_insert(
    ops: Arc<dyn CatalogOps>,
    table: &Table,
    input: Arc<dyn ExecutionPlan>,
    cores: usize,
) -> Result<Arc<dyn ExecutionPlan>> {
    let write = WritePlan::new(table, Default::default())?;
    let files = write.over(input, cores);
    let sink = AppendSink { ops, name: table.name.clone(), write, schema: files.schema() };
    Ok(Arc::new(DataSinkExec::new(files, Arc::new(sink), None)))
}

#[derive(Clone, Debug)]
struct AppendSink {
    ops: Arc<dyn CatalogOps>,
    name: TableName,
    write: WritePlan,
    schema: SchemaRef,
}

impl AppendSink {
    async fn commit(self, files: SendableRecordBatchStream, cancellation: Arc<Cancellation>) -> Result<u64> {
        let ops = &*self.ops;
        let name = &self.name;
        let uncommitted = self.write.uncommitted();
        let mut append = self.write.collect(files, &cancellation).await?;
        if append.rows > 0 {
            Committer { ops, name, cancellation: &cancellation, uncommitted }.commit(&mut append).await?;
        }
        Ok(append.rows)
    }
}

impl DisplayAs for AppendSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "IcebergAppend(table={})", self.name)
    }
}

#[async_trait]
impl DataSink for AppendSink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(&self, files: SendableRecordBatchStream, context: &Arc<TaskContext>) -> DataFusionResult<u64> {
        let cancellation = context.session_config().get_extension::<Cancellation>().unwrap_or_default();
        Ok(in_parallel(self.clone().commit(files, cancellation)).await?)
    }
}
