//! Encoding the columns of one row group, each on a core of its own.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::parquet::arrow::arrow_writer::ArrowColumnChunk;
use datafusion::parquet::basic::ConvertedType;
use datafusion::parquet::file::statistics::Statistics;
use futures::future::try_join_all;
use itertools::Itertools;

use super::encoding::{ColumnEncoder, Encoding};
use crate::error::Result;
use crate::table::io::in_parallel;

/// The fewest rows that are worth a task for each column.
const FEW_ROWS: usize = 1024;

/// A row group in memory.
pub(crate) struct RowGroupEncoder {
    columns: Vec<ColumnEncoder>,
    pub rows: usize,
}

/// Drops the bounds of a UUID chunk that Java would misread. Iceberg Java orders UUIDs as two signed numbers, and skips
/// a row group whose bounds then seem to be reversed.
fn without_misleading_range(mut chunk: ArrowColumnChunk) -> Result<ArrowColumnChunk> {
    let metadata = &mut chunk.close_mut().metadata;
    let is_decimal = metadata.column_descr().converted_type() == ConvertedType::DECIMAL;
    let signs = |bound: Option<&[u8]>| bound.filter(|bytes| bytes.len() == 16).map(|id| [id[0] >> 7, id[8] >> 7]);
    if let Some(stats @ Statistics::FixedLenByteArray(_)) = metadata.statistics()
        && !is_decimal
        && signs(stats.min_bytes_opt()) != signs(stats.max_bytes_opt())
    {
        let counts = Statistics::fixed_len_byte_array(None, None, None, stats.null_count_opt(), false);
        *metadata = metadata.clone().into_builder().set_statistics(counts).build()?;
    }
    Ok(chunk)
}

impl RowGroupEncoder {
    pub fn new(encoding: &Arc<Encoding>) -> Self {
        let columns = (0..encoding.schema.fields().len()).map(|index| ColumnEncoder::new(encoding, index));
        Self { columns: columns.collect(), rows: 0 }
    }

    pub async fn encode(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        if arrays.len() <= 1 || arrays[0].len() < FEW_ROWS {
            return self.encode_here(arrays);
        }
        self.rows += arrays[0].len();
        let columns = std::mem::take(&mut self.columns).into_iter().zip(arrays.to_vec());
        let encoded =
            columns.map(|(mut column, values)| in_parallel(async move { column.encode(&values).map(|()| column) }));
        self.columns = try_join_all(encoded.collect_vec()).await?;
        Ok(())
    }

    /// As [`Self::encode`], for a caller that keeps the other cores busy itself.
    pub fn encode_here(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        self.rows += arrays.first().map_or(0, |array| array.len());
        self.columns.iter_mut().zip(arrays).try_for_each(|(column, values)| column.encode(values))
    }

    /// The estimated size of the rows so far in a file.
    pub fn size(&self) -> usize {
        self.columns.iter().map(ColumnEncoder::size).sum()
    }

    /// A chunk for each leaf.
    pub fn finish(self) -> Result<Vec<ArrowColumnChunk>> {
        self.columns
            .into_iter()
            .map(ColumnEncoder::finish)
            .flatten_ok()
            .map(|it| without_misleading_range(it?))
            .collect()
    }
}
