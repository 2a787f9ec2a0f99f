//! A whole run of arithmetic, such as `x / 12.0 * y`, which is worked out in fractions and rounded once, at its end.

use std::sync::Arc;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Decimal256Array, FixedSizeBinaryArray, Int64Array,
};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, DecimalType, Float64Type, i256};
use datafusion::common::Result;

use super::fraction::{Fraction, Rounding, Whole};
use super::{from_unscaled, range, vectorized};
use crate::exec::values::arrays::{any_null, in_form, longs, primitives};
use crate::exec::values::cast::{Report, prints_as};
use crate::exec::values::family::digits;

/// Rounding to more places than this, on either side of the point, changes nothing more.
const MOST_PLACES: i64 = 200;

/// A step on a stack of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::exec::values) enum Operation {
    /// Pushes the next operand.
    Operand,
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Divides, and cuts off the fraction.
    DivideWhole,
    Remainder,
    Negate,
    Absolute,
    Sign,
    /// To the places that are on top of the stack.
    Round(Rounding),
}

/// The form in which a formula gives its result.
#[derive(Clone, Debug)]
pub(in crate::exec::values) enum Output {
    /// An integer or decimal type.
    Exact(DataType, Rounding),
    Double,
    /// The type [`super::FRACTION`].
    Fraction,
}

/// Operations in postfix order.
#[derive(Clone, Debug)]
pub(in crate::exec::values) struct Formula(pub Vec<Operation>);

/// Why a row has no value.
enum Stop {
    /// The type of the numerators is too small.
    Overflow,
    DivisionByZero,
}

/// What a row's fraction is turned into.
trait Finish {
    type Value;
    fn finish<T: Whole>(&self, number: &Fraction<T>) -> Option<Self::Value>;
}

impl Formula {
    /// The formula that only casts its operand.
    pub fn identity() -> Self {
        Self(vec![Operation::Operand])
    }

    pub fn evaluate(&self, arrays: &[ArrayRef], output: &Output, report: &mut Report) -> Result<ArrayRef> {
        let nulls = any_null(arrays);
        if let Output::Exact(ty, _) = output
            && let Some(values) = vectorized::evaluate(self, arrays, nulls.as_ref(), ty)?
        {
            return Ok(values);
        }
        let count = arrays[0].len();
        let operands = arrays.iter().map(Operand::new).collect::<Result<_>>()?;
        let mut rows = Rows { formula: self, operands, stacks: Default::default() };
        match output {
            Output::Exact(ty, rounding) => {
                let finish = ToScale(digits(ty).unwrap_or_default().1, *rounding);
                let range = range(ty);
                let fits = |value: &i256| match (&range, ty) {
                    (Some(range), _) => value.to_i128().is_some_and(|value| range.contains(&value)),
                    (None, DataType::Decimal256(precision, _)) => {
                        Decimal256Type::is_valid_decimal_precision(*value, *precision)
                    }
                    _ => false,
                };
                let values = primitives::<Decimal256Type>(count, nulls.as_ref(), |row| {
                    let (value, is_exact) = rows.finished(row, &finish, report)?;
                    let value = value.filter(fits).or_else(|| report.overflow(row, || rows.text(row)))?;
                    report.keeps(row, is_exact || *rounding == Rounding::Sticky, || rows.text(row)).then_some(value)
                });
                match range {
                    Some(_) => from_unscaled(values.unary(i256::as_i128), ty),
                    None => Ok(Arc::new(values.with_data_type(ty.clone()))),
                }
            }
            Output::Double => {
                let finish = ToDouble { checks: report.asks_rounding() };
                Ok(Arc::new(primitives::<Float64Type>(count, nulls.as_ref(), |row| {
                    let (value, is_exact) = rows.finished(row, &finish, report)?;
                    if value.is_infinite() {
                        return report.overflow(row, || rows.text(row));
                    }
                    report.keeps(row, is_exact, || rows.text(row)).then_some(value)
                })))
            }
            Output::Fraction => {
                let fractions = (0..count).map(|row| {
                    nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(())?;
                    rows.finished(row, &ToBytes, report)?.or_else(|| report.overflow(row, || rows.text(row)))
                });
                Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(fractions, 64)?))
            }
        }
    }
}

