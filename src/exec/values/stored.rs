//! What holds for an expression whose result goes into a table, but not for a mere query.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::expressions::{mend_expr, mend_node};
use super::overflow::{self, widen_sums};
use super::{stored_casts, stored_times};
use crate::error::Error;
use crate::evolve::model::quote;

/// The functions whose later arguments are patterns of dates and times.
const WITH_PATTERNS: &[&str] = &["to_char", "to_date", "to_time", "to_unixtime"];
/// What `to_char` takes for a duration.
const STYLES: &[&str] = &["pretty", "ISO8601"];

/// The plan, whose types must be coerced, with checked arithmetic and exact casts.
pub(crate) fn checked_plan(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up_with_subqueries(|node| {
        node.apply_expressions(|expr| expr.apply(refuse_foreign_pattern))?;
        let is_condition = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_) | LogicalPlan::TableScan(_));
        mend_node(node, if is_condition { checked_condition } else { checked })?.transform_data(widen_sums)
    })
}

/// The same for one expression.
pub(crate) fn checked_expr(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    expr.apply(refuse_foreign_pattern)?;
    mend_expr(expr, schema, checked)
}

fn checked(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    overflow::checked(expr, schema)
        .or_else(|| stored_casts::exact(expr, schema))
        .or_else(|| stored_times::exact(expr, schema))
}

/// A `CAST` in a condition stays, since DataFusion also evaluates it for rows that another condition leaves out.
fn checked_condition(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    if matches!(expr, Expr::Cast(_)) { None } else { checked(expr, schema) }
}

/// Given Spark's or PostgreSQL's `yyyy-MM-dd`, DataFusion's `to_char` returns that very text for every row.
fn refuse_foreign_pattern(expr: &Expr) -> Result<TreeNodeRecursion> {
    if let Expr::ScalarFunction(call) = expr
        && (WITH_PATTERNS.contains(&call.name()) || call.name().starts_with("to_timestamp"))
        && let [_, pattern] = &call.args[..]
        && let Some(pattern) = text(pattern).filter(|text| !text.contains('%') && !STYLES.contains(text))
    {
        let pattern = quote(pattern);
        let message = format!("The pattern {pattern} has no %. Write it as for strftime, like '%Y-%m-%d %H:%M:%S'.");
        return Err(Error::Invalid(message).into());
    }
    Ok(TreeNodeRecursion::Continue)
}

fn text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Cast(cast) => text(&cast.expr),
        _ => expr.as_literal()?.try_as_str()?,
    }
}
