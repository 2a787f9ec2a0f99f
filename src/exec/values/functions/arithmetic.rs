//! Operators and functions on numbers.

use std::sync::Arc;

use bigdecimal::{BigDecimal, RoundingMode};
use datafusion::arrow::array::{AsArray, Float64Array, Int64Array};
use datafusion::arrow::compute::binary;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, internal_err};
use datafusion::functions::math::log10;
use datafusion::logical_expr::Operator;
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;
use itertools::Itertools;

use super::call::{Call, Callee, each_row};
use super::operator;
use crate::exec::values::arrays::longs;
use crate::exec::values::cast::CastKind;
use crate::exec::values::exact::{Operation, QUOTIENT, Rounding};
use crate::exec::values::family::decimal;
use crate::exec::values::kernel::Kernel;
use crate::exec::values::refuse;
use crate::exec::values::rules::{Use, as_decimal};
use crate::exec::values::typed::Typed;

/// A result with more places than this gets 76 digits, as 38 would leave too few before the point.
const MOST_NARROW_PLACES: i64 = 18;

pub(super) fn exact(mut call: Call) -> Result<Typed> {
    let [left, right] = call.take()?;
    let (a, b) = (left.digits(), right.digits());
    let operation = operation(call.name);
    let (whole, scale) = match operation {
        Operation::Multiply => (a.0 + b.0, a.1 + b.1),
        Operation::Remainder => (a.0.min(b.0), a.1.max(b.1)),
        _ => (a.0.max(b.0) + 1, a.1.max(b.1)),
    };
    let integer =
        binary_numeric_coercion(left.ty(), right.ty()).filter(|_| left.ty().is_integer() && right.ty().is_integer());
    let (operation, ty) = match (operation, integer) {
        (Operation::Divide, Some(ty)) if !call.rules.is_stored => (Operation::DivideWhole, ty),
        (Operation::Divide, Some(_)) if !call.rules.is_for_integer => refuse!(
            "DataFusion cuts the fraction off a quotient of two integers, where Spark and DuckDB keep it. \
             To keep it, write the divisor with a point, as in a / 100.0 or a / (b * 1.0). \
             To cut it off, write CAST(a / b AS BIGINT)."
        ),
        (Operation::Divide, _) => (operation, QUOTIENT),
        (_, Some(ty)) => (operation, ty),
        _ if left.is_quotient() || right.is_quotient() => (operation, QUOTIENT),
        _ => (operation, result_type(whole, scale)),
    };
    Ok(Typed::arithmetic([left, right], operation, ty))
}

fn operation(operator: &str) -> Operation {
    match operator {
        "+" => Operation::Add,
        "-" => Operation::Subtract,
        "*" => Operation::Multiply,
        "%" => Operation::Remainder,
        _ => Operation::Divide,
    }
}

fn result_type(whole: i64, scale: i64) -> DataType {
    match scale {
        _ if whole + scale <= 38 => decimal(whole, scale),
        ..=MOST_NARROW_PLACES => DataType::Decimal128(38, scale as i8),
        _ if scale < 38 => decimal(whole, scale),
        _ => QUOTIENT,
    }
}

/// A `FLOAT` stays one beside a constant integer. Beside any other number, it would drop that number's digits.
pub(super) fn of_floats(mut call: Call) -> Result<Typed> {
    // A constant stands for its digits here too, or `price * 1e2` of 19.99 would be just under 1999.
    if call.rules.is_stored && call.name != "%" && call.arguments.iter().any(|it| it.family().is_exact()) {
        let exact = |it: &Typed| if it.family().is_exact() { Some(it.clone()) } else { as_decimal(it) };
        if let Some(operands) = call.arguments.iter().map(exact).collect::<Option<Vec<_>>>() {
            return Ok(Typed::arithmetic(operands, operation(call.name), QUOTIENT));
        }
    }
    let is_narrow = |it: &Typed| {
        *it.ty() == DataType::Float32 || it.literal_integer().is_some_and(|it| it.unsigned_abs() < 1 << 24)
    };
    let ty = if call.arguments.iter().all(is_narrow) { DataType::Float32 } else { DataType::Float64 };
    let [left, right] = call.take()?;
    call.with(vec![call.convert(left, &ty)?, call.convert(right, &ty)?])
}

