//! Numbers in a `USING`, where a literal with a point is a decimal. Each function adapts one uncoerced expression.

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, FieldRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, cast};

use crate::evolve::model::{Column, Type};

/// The digits after the point that Arrow gives a quotient beyond those of its dividend.
const QUOTIENT_DIGITS: i8 = 4;

/// Casts a literal with an exponent to a type with no negative scale. `1e3` is a decimal of the scale -3, on which
/// Arrow panics.
pub(super) fn without_exponent(expr: &Expr) -> Option<Expr> {
    let (&ScalarValue::Decimal128(_, digits, scale @ ..0) | &ScalarValue::Decimal256(_, digits, scale @ ..0)) =
        expr.as_literal()?
    else {
        return None;
    };
    let digits = digits.checked_add(scale.unsigned_abs()).filter(|digits| *digits <= DECIMAL128_MAX_PRECISION);
    Some(cast(expr.clone(), digits.map_or(DataType::Float64, |digits| DataType::Decimal128(digits, 0))))
}

/// A quotient with the digits that `field` holds. Arrow cuts it off after four more than the dividend has.
pub(super) fn with_long_quotient(expr: &Expr, schema: &DFSchema, field: &Column) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) = expr else { return None };
    let scales = field.walk().map(|field| match field.ty {
        // Digits to spare, so that the last one is rounded and not cut.
        Type::Decimal { scale, .. } => scale as i8 + 2,
        Type::Float | Type::Double => 17,
        _ => 0,
    });
    let scale = scales.max()?.min(DECIMAL128_MAX_PRECISION as i8);
    let scale_of = |expr: &Expr| match expr.get_type(schema) {
        Ok(DataType::Decimal128(_, scale)) => Some(scale),
        _ => None,
    };
    if scale_of(expr)? >= scale {
        return None;
    }
    // The dividend is multiplied by a power of ten first.
    let wide = |expr: &Expr, scale| cast(expr.clone(), DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale));
    let quotient = wide(left, scale - QUOTIENT_DIGITS) / wide(right, scale_of(right).unwrap_or(0));
    Some(cast(quotient, DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale)))
}

/// Rounds a `BIGINT` as a decimal. DataFusion rounds a `BIGINT` as a double, which lacks its last digits.
pub(super) fn rounded_exactly(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let Expr::ScalarFunction(ScalarFunction { func, args }) = expr else { return None };
    let (number, rest) = args.split_first()?;
    if !["round", "floor", "ceil"].contains(&func.name()) || number.get_type(schema).ok()? != DataType::Int64 {
        return None;
    }
    let exact = cast(number.clone(), DataType::Decimal128(20, 0));
    Some(func.call([exact].into_iter().chain(rest.iter().cloned()).collect()))
}

/// Casts decimals to floats where the two need one type. DataFusion would round the float to a decimal.
pub(super) fn keep_floats(expr: &mut Expr, schema: &DFSchema, field: &Column) {
    let stores_decimals = field.walk().any(|field| matches!(field.ty, Type::Decimal { .. }));
    let align = |operands: Vec<&mut Expr>| {
        let types: Vec<_> = operands.iter().map(|operand| operand.get_type(schema).unwrap_or(DataType::Null)).collect();
        let Some(widest) = types.iter().filter(|ty| ty.is_floating()).max() else { return };
        // A FLOAT that has been a double would give a decimal digits that it never showed.
        let float = if stores_decimals { widest } else { &DataType::Float64 };
        for (operand, ty) in operands.into_iter().zip(&types) {
            if ty.is_decimal() && !(stores_decimals && operand.any_column_refs()) {
                *operand = cast(std::mem::take(operand), float.clone());
            }
        }
    };
    match expr {
        Expr::BinaryExpr(binary) if binary.op.negate().is_some() => align(vec![&mut binary.left, &mut binary.right]),
        Expr::Between(between) => align(vec![&mut between.expr, &mut between.low, &mut between.high]),
        Expr::InList(list) => align([&mut *list.expr].into_iter().chain(&mut list.list).collect()),
        Expr::Case(case) => {
            let (whens, thens): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
            align(whens.into_iter().chain(case.expr.as_deref_mut()).collect());
            align(thens.into_iter().chain(case.else_expr.as_deref_mut()).collect());
        }
        Expr::ScalarFunction(call) if rounds_a_float(call, schema) == Some(true) => {
            align(call.args.iter_mut().collect())
        }
        _ => {}
    }
}

fn rounds_a_float(call: &ScalarFunction, schema: &DFSchema) -> Option<bool> {
    let given: Vec<FieldRef> = call.args.iter().map(|arg| Some(arg.to_field(schema).ok()?.1)).collect::<Option<_>>()?;
    let taken = fields_with_udf(&given, &*call.func).ok()?;
    Some(
        given.iter().zip(taken).any(|(given, taken)| given.data_type().is_floating() && taken.data_type().is_decimal()),
    )
}