enum Operand {
    Integers(Int64Array),
    Decimals(Decimal128Array),
    WideDecimals(Decimal256Array),
    Fractions(FixedSizeBinaryArray),
}

impl Operand {
    fn new(values: &ArrayRef) -> Result<Self> {
        Ok(match values.data_type() {
            DataType::Decimal128(..) => Self::Decimals(values.as_primitive::<Decimal128Type>().clone()),
            DataType::Decimal256(..) => Self::WideDecimals(values.as_primitive::<Decimal256Type>().clone()),
            DataType::FixedSizeBinary(_) => Self::Fractions(values.as_fixed_size_binary().clone()),
            DataType::UInt64 => Self::new(&in_form(values, &DataType::Decimal128(20, 0))?)?,
            _ => Self::Integers(longs(values)?),
        })
    }

    fn get<T: Whole>(&self, row: usize) -> Option<Fraction<T>> {
        match self {
            Self::Integers(values) => Some(Fraction::whole(T::small(values.value(row)))),
            Self::Decimals(values) => {
                Fraction::decimal(T::of(i256::from_i128(values.value(row)))?, values.scale().into())
            }
            Self::WideDecimals(values) => Fraction::decimal(T::of(values.value(row))?, values.scale().into()),
            Self::Fractions(values) => {
                let (numerator, denominator) = values.value(row).split_at(32);
                let number = |bytes: &[u8]| T::of(i256::from_le_bytes(bytes.try_into().ok()?));
                Some(Fraction { numerator: number(numerator)?, denominator: number(denominator)? })
            }
        }
    }
}

type Stack<T> = Vec<Fraction<T>>;

/// Works a formula out row by row.
struct Rows<'a> {
    formula: &'a Formula,
    operands: Vec<Operand>,
    /// Kept, so that no row allocates one.
    stacks: (Stack<i128>, Stack<i256>, Stack<BigInt>),
}

impl Rows<'_> {
    /// The row's result, by the smallest type that holds all its numbers.
    fn finished<F: Finish>(&mut self, row: usize, finish: &F, report: &mut Report) -> Option<F::Value> {
        let Self { formula, operands, stacks } = self;
        let mut result = run(formula, operands, row, &mut stacks.0, finish);
        if let Err(Stop::Overflow) = result {
            result = run(formula, operands, row, &mut stacks.1, finish);
        }
        if let Err(Stop::Overflow) = result {
            result = run(formula, operands, row, &mut stacks.2, finish);
        }
        result.ok().or_else(|| report.fail(row, || "Divide by zero. Make the divisor nullif(.., 0) to get NULL".into()))
    }

    /// The row's result, for a message.
    fn text(&self, row: usize) -> String {
        let mut stack = Stack::<BigInt>::new();
        let number = run(self.formula, &self.operands, row, &mut stack, &ToBytes).ok().and(stack.pop());
        let places = number.and_then(|number| number.scaled(20, Rounding::TowardZero));
        places.map_or_else(String::new, |(digits, _)| BigDecimal::new(digits, 20).normalized().to_plain_string())
    }
}

/// Leaves the result on the stack too.
fn run<T: Whole, F: Finish>(
    formula: &Formula,
    operands: &[Operand],
    row: usize,
    stack: &mut Stack<T>,
    finish: &F,
) -> Result<F::Value, Stop> {
    use Operation::*;
    stack.clear();
    let mut operands = operands.iter();
    for operation in &formula.0 {
        if *operation == Operand {
            stack.push(operands.next().and_then(|operand| operand.get(row)).ok_or(Stop::Overflow)?);
            continue;
        }
        let mut pop = || stack.pop().expect("each operation has its operands");
        let right = pop();
        let result = match operation {
            Divide | DivideWhole | Remainder if right.sign() == 0 => return Err(Stop::DivisionByZero),
            Operand => unreachable!("it was pushed above"),
            Add => pop().plus(&right),
            Subtract => right.negated().and_then(|right| pop().plus(&right)),
            Multiply => pop().times(&right),
            Divide => pop().over(&right),
            DivideWhole => pop().over(&right).and_then(|quotient| quotient.rounded(0, Rounding::TowardZero)),
            Remainder => remainder(&pop(), &right),
            Absolute if right.sign() >= 0 => Some(right),
            Negate | Absolute => right.negated(),
            Sign => Some(Fraction::whole(T::small(right.sign()))),
            Round(rounding) => {
                let places = right.numerator.clamp(T::small(-MOST_PLACES), T::small(MOST_PLACES));
                places.to_i256().and_then(|places| pop().rounded(places.as_i128() as i64, *rounding))
            }
        };
        stack.push(result.ok_or(Stop::Overflow)?);
    }
    stack.last().and_then(|result| finish.finish(result)).ok_or(Stop::Overflow)
}

