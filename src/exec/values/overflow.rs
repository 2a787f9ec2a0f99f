//! Arithmetic whose result is stored fails where DataFusion's would wrap around.

use datafusion::arrow::compute::kernels::numeric::{add, mul, sub};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Projection, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast, lit,
};
use datafusion::physical_expr_common::datum::apply;
use itertools::Itertools;

use crate::error::Error;

/// Holds the product of any two integers.
const WIDE: DataType = DataType::Decimal128(38, 0);

/// A function in place of operators on integers. A flag on the operator would come too late for constants.
pub(super) fn checked(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    match expr {
        Expr::BinaryExpr(binary) if binary.op.negate().is_some() => compared_widely(expr, schema),
        Expr::Between(_) | Expr::InList(_) => compared_widely(expr, schema),
        _ => Chain::of(expr, schema).map(|chain| chain.call(None, Expr::clone)),
    }
}

/// A comparison must not fail: DataFusion also evaluates it for rows that another condition leaves out.
fn compared_widely(comparison: &Expr, schema: &DFSchema) -> Option<Expr> {
    // Constants are left alone, so that `id > 5 + 1` still prunes files.
    let can_overflow = |side: &Expr| side.any_column_refs() && Chain::of(uncast(side, schema), schema).is_some();
    let mut is_at_risk = false;
    let mut look = |side: &Expr| {
        is_at_risk |= can_overflow(side);
        Ok(TreeNodeRecursion::Continue)
    };
    comparison.apply_children(&mut look).ok()?;
    let wide = is_at_risk.then(|| comparison.clone().map_children(|side| Ok(Transformed::yes(widened(&side, schema)))));
    wide?.data().ok()
}

#[recursive::recursive]
fn widened(expr: &Expr, schema: &DFSchema) -> Expr {
    match Chain::of(uncast(expr, schema), schema) {
        Some(chain) => chain.call(Some(WIDE), |operand| widened(operand, schema)),
        None => cast(expr.clone(), WIDE),
    }
}

/// What is inside a cast to a larger integer, such as coercion adds.
fn uncast<'a>(expr: &'a Expr, schema: &DFSchema) -> &'a Expr {
    let width = |expr| integer_type(expr, schema)?.primitive_width();
    match expr {
        Expr::Cast(cast) if width(expr).is_some_and(|to| width(&cast.expr).is_some_and(|from| from < to)) => &cast.expr,
        _ => expr,
    }
}

fn integer_type(expr: &Expr, schema: &DFSchema) -> Option<DataType> {
    expr.get_type(schema).ok().filter(DataType::is_integer)
}

/// All of `a + b - c ..`, which becomes one call, as DataFusion plans nested calls in cubic time.
struct Chain<'a> {
    ty: DataType,
    /// Absent from `-a`.
    first: Option<&'a Expr>,
    rest: Vec<(Operator, &'a Expr)>,
}

impl<'a> Chain<'a> {
    fn of(expr: &'a Expr, schema: &DFSchema) -> Option<Self> {
        use Operator::{Minus, Multiply, Plus};
        let ty = match expr {
            Expr::Negative(value) => {
                return Some(Self { ty: integer_type(value, schema)?, first: None, rest: vec![(Minus, value)] });
            }
            Expr::BinaryExpr(BinaryExpr { op: Plus | Minus | Multiply, right, .. }) => integer_type(right, schema)?,
            _ => return None,
        };
        let (mut first, mut rest) = (expr, vec![]);
        while let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Plus | Minus | Multiply), right }) = first
            && integer_type(right, schema).as_ref() == Some(&ty)
        {
            rest.push((*op, &**right));
            first = left;
        }
        rest.reverse();
        (integer_type(first, schema)? == ty).then_some(Self { ty, first: Some(first), rest })
    }

    fn call(self, wider: Option<DataType>, operand: impl Fn(&Expr) -> Expr) -> Expr {
        let ty = wider.unwrap_or(self.ty);
        let first = self.first.map_or_else(|| cast(lit(0), ty.clone()), &operand);
        let (operators, rest): (Vec<_>, Vec<_>) = self.rest.into_iter().map(|(op, it)| (op, operand(it))).unzip();
        let signature = Signature::exact(vec![ty; rest.len() + 1], Volatility::Immutable);
        let function = Checked { name: format!("checked[{}]", operators.iter().join("")), operators, signature };
        ScalarUDF::from(function).call([first].into_iter().chain(rest).collect())
    }
}

/// Applies its operators to its arguments, from left to right.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    name: String,
    operators: Vec<Operator>,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        Ok(operands[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let is_nullable = call.arg_fields.iter().any(|operand| operand.is_nullable());
        Ok(Field::new(self.name(), call.arg_fields[0].data_type().clone(), is_nullable).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let step = |left, (operator, right)| match operator {
            Operator::Plus => apply(&left, right, add),
            Operator::Minus => apply(&left, right, sub),
            _ => apply(&left, right, mul),
        };
        self.operators.iter().copied().zip(&call.args[1..]).try_fold(call.args[0].clone(), step).map_err(|error| {
            let wider = match call.return_type() {
                DataType::Decimal128(..) => "DOUBLE",
                DataType::Int64 => "DECIMAL(38, 0)",
                _ => "BIGINT",
            };
            let text = error.strip_backtrace();
            let operation = text.rsplit(": ").next().unwrap_or_default();
            Error::Invalid(format!("{operation} overflows its type. Cast a number in it to {wider}.")).into()
        })
    }
}

/// Adds up in a type that cannot overflow, and casts back, which fails if the total does not fit.
pub(super) fn widen_sums(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(Transformed::no(node));
    }
    let (before, schema, names) = (node.schema().clone(), merge_schema(&node.inputs()), NamePreserver::new(&node));
    let wide = node.map_expressions(|mut expr| {
        let name = names.save(&expr);
        let Some(terms) = summed(&mut expr) else { return Ok(Transformed::no(expr)) };
        let wider = match terms.get_type(&schema)? {
            ty if ty.is_integer() => DataType::Decimal128(20, 0),
            DataType::Decimal128(precision @ 29.., scale) => DataType::Decimal256(precision, scale),
            _ => return Ok(Transformed::no(expr)),
        };
        *terms = cast(std::mem::take(terms), wider);
        Ok(Transformed::yes(name.restore(expr)))
    })?;
    if !wide.transformed {
        return Ok(wide);
    }
    wide.map_data(|node| {
        let node = node.recompute_schema()?;
        let narrow = before.iter().zip(node.schema().iter()).map(|((table, old), new)| match Expr::from(new) {
            column if old.data_type() == new.1.data_type() => column,
            column => cast(column, old.data_type().clone()).alias_qualified(table.cloned(), old.name()),
        });
        Projection::try_new(narrow.collect(), node.into()).map(LogicalPlan::Projection)
    })
}

/// The argument, if this is a call of `sum`.
fn summed(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::Alias(alias) => summed(&mut alias.expr),
        Expr::AggregateFunction(call) if call.func.name() == "sum" => call.params.args.first_mut(),
        Expr::WindowFunction(call) if call.fun.name() == "sum" && !call.params.distinct => call.params.args.first_mut(),
        _ => None,
    }
}
