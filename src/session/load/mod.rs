//! The rows of data files as rows of a table, for `COPY .. FROM`.

mod json;
mod read;

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::percent_decode_str;

use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Column, Schema};
use crate::exec::values::assign_by_name;
use crate::sources::file::{File, Format};
use crate::table::format::column_type;
use crate::table::io::{FileAccess, redact};

/// A table of `schema` that reads the file at `location`, or the files in that folder, on up to `partitions` cores.
pub(crate) async fn rows_of(
    files: &FileAccess,
    location: &str,
    schema: Arc<Schema>,
    partitions: usize,
) -> Result<Arc<dyn TableProvider>> {
    let field = |column: &Column| Field::new(&column.name, column_type(&column.ty), true);
    let arrow_schema = Arc::new(ArrowSchema::new(schema.columns.iter().map(field).collect::<Vec<_>>()));
    let inputs = inputs(files, location).await?;
    let partition = |inputs: &[Input]| {
        Arc::new(Partition { inputs: inputs.to_vec(), schema: schema.clone(), arrow_schema: arrow_schema.clone() }) as _
    };
    let partitions = inputs.chunks(inputs.len().div_ceil(partitions.max(1))).map(partition).collect();
    Ok(Arc::new(StreamingTable::try_new(arrow_schema, partitions)?))
}

#[derive(Clone)]
struct Input {
    file: File,
    format: Format,
    /// The partition values in the folders above it, as Hive names them: `region=eu/`.
    partition: Vec<(String, Option<String>)>,
}

/// The file at `location`, or the files in that folder: at least one.
async fn inputs(files: &FileAccess, location: &str) -> Result<Vec<Input>> {
    let input = |location: &str, folders: &str| {
        let file = File::new(files, location);
        let Ok(format @ (Format::Parquet | Format::ArrowIpc | Format::Csv | Format::JsonLines | Format::Json)) =
            file.format()
        else {
            invalid!("Cannot load {}: its name must end in .parquet, .arrow, .csv, .jsonl or .json.", redact(location));
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let values = folders.split('/').filter_map(|folder| folder.split_once('='));
        let values = values.map(|(name, value)| {
            let value = decode(value);
            (decode(name), (value != "__HIVE_DEFAULT_PARTITION__").then_some(value))
        });
        Ok(Input { file, format, partition: values.collect() })
    };
    if !location.ends_with('/') && files.exists(location).await? {
        return Ok(vec![input(location, "")?]);
    }
    let mut inputs = vec![];
    let listed = files.list(location).await?;
    if listed.iter().any(|file| file.contains("/_delta_log/") || file.ends_with(".metadata.json")) {
        invalid!("Cannot load {}: it holds a table, whose files are not its rows. Use INSERT.", redact(location));
    }
    for file in listed {
        let within = file.get(location.trim_end_matches('/').len()..).unwrap_or_default();
        // Such as `_SUCCESS` and `.part-0.crc`.
        if !within.split('/').any(|name| name.starts_with(['_', '.']) && !name.contains('=')) {
            inputs.push(input(&file, within.rsplit_once('/').map_or("", |(folders, _)| folders))?);
        }
    }
    if inputs.is_empty() {
        Err(Error::NotFound(format!("{} is no file, and no folder with files in it.", redact(location))))
    } else {
        Ok(inputs)
    }
}

#[derive(Clone)]
struct Partition {
    inputs: Vec<Input>,
    schema: Arc<Schema>,
    arrow_schema: SchemaRef,
}

impl Partition {
    fn conform(&self, batch: &RecordBatch, input: &Input) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        let mut given: Vec<_> = names.zip(batch.columns().iter().cloned()).collect();
        for (name, value) in &input.partition {
            if !given.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)) {
                given.push((name, Arc::new(StringArray::from(vec![value.as_deref(); rows])) as ArrayRef));
            }
        }
        Ok(RecordBatch::try_new(self.arrow_schema.clone(), assign_by_name(&given, &self.schema.columns, rows)?)?)
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.arrow_schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let partition = Arc::new(self.clone());
        let batches = stream::iter(self.inputs.clone()).flat_map(move |input| {
            let partition = partition.clone();
            let location = redact(&input.file.location);
            let batches = read::batches(input.file.clone(), input.format, partition.schema.clone());
            batches.map(move |batch| partition.conform(&batch?, &input)).map_err(move |error| match error {
                Error::NotFound(_) | Error::Storage { .. } => error.into(),
                why => Error::Invalid(format!("Cannot load {location}: {why}")).into(),
            })
        });
        Box::pin(RecordBatchStreamAdapter::new(self.arrow_schema.clone(), batches))
    }
}

/// Leaves out the files, whose locations may hold secrets.
impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Partition").field("files", &self.inputs.len()).finish_non_exhaustive()
    }
}
