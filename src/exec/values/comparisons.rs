//! Compares decimals and times in a type that holds all the operands.

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast};

use super::decimals::{DOUBLE_DIGITS, as_decimal, digits, is_double_literal, number, type_digits};
use super::timestamps::{is_nanoseconds, without_nanoseconds};

pub(super) fn exact(comparison: &Expr, schema: &DFSchema) -> Option<Expr> {
    use Operator::*;
    match comparison {
        Expr::Case(case) => {
            let whens = case.when_then_expr.iter().map(|(when, _)| &**when);
            let new = exact_operands(&[case.expr.as_deref()?].into_iter().chain(whens).collect::<Vec<_>>(), schema)?;
            let mut case = case.clone();
            let operands = case.expr.iter_mut().chain(case.when_then_expr.iter_mut().map(|(when, _)| when));
            operands.zip(new).for_each(|(old, new)| **old = new);
            Some(Expr::Case(case))
        }
        Expr::Between(_)
        | Expr::InList(_)
        | Expr::BinaryExpr(BinaryExpr {
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
            ..
        }) => {
            let mut operands = vec![];
            _ = comparison.apply_children(|operand| {
                operands.push(operand);
                Ok(TreeNodeRecursion::Continue)
            });
            let mut new = exact_operands(&operands, schema)?.into_iter();
            Some(comparison.clone().map_children(|old| Ok(Transformed::yes(new.next().unwrap_or(old)))).ok()?.data)
        }
        _ => None,
    }
}

fn exact_operands(operands: &[&Expr], schema: &DFSchema) -> Option<Vec<Expr>> {
    let types: Vec<_> = operands.iter().map(|operand| operand.get_type(schema).ok()).collect::<Option<_>>()?;
    match types.iter().any(is_nanoseconds) {
        true => operands.iter().map(|operand| without_nanoseconds(operand, schema)).collect(),
        // DataFusion would round a number in quotes to the decimal's scale.
        false if types.iter().any(DataType::is_decimal) && operands.iter().any(|it| unquoted(it).is_some()) => {
            let numbers: Vec<_> = operands.iter().map(|it| unquoted(it).unwrap_or_else(|| (*it).clone())).collect();
            exact_operands(&numbers.iter().collect::<Vec<_>>(), schema)
        }
        false => as_decimals(operands, &types, schema),
    }
}

/// The number that a string literal spells.
fn unquoted(operand: &Expr) -> Option<Expr> {
    operand.as_literal()?.try_as_str()??;
    Some(cast(operand.clone(), DataType::Float64)).filter(|double| number(double).is_some())
}

/// Whether it is a literal with a point, of which a double cannot tell the neighbouring integers.
fn is_huge_double(operand: &Expr) -> bool {
    is_double_literal(operand) && number(operand).is_some_and(|number| digits(&number).0 > DOUBLE_DIGITS as i64)
}

fn as_decimals(operands: &[&Expr], types: &[DataType], schema: &DFSchema) -> Option<Vec<Expr>> {
    let has = |test: &dyn Fn(&Expr) -> bool| {
        operands.iter().any(|operand| operand.exists(|part| Ok(test(part))).unwrap_or(false))
    };
    let is_decimal_value =
        |part: &Expr| !matches!(part, Expr::BinaryExpr(_)) && part.get_type(schema).is_ok_and(|ty| ty.is_decimal());
    let has_number = operands.iter().any(|operand| number(operand).is_some())
        || (types.contains(&DataType::Float64) && has(&is_double_literal));
    let has_long = types.contains(&DataType::Int64) && operands.iter().any(|operand| is_huge_double(operand));
    if !has_number || !(has_long || types.iter().any(DataType::is_decimal) || has(&is_decimal_value)) {
        return None;
    }
    // A decimal that is wide enough for the literals stays as it is, so that it can prune files.
    let exact = |(operand, ty): (&&Expr, &DataType)| {
        let exact = if ty.is_decimal() { (*operand).clone() } else { as_decimal(operand, schema)? };
        let needed = number(operand).map(|number| digits(&number));
        Some((needed.or_else(|| type_digits(&exact.get_type(schema).ok()?))?, exact))
    };
    let exact: Vec<_> = operands.iter().zip(types).map(exact).collect::<Option<_>>()?;
    let (whole, fraction) = exact.iter().fold((0, 0), |most, (own, _)| (own.0.max(most.0), own.1.max(most.1)));
    let precision = (whole + fraction).clamp(1, DECIMAL256_MAX_PRECISION.into()) as u8;
    let common = if precision <= DECIMAL128_MAX_PRECISION { DataType::Decimal128 } else { DataType::Decimal256 };
    let common = common(precision, fraction as i8);
    let typed =
        |((_, exact), ty): ((_, Expr), &DataType)| if *ty == common { exact } else { cast(exact, common.clone()) };
    Some(exact.into_iter().zip(types).map(typed).collect())
}
