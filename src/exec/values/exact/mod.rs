//! Arithmetic on integers and decimals, which gives the exact result or fails.

mod formula;
mod fraction;
mod vectorized;

use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Decimal128Array};
use datafusion::arrow::datatypes::{DataType, Int32Type, Int64Type};
use datafusion::common::Result;

pub(super) use self::formula::{Formula, Operation, Output};
pub(super) use self::fraction::Rounding;
use super::arrays::in_form;

/// The type of a quotient that has to be written down. Its last digit is nonzero if any that follow are, so that it
/// rounds and compares as the fraction does.
pub(super) const QUOTIENT: DataType = DataType::Decimal256(76, 38);
/// The type in which a fraction passes through a `CASE`: its numerator and denominator.
pub(super) const FRACTION: DataType = DataType::FixedSizeBinary(64);

/// The unscaled values of an integer type, or of a decimal with up to 38 digits.
pub(super) fn range(ty: &DataType) -> Option<RangeInclusive<i128>> {
    let bits = 8 * ty.primitive_width()? as u32;
    Some(match ty {
        DataType::Decimal128(precision, _) => {
            let limit = 10i128.checked_pow((*precision).into())? - 1;
            -limit..=limit
        }
        _ if ty.is_signed_integer() => -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
        _ if ty.is_unsigned_integer() => 0..=(1 << bits) - 1,
        _ => return None,
    })
}

/// Unscaled values, all in the [`range`] of `ty`, as an array of that type.
pub(super) fn from_unscaled(values: Decimal128Array, ty: &DataType) -> Result<ArrayRef> {
    Ok(match ty {
        DataType::Decimal128(..) => Arc::new(values.with_data_type(ty.clone())),
        DataType::Int32 => Arc::new(values.unary::<_, Int32Type>(|value| value as i32)),
        DataType::Int64 => Arc::new(values.unary::<_, Int64Type>(|value| value as i64)),
        _ => in_form(&(Arc::new(values.with_data_type(DataType::Decimal128(38, 0))) as ArrayRef), ty)?,
    })
}
