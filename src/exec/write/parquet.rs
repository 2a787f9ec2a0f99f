//! One Parquet file on its way to storage, a row group at a time.

use std::ops::Range;

use datafusion::parquet::arrow::arrow_writer::ArrowColumnChunk;
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::properties::WriterPropertiesPtr;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::TypePtr;
use iceberg::spec::DataFileFormat;
use itertools::Itertools;

use super::pieces::{Pieces, Zeros};
use crate::error::Result;
use crate::table::format::ContentFile;
use crate::table::io::{FileAccess, Original, Output, PIECE_BYTES};

/// The length of the magic bytes with which every Parquet file starts.
const MAGIC_BYTES: u64 = 4;

pub(crate) struct ParquetWriter {
    location: String,
    file: SerializedFileWriter<Pieces>,
    output: Output,
}

impl ParquetWriter {
    /// The rough memory of a writer besides its row group: pieces, and the parts of an upload.
    pub const MEMORY: u64 = 12 * PIECE_BYTES as u64;

    pub async fn create(
        files: &FileAccess,
        location: String,
        schema: TypePtr,
        properties: WriterPropertiesPtr,
    ) -> Result<Self> {
        let output = files.create(&location).await?;
        Ok(Self { file: SerializedFileWriter::new(Pieces::default(), schema, properties)?, location, output })
    }

    pub fn size(&self) -> usize {
        self.file.bytes_written()
    }

    pub async fn write_row_group(&mut self, chunks: Vec<ArrowColumnChunk>) -> Result<()> {
        self.lay_out(vec![], chunks)?;
        self.store().await
    }

    /// Writes a row group whose first columns are `copied`, each described as it lies in `original`. They are copied
    /// while the others are being `encoded`.
    pub async fn splice_row_group(
        &mut self,
        original: &Original,
        copied: Vec<ColumnCloseResult>,
        encoded: impl Future<Output = Result<Vec<ArrowColumnChunk>>>,
    ) -> Result<()> {
        let ranges =
            copied.iter().map(|chunk| chunk.metadata.byte_range()).map(|(start, length)| start..start + length);
        let join = |one: Range<u64>, next: Range<u64>| {
            if one.end == next.start { Ok(one.start..next.end) } else { Err((one, next)) }
        };
        let mut ranges = ranges.coalesce(join).collect_vec();
        self.file.flush().map_err(ParquetError::from)?;
        self.file.inner_mut().expect_zeros(ranges.iter().map(|range| range.end - range.start).sum());
        // Sent on their own, the magic bytes would need a whole part of an upload around them.
        if let Some(first) = ranges.first_mut().filter(|first| first.start == MAGIC_BYTES)
            && self.size() as u64 == MAGIC_BYTES
        {
            self.file.inner_mut().take();
            first.start = 0;
        }
        self.store().await?;
        let (chunks, ()) = futures::try_join!(encoded, self.output.copy(original, ranges))?;
        self.lay_out(copied, chunks)?;
        self.store().await
    }

    /// Gives the file, without its partition and statistics, and its footer.
    pub async fn close(mut self) -> Result<(ContentFile, ParquetMetaData)> {
        let footer = self.file.finish()?;
        self.store().await?;
        let file = ContentFile {
            file_size_in_bytes: self.output.finish().await?,
            file_path: self.location,
            file_format: Some(DataFileFormat::Parquet),
            record_count: footer.file_metadata().num_rows() as u64,
            split_offsets: footer.row_groups().iter().filter_map(|group| group.file_offset()).collect(),
            ..ContentFile::default()
        };
        Ok((file, footer))
    }

    fn lay_out(&mut self, copied: Vec<ColumnCloseResult>, chunks: Vec<ArrowColumnChunk>) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        copied.into_iter().try_for_each(|chunk| group.append_column(&Zeros, chunk))?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        Ok(())
    }

    async fn store(&mut self) -> Result<()> {
        for piece in self.file.inner_mut().take() {
            self.output.append(piece.into()).await?;
        }
        Ok(())
    }
}
