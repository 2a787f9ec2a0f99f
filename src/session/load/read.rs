//! A file's rows, batch by batch, under the file's own names. Values that it has as text stay text.

use std::io::Cursor;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchReader};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::{FileReader, StreamReader};
use datafusion::config::ParquetOptions;
use datafusion::datasource::file_format::parquet::{
    Int96Coercer, transform_binary_to_string, transform_schema_to_view,
};
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::arrow::async_reader::ParquetObjectReader;
use datafusion::parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::columns::Columns;
use super::{Input, int96, json};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Name, Schema, Type, quote};
use crate::sources::data::{check_ipc_start, not};
use crate::sources::file::{File, Format};
use crate::sources::rows::json::{Values, rows_in};
use crate::sources::rows::{BATCH_ROWS, blocking, csv};
use crate::table::format::{codec_fault, mended};

type Batches = BoxStream<'static, Result<RecordBatch>>;
/// Gives the next batch, and may block.
type NextBatch = Box<dyn FnMut() -> Result<Option<RecordBatch>> + Send>;

/// One file, or one of several equal shares of a Parquet file's row groups.
#[derive(Clone)]
pub(super) struct Reading {
    pub input: Input,
    pub columns: Arc<Columns>,
    pub wanted: SchemaRef,
    pub options: Arc<ParquetOptions>,
    pub share: usize,
    pub shares: usize,
}

impl Reading {
    pub fn batches(self) -> Batches {
        let batches = async move {
            let file = self.input.file.clone();
            match (self.input.format()?, &*self.columns) {
                (Format::Parquet, _) => self.parquet().await,
                (Format::Csv, Columns::Assigned(schema)) => opened(file, schema.clone(), csv_rows).await,
                (Format::Json | Format::JsonLines, Columns::Assigned(schema)) => {
                    opened(file, schema.clone(), json_rows).await
                }
                _ => {
                    let mut batches = arrow_ipc(&file).await?;
                    Ok(drain(Box::new(move || batches.next().transpose().map_err(not("Arrow IPC")))))
                }
            }
        };
        stream::once(batches).try_flatten().boxed()
    }

    async fn parquet(&self) -> Result<Batches> {
        let (reader, footer) = open_parquet(&self.input, &self.options).await?;
        // An assignment must see each column, to refuse one that the table lacks.
        let is_read =
            |name: &str| matches!(*self.columns, Columns::Assigned(_)) || self.wanted.column_with_name(name).is_some();
        let roots = footer.schema().fields().iter().positions(|field| is_read(field.name()));
        let mask = ProjectionMask::roots(footer.parquet_schema(), roots);
        let [first, end] = [self.share, self.share + 1].map(|at| at * footer.metadata().num_row_groups() / self.shares);
        let codec_fault = codec_fault(footer.metadata().row_groups(), &mask);
        let explain = move |error| match codec_fault {
            Some(fault) if !is_of_store(&error) => {
                Error::Unsupported(format!("{fault} Write it again with another codec."))
            }
            _ => not("Parquet")(error),
        };
        let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(reader, footer)
            .with_projection(mask)
            .with_row_groups((first..end).collect())
            .with_batch_size(BATCH_ROWS);
        Ok(builder.build().map_err(not("Parquet"))?.map_err(explain).boxed())
    }
}

fn is_of_store(error: &ParquetError) -> bool {
    matches!(error, ParquetError::External(cause) if cause.is::<object_store::Error>())
}

/// The schema of the batches of a Parquet or Arrow file.
pub(super) async fn stored_schema(input: &Input, options: &ParquetOptions) -> Result<SchemaRef> {
    let schema = match input.format()? {
        Format::Parquet => open_parquet(input, options).await.map(|(_, footer)| footer.schema().clone()),
        _ => arrow_ipc(&input.file).await.map(|batches| batches.schema()),
    };
    schema.map_err(|error| input.refusal(error))
}

