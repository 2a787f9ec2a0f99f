//! The SQL that DataFusion plans for us: its own, with more types and functions, and numbers that keep their digits.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{DFSchema, Result};
use datafusion::error::DataFusionError;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, ExactNumberInfo, TimezoneInfo, TypedString, Value, VisitorMut,
};

use super::cast::{DOUBLE_DIGITS, prints_as};
use super::faults::precedence;
use super::faults::values_lists::OwnTypes;
use super::functions::{self, declared};
use crate::error::{Error, nearest};
use crate::evolve::model::Numeral;
use crate::table::format::variant_fields;

/// The name of the field of a cast to `TIMESTAMP(9)`, which DataFusion plans just as one to `TIMESTAMP`.
pub(super) const NANOSECONDS: &str = "nanoseconds";
/// The same for `TIMESTAMPTZ`, which it plans without a zone unless the session has one.
pub(super) const ZONED: &str = "zoned";

/// The state that plans our statements. In those that store values, a number with a point is a decimal.
pub(crate) fn planning_state(
    host: &SessionState,
    stores_values: bool,
    change: impl FnOnce(SessionStateBuilder) -> SessionStateBuilder,
) -> SessionState {
    let mut state = rebuilt(host, |mut builder| {
        let types =
            Types { host: builder.type_planner().take(), zone: host.config_options().execution.time_zone.clone() };
        builder.expr_planners().get_or_insert_default().push(Arc::new(JsonOperators));
        builder.relation_planners().get_or_insert_default().insert(0, Arc::new(OwnTypes { is_checked: false }));
        change(builder.with_type_planner(Arc::new(types)))
    });
    state.config_mut().options_mut().sql_parser.parse_float_as_decimal |= stores_values;
    for function in functions::added() {
        if state.udf(function.name()).ok().is_none_or(|known| functions::is_built_in(&known)) {
            drop(state.register_udf(function.clone()));
        }
    }
    state
}

/// The state with a change that only a builder can make.
pub(crate) fn rebuilt(
    before: &SessionState,
    change: impl FnOnce(SessionStateBuilder) -> SessionStateBuilder,
) -> SessionState {
    let mut builder = SessionStateBuilder::from(before.clone()).with_session_id(before.session_id().into());
    if let Some(config) = builder.config() {
        config.options_mut().catalog.create_default_catalog_and_schema = false;
    }
    let mut state = change(builder).build();
    // The builder registers functions in any order, so an alias may have displaced a host's function of that name.
    for (name, function) in before.scalar_functions() {
        if function.name() == name && state.udf(name).is_ok_and(|now| now.name() != name) {
            drop(state.register_udf(function.clone()));
        }
    }
    state
}

/// Our error, if DataFusion's says that a function is unknown.
pub(crate) fn unknown_function(error: &DataFusionError, state: &SessionState) -> Option<Error> {
    let message = error.find_root().message();
    let name = message.strip_prefix("Invalid function '")?.split_once("'.")?.0;
    let known = state.scalar_functions().keys().chain(state.higher_order_functions().keys());
    let known = known.chain(state.aggregate_functions().keys()).chain(state.window_functions().keys());
    if state.window_functions().contains_key(name) {
        return Some(Error::Invalid(format!("{name} is a window function. Add OVER (..).")));
    }
    let nearest = functions::synonym(name).map(str::to_owned);
    let nearest = nearest.or_else(|| self::nearest(name, known.map(String::as_str)).map(|name| name.as_str().into()));
    let hint = nearest.map_or("SHOW FUNCTIONS lists them.".into(), |nearest| format!("Did you mean {nearest}?"));
    Some(Error::Invalid(format!("There is no function {name}. {hint}")))
}

/// Iceberg's types that DataFusion's `CAST` lacks, or does not tell apart.
#[derive(Debug)]
struct Types {
    host: Option<Arc<dyn TypePlanner>>,
    zone: Option<String>,
}