fn remainder<T: Whole>(left: &Fraction<T>, right: &Fraction<T>) -> Option<Fraction<T>> {
    left.plus(&left.over(right)?.rounded(0, Rounding::TowardZero)?.times(right)?.negated()?)
}

struct ToScale(i64, Rounding);

impl Finish for ToScale {
    /// The unscaled number if it has at most 256 bits, and whether it is exact.
    type Value = (Option<i256>, bool);

    fn finish<T: Whole>(&self, number: &Fraction<T>) -> Option<Self::Value> {
        number.scaled(self.0, self.1).map(|(unscaled, is_exact)| (unscaled.to_i256(), is_exact))
    }
}

struct ToDouble {
    /// Whether to find out if the double prints as the very number.
    checks: bool,
}

impl Finish for ToDouble {
    type Value = (f64, bool);

    fn finish<T: Whole>(&self, number: &Fraction<T>) -> Option<Self::Value> {
        /// A double holds every whole number up to this.
        const LARGEST: u128 = 1 << 53;
        let small = |number: &T| number.to_i256()?.to_i128().filter(|number| number.unsigned_abs() <= LARGEST);
        if let (Some(numerator), Some(denominator)) = (small(&number.numerator), small(&number.denominator)) {
            let is_short_decimal =
                || numerator.abs() < 10i128.pow(15) && 10i128.pow(denominator.ilog10()) == denominator;
            if !self.checks || is_short_decimal() {
                return Some((numerator as f64 / denominator as f64, true));
            }
        }
        // Dividing two doubles would round three times. So find over 30 digits, and let the parser round once.
        let mut places = 0;
        let (unscaled, is_exact) = loop {
            let (unscaled, is_exact) = number.scaled(places, Rounding::Sticky)?;
            match unscaled.to_i256() {
                Some(digits) if is_exact || digits.to_i128().is_none_or(|it| it.unsigned_abs() > 10u128.pow(30)) => {
                    break (digits, is_exact);
                }
                Some(_) => places += 16,
                None => places -= 16,
            }
        };
        let text = format!("{unscaled}e{}", -places);
        let double = text.parse().ok()?;
        Some((double, !self.checks || (is_exact && prints_as(double, &text))))
    }
}

struct ToBytes;

impl Finish for ToBytes {
    type Value = Option<[u8; 64]>;

    fn finish<T: Whole>(&self, number: &Fraction<T>) -> Option<Self::Value> {
        let halves = |number: &Fraction<T>| number.numerator.to_i256().zip(number.denominator.to_i256());
        let halves = match halves(number) {
            None => halves(&number.rounded(38, Rounding::Sticky)?),
            found => found,
        };
        Some(halves.map(|(numerator, denominator)| {
            let mut bytes = [0; 64];
            bytes[..32].copy_from_slice(&numerator.to_le_bytes());
            bytes[32..].copy_from_slice(&denominator.to_le_bytes());
            bytes
        }))
    }
}

/// In postfix order, with `_` for each operand.
impl std::fmt::Display for Formula {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.iter().try_for_each(|operation| match operation {
            Operation::Operand => f.write_str("_"),
            Operation::Add => f.write_str("+"),
            Operation::Subtract => f.write_str("-"),
            Operation::Multiply => f.write_str("*"),
            Operation::Divide => f.write_str("/"),
            Operation::Remainder => f.write_str("%"),
            other => write!(f, " {other:?} "),
        })
    }
}
