//! Comparisons. They are exact, -0.0 equals 0.0, and every NaN is greater than any number.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Float32Type, Float64Type, IntervalMonthDayNanoType, IntervalUnit,
};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, Expr, Operator, binary_expr, lit};
use itertools::Itertools;

use super::{Rules, Use};
use crate::evolve::model::DAY_SECONDS;
use crate::exec::values::arrays::{in_form, longs};
use crate::exec::values::cast::CastKind;
use crate::exec::values::clock::{SECOND_NANOS, tick_of};
use crate::exec::values::exact::{Operation, QUOTIENT};
use crate::exec::values::family::Family;
use crate::exec::values::kernel::Kernel;
use crate::exec::values::typed::Typed;

impl Rules<'_> {
    pub(in crate::exec::values) fn compare(&self, left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
        use Operator::*;
        if let (Some(_), None, Some(swapped)) = (left.literal(), right.literal(), operator.swap()) {
            return self.compare(right, swapped, left);
        }
        let sides = [&left, &right];
        if sides.iter().any(|side| side.is_pending() && side.is_quotient())
            && sides.iter().all(|side| side.family().is_exact())
            && !matches!(operator, IsDistinctFrom | IsNotDistinctFrom)
        {
            let difference = Typed::arithmetic([left, right], Operation::Subtract, QUOTIENT);
            let sign = Typed::arithmetic([difference], Operation::Sign, DataType::Int32);
            return Ok(sign.map(DataType::Boolean, |sign| binary_expr(sign, operator, lit(0))));
        }
        let mut sides = self.comparable(vec![left, right])?;
        let (right, left) = (sides.remove(1), sides.remove(0));
        // A column keeps its -0.0, so the constant takes the sign that makes the order of the bits right.
        if let Some(zero) = right.literal().filter(|it| right.family() == Family::Float && is_zero(it)) {
            let zeros = [zero.arithmetic_negate()?, zero.clone()];
            let compared = |left: Expr| match operator {
                Eq | NotEq => left.in_list(zeros.map(lit).into(), operator == NotEq),
                Lt | GtEq => binary_expr(left, operator, lit(zeros[0].clone())),
                _ => binary_expr(left, operator, lit(zeros[1].clone())),
            };
            let left = if matches!(operator, IsDistinctFrom | IsNotDistinctFrom) { canonical(left) } else { left };
            return Ok(left.map(DataType::Boolean, compared));
        }
        Ok(Typed::node(vec![left, right], DataType::Boolean, |mut sides| {
            binary_expr(sides.remove(0), operator, sides.remove(0))
        }))
    }

    /// The values in a type and form in which Arrow compares them rightly. Only a filter's column may still have -0.0.
    pub(in crate::exec::values) fn comparable(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let prepared = values.into_iter().map(|value| match value.family() {
            Family::Interval => Ok(length(value)),
            _ => self.widened(value).map(Typed::finished),
        });
        let values = self.unified(prepared.try_collect()?, Use::Compare)?;
        let prunes = self.is_condition && values.iter().skip(1).all(|value| value.literal().is_some());
        let is_column = |value: &Typed| value.literal().is_none() && value.depth() == 0;
        Ok(values.into_iter().map(|value| if prunes && is_column(&value) { value } else { canonical(value) }).collect())
    }

    pub(super) fn between(&self, Between { expr, negated, low, high }: Between) -> Result<Typed> {
        let rules = self.for_comparison([&*expr, &*low, &*high]);
        let (low, high) = (rules.resolve(*low)?, rules.resolve(*high)?);
        let value = self.widened(rules.resolve(*expr)?)?;
        self.sharing(value, |value| match negated {
            false => {
                let ends =
                    vec![self.compare(value.clone(), Operator::GtEq, low)?, self.compare(value, Operator::LtEq, high)?];
                self.joined(Operator::And, ends)
            }
            true => {
                let ends =
                    vec![self.compare(value.clone(), Operator::Lt, low)?, self.compare(value, Operator::Gt, high)?];
                self.joined(Operator::Or, ends)
            }
        })
    }

    pub(super) fn in_list(&self, InList { expr, list, negated }: InList) -> Result<Typed> {
        let rules = self.for_comparison([&*expr].into_iter().chain(&list));
        let mut values: Vec<Typed> = [*expr].into_iter().chain(list).map(|it| rules.resolve(it)).try_collect()?;
        // DataFusion tries each item on no rows, and may then take a `CASE` for the constant NULL.
        if values[1..].iter().any(|item| item.depth() > 0 || item.is_pending()) {
            let (test, join) = if negated { (Operator::NotEq, Operator::And) } else { (Operator::Eq, Operator::Or) };
            return self.sharing(self.widened(values.remove(0))?, |value| {
                self.joined(join, values.into_iter().map(|item| self.compare(value.clone(), test, item)).try_collect()?)
            });
        }
        let mut values = self.comparable(values)?;
        let zero = values[1..].iter().filter_map(Typed::literal).find(|it| it.data_type().is_floating() && is_zero(it));
        if let Some(negative) = zero.map(ScalarValue::arithmetic_negate).transpose()? {
            values.push(Typed::constant(negative));
        }
        Ok(Typed::node(values, DataType::Boolean, |mut values| values.remove(0).in_list(values, negated)))
    }

    /// Gives arithmetic on integers room, so that `a * b > 0` has an answer even if the product overflows.
    fn widened(&self, value: Typed) -> Result<Typed> {
        let overflows = value.is_pending() && value.ty().is_integer() && self.is_stored;
        if overflows { self.cast(value, &DataType::Decimal128(38, 0), CastKind::Arithmetic) } else { Ok(value) }
    }
}

fn is_zero(float: &ScalarValue) -> bool {
    matches!(float, ScalarValue::Float32(Some(0.0)) | ScalarValue::Float64(Some(0.0)))
}

/// A float with one zero and one NaN. Any other value stays as it is.
pub(in crate::exec::values) fn canonical(value: Typed) -> Typed {
    if value.family() != Family::Float {
        return value;
    }
    let value = value.plain();
    let kernel = Kernel::new("canonical", value.ty().clone(), |values, _| {
        Ok(match values[0].as_primitive_opt::<Float32Type>() {
            Some(floats) => {
                Arc::new(floats.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 })) as ArrayRef
            }
            None => {
                let doubles = values[0].as_primitive::<Float64Type>();
                Arc::new(doubles.unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }))
            }
        })
    });
    kernel.call(vec![value])
}

/// An interval in nanoseconds, with 30 days to a month. Arrow would take 25 hours for less than a day.
fn length(interval: Typed) -> Typed {
    const NANOSECONDS: DataType = DataType::Decimal128(38, 0);
    let kernel = Kernel::new("length", NANOSECONDS, |values, _| {
        let lengths = match values[0].data_type() {
            DataType::Duration(unit) => {
                longs(&values[0])?.unary::<_, Decimal128Type>(|ticks| i128::from(ticks) * i128::from(tick_of(*unit)))
            }
            _ => {
                let intervals = in_form(&values[0], &DataType::Interval(IntervalUnit::MonthDayNano))?;
                intervals.as_primitive::<IntervalMonthDayNanoType>().unary(|interval| {
                    let days = i128::from(interval.months) * 30 + i128::from(interval.days);
                    days * i128::from(DAY_SECONDS * SECOND_NANOS) + i128::from(interval.nanoseconds)
                })
            }
        };
        Ok(Arc::new(lengths.with_data_type(NANOSECONDS)))
    });
    kernel.call(vec![interval.plain()])
}