impl TypePlanner for Types {
    fn plan_type_field(&self, ty: &ast::DataType) -> Result<Option<FieldRef>> {
        if let Some(field) = self.host.as_ref().map(|host| host.plan_type_field(ty)).transpose()?.flatten() {
            return Ok(Some(field));
        }
        let nanoseconds = |zone: Option<&str>| DataType::Timestamp(TimeUnit::Nanosecond, zone.map(Into::into));
        let is_zoned = |zone: &TimezoneInfo| matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone);
        let zone = self.zone.as_deref();
        let (name, ty) = match ty {
            ast::DataType::Uuid => ("", DataType::FixedSizeBinary(16)),
            ast::DataType::Binary(None) => ("", DataType::Binary),
            ast::DataType::Timestamp(None, kind) if is_zoned(kind) => (ZONED, nanoseconds(zone)),
            ast::DataType::Timestamp(Some(6), kind) if is_zoned(kind) => {
                (ZONED, DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into)))
            }
            ast::DataType::Timestamp(Some(9), kind) => (NANOSECONDS, nanoseconds(zone.filter(|_| is_zoned(kind)))),
            ast::DataType::Custom(name, modifiers) if modifiers.is_empty() => match &*name.to_string().to_uppercase() {
                "VARIANT" => ("", DataType::Struct(variant_fields())),
                "TIMESTAMP_NS" => (NANOSECONDS, nanoseconds(None)),
                "TIMESTAMPTZ_NS" => (NANOSECONDS, nanoseconds(zone.or(Some("UTC")))),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(Field::new(name, ty, true).into()))
    }
}

#[derive(Debug)]
struct JsonOperators;

impl ExprPlanner for JsonOperators {
    fn plan_binary_op(&self, expr: RawBinaryExpr, _: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        Ok(match expr.op {
            BinaryOperator::Arrow => PlannerResult::Planned(declared("->").call(vec![expr.left, expr.right])),
            BinaryOperator::LongArrow => PlannerResult::Planned(declared("->>").call(vec![expr.left, expr.right])),
            _ => PlannerResult::Original(expr),
        })
    }
}

/// Changes to the tree of an expression, for what DataFusion's planner would lose before any rule can see it.
pub(crate) struct Spelling {
    stores_values: bool,
    /// How many comparisons and casts to a decimal are around the expression, or 1 for an argument of `EXECUTE`.
    exact_contexts: usize,
    intervals: usize,
}

impl Spelling {
    pub fn new(stores_values: bool) -> Self {
        Self { stores_values, exact_contexts: 0, intervals: 0 }
    }

    /// For arguments, which may end up anywhere in a query.
    pub fn of_arguments(stores_values: bool) -> Self {
        Self { exact_contexts: 1, ..Self::new(stores_values) }
    }

    /// The type that a number needs spelt out. One with an exponent is a double, and in a query one that is too long for
    /// a double is a decimal where it meets one.
    fn type_of(&self, number: &str) -> Option<ast::DataType> {
        if number.contains(['e', 'E']) {
            return self.stores_values.then_some(ast::DataType::Double(ExactNumberInfo::None));
        }
        if self.stores_values
            || self.exact_contexts == 0
            || number.len() <= DOUBLE_DIGITS
            || number.parse::<u64>().is_ok()
        {
            return None;
        }
        let (whole, places) = Numeral::parse(number)?.size();
        let is_lost = !prints_as(number.parse::<f64>().ok()?, number) && whole + places <= 76;
        is_lost.then_some(ast::DataType::Decimal(ExactNumberInfo::PrecisionAndScale((whole + places) as u64, places)))
    }
}

fn is_exact_context(expr: &ast::Expr) -> bool {
    use BinaryOperator::*;
    use ast::Expr::*;
    match expr {
        BinaryOp { op, .. } => matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship),
        Cast { data_type, .. } => {
            matches!(data_type, ast::DataType::Decimal(_) | ast::DataType::Numeric(_) | ast::DataType::BigInt(_))
        }
        _ => matches!(expr, Between { .. } | InList { .. } | IsDistinctFrom(..) | IsNotDistinctFrom(..)),
    }
}

impl VisitorMut for Spelling {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Infallible> {
        self.exact_contexts += usize::from(is_exact_context(expr));
        self.intervals += usize::from(matches!(expr, ast::Expr::Interval(_)));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Infallible> {
        self.exact_contexts -= usize::from(is_exact_context(expr));
        self.intervals -= usize::from(matches!(expr, ast::Expr::Interval(_)));
        precedence::regroup(expr);
        if let ast::Expr::Value(value) = expr
            && let Value::Number(number, _) = &value.value
            && let Some(data_type) = self.type_of(number).filter(|_| self.intervals == 0)
        {
            let value = Value::SingleQuotedString(number.clone()).with_span(value.span);
            *expr = ast::Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false });
        }
        ControlFlow::Continue(())
    }
}
