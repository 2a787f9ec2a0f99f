//! The live rows of one data file, as the table's columns.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{and, filter_record_batch};
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::datasource::physical_plan::parquet::ParquetAccessPlan;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::metrics::{Count, PruningMetrics};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use iceberg::spec::DataFileFormat;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::delete_files::DeletedKeys;
use super::deletes::Deletes;
use super::projection::{FieldLocation, FileSchema};
use super::prune::Pruner;
use super::reader::TableReader;
use super::row_groups::{self, FilePruner};
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Name, Type};
use crate::table::format::{
    ContentFile, FieldPath, ParquetFile, Part, ROW_POSITION_ID, decoding, encrypted, nullable_schema,
};

pub(super) const WHOLE_FILE: Range<u64> = 0..u64::MAX;
/// Rows in a batch of a delete file.
const DELETE_BATCH: usize = 8192;

/// A column that reads as each row's position in its file, if there is no filter.
pub(crate) fn position_column() -> Column {
    Column { id: ROW_POSITION_ID, ..Column::new("_pos", Type::Long) }
}

/// A data file, with what is deleted from it. It is plain data, so any process that has the table can run it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileScanTask {
    pub file: ContentFile,
    pub deletes: Deletes,
}

impl FileScanTask {
    /// The positions of the file's rows that are deleted, in any way.
    pub async fn deleted_positions(&self, reader: &Arc<TableReader>, parquet: &ParquetFile) -> Result<RoaringTreemap> {
        let mut deleted = self.deletes.positions(reader, &self.file).await?;
        deleted.remove_range(parquet.rows()..);
        for deletes in &self.deletes.equality {
            let keys = deletes.keys(reader).await?;
            let columns = keys.columns.iter().map(|key| key.root.clone()).collect();
            let request = ScanRequest::unfiltered(reader.clone(), columns, DELETE_BATCH);
            let all_rows = Self { file: self.file.clone(), deletes: Deletes::default() };
            let groups = 0..parquet.metadata().num_row_groups();
            let mut batches = request.read_row_groups(&all_rows, parquet.clone(), groups).await?;
            let mut first = 0;
            while let Some(batch) = batches.try_next().await? {
                let survivors = keys.survivors(batch.columns(), self.file.sequence_number)?;
                deleted.extend((!survivors.values()).set_indices().map(|row| first + row as u64));
                first += batch.num_rows() as u64;
                // Decoding a row group never waits, and a task can only be stopped where it does.
                tokio::task::consume_budget().await;
            }
        }
        Ok(deleted)
    }
}

/// The metrics that `EXPLAIN ANALYZE` shows for the work on files.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counters {
    pub bytes: Count,
    pub row_groups: PruningMetrics,
    pub pages: PruningMetrics,
}

/// The columns and the filter with which each data file is read.
#[derive(Clone, Debug)]
pub(crate) struct ScanRequest {
    pub reader: Arc<TableReader>,
    pub columns: Arc<[Column]>,
    /// The Arrow form of `columns`.
    pub schema: SchemaRef,
    pub(super) pruner: Option<Arc<Pruner>>,
    /// The positions of the only rows to read.
    pub only: Option<Arc<RoaringTreemap>>,
    pub batch_size: usize,
    pub counters: Counters,
}

impl ScanRequest {
    /// Every row of `columns`, which are nullable whatever the schema says.
    pub fn unfiltered(reader: Arc<TableReader>, columns: Arc<[Column]>, batch_size: usize) -> Self {
        Self {
            schema: nullable_schema(&columns),
            reader,
            columns,
            pruner: None,
            only: None,
            batch_size,
            counters: Counters::default(),
        }
    }

    pub async fn read_row_groups(
        &self,
        data: &FileScanTask,
        parquet: ParquetFile,
        groups: Range<usize>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut access = ParquetAccessPlan::new_none(parquet.metadata().num_row_groups());
        for group in groups {
            access.scan(group);
        }
        decoding(&data.file.file_path, self.start(data, parquet, access)).await
    }

    /// The rows of the row groups in this range of the file's bytes, less some that the filter cannot match.
    pub async fn read(
        &self,
        data: &FileScanTask,
        parquet: ParquetFile,
        bytes: &Range<u64>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let access = row_groups::within(parquet.metadata(), bytes);
        decoding(&data.file.file_path, self.start(data, parquet, access)).await
    }

