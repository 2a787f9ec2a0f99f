//! A file's values as a table's: matched by name at every depth, and never changed on the way.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::error::DataFusionError;

use crate::error::{Error, Result, invalid, suggestion};
use crate::evolve::model::{Column, Path, Type, quote};
use crate::sources::text;
use crate::table::format::{
    arrow_type, default_value, element_field, entries_field, entry_fields, list_item, masked, struct_fields,
};

/// An array for each of `columns`, which are the fields of `parent`. One that is not `given` has its default.
pub(super) fn fields(
    given: &[(&str, ArrayRef)],
    columns: &[Column],
    rows: usize,
    parent: &Path,
) -> Result<Vec<ArrayRef>> {
    let exact: HashMap<_, _> = columns.iter().enumerate().map(|(at, column)| (column.name.as_str(), at)).collect();
    let folded: HashMap<_, _> = exact.iter().map(|(name, at)| (name.to_lowercase(), *at)).collect();
    let mut arrays = vec![None; columns.len()];
    for (name, values) in given {
        let Some(&at) = exact.get(name).or_else(|| folded.get(&name.to_lowercase())) else {
            let nearest = suggestion(name, columns.iter().map(|column| column.name.as_str()));
            invalid!(
                "The table has no column {}, so its values would be lost. \
                 To add it: ALTER TABLE .. EVOLVE TO SCHEMA OF 'file' ADD ONLY.{nearest}",
                parent.child(name)
            );
        };
        let path = parent.child(&columns[at].name);
        if arrays[at].replace(column(values, &columns[at], &path)?).is_some() {
            invalid!("It has the column {path} twice. Keep one.");
        }
    }
    let or_default = |(array, column): (Option<ArrayRef>, &Column)| match array {
        Some(array) => Ok(array),
        None => Ok(default_value(column, |column| &column.write_default)?.to_array_of_size(rows)?),
    };
    let arrays: Vec<_> = arrays.into_iter().zip(columns).map(or_default).collect::<Result<_>>()?;
    let lacks_value = |(array, column): &(&ArrayRef, &Column)| column.required && array.logical_null_count() > 0;
    if parent.names().is_empty()
        && let Some((_, column)) = arrays.iter().zip(columns).find(lacks_value)
    {
        let path = parent.child(&column.name);
        invalid!("Column {path} is NOT NULL, but a row has no value for it. Mend the row, or DROP NOT NULL.");
    }
    Ok(arrays)
}

fn column(values: &ArrayRef, wanted: &Column, path: &Path) -> Result<ArrayRef> {
    use DataType::*;
    let child = |values: &ArrayRef, child: &Column| column(values, child, &path.child(&child.name));
    let misfit = |value: &str| {
        let shown: String = value.chars().take(60).collect();
        Error::Invalid(format!(
            "Column {path} is {}, which cannot hold {}. Change the value or the column.",
            wanted.ty,
            quote(&shown)
        ))
    };
    let built: Result<ArrayRef, ArrowError> = match (values.data_type(), &wanted.ty) {
        _ if values.logical_null_count() == values.len() => Ok(new_null_array(&arrow_type(&wanted.ty), values.len())),
        (Dictionary(_, plain), _) => return column(&cast(values, plain).map_err(failed)?, wanted, path),
        (Utf8 | LargeUtf8 | Utf8View, ty) => {
            return text::parse(cast(values, &Utf8).map_err(failed)?.as_string(), ty).map_err(misfit);
        }
        (Struct(own), Type::Struct(columns)) => {
            let given = own.iter().map(|field| field.name().as_str()).zip(values.as_struct().columns().iter().cloned());
            let mut arrays = fields(&given.collect::<Vec<_>>(), columns, values.len(), path)?;
            if let Some(nulls) = values.nulls() {
                arrays = arrays.iter().map(|array| masked(array, nulls)).collect::<Result<_, _>>()?;
            }
            StructArray::try_new(struct_fields(columns), arrays, values.nulls().cloned()).map(|it| Arc::new(it) as _)
        }
        (given, Type::List(element)) if let Some(item) = list_item(given) => {
            let lists =
                cast(values, &List(Field::new_list_field(item.data_type().clone(), true).into())).map_err(failed)?;
            let (_, offsets, items, nulls) = lists.as_list::<i32>().clone().into_parts();
            ListArray::try_new(element_field(element), offsets, child(&items, element)?, nulls)
                .map(|it| Arc::new(it) as _)
        }
        (Map(..), Type::Map(entry)) => {
            let map = values.as_map();
            let arrays = vec![child(map.keys(), &entry[0])?, child(map.values(), &entry[1])?];
            StructArray::try_new(entry_fields(entry), arrays, None)
                .and_then(|it| {
                    MapArray::try_new(entries_field(entry), map.offsets().clone(), it, map.nulls().cloned(), false)
                })
                .map(|it| Arc::new(it) as _)
        }
        _ => {
            return convert(values, &wanted.ty)
                .map_err(|row| misfit(&array_value_to_string(values, row).unwrap_or_default()));
        }
    };
    built.map_err(failed)
}

/// Values that have a type of their own as `ty`, or the first row that would not be the same value.
/// Only a float or a time may be rounded, to the precision that its type has.
fn convert(values: &ArrayRef, ty: &Type) -> Result<ArrayRef, usize> {
    let given = values.data_type();
    let wanted = arrow_type(ty);
    if *given == wanted {
        return Ok(values.clone());
    }
    let first = || (0..values.len()).find(|row| values.is_valid(*row)).unwrap_or_default();
    let is_time = |ty: &DataType| matches!(ty, DataType::Time32(_) | DataType::Time64(_));
    // Arrow would take a number for a count of days or of microseconds.
    let is_other_kind =
        *ty != Type::String && (given.is_temporal() != wanted.is_temporal() || is_time(given) != is_time(&wanted));
    if is_other_kind || given.is_nested() || ty.is_nested() {
        return Err(first());
    }
    let converted = cast(values, &wanted).map_err(|_| first())?;
    let may_round = wanted.is_floating() || *ty == Type::String || (wanted.is_temporal() && *ty != Type::Date);
    let back = if may_round { None } else { Some(cast(&converted, given).map_err(|_| first())?) };
    let differs = |row: usize| back.as_ref().is_some_and(|back| *back.slice(row, 1) != *values.slice(row, 1));
    let is_same = converted.null_count() == values.null_count() && back.as_ref().is_none_or(|back| back == values);
    let is_changed = |row: &usize| values.is_valid(*row) && (converted.is_null(*row) || differs(*row));
    if !is_same && let Some(row) = (0..values.len()).find(is_changed) {
        return Err(row);
    }
    Ok(converted)
}

fn failed(error: ArrowError) -> Error {
    DataFusionError::from(error).into()
}
