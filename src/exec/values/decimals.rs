//! Numbers as they were written. DataFusion reads `1.1` as a double, and makes 1.100000000000000128 of that.

use bigdecimal::BigDecimal;
use datafusion::arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, i256};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, binary_expr, cast, lit};

/// A double gives back any number of this many digits.
pub(crate) const DOUBLE_DIGITS: u64 = 15;
const MOST_DIGITS: i64 = DECIMAL256_MAX_PRECISION as i64;

/// The number without trailing zeros, if a decimal can hold it.
fn parse(text: &str) -> Option<BigDecimal> {
    let number = Some(text).filter(|text| text.len() < 1_000)?.parse::<BigDecimal>().ok()?;
    let number = Some(number).filter(|number| (-1_000..1_000).contains(&number.fractional_digit_count()))?.normalized();
    let (whole, fraction) = digits(&number);
    (whole + fraction <= MOST_DIGITS).then_some(number)
}

pub(crate) fn significant_digits(text: &str) -> Option<u64> {
    Some(parse(text)?.digits())
}

/// How many digits stand before and after the point.
pub(crate) fn digits(number: &BigDecimal) -> (i64, i64) {
    let scale = number.fractional_digit_count();
    ((number.digits() as i64 - scale).max(0), scale.max(0))
}

/// The same for a type, if it is exact.
pub(crate) fn type_digits(ty: &DataType) -> Option<(i64, i64)> {
    use DataType::*;
    match *ty {
        Decimal32(all, scale) | Decimal64(all, scale) | Decimal128(all, scale) | Decimal256(all, scale) => {
            Some((i64::from(all) - i64::from(scale), scale.max(0).into()))
        }
        Null => Some((1, 0)),
        _ => ty.is_integer().then_some((20, 0)),
    }
}

/// Whether this is a literal with a point. A session passes on a long one as `DOUBLE '..'`, which keeps its digits.
pub(crate) fn is_double_literal(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(ScalarValue::Float64(Some(_)), _)) || long_literal(expr).is_some()
}

pub(crate) fn long_literal(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Cast(Cast { expr, field }) if *field.data_type() == DataType::Float64 => {
            expr.as_literal()?.try_as_str()?
        }
        _ => None,
    }
}

/// The value of a literal number. A double stands for the shortest digits that give it.
pub(crate) fn number(expr: &Expr) -> Option<BigDecimal> {
    match expr {
        Expr::Literal(ScalarValue::Float64(Some(value)), _) => parse(&value.to_string()),
        Expr::Literal(value, _) if value.data_type().is_integer() => parse(&value.to_string()),
        _ => parse(long_literal(expr)?),
    }
}

/// The expression in decimal arithmetic, if it only adds, subtracts and multiplies literals, integers and decimals.
#[recursive::recursive]
pub(crate) fn as_decimal(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    use Operator::{Minus, Multiply, Plus};
    if let Some(number) = number(expr) {
        let (whole, fraction) = digits(&number);
        let unscaled = i256::from_string(&number.with_scale(fraction).into_bigint_and_exponent().0.to_string())?;
        return Some(lit(ScalarValue::Decimal256(Some(unscaled), (whole + fraction).max(1) as u8, fraction as i8)));
    }
    match expr {
        Expr::Alias(alias) => as_decimal(&alias.expr, schema),
        Expr::Literal(value, _) if value.is_null() => Some(lit(ScalarValue::Decimal256(None, 1, 0))),
        Expr::Negative(inner) => Some(Expr::Negative(as_decimal(inner, schema)?.into())),
        Expr::Cast(Cast { expr, field }) if *field.data_type() == DataType::Float64 => as_decimal(expr, schema),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Plus | Minus | Multiply), right }) => {
            Some(binary_expr(as_decimal(left, schema)?, *op, as_decimal(right, schema)?))
        }
        _ => {
            let (whole, fraction) = type_digits(&expr.get_type(schema).ok()?)?;
            Some(cast(expr.clone(), DataType::Decimal256((whole + fraction).try_into().ok()?, fraction as i8)))
        }
    }
}
