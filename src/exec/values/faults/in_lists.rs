//! Keeps DataFusion from merging two `IN` lists of one value, as in `x IN (1, 2) AND x IN (3, 4)`.
//!
//! It compares their items as text, though they may be columns or NULL, and forgets that `x` may be NULL.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, LogicalPlan, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, binary_expr,
};

/// The optimizer can bring two lists together at any time, so each of its passes starts with this.
pub(crate) fn keep_apart(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let apart = |expr: Expr| {
        // To save a name is to print the expression.
        if !expr.exists(|part| Ok(kept_apart(part).is_some()))? {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        let expr = expr.transform_down(|part| Ok(kept_apart(&part).map_or(Transformed::no(part), Transformed::yes)))?;
        Ok(expr.update_data(|expr| name.restore(expr)))
    };
    node.map_expressions(|expr| match expr {
        // Each key of a `ROLLUP` is a column.
        Expr::GroupingSet(_) => expr.map_children(&apart),
        _ => apart(expr),
    })
}

fn kept_apart(expr: &Expr) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) = expr else {
        return None;
    };
    let (value, is_negated) = list(right)?;
    // `x IN (..) OR x IN (..)` and `x NOT IN (..) AND x NOT IN (..)` become one longer list, which is right.
    let is_union = |other_is_negated: bool| [is_negated, other_is_negated] == [*op == Operator::And; 2];
    list(left).filter(|(other, is_negated)| *other == value && !is_union(*is_negated))?;
    let opaque = ScalarUDF::from(Opaque(Signature::any(1, Volatility::Immutable)));
    Some(binary_expr(*left.clone(), *op, opaque.call(vec![*right.clone()])))
}

/// The value that is looked for, and whether the test is negated, if this is or will become a list.
#[recursive::recursive]
fn list(expr: &Expr) -> Option<(&Expr, bool)> {
    match expr {
        Expr::InList(list) => Some((&list.expr, list.negated)),
        Expr::Not(inner) => list(inner).map(|(value, is_negated)| (value, !is_negated)),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Or | Operator::And), right }) => {
            let last = item(right).filter(|(_, is_negated)| *is_negated == (*op == Operator::And))?;
            (item(left) == Some(last)).then_some(last)
        }
        _ => None,
    }
}

fn item(expr: &Expr) -> Option<(&Expr, bool)> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), right }) => {
            Some((if left.any_column_refs() { left } else { right }, *op == Operator::NotEq))
        }
        _ => list(expr),
    }
}

/// Gives back its argument, which the optimizer cannot know.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Opaque(Signature);

impl ScalarUDFImpl for Opaque {
    fn name(&self) -> &str {
        "unmerged"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(call.arg_fields[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}

#[test]
fn datafusion_still_has_the_fault() {
    let query = "CREATE TABLE t (x BIGINT, y BIGINT) AS VALUES (1, 1); SELECT x IN (y, 5) AND x IN (1, 6) FROM t";
    assert_eq!(super::by_datafusion(query), "false");
}
