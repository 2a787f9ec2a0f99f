//! Refuses to store a number that has lost digits on its way through a double.

use bigdecimal::BigDecimal;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result as DataFusionResult, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::decimals::{DOUBLE_DIGITS, digits, long_literal, number};
use super::expressions::{mend_expr, mend_node};
use super::mended;
use crate::error::{Result, invalid};
use crate::evolve::model::{Column, Name, Type};

/// How many literals DataFusion's parser may have rounded. A session leaves none in an `INSERT`, but the context's own
/// `sql()` does.
pub(crate) fn count_rounded(plan: &LogicalPlan) -> Result<usize> {
    let is_double = |expr: &Expr| matches!(expr, Expr::Literal(ScalarValue::Float64(_), _));
    count(plan, |expr| is_double(expr) && number(expr).is_some_and(|number| number.digits() > DOUBLE_DIGITS))
}

/// Whether a literal in the plan has more digits than a double is sure to keep.
pub(crate) fn has_any(plan: &LogicalPlan) -> Result<bool> {
    Ok(count(plan, |expr| long_literal(expr).is_some())? > 0)
}

/// Checks a query that gives doubles to `columns`.
pub(crate) fn check_query(plan: &LogicalPlan, columns: &[&Column]) -> Result<()> {
    let plan = plan.clone().transform_down_with_subqueries(|node| mend_node(node, mended))?.data;
    columns.iter().try_for_each(|column| refuse_if(count(&plan, |expr| loses_digits(expr, column))? > 0, column))
}

/// Checks one cell of `VALUES`.
pub(crate) fn check_cell(cell: &Expr, column: &Column) -> Result<()> {
    let is_at_risk = |cell: &Expr| cell.exists(|part| Ok(loses_digits(part, column)));
    refuse_if(is_at_risk(cell)? && is_at_risk(&mend_expr(cell.clone(), &DFSchema::empty(), mended)?)?, column)
}

fn refuse_if(is_rounded: bool, column: &Column) -> Result<()> {
    if is_rounded {
        invalid!(
            "A number with more than {DOUBLE_DIGITS} digits may reach {} as a double, and be rounded. \
             Write CAST(.. AS DECIMAL(p, s)) around it, or shorten it.",
            Name::exact(&column.name)
        );
    }
    Ok(())
}

/// Whether this is a literal of which a double loses digits that the column would keep.
fn loses_digits(expr: &Expr, column: &Column) -> bool {
    let Some((text, number)) = long_literal(expr).zip(number(expr)) else { return false };
    let through_double = || text.parse::<f64>().ok()?.to_string().parse::<BigDecimal>().ok();
    let (whole, fraction) = digits(&number);
    let kept = |field: &Column| match field.ty {
        Type::Decimal { scale, .. } => whole + fraction.min(scale.into()),
        Type::Long => whole,
        Type::String => whole + fraction,
        _ => 0,
    };
    // In a struct, the number may be meant for a double beside those fields.
    let has_double = column.walk().any(|field| matches!(field.ty, Type::Float | Type::Double));
    !has_double && column.walk().any(|field| kept(field) > DOUBLE_DIGITS as i64) && through_double() != Some(number)
}

fn count(plan: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> Result<usize> {
    let mut found = 0;
    let mut step_stats = |part: &Expr| -> DataFusionResult<_> {
        found += usize::from(test(part));
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut step_stats)))?;
    Ok(found)
}
