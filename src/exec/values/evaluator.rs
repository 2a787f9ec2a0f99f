//! Evaluates an expression so that a row that fails stops no other, and each row has its outcome.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{and_kleene, concat, filter_record_batch, interleave, or_kleene};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, ident};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use itertools::Itertools;

use super::arrays::in_form;
use super::faults::boolean_case;
use super::kernel::Kernel;
use super::outcome::{Outcome, Outcomes};
use crate::table::format::cause;

/// An expression that has been through the rules, ready to run.
pub(crate) struct Evaluator {
    node: Node,
    ty: DataType,
}

enum Node {
    Column(usize),
    Literal(ScalarValue),
    /// Pairs of a condition and a value, and the value of the other rows.
    Case(Vec<[Evaluator; 2]>, Option<Box<Evaluator>>),
    /// `AND` or `OR`. The right side sees only the rows that the left one does not decide.
    Logic(Operator, Box<[Evaluator; 2]>),
    Call(Function, Vec<Evaluator>),
}

enum Function {
    Kernel(Kernel),
    /// One of DataFusion's operations, on a column for each argument that is no literal.
    Foreign(Arc<dyn PhysicalExpr>, SchemaRef),
}

impl Evaluator {
    /// `properties` has the settings, and the time for `now()`.
    #[recursive::recursive]
    pub fn new(expr: Expr, schema: &Schema, properties: &ExecutionProps) -> Result<Self> {
        let compile = |expr: Expr| Self::new(expr, schema, properties);
        let kernel = Kernel::of(&expr).cloned();
        let (node, ty) = match (expr, kernel) {
            (Expr::Alias(alias), _) => return compile(*alias.expr),
            (Expr::Column(column), _) => {
                let position = schema.index_of(&column.name)?;
                (Node::Column(position), schema.field(position).data_type().clone())
            }
            (Expr::Literal(value, _), _) => (Node::Literal(value.clone()), value.data_type()),
            (Expr::Case(case), _) if !boolean_case::has_operand(&case) => {
                let pairs = case.when_then_expr.into_iter().map(|(when, then)| Ok([compile(*when)?, compile(*then)?]));
                let pairs: Vec<_> = pairs.collect::<Result<_>>()?;
                let ty = pairs[0][1].ty.clone();
                (Node::Case(pairs, case.else_expr.map(|other| compile(*other).map(Box::new)).transpose()?), ty)
            }
            (Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }), _) => {
                (Node::Logic(op, [compile(*left)?, compile(*right)?].into()), DataType::Boolean)
            }
            (Expr::ScalarFunction(call), Some(kernel)) => {
                let ty = kernel.returns().clone();
                (Node::Call(Function::Kernel(kernel), call.args.into_iter().map(compile).try_collect()?), ty)
            }
            (expr, _) => {
                let mut arguments = vec![];
                let shallow = expr.map_children(|child| {
                    if child.as_literal().is_some() {
                        return Ok(Transformed::no(child));
                    }
                    arguments.push(compile(child)?);
                    Ok(Transformed::yes(ident((arguments.len() - 1).to_string())))
                })?;
                let schema = numbered(arguments.iter().map(|argument| &argument.ty));
                let operation = foreign(shallow.data, &schema, properties)?;
                let ty = operation.data_type(&schema)?;
                (Node::Call(Function::Foreign(operation, schema), arguments), ty)
            }
        };
        Ok(Self { node, ty })
    }

    /// The values, with NULL in each row that failed, and the outcomes.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<(ArrayRef, Outcomes)> {
        let mut outcomes = Outcomes::default();
        Ok((self.values(rows, &mut outcomes)?, outcomes))
    }

    /// `outcomes` starts empty.
    #[recursive::recursive]
    pub(super) fn values(&self, rows: &RecordBatch, outcomes: &mut Outcomes) -> Result<ArrayRef> {
        let values = match &self.node {
            Node::Column(position) => return Ok(rows.column(*position).clone()),
            Node::Literal(value) => return value.to_array_of_size(rows.num_rows()),
            Node::Case(pairs, otherwise) => self.case(pairs, otherwise.as_deref(), rows, outcomes)?,
            Node::Logic(operator, sides) => logic(*operator, sides, rows, outcomes)?,
            Node::Call(function, arguments) => {
                let mut inherited = vec![];
                let mut arrays = vec![];
                for argument in arguments {
                    let mut own = outcomes.fresh();
                    arrays.push(argument.values(rows, &mut own)?);
                    inherited.push(own);
                }
                let mut own = outcomes.fresh();
                let values = self.call(function, &arrays, rows.num_rows(), &mut own)?;
                // An argument that became NULL is no loss if a value comes of it all the same, as in `coalesce`.
                let keeps_parts = self.ty.is_nested();
                let nulls = values.logical_nulls();
                let is_lost = |row| keeps_parts || nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                for theirs in inherited {
                    outcomes.absorb(theirs, |row, outcome| (outcome != Outcome::Nulled || is_lost(row)).then_some(row));
                }
                outcomes.absorb(own, |row, _| Some(row));
                values
            }
        };
        outcomes.without_failed(values)
    }

    /// Halves the rows for as long as the function fails as a whole, which takes at most two calls for each row.
    fn call(&self, function: &Function, arrays: &[ArrayRef], rows: usize, outcomes: &mut Outcomes) -> Result<ArrayRef> {
        let mut pieces = vec![];
        let mut ranges = vec![(0, rows)];
        while let Some((start, count)) = ranges.pop() {
            let arguments = arrays.iter().map(|array| array.slice(start, count)).collect_vec();
            let mut own = outcomes.fresh();
            let values = match function {
                Function::Kernel(kernel) => kernel.run(&arguments, &mut own),
                Function::Foreign(operation, schema) => batch(schema, arguments, count)
                    .and_then(|arguments| in_form(&operation.evaluate(&arguments)?.into_array(count)?, &self.ty)),
            };
            match values {
                Ok(values) => {
                    outcomes.absorb(own, |row, _| Some(start + row));
                    pieces.push(values);
                }
                Err(_) if count > 1 => ranges.extend([(start + count / 2, count - count / 2), (start, count / 2)]),
                Err(error) => {
                    if count == 1 {
                        outcomes.fail(start, || cause(&error));
                    }
                    pieces.push(new_null_array(&self.ty, count));
                }
            }
        }
        match &pieces[..] {
            [whole] => Ok(whole.clone()),
            _ => Ok(concat(&pieces.iter().map(|piece| &**piece).collect_vec())?),
        }
    }

    /// The values of the `chosen` rows alone. Their outcomes go to those rows.
    fn values_of(&self, rows: &RecordBatch, chosen: &BooleanBuffer, outcomes: &mut Outcomes) -> Result<ArrayRef> {
        let mut own = outcomes.fresh();
        let values = self.values(&filter_record_batch(rows, &BooleanArray::new(chosen.clone(), None))?, &mut own)?;
        outcomes.absorb(own.spread(chosen), |row, _| Some(row));
        Ok(values)
    }

    /// A condition's truth in the `chosen` rows, and NULL in the others.
    fn truths_of(&self, rows: &RecordBatch, chosen: &BooleanBuffer, outcomes: &mut Outcomes) -> Result<BooleanArray> {
        let truths = in_form(&self.values_of(rows, chosen, outcomes)?, &DataType::Boolean)?;
        if truths.len() == chosen.len() {
            return Ok(truths.as_boolean().clone());
        }
        let mut truths = truths.as_boolean().iter();
        Ok(chosen.iter().map(|is_chosen| is_chosen.then(|| truths.next())??).collect())
    }

    fn case(
        &self,
        pairs: &[[Self; 2]],
        otherwise: Option<&Self>,
        rows: &RecordBatch,
        outcomes: &mut Outcomes,
    ) -> Result<ArrayRef> {
        let mut branches = vec![new_null_array(&self.ty, 1)];
        let mut sources = vec![(0, 0); rows.num_rows()];
        let mut open = BooleanBuffer::new_set(rows.num_rows());
        let pairs = pairs.iter().map(|[when, then]| (Some(when), then));
        for (when, then) in pairs.chain(otherwise.map(|otherwise| (None, otherwise))) {
            let mut chosen = open.clone();
            if let Some(when) = when {
                let mut own = outcomes.fresh();
                chosen = rows_that_are(&when.truths_of(rows, &open, &mut own)?, true);
                if own.first_failure().is_some() {
                    open = &open & &BooleanBuffer::collect_bool(open.len(), |row| own.get(row) != Outcome::Failed);
                    outcomes.absorb(own, |row, outcome| (outcome == Outcome::Failed).then_some(row));
                }
            }
            open = &open & &!&chosen;
            if chosen.count_set_bits() > 0 {
                chosen.set_indices().enumerate().for_each(|(place, row)| sources[row] = (branches.len(), place));
                branches.push(in_form(&then.values_of(rows, &chosen, outcomes)?, &self.ty)?);
            }
        }
        match &branches[..] {
            [_, only] if only.len() == rows.num_rows() => Ok(only.clone()),
            _ => Ok(interleave(&branches.iter().map(|branch| &**branch).collect_vec(), &sources)?),
        }
    }
}

