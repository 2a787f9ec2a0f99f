//! Fits the rows of an `INSERT` to an Iceberg table's columns.
//!
//! DataFusion's own cast drops a struct's field whose name is mistyped, ignores defaults, inside a map goes by
//! position, adds digits to a double that becomes a decimal, and makes infinity of one that no float holds.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{
    BinaryExpr, Distinct, DmlStatement, Expr, ExprSchemable, LogicalPlan, Operator, Projection, WriteOp,
};

use super::values_list::refuse_miscast;
use crate::error::{Result, invalid};
use crate::evolve::model::{Column, Name, Type};
use crate::exec::values::casts::{column_for_type, for_type, needs_exact};
use crate::exec::values::decimals::{DOUBLE_DIGITS, number};
use crate::exec::values::fitting::fitted;
use crate::exec::values::long_numbers;
use crate::exec::write::fit;
use crate::session::provider::IcebergTable;
use crate::table::format::{OnMisfit, arrow_type, cast_exactly};
use crate::table::metadata::TableMetadata;

/// The table, if this is an `INSERT` into an Iceberg table.
pub(super) fn target(write: &DmlStatement) -> Option<Arc<TableMetadata>> {
    let provider = source_as_provider(&write.target).ok().filter(|_| matches!(write.op, WriteOp::Insert(_)))?;
    Some(provider.downcast_ref::<IcebergTable>()?.table.metadata.clone())
}

/// Replaces the casts that DataFusion has planned. Any other write comes back as it is.
pub(super) fn fit_rows(mut write: DmlStatement) -> Result<Transformed<DmlStatement>> {
    let (Some(table), LogicalPlan::Projection(_)) = (target(&write), &*write.input) else {
        return Ok(Transformed::no(write));
    };
    refuse_miscast(&write.input)?;
    let LogicalPlan::Projection(Projection { expr: mut exprs, input, .. }) = Arc::unwrap_or_clone(write.input) else {
        unreachable!("it was one above")
    };
    let mut source = InsertedRows { plan: Arc::unwrap_or_clone(input), is_changed: false, get_doubles: vec![] };
    let (rounded, has_long) = (long_numbers::count_rounded(&source.plan)?, long_numbers::has_any(&source.plan)?);
    for (expr, column) in exprs.iter_mut().zip(&table.definition().schema.columns) {
        let Expr::Alias(alias) = expr else { continue };
        if has_long || column.ty.is_nested() || column.ty == Type::Float || needs_exact(&arrow_type(&column.ty)) {
            source.fit(&mut alias.expr, column)?;
        }
        source.check_literals(&alias.expr, column)?;
    }
    if rounded > 0 && long_numbers::count_rounded(&source.plan)? < rounded {
        invalid!("A number has more than {DOUBLE_DIGITS} digits, which DataFusion's parser rounds. Put it in quotes.");
    }
    if has_long {
        long_numbers::check_query(&source.plan, &source.get_doubles)?;
    }
    write.input = LogicalPlan::Projection(Projection::try_new(exprs, source.plan.into())?).into();
    Ok(Transformed::new_transformed(write, source.is_changed))
}

/// Makes a failed cast of text or of an exact number name its column. The query's types must be final.
pub(super) fn name_columns(rows: LogicalPlan, table: &TableMetadata) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Projection(Projection { expr: mut exprs, input, schema, .. }) = rows else {
        return Ok(Transformed::no(rows));
    };
    let mut is_changed = false;
    for (expr, column) in exprs.iter_mut().zip(&table.definition().schema.columns) {
        if let Expr::Alias(alias) = expr
            && let Expr::Cast(cast) = &mut *alias.expr
            && column.ty != Type::String
            && *cast.field.data_type() == arrow_type(&column.ty)
            && let given = cast.expr.get_type(input.schema())?
            && (given.is_string() || given.is_integer() || given.is_decimal())
        {
            (*alias.expr, is_changed) = (fitted(std::mem::take(&mut *cast.expr), column), true);
        }
    }
    let rows = if is_changed {
        Projection::try_new(exprs, input)
    } else {
        Projection::try_new_with_schema(exprs, input, schema)
    };
    Ok(Transformed::new_transformed(LogicalPlan::Projection(rows?), is_changed))
}

/// The query that gives the rows.
struct InsertedRows<'a> {
    plan: LogicalPlan,
    is_changed: bool,
    /// The columns whose values are still doubles.
    get_doubles: Vec<&'a Column>,
}

