//! DataFusion casts the cells of `VALUES` while it plans them, and inside an `INSERT` to the table's columns by position,
//! wherever the list stands. We plan `FROM (VALUES ..)` ourselves, and a session spells every list that way.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, LogicalPlanBuilder, Values};
use datafusion::sql::sqlparser::ast::{Query, Select, SetExpr, TableFactor, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use crate::exec::values::refuse;

/// Gives `FROM (VALUES ..)` the types of its own cells. Each has an alias, which parts its own casts from DataFusion's.
#[derive(Debug)]
pub(crate) struct OwnTypes {
    /// Whether DataFusion must find a type for each column. If the rules are to follow, they have the say.
    pub is_checked: bool,
}

impl RelationPlanner for OwnTypes {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        match relation {
            TableFactor::Derived { subquery, alias, .. } if is_plain_values(&subquery) => {
                let SetExpr::Values(values) = *subquery.body else { unreachable!("it is plain VALUES") };
                let mut cell = |cell| context.sql_to_expr(cell, DFSchema::empty_ref()).map(marked);
                let rows = values.rows.into_iter().map(|row| row.content.into_iter().map(&mut cell).collect());
                Ok(RelationPlanning::Planned(PlannedRelation::new(self.values(rows.try_collect()?)?, alias).into()))
            }
            relation => Ok(RelationPlanning::Original(relation.into())),
        }
    }
}

impl OwnTypes {
    fn values(&self, rows: Vec<Vec<Expr>>) -> Result<LogicalPlan> {
        let width = rows.iter().map(Vec::len).all_equal_value().ok().filter(|width| *width > 0 && !self.is_checked);
        let Some(width) = width else { return LogicalPlanBuilder::values(rows)?.build() };
        LogicalPlanBuilder::values(rows.clone()).and_then(LogicalPlanBuilder::build).or_else(|_| {
            let fields = (1..=width).map(|number| Field::new(format!("column{number}"), DataType::Null, true));
            let schema = DFSchema::from_unqualified_fields(fields.collect(), Default::default())?.into();
            Ok(LogicalPlan::Values(Values { schema, values: rows }))
        })
    }
}

fn marked(cell: Expr) -> Expr {
    if cell.as_literal().is_some_and(|value| value.is_null()) { cell } else { cell.alias("cell") }
}

fn is_plain_values(query: &Query) -> bool {
    let Query { with: None, order_by: None, limit_clause: None, fetch: None, body, pipe_operators, .. } = query else {
        return false;
    };
    pipe_operators.is_empty() && matches!(&**body, SetExpr::Values(values) if !values.value_keyword)
}

/// A cell without DataFusion's cast. `wanted` is the type of the column that it goes into, if that is known.
pub(in crate::exec::values) fn as_written(cell: Expr, wanted: Option<&DataType>, is_stored: bool) -> Result<Expr> {
    let Expr::Cast(Cast { expr, field }) = &cell else {
        // DataFusion has given NULL a type.
        return Ok(if cell.as_literal().is_some_and(|value| value.is_null()) { Expr::default() } else { cell });
    };
    if matches!(**expr, Expr::Alias(_)) || wanted == Some(field.data_type()) {
        return Ok((**expr).clone());
    }
    // A host's own `sql()` has planned it, and nothing tells whose cast this is.
    if let Some(value) = expr.as_literal().filter(|value| is_stored && value.data_type().is_numeric())
        && value
            .cast_to(field.data_type())
            .and_then(|cast| cast.cast_to(&value.data_type()))
            .is_ok_and(|it| it != *value)
    {
        refuse!(
            "DataFusion would cast these VALUES to the table's columns, and change the number {value}. \
             Write SELECT * FROM (VALUES ..) in their place."
        );
    }
    Ok(cell)
}

/// Turns each `VALUES` into `SELECT * FROM (VALUES ..)`.
pub(crate) struct DeriveValues;

impl VisitorMut for DeriveValues {
    type Break = Infallible;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        derive(&mut query.body);
        ControlFlow::Continue(())
    }
}

#[recursive::recursive]
fn derive(body: &mut SetExpr) {
    static TEMPLATE: LazyLock<Select> = LazyLock::new(|| {
        let parser = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM (SELECT 1)");
        parser.and_then(|mut parser| parser.parse_select()).expect("it is valid SQL")
    });
    match body {
        SetExpr::SetOperation { left, right, .. } => [left, right].into_iter().for_each(|side| derive(side)),
        SetExpr::Values(_) => {
            let mut select = TEMPLATE.clone();
            if let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation {
                std::mem::swap(&mut *subquery.body, body);
            }
            *body = SetExpr::Select(select.into());
        }
        _ => {}
    }
}

#[test]
fn datafusion_still_has_the_fault() {
    let script = "CREATE TABLE t (qty INT, price DOUBLE); \
                  INSERT INTO t SELECT qty, price FROM (VALUES (9.99, 1)) v(price, qty); SELECT price FROM t";
    assert_eq!(super::by_datafusion(script), "9.0");
}