/// A side that fails does not count in a row that the other one decides.
fn logic(operator: Operator, sides: &[Evaluator; 2], rows: &RecordBatch, outcomes: &mut Outcomes) -> Result<ArrayRef> {
    let decider = operator == Operator::Or;
    let mut own = outcomes.fresh();
    let left = sides[0].truths_of(rows, &BooleanBuffer::new_set(rows.num_rows()), &mut own)?;
    let right = sides[1].truths_of(rows, &!&rows_that_are(&left, decider), &mut own)?;
    let truths = if decider { or_kleene(&left, &right) } else { and_kleene(&left, &right) }?;
    outcomes.absorb(own, |row, outcome| (outcome == Outcome::Rounded || truths.is_null(row)).then_some(row));
    Ok(Arc::new(truths))
}

fn rows_that_are(truths: &BooleanArray, truth: bool) -> BooleanBuffer {
    let values = if truth { truths.values().clone() } else { !truths.values() };
    truths.nulls().map_or_else(|| values.clone(), |nulls| &values & nulls.inner())
}

fn foreign(mut operation: Expr, schema: &SchemaRef, properties: &ExecutionProps) -> Result<Arc<dyn PhysicalExpr>> {
    let schema = Arc::new(DFSchema::try_from(schema.clone())?);
    let context = SimplifyContext::builder()
        .with_schema(schema.clone())
        .with_config_options(properties.config_options.clone().unwrap_or_default())
        .with_query_execution_start_time(properties.query_execution_start_time);
    let simplifier = ExprSimplifier::new(context.build());
    operation = simplifier.coerce(operation, &schema)?;
    // Some functions, such as `now`, only work by being simplified.
    if matches!(operation, Expr::ScalarFunction(_)) {
        operation = simplifier.simplify(operation)?;
    }
    create_physical_expr(&operation, &schema, properties)
}

/// A schema whose columns are named by their positions.
pub(super) fn numbered<'a>(types: impl Iterator<Item = &'a DataType>) -> SchemaRef {
    Arc::new(Schema::new(types.enumerate().map(|(at, ty)| Field::new(at.to_string(), ty.clone(), true)).collect_vec()))
}

pub(super) fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}
