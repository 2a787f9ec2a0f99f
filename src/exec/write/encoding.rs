//! Choosing how a row group's columns are encoded, from its first rows.

use std::collections::HashSet;
use std::io::sink;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use datafusion::parquet::file::properties::WriterPropertiesBuilder;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::SchemaDescriptor;

use super::properties::WriteProperties;
use super::stored_schema::parquet_schema;
use crate::error::Result;

/// The number of values that tell how a column is best encoded.
const SAMPLE: usize = 8192;
/// The rows of a row group that is worth compressing a sample twice.
pub(super) const ENOUGH_ROWS: usize = 4 * SAMPLE;
/// The most that a sample may grow by the quicker compression.
const MOST_GROWTH: f64 = 1.03;

/// Makes the writers for row groups of one Arrow schema, whose fields carry their IDs.
pub(crate) struct Encoding {
    pub parquet_schema: SchemaDescriptor,
    pub(super) schema: SchemaRef,
    with_dictionaries: ArrowRowGroupWriterFactory,
    plain: ArrowRowGroupWriterFactory,
    plain_and_quick: Option<ArrowRowGroupWriterFactory>,
}

impl Encoding {
    pub fn new(schema: SchemaRef, properties: &WriteProperties) -> Result<Arc<Self>> {
        let parquet_schema = parquet_schema(&schema)?;
        let factory = |properties: WriterPropertiesBuilder| {
            // The factory only copies its settings from a file.
            let file = SerializedFileWriter::new(sink(), parquet_schema.root_schema_ptr(), properties.build().into());
            file.map(|file| ArrowRowGroupWriterFactory::new(&file, schema.clone()))
        };
        let stated = || (*properties.parquet).clone().into_builder();
        let plain = || stated().set_dictionary_enabled(false);
        let quick = properties.quick_compression.map(|quick| factory(plain().set_compression(quick)));
        Ok(Arc::new(Self {
            with_dictionaries: factory(stated())?,
            plain: factory(plain())?,
            plain_and_quick: quick.transpose()?,
            parquet_schema,
            schema,
        }))
    }

    /// For each column of a row group with at least so many `rows`, a writer for each of its leaves.
    pub(super) fn writers_for(&self, first_rows: &[ArrayRef], rows: usize) -> Result<Vec<Vec<ArrowColumnWriter>>> {
        let mut columns = self.writers(&self.with_dictionaries)?;
        let mut replace = |factory, chosen: &[usize]| -> Result<()> {
            let mut others = if chosen.is_empty() { vec![] } else { self.writers(factory)? };
            chosen.iter().for_each(|column| std::mem::swap(&mut columns[*column], &mut others[*column]));
            Ok(())
        };
        let plain: Vec<_> = (0..first_rows.len()).filter(|column| rarely_repeats(&first_rows[*column])).collect();
        replace(&self.plain, &plain)?;
        if let Some(quick) = &self.plain_and_quick
            && !plain.is_empty()
            && rows >= ENOUGH_ROWS
        {
            let [usual, quickly] = [&self.plain, quick].map(|factory| self.sample_sizes(factory, first_rows, &plain));
            let sizes = itertools::izip!(plain, usual?, quickly?);
            let as_small = sizes.filter(|(_, usual, quickly)| *quickly <= usual * MOST_GROWTH);
            replace(quick, &Vec::from_iter(as_small.map(|(column, ..)| column)))?;
        }
        Ok(columns)
    }

    fn writers(&self, factory: &ArrowRowGroupWriterFactory) -> Result<Vec<Vec<ArrowColumnWriter>>> {
        let mut columns = Vec::from_iter(self.schema.fields().iter().map(|_| vec![]));
        for (leaf, writer) in factory.create_column_writers(0)?.into_iter().enumerate() {
            columns[self.parquet_schema.get_column_root_idx(leaf)].push(writer);
        }
        Ok(columns)
    }

    /// The compressed size of a sample of each of these columns, which have one leaf.
    fn sample_sizes(
        &self,
        factory: &ArrowRowGroupWriterFactory,
        rows: &[ArrayRef],
        columns: &[usize],
    ) -> Result<Vec<f64>> {
        let mut writers = self.writers(factory)?;
        let size = |&column: &usize| {
            let mut writer = writers[column].remove(0);
            let leaves = compute_leaves(self.schema.field(column), &sample(&rows[column]))?;
            leaves.iter().try_for_each(|leaf| writer.write(leaf))?;
            Ok(writer.close()?.close_mut().metadata.compressed_size() as f64)
        };
        columns.iter().map(size).collect()
    }
}

fn sample(values: &ArrayRef) -> ArrayRef {
    values.slice(0, SAMPLE.min(values.len()))
}

/// Whether a sample of the values is nearly all distinct. Java gives up a dictionary that does not pay on the first
/// page. `parquet` would go on filling it, at great cost.
fn rarely_repeats(values: &ArrayRef) -> bool {
    let values = sample(values);
    let mut hashes = vec![0; values.len()];
    hashes.len() >= SAMPLE / 2
        && !values.data_type().is_nested()
        && create_hashes([values], &RandomState::default(), &mut hashes).is_ok()
        && hashes.iter().collect::<HashSet<_>>().len() > hashes.len() * 9 / 10
}
