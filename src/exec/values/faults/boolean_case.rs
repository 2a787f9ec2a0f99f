//! DataFusion turns a `CASE` of booleans into `AND` and `OR`, which evaluate a branch for rows that do not take it.
//! It leaves `CASE true WHEN ..` alone.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Case, Expr, lit};

use crate::exec::values::typed::Typed;

pub(in crate::exec::values) fn kept_lazy(case: Typed) -> Typed {
    // With no call in it, nothing can fail.
    if *case.ty() != DataType::Boolean || case.depth() <= 1 {
        return case;
    }
    case.map(DataType::Boolean, |expr| match expr {
        Expr::Case(case) => Expr::Case(Case { expr: Some(lit(true).into()), ..case }),
        other => other,
    })
}

/// Whether the `CASE` compares a value with each `WHEN`, and does not just test them.
pub(in crate::exec::values) fn has_operand(case: &Case) -> bool {
    case.expr.as_deref().is_some_and(|operand| *operand != lit(true))
}

#[test]
fn datafusion_still_has_the_fault() {
    let query = "CREATE TABLE t AS VALUES ('7'), ('x'); \
                 SELECT CASE WHEN column1 <> 'x' THEN CAST(column1 AS INT) > 0 ELSE false END FROM t";
    assert!(super::by_datafusion(query).contains("Cannot cast string 'x'"));
}
