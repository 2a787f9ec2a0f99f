//! Times beyond the years 1677 to 2262. DataFusion takes every time through nanoseconds, where those overflow.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, binary_expr, cast};

pub(super) fn is_nanoseconds(ty: &DataType) -> bool {
    matches!(ty, DataType::Timestamp(TimeUnit::Nanosecond, _))
}

/// Whether the type holds days or times, but no nanoseconds.
pub(super) fn is_coarse(ty: &DataType) -> bool {
    matches!(ty, DataType::Timestamp(..) | DataType::Date32) && !is_nanoseconds(ty)
}

/// The same time without the way through nanoseconds, if it has none to lose.
#[recursive::recursive]
pub(super) fn without_nanoseconds(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let ty = expr.get_type(schema).ok()?;
    let DataType::Timestamp(TimeUnit::Nanosecond, zone) = ty else {
        let is_time_text = expr.as_literal().and_then(|value| value.try_as_str()?).is_some_and(|text| !is_finer(text));
        return (is_coarse(&ty) || ty.is_null() || is_time_text).then(|| expr.clone());
    };
    let in_microseconds = |expr: Expr| cast(expr, DataType::Timestamp(TimeUnit::Microsecond, zone));
    match expr {
        Expr::Alias(alias) => without_nanoseconds(&alias.expr, schema),
        Expr::Cast(Cast { expr, .. }) => Some(in_microseconds(without_nanoseconds(expr, schema)?)),
        Expr::Literal(value, _) if value.is_null() => Some(in_microseconds(expr.clone())),
        Expr::ScalarFunction(function) if function.name() == "now" => Some(in_microseconds(expr.clone())),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right })
            if let Some(ScalarValue::IntervalMonthDayNano(Some(interval))) = right.as_literal()
                && interval.nanoseconds % 1000 == 0 =>
        {
            Some(binary_expr(in_microseconds(without_nanoseconds(left, schema)?), *op, *right.clone()))
        }
        _ => None,
    }
}

/// Whether the text has a part of a microsecond.
fn is_finer(text: &str) -> bool {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0')
}
