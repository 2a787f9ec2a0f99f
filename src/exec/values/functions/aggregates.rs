//! Aggregate and window functions whose own arithmetic wraps around or cuts digits off.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use itertools::Itertools;

use super::call::Call;
use crate::exec::values::cast::{CastKind, Destination};
use crate::exec::values::exact::{Operation, Output, QUOTIENT, Rounding};
use crate::exec::values::family::{Family, decimal, digits};
use crate::exec::values::refuse;
use crate::exec::values::typed::Typed;

/// The digits that a sum has beyond those of its terms, as in DataFusion.
const SUM_DIGITS: i64 = 10;

/// Adds up in a type that cannot overflow, and then fails if the total does not fit DataFusion's.
pub(super) fn sum(mut call: Call) -> Result<Typed> {
    let [terms] = call.take()?;
    let ty = match *terms.ty() {
        DataType::Decimal128(precision, scale) => DataType::Decimal128((precision + SUM_DIGITS as u8).min(38), scale),
        DataType::Decimal256(_, scale) => DataType::Decimal256(76, scale),
        ref ty if ty.is_unsigned_integer() => DataType::UInt64,
        _ => DataType::Int64,
    };
    let total = total(&call, terms)?;
    call.rules.cast(total, &ty, CastKind::Arithmetic)
}

fn total(call: &Call, terms: Typed) -> Result<Typed> {
    let (whole, scale) = digits(terms.ty()).unwrap_or_default();
    let wide = match terms.ty() {
        DataType::Decimal128(..) if whole + scale + SUM_DIGITS > 38 => DataType::Decimal256(39, scale as i8),
        ty if ty.is_integer() => decimal(whole, 0),
        _ => return call.aggregate(sum_udaf(), vec![terms]),
    };
    // Arrow's cast would check each value's digits, which takes longer than the sum.
    let to = Destination::of_type(wide.clone(), CastKind::Arithmetic);
    call.aggregate(sum_udaf(), vec![terms.finished().finished_as(Output::Exact(wide, Rounding::HalfUp), &to)])
}

pub(super) fn average(mut call: Call) -> Result<Typed> {
    let [terms] = call.take()?;
    let count = call.aggregate(count_udaf(), vec![terms.clone()])?;
    Ok(Typed::arithmetic([total(&call, terms)?, count], Operation::Divide, QUOTIENT))
}

/// The middle of two decimals needs one more digit on each side.
pub(super) fn median(mut call: Call) -> Result<Typed> {
    let [value] = call.take()?;
    let (whole, scale) = value.digits();
    let ty = if value.is_quotient() { QUOTIENT } else { decimal(whole + 1, scale + 1) };
    call.with(vec![call.cast(value, &ty)?])
}

/// An estimate, for which decimals are doubles.
pub(super) fn approximate(mut call: Call) -> Result<Typed> {
    let arguments = std::mem::take(&mut call.arguments).into_iter().map(|argument| match argument.family() {
        Family::Decimal => call.convert(argument, &DataType::Float64),
        _ => Ok(argument),
    });
    call.with(arguments.try_collect()?)
}

/// `lag` and `lead`. DataFusion would round the default to the type of the values.
pub(super) fn shifted(mut call: Call) -> Result<Typed> {
    if let [value, _, default] = &mut call.arguments[..] {
        *default = call.rules.cast(default.clone(), value.ty(), CastKind::Lossless)?;
        if default.literal().is_none() && default.depth() > 0 {
            refuse!(
                "The default of {} must be a constant of the type of its values. Cast one to the other.",
                call.name
            );
        }
    }
    call.keep()
}