async fn open_parquet(input: &Input, options: &ParquetOptions) -> Result<(ParquetObjectReader, ArrowReaderMetadata)> {
    let (store, object) = input.file.object().await?;
    let mut reader = ParquetObjectReader::new(store, object.location).with_file_size(object.size);
    let footer = ParquetMetaDataReader::new().load_and_finish(&mut reader, object.size).await.and_then(mended);
    let footer = footer.and_then(|footer| ArrowReaderMetadata::try_new(footer.into(), Default::default()));
    let footer = footer.map_err(not("Parquet"))?;
    let unit = input.int96_unit.get_or_try_init(|| int96::unit(&mut reader, footer.metadata())).await?;
    let mut schema = Int96Coercer::new(footer.parquet_schema(), footer.schema(), unit)
        .with_timezone(options.coerce_int96_tz.as_deref().map(Into::into))
        .coerce()
        .unwrap_or_else(|| footer.schema().as_ref().clone());
    if options.binary_as_string {
        schema = transform_binary_to_string(&schema);
    }
    if options.schema_force_view_types {
        schema = transform_schema_to_view(&schema);
    }
    let options = ArrowReaderOptions::new().with_schema(schema.into());
    Ok((reader, ArrowReaderMetadata::try_new(footer.metadata().clone(), options).map_err(not("Parquet"))?))
}

async fn arrow_ipc(file: &File) -> Result<Box<dyn RecordBatchReader + Send>> {
    let bytes = file.files.read(&file.location).await?;
    check_ipc_start(&bytes, bytes.len() as u64)?;
    Ok(if bytes.starts_with(b"ARROW1") {
        Box::new(FileReader::try_new(Cursor::new(bytes), None).map_err(not("Arrow IPC"))?)
    } else {
        Box::new(StreamReader::try_new(Cursor::new(bytes), None).map_err(not("Arrow IPC"))?)
    })
}

fn csv_rows(file: &File, schema: Arc<Schema>) -> Result<NextBatch> {
    let mut reader = csv::Rows::open(file)?;
    Ok(Box::new(move || {
        let Some(cells) = reader.next_batch()? else { return check_points(&reader, &schema).map(|()| None) };
        let columns = reader.header.iter().zip(cells).map(|(name, cells)| (name, Arc::new(cells) as ArrayRef));
        RecordBatch::try_from_iter(columns).map(Some).map_err(not("CSV"))
    }))
}

/// Fails if a `1.200` that went into a number may have meant 1200. Only the last row settles that.
fn check_points(reader: &csv::Rows, schema: &Schema) -> Result<()> {
    for (name, number) in reader.ambiguous_numbers() {
        let column = Name::any_case(name).pick(&schema.columns, |column| &column.name);
        if let Some(Type::Int | Type::Long | Type::Float | Type::Double | Type::Decimal { .. }) =
            column.map(|it| &it.ty)
        {
            let name = Name::exact(name);
            invalid!(
                "In column {name}: the point in {} may divide thousands, as in files with decimal commas. Say which \
                 is meant, with INSERT .. BY NAME SELECT * REPLACE (replace({name}, '.', '') AS {name}) FROM this file alone, or \
                 without the REPLACE for a decimal point.",
                quote(number)
            );
        }
    }
    Ok(())
}

fn json_rows(file: &File, schema: Arc<Schema>) -> Result<NextBatch> {
    let mut values = Values::open(file)?;
    Ok(Box::new(move || {
        let Some(values) = values.next_batch()? else { return Ok(None) };
        let rows = rows_in(&values)?.into_iter().map(Some).collect_vec();
        Ok(Some(json::objects(&rows, &schema.columns)?.into()))
    }))
}

async fn opened(file: File, schema: Arc<Schema>, open: fn(&File, Arc<Schema>) -> Result<NextBatch>) -> Result<Batches> {
    blocking(move || open(&file, schema)).await.map(drain)
}

fn drain(source: NextBatch) -> Batches {
    stream::try_unfold(source, |mut source| blocking(move || Ok(source()?.map(|batch| (batch, source))))).boxed()
}
