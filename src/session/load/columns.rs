//! The columns that files are read as, and a file's batch as rows of them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::common::nested_struct::cast_column;
use datafusion::config::ParquetOptions;
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use itertools::Itertools;

use super::Input;
use super::read::stored_schema;
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Schema, Type};
use crate::exec::values::assign_by_name;
use crate::sources::file::Format;
use crate::sources::rows::{Purpose, Survey};
use crate::table::format::column_type;

const FOOTERS_AT_A_TIME: usize = 16;
const EXTENSION_NAME: &str = "ARROW:extension:name";
const WAY_OUT: &str = "Create the table first, and use COPY .. FROM.";

pub(super) enum Columns {
    /// Those of a table, to which each value is assigned.
    Assigned(Arc<Schema>),
    /// Those that Parquet or Arrow files have. They may have types that no table has, for a query to cast.
    Stored(SchemaRef),
}

impl Columns {
    /// The columns that hold all the rows of `inputs`, and then those of their folders.
    pub async fn of(inputs: &[Input], options: &ParquetOptions) -> Result<Self> {
        let is_text = |input: &Input| input.format().map(|it| !matches!(it, Format::Parquet | Format::ArrowIpc));
        let are_text: Vec<_> = inputs.iter().map(is_text).try_collect()?;
        if let Some(other) = are_text.iter().position(|it| *it != are_text[0]) {
            let why = format!("Some files beside it have types, and some only text. {WAY_OUT}");
            return Err(inputs[other].refusal(Error::Invalid(why)));
        }
        if are_text[0] { Self::of_text(inputs).await } else { Self::of_typed(inputs, options).await }
    }

    async fn of_text(inputs: &[Input]) -> Result<Self> {
        let mut survey = Survey::new(Purpose::Query);
        for input in inputs {
            survey = survey.with_file(input.file.clone(), input.format()?).await.map_err(|it| input.refusal(it))?;
        }
        let mut columns = survey.target().map_err(|error| inputs[0].refusal(error))?.columns;
        let of_folders = folder_columns(inputs, columns.iter().map(|column| column.name.as_str()).collect());
        columns.extend(of_folders.iter().map(|name| Column::new(name, Type::String)));
        Ok(Self::Assigned(Arc::new(Schema { columns, identifier_ids: vec![] })))
    }

    async fn of_typed(inputs: &[Input], options: &ParquetOptions) -> Result<Self> {
        let reads = inputs.iter().map(|input| stored_schema(input, options)).collect_vec();
        let schemas: Vec<_> = stream::iter(reads).buffered(FOOTERS_AT_A_TIME).try_collect().await?;
        let mut fields: IndexMap<&String, (Field, usize)> = IndexMap::new();
        for (input, schema) in inputs.iter().zip(&schemas) {
            if let Some(name) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
                return Err(input.refusal(Error::Invalid(format!("It has the column {name} twice. Keep one."))));
            }
            for field in schema.fields() {
                let mut plain = field.as_ref().clone();
                plain.metadata_mut().retain(|key, _| key == EXTENSION_NAME);
                let (merged, files) = fields.entry(field.name()).or_insert_with(|| (plain.clone(), 0));
                *files += 1;
                merged.try_merge(&plain).map_err(|_| {
                    let (name, own, others) = (field.name(), field.data_type(), merged.data_type());
                    input.refusal(Error::Invalid(format!(
                        "Its column {name} is {own}, and {others} elsewhere. {WAY_OUT}"
                    )))
                })?;
            }
        }
        let of_folders = folder_columns(inputs, fields.keys().map(|name| name.as_str()).collect());
        let of_files = fields.into_values().map(|(field, files)| {
            let is_nullable = field.is_nullable() || files < inputs.len();
            field.with_nullable(is_nullable)
        });
        let of_folders = of_folders.iter().map(|name| Field::new(name, DataType::Utf8View, true));
        Ok(Self::Stored(ArrowSchema::new(of_files.chain(of_folders).collect_vec()).into()))
    }

    pub fn arrow_schema(&self) -> SchemaRef {
        let field = |column: &Column| Field::new(&column.name, column_type(&column.ty), true);
        match self {
            Self::Assigned(schema) => ArrowSchema::new(schema.columns.iter().map(field).collect_vec()).into(),
            Self::Stored(schema) => schema.clone(),
        }
    }

    /// The `wanted` ones among these columns, from a batch of `input`.
    pub fn conform(&self, batch: &RecordBatch, input: &Input, wanted: &SchemaRef) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        let mut given: Vec<_> = names.zip(batch.columns().iter().cloned()).collect();
        for (name, value) in &input.partition {
            if !given.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)) {
                given.push((name, Arc::new(StringArray::from(vec![value.as_deref(); rows])) as ArrayRef));
            }
        }
        if let Self::Assigned(schema) = self {
            let assigned = assign_by_name(&given, &schema.columns, rows)?;
            given = schema.columns.iter().map(|column| column.name.as_str()).zip(assigned).collect();
        }
        let given: IndexMap<_, _> = given.into_iter().collect();
        let columns = wanted.fields().iter().map(|field| match given.get(field.name().as_str()) {
            Some(values) if values.data_type() == field.data_type() => Ok(values.clone()),
            Some(values) => cast_column(values, field.data_type(), &DEFAULT_CAST_OPTIONS),
            None => Ok(new_null_array(field.data_type(), rows)),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(wanted.clone(), columns.try_collect()?, &options)?)
    }
}

/// The names of the columns that folders give, but for those that the files have themselves.
fn folder_columns(inputs: &[Input], own: Vec<&str>) -> Vec<String> {
    let names = inputs.iter().flat_map(|input| &input.partition).map(|(name, _)| name).unique();
    names.filter(|name| !own.iter().any(|own| own.eq_ignore_ascii_case(name))).cloned().collect()
}
