//! Encoding the columns of one row group, each on a core of its own.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::Field;
use datafusion::parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use datafusion::parquet::basic::ConvertedType;
use datafusion::parquet::file::statistics::Statistics;
use futures::future::try_join_all;

use super::encoding::Encoding;
use crate::error::Result;
use crate::table::io::in_parallel;

/// The fewest rows that are worth a task for each column.
const FEW_ROWS: usize = 1024;

/// A row group in memory.
pub(crate) struct RowGroupEncoder {
    encoding: Arc<Encoding>,
    /// For each column, a writer for each of its leaves. They are made for the first rows.
    columns: Vec<Vec<ArrowColumnWriter>>,
    pub rows: usize,
    /// The rows that it will have, if that is known.
    expected_rows: usize,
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
        Self { encoding: encoding.clone(), columns: vec![], rows: 0, expected_rows: 0 }
    }

    pub fn expecting(self, expected_rows: usize) -> Self {
        Self { expected_rows, ..self }
    }

    pub async fn encode(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let rows = self.count_rows(arrays)?;
        let is_shared = rows >= FEW_ROWS && arrays.len() > 1;
        let columns = std::mem::take(&mut self.columns).into_iter().zip(self.encoding.schema.fields()).zip(arrays);
        let mut encoded = vec![];
        for ((mut writers, field), array) in columns {
            let field = field.clone();
            let array = array.clone();
            let encode = async move { encode_column(&mut writers, &field, &array).map(|()| writers) };
            if is_shared { encoded.push(in_parallel(encode)) } else { self.columns.push(encode.await?) }
        }
        self.columns.extend(try_join_all(encoded).await?);
        Ok(())
    }

    /// As [`Self::encode`], for a caller that keeps the other cores busy itself.
    pub fn encode_here(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        self.count_rows(arrays)?;
        let mut columns = self.columns.iter_mut().zip(self.encoding.schema.fields()).zip(arrays);
        columns.try_for_each(|((writers, field), array)| encode_column(writers, field, array))
    }

    /// Adds the rows to the count, and gives their number. The first rows also make the writers.
    fn count_rows(&mut self, arrays: &[ArrayRef]) -> Result<usize> {
        let rows = arrays.first().map_or(0, |array| array.len());
        if self.rows == 0 {
            self.columns = self.encoding.writers_for(arrays, rows.max(self.expected_rows))?;
        }
        self.rows += rows;
        Ok(rows)
    }

    /// The estimated size of the rows so far in a file.
    pub fn size(&self) -> usize {
        self.columns.iter().flatten().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    /// A chunk for each leaf.
    pub fn finish(self) -> Result<Vec<ArrowColumnChunk>> {
        self.columns.into_iter().flatten().map(|writer| without_misleading_range(writer.close()?)).collect()
    }
}

fn encode_column(writers: &mut [ArrowColumnWriter], field: &Field, array: &ArrayRef) -> Result<()> {
    Ok(writers.iter_mut().zip(compute_leaves(field, array)?).try_for_each(|(writer, leaf)| writer.write(&leaf))?)
}
