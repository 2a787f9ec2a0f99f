//! A `USING`, ready to run. It gives the same values whatever the session's settings.

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::config::SqlParserOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result as DataFusionResult, SchemaError, plan_err};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias, VisitMut};
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::evolve::model::{BoundUsing, Column, Name, Type, quote};
use crate::exec::bind::spelled_as_stored;
use crate::exec::values::{Evaluator, Outcomes, Rules, Spelling, planning_state, unknown_function};
use crate::table::format::{abridge, cause, nullable_schema};

pub(super) struct CompiledUsing {
    /// The top-level columns that it reads.
    pub inputs: Vec<Column>,
    /// The IDs of the fields that it names. For `s.x`, that is `x` and not `s`.
    pub sources: Vec<i32>,
    schema: SchemaRef,
    evaluator: Evaluator,
}

/// The session's functions and ours, in UTC and with the parser's defaults.
pub(super) fn neutral_state(session: &SessionState) -> Result<SessionState> {
    let mut state = session.clone();
    let options = state.config_mut().options_mut();
    options.execution.time_zone = None;
    options.sql_parser = SqlParserOptions::default();
    let mut state = planning_state(&state, true, |builder| builder);
    state.execution_props_mut().config_options = Some(state.config_options().clone());
    Ok(state)
}

impl CompiledUsing {
    pub fn new(bound: &BoundUsing, state: &SessionState) -> Result<Self> {
        let mut ast = spelled_as_stored(&bound.expression, &bound.reads)?;
        _ = ast.visit(&mut Spelling::new(true));
        const AFTER: &str = "as it is after the statement, under the new names";
        // Only an undo gives values to a field that is older than their source.
        let (clause, row) = match bound.replaces > Some(bound.field.id) {
            true if bound.is_mere_cast() => ("cast back", AFTER),
            true => ("UNDO USING", AFTER),
            false => ("USING", "as it was before the statement, under the old names"),
        };
        Self::compile(ast, bound, state).map_err(|error| {
            let fault = match error.find_root() {
                // DataFusion would list only the columns that the expression mentions.
                DataFusionError::SchemaError(fault, _) if let SchemaError::FieldNotFound { field, .. } = &**fault => {
                    format!(
                        "No field named {}. It reads the row {row}. Text goes in single quotes.",
                        field.quoted_flat_name()
                    )
                }
                _ => unknown_function(&error, state).map_or_else(|| cause(&error), |unknown| unknown.to_string()),
            };
            let stop = if fault.ends_with(['.', '?']) { "" } else { "." };
            Error::Invalid(format!("The {clause} of {} is wrong: {fault}{stop}", Name::exact(&bound.field.name)))
        })
    }

    fn compile(ast: ast::Expr, bound: &BoundUsing, state: &SessionState) -> DataFusionResult<Self> {
        let mentioned = DFSchema::try_from(nullable_schema(&bound.reads))?;
        let expr = state.create_logical_expr_from_sql_expr(ExprWithAlias { expr: ast, alias: None }, &mentioned)?;
        let reads_more = |expr: &Expr| Ok(matches!(expr, Expr::AggregateFunction(_) | Expr::Unnest(_)));
        if expr.exists(reads_more)? {
            return plan_err!("it reads one row at a time, so it can have no aggregate and no unnest");
        }
        let is_read = |column: &&Column| expr.column_refs().iter().any(|read| read.name == column.name);
        let inputs = bound.reads.iter().filter(is_read).cloned().collect_vec();
        let schema = nullable_schema(&inputs);
        let mut sources = vec![];
        expr.apply(|part| {
            let field = field_named(part, &inputs);
            sources.extend(field.map(|field| field.id).filter(|id| !sources.contains(id)));
            Ok(if field.is_some() { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        })?;
        let evaluator = Rules::new(state.execution_props()).reading(&inputs).evaluator(expr, &schema, &bound.field)?;
        Ok(Self { inputs, sources, schema, evaluator })
    }

    /// The rows that `columns`, the values of [`Self::inputs`], make.
    pub fn rows(&self, columns: Vec<ArrayRef>, count: usize) -> DataFusionResult<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }

    /// The field's values, and what became of each row. One that fails is NULL, and stops no other.
    pub fn evaluate_rows(&self, rows: &RecordBatch) -> DataFusionResult<(ArrayRef, Outcomes)> {
        self.evaluator.evaluate(rows)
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

/// The column, or field of a struct, that the expression is.
fn field_named<'a>(expr: &Expr, columns: &'a [Column]) -> Option<&'a Column> {
    let child = |parent: &'a Column, name: &Expr| {
        let (Type::Struct(fields), Some(Some(name))) = (&parent.ty, name.as_literal()?.try_as_str()) else {
            return None;
        };
        fields.iter().find(|field| field.name == name)
    };
    match expr {
        Expr::Column(read) => columns.iter().find(|column| column.name == read.name),
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            call.args[1..].iter().try_fold(field_named(&call.args[0], columns)?, child)
        }
        _ => None,
    }
}
