//! A query in a dry run, which sees the values that the earlier statements would have written.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::input::InputFile;
use super::pass::{Output, Pass};
use super::setup::Setup;
use crate::error::Result;
use crate::evolve::model::Column;
use crate::evolve::plan::unwritten_values;
use crate::exec::scan::{FileScanTask, files_matching, position_column};
use crate::exec::write::plan_of;
use crate::progress::FileProgress;
use crate::table::catalog::Table;

/// Scans these columns of `main`, whose Arrow form is `schema`, with the lineage's records from `since` on applied.
pub(crate) async fn scan_unwritten(
    table: &Table,
    since: u32,
    columns: Vec<Column>,
    schema: SchemaRef,
    session: &SessionState,
) -> Result<Arc<dyn ExecutionPlan>> {
    let definition = table.metadata.definition();
    let setup = Arc::new(Setup::new(table, definition, &unwritten_values(definition, since)?, session)?);
    let files = files_matching(&setup.reader, table.metadata.current_snapshot()?, &[]).await?;
    let shared = schema.clone();
    let read = move |scan| read(setup.clone(), scan, columns.clone(), shared.clone());
    let batches = stream::iter(files).then(read).try_flatten().map_err(DataFusionError::from);
    Ok(plan_of(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))?)
}

async fn read(
    setup: Arc<Setup>,
    scan: FileScanTask,
    mut columns: Vec<Column>,
    schema: SchemaRef,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let source = Arc::new(InputFile::open(&setup, scan.into(), &setup.live).await?);
    // It counts the rows of a query that reads no column.
    columns.push(position_column());
    let rows = Pass::new(&source, Output::Only(&columns), FileProgress::default())?.rows(source.row_groups()).await?;
    let batches = rows.map(move |columns| {
        let mut columns = columns?;
        let options = RecordBatchOptions::new().with_row_count(columns.pop().map(|positions| positions.len()));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
    });
    Ok(batches.boxed())
}
