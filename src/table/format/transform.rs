//! Partition and sort transforms: their values, and the source values that each stands for.

use std::sync::Arc;

use chrono::{DateTime, Datelike, Days, Months, NaiveDate};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int32Array, PrimitiveArray, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Int32Type, Int64Type};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use iceberg::spec::Transform as Known;
use iceberg::transform::create_transform_function;

use super::literal::{Literal, above_prefix, ticks_per_hour};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Transform, Type};

/// The type of the transform's values.
pub(crate) fn result_type(transform: &Transform, source: &Type) -> Type {
    match transform {
        Transform::Year | Transform::Month | Transform::Hour | Transform::Bucket(_) => Type::Int,
        Transform::Day => Type::Date,
        Transform::Identity | Transform::Truncate(_) | Transform::Void | Transform::Other(_) => source.clone(),
    }
}

/// Transforms values that have the type which `arrow_type` gives their column.
///
/// Fails where a result does not fit its type. Java wraps those around, and then no filter finds their rows.
pub(crate) fn apply_transform(transform: &Transform, values: &ArrayRef) -> Result<ArrayRef> {
    let results: ArrayRef = match (transform, values.data_type()) {
        (Transform::Identity, _) => return Ok(values.clone()),
        (Transform::Void, ty) => return Ok(new_null_array(ty, values.len())),
        (Transform::Other(name), _) => return Err(Error::Unsupported(format!("The transform {name} is unknown."))),
        (Transform::Bucket(count), _) => {
            create_transform_function(&Known::Bucket(*count))?.transform(values.clone())?
        }
        (Transform::Truncate(width), DataType::Int32) => Arc::new(truncated::<Int32Type>(values, *width, i32::MIN)),
        (Transform::Truncate(width), DataType::Int64) => Arc::new(truncated::<Int64Type>(values, *width, i64::MIN)),
        (Transform::Truncate(width), ty @ DataType::Decimal128(precision, _)) => {
            let lowest = 1 - 10i128.pow((*precision).into());
            Arc::new(truncated::<Decimal128Type>(values, *width, lowest).with_data_type(ty.clone()))
        }
        (Transform::Truncate(width), _) => {
            create_transform_function(&Known::Truncate(*width))?.transform(values.clone())?
        }
        (Transform::Day, _) => Arc::new(periods(transform, values)?.reinterpret_cast::<Date32Type>()),
        (Transform::Year | Transform::Month | Transform::Hour, _) => Arc::new(periods(transform, values)?),
    };
    let is_lost = |row: &usize| results.is_null(*row) && values.is_valid(*row);
    if results.null_count() > values.null_count()
        && let Some(row) = (0..values.len()).find(is_lost)
    {
        let value = value_text(&ScalarValue::try_from_array(values, row)?);
        invalid!("the value {value} gives a result that is out of range");
    }
    Ok(results)
}

/// Each value rounded down to a multiple of `width`, or null if that is below `lowest`.
fn truncated<T>(values: &ArrayRef, width: u32, lowest: T::Native) -> PrimitiveArray<T>
where
    T: ArrowPrimitiveType<Native: Into<i128> + TryFrom<i128>>,
{
    values.as_primitive::<T>().unary_opt(|value| {
        let value: i128 = value.into();
        let start = value.checked_sub(value.rem_euclid(width.into()))?;
        if start < lowest.into() { None } else { T::Native::try_from(start).ok() }
    })
}

/// The years, months, days or hours from 1970 to each date or timestamp, or null if they are too many for an `INT`.
///
/// The iceberg crate has no year past 262,142, and puts the last second of a day before 1970 into the next day.
fn periods(transform: &Transform, values: &ArrayRef) -> Result<Int32Array> {
    let ticks = cast(values, &DataType::Int64).map_err(DataFusionError::from)?;
    let hours = |ticks: i64| match values.data_type() {
        DataType::Timestamp(unit, _) => ticks.div_euclid(ticks_per_hour(*unit)),
        _ => ticks * 24,
    };
    Ok(ticks.as_primitive::<Int64Type>().unary_opt(|ticks| {
        let hours = hours(ticks);
        let days = hours.div_euclid(24);
        let period = match transform {
            Transform::Year => months_until(days).div_euclid(12),
            Transform::Month => months_until(days),
            Transform::Day => days,
            _ => hours,
        };
        period.try_into().ok()
    }))
}

