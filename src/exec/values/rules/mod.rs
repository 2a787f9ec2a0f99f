//! The rules for every expression. They go through it once, from its leaves up, and each part gets its final type.
//!
//! 1. `literals`: a number with a point is a decimal wherever its digits count.
//! 2. `casts`: a cast is ours, written or not.
//! 3. `comparisons` and `choices`: operands that need one type get the one that holds them all, from `common`.
//! 4. The table of `functions` judges each call and operator by the families of its arguments.
//! 5. `scopes`: an operand is evaluated once, and only for the rows that need it.

mod aggregates;
mod casts;
mod choices;
mod common;
mod comparisons;
mod host;
mod literals;
mod plans;
mod scopes;
mod shown;
mod statements;

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ExprSchema, Result};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::{HigherOrderFunction, LambdaVariable};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LambdaParametersProgress, Like, Operator, ValueOrLambda, binary_expr,
};
use itertools::Itertools;

pub(super) use self::common::Use;
pub(super) use self::comparisons::canonical;
pub(super) use self::literals::as_decimal;
pub(crate) use self::statements::Purpose;
use super::cast::{CastKind, SixteenBytes};
use super::evaluator::Evaluator;
use super::functions;
use super::kernel::Kernel;
use super::refuse;
use super::typed::Typed;
use crate::evolve::model::{Column, Type};

/// The rules, and where they are being applied.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    properties: &'a ExecutionProps,
    schema: &'a DFSchema,
    /// Those of the query around a subquery.
    outer: Option<&'a Rules<'a>>,
    /// The parameters of the lambdas around the expression, innermost last.
    parameters: &'a [FieldRef],
    /// Whether the values go into a table.
    pub(super) is_stored: bool,
    /// Whether the expression picks rows. It must then stay in a form that DataFusion can prune and join by.
    is_condition: bool,
    /// Whether `1.5` is a decimal.
    pub(super) has_exact_literals: bool,
    /// Whether the value goes straight into an integer column or cast.
    pub(super) is_for_integer: bool,
    /// The precision that `TIMESTAMP` means.
    pub(super) time_unit: TimeUnit,
    pub(super) sixteen_bytes: SixteenBytes,
}

impl<'a> Rules<'a> {
    /// The rules of a query.
    pub fn new(properties: &'a ExecutionProps) -> Self {
        Self {
            properties,
            schema: DFSchema::empty_ref(),
            outer: None,
            parameters: &[],
            is_stored: false,
            is_condition: false,
            has_exact_literals: false,
            is_for_integer: false,
            time_unit: TimeUnit::Microsecond,
            sixteen_bytes: SixteenBytes::default(),
        }
    }

