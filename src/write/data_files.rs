//! Writing one partition's rows as Parquet files, through `iceberg-datafusion`.
//!
//! That crate is shown an empty, unpartitioned table with the stored schema, and only its writing step is run. Its
//! other steps refuse specs that Java writes, get some partition values wrong, and read every manifest to commit.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{CatalogProvider, Session};
use datafusion::common::{Result as DataFusionResult, ScalarValue, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, collect};
use iceberg::spec::{FormatVersion, PartitionSpec, Schema, SortOrder, TableMetadataBuilder};
use iceberg::{Runtime, TableIdent};
use iceberg_datafusion::IcebergCatalogProvider;
use serde::Deserialize;

use super::adapter::OneTable;
use super::layout::Layout;
use super::metrics::column_stats;
use crate::catalog::Table;
use crate::error::Result;
use crate::scan::{ColumnStats, ParquetFile, Stored, partition_text};

/// The namespace and the name of the table that is shown.
const SHOWN: &str = "shown";
/// How many characters of a partition's name and of its value go into the name of its folder.
const LONGEST_FOLDER_PART: usize = 40;

/// A data file that has been written, and awaits its commit.
#[derive(Debug)]
pub(super) struct NewFile {
    pub location: String,
    pub partition: Vec<Stored>,
    pub rows: u64,
    pub size: u64,
    pub stats: Vec<(i32, ColumnStats)>,
    /// Where each row group starts.
    pub split_offsets: Vec<i64>,
}

/// What is of use in the writer's report on a file.
#[derive(Deserialize)]
struct Report {
    file_path: String,
    file_size_in_bytes: u64,
    nan_value_counts: Option<Vec<NanCount>>,
}

#[derive(Deserialize)]
struct NanCount {
    key: i32,
    value: u64,
}

/// Writes `rows`, which all have these partition values, in their order.
pub(super) async fn write_partition(
    table: &Table,
    layout: &Layout,
    session: &dyn Session,
    partition: &[ScalarValue],
    rows: SendableRecordBatchStream,
) -> Result<Vec<NewFile>> {
    let writer = writer(shown_table(table, layout, folder(table, partition))?, session, plan_of(rows)?).await?;
    let mut files = vec![];
    for batch in collect(writer, session.task_ctx()).await? {
        for report in batch.column(0).as_string::<i32>().iter().flatten() {
            let report: Report = serde_json::from_str(report).map_err(|error| internal_datafusion_err!("{error}"))?;
            let (location, size) = (report.file_path, report.file_size_in_bytes);
            // The report's own bounds pass over any row group whose lowest or highest string is long.
            let parquet = ParquetFile::open(&table.files, &location, size, Default::default()).await?;
            let nans = report.nan_value_counts.into_iter().flatten().map(|count| (count.key, count.value)).collect();
            let footer = parquet.metadata();
            files.push(NewFile {
                partition: partition.iter().map(Stored::of).collect(),
                rows: footer.file_metadata().num_rows() as u64,
                stats: column_stats(table.document.definition(), footer, &nans),
                split_offsets: footer.row_groups().iter().filter_map(|group| group.file_offset()).collect(),
                location,
                size,
            });
        }
    }
    Ok(files)
}

/// The step of the crate's `INSERT` that writes files, fed by `input`.
async fn writer(
    table: iceberg::table::Table,
    session: &dyn Session,
    input: Arc<dyn ExecutionPlan>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let missing = |what| internal_datafusion_err!("iceberg-datafusion gave no {what}");
    let catalog = IcebergCatalogProvider::try_new(Arc::new(OneTable(table))).await?;
    let provider = catalog.schema(SHOWN).ok_or_else(|| missing("namespace"))?.table(SHOWN).await?;
    let insert =
        provider.ok_or_else(|| missing("table"))?.insert_into(session, input.clone(), InsertOp::Append).await?;
    let mut steps = std::iter::successors(Some(&insert), |step| step.children().first().copied());
    let writer = steps.find(|step| step.name() == "IcebergWriteExec").ok_or_else(|| missing("writer"))?;
    Ok(writer.clone().with_new_children(vec![input])?)
}

fn shown_table(table: &Table, layout: &Layout, folder: String) -> Result<iceberg::table::Table> {
    let properties = table.document.definition().properties.clone().into_iter();
    let properties: HashMap<_, _> = properties
        .filter(|(key, _)| key.starts_with("write.parquet.") || key == "write.target-file-size-bytes")
        .chain([("write.data.path".into(), folder)])
        .collect();
    // A table's first schema is given fresh field IDs. A later one keeps its own.
    let (spec, order) = (PartitionSpec::unpartition_spec(), SortOrder::unsorted_order());
    let location = table.document.location().into();
    let empty =
        TableMetadataBuilder::new(Schema::builder().build()?, spec, order, location, FormatVersion::V3, properties)?;
    Ok(iceberg::table::Table::builder()
        .metadata(empty.add_current_schema(layout.stored.as_ref().clone())?.build()?.metadata)
        .identifier(TableIdent::from_strs([SHOWN, SHOWN])?)
        .file_io(table.files.file_io())
        .runtime(Runtime::try_current()?)
        .disable_cache()
        .build()?)
}

/// Nothing reads a folder's name, so it keeps only characters that every store and URL takes as they are.
fn folder(table: &Table, partition: &[ScalarValue]) -> String {
    let definition = table.document.definition();
    let chosen =
        ["write.data.path", "write.folder-storage.path"].iter().find_map(|key| definition.properties.get(*key));
    let root =
        chosen.map_or_else(|| format!("{}/data", table.document.location()), |path| path.trim_end_matches('/').into());
    let plain = |text: &str| -> String {
        let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || "-.".contains(*letter);
        text.chars().take(LONGEST_FOLDER_PART).map(|letter| if is_plain(&letter) { letter } else { '_' }).collect()
    };
    definition.partitioning.iter().zip(partition).fold(root, |folder, (field, value)| {
        let value = plain(&partition_text(&field.transform, value));
        format!("{folder}/{}={}", plain(&field.name), value.trim_end_matches('.'))
    })
}

/// A plan that yields these rows, once.
pub(super) fn plan_of(rows: SendableRecordBatchStream) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
    let schema = rows.schema();
    let once = Arc::new(Once { schema: schema.clone(), rows: Mutex::new(Some(rows)) });
    Ok(Arc::new(StreamingTableExec::try_new(schema, vec![once], None, [], false, None)?))
}

struct Once {
    schema: SchemaRef,
    rows: Mutex<Option<SendableRecordBatchStream>>,
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Once")
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.rows.lock().expect("no panic holds the lock").take().unwrap_or_else(|| {
            let error = Err(internal_datafusion_err!("the rows of an INSERT were read twice"));
            Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter([error])))
        })
    }
}
