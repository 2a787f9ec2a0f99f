//! Encoding one column of a row group, in the way that its first values suggest.

use std::collections::HashSet;
use std::io::sink;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use datafusion::parquet::file::properties::WriterPropertiesPtr;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::{SchemaDescriptor, Type};

use super::properties::WriteProperties;
use super::stored_schema::parquet_schema;
use crate::error::Result;

/// The number of values that tell how a column is best encoded.
const SAMPLE: usize = 8192;
/// The rows of a row group that is worth compressing a sample twice.
const ENOUGH_ROWS: usize = 4 * SAMPLE;
/// The most that a row group's columns together hold back, while they wait for so many.
const WAITING_BYTES: usize = 16 << 20;
/// The most that a sample may grow by the quicker compression.
const MOST_GROWTH: f64 = 1.03;

/// The ways to encode the columns of one Arrow schema, whose fields carry their IDs.
pub(crate) struct Encoding {
    pub parquet_schema: SchemaDescriptor,
    pub(super) schema: SchemaRef,
    with_dictionary: WriterPropertiesPtr,
    plain: WriterPropertiesPtr,
    plain_and_quick: Option<WriterPropertiesPtr>,
    /// The most that one column holds back. That counts toward no limit of size, so it is small beside them.
    waiting_bytes: usize,
}

/// One column of a row group.
pub(super) struct ColumnEncoder {
    encoding: Arc<Encoding>,
    index: usize,
    /// The first values, until there are enough to choose a writer.
    waiting: Vec<ArrayRef>,
    waiting_rows: usize,
    waiting_bytes: usize,
    writer: Option<ColumnWriter>,
}

struct ColumnWriter {
    field: FieldRef,
    leaves: Vec<ArrowColumnWriter>,
}

impl Encoding {
    pub fn new(schema: SchemaRef, properties: &WriteProperties) -> Result<Arc<Self>> {
        let plain = (*properties.parquet).clone().into_builder().set_dictionary_enabled(false);
        let quick = properties.quick_compression.map(|quick| plain.clone().set_compression(quick));
        let waiting_bytes = WAITING_BYTES.min(properties.step_bytes());
        Ok(Arc::new(Self {
            parquet_schema: parquet_schema(&schema)?,
            with_dictionary: properties.parquet.clone(),
            plain: plain.build().into(),
            plain_and_quick: quick.map(|quick| quick.build().into()),
            waiting_bytes: waiting_bytes / schema.fields().len().max(1),
            schema,
        }))
    }

    /// The best writer for a column that has at least so many `rows`.
    fn choose_writer(&self, column: usize, sample: &ArrayRef, rows: usize) -> Result<ColumnWriter> {
        let size = |properties| -> Result<f64> {
            let mut writer = self.writer(column, properties)?;
            writer.write(sample)?;
            Ok(writer.close()?.iter_mut().map(|chunk| chunk.close_mut().metadata.compressed_size() as f64).sum())
        };
        let properties = match &self.plain_and_quick {
            _ if !rarely_repeats(sample) => &self.with_dictionary,
            Some(quick) if rows >= ENOUGH_ROWS && size(quick)? <= size(&self.plain)? * MOST_GROWTH => quick,
            _ => &self.plain,
        };
        self.writer(column, properties)
    }

    fn writer(&self, column: usize, properties: &WriterPropertiesPtr) -> Result<ColumnWriter> {
        let field = self.schema.fields()[column].clone();
        let stored = self.parquet_schema.root_schema().get_fields()[column].clone();
        // A factory takes its settings from a file, and makes writers for all its columns.
        let alone = Type::group_type_builder("table").with_fields(vec![stored]).build()?;
        let file = SerializedFileWriter::new(sink(), alone.into(), properties.clone())?;
        let factory = ArrowRowGroupWriterFactory::new(&file, Schema::new([field.clone()]).into());
        Ok(ColumnWriter { field, leaves: factory.create_column_writers(0)? })
    }
}

impl ColumnEncoder {
    pub fn new(encoding: &Arc<Encoding>, index: usize) -> Self {
        Self { encoding: encoding.clone(), index, waiting: vec![], waiting_rows: 0, waiting_bytes: 0, writer: None }
    }