pub(super) fn negate(mut call: Call) -> Result<Typed> {
    let [value] = call.take()?;
    let ty = value.ty().clone();
    match value.literal() {
        _ if value.family().is_exact() => Ok(Typed::arithmetic([value], Operation::Negate, ty)),
        Some(float) => Ok(Typed::constant(float.arithmetic_negate()?)),
        None => call.with(vec![value]),
    }
}

/// `abs` and `signum`.
pub(super) fn of_sign(mut call: Call) -> Result<Typed> {
    let [value] = call.take()?;
    if call.name == "signum" {
        return Ok(Typed::arithmetic([value], Operation::Sign, decimal(1, 0)));
    }
    let ty = value.ty().clone();
    Ok(Typed::arithmetic([value], Operation::Absolute, ty))
}

pub(super) fn modulo(call: Call) -> Result<Typed> {
    operator(call.rules, Operator::Modulo, call.arguments)
}

/// As in Spark, a negative remainder has the divisor added.
pub(super) fn positive_modulo(mut call: Call) -> Result<Typed> {
    let [dividend, divisor] = call.take()?;
    let rules = call.rules;
    rules.sharing(divisor, |divisor| {
        rules.sharing(operator(rules, Operator::Modulo, vec![dividend, divisor.clone()])?, |rest| {
            let is_negative = rules.compare(rest.clone(), Operator::Lt, Typed::constant(0i64))?;
            let raised = operator(rules, Operator::Plus, vec![rest.clone(), divisor.clone()])?;
            rules.case(
                vec![is_negative],
                vec![operator(rules, Operator::Modulo, vec![raised, divisor])?, rest],
                Use::Choose,
            )
        })
    })
}

/// It keeps the fraction of two integers, as Spark's does.
pub(super) fn try_divide(mut call: Call) -> Result<Typed> {
    let [dividend, divisor] = call.take()?;
    let rules = call.rules;
    let divisor = rules.sharing(divisor, |divisor| {
        let is_zero = rules.compare(divisor.clone(), Operator::Eq, Typed::constant(0i64))?;
        rules.case(vec![is_zero], vec![Typed::null(&DataType::Null), divisor], Use::Choose)
    })?;
    if dividend.family().is_exact() && divisor.family().is_exact() {
        return Ok(Typed::arithmetic([dividend, divisor], Operation::Divide, QUOTIENT));
    }
    operator(rules, Operator::Divide, vec![dividend, divisor])
}

/// `try_add`, `try_subtract` and `try_multiply`, which give NULL for a result that overflows.
pub(super) fn try_operation(call: Call) -> Result<Typed> {
    let operation = match call.name {
        "try_add" => Operator::Plus,
        "try_subtract" => Operator::Minus,
        _ => Operator::Multiply,
    };
    // An operand that overflows is still an error.
    let result = operator(
        call.rules,
        operation,
        call.arguments.into_iter().map(|it| if it.is_quotient() { it } else { it.finished() }).collect(),
    )?;
    let ty = result.ty().clone();
    if result.is_quotient() { Ok(result) } else { call.rules.cast(result, &ty, CastKind::Try) }
}

/// `round`, `trunc`, `floor` and `ceil`.
pub(super) fn round_exact(mut call: Call) -> Result<Typed> {
    let rounding = match call.name {
        "round" => Rounding::HalfUp,
        "trunc" => Rounding::TowardZero,
        "floor" => Rounding::Floor,
        _ => Rounding::Ceiling,
    };
    let [value] = call.take()?;
    let places = call.arguments.pop().unwrap_or_else(|| Typed::constant(0i64));
    let (whole, scale) = value.digits();
    let ty = match places.literal_integer() {
        Some(0..) if value.ty().is_integer() => return Ok(value),
        Some(places) if value.ty().is_decimal() && places < 38 => result_type(whole + 1, places.clamp(0, scale)),
        _ if value.ty().is_integer() || value.is_quotient() => value.ty().clone(),
        _ => result_type(whole + 1, scale),
    };
    Ok(Typed::arithmetic([value, places], Operation::Round(rounding), ty))
}

/// `round` and `trunc` of the digits that a double prints as, so that 2.675 rounds to 2.68.
pub(super) fn round_float(mut call: Call) -> Result<Typed> {
    let [value] = call.take()?;
    let places = call.arguments.pop().unwrap_or_else(|| Typed::constant(0i64));
    let is_cut = call.name == "trunc";
    let ty = value.ty().clone();
    let kernel = Kernel::new(format!("decimal_{}", call.name), DataType::Float64, move |arguments, _| {
        let (doubles, places) = (arguments[0].as_primitive::<Float64Type>(), longs(&arguments[1])?);
        Ok(Arc::new(binary::<_, _, _, Float64Type>(doubles, &places, |double, places| {
            rounded(double, places, is_cut)
        })?))
    });
    call.convert(kernel.call(vec![call.cast(value, &DataType::Float64)?, places]), &ty)
}

