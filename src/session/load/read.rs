//! A file's rows, batch by batch, under the file's own names. Values that it has as text stay text.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::arrow::ipc::reader::{FileReader, StreamReader};
use datafusion::datasource::file_format::parquet::Int96Coercer;
use datafusion::error::DataFusionError;
use datafusion::parquet::arrow::ParquetRecordBatchStreamBuilder;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::arrow::async_reader::ParquetObjectReader;
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use futures::executor::block_on;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde_json::value::RawValue;

use super::json;
use crate::error::{Error, Result};
use crate::evolve::model::Schema;
use crate::sources::data::{check_ipc_start, not};
use crate::sources::file::{File, Format, MIB};
use crate::sources::{csv, json_rows};
use crate::table::format::mended;

const BATCH_ROWS: usize = 8192;

type Batches = BoxStream<'static, Result<RecordBatch>>;
/// Gives the next batch, and may block.
type NextBatch = Box<dyn FnMut() -> Result<Option<RecordBatch>> + Send>;

pub(super) fn batches(file: File, format: Format, schema: Arc<Schema>) -> Batches {
    let opened = async move {
        match format {
            Format::Parquet => parquet(file).await,
            Format::ArrowIpc => Ok(drain(arrow_ipc(file.files.read(&file.location).await?)?)),
            Format::Csv => blocking(move || csv_rows(&file)).await.map(drain),
            _ => blocking(move || json_rows(&file, schema)).await.map(drain),
        }
    };
    stream::once(opened).try_flatten().boxed()
}

async fn parquet(file: File) -> Result<Batches> {
    let (store, object) = file.object().await?;
    let mut reader = ParquetObjectReader::new(store, object.location).with_file_size(object.size);
    let footer = ParquetMetaDataReader::new().load_and_finish(&mut reader, object.size).await.and_then(mended);
    let footer = footer.and_then(|footer| ArrowReaderMetadata::try_new(footer.into(), Default::default()));
    let mut footer = footer.map_err(not("Parquet"))?;
    // In nanoseconds, Spark's timestamps would wrap around after 2262.
    if let Some(schema) = Int96Coercer::new(footer.parquet_schema(), footer.schema(), &TimeUnit::Microsecond).coerce() {
        let options = ArrowReaderOptions::new().with_schema(schema.into());
        footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options).map_err(not("Parquet"))?;
    }
    let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(reader, footer).with_batch_size(BATCH_ROWS);
    Ok(builder.build().map_err(not("Parquet"))?.map_err(not("Parquet")).boxed())
}

fn arrow_ipc(bytes: Bytes) -> Result<NextBatch> {
    check_ipc_start(&bytes, bytes.len() as u64)?;
    let mut batches: Box<dyn Iterator<Item = _> + Send> = if bytes.starts_with(b"ARROW1") {
        Box::new(FileReader::try_new(Cursor::new(bytes), None).map_err(not("Arrow IPC"))?)
    } else {
        Box::new(StreamReader::try_new(Cursor::new(bytes), None).map_err(not("Arrow IPC"))?)
    };
    Ok(Box::new(move || batches.next().transpose().map_err(not("Arrow IPC"))))
}

fn csv_rows(file: &File) -> Result<NextBatch> {
    let mut reader = csv::Rows::new(text(file)?.chain(csv::END.as_bytes()))?;
    Ok(Box::new(move || {
        let rows = reader.take(BATCH_ROWS)?;
        let column = |(index, name)| (name, Arc::new(csv::cells(&rows, index)) as ArrayRef);
        let batch =
            (!rows.is_empty()).then(|| RecordBatch::try_from_iter(reader.header.iter().enumerate().map(column)));
        batch.transpose().map_err(not("CSV"))
    }))
}

fn json_rows(file: &File, schema: Arc<Schema>) -> Result<NextBatch> {
    let mut values = serde_json::Deserializer::from_reader(text(file)?).into_iter::<Box<RawValue>>();
    Ok(Box::new(move || {
        let values = values.by_ref().take(BATCH_ROWS).collect::<Result<Vec<_>, _>>().map_err(json_rows::unreadable)?;
        let mut rows = vec![];
        for value in &values {
            rows.extend(json_rows::rows_in(value)?.into_iter().map(Some));
        }
        (!values.is_empty()).then(|| Ok(json::objects(&rows, &schema.columns)?.into())).transpose()
    }))
}

/// The file's content, without a byte order mark.
fn text(file: &File) -> Result<impl BufRead + Send + use<>> {
    let length = block_on(file.files.length(&file.location))?;
    let stored = Stored { file: file.clone(), chunk: Bytes::new(), offset: 0, length };
    let mut text = BufReader::new(file.compression.convert_read(stored)?);
    if text.fill_buf().map_err(DataFusionError::from)?.starts_with("\u{feff}".as_bytes()) {
        text.consume(3);
    }
    Ok(text)
}

/// A file's bytes, fetched a chunk at a time.
struct Stored {
    file: File,
    chunk: Bytes,
    offset: u64,
    length: u64,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { file: File { files, location, .. }, offset, length, .. } = self;
        if self.chunk.is_empty() && offset < length {
            let end = (*length).min(*offset + 16 * MIB);
            // Not every web server answers a request for a range.
            let chunk = if end - *offset == *length {
                block_on(files.read(location))
            } else {
                block_on(files.read_range(location, *offset..end))
            };
            self.chunk = chunk.map_err(io::Error::other)?;
            if self.chunk.len() as u64 != end - *offset {
                return Err(io::Error::other("it changed while it was read. Load it again"));
            }
            *offset = end;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

fn drain(source: NextBatch) -> Batches {
    stream::try_unfold(source, |mut source| blocking(move || Ok(source()?.map(|batch| (batch, source))))).boxed()
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let outcome = crate::table::io::runtime().spawn_blocking(work).await;
    outcome.unwrap_or_else(|_| {
        Err(Error::Invalid("Its reader gave up on it. It may be damaged: save or copy it again.".into()))
    })
}
