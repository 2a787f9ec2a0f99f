//! One Parquet file on its way to storage, a row group at a time.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::parquet::arrow::arrow_writer::ArrowColumnChunk;
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::properties::WriterPropertiesPtr;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::TypePtr;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::io::FileWrite;
use iceberg::spec::DataFileFormat;

use super::pieces::{PIECE_BYTES, Piece, Pieces, Zeros};
use crate::error::{Error, Result};
use crate::table::format::ContentFile;
use crate::table::io::{FileAccess, in_parallel};

/// The number of pieces of another file that are fetched ahead.
const PIECES_AHEAD: usize = 3;

pub(crate) struct ParquetWriter {
    location: String,
    file: SerializedFileWriter<Pieces>,
    output: Box<dyn FileWrite>,
    /// The file that chunks are copied from.
    original: (FileAccess, Arc<str>),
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
        let output = files.file_io().new_output(&location)?.writer().await?;
        let file = SerializedFileWriter::new(Pieces::default(), schema, properties)?;
        Ok(Self { file, location, output, original: (files.clone(), "".into()) })
    }

    pub fn copying_from(mut self, location: &str) -> Self {
        self.original.1 = location.into();
        self
    }

    pub fn size(&self) -> usize {
        self.file.bytes_written()
    }

    /// Writes a row group. The first columns are `copied`, each described as it lies in the other file.
    pub async fn write_row_group(
        &mut self,
        copied: Vec<ColumnCloseResult>,
        chunks: Vec<ArrowColumnChunk>,
    ) -> Result<()> {
        let mut position = self.size() as u64;
        for chunk in &copied {
            let (start, length) = chunk.metadata.byte_range();
            self.file.inner_mut().expect_copy(position, start..start + length);
            position += length;
        }
        let mut group = self.file.next_row_group()?;
        copied.into_iter().try_for_each(|chunk| group.append_column(&Zeros, chunk))?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        self.store().await
    }

    /// Gives the file, without its partition and statistics, and its footer.
    pub async fn close(mut self) -> Result<(ContentFile, ParquetMetaData)> {
        let footer = self.file.finish()?;
        self.store().await?;
        let file = ContentFile {
            file_size_in_bytes: self.output.close().await?.size,
            file_path: self.location,
            file_format: Some(DataFileFormat::Parquet),
            record_count: footer.file_metadata().num_rows() as u64,
            split_offsets: footer.row_groups().iter().filter_map(|group| group.file_offset()).collect(),
            ..ContentFile::default()
        };
        Ok((file, footer))
    }

    async fn store(&mut self) -> Result<()> {
        let original = self.original.clone();
        let fetch = move |piece| in_parallel(fetch(piece, original.clone()));
        let mut pieces = stream::iter(self.file.inner_mut().take()).map(fetch).buffered(PIECES_AHEAD).boxed();
        while let Some(bytes) = pieces.try_next().await? {
            self.output.write(bytes).await?;
        }
        Ok(())
    }
}

async fn fetch(piece: Piece, (files, location): (FileAccess, Arc<str>)) -> Result<Bytes> {
    match piece {
        Piece::Encoded(bytes) => Ok(bytes.into()),
        Piece::Copied(range) => match files.read_range(&location, range.clone()).await? {
            bytes if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            _ => Err(Error::Damaged { location: location.to_string(), message: "it ends early".into() }),
        },
    }
}
