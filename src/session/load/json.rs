//! JSON values as arrays that nest as the table's columns do, with text at their ends.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListArray, MapArray, StringArray, StructArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{Field, Fields};
use datafusion::error::DataFusionError;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::value::RawValue;

use crate::error::{Result, invalid};
use crate::evolve::model::{Column, Name, Type};
use crate::exec::values::assign_or_default;
use crate::sources::rows::json::{Object, is_null, parse, text_of};

/// JSON values, in which `None` is a null.
type Values<'a> = [Option<&'a RawValue>];

/// The objects as an array of structs. A field that the table lacks is kept, for the error. One that a row lacks has
/// its default there.
pub(super) fn objects(objects: &Values, columns: &[Column]) -> Result<StructArray> {
    let mut fields: IndexMap<String, Vec<Option<&RawValue>>> = IndexMap::new();
    for (row, object) in objects.iter().enumerate() {
        let object = object.map(parse::<Object>).transpose()?.unwrap_or_default().0;
        for (name, value) in &object {
            let mut name = name.clone();
            if !fields.contains_key(&name)
                && let Some(column) = Name::any_case(&name).pick(columns, |column| &column.name)
            {
                if column.name != name && object.contains_key(&column.name) {
                    invalid!("A row has the column {} twice. Keep one.", Name::exact(&column.name));
                }
                name.clone_from(&column.name);
            }
            // One is enough for the error, and a file may have any number.
            if fields.len() <= columns.len() || fields.contains_key(&name) {
                fields.entry(name).or_insert_with(|| vec![None; objects.len()])[row] = Some(value);
            }
        }
    }
    let mut arrays = vec![];
    for (name, given) in &fields {
        let column = columns.iter().find(|column| column.name == *name);
        let values = given.iter().map(|value| value.and_then(present)).collect_vec();
        let values = array(&values, column.map_or(&Type::String, |column| &column.ty))?;
        arrays.push(match column.filter(|column| column.write_default.is_some()) {
            Some(column) => assign_or_default(&values, &given.iter().map(|it| Some(it.is_some())).collect(), column)?,
            None => values,
        });
    }
    let fields: Fields = fields.keys().zip(&arrays).map(|(name, array)| field(name, array)).collect();
    Ok(StructArray::try_new_with_length(fields, arrays, nulls(objects), objects.len())
        .map_err(DataFusionError::from)?)
}

fn array(values: &Values, ty: &Type) -> Result<ArrayRef> {
    let opener = if matches!(ty, Type::List(_)) { '[' } else { '{' };
    let misfit = values.iter().flatten().find(|value| ty.is_nested() && !value.get().starts_with(opener));
    let built: Result<ArrayRef, _> = match (ty, misfit) {
        (Type::Struct(fields), None) => return Ok(Arc::new(objects(values, fields)?)),
        (Type::List(element), None) => {
            let lists: Vec<Vec<&RawValue>> = values.iter().map(|list| list.map_or(Ok(vec![]), parse)).try_collect()?;
            let items = array(&lists.iter().flatten().map(|item| present(item)).collect_vec(), &element.ty)?;
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
            ListArray::try_new(field("element", &items).into(), offsets, items, nulls(values))
                .map(|it| Arc::new(it) as _)
        }
        (Type::Map(entry), None) => {
            let maps = values.iter().map(|map| map.map_or(Ok(Object::default()), parse));
            let maps: Vec<_> = maps.map_ok(|map| map.0).try_collect()?;
            let keys: ArrayRef =
                Arc::new(StringArray::from_iter_values(maps.iter().flat_map(IndexMap::keys).collect_vec()));
            let items =
                array(&maps.iter().flat_map(IndexMap::values).map(|it| present(it)).collect_vec(), &entry[1].ty)?;
            let fields: Fields = vec![field("key", &keys).with_nullable(false), field("value", &items)].into();
            let entries_field = Field::new_struct("entries", fields.clone(), false).into();
            let offsets = OffsetBuffer::from_lengths(maps.iter().map(IndexMap::len));
            StructArray::try_new(fields, vec![keys, items], None)
                .and_then(|entries| MapArray::try_new(entries_field, offsets, entries, nulls(values), false))
                .map(|it| Arc::new(it) as _)
        }
        // The store assignment reads JSON text into a variant, and shows what is wrong with a misfit.
        (Type::Variant, _) | (_, Some(_)) => {
            Ok(Arc::new(values.iter().map(|value| value.map(RawValue::get)).collect::<StringArray>()))
        }
        _ => Ok(Arc::new(values.iter().map(|value| value.map(text_of).transpose()).collect::<Result<StringArray>>()?)),
    };
    Ok(built.map_err(DataFusionError::from)?)
}

fn present(value: &RawValue) -> Option<&RawValue> {
    (!is_null(value)).then_some(value)
}

fn field(name: &str, array: &ArrayRef) -> Field {
    Field::new(name, array.data_type().clone(), true)
}

fn nulls(values: &Values) -> Option<NullBuffer> {
    values.iter().any(Option::is_none).then(|| values.iter().map(Option::is_some).collect())
}
