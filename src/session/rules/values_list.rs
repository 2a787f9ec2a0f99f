//! `VALUES` inside an `INSERT`'s query. DataFusion casts any such list to the table's columns, by position.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Query, SetExpr, TableFactor};
use itertools::Itertools;

use crate::error::Error;

/// Gives `FROM (VALUES ..)` the types of its own values, wherever it stands.
#[derive(Debug)]
pub(super) struct DerivedValues;

impl RelationPlanner for DerivedValues {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        match relation {
            TableFactor::Derived { subquery, alias, .. } if is_plain_values(&subquery) => {
                let SetExpr::Values(values) = *subquery.body else { unreachable!("it is plain VALUES") };
                let no_columns = DFSchema::empty();
                let mut cell = |cell| context.sql_to_expr(cell, &no_columns).map(mark_if_lossy);
                let rows = values.rows.into_iter().map(|row| row.content.into_iter().map(&mut cell).collect());
                let plan = LogicalPlanBuilder::values(rows.try_collect()?)?.build()?;
                Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias).into()))
            }
            relation => Ok(RelationPlanning::Original(relation.into())),
        }
    }
}

fn is_plain_values(query: &Query) -> bool {
    let Query { with: None, order_by: None, limit_clause: None, fetch: None, body, pipe_operators, .. } = query else {
        return false;
    };
    pipe_operators.is_empty() && matches!(&**body, SetExpr::Values(values) if !values.value_keyword)
}

/// Tells a cast that the user wrote from one that [`refuse_miscast`] looks for.
fn mark_if_lossy(cell: Expr) -> Expr {
    if is_lossy(&cell) { cell.alias("cast") } else { cell }
}

/// Whether this casts a number to a type that changes it.
fn is_lossy(cell: &Expr) -> bool {
    let Expr::Cast(Cast { expr, field }) = cell else { return false };
    expr.as_literal().filter(|value| value.data_type() == DataType::Float64 && !value.is_null()).is_some_and(|value| {
        let back = value.cast_to(field.data_type()).and_then(|cast| cast.cast_to(&DataType::Float64));
        back.is_ok_and(|back| back != *value)
    })
}

/// Fails if DataFusion has changed a number in `WITH v AS (VALUES ..)`, which no hook can prevent. A session
/// writes that as `FROM (VALUES ..)` first, but the context's own `sql()` does not.
pub(super) fn refuse_miscast(rows: &LogicalPlan) -> Result<()> {
    let check = rows.apply_with_subqueries(|node| {
        let LogicalPlan::SubqueryAlias(named) = node else { return Ok(TreeNodeRecursion::Continue) };
        let renamed = if let LogicalPlan::Projection(names) = &*named.input { &names.input } else { &named.input };
        match &**renamed {
            LogicalPlan::Values(values) if values.values.iter().flatten().any(is_lossy) => {
                Err(Error::Invalid(format!(
                    "DataFusion would cast the VALUES of {} to the table's columns, and change a number. \
                 Write SELECT * FROM (VALUES ..) in their place.",
                    named.alias
                ))
                .into())
            }
            _ => Ok(TreeNodeRecursion::Continue),
        }
    });
    check.map(drop)
}
