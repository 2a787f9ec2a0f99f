//! The rules for whole statements.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{DdlStatement, DmlStatement, Expr, LogicalPlan, Projection, WriteOp};
use itertools::Itertools;

use super::Rules;
use super::plans::{Goal, columns_of, project};
use super::shown::kind_for;
use crate::evolve::model::{Column, Schema};
use crate::exec::values::cast::CastKind;
use crate::table::format::column_type;

/// What a query is planned for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Rows,
    /// Only the types of its columns, for a table.
    Schema,
}

/// Gives the schema of the table, if a write is an `INSERT` into an Iceberg table.
type SchemaOf<'a> = &'a dyn Fn(&DmlStatement) -> Option<Arc<Schema>>;

impl Rules<'_> {
    /// Takes a statement, as DataFusion has planned it, through the rules.
    pub fn statement(&self, plan: LogicalPlan, purpose: Purpose, schema_of: SchemaOf) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::Dml(mut write) => {
                let schema = schema_of(&write);
                let rows = Arc::unwrap_or_clone(write.input);
                write.input = Arc::new(match (schema, &write.op) {
                    (Some(schema), _) => self.inserted(rows, &schema.columns)?,
                    (_, WriteOp::Insert(_)) => self.stored().in_own_types(rows)?,
                    // The table's provider looks for its filters in the plan as it stands.
                    _ => rows,
                });
                Ok(LogicalPlan::Dml(write))
            }
            LogicalPlan::Explain(_)
            | LogicalPlan::Analyze(_)
            | LogicalPlan::Copy(_)
            | LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_) | DdlStatement::CreateView(_)) => {
                Ok(plan.map_children(|inner| self.statement(inner, purpose, schema_of).map(Transformed::yes))?.data)
            }
            LogicalPlan::Ddl(_) | LogicalPlan::Statement(_) | LogicalPlan::DescribeTable(_) => Ok(plan),
            query => self.query(query, purpose),
        }
    }

    /// The rows of `CREATE TABLE .. AS`, whose `columns` have the types that the query shows.
    pub fn created(&self, query: LogicalPlan, columns: &[Column]) -> Result<LogicalPlan> {
        let rules = self.stored();
        let rows = rules.plan(query, &columns.iter().map(Goal::Column).collect_vec())?;
        let values = columns_of(&rows).into_iter().zip(columns).map(|(value, column)| {
            let kind = kind_for(&value, &column_type(&column.ty), CastKind::Insert);
            rules.store(value, column, kind)
        });
        project(rows, values.try_collect()?)
    }

    /// The rows of an `INSERT`, with the store assignment in place of DataFusion's casts.
    pub(super) fn inserted(&self, rows: LogicalPlan, columns: &[Column]) -> Result<LogicalPlan> {
        let rows = match rows {
            LogicalPlan::Projection(Projection { expr, input, .. }) => {
                LogicalPlan::Projection(Projection::try_new(expr.into_iter().map(uncast).collect(), input)?)
            }
            other => other,
        };
        let rules = self.stored();
        let rows = rules.plan(rows, &columns.iter().map(Goal::Column).collect_vec())?;
        let values = columns_of(&rows).into_iter().zip(columns);
        project(rows, values.map(|(value, column)| rules.store(value, column, CastKind::Insert)).try_collect()?)
    }

    fn in_own_types(&self, rows: LogicalPlan) -> Result<LogicalPlan> {
        let schema = rows.schema().clone();
        let rows = self.plan(rows, &[])?;
        let values = columns_of(&rows).into_iter().zip(schema.fields());
        project(
            rows,
            values.map(|(value, field)| self.cast(value, field.data_type(), CastKind::Implicit)).try_collect()?,
        )
    }
}

fn uncast(mut value: Expr) -> Expr {
    if let Expr::Alias(alias) = &mut value
        && let Expr::Cast(cast) = &mut *alias.expr
        && matches!(*cast.expr, Expr::Column(_) | Expr::Literal(..))
    {
        *alias.expr = std::mem::take(&mut *cast.expr);
    }
    value
}
