//! Replacing parts of expressions, without changing the names of a plan's columns.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Gives an expression of the same type, if the given one needs one in its place.
type Mend = fn(&Expr, &DFSchema) -> Option<Expr>;

pub(crate) fn mend_node(node: LogicalPlan, mend: Mend) -> Result<Transformed<LogicalPlan>> {
    let schema = match &node {
        LogicalPlan::TableScan(scan) if !scan.filters.is_empty() => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())?
        }
        _ => merge_schema(&node.inputs()),
    };
    let names = NamePreserver::new(&node);
    let mend_named = |expr: Expr| {
        // To save a name is to print the expression.
        if !expr.exists(|part| Ok(mend(part, &schema).is_some()))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(mend_expr(expr, &schema, mend)?)))
    };
    node.map_expressions(|expr| match expr {
        // Each key of a `ROLLUP` is a column.
        Expr::GroupingSet(_) => expr.map_children(&mend_named),
        _ => mend_named(expr),
    })
}

pub(crate) fn mend_expr(expr: Expr, schema: &DFSchema, mend: Mend) -> Result<Expr> {
    Ok(expr.transform_down(|part| Ok(mend(&part, schema).map_or(Transformed::no(part), Transformed::yes)))?.data)
}
