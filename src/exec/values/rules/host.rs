//! What is left of the rules for statements that a host plans itself, with its own literals and functions.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use super::Rules;
use crate::evolve::model::{Column, Type};
use crate::exec::values::cast::{DOUBLE_DIGITS, shortest_digits};
use crate::exec::values::family::Family;
use crate::exec::values::kernel::Kernel;
use crate::exec::values::refuse;

impl Rules<'_> {
    /// As [`Self::inserted`], but DataFusion's parser has made a double of each number with a point.
    pub fn inserted_by_host(&self, rows: LogicalPlan, columns: &[Column]) -> Result<LogicalPlan> {
        let count = |plan: &LogicalPlan| -> Result<usize> {
            let mut found = 0;
            let mut look = |part: &Expr| {
                if let Expr::Literal(ScalarValue::Float64(Some(double)), _) = part {
                    let digits = shortest_digits(*double, &mut String::new()).map_or(0, |it| it.significant_digits());
                    found += usize::from(digits > DOUBLE_DIGITS);
                }
                Ok(TreeNodeRecursion::Continue)
            };
            plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut look)))?;
            Ok(found)
        };
        let long_numbers = count(&rows)?;
        let rows = self.inserted(rows, columns)?;
        let has_decimal = columns.iter().flat_map(Column::walk).any(|field| matches!(field.ty, Type::Decimal { .. }));
        // One that is a double no longer may have been taken at its digits.
        if has_decimal && count(&rows)? < long_numbers {
            refuse!(
                "A number has more than {DOUBLE_DIGITS} digits, which DataFusion's parser rounds. Put it in quotes."
            );
        }
        Ok(rows)
    }

    /// Makes a query find the decimals and far times that its constants spell. It gets no function of ours.
    pub fn host_query(&self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let schema = merge_schema(&node.inputs());
        let rules = Rules { schema: &schema, is_condition: true, ..*self };
        let is_at_risk = |part: &Expr| {
            let family = |operand: &Expr| operand.get_type(&schema).map(|ty| Family::of(&ty));
            let is_exact =
                |operand: &Expr| matches!(family(operand), Ok(Family::Decimal | Family::Date | Family::Timestamp));
            match part {
                Expr::BinaryExpr(test) => test.op.negate().is_some() && (is_exact(&test.left) || is_exact(&test.right)),
                Expr::Between(test) => is_exact(&test.expr),
                Expr::InList(test) => is_exact(&test.expr),
                Expr::Cast(cast) => cast.field.data_type().is_decimal() && cast.expr.as_literal().is_some(),
                _ => false,
            }
        };
        let is_foreign = |part: &Expr| Ok(Kernel::of(part).is_some() || matches!(part, Expr::Placeholder(_)));
        let exact = |part: Expr| {
            let resolved = is_at_risk(&part).then(|| rules.resolve(part.clone()).ok()).flatten();
            Ok(match resolved.map(|resolved| resolved.into_expr()) {
                Some(exact) if !exact.exists(is_foreign)? => Transformed::new(exact, true, TreeNodeRecursion::Jump),
                _ => Transformed::no(part),
            })
        };
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            // To save a name is to print the expression.
            if matches!(expr, Expr::GroupingSet(_)) || !expr.exists(|part| Ok(is_at_risk(part)))? {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            Ok(expr.transform_down(&exact)?.update_data(|expr| name.restore(expr)))
        })
    }
}
