//! The quick way through a formula that has no fraction to round: a whole column at a time, in machine integers.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array, Decimal256Array, Int64Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int32Type, i256};
use datafusion::common::Result;

use super::formula::{Formula, Operation};
use super::{from_unscaled, range};
use crate::exec::values::arrays::longs;
use crate::exec::values::family::digits;

/// The formula's values as `ty`. `None` if any row overflows on the way, or needs rounding or an error.
pub(super) fn evaluate(
    formula: &Formula,
    operands: &[ArrayRef],
    nulls: Option<&NullBuffer>,
    ty: &DataType,
) -> Result<Option<ArrayRef>> {
    let is_long = |ty: &DataType| ty.is_integer() && *ty != DataType::UInt64;
    let (whole, scale) = digits(ty).unwrap_or_default();
    if operands.iter().all(|operand| is_long(operand.data_type())) && matches!(ty, DataType::Int32 | DataType::Int64) {
        let operands = operands.iter().map(|operand| Ok((longs(operand)?.values().to_vec(), 0)));
        let Some((mut values, _)) = run(formula, operands.collect::<Result<_>>()?, nulls) else { return Ok(None) };
        if *ty == DataType::Int64 {
            return Ok(Some(Arc::new(Int64Array::new(values.into(), nulls.cloned()))));
        }
        let fits = each(&mut values, nulls, |value, _| (value, i32::try_from(value).is_err()));
        let narrow = || Int64Array::new(values.into(), nulls.cloned()).unary::<_, Int32Type>(|value| value as i32);
        return Ok(fits.map(|()| Arc::new(narrow()) as ArrayRef));
    }
    let mut columns = vec![];
    for operand in operands {
        columns.push(match operand.data_type() {
            DataType::Decimal128(_, scale) => {
                (operand.as_primitive::<Decimal128Type>().values().to_vec(), i64::from(*scale))
            }
            ty if is_long(ty) => (longs(operand)?.values().iter().copied().map(i128::from).collect(), 0),
            _ => return Ok(None),
        });
    }
    let Some(mut values) = run(formula, columns, nulls).and_then(|result| rescaled(result, scale, nulls)) else {
        return Ok(None);
    };
    let Some(range) = range(ty) else {
        let wide = || Decimal256Array::new(values.iter().copied().map(i256::from_i128).collect(), nulls.cloned());
        return Ok((whole + scale > 38).then(|| Arc::new(wide().with_data_type(ty.clone())) as ArrayRef));
    };
    let fits = each(&mut values, nulls, |value, _| if range.contains(&value) { (value, false) } else { (0, true) });
    fits.map(|()| from_unscaled(Decimal128Array::new(values.into(), nulls.cloned()), ty)).transpose()
}

/// An integer whose operations also say whether they have overflowed.
trait Lane: Copy + Default + Ord {
    fn power_of_ten(exponent: u32) -> Option<Self>;
    fn add(self, other: Self) -> (Self, bool);
    fn subtract(self, other: Self) -> (Self, bool);
    fn multiply(self, other: Self) -> (Self, bool);
    fn divide(self, other: Self) -> (Self, bool);
    fn remainder(self, other: Self) -> (Self, bool);
}

macro_rules! lane {
    ($ty:ty) => {
        impl Lane for $ty {
            fn power_of_ten(exponent: u32) -> Option<Self> {
                Self::checked_pow(10, exponent)
            }
            // By the signs, since the compiler makes no vector instructions of the overflow flag.
            fn add(self, other: Self) -> (Self, bool) {
                let sum = self.wrapping_add(other);
                (sum, (self ^ sum) & (other ^ sum) < 0)
            }
            fn subtract(self, other: Self) -> (Self, bool) {
                let difference = self.wrapping_sub(other);
                (difference, (self ^ other) & (self ^ difference) < 0)
            }
            fn multiply(self, other: Self) -> (Self, bool) {
                self.overflowing_mul(other)
            }
            fn divide(self, other: Self) -> (Self, bool) {
                self.checked_div(other).map_or((0, true), |quotient| (quotient, false))
            }
            fn remainder(self, other: Self) -> (Self, bool) {
                self.checked_rem(other).map_or((0, true), |remainder| (remainder, false))
            }
        }
    };
}
lane!(i64);
lane!(i128);

/// Unscaled values, and their scale.
type Scaled<T> = (Vec<T>, i64);

fn run<T: Lane>(formula: &Formula, operands: Vec<Scaled<T>>, nulls: Option<&NullBuffer>) -> Option<Scaled<T>> {
    use Operation::*;
    let zero = T::default();
    let mut operands = operands.into_iter();
    let mut stack: Vec<Scaled<T>> = vec![];
    for operation in &formula.0 {
        match operation {
            Operand => stack.push(operands.next()?),
            Negate => each(&mut stack.last_mut()?.0, nulls, |value, _| zero.subtract(value))?,
            Absolute => {
                each(
                    &mut stack.last_mut()?.0,
                    nulls,
                    |value, _| {
                        if value < zero { zero.subtract(value) } else { (value, false) }
                    },
                )?
            }
            Multiply => {
                let (right, scale) = stack.pop()?;
                let left = stack.last_mut()?;
                each(&mut left.0, nulls, |value, row| value.multiply(right[row]))?;
                left.1 += scale;
            }
            Add | Subtract | DivideWhole | Remainder => {
                let right = stack.pop()?;
                let left = stack.pop()?;
                let scale = left.1.max(right.1);
                let right = rescaled(right, scale, nulls)?;
                let mut left = rescaled(left, scale, nulls)?;
                let right = &right[..left.len()];
                match operation {
                    Add => each(&mut left, nulls, |value, row| value.add(right[row])),
                    Subtract => each(&mut left, nulls, |value, row| value.subtract(right[row])),
                    DivideWhole => each(&mut left, nulls, |value, row| value.divide(right[row])),
                    _ => each(&mut left, nulls, |value, row| value.remainder(right[row])),
                }?;
                stack.push((left, if *operation == DivideWhole { 0 } else { scale }));
            }
            Divide | Sign | Round(_) => return None,
        }
    }
    stack.pop()
}

/// The values at a scale that is not smaller.
fn rescaled<T: Lane>((mut values, scale): Scaled<T>, to: i64, nulls: Option<&NullBuffer>) -> Option<Vec<T>> {
    if scale != to {
        let power = T::power_of_ten((to - scale).try_into().ok()?)?;
        each(&mut values, nulls, |value, _| value.multiply(power))?;
    }
    Some(values)
}

/// Replaces each value. `None` if `step` overflows in a row that is not NULL.
#[inline]
fn each<T: Copy>(values: &mut [T], nulls: Option<&NullBuffer>, step: impl Fn(T, usize) -> (T, bool)) -> Option<()> {
    let mut has_overflowed = false;
    match nulls {
        None => {
            for (row, value) in values.iter_mut().enumerate() {
                let overflows;
                (*value, overflows) = step(*value, row);
                has_overflowed |= overflows;
            }
        }
        Some(nulls) => {
            for (row, value) in values.iter_mut().enumerate() {
                let overflows;
                (*value, overflows) = step(*value, row);
                has_overflowed |= overflows && nulls.is_valid(row);
            }
        }
    }
    (!has_overflowed).then_some(())
}
