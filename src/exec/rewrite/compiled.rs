//! A `USING`, ready to run. It gives the same values whatever the session's settings.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::config::SqlParserOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result as DataFusionResult, SchemaError, plan_err};
use datafusion::error::DataFusionError;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias};
use itertools::Itertools;

use super::{cast, exact, guesses};
use crate::error::{Error, Result};
use crate::evolve::model::{BoundUsing, Column, Name, Type, quote};
use crate::exec::bind::spelled_as_stored;
use crate::exec::values::checked_expr;
use crate::table::format::{abridge, arrow_type, cause, nullable_schema};

const NAMES_RULE: &str =
    "It reads the row as it was before the statement, under the old names. Text goes in single quotes.";

pub(super) struct CompiledUsing {
    /// The top-level columns that it reads.
    pub inputs: Vec<Column>,
    schema: SchemaRef,
    expr: Arc<dyn PhysicalExpr>,
    field: Column,
}

/// The session's functions, in UTC and with exact decimal literals.
pub(super) fn neutral_state(session: &SessionState) -> Result<SessionState> {
    let mut state = session.clone();
    let options = state.config_mut().options_mut();
    options.execution.time_zone = Some("+00:00".into());
    options.sql_parser = SqlParserOptions { parse_float_as_decimal: true, ..Default::default() };
    let functions = state.scalar_functions().values();
    for function in functions.filter_map(|it| it.inner().with_updated_config(state.config_options())).collect_vec() {
        state.register_udf(function.into())?;
    }
    Ok(state)
}

impl CompiledUsing {
    pub fn new(bound: &BoundUsing, state: &SessionState) -> Result<Self> {
        let ast = spelled_as_stored(&bound.expression, &bound.reads)?;
        Self::compile(ast, bound, state).map_err(|error| {
            let fault = match error.find_root() {
                // DataFusion would list only the columns that the expression mentions.
                DataFusionError::SchemaError(fault, _) if let SchemaError::FieldNotFound { field, .. } = &**fault => {
                    format!("No field named {}. {NAMES_RULE}", field.quoted_flat_name())
                }
                _ => cause(&error),
            };
            let stop = if fault.ends_with(['.', '?']) { "" } else { "." };
            Error::Invalid(format!("The USING of {} is wrong: {fault}{stop}", Name::exact(&bound.field.name)))
        })
    }

    fn compile(ast: ast::Expr, bound: &BoundUsing, state: &SessionState) -> DataFusionResult<Self> {
        let field = bound.field.clone();
        let mentioned = DFSchema::try_from(nullable_schema(&bound.reads))?;
        let expr = state.create_logical_expr_from_sql_expr(ExprWithAlias { expr: ast, alias: None }, &mentioned)?;
        let reads_more = |expr: &Expr| Ok(matches!(expr, Expr::AggregateFunction(_) | Expr::Unnest(_)));
        if expr.exists(reads_more)? {
            return plan_err!("it reads one row at a time, so it can have no aggregate and no unnest");
        }
        let is_read = |column: &&Column| expr.column_refs().iter().any(|read| read.name == column.name);
        let inputs = bound.reads.iter().filter(is_read).cloned().collect_vec();
        let schema = nullable_schema(&inputs);
        let typed = Arc::new(DFSchema::try_from(schema.clone())?);
        guesses::refuse(&expr, &typed, &arrow_type(&field.ty))?;

        let now = state.execution_props().query_execution_start_time;
        let context = SimplifyContext::builder().with_schema(typed.clone()).with_query_execution_start_time(now);
        let simplifier = ExprSimplifier::new(context.with_config_options(state.config_options().clone()).build());
        let expr = simplifier.coerce(exact::for_field(expr, &typed, &field)?, &typed)?;
        let expr = checked_expr(exact::with_lazy_cases(expr, &typed)?, &typed)?;
        let expr = state.create_physical_expr(simplifier.simplify(expr)?, &typed)?;
        // A cast that can never work is refused on an empty table too.
        cast::to_field(&new_empty_array(&expr.data_type(&schema)?), &field)?;
        Ok(Self { inputs, schema, expr, field })
    }

    /// The rows that `columns`, the values of [`Self::inputs`], make.
    pub fn rows(&self, columns: Vec<ArrayRef>, count: usize) -> DataFusionResult<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }

    pub fn evaluate(&self, rows: &RecordBatch) -> DataFusionResult<ArrayRef> {
        cast::to_field(&self.expr.evaluate(rows)?.into_array(rows.num_rows())?, &self.field)
    }

    /// Finds one of the `rows` that gave `error`, and its own error.
    pub fn find_failing_row(&self, mut rows: RecordBatch, mut error: DataFusionError) -> (RecordBatch, String) {
        while rows.num_rows() > 1 {
            let half = rows.num_rows() / 2;
            let halves = [rows.slice(0, half), rows.slice(half, rows.num_rows() - half)];
            let Some(found) = halves.into_iter().find_map(|half| self.evaluate(&half).err().map(|error| (half, error)))
            else {
                break;
            };
            (rows, error) = found;
        }
        (rows, cause(&error))
    }

    /// The first of `rows`, as in `qty = 'abc' and unit = NULL`.
    pub fn show(&self, rows: &RecordBatch) -> String {
        let show = |(column, values): (&Column, &ArrayRef)| {
            let text = abridge(&array_value_to_string(values, 0).unwrap_or_default());
            let value = match column.ty {
                _ if values.logical_nulls().is_some_and(|nulls| nulls.is_null(0)) => "NULL".into(),
                Type::String => quote(&text),
                _ => text,
            };
            format!("{} = {value}", Name::exact(&column.name))
        };
        self.inputs.iter().zip(rows.columns()).map(show).join(" and ")
    }
}