    pub fn encode(&mut self, values: &ArrayRef) -> Result<()> {
        if let Some(writer) = &mut self.writer {
            return writer.write(values);
        }
        self.waiting_bytes += bytes_of(values)?;
        self.waiting_rows += values.len();
        self.waiting.push(values.clone());
        if self.waiting_rows >= ENOUGH_ROWS || self.waiting_bytes >= self.encoding.waiting_bytes {
            self.writer = Some(self.start()?);
        }
        Ok(())
    }

    /// The estimated size of what is encoded so far.
    pub fn size(&self) -> usize {
        self.writer.iter().flat_map(|writer| &writer.leaves).map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    /// A chunk for each leaf.
    pub fn finish(mut self) -> Result<Vec<ArrowColumnChunk>> {
        self.writer.take().map_or_else(|| self.start(), Ok)?.close()
    }

    fn start(&mut self) -> Result<ColumnWriter> {
        let waiting = std::mem::take(&mut self.waiting);
        let mut writer = match sample(&waiting)? {
            Some(sample) => self.encoding.choose_writer(self.index, &sample, self.waiting_rows)?,
            None => self.encoding.writer(self.index, &self.encoding.with_dictionary)?,
        };
        waiting.iter().try_for_each(|values| writer.write(values))?;
        Ok(writer)
    }
}

impl ColumnWriter {
    fn write(&mut self, values: &ArrayRef) -> Result<()> {
        let leaves = compute_leaves(&self.field, values)?;
        Ok(self.leaves.iter_mut().zip(leaves).try_for_each(|(writer, leaf)| writer.write(&leaf))?)
    }

    fn close(self) -> Result<Vec<ArrowColumnChunk>> {
        Ok(self.leaves.into_iter().map(ArrowColumnWriter::close).collect::<Result<_, _>>()?)
    }
}

/// The rough size of the values in memory, without the rest of an array that they are a slice of.
pub(super) fn bytes_of(values: &ArrayRef) -> Result<usize> {
    let viewed = values.as_string_view_opt().map_or(0, |views| views.total_buffer_bytes_used());
    Ok(values.to_data().get_slice_memory_size()? + viewed)
}

/// The first values of a column with one leaf, if there are enough to tell anything.
fn sample(batches: &[ArrayRef]) -> Result<Option<ArrayRef>> {
    let (mut parts, mut rows) = (vec![], 0);
    for values in batches.iter().filter(|values| !values.data_type().is_nested()) {
        let more = values.len().min(SAMPLE - rows);
        parts.extend((more > 0).then(|| values.slice(0, more)));
        rows += more;
    }
    Ok((rows >= SAMPLE / 2).then(|| concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))).transpose()?)
}

/// Whether a sample of the values is nearly all distinct. Java gives up a dictionary that does not pay on the first
/// page. `parquet` would go on filling it, at great cost.
fn rarely_repeats(sample: &ArrayRef) -> bool {
    let mut hashes = vec![0; sample.len()];
    create_hashes([sample], &RandomState::default(), &mut hashes).is_ok()
        && hashes.iter().collect::<HashSet<_>>().len() > hashes.len() * 9 / 10
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::Int64Array;
    use datafusion::arrow::datatypes::{DataType, Field};

    use super::*;
    use crate::evolve::model::Definition;

    #[test]
    fn a_short_first_batch_does_not_decide_on_a_dictionary() -> Result<()> {
        let schema = Schema::new(vec![Field::new("id", DataType::Int64, false)]);
        let encoding = Encoding::new(schema.into(), &WriteProperties::of(&Definition::blank(2))?)?;
        for (distinct, gets_dictionary) in [(i64::MAX, false), (100, true)] {
            let mut encoder = ColumnEncoder::new(&encoding, 0);
            for rows in [0..10, 10..10_000] {
                encoder.encode(&(Arc::new(Int64Array::from_iter_values(rows.map(|row| row % distinct))) as _))?;
            }
            let chunk = encoder.finish()?[0].close_mut().metadata.clone();
            assert_eq!((chunk.num_values(), chunk.dictionary_page_offset().is_some()), (10_000, gets_dictionary));
        }
        Ok(())
    }
}
