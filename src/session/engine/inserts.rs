//! Plans an `INSERT` apart from its query. DataFusion would judge the query's types by Arrow's casts, which know
//! nothing of JSON or UUIDs.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, PlanType, Projection, Statement, ToStringifiedPlan};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{Query, Statement as SqlStatement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

/// Whether it is an `INSERT`, or explains or prepares one.
pub(super) fn is_insert(statement: &mut DataFusionStatement) -> bool {
    query_of(statement).is_some()
}

/// Plans any statement.
pub(super) async fn plan(state: &SessionState, mut statement: DataFusionStatement) -> Result<LogicalPlan> {
    let Some(query) = query_of(&mut statement) else { return state.statement_to_plan(statement).await };
    let mut alone = SqlStatement::Query(std::mem::replace(query, nulls(1)?));
    if let DataFusionStatement::Statement(whole) = &statement
        && let SqlStatement::Prepare { name, data_types, .. } = &**whole
    {
        alone = SqlStatement::Prepare { name: name.clone(), data_types: data_types.clone(), statement: alone.into() };
    }
    let rows = match state.statement_to_plan(DataFusionStatement::Statement(alone.into())).await? {
        LogicalPlan::Statement(Statement::Prepare(prepared)) => prepared.input,
        rows => Arc::new(rows),
    };
    if let Some(query) = query_of(&mut statement) {
        *query = nulls(rows.schema().fields().len())?;
    }
    let grafted = state.statement_to_plan(statement).await?.transform_up(|node| {
        Ok(Transformed::yes(match node {
            LogicalPlan::Dml(mut write) => {
                if let LogicalPlan::Projection(by_column) = &*write.input {
                    write.input = Arc::new(LogicalPlan::Projection(over(by_column, rows.clone())?));
                }
                LogicalPlan::Dml(write)
            }
            LogicalPlan::Explain(mut explain) => {
                explain.stringified_plans = vec![explain.plan.to_stringified(PlanType::InitialLogicalPlan)];
                LogicalPlan::Explain(explain)
            }
            other => other,
        }))
    });
    Ok(grafted?.data)
}

fn query_of(statement: &mut DataFusionStatement) -> Option<&mut Box<Query>> {
    let mut statement = match statement {
        DataFusionStatement::Explain(explain) => return query_of(&mut explain.statement),
        DataFusionStatement::Statement(statement) => &mut **statement,
        _ => return None,
    };
    while let SqlStatement::Prepare { statement: inner, .. } | SqlStatement::Explain { statement: inner, .. } =
        statement
    {
        statement = inner;
    }
    if let SqlStatement::Insert(insert) = statement { insert.source.as_mut() } else { None }
}

/// A query that goes into any columns.
fn nulls(count: usize) -> Result<Box<Query>> {
    let sql = format!("SELECT {}", (0..count).map(|at| format!("NULL AS c{at}")).join(", "));
    Ok(Parser::new(&GenericDialect).try_with_sql(&sql)?.parse_query()?)
}

/// The projection, with the columns of `rows` in place of those of its input.
fn over(projection: &Projection, rows: Arc<LogicalPlan>) -> Result<Projection> {
    let replaced = projection.expr.iter().map(|value| {
        let replaced = value.clone().transform_up(|part| {
            let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
            let position = projection.input.schema().index_of_column(column)?;
            Ok(Transformed::yes(Expr::from(rows.schema().qualified_field(position))))
        });
        replaced.map(|replaced| replaced.data)
    });
    Projection::try_new(replaced.try_collect()?, rows.clone())
}
