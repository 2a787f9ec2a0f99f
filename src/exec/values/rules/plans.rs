//! Takes the rules through a query, from its tables up.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column as ColumnName, DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, RecursiveQuery, Subquery, Union, Values};
use itertools::Itertools;

use super::aggregates::with_calls_alone;
use super::{Rules, Use};
use crate::evolve::model::{Column, Name};
use crate::exec::values::cast::CastKind;
use crate::exec::values::faults::values_lists;
use crate::exec::values::kernel::Kernel;
use crate::exec::values::refuse;
use crate::exec::values::typed::Typed;
use crate::table::format::column_type;

/// Where the values of a query's column go, and nowhere else.
#[derive(Clone, Copy, Default)]
pub(super) enum Goal<'a> {
    #[default]
    Unknown,
    Column(&'a Column),
    /// To the user, in this type.
    Shown(&'a DataType),
}

impl Rules<'_> {
    /// `goals` are those of the plan's first columns.
    #[recursive::recursive]
    pub(super) fn plan(&self, node: LogicalPlan, goals: &[Goal]) -> Result<LogicalPlan> {
        let node = match node {
            // A scan's filters only prune, and an extension's expressions are the host's affair.
            LogicalPlan::TableScan(_) | LogicalPlan::EmptyRelation(_) => return Ok(node),
            LogicalPlan::Subquery(subquery) => return self.subquery(subquery).map(LogicalPlan::Subquery),
            LogicalPlan::Values(values) => return self.values(values, goals),
            LogicalPlan::Union(union) => return self.union(union, goals),
            LogicalPlan::RecursiveQuery(query) => return self.recursive_query(query),
            LogicalPlan::Join(mut join) => {
                join.left = self.plan(Arc::unwrap_or_clone(join.left), &[])?.into();
                // A lateral join's right side reads the left one.
                let left = Rules { schema: join.left.schema(), ..*self };
                join.right = Rules { outer: Some(&left), ..*self }.plan(Arc::unwrap_or_clone(join.right), &[])?.into();
                for (left, right) in &mut join.on {
                    let key = |key: &mut Expr, side: &LogicalPlan| {
                        Rules { schema: side.schema(), ..*self }.resolve(std::mem::take(key))
                    };
                    let mut keys = self.comparable(vec![key(left, &join.left)?, key(right, &join.right)?])?;
                    (*left, *right) = (keys.remove(0).into_expr(), keys.remove(0).into_expr());
                }
                let schema = merge_schema(&[&join.left, &join.right]);
                let rules = Rules { schema: &schema, is_condition: true, ..*self };
                join.filter = join.filter.map(|filter| rules.resolve(filter).map(Typed::into_expr)).transpose()?;
                return LogicalPlan::Join(join).recompute_schema();
            }
            node => {
                let below = goals_below(&node, goals);
                node.map_children(|input| self.plan(input, &below).map(Transformed::yes))?.data
            }
        };
        if matches!(node, LogicalPlan::Extension(_) | LogicalPlan::Unnest(_)) {
            return node.recompute_schema();
        }
        let schema = match &node.inputs()[..] {
            [only] => only.schema().clone(),
            inputs => merge_schema(inputs).into(),
        };
        let rules = Rules { schema: &schema, is_condition: matches!(node, LogicalPlan::Filter(_)), ..*self };
        let names = NamePreserver::new(&node);
        let mut goals =
            goals.iter().copied().filter(|_| matches!(node, LogicalPlan::Projection(_))).collect_vec().into_iter();
        let resolved = node.map_expressions(|expr| match expr {
            // Each key of a `ROLLUP` is a column.
            Expr::GroupingSet(_) => {
                expr.map_children(|key| rules.named(key, &names, Goal::Unknown).map(Transformed::yes))
            }
            _ => rules.named(expr, &names, goals.next().unwrap_or_default()).map(Transformed::yes),
        });
        with_calls_alone(resolved?.data)
    }

    /// Resolves an expression that keeps its name.
    fn named(&self, expr: Expr, names: &NamePreserver, goal: Goal) -> Result<Expr> {
        match expr {
            Expr::Column(_) => Ok(expr),
            Expr::Alias(mut alias) => {
                *alias.expr = self.toward(*alias.expr, goal)?.into_expr();
                Ok(Expr::Alias(alias))
            }
            _ => Ok(names.save(&expr).restore(self.toward(expr, goal)?.into_expr())),
        }
    }

    /// Resolves an expression. Its arithmetic is rounded just once, to the type of its goal.
    fn toward(&self, expr: Expr, goal: Goal) -> Result<Typed> {
        let value =
            if let Goal::Column(column) = goal { self.for_column(column).resolve(expr) } else { self.resolve(expr) }?;
        match goal {
            Goal::Column(column) if value.is_pending() => self.store(value, column, CastKind::Insert),
            Goal::Shown(ty) if value.is_quotient() && (ty.is_decimal() || ty.is_floating()) => {
                self.cast(value, ty, CastKind::Implicit)
            }
            _ => Ok(value),
        }
    }

    fn values(&self, Values { schema, values: rows }: Values, goals: &[Goal]) -> Result<LogicalPlan> {
        let rules = Rules { schema: DFSchema::empty_ref(), ..*self };
        let mut rows = rows.into_iter().map(Vec::into_iter).collect_vec();
        let mut resolved = vec![vec![]; rows.len()];
        let mut fields = vec![];
        for (at, field) in schema.fields().iter().enumerate() {
            let goal = goals.get(at).copied().unwrap_or_default();
            let cells = rows.iter_mut().filter_map(Iterator::next).map(|cell| rules.cell(cell, goal)).try_collect()?;
            let cells = rules.unified(cells, Use::Choose)?;
            fields.push(Field::new(field.name(), cells[0].ty().clone(), true));
            resolved.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell.into_expr()));
        }
        let schema = DFSchema::from_unqualified_fields(fields.into(), Default::default())?.into();
        Ok(LogicalPlan::Values(Values { schema, values: resolved }))
    }

    /// A cell that goes into a column is cast to it by itself, and fails before any row is written.
    fn cell(&self, cell: Expr, goal: Goal) -> Result<Typed> {
        let Goal::Column(column) = goal else {
            return Ok(self.resolve(values_lists::as_written(cell, None, self.is_stored)?)?.finished());
        };
        let value = self.toward(values_lists::as_written(cell, Some(&column_type(&column.ty)), true)?, goal)?;
        let stored = self.store(value, column, CastKind::Insert)?;
        if let Some(expr) = stored.expr() {
            Kernel::check_constant(expr)?;
        }
        if column.required && stored.literal().is_some_and(|value| value.is_null()) {
            refuse!("{} is NOT NULL, and a row has no value for it. No row was added.", Name::exact(&column.name));
        }
        Ok(stored)
    }

    fn union(&self, Union { inputs, schema }: Union, goals: &[Goal]) -> Result<LogicalPlan> {
        let goals =
            goals.iter().map(|goal| if let Goal::Shown(_) = goal { Goal::Unknown } else { *goal }).collect_vec();
        let inputs: Vec<_> =
            inputs.into_iter().map(|input| self.plan(Arc::unwrap_or_clone(input), &goals)).try_collect()?;
        let mut columns = inputs.iter().map(|input| columns_of(input).into_iter()).collect_vec();
        let mut projected = vec![vec![]; inputs.len()];
        let mut fields = vec![];
        for (at, (table, field)) in schema.iter().enumerate() {
            let given = columns.iter_mut().filter_map(Iterator::next).collect_vec();
            let alike = match goals.get(at) {
                Some(Goal::Column(column)) if !given.iter().map(Typed::ty).all_equal() => {
                    given.into_iter().map(|value| self.store(value, column, CastKind::Insert)).try_collect()?
                }
                _ => self.unified(given, Use::Combine)?,
            };
            let is_nullable = field.is_nullable() || inputs.iter().any(|input| input.schema().field(at).is_nullable());
            let field = field.as_ref().clone().with_data_type(alike[0].ty().clone()).with_nullable(is_nullable);
            fields.push((table.cloned(), field.into()));
            projected.iter_mut().zip(alike).for_each(|(values, value)| values.push(value));
        }
        let inputs = inputs.into_iter().zip(projected).map(|(input, values)| project(input, values).map(Arc::new));
        let schema = DFSchema::new_with_metadata(fields, schema.metadata().clone())?.into();
        Ok(LogicalPlan::Union(Union { inputs: inputs.try_collect()?, schema }))
    }

    /// Both terms keep the types that the query was planned with, as its scan of itself has those.
    fn recursive_query(&self, query: RecursiveQuery) -> Result<LogicalPlan> {
        let types = query.static_term.schema().fields().iter().map(|field| field.data_type().clone()).collect_vec();
        let term = |term: Arc<LogicalPlan>| {
            let term = self.plan(without_decimal_casts(Arc::unwrap_or_clone(term))?, &[])?;
            let values = columns_of(&term).into_iter().zip(&types).map(|(value, ty)| {
                self.cast(value, ty, if ty.is_decimal() { CastKind::Lossless } else { CastKind::Implicit })
            });
            project(term, values.try_collect()?).map(Arc::new)
        };
        let (first, next) = (term(query.static_term)?, term(query.recursive_term)?);
        RecursiveQuery::try_new(query.name, first, next, query.is_distinct).map(LogicalPlan::RecursiveQuery)
    }

    fn subquery(&self, subquery: Subquery) -> Result<Subquery> {
        let rules = Rules { outer: Some(self), parameters: &[], is_condition: false, ..self.for_operand() };
        let plan = rules.plan(Arc::unwrap_or_clone(subquery.subquery), &[])?;
        let outer_ref_columns =
            subquery.outer_ref_columns.into_iter().map(|column| rules.resolve(column).map(Typed::into_expr));
        Ok(Subquery { subquery: plan.into(), outer_ref_columns: outer_ref_columns.try_collect()?, ..subquery })
    }

    pub(super) fn subquery_expression(&self, mut expr: Expr) -> Result<Typed> {
        let (subquery, compared) = match &mut expr {
            Expr::ScalarSubquery(subquery) => (subquery, None),
            Expr::Exists(exists) => (&mut exists.subquery, None),
            Expr::InSubquery(test) => (&mut test.subquery, Some(&mut *test.expr)),
            Expr::SetComparison(test) => (&mut test.subquery, Some(&mut *test.expr)),
            _ => return self.resolve(expr),
        };
        *subquery = self.subquery(subquery.clone())?;
        if let (Some(compared), Ok(listed)) = (compared, columns_of(&subquery.subquery).into_iter().exactly_one()) {
            let rules = Rules { is_condition: false, ..self.for_operand() };
            let mut sides = rules.comparable(vec![rules.resolve(std::mem::take(compared))?, listed])?;
            *compared = sides.remove(0).into_expr();
            subquery.subquery = project((*subquery.subquery).clone(), sides)?.into();
        }
        self.keep(expr)
    }
}

