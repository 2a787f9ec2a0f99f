//! Parquet's old timestamps, which have both nanoseconds and far years. No Arrow type has both.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::basic::Type;
use datafusion::parquet::column::reader::ColumnReaderImpl;
use datafusion::parquet::data_type::{Int96, Int96Type};
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::parquet::file::serialized_reader::SerializedPageReader;

use crate::error::{Result, invalid};
use crate::sources::data::not;
use crate::sources::rows::BATCH_ROWS;

/// The unit that holds every `INT96` of a file.
pub(super) async fn unit(file: &mut impl AsyncFileReader, footer: &ParquetMetaData) -> Result<TimeUnit> {
    let mut keys = footer.file_metadata().key_value_metadata().into_iter().flatten();
    // Spark has no nanoseconds.
    if keys.any(|entry| entry.key == "org.apache.spark.version") {
        return Ok(TimeUnit::Microsecond);
    }
    let (mut has_nanoseconds, mut has_far_year) = (false, false);
    for chunk in footer.row_groups().iter().flat_map(|group| group.columns()) {
        if chunk.column_type() == Type::INT96 && chunk.num_values() > 0 {
            let (start, length) = chunk.byte_range();
            let bytes = file.get_bytes(start..start + length).await.map_err(not("Parquet"))?;
            let note = |time: &Int96| {
                has_nanoseconds |= time.to_nanos() != time.to_micros().wrapping_mul(1000);
                has_far_year |= time.to_micros().checked_mul(1000).is_none();
            };
            each_value(chunk, bytes, note).map_err(not("Parquet"))?;
        }
    }
    if has_nanoseconds && has_far_year {
        invalid!(
            "Its INT96 timestamps have nanoseconds, and also years outside 1677 to 2262. No type holds both. \
             To drop the nanoseconds, read it with CREATE EXTERNAL TABLE."
        );
    }
    Ok(if has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond })
}

/// Visits the values of a chunk, given just its own bytes.
fn each_value(chunk: &ColumnChunkMetaData, bytes: Bytes, mut visit: impl FnMut(&Int96)) -> ParquetResult<()> {
    let alone = chunk.clone().into_builder().set_dictionary_page_offset(None).set_data_page_offset(0).build()?;
    let pages = SerializedPageReader::new(Arc::new(bytes), &alone, chunk.num_values() as usize, None)?;
    let mut reader = ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
    loop {
        let mut values = vec![];
        if reader.read_records(BATCH_ROWS, Some(&mut vec![]), Some(&mut vec![]), &mut values)?.2 == 0 {
            return Ok(());
        }
        values.iter().for_each(&mut visit);
    }
}