    /// The rules for an expression that reads these columns of Iceberg tables.
    pub fn reading<'b>(self, columns: impl IntoIterator<Item = &'b Column>) -> Self {
        Self { sixteen_bytes: SixteenBytes::among(columns), ..self }
    }

    /// Compiles the expression that gives `column` its values, from rows of `schema`.
    pub fn evaluator(self, expr: Expr, schema: &Schema, column: &Column) -> Result<Evaluator> {
        let typed = DFSchema::try_from(schema.clone())?;
        let rules = Rules { schema: &typed, ..self.stored() };
        let value = rules.for_column(column).resolve(expr.clone())?;
        // Any other route has DataFusion check the types first, and all must refuse the same.
        expr.to_field(&typed)?;
        Evaluator::new(rules.store(value, column, CastKind::Implicit)?.into_expr(), schema, self.properties)
    }

    fn stored(self) -> Self {
        Self { is_stored: true, has_exact_literals: true, ..self }
    }

    /// The rules for an expression whose value goes straight into the column.
    fn for_column(self, column: &Column) -> Self {
        let has_nanoseconds = column.walk().any(|field| matches!(field.ty, Type::TimestampNs | Type::TimestamptzNs));
        let time_unit = if has_nanoseconds { TimeUnit::Nanosecond } else { self.time_unit };
        Self { is_for_integer: matches!(column.ty, Type::Int | Type::Long), time_unit, ..self }
    }

    /// The session's time zone, if it has one.
    pub(super) fn session_zone(&self) -> Option<&str> {
        self.properties.config_options.as_ref()?.execution.time_zone.as_deref()
    }

    /// The rules for an operand, which goes into its operation and not into a column.
    pub(super) fn for_operand(self) -> Self {
        Self { is_for_integer: false, ..self }
    }

    #[recursive::recursive]
    pub(super) fn resolve(&self, expr: Expr) -> Result<Typed> {
        let operand = |expr: Expr| self.for_operand().resolve(expr);
        let typed = match expr {
            Expr::Alias(alias) => self.resolve(*alias.expr)?,
            Expr::Literal(value, None) => self.literal(value),
            Expr::Cast(cast) => self.written_cast(*cast.expr, &cast.field, CastKind::Written)?,
            Expr::TryCast(cast) => self.written_cast(*cast.expr, &cast.field, CastKind::Try)?,
            Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => self.logic(op, expr)?,
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let rules =
                    if op.negate().is_some() { self.for_comparison([&*left, &*right]) } else { self.for_operand() };
                functions::operator(self, op, vec![rules.resolve(*left)?, rules.resolve(*right)?])?
            }
            Expr::Negative(value) => functions::operator(self, Operator::Minus, vec![operand(*value)?])?,
            Expr::Between(between) => self.between(between)?,
            Expr::InList(list) => self.in_list(list)?,
            Expr::Case(case) => self.case_expression(case)?,
            Expr::Like(Like { expr, pattern, negated, escape_char, case_insensitive }) => {
                let operands = vec![operand(*expr)?, operand(*pattern)?];
                functions::check("LIKE", &operands)?;
                Typed::node(operands, DataType::Boolean, |mut operands| {
                    let (text, pattern) = (operands.remove(0).into(), operands.remove(0).into());
                    Expr::Like(Like::new(negated, text, pattern, escape_char, case_insensitive))
                })
            }
            Expr::SimilarTo(_) => refuse!(
                "DataFusion takes the pattern of SIMILAR TO for a regular expression that may match anywhere. \
                 Write LIKE for % and _, or regexp_like(text, '^..$') for a regular expression."
            ),
            Expr::ScalarFunction(_) if let Some(kernel) = Kernel::of(&expr) => {
                let ty = kernel.returns().clone();
                Typed::leaf(expr, ty).deeper()
            }
            Expr::ScalarFunction(call) => functions::scalar(self, call)?,
            Expr::AggregateFunction(_) | Expr::WindowFunction(_) => self.aggregate(expr)?,
            Expr::HigherOrderFunction(call) => self.higher_order(call)?,
            Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_) => {
                self.subquery_expression(expr)?
            }
            Expr::OuterReferenceColumn(field, column) => {
                let mut around = std::iter::successors(self.outer, |rules| rules.outer);
                let field = around.find_map(|rules| rules.schema.field_from_column(&column).ok()).unwrap_or(&field);
                Typed::leaf(Expr::OuterReferenceColumn(field.clone(), column), field.data_type().clone())
            }
            Expr::LambdaVariable(variable) => {
                let field = self.parameters.iter().rfind(|field| *field.name() == variable.name).cloned();
                self.keep(Expr::LambdaVariable(LambdaVariable { field: field.or(variable.field), ..variable }))?
            }
            Expr::Not(_)
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::IsTrue(_)
            | Expr::IsNotTrue(_)
            | Expr::IsFalse(_)
            | Expr::IsNotFalse(_)
            | Expr::IsUnknown(_)
            | Expr::IsNotUnknown(_) => {
                let mut tested = vec![];
                let asks_for_null =
                    matches!(expr, Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::IsUnknown(_) | Expr::IsNotUnknown(_));
                let test = expr.map_children(|child| {
                    let child = operand(child)?;
                    tested.push(if asks_for_null { Kernel::worked_out(child)? } else { child });
                    Ok(Transformed::yes(Expr::default()))
                })?;
                Typed::node(tested, DataType::Boolean, |mut tested| {
                    let filled = test.data.map_children(|_| Ok(Transformed::yes(tested.remove(0))));
                    filled.expect("nothing in it fails").data
                })
            }
            leaf => self.keep(leaf)?,
        };
        self.within_depth(typed)
    }

    fn keep(&self, expr: Expr) -> Result<Typed> {
        let ty = expr.get_type(self.schema)?;
        Ok(Typed::leaf(expr, ty))
    }

    /// A run of `AND`, or of `OR`.
    fn logic(&self, operator: Operator, mut expr: Expr) -> Result<Typed> {
        let mut terms = vec![];
        while let Expr::BinaryExpr(BinaryExpr { left, op, right }) = &mut expr
            && *op == operator
        {
            terms.push(std::mem::take(&mut **right));
            expr = std::mem::take(&mut **left);
        }
        terms.push(expr);
        let terms: Vec<_> = terms.into_iter().rev().map(|term| self.for_operand().resolve(term)).try_collect()?;
        functions::check(&operator.to_string(), &terms)?;
        self.joined(operator, terms)
    }

    /// Conditions with `AND` or `OR` between them.
    fn joined(&self, operator: Operator, terms: Vec<Typed>) -> Result<Typed> {
        let terms = terms.into_iter().map(|term| self.cast(term, &DataType::Boolean, CastKind::Implicit));
        let join = |terms: Vec<Expr>| terms.into_iter().reduce(|left, right| binary_expr(left, operator, right));
        let joined = Typed::node(terms.try_collect()?, DataType::Boolean, |terms| join(terms).unwrap_or_default());
        // A filter's terms must stay apart. There, `faults::filter_order` sees to it.
        if self.is_condition || joined.depth() == 0 { Ok(joined) } else { self.enclosed(joined, None) }
    }

    fn higher_order(&self, HigherOrderFunction { func, args }: HigherOrderFunction) -> Result<Typed> {
        let rules = self.for_operand();
        let mut fields = vec![];
        let mut values = vec![];
        for argument in args {
            let value = if matches!(argument, Expr::Lambda(_)) {
                self.keep(argument)?
            } else {
                rules.resolve(argument)?.plain()
            };
            let is_lambda = matches!(value.expr(), Some(Expr::Lambda(_)));
            fields.push(if is_lambda { ValueOrLambda::Lambda(None) } else { ValueOrLambda::Value(value.field()) });
            values.push(value);
        }
        functions::check_higher_order(&func, &values)?;
        // A host's function may need the result of one lambda to type the next. Those keep the types as planned.
        let mut lambdas = match func.lambda_parameters(0, &fields)? {
            LambdaParametersProgress::Complete(lambdas) => lambdas.into_iter(),
            LambdaParametersProgress::Partial(_) => vec![].into_iter(),
        };
        let arguments = values.into_iter().map(|value| match value.into_expr() {
            Expr::Lambda(mut lambda) => {
                let own = lambda.params.iter().zip(lambdas.next().unwrap_or_default());
                let own = own.map(|(name, field)| FieldRef::new(field.as_ref().clone().with_name(name)));
                let parameters = self.parameters.iter().cloned().chain(own).collect_vec();
                *lambda.body =
                    Rules { parameters: &parameters, is_condition: false, ..rules }.resolve(*lambda.body)?.into_expr();
                Ok(Expr::Lambda(lambda))
            }
            value => Ok(value),
        });
        let arguments = arguments.collect::<Result<_>>()?;
        Ok(self.keep(Expr::HigherOrderFunction(HigherOrderFunction::new(func, arguments)))?.deeper())
    }
}