    async fn start(
        &self,
        data: &FileScanTask,
        mut parquet: ParquetFile,
        mut access: ParquetAccessPlan,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let reader = &*self.reader;
        let file = &data.file;
        let file_schema = FileSchema::new(reader, file, parquet.fields())?;
        if let Some(pruner) = &self.pruner {
            let pruner = FilePruner::new(pruner, reader, file, &file_schema)?;
            pruner.skip_row_groups(&mut access, parquet.metadata(), &self.counters.row_groups);
            if access.row_group_index_iter().next().is_none() {
                return Ok(futures::stream::empty().boxed());
            }
            parquet.load_page_index().await?;
            pruner.skip_pages(&mut access, parquet.metadata(), &self.counters.pages);
        }
        let mut deleted = data.deletes.positions(reader, file).await?;
        if let Some(only) = &self.only {
            deleted |= row_groups::positions(&access, parquet.metadata()) - &**only;
        }
        let numbered = self.columns.iter().position(|column| column.id == ROW_POSITION_ID);
        let mut positions =
            numbered.map(|at| (at, (row_groups::positions(&access, parquet.metadata()) - &deleted).into_iter()));
        row_groups::skip_deleted(&mut access, parquet.metadata(), &deleted);

        // The keys of equality deletes are read after the columns asked for, whether or not they are among them.
        let mut columns = self.columns.to_vec();
        let mut deleted = vec![];
        for deletes in &data.deletes.equality {
            let keys = deletes.keys(reader).await?;
            columns.extend(keys.columns.iter().map(|key| key.root.clone()));
            deleted.push(keys);
        }
        let (leaves, parts) = file_schema.project(&columns)?;
        let schema = self.schema.clone();
        let sequence_number = file.sequence_number;
        let location = file.file_path.clone();
        let finish = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let mut columns = build(&batch, &parts).map_err(|error| unreadable(&location, error))?;
            if let Some((at, positions)) = &mut positions {
                let own = positions.take(batch.num_rows()).map(|position| position as i64);
                columns[*at] = Arc::new(Int64Array::from(own.collect::<Vec<_>>()));
            }
            live_rows(columns, batch.num_rows(), &schema, &deleted, sequence_number)
                .map_err(|error| unreadable(&location, error))
        };
        Ok(parquet.read(&leaves, access, self.batch_size)?.map(finish).boxed())
    }
}

fn live_rows(
    mut columns: Vec<ArrayRef>,
    count: usize,
    schema: &SchemaRef,
    deleted: &[Arc<DeletedKeys>],
    sequence_number: i64,
) -> Result<RecordBatch, DataFusionError> {
    let mut keys = columns.split_off(schema.fields().len());
    let mut live = None;
    for deleted in deleted {
        let own: Vec<_> = keys.drain(..deleted.columns.len()).collect();
        let survivors = deleted.survivors(&own, sequence_number)?;
        live = Some(live.map_or(Ok(survivors.clone()), |live| and(&live, &survivors))?);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    let Some(live) = live else { return Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?) };
    // A deleted row may hold a null in a column that has since become required, so filter first.
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let lenient = Schema::new(fields.collect::<Vec<_>>());
    let rows = filter_record_batch(&RecordBatch::try_new_with_options(lenient.into(), columns, &options)?, &live)?;
    let options = options.with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), rows.columns().to_vec(), &options)?)
}

fn build(batch: &RecordBatch, parts: &[Part]) -> Result<Vec<ArrayRef>, DataFusionError> {
    parts.iter().map(|part| part.build(batch.columns(), batch.num_rows())).collect()
}

fn unreadable(location: &str, error: DataFusionError) -> Error {
    Error::Invalid(format!("The values of {location} do not fit the table's schema: {}", error.strip_backtrace()))
}

/// Fails unless the file is plain Parquet.
pub(crate) fn check_readable(reader: &TableReader, file: &ContentFile) -> Result<()> {
    let format = match file.file_format {
        _ if file.is_encrypted => return Err(encrypted(&reader.table)),
        Some(DataFileFormat::Parquet) => return Ok(()),
        Some(DataFileFormat::Orc) => "an ORC file",
        Some(DataFileFormat::Avro) => "an Avro file",
        _ => "of an unknown format",
    };
    Err(Error::Unsupported(format!(
        "Cannot read {}: {} is {format}, and only Parquet is supported. Rewrite its files as Parquet.",
        reader.table.name, file.file_path
    )))
}

pub(crate) async fn open(reader: &TableReader, file: &ContentFile, bytes_read: Count) -> Result<ParquetFile> {
    check_readable(reader, file)?;
    let parquet = ParquetFile::open(&reader.table.files, &file.file_path, file.file_size_in_bytes, bytes_read).await?;
    if parquet.rows() < file.record_count {
        let message = format!("it has {} of the {} rows that its manifest gives it", parquet.rows(), file.record_count);
        return Err(Error::Damaged { location: file.file_path.clone(), message });
    }
    Ok(parquet)
}

/// All rows of a delete file, which must have each of `fields`.
pub(super) async fn read_whole(
    reader: &TableReader,
    file: &ContentFile,
    fields: &[FieldPath],
) -> Result<BoxStream<'static, Result<Vec<ArrayRef>>>> {
    let parquet = open(reader, file, Count::new()).await?;
    let schema = FileSchema::new(reader, file, parquet.fields())?;
    let is_there = |field: &&FieldPath| {
        matches!(schema.locate(field), FieldLocation::InFile(..))
            || reader.identity_value(file, field.field().id).is_some()
    };
    if let Some(missing) = fields.iter().find(|field| !is_there(field)) {
        let message = format!("it lacks the column {}", Name::exact(&missing.field().name));
        return Err(Error::Damaged { location: file.file_path.clone(), message });
    }
    let (leaves, parts) = schema.project(&fields.iter().map(|field| field.root.clone()).collect::<Vec<_>>())?;
    let access = ParquetAccessPlan::new_all(parquet.metadata().num_row_groups());
    let batches = decoding(&file.file_path, async { parquet.read(&leaves, access, DELETE_BATCH) }).await?;
    Ok(batches.and_then(move |batch| std::future::ready(build(&batch, &parts).map_err(Error::from))).boxed())
}
