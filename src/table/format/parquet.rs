//! Opening and decoding one Parquet file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use datafusion::datasource::physical_plan::parquet::ParquetAccessPlan;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use datafusion::parquet::basic::{Compression, Type as PhysicalType};
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    RowGroupMetaData,
};
use datafusion::physical_plan::metrics::Count;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream, Stream};
use futures::{FutureExt, TryFutureExt, TryStreamExt};

use super::panics::{decoded, decoding};
use crate::error::{Error, Result};
use crate::table::io::FileAccess;

/// The length of a file's end that the first request fetches: the footer, and all of a small file.
const TAIL: u64 = 128 << 10;
/// The size that a batch of average rows stays within. One of Arrow's arrays holds at most 2 GiB of text.
const BATCH_BYTES: i64 = 64 << 20;

/// The Parquet columns to read, each with the type that is wanted of it.
pub(crate) type Leaves = BTreeMap<usize, DataType>;

#[derive(Clone)]
pub(crate) struct ParquetFile {
    input: Input,
    footer: ArrowReaderMetadata,
}

impl ParquetFile {
    /// Opens the file and reads its footer. `size` spares a request. Some writers have put a wrong one in their
    /// manifests, so a failure is checked against the real size.
    pub async fn open(files: &FileAccess, location: &str, size: u64, bytes_read: Count) -> Result<Self> {
        match Self::open_sized(files, location, size, bytes_read.clone()).await {
            Err(error) => match files.length(location).await {
                Ok(length) if length != size => Self::open_sized(files, location, length, bytes_read).await,
                _ => Err(error),
            },
            opened => opened,
        }
    }

    async fn open_sized(files: &FileAccess, location: &str, size: u64, bytes_read: Count) -> Result<Self> {
        let tail_start = size.saturating_sub(TAIL);
        let tail = files.read_range(location, tail_start..size).await?;
        bytes_read.add(tail.len());
        if tail.len() as u64 != size - tail_start {
            return Err(Error::Damaged { location: location.into(), message: "it ends early".into() });
        }
        let mut input = Input { files: files.clone(), location: location.into(), size, tail_start, tail, bytes_read };
        let footer = ArrowReaderMetadata::load_async(&mut input, options()).map_err(|error| explain(location, error));
        Ok(Self { footer: decoding(location, footer).await?, input })
    }

    pub async fn load_page_index(&mut self) -> Result<()> {
        let mut reader = ParquetMetaDataReader::new_with_metadata(self.metadata().clone())
            .with_page_index_policy(PageIndexPolicy::Optional);
        let loaded = reader.load_page_index(&mut self.input).await;
        let footer = loaded.and_then(|()| ArrowReaderMetadata::try_new(reader.finish()?.into(), options()));
        self.footer = footer.map_err(|error| explain(&self.input.location, error))?;
        Ok(())
    }

    /// The footer with all its indexes and statistics, so that the column chunks can be described in another file.
    pub async fn whole_footer(&self) -> Result<ParquetMetaData> {
        let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
        let reader = ParquetMetaDataReader::new().with_metadata_options(Some(options));
        let reader = reader.with_page_index_policy(PageIndexPolicy::Optional);
        let mut input = self.input.clone();
        let location = &self.input.location;
        let footer = reader.load_and_finish(&mut input, self.input.size).map(|footer| mended(footer?));
        decoding(location, footer.map_err(|error| explain(location, error))).await
    }

    pub async fn bloom_filter(&self, row_group: usize, leaf: usize) -> Result<Option<Sbbf>> {
        if self.metadata().row_group(row_group).column(leaf).bloom_filter_offset().is_none() {
            return Ok(None);
        }
        let mut reader = ParquetRecordBatchStreamBuilder::new_with_metadata(self.input.clone(), self.footer.clone());
        let location = &self.input.location;
        let filter = reader.get_row_group_column_bloom_filter(row_group, leaf);
        decoding(location, filter.map_err(|error| explain(location, error))).await
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.footer.metadata()
    }

