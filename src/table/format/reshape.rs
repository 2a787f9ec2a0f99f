//! Rebuilding arrays in another shape, from a description of where each field comes from.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StructArray, new_null_array,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{cast, nullif};
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::ColumnarValue;

use super::list_item;

/// The conversion of an array into one of the wanted type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reshape {
    /// A change of form, or a widening. Fails on a value that does not fit.
    Cast(DataType),
    Struct(Fields, Vec<Part>),
    /// The element's field and reshape.
    List(FieldRef, Box<Reshape>),
    /// The field and reshape of the struct of key and value.
    Map(FieldRef, Box<Reshape>),
}

/// The source of a column, or of a struct's field.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    /// The input's column or field at this position.
    Input(usize, Reshape),
    Constant(ScalarValue),
}

impl Part {
    pub fn build(&self, inputs: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        match self {
            Self::Input(position, reshape) => reshape.apply(inputs.get(*position).ok_or_else(unexpected)?),
            Self::Constant(value) if value.is_null() => Ok(new_null_array(&value.data_type(), rows)),
            Self::Constant(value) => value.to_array_of_size(rows),
        }
    }
}

impl Reshape {
    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let rows = array.len();
        Ok(match self {
            Self::Cast(ty) if array.data_type() == ty => array.clone(),
            Self::Cast(ty) if array.data_type().is_null() => new_null_array(ty, rows),
            Self::Cast(ty) => ColumnarValue::Array(array.clone()).cast_to(ty, None)?.into_array(rows)?,
            Self::Struct(fields, parts) => {
                let input = array.as_struct_opt().ok_or_else(unexpected)?;
                let child = |part: &Part| {
                    let values = part.build(input.columns(), rows)?;
                    // A constant has a value even where its struct is null, and so has a field stored as required.
                    let is_covered = |parent: &&NullBuffer| values.nulls().is_some_and(|own| own.contains(parent));
                    match input.nulls().filter(|parent| parent.null_count() > 0 && !is_covered(parent)) {
                        Some(parent) => masked(&values, parent),
                        None => Ok(values),
                    }
                };
                let children = parts.iter().map(child).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), children, input.nulls().cloned(), rows)?)
            }
            Self::List(field, element) => {
                let list = match array.data_type() {
                    DataType::List(_) => array.clone(),
                    other => cast(array, &DataType::List(list_item(other).ok_or_else(unexpected)?.clone()))?,
                };
                let list = list.as_list::<i32>();
                let values = element.apply(list.values())?;
                Arc::new(ListArray::try_new(field.clone(), list.offsets().clone(), values, list.nulls().cloned())?)
            }
            Self::Map(field, entry) => {
                let map = array.as_map_opt().ok_or_else(unexpected)?;
                let entries = entry.apply(&(Arc::new(map.entries().clone()) as ArrayRef))?.as_struct().clone();
                Arc::new(MapArray::try_new(field.clone(), map.offsets().clone(), entries, map.nulls().cloned(), false)?)
            }
        })
    }
}

/// Makes a field null wherever its struct is. DataFusion evaluates `s.x` without looking at `s`.
pub(crate) fn masked(array: &ArrayRef, parent: &NullBuffer) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Null => array.clone(),
        DataType::Struct(fields) => {
            let children = array.as_struct().columns().iter().map(|child| masked(child, parent));
            let children = children.collect::<Result<_>>()?;
            let nulls = NullBuffer::union(array.nulls(), Some(parent));
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, array.len())?)
        }
        _ => nullif(array, &BooleanArray::new(!parent.inner(), None))?,
    })
}

fn unexpected() -> datafusion::error::DataFusionError {
    internal_datafusion_err!("an array does not have the type that its schema declares")
}
