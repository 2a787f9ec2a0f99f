//! Casts that keep what a value says. Arrow's make 0 of `'-'`, infinity of `1e39`, and 1.100000000000000128 of `1.1`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, ListArray, StringArray, StructArray};
use datafusion::arrow::compute::{CastOptions, cast, nullif};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Float32Type, Float64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::common::Result;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use datafusion::logical_expr::ColumnarValue;

use super::list_item;

/// The treatment of a value that the type cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum OnMisfit {
    Fail,
    Null,
}

pub(crate) fn cast_exactly(values: &ArrayRef, to: &DataType, on_misfit: OnMisfit) -> Result<ArrayRef> {
    let options = CastOptions { safe: on_misfit == OnMisfit::Null, ..DEFAULT_CAST_OPTIONS };
    ColumnarValue::Array(prepared(values, to, on_misfit)?).cast_to(to, Some(&options))?.into_array(values.len())
}

/// Whether Arrow's cast between these types changes some values.
pub(crate) fn is_inexact(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Dictionary(_, plain), _) => is_inexact(plain, to),
        (Struct(given), Struct(wanted)) => {
            given.iter().any(|field| type_by_name(field, wanted).is_some_and(|to| is_inexact(field.data_type(), to)))
        }
        (_, List(wanted)) => list_item(from).is_some_and(|item| is_inexact(item.data_type(), wanted.data_type())),
        (Utf8 | LargeUtf8 | Utf8View, _) => to.is_decimal() || matches!(to, Float32 | Float64 | Time32(_) | Time64(_)),
        (Float64, Float32) | (Decimal128(16.., 1..) | Decimal256(16.., 1..), Float64) => true,
        _ => from.is_floating() && to.is_decimal(),
    }
}

/// The reason why `text` is no value of the type, where Arrow's cast may make one of it.
pub(crate) fn text_misfit(text: &str, to: &DataType) -> Option<&'static str> {
    let has_digit = || text.contains(|c: char| c.is_ascii_digit());
    match to {
        DataType::Float32 if text.parse().is_ok_and(f32::is_infinite) && has_digit() => Some("too large for a FLOAT"),
        DataType::Float64 if text.parse().is_ok_and(f64::is_infinite) && has_digit() => Some("too large for a DOUBLE"),
        DataType::Time32(_) | DataType::Time64(_) if !text.contains(':') => {
            Some("no TIME, which is written as 10:30:00")
        }
        _ if to.is_decimal() && !has_digit() => Some("no number"),
        _ => None,
    }
}

/// The values in a form that Arrow casts rightly.
fn prepared(values: &ArrayRef, to: &DataType, on_misfit: OnMisfit) -> Result<ArrayRef> {
    let retyped = |field: &Field, values: &ArrayRef| Field::new(field.name(), values.data_type().clone(), true);
    match (values.data_type(), to) {
        (from, _) if !is_inexact(from, to) => Ok(values.clone()),
        (DataType::Dictionary(_, plain), _) => prepared(&cast(values, plain)?, to, on_misfit),
        (DataType::Struct(given), DataType::Struct(wanted)) => {
            let child = |(field, values): (&FieldRef, &ArrayRef)| {
                let values = prepared(values, type_by_name(field, wanted).unwrap_or(field.data_type()), on_misfit)?;
                Ok((retyped(field, &values), values))
            };
            let children = given.iter().zip(values.as_struct().columns()).map(child);
            let (fields, children): (Vec<_>, Vec<_>) = children.collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new(fields.into(), children, values.nulls().cloned())?))
        }
        (from, DataType::List(wanted)) if let Some(item) = list_item(from) => {
            let lists = cast(values, &DataType::List(item.clone()))?;
            let (_, offsets, items, nulls) = lists.as_list::<i32>().clone().into_parts();
            let items = prepared(&items, wanted.data_type(), on_misfit)?;
            Ok(Arc::new(ListArray::try_new(retyped(item, &items).into(), offsets, items, nulls)?))
        }
        (from, _) if from.is_string() => {
            let texts = cast(values, &DataType::Utf8View)?;
            let fault = |text: &str| text_misfit(text, to).map(|why| format!("'{text}' is {why}"));
            without_misfits(values, texts.as_string_view().iter().map(|text| fault(text?)), on_misfit)
        }
        // Arrow rounds the digits to a double, and then rounds again when it divides by the scale.
        (_, DataType::Float64) => Ok(cast(values, &DataType::Utf8)?),
        (_, DataType::Float32) => {
            let overflows = |double: &f64| double.is_finite() && (*double as f32).is_infinite();
            let fault = |double: f64| format!("{double:e} is too large for a FLOAT");
            let doubles = values.as_primitive::<Float64Type>().iter();
            without_misfits(values, doubles.map(|double| double.filter(overflows).map(fault)), on_misfit)
        }
        _ => prepared(&shortest_digits(values)?, to, on_misfit),
    }
}

fn type_by_name<'a>(field: &Field, fields: &'a Fields) -> Option<&'a DataType> {
    Some(fields.find(field.name())?.1.data_type())
}

/// The values with each misfit made null, or else an error. `faults` says for each row what is wrong with it.
fn without_misfits(
    values: &ArrayRef,
    mut faults: impl Iterator<Item = Option<String>>,
    on_misfit: OnMisfit,
) -> Result<ArrayRef> {
    match on_misfit {
        OnMisfit::Null => Ok(nullif(values, &faults.map(|fault| Some(fault.is_some())).collect::<BooleanArray>())?),
        OnMisfit::Fail if let Some(fault) = faults.find_map(|fault| fault) => Err(ArrowError::CastError(fault).into()),
        OnMisfit::Fail => Ok(values.clone()),
    }
}

/// The digits that floats are shown with. Arrow's cast multiplies in binary.
fn shortest_digits(floats: &ArrayRef) -> Result<ArrayRef> {
    fn digits(value: impl Copy + Into<f64> + ToString) -> String {
        // No decimal has that many places, and Arrow's parser takes only so many digits.
        if value.into().abs() < 1e-40 { "0".into() } else { value.to_string() }
    }
    let texts: StringArray = match floats.as_primitive_opt::<Float32Type>() {
        Some(floats) => floats.iter().map(|value| value.map(digits)).collect(),
        None => cast(floats, &DataType::Float64)?.as_primitive::<Float64Type>().iter().map(|v| v.map(digits)).collect(),
    };
    Ok(Arc::new(texts))
}
