//! Changes to a statement's tree, for what DataFusion's planner gets wrong before any rule can see it.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use bigdecimal::BigDecimal;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    DataType, ExactNumberInfo, Expr, Ident, ObjectName, Query, Select, SelectItem, SetExpr, SetQuantifier, Statement,
    TableFactor, TypedString, UnaryOperator, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::context::StatementContext;
use super::resolved::ResolvedTable;
use crate::evolve::model::Name;
use crate::evolve::syntax::visit_mut;
use crate::exec::values::{DOUBLE_DIGITS, significant_digits};

type Flow = ControlFlow<Infallible>;

pub(super) fn amend(cx: &StatementContext<'_>, statement: &mut DataFusionStatement) {
    _ = visit_mut(statement, &mut Amend { cx, stores_values: false });
}

struct Amend<'a> {
    cx: &'a StatementContext<'a>,
    stores_values: bool,
}

impl VisitorMut for Amend<'_> {
    type Break = Infallible;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> Flow {
        self.stores_values |= matches!(statement, Statement::Insert(_) | Statement::Execute { .. });
        match statement {
            Statement::Insert(insert) => insert.source.as_deref_mut().map_or(Flow::Continue(()), by_position),
            _ => Flow::Continue(()),
        }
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

    /// A number that a double would round, or cannot hold, becomes `DOUBLE '..'`: the same double, but its digits are kept.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        let (sign, unsigned) = match &*expr {
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", &**expr),
            expr => ("", expr),
        };
        if let Expr::Value(value) = unsigned
            && let Value::Number(digits, _) = &value.value
            && (self.is_long(sign, digits) || (self.stores_values && digits.parse().is_ok_and(f64::is_infinite)))
        {
            let value = Value::SingleQuotedString(format!("{sign}{digits}")).with_span(value.span);
            let data_type = DataType::Double(ExactNumberInfo::None);
            *expr = Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false });
        }
        Flow::Continue(())
    }
}

impl Amend<'_> {
    fn is_long(&self, sign: &str, digits: &str) -> bool {
        if digits.len() as u64 <= DOUBLE_DIGITS {
            return false;
        }
        let text = &format!("{sign}{digits}");
        let is_integer = text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
        let survives = || text.parse::<f64>().is_ok_and(|double| double.to_string().parse().ok() == decimal(text));
        !is_integer
            && !self.cx.state.config_options().sql_parser.parse_float_as_decimal
            && significant_digits(text).is_some_and(|digits| digits > DOUBLE_DIGITS)
            && (self.stores_values || !survives())
    }
}

fn decimal(text: &str) -> Option<BigDecimal> {
    text.parse().ok()
}

/// An `INSERT` takes its query's columns by position: their names do not matter, and only `VALUES` that give
/// those very columns may be cast to them.
#[recursive::recursive]
fn by_position(query: &mut Query) -> Flow {
    if !query.pipe_operators.is_empty() {
        return query.visit(&mut InnerValues);
    }
    query.with.visit(&mut InnerValues)?;
    result_by_position(&mut query.body)
}

#[recursive::recursive]
fn result_by_position(body: &mut SetExpr) -> Flow {
    use SetQuantifier::{AllByName, ByName, DistinctByName};
    match body {
        SetExpr::Query(query) => by_position(query),
        SetExpr::SetOperation { set_quantifier: ByName | AllByName | DistinctByName, .. } => {
            derive_values(body);
            body.visit(&mut InnerValues)
        }
        SetExpr::SetOperation { left, right, .. } => {
            [left, right].into_iter().try_for_each(|side| result_by_position(side))
        }
        SetExpr::Select(select) => {
            name_apart(select);
            select.visit(&mut InnerValues)
        }
        other => other.visit(&mut InnerValues),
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

/// Turns `VALUES` into `SELECT * FROM (VALUES ..)`, whose types are its own.
struct InnerValues;

impl VisitorMut for InnerValues {
    type Break = Infallible;

    fn post_visit_query(&mut self, query: &mut Query) -> Flow {
        derive_values(&mut query.body);
        Flow::Continue(())
    }
}

#[recursive::recursive]
fn derive_values(body: &mut SetExpr) {
    static TEMPLATE: LazyLock<Select> = LazyLock::new(|| {
        let parser = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM (SELECT 1)");
        parser.and_then(|mut parser| parser.parse_select()).expect("it is valid SQL")
    });
    match body {
        SetExpr::SetOperation { left, right, .. } => {
            for side in [left, right] {
                derive_values(side);
            }
        }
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