    /// The number of rows in the row groups.
    pub fn rows(&self) -> u64 {
        let groups = self.metadata().row_groups().iter();
        groups.map(|group| group.num_rows().try_into().unwrap_or(0)).fold(0, u64::saturating_add)
    }

    pub fn fields(&self) -> &Fields {
        self.footer.schema().fields()
    }

    /// Decodes these columns of the rows that `access` selects.
    pub fn read(
        self,
        leaves: &Leaves,
        access: ParquetAccessPlan,
        batch_size: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let location = self.input.location.clone();
        let fields: Fields = self.fields().iter().scan(0, |leaf, field| Some(self.hint(field, leaves, leaf))).collect();
        let footer = if fields == *self.fields() {
            self.footer
        } else {
            let options = options().with_schema(Schema::new(fields).into());
            ArrowReaderMetadata::try_new(self.footer.metadata().clone(), options)
                .map_err(|error| explain(&location, error))?
        };
        let mask = ProjectionMask::leaves(footer.parquet_schema(), leaves.keys().copied());
        let row_groups = access.row_group_indexes();
        let selection = access.into_overall_row_selection(footer.metadata().row_groups())?;
        let rows = match &selection {
            Some(selection) => selection.row_count(),
            None => row_groups.iter().map(|index| footer.metadata().row_group(*index).num_rows() as usize).sum(),
        };
        let groups = row_groups.iter().map(|index| footer.metadata().row_group(*index));
        let codec_fault = codec_fault(groups.clone(), &mask);
        let batch_size = groups.map(|group| rows_in_batch(group, leaves)).fold(batch_size, usize::min);
        let mut builder = ParquetRecordBatchStreamBuilder::new_with_metadata(self.input, footer)
            .with_projection(mask)
            .with_row_groups(row_groups)
            .with_batch_size(batch_size);
        if let Some(selection) = selection {
            builder = builder.with_row_selection(selection);
        }
        let batches = builder.build().map_err(|error| explain(&location, error))?;
        let batches = with_row_count(rows, batches);
        Ok(decoded(
            location.clone(),
            batches.map_err(move |error| match (explain(&location, error), codec_fault) {
                (Error::Damaged { .. }, Some(fault)) => Error::Unsupported(format!(
                    "Cannot read {location}. {fault} Set write.parquet.compression-codec to 'zstd', \
                     and have the engine that wrote it compact every file, in Spark with the option rewrite-all."
                )),
                (error, _) => error,
            }),
        ))
    }

    /// Asks the decoder for the wanted type where that spares a copy, or an overflow of INT96 timestamps.
    fn hint(&self, field: &FieldRef, leaves: &Leaves, next_leaf: &mut usize) -> FieldRef {
        let ty = match field.data_type() {
            DataType::Struct(fields) => {
                DataType::Struct(fields.iter().map(|field| self.hint(field, leaves, next_leaf)).collect())
            }
            DataType::List(element) => DataType::List(self.hint(element, leaves, next_leaf)),
            DataType::Map(entries, sorted) => DataType::Map(self.hint(entries, leaves, next_leaf), *sorted),
            stored => {
                let leaf = *next_leaf;
                *next_leaf += 1;
                let is_int96 = || self.footer.parquet_schema().column(leaf).physical_type() == PhysicalType::INT96;
                match (stored, leaves.get(&leaf)) {
                    (DataType::Utf8, Some(wanted @ DataType::Utf8View)) => wanted.clone(),
                    (_, Some(wanted @ DataType::Timestamp(TimeUnit::Microsecond, _))) if is_int96() => wanted.clone(),
                    _ => return field.clone(),
                }
            }
        };
        Arc::new(field.as_ref().clone().with_data_type(ty))
    }
}

/// The number of a row group's rows that take [`BATCH_BYTES`] in these columns.
fn rows_in_batch(group: &RowGroupMetaData, leaves: &Leaves) -> usize {
    let chunks = leaves.keys().filter_map(|leaf| group.columns().get(*leaf));
    let sizes = chunks.map(|chunk| chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)));
    let row_bytes = sizes.fold(0, i64::saturating_add) / group.num_rows().max(1);
    (BATCH_BYTES / row_bytes.max(1)).max(1) as usize
}

