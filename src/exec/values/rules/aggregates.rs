//! Calls of aggregate and window functions. A rule may compute with their results, so a node that has them can get a
//! projection above it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, Window, ident};
use itertools::Itertools;

use super::Rules;
use crate::exec::values::functions;
use crate::exec::values::typed::Typed;

impl Rules<'_> {
    pub(super) fn aggregate(&self, mut call: Expr) -> Result<Typed> {
        let rules = self.for_operand();
        let mut no_keys = vec![];
        let (arguments, filter, order, keys) = match &mut call {
            Expr::AggregateFunction(call) => {
                (&mut call.params.args, &mut call.params.filter, &mut call.params.order_by, &mut no_keys)
            }
            Expr::WindowFunction(call) => {
                let parts = &mut call.params;
                (&mut parts.args, &mut parts.filter, &mut parts.order_by, &mut parts.partition_by)
            }
            _ => return self.resolve(call),
        };
        let ordered = order.iter_mut().map(|Sort { expr, .. }| expr);
        for part in keys.iter_mut().chain(ordered).chain(filter.as_deref_mut()) {
            *part = rules.resolve(std::mem::take(part))?.into_expr();
        }
        let arguments = std::mem::take(arguments).into_iter().map(|argument| rules.resolve(argument)).try_collect()?;
        functions::aggregate(&rules, &call, arguments)
    }
}

/// The node, once all that is no call of an aggregate or window function has moved to a projection above it.
pub(super) fn with_calls_alone(node: LogicalPlan) -> Result<LogicalPlan> {
    let results = match &node {
        LogicalPlan::Aggregate(node) => &node.aggr_expr,
        LogicalPlan::Window(node) => &node.window_expr,
        _ => return node.recompute_schema(),
    };
    let is_bare = |result: &Expr| is_call(if let Expr::Alias(alias) = result { &alias.expr } else { result });
    if results.iter().all(is_bare) {
        return node.recompute_schema();
    }
    let mut columns = node.schema().columns().into_iter().map(Expr::Column).collect_vec();
    let first = columns.len() - results.len();
    let mut calls = vec![];
    for (result, column) in results.iter().zip(&mut columns[first..]) {
        if is_bare(result) {
            calls.push(result.clone());
            continue;
        }
        let (name, mut part) = (result.qualified_name().1, 0);
        let above = result.clone().transform_down(|expr| {
            if !is_call(&expr) {
                return Ok(Transformed::no(expr));
            }
            part += 1;
            calls.push(expr.alias(format!("{name} {part}")));
            Ok(Transformed::new(ident(format!("{name} {part}")), true, TreeNodeRecursion::Jump))
        });
        *column = above?.data;
    }
    let node = match node {
        LogicalPlan::Aggregate(node) => LogicalPlan::Aggregate(Aggregate::try_new(node.input, node.group_expr, calls)?),
        LogicalPlan::Window(node) => LogicalPlan::Window(Window::try_new(calls, node.input)?),
        other => other,
    };
    Projection::try_new(columns, Arc::new(node)).map(LogicalPlan::Projection)
}

fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_))
}
