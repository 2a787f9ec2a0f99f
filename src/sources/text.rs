//! Parsing the values that a file has as text, and finding the types that hold them.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Decimal128Array, FixedSizeBinaryArray, StringArray, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use crate::evolve::model::{Column, Constant, Type};
use crate::table::format::{arrow_type, text_misfit};

/// The values as `ty`, or the first that is none. No digit of a decimal is lost, and a date has no time to lose.
pub(crate) fn parse<'a>(values: &'a StringArray, ty: &Type) -> Result<ArrayRef, &'a str> {
    if matches!(ty, Type::String) {
        return Ok(Arc::new(values.clone()));
    }
    let trimmed = || values.iter().map(|value| value.map(str::trim).filter(|value| !value.is_empty()));
    let wanted = arrow_type(ty);
    let rows = values.len();
    let parsed: Option<ArrayRef> = match ty {
        Type::Decimal { .. } => {
            let unscaled = |text: &str| {
                let exact = Constant::Text(text.to_owned()).to_json(ty).ok()?;
                exact.as_str()?.replace('.', "").parse::<i128>().ok()
            };
            let numbers: Decimal128Array = trimmed().map(|value| unscaled(value?)).collect();
            Some(Arc::new(numbers.with_data_type(wanted.clone())))
        }
        Type::Uuid => {
            let bytes = trimmed().map(|value| value?.parse::<uuid::Uuid>().ok().map(uuid::Uuid::into_bytes));
            FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes, 16).ok().map(|bytes| Arc::new(bytes) as _)
        }
        // pandas writes the integers of a column with nulls as `1.0`.
        Type::Int | Type::Long => {
            let numbers = trimmed().map(|value| value.map(|it| it.strip_suffix(".0").unwrap_or(it)));
            cast(&numbers.collect::<StringArray>(), &wanted).ok()
        }
        Type::Binary => cast(values, &wanted).ok(),
        _ if ty.is_nested() => None,
        _ => cast(&trimmed().map(|value| value.filter(|it| is_whole(it, &wanted))).collect::<StringArray>(), &wanted)
            .ok(),
    };
    let parsed = parsed.unwrap_or_else(|| new_null_array(&wanted, rows));
    let nulls = parsed.logical_nulls();
    let is_lost = |row: usize| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
    match trimmed().enumerate().find_map(|(row, value)| if is_lost(row) { value } else { None }) {
        Some(value) => Err(value),
        None => Ok(parsed),
    }
}

/// Whether Arrow's cast keeps the meaning of the text, if it takes it at all.
fn is_whole(text: &str, ty: &DataType) -> bool {
    match ty {
        DataType::Date32 => {
            text.split_once(['T', ' ']).is_none_or(|(_, time)| time.chars().all(|c| "0:.Z".contains(c)))
        }
        _ => text_misfit(text, ty).is_none(),
    }
}

/// The column, whose type was only inferred from `values`, with every other type that holds them.
pub(crate) fn with_other_types(mut column: Column, values: &StringArray) -> Column {
    use Type::*;
    let texts = || values.iter().flatten().map(str::trim).filter(|text| !text.is_empty());
    let keeps_digits = |text: &str| {
        let widened = text.parse::<f32>().ok().and_then(|number| number.to_string().parse::<f64>().ok());
        widened.map(f64::to_bits) == text.parse().ok().map(f64::to_bits)
    };
    let types = [Boolean, Int, Long, Float, Double, Date, Time, Timestamp, Timestamptz, TimestampNs, TimestamptzNs];
    let holds = |ty: &Type| {
        // Most types fail on the first value, which spares the others.
        parse(&values.slice(0, values.len().min(1)), ty).is_ok()
            && parse(values, ty).is_ok()
            && (*ty != Float || texts().all(keeps_digits))
    };
    let unstated = column.unstated_mut();
    unstated.types = types.into_iter().chain([String, Uuid]).filter(holds).collect();
    unstated.digits = texts().map(digits).fold_options((0, 0), |most, it| (it.0.max(most.0), it.1.max(most.1)));
    column
}

/// The numbers of digits before and after a number's point.
fn digits(text: &str) -> Option<(u8, u8)> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let plain = if text.contains(['e', 'E']) { number.to_string() } else { text.to_owned() };
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let lengths = [whole.trim_start_matches(['+', '-', '0']).len(), fraction.trim_end_matches('0').len()];
    Some((lengths[0].try_into().ok()?, lengths[1].try_into().ok()?))
}