/// The goals of the columns of the node's input. A column has none if the node uses it for anything else too.
fn goals_below<'a>(node: &LogicalPlan, goals: &[Goal<'a>]) -> Vec<Goal<'a>> {
    let [input] = node.inputs()[..] else { return vec![] };
    if goals.is_empty() {
        return vec![];
    }
    let position = |column: &ColumnName| input.schema().maybe_index_of_column(column);
    let expressions = node.expressions();
    let uses = expressions.iter().flat_map(Expr::column_refs).filter_map(position).counts();
    let mut below = vec![Goal::Unknown; input.schema().fields().len()];
    for (at, goal) in goals.iter().enumerate() {
        let (source, own_uses) = match node {
            LogicalPlan::Projection(_) => match &expressions[at] {
                Expr::Alias(alias) => (alias.expr.try_as_col().and_then(position), 1),
                expr => (expr.try_as_col().and_then(position), 1),
            },
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) | LogicalPlan::Filter(_) => {
                (Some(at), 0)
            }
            _ => return vec![],
        };
        if let Some(source) = source.filter(|source| uses.get(source).copied().unwrap_or(0) == own_uses) {
            below[source] = *goal;
        }
    }
    below
}

/// DataFusion casts a recursive term to the types of the first, where a literal's few digits would round it unseen.
fn without_decimal_casts(term: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Projection(Projection { expr, input, .. }) = term else { return Ok(term) };
    let uncast = expr.into_iter().map(|expr| {
        let name = NamePreserver::new_for_projection().save(&expr);
        name.restore(match expr.unalias() {
            Expr::Cast(cast) if cast.field.data_type().is_decimal() && cast.expr.any_column_refs() => *cast.expr,
            other => other,
        })
    });
    Projection::try_new(uncast.collect(), input).map(LogicalPlan::Projection)
}

pub(super) fn columns_of(plan: &LogicalPlan) -> Vec<Typed> {
    plan.schema().iter().map(|column| Typed::leaf(Expr::from(column), column.1.data_type().clone())).collect()
}

/// The plan with other values under the names of its columns.
pub(super) fn project(plan: LogicalPlan, values: Vec<Typed>) -> Result<LogicalPlan> {
    let values = values.into_iter().map(Typed::into_expr).collect_vec();
    if values.iter().all(|value| matches!(value, Expr::Column(_))) {
        return Ok(plan);
    }
    let named = values.into_iter().zip(plan.schema().iter()).map(|(value, (table, field))| match value {
        Expr::Column(_) => value,
        _ => value.alias_qualified(table.cloned(), field.name()),
    });
    Projection::try_new(named.collect(), plan.into()).map(LogicalPlan::Projection)
}