/// The whole months from 1970 to a day. The calendar repeats every 400 years.
fn months_until(day: i64) -> i64 {
    const DAYS_IN_400_YEARS: i64 = 146_097;
    let date = NaiveDate::default() + Days::new(day.rem_euclid(DAYS_IN_400_YEARS) as u64);
    12 * (400 * day.div_euclid(DAYS_IN_400_YEARS) + i64::from(date.year() - 1970)) + i64::from(date.month0())
}

/// The lowest and the highest value of type `ty` that can have this partition value, as far as is known.
pub(crate) fn source_range(transform: &Transform, value: &Literal, ty: &DataType) -> [Option<Literal>; 2] {
    match (transform, value) {
        _ if may_have_wrapped(transform, value) => [None, None],
        (Transform::Identity, _) => [Some(value.clone()), Some(value.clone())],
        (Transform::Truncate(width), Literal::Long(start)) => {
            [Some(value.clone()), start.checked_add(i64::from(*width) - 1).map(Literal::Long)]
        }
        (Transform::Truncate(width), Literal::Decimal(start)) => {
            [Some(value.clone()), start.checked_add(i128::from(*width) - 1).map(Literal::Decimal)]
        }
        (Transform::Truncate(_), Literal::Bytes(prefix)) if !ty.is_numeric() => {
            [Some(value.clone()), above_prefix(prefix, ty.is_string()).map(Literal::Bytes)]
        }
        (_, Literal::Long(period)) if transform.is_time() => {
            // Several writers have rounded times before 1970 up.
            let first = if *period <= 0 { period.saturating_sub(1) } else { *period };
            let end = period_start(transform, period.saturating_add(1), ty).and_then(|next| next.checked_sub(1));
            [period_start(transform, first, ty).map(Literal::Long), end.map(Literal::Long)]
        }
        _ => [None, None],
    }
}

/// Whether a writer that lets results overflow could have given this one to a value at the far end of its type.
fn may_have_wrapped(transform: &Transform, value: &Literal) -> bool {
    match (transform, value) {
        (Transform::Truncate(width), Literal::Long(start)) => start % i64::from(*width) != 0,
        // A decimal is cut to whole bytes, of which a multiple of 256 may leave only zeros.
        (Transform::Truncate(width), Literal::Decimal(0)) => width.is_multiple_of(256),
        (Transform::Truncate(width), Literal::Decimal(start)) => start % i128::from(*width) != 0,
        (Transform::Hour, Literal::Long(hours)) => {
            hours.unsigned_abs() >= (1 << 32) - i64::MAX.unsigned_abs().div_ceil(3_600_000_000)
        }
        _ => false,
    }
}

fn period_start(transform: &Transform, period: i64, ty: &DataType) -> Option<i64> {
    let hours = hours_before(transform, period)?;
    match ty {
        DataType::Timestamp(unit, _) => hours.checked_mul(ticks_per_hour(*unit)),
        DataType::Date32 if *transform != Transform::Hour => Some(hours / 24),
        _ => None,
    }
}

/// The hours from 1970 to the start of a year, month, day or hour.
fn hours_before(transform: &Transform, period: i64) -> Option<i64> {
    let months = match transform {
        Transform::Year => period.checked_mul(12)?,
        Transform::Month => period,
        Transform::Day => return period.checked_mul(24),
        _ => return Some(period),
    };
    let epoch = NaiveDate::default();
    let span = Months::new(months.unsigned_abs().try_into().ok()?);
    let start = if months < 0 { epoch.checked_sub_months(span) } else { epoch.checked_add_months(span) };
    Some((start? - epoch).num_hours())
}

/// A partition value for people to read.
pub(crate) fn partition_text(transform: &Transform, value: &ScalarValue) -> String {
    let format = match transform {
        Transform::Year => "%Y",
        Transform::Month => "%Y-%m",
        Transform::Hour => "%Y-%m-%d-%H",
        _ => "%Y-%m-%d",
    };
    let time = |period| DateTime::from_timestamp(hours_before(transform, period)?.checked_mul(3600)?, 0);
    match (Literal::of(value), value.data_type()) {
        (Literal::Null, _) => "null".into(),
        (Literal::Long(period), _)
            if transform.is_time()
                && let Some(time) = time(period) =>
        {
            time.format(format).to_string()
        }
        _ => value_text(value),
    }
}

/// The value as text. A date or time beyond Arrow's calendar is shown as its number.
fn value_text(value: &ScalarValue) -> String {
    let text = value.to_array().ok().and_then(|array| array_value_to_string(&array, 0).ok());
    match (Literal::of(value), text.filter(|text| !value.data_type().is_temporal() || !text.starts_with("ERROR"))) {
        (Literal::Long(number), None) => number.to_string(),
        (_, text) => text.unwrap_or_default(),
    }
}
