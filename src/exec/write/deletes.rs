//! The delete file for some rows of one data file: position deletes in format 2, and a deletion vector after it.

use std::iter::repeat_n;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};
use iceberg::spec::{DataContentType, DataFileFormat};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::encoder::RowGroupEncoder;
use super::encoding::Encoding;
use super::parquet::ParquetWriter;
use super::properties::WriteProperties;
use super::stored_schema::stored_schema;
use crate::error::Result;
use crate::evolve::model::Definition;
use crate::table::format::{ColumnStats, ContentFile, FileStats, PATH_ID, position_delete_columns, vector_file};
use crate::table::io::FileAccess;

const BATCH_ROWS: usize = 8192;

/// Writes the file beside the data file at `target`, whose name it extends, so that it has the table's mark too. Gives
/// it without a partition.
pub(crate) async fn write_deletes(
    files: &FileAccess,
    definition: &Definition,
    target: &str,
    positions: &RoaringTreemap,
) -> Result<ContentFile> {
    let stem = format!("{}-deletes", target.trim_end_matches(".parquet"));
    let file = match definition.format_version {
        ..3 => write_positions(files, definition, format!("{stem}.parquet"), target, positions).await?,
        _ => write_vector(files, format!("{stem}.puffin"), target, positions).await?,
    };
    Ok(ContentFile {
        content: DataContentType::PositionDeletes,
        referenced_data_file: Some(target.into()),
        record_count: positions.len(),
        ..file
    })
}

async fn write_positions(
    files: &FileAccess,
    definition: &Definition,
    location: String,
    target: &str,
    positions: &RoaringTreemap,
) -> Result<ContentFile> {
    let properties = WriteProperties::of(definition)?;
    let encoding = Encoding::new(stored_schema(&position_delete_columns())?.into(), &properties)?;
    let mut encoder = RowGroupEncoder::new(&encoding);
    for batch in &positions.iter().chunks(BATCH_ROWS) {
        let positions = Int64Array::from_iter_values(batch.map(|position| position as i64));
        let paths: ArrayRef = Arc::new(StringArray::from_iter_values(repeat_n(target, positions.len())));
        encoder.encode_here(&[paths, Arc::new(positions)])?;
    }
    let mut writer =
        ParquetWriter::create(files, location, encoding.parquet_schema.root_schema_ptr(), properties.parquet).await?;
    writer.write_row_group(encoder.finish()?).await?;
    let (mut file, _) = writer.close().await?;
    // Readers that do not know `referenced_data_file` tell by equal bounds that it is for one file.
    let paths = ColumnStats { lower: Some(target), upper: Some(target), ..ColumnStats::default() };
    file.stats = FileStats::from_iter([(PATH_ID, paths)]);
    Ok(file)
}

/// A Puffin file has just one vector, since Java's expiry can delete one that has several while some are in use.
async fn write_vector(
    files: &FileAccess,
    location: String,
    target: &str,
    positions: &RoaringTreemap,
) -> Result<ContentFile> {
    let (bytes, blob) = vector_file(target, positions);
    let file_size_in_bytes = bytes.len() as u64;
    files.write(&location, bytes.into()).await?;
    Ok(ContentFile {
        file_path: location,
        file_format: Some(DataFileFormat::Puffin),
        file_size_in_bytes,
        content_offset: Some(blob.start),
        content_size_in_bytes: Some(blob.end - blob.start),
        ..ContentFile::default()
    })
}
