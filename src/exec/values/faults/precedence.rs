//! The parser binds `||` as tightly as `*`, and `->>` more loosely than `=`. In PostgreSQL and DuckDB, `a || b + 1` adds
//! first, and `doc ->> 'k' = 'v'` picks first.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Value};

/// Regroups an operation whose operands have been regrouped already. Parentheses are nodes, so they hold.
#[recursive::recursive]
pub(in crate::exec::values) fn regroup(expr: &mut Expr) {
    let Expr::BinaryOp { left, op, right } = expr else { return };
    if !is_pick(op) && !is_arithmetic(op) {
        return;
    }
    let op = op.clone();
    if let Some(first) = first_operand(right, &op) {
        *first = regrouped(take(left), op, take(first));
        *expr = take(right);
    } else if let Expr::BinaryOp { op: inner, right: last, .. } = &mut **left
        && is_looser(inner, &op)
    {
        **last = regrouped(take(last), op, take(right));
        *expr = take(left);
    }
}

fn regrouped(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    let mut expr = Expr::BinaryOp { left: left.into(), op, right: right.into() };
    regroup(&mut expr);
    expr
}

/// The first operand of `expr`, if `op` should have taken that instead of the whole.
fn first_operand<'a>(expr: &'a mut Expr, op: &BinaryOperator) -> Option<&'a mut Expr> {
    use Expr::*;
    match expr {
        BinaryOp { left, op: inner, .. } if is_looser(inner, op) => Some(left),
        IsNull(first) | IsNotNull(first) | IsDistinctFrom(first, _) | IsNotDistinctFrom(first, _) if is_pick(op) => {
            Some(first)
        }
        InList { expr, .. }
        | InSubquery { expr, .. }
        | Between { expr, .. }
        | Like { expr, .. }
        | ILike { expr, .. }
            if is_pick(op) =>
        {
            Some(expr)
        }
        _ => None,
    }
}

fn is_looser(inner: &BinaryOperator, op: &BinaryOperator) -> bool {
    use BinaryOperator::*;
    *inner == StringConcat || (is_pick(op) && matches!(inner, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship))
}

fn is_pick(op: &BinaryOperator) -> bool {
    matches!(op, BinaryOperator::Arrow | BinaryOperator::LongArrow)
}

fn is_arithmetic(op: &BinaryOperator) -> bool {
    use BinaryOperator::*;
    matches!(op, Plus | Minus | Multiply | Divide | Modulo)
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

#[test]
fn datafusion_still_has_the_fault() {
    use datafusion::sql::sqlparser::{dialect::GenericDialect, parser::Parser};
    for (sql, last) in [("a || b + 1", BinaryOperator::Plus), ("doc ->> 'k' = 'v'", BinaryOperator::LongArrow)] {
        let parsed = Parser::new(&GenericDialect).try_with_sql(sql).unwrap().parse_expr().unwrap();
        assert!(matches!(parsed, Expr::BinaryOp { op, .. } if op == last), "{sql}");
    }
}
