//! Refusing a `USING` whose result would be a guess at what was meant.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, Operator, TryCast};

const PASS_ON_FRACTIONS: &[&str] = &["abs", "coalesce", "greatest", "least", "nullif", "nvl", "round"];

/// Refuses an expression whose meaning is ambiguous. `using` is not yet coerced, and its result will be cast to `to`.
pub(super) fn refuse(using: &Expr, schema: &DFSchema, to: &DataType) -> Result<()> {
    check_written(using, schema)?;
    check_units(&using.get_type(schema)?, to)?;
    check_quotient(using, schema, to)
}

fn check_units(from: &DataType, to: &DataType) -> Result<()> {
    if from.is_numeric() && to.is_temporal() {
        return plan_err!(
            "a number could be seconds, days or another unit. Use a function such as to_timestamp_seconds, or for a date like 20240131 cast it to STRING first"
        );
    }
    let given = children(from);
    let wanted = children(to);
    given.iter().enumerate().try_for_each(|(at, given)| {
        let by_name = wanted.iter().find(|it| it.name().eq_ignore_ascii_case(given.name()));
        by_name.or(wanted.get(at)).map_or(Ok(()), |wanted| check_units(given.data_type(), wanted.data_type()))
    })
}

fn children(ty: &DataType) -> &[FieldRef] {
    match ty {
        DataType::Struct(fields) => fields,
        DataType::List(inner) | DataType::Map(inner, _) => std::slice::from_ref(inner),
        _ => &[],
    }
}

/// Refuses `cents / 100` on its way to a field with a fraction, which would get none.
#[recursive::recursive]
fn check_quotient(using: &Expr, schema: &DFSchema, to: &DataType) -> Result<()> {
    let check = |part: &Expr| check_quotient(part, schema, to);
    match using {
        _ if !(to.is_floating() || matches!(to, DataType::Decimal128(_, 1..))) => Ok(()),
        Expr::BinaryExpr(it) if it.op == Operator::Divide && using.get_type(schema)?.is_integer() => plan_err!(
            "dividing two integers cuts off the fraction. Write the divisor with a point, as in 100.0, or if you mean it cast the quotient to BIGINT"
        ),
        Expr::BinaryExpr(it) if it.op.is_numerical_operators() => check(&it.left).and_then(|()| check(&it.right)),
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            check_quotient(expr, schema, field.data_type())
        }
        Expr::Negative(value) => check(value),
        Expr::Case(case) => {
            case.when_then_expr.iter().map(|(_, then)| &**then).chain(case.else_expr.as_deref()).try_for_each(check)
        }
        Expr::ScalarFunction(call) if PASS_ON_FRACTIONS.contains(&call.name()) => call.args.iter().try_for_each(check),
        _ => Ok(()),
    }
}

fn check_written(using: &Expr, schema: &DFSchema) -> Result<()> {
    let check_part = |part: &Expr| {
        if let Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) = part
            && let Ok(from) = expr.get_type(schema)
        {
            check_units(&from, field.data_type())?;
        }
        Ok(TreeNodeRecursion::Continue)
    };
    using.apply(check_part).map(drop)
}