impl<'a> InsertedRows<'a> {
    /// `value` takes the column's values from the query.
    fn fit(&mut self, value: &mut Expr, column: &'a Column) -> Result<()> {
        let given = if let Expr::Cast(cast) = &*value { &*cast.expr } else { &*value };
        let Some(at) = given.try_as_col().and_then(|name| self.plan.schema().maybe_index_of_column(name)) else {
            return Ok(());
        };
        self.is_changed |= fit_listed(&mut self.plan, at, column)?;
        if let Some(exact) = column_for_type(&self.plan, at, &arrow_type(&column.ty)) {
            (self.plan, self.is_changed) = (exact, true);
        }
        if self.plan.schema().field(at).data_type().is_floating() {
            self.get_doubles.push(column);
        }
        self.is_changed |= replace_cast(value, column, self.plan.schema())?;
        Ok(())
    }

    /// DataFusion would fail on a literal that does not fit, and name no column.
    fn check_literals(&self, value: &Expr, column: &Column) -> Result<()> {
        let at = value.try_as_col().and_then(|name| self.plan.schema().maybe_index_of_column(name));
        let (LogicalPlan::Values(values), Some(at)) = (&self.plan, at) else { return Ok(()) };
        match values.values.iter().find_map(|row| misfit(&row[at], column)) {
            Some(fault) => invalid!("{} {fault}. No row was added.", Name::exact(&column.name)),
            None => values.values.iter().try_for_each(|row| long_numbers::check_cell(&row[at], column)),
        }
    }
}

fn misfit(cell: &Expr, column: &Column) -> Option<String> {
    let (given, ty) = (if let Expr::Cast(cast) = cell { &*cast.expr } else { cell }, &column.ty);
    match (given, cell) {
        (Expr::Literal(value, _), _) if value.is_null() && column.required => {
            Some("is NOT NULL, and a row has no value for it".into())
        }
        (Expr::Literal(value, _), Expr::Cast(cast)) if !can_hold(cast.field.data_type(), value) => {
            let value = array_value_to_string(&value.to_array().ok()?, 0).ok()?;
            Some(format!("is {ty}, which cannot hold {value:.200}. Change the value or the column"))
        }
        (Expr::BinaryExpr(BinaryExpr { op: Operator::Minus, right, .. }), _)
            if arrow_type(ty).is_temporal() && number(right).is_some() && is_integer(given) =>
        {
            Some(format!("is {ty}, and is given a subtraction. Put a date in quotes, as in '2024-01-31'"))
        }
        _ => None,
    }
}

fn can_hold(ty: &DataType, value: &ScalarValue) -> bool {
    value.to_array().and_then(|value| cast_exactly(&value, ty, OnMisfit::Fail)).is_ok()
}

fn is_integer(expr: &Expr) -> bool {
    expr.get_type(&DFSchema::empty()).is_ok_and(|ty| ty.is_integer())
}

/// The rows of the statement's own `VALUES` are cast one by one.
#[recursive::recursive]
fn fit_listed(plan: &mut LogicalPlan, at: usize, column: &Column) -> Result<bool> {
    let below = |input: &mut Arc<LogicalPlan>| fit_listed(Arc::make_mut(input), at, column);
    match plan {
        LogicalPlan::Values(values) => {
            let no_columns = DFSchema::empty();
            values
                .values
                .iter_mut()
                .try_fold(false, |any, row| Ok(any | replace_cast(&mut row[at], column, &no_columns)?))
        }
        LogicalPlan::Union(union) => union.inputs.iter_mut().try_fold(false, |any, input| Ok(any | below(input)?)),
        LogicalPlan::Distinct(Distinct::All(input)) => below(input),
        LogicalPlan::Sort(sort) => below(&mut sort.input),
        LogicalPlan::Limit(limit) => below(&mut limit.input),
        _ => Ok(false),
    }
}

fn replace_cast(expr: &mut Expr, column: &Column, schema: &DFSchema) -> Result<bool> {
    let ty = arrow_type(&column.ty);
    let Expr::Cast(cast) = expr else { return Ok(false) };
    if *cast.field.data_type() != ty {
        return Ok(false);
    }
    let exact = for_type(&cast.expr, &ty, schema);
    let is_changed = exact.is_some();
    if let Some(exact) = exact {
        *cast.expr = exact;
    }
    let given = cast.expr.get_type(schema)?;
    if !(ty.is_nested() || ((ty.is_decimal() || ty == DataType::Float32) && given.is_floating())) {
        return Ok(is_changed);
    }
    // Finds a misfit before any row is read.
    fit(&given, column, &Name::exact(&column.name).to_string())?;
    *expr = fitted(std::mem::take(&mut *cast.expr), column);
    Ok(true)
}