fn rounded(double: f64, places: i64, is_cut: bool) -> f64 {
    if places == 0 || !double.is_finite() {
        return if is_cut { double.trunc() } else { double.round() };
    }
    if (1..=15).contains(&places) {
        let power = 10i64.pow(places as u32) as f64;
        let scaled = double * power;
        // Binary arithmetic is right unless the number is near the point at which the result changes.
        let distance = if is_cut { scaled - scaled.round() } else { scaled.fract().abs() - 0.5 };
        if scaled.abs() < 1e12 && distance.abs() > 1e-3 {
            return (if is_cut { scaled.trunc() } else { scaled.round() }) / power;
        } else if scaled.abs() < 1e15 && scaled.round() / power == double {
            return double;
        }
    }
    let mode = if is_cut { RoundingMode::Down } else { RoundingMode::HalfUp };
    let digits = format!("{double:e}").parse::<BigDecimal>().ok();
    digits.and_then(|it| it.with_scale_round(places.clamp(-400, 400), mode).to_string().parse().ok()).unwrap_or(double)
}

/// DataFusion's own function, but in doubles. It would work in floats or decimals, where those are given.
pub(super) fn of_doubles(mut call: Call) -> Result<Typed> {
    let arguments = doubles(&mut call)?;
    call.with(arguments)
}

pub(super) fn power(mut call: Call) -> Result<Typed> {
    Ok(of_two_doubles("double_power", |base, exponent| if exponent.is_nan() { f64::NAN } else { base.powf(exponent) })
        .call(doubles(&mut call)?))
}

pub(super) fn logarithm(mut call: Call) -> Result<Typed> {
    let arguments = doubles(&mut call)?;
    if arguments.len() == 1 {
        return call.scalar(log10(), arguments);
    }
    // So that the logarithm of 1000 is 3, and not just below.
    let logarithm = |base: f64, number: f64| if base == 2.0 { number.log2() } else { number.log10() / base.log10() };
    Ok(of_two_doubles("double_log", logarithm).call(arguments))
}

fn doubles(call: &mut Call) -> Result<Vec<Typed>> {
    std::mem::take(&mut call.arguments)
        .into_iter()
        .map(|argument| call.convert(argument, &DataType::Float64))
        .try_collect()
}

fn of_two_doubles(name: &str, function: fn(f64, f64) -> f64) -> Kernel {
    Kernel::new(name, DataType::Float64, move |arguments, _| {
        let [left, right] = [0, 1].map(|at| arguments[at].as_primitive::<Float64Type>());
        let results: Float64Array = binary(left, right, function)?;
        Ok(Arc::new(results))
    })
}

/// DataFusion shifts by the remainder of a long distance, and simplifies some of these as if no value were NULL.
pub(super) fn bitwise(mut call: Call) -> Result<Typed> {
    let Callee::Operator(operator) = call.callee else { return internal_err!("{} is no operator", call.name) };
    let [left, right] = call.take()?;
    let ty = binary_numeric_coercion(left.ty(), right.ty()).filter(DataType::is_integer).unwrap_or(DataType::Int64);
    let kernel = Kernel::new(format!("bits[{operator}]"), DataType::Int64, move |arguments, outcomes| {
        let (left, right) = (longs(&arguments[0])?, longs(&arguments[1])?);
        Ok(Arc::new(each_row::<_, Int64Array>(arguments, outcomes, |row| {
            let (a, b) = (left.value(row), right.value(row));
            let distance = || u32::try_from(b).ok().filter(|distance| *distance < i64::BITS);
            let result = match operator {
                Operator::BitwiseAnd => Some(a & b),
                Operator::BitwiseOr => Some(a | b),
                Operator::BitwiseXor => Some(a ^ b),
                Operator::BitwiseShiftRight => distance().map(|distance| a >> distance),
                _ => distance().map(|distance| a << distance).filter(|shifted| shifted >> b == a),
            };
            result.map(Some).ok_or_else(|| format!("{a} {operator} {b} overflows BIGINT"))
        })))
    });
    call.cast(kernel.call(vec![left, right]), &ty)
}
