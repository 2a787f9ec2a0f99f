//! Casts between numbers. A float stands for the digits that it prints as, so 1.1 stays 1.1.

use std::fmt::{LowerExp, Write};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use datafusion::common::Result;

use super::{Report, text};
use crate::evolve::model::Numeral;
use crate::exec::values::arrays::{in_form, longs, primitives, shown};
use crate::exec::values::exact::{Formula, Output, Rounding, from_unscaled, range};
use crate::exec::values::family::digits;

/// A double gives back any number of this many digits.
pub(in crate::exec::values) const DOUBLE_DIGITS: usize = 15;

/// The fewest digits that give the float, written into `buffer`.
pub(in crate::exec::values) fn shortest_digits(float: impl LowerExp, buffer: &mut String) -> Option<Numeral<'_>> {
    buffer.clear();
    write!(buffer, "{float:e}").ok()?;
    Numeral::parse(buffer)
}

/// Whether the float prints as the number that `text` spells.
pub(in crate::exec::values) fn prints_as(float: impl LowerExp, text: &str) -> bool {
    shortest_digits(float, &mut String::new()) == Numeral::parse(text)
}

pub(super) fn exact_to_exact(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let rounding = if report.to.is_integer() { Rounding::TowardZero } else { Rounding::HalfUp };
    Formula::identity().evaluate(std::slice::from_ref(values), &Output::Exact(report.to.clone(), rounding), report)
}

pub(super) fn exact_to_float(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let has_fractions = digits(values.data_type()).is_some_and(|(_, scale)| scale > 0);
    if has_fractions { nearest_floats(values, &mut report.on_fractions()) } else { nearest_floats(values, report) }
}

fn nearest_floats(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let doubles: ArrayRef = match *values.data_type() {
        DataType::Decimal128(_, scale @ 0..=15) if are_short(values.as_primitive()) => {
            let power = 10f64.powi(scale.into());
            Arc::new(values.as_primitive::<Decimal128Type>().unary::<_, Float64Type>(|it| it as i64 as f64 / power))
        }
        ref ty if ty.is_signed_integer() && !report.asks_rounding() => in_form(values, &DataType::Float64)?,
        ref ty if ty.is_signed_integer() => {
            let integers = longs(values)?;
            Arc::new(primitives::<Float64Type>(values.len(), values.nulls(), |row| {
                let integer = integers.value(row);
                let is_exact = integer as f64 as i128 == i128::from(integer);
                report.keeps(row, is_exact, || shown(values, row)).then_some(integer as f64)
            }))
        }
        _ => Formula::identity().evaluate(std::slice::from_ref(values), &Output::Double, report)?,
    };
    narrowed(&doubles, report)
}

/// Whether a double holds the digits of each, so that one division rounds it rightly.
fn are_short(decimals: &Decimal128Array) -> bool {
    decimals.values().iter().all(|unscaled| unscaled.unsigned_abs() < 10u128.pow(DOUBLE_DIGITS as u32))
}

pub(super) fn float_to_float(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    narrowed(values, &mut report.on_fractions())
}

fn narrowed(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let (DataType::Float64, DataType::Float32) = (values.data_type(), report.to) else { return Ok(values.clone()) };
    let doubles = values.as_primitive::<Float64Type>();
    let checks = report.asks_rounding();
    Ok(Arc::new(primitives::<Float32Type>(values.len(), values.nulls(), |row| {
        let double = doubles.value(row);
        let float = double as f32;
        if float.is_infinite() && double.is_finite() {
            return report.overflow(row, || shown(values, row));
        }
        let is_exact = !checks || f64::from(float) == double || prints_as(float, &format!("{double:e}"));
        report.keeps(row, is_exact, || shown(values, row)).then_some(float)
    })))
}

pub(super) fn float_to_exact(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let Some(range) = range(report.to) else { return text::to_exact(&in_form(values, &DataType::Utf8View)?, report) };
    let doubles = doubles(values)?;
    let floats = values.as_primitive_opt::<Float32Type>();
    let scale = digits(report.to).unwrap_or_default().1 as i8;
    let power = 10f64.powi(scale.into());
    let is_integer = report.to.is_integer();
    let mut buffer = String::new();
    let unscaled = primitives::<Decimal128Type>(values.len(), values.nulls(), |row| {
        let double = doubles.value(row);
        let scaled = (double * power).round();
        let number = match floats {
            _ if !double.is_finite() => None,
            _ if is_integer => Some((double as i128, double.fract() == 0.0)),
            Some(floats) => shortest_digits(floats.value(row), &mut buffer).and_then(|it| it.scaled(scale)),
            None if scale <= 15 && scaled.abs() < 1e15 && scaled / power == double => Some((scaled as i128, true)),
            None => shortest_digits(double, &mut buffer).and_then(|it| it.scaled(scale)),
        };
        let number = number.filter(|(unscaled, _)| range.contains(unscaled));
        let (unscaled, is_exact) = number.or_else(|| report.overflow(row, || shown(values, row)))?;
        report.keeps(row, is_exact, || shown(values, row)).then_some(unscaled)
    });
    from_unscaled(unscaled, report.to)
}

/// Any number but 0 is true.
pub(super) fn to_boolean(values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
    let doubles = doubles(values)?;
    let truths = doubles.iter().enumerate().map(|(row, number)| {
        report.keeps(row, [0.0, 1.0].contains(&number?), || shown(values, row)).then_some(number? != 0.0)
    });
    Ok(Arc::new(truths.collect::<BooleanArray>()))
}

fn doubles(values: &ArrayRef) -> Result<Float64Array> {
    Ok(in_form(values, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
}
