//! Rows as JSON objects, one after another or in an array. They are kept as text, so that order and digits survive.

use std::borrow::Cow;

use datafusion::arrow::array::StringArray;
use datafusion::datasource::file_format::DEFAULT_SCHEMA_INFER_MAX_RECORD;
use datafusion::execution::SessionState;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::text;
use super::walk::{Walk, typed};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Column, Fit, Target, Type};

pub(crate) type Object<'a> = IndexMap<String, &'a RawValue>;

/// The number of rows that are looked at.
pub(crate) fn limit(state: &SessionState) -> usize {
    state.default_table_options().json.schema_infer_max_rec.unwrap_or(DEFAULT_SCHEMA_INFER_MAX_RECORD)
}

pub(crate) fn infer(json: &str, limit: usize) -> Result<Target> {
    let values = serde_json::Deserializer::from_str(json).into_iter::<&RawValue>();
    let rows = values.map(|value| rows_in(value.map_err(unreadable)?)).flatten_ok();
    let rows: Vec<_> = rows.take(limit).try_collect()?;
    Ok(Target { fit: Fit::Data, ..Target::new(fields(&mut Walk::default(), &rows)?) })
}

/// The object, or the objects of an array.
pub(crate) fn rows_in(value: &RawValue) -> Result<Vec<&RawValue>> {
    let rows = if value.get().starts_with('[') { parse(value)? } else { vec![value] };
    if !rows.iter().all(|row| row.get().starts_with('{')) {
        invalid!("It does not read as JSON rows. Each row must be an object.");
    }
    Ok(rows)
}

fn fields(walk: &mut Walk, objects: &[&RawValue]) -> Result<Vec<Column>> {
    let mut fields: IndexMap<String, Vec<&RawValue>> = IndexMap::new();
    for object in objects {
        for (name, value) in parse::<Object>(object)? {
            fields.entry(name).or_default().push(value);
        }
    }
    walk.check_names(fields.keys().map(String::as_str))?;
    fields.iter().map(|(name, values)| column(walk, name, values, objects.len())).collect()
}

/// The column that holds `values`. `rows` is how many values there would be if none were missing.
fn column(walk: &mut Walk, name: &str, values: &[&RawValue], rows: usize) -> Result<Column> {
    let values = values.iter().copied().filter(|value| !is_null(value)).collect_vec();
    let all_start_with = |signs: &[char]| values.iter().all(|value| value.get().starts_with(signs));
    let column = walk.field(name, |walk| {
        Ok(if values.iter().all(|value| parse::<Object>(value).is_ok_and(|object| object.is_empty())) {
            let mut column = typed(Type::Unknown);
            column.unstated_mut().any_type = true;
            column
        } else if all_start_with(&['{']) {
            let map = Type::map(Type::String, Type::String, false);
            typed(Type::Struct(fields(walk, &values)?)).or_types([Type::String, map])
        } else if all_start_with(&['[']) {
            let items: Vec<_> = values.iter().map(|value| parse::<Vec<_>>(value)).flatten_ok().try_collect()?;
            typed(Type::List(Box::new(column(walk, "element", &items, items.len())?))).or_types([Type::String])
        } else if values.iter().any(|value| value.get().starts_with(['{', '['])) {
            walk.untyped("has values of several kinds, which no Iceberg type holds.")
        } else {
            let ty = if all_start_with(&['t', 'f']) {
                Type::Boolean
            } else if values.iter().all(|value| value.get().parse::<i64>().is_ok()) {
                Type::Long
            } else if values.iter().all(|value| value.get().len() <= 38 && value.get().parse::<i128>().is_ok()) {
                Type::Decimal { precision: 38, scale: 0 }
            } else if values.iter().all(|value| value.get().parse::<f64>().is_ok()) {
                Type::Double
            } else {
                Type::String
            };
            let texts: StringArray = values.iter().map(|value| text_of(value).map(Some)).try_collect()?;
            text::with_other_types(typed(ty), &texts)
        })
    })?;
    Ok(if values.len() == rows { column.or_required() } else { column })
}

pub(crate) fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// A string's text, and any other value as the file spells it.
pub(crate) fn text_of(value: &RawValue) -> Result<Cow<'_, str>> {
    Ok(match value.get().strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(text) if text.contains('\\') => parse::<String>(value)?.into(),
        text => text.unwrap_or(value.get()).into(),
    })
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Result<T> {
    serde_json::from_str(value.get()).map_err(unreadable)
}

pub(crate) fn unreadable(error: serde_json::Error) -> Error {
    Error::Invalid(format!("It does not read as JSON rows: {error}."))
}