/// Why these chunks may fail to decode although they are sound.
pub(crate) fn codec_fault<'a>(
    groups: impl IntoIterator<Item = &'a RowGroupMetaData>,
    read: &ProjectionMask,
) -> Option<&'static str> {
    /// Hadoop may cut a page into several blocks if it is near the 256 KiB of its buffer.
    const ONE_BLOCK: i64 = 250 << 10;
    let chunks = groups.into_iter().flat_map(|group| group.columns().iter().enumerate());
    chunks.filter(|(leaf, _)| read.leaf_included(*leaf)).find_map(|(_, chunk)| match chunk.compression() {
        Compression::LZ4 if chunk.uncompressed_size() > ONE_BLOCK => {
            Some("It is compressed with LZ4, and large pages in Hadoop's form of that are not supported.")
        }
        Compression::LZO => Some("It is compressed with LZO, which is not supported."),
        _ => None,
    })
}

/// Fails unless `batches` have this many rows. The decoder stops without a word where a column's pages end before its
/// row group does.
fn with_row_count(
    rows: usize,
    batches: impl Stream<Item = ParquetResult<RecordBatch>> + Unpin,
) -> impl Stream<Item = ParquetResult<RecordBatch>> {
    stream::try_unfold((batches, 0), move |(mut batches, seen)| async move {
        match batches.try_next().await? {
            Some(batch) => {
                let seen = seen + batch.num_rows();
                Ok(Some((batch, (batches, seen))))
            }
            None if seen == rows => Ok(None),
            None => Err(ParquetError::General(format!("its pages hold {seen} rows, and its footer says {rows}"))),
        }
    })
}

/// Whether the chunk puts its dictionary at the offset 0, which is how some writers say that it has none.
fn misplaces_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    chunk.dictionary_page_offset() == Some(0)
}

/// The footer without those offsets, at which the decoder would look for a page.
pub(crate) fn mended(footer: ParquetMetaData) -> ParquetResult<ParquetMetaData> {
    let mut builder = footer.into_builder();
    let mut groups = builder.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()).filter(|chunk| misplaces_dictionary(chunk)) {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(builder.set_row_groups(groups).build())
}

/// Options that skip an Arrow schema that a writer left in the footer, which would hide the field IDs.
fn options() -> ArrowReaderOptions {
    ArrowReaderOptions::new().with_skip_arrow_metadata(true)
}

fn explain(location: &str, error: ParquetError) -> Error {
    match &error {
        ParquetError::External(cause) if let Some(ours) = cause.downcast_ref::<Error>() => ours.clone(),
        _ => Error::Damaged { location: location.into(), message: error.to_string() },
    }
}

#[derive(Clone)]
struct Input {
    files: FileAccess,
    location: String,
    size: u64,
    tail_start: u64,
    tail: Bytes,
    bytes_read: Count,
}

impl Input {
    fn in_tail(&self, range: &Range<u64>) -> Option<Bytes> {
        let start = range.start.checked_sub(self.tail_start)? as usize;
        let part = self.tail.get(start..range.end.checked_sub(self.tail_start)? as usize)?;
        Some(self.tail.slice_ref(part))
    }
}

impl AsyncFileReader for Input {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.get_byte_ranges(vec![range]).map(|parts| Ok(parts?.pop().unwrap_or_default())).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        Box::pin(async move {
            if let Some(parts) = ranges.iter().map(|range| self.in_tail(range)).collect() {
                return Ok(parts);
            } else if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
                return Err(ParquetError::General("its footer points past its end".into()));
            }
            let parts = self.files.read_ranges(&self.location, &ranges).await;
            let parts = parts.map_err(|error| ParquetError::External(error.into()))?;
            self.bytes_read.add(parts.iter().map(Bytes::len).sum());
            Ok(parts)
        })
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let size = self.size;
        Box::pin(async move { Ok(mended(ParquetMetaDataReader::new().load_and_finish(self, size).await?)?.into()) })
    }
}
