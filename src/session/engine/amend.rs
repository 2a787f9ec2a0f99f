//! Changes to a statement's tree, for what DataFusion's planner gets wrong before any rule can see it.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, Query, Select, SelectItem, SetExpr, SetQuantifier, Statement, Value, VisitorMut,
};
use itertools::Itertools;

use super::context::StatementContext;
use super::resolved::ResolvedTable;
use crate::evolve::model::Name;
use crate::evolve::syntax::visit_mut;
use crate::exec::values::Spelling;
use crate::exec::values::faults::values_lists::DeriveValues;

type Flow = ControlFlow<Infallible>;

pub(super) fn amend(cx: &StatementContext<'_>, statement: &mut DataFusionStatement, stores_values: bool) {
    let is_call = matches!(statement, DataFusionStatement::Statement(it) if matches!(**it, Statement::Execute { .. }));
    let mut spelling = if is_call { Spelling::of_arguments(stores_values) } else { Spelling::new(stores_values) };
    _ = visit_mut(statement, &mut spelling);
    _ = visit_mut(statement, &mut DeriveValues);
    _ = visit_mut(statement, &mut Amend { cx });
}

struct Amend<'a> {
    cx: &'a StatementContext<'a>,
}

impl VisitorMut for Amend<'_> {
    type Break = Infallible;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> Flow {
        if let Statement::Insert(insert) = statement
            && let Some(rows) = &mut insert.source
        {
            by_position(rows);
        }
        Flow::Continue(())
    }

    /// DataFusion takes three parts at most, so `a.b.t` in a nested namespace becomes `catalog."a.b".t`.
    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> Flow {
        let normalizer = IdentNormalizer::new(self.cx.state.config_options().sql_parser.enable_ident_normalization);
        let parts = name.0.iter().filter_map(|part| part.as_ident());
        let parts = parts.map(|part| Name::exact(normalizer.normalize(part.clone()))).collect_vec();
        let is_nested = |resolved: &ResolvedTable| parts.len() > 2 && resolved.name.namespace.join(".").contains('.');
        if let Some(resolved) = self.cx.resolver().find(&parts).filter(is_nested) {
            let parts = [resolved.catalog.name.clone(), resolved.name.namespace.join("."), resolved.name.name];
            *name = parts.map(|part| Ident::with_quote('"', part)).to_vec().into();
        }
        Flow::Continue(())
    }
}

/// An `INSERT` takes its query's columns by position, so their names do not matter.
fn by_position(query: &mut Query) {
    if query.pipe_operators.is_empty() {
        result_by_position(&mut query.body);
    }
}

#[recursive::recursive]
fn result_by_position(body: &mut SetExpr) {
    use SetQuantifier::{AllByName, ByName, DistinctByName};
    match body {
        SetExpr::Query(query) => by_position(query),
        SetExpr::SetOperation { set_quantifier: ByName | AllByName | DistinctByName, .. } => {}
        SetExpr::SetOperation { left, right, .. } => {
            [left, right].into_iter().for_each(|side| result_by_position(side))
        }
        SetExpr::Select(select) => name_apart(select),
        _ => {}
    }
}

/// Gives each column a name of its own. The first to have a name keeps it, for `ORDER BY` and the like.
fn name_apart(select: &mut Select) {
    let has_star = select
        .projection
        .iter()
        .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)));
    let mut names = HashSet::new();
    let mut is_first = |name: &Ident| names.insert(IdentNormalizer::default().normalize(name.clone()));
    for (position, item) in (1..).zip(&mut select.projection) {
        let expr = match item {
            SelectItem::UnnamedExpr(Expr::Identifier(name)) if !has_star && is_first(name) => continue,
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(names))
                if !has_star && names.last().is_some_and(&mut is_first) =>
            {
                continue;
            }
            SelectItem::ExprWithAlias { alias, .. } if is_first(alias) => continue,
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => expr,
            _ => continue,
        };
        let expr = std::mem::replace(expr, Expr::value(Value::Null));
        *item = SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', format!("(column {position})")) };
    }
}
