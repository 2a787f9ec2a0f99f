//! Keeping DataFusion from cutting or narrowing a value without a word.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Case, Cast, Expr, ExprSchemable, TryCast, lit};

use super::numbers::{keep_floats, rounded_exactly, with_long_quotient, without_exponent};
use crate::evolve::model::{Column, Type};

/// Adapts an expression, whose types are not yet coerced, to the `field` that gets its values.
pub(super) fn for_field(expr: Expr, schema: &DFSchema, field: &Column) -> Result<Expr> {
    let has_nanoseconds = field.walk().any(|field| matches!(field.ty, Type::TimestampNs | Type::TimestamptzNs));
    let adapt = |mut expr: Expr| {
        keep_floats(&mut expr, schema, field);
        let adapted = without_exponent(&expr)
            .or_else(|| with_long_quotient(&expr, schema, field))
            .or_else(|| rounded_exactly(&expr, schema))
            .or_else(|| parsed_without_zone(&expr, schema))
            .or_else(|| if has_nanoseconds { None } else { in_microseconds(&expr) });
        Ok(Transformed::yes(adapted.unwrap_or(expr)))
    };
    expr.transform_up(adapt).data()
}

/// Turns a cast to nanoseconds into one to microseconds. Nanoseconds, which DataFusion means by TIMESTAMP, end in the
/// year 2262.
fn in_microseconds(expr: &Expr) -> Option<Expr> {
    let coarser = |ty: &DataType| match ty {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        _ => None,
    };
    match expr {
        Expr::Cast(old) => coarser(old.field.data_type()).map(|ty| Expr::Cast(Cast::new(old.expr.clone(), ty))),
        Expr::TryCast(old) => {
            coarser(old.field.data_type()).map(|ty| Expr::TryCast(TryCast::new(old.expr.clone(), ty)))
        }
        _ => None,
    }
}

/// Makes `to_timestamp` of text ignore the time zone. With one set, it promises a type with that zone, and gives one
/// without.
fn parsed_without_zone(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let parses = call.name().starts_with("to_timestamp") && call.args.first()?.get_type(schema).ok()?.is_string();
    if !parses {
        return None;
    }
    let zoneless = call.func.inner().with_updated_config(&ConfigOptions::default())?;
    Some(zoneless.call(call.args.clone()))
}

/// Keeps each `CASE` lazy. DataFusion turns a `CASE` of booleans into `AND` and `OR`, which evaluate a branch for rows
/// that do not take it. It leaves `CASE true WHEN ..` alone.
pub(super) fn with_lazy_cases(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let guard = |expr: Expr| {
        let is_boolean = matches!(expr, Expr::Case(_)) && expr.get_type(schema)? == DataType::Boolean;
        Ok(match expr {
            Expr::Case(case @ Case { expr: None, .. }) if is_boolean => {
                Transformed::yes(Expr::Case(Case { expr: Some(lit(true).into()), ..case }))
            }
            other => Transformed::no(other),
        })
    };
    expr.transform_up(guard).data()
}
