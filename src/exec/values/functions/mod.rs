//! Every function and operator, with a verdict for each family of its arguments.

mod aggregates;
mod arithmetic;
mod bytes;
mod call;
mod choices;
mod declared;
mod json;
mod lists;
mod patterns;
mod regexes;
mod signature;
mod table;
mod text;
mod times;

use std::any::{Any, TypeId};
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use datafusion::common::Result;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, HigherOrderUDF, Operator, ScalarUDF, WindowFunctionDefinition};
use itertools::Itertools;

use self::call::{Call, Callee};
pub(super) use self::declared::{added, declared, synonym};
use self::table::{ADDED, AGGREGATES, OPERATORS, Row, SCALARS, Verdict};
use super::family::sql_name;
use super::refuse;
use super::rules::Rules;
use super::typed::Typed;

/// The functions whose arguments go where their result does.
const CHOOSERS: [&str; 5] = ["coalesce", "nvl", "ifnull", "nvl2", "if"];

/// The Rust types of DataFusion's own functions. One that a host registers has another, whatever its name.
static BUILT_IN: LazyLock<HashSet<TypeId>> = LazyLock::new(|| {
    let scalars = SessionStateDefaults::default_scalar_functions().into_iter().map(|it| rust_type(&**it.inner()));
    let aggregates = SessionStateDefaults::default_aggregate_functions().into_iter().map(|it| rust_type(&**it.inner()));
    let windows = SessionStateDefaults::default_window_functions().into_iter().map(|it| rust_type(&**it.inner()));
    let lambdas = SessionStateDefaults::default_higher_order_functions().into_iter().map(|it| rust_type(&**it.inner()));
    scalars.chain(aggregates).chain(windows).chain(lambdas).collect()
});

fn rust_type(function: &dyn Any) -> TypeId {
    function.type_id()
}

pub(super) fn is_built_in(function: &ScalarUDF) -> bool {
    BUILT_IN.contains(&rust_type(&**function.inner()))
}

pub(super) fn scalar(rules: &Rules, ScalarFunction { func, args }: ScalarFunction) -> Result<Typed> {
    let is_ours = is_built_in(&func) || declared::is_declared(&func);
    let has_condition = ["if", "nvl2"].contains(&func.name());
    let arguments = args.into_iter().enumerate().map(|(at, argument)| {
        let is_chosen = is_ours && CHOOSERS.contains(&func.name()) && (at > 0 || !has_condition);
        if is_chosen { rules.resolve(argument) } else { rules.for_operand().resolve(argument) }
    });
    let call = Call { rules, name: func.name(), arguments: arguments.try_collect()?, callee: Callee::Scalar(&func) };
    if is_ours { judged(call) } else { call.keep_the_hosts() }
}

pub(super) fn operator(rules: &Rules, operator: Operator, arguments: Vec<Typed>) -> Result<Typed> {
    judged(Call { rules, name: &operator.to_string(), arguments, callee: Callee::Operator(operator) })
}

/// `call` is that of an aggregate or window function, without its arguments.
pub(super) fn aggregate(rules: &Rules, call: &Expr, arguments: Vec<Typed>) -> Result<Typed> {
    let (name, ty) = match call {
        Expr::AggregateFunction(call) => (call.func.name(), rust_type(&**call.func.inner())),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => (function.name(), rust_type(&**function.inner())),
            WindowFunctionDefinition::WindowUDF(function) => (function.name(), rust_type(&**function.inner())),
        },
        _ => return rules.resolve(call.clone()),
    };
    let call = Call { rules, name, arguments, callee: Callee::Aggregate(call) };
    if BUILT_IN.contains(&ty) { judged(call) } else { call.keep_the_hosts() }
}

pub(super) fn check_higher_order(function: &HigherOrderUDF, arguments: &[Typed]) -> Result<()> {
    if BUILT_IN.contains(&rust_type(&**function.inner())) { check(function.name(), arguments) } else { Ok(()) }
}

/// Fails unless the table admits these arguments.
pub(super) fn check(name: &str, arguments: &[Typed]) -> Result<()> {
    row_for(name, arguments).map(drop)
}

fn judged(mut call: Call) -> Result<Typed> {
    let Row(_, signature, verdict) = row_for(call.name, &call.arguments)?;
    match verdict {
        Verdict::Replaced(rule) => {
            call.arguments = signature::with_typed_nulls(signature, call.arguments);
            rule(call)
        }
        _ => call.keep(),
    }
}

fn rows_of(name: &str) -> &'static [&'static Row] {
    static BY_NAME: LazyLock<HashMap<&str, Vec<&Row>>> = LazyLock::new(|| {
        let rows = [OPERATORS, SCALARS, ADDED, AGGREGATES].into_iter().flatten();
        rows.flat_map(|row| row.names().map(move |name| (name, row))).into_group_map()
    });
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

/// The first row that takes the arguments, unless it refuses them.
fn row_for(name: &str, arguments: &[Typed]) -> Result<&'static Row> {
    let rows = rows_of(name);
    let given = || arguments.iter().map(|argument| sql_name(argument.ty())).join(", ");
    match rows.iter().find(|Row(_, signature, _)| signature::takes(signature, arguments)) {
        Some(Row(_, _, Verdict::Refused(way_out))) => refuse!("{name} cannot take ({}). {way_out}", given()),
        Some(row) => Ok(row),
        None => {
            let admitted = rows.iter().filter(|Row(_, _, verdict)| !matches!(verdict, Verdict::Refused(_)));
            let admitted = admitted.map(|Row(_, signature, _)| signature::shown(signature)).unique().join(" or ");
            refuse!("{name} cannot take ({}). It takes {admitted}. Cast the arguments to those.", given())
        }
    }
}

#[cfg(test)]
mod tests {
    use datafusion::prelude::SessionContext;

    use super::*;

    fn datafusion_names() -> HashSet<String> {
        let state = SessionContext::new().state();
        let scalars = state.scalar_functions().values().map(|function| function.name());
        let aggregates = state.aggregate_functions().values().map(|function| function.name());
        let windows = state.window_functions().values().map(|function| function.name());
        let lambdas = state.higher_order_functions().values().map(|function| function.name());
        scalars.chain(aggregates).chain(windows).chain(lambdas).map(String::from).collect()
    }

    #[test]
    fn the_table_has_just_the_functions_that_datafusion_has() {
        let ours: HashSet<_> =
            [SCALARS, AGGREGATES].into_iter().flatten().flat_map(Row::names).map(String::from).collect();
        let theirs = datafusion_names();
        let differing = ours.symmetric_difference(&theirs).sorted().collect_vec();
        let added = ADDED.iter().flat_map(Row::names).collect_vec();
        assert!(differing.iter().all(|name| added.contains(&name.as_str())), "{differing:?}");
    }

    #[test]
    fn the_table_has_every_operator() {
        use Operator::*;
        // The compiler finds one that DataFusion adds.
        macro_rules! all {
            ($($operator:ident)*) => {{
                let _ = |operator: Operator| match operator { $($operator => ()),* };
                [$($operator),*]
            }};
        }
        let operators = all!(
            Eq NotEq Lt LtEq Gt GtEq Plus Minus Multiply Divide Modulo And Or IsDistinctFrom IsNotDistinctFrom RegexMatch
            RegexIMatch RegexNotMatch RegexNotIMatch LikeMatch ILikeMatch NotLikeMatch NotILikeMatch BitwiseAnd BitwiseOr
            BitwiseXor BitwiseShiftRight BitwiseShiftLeft StringConcat AtArrow ArrowAt Arrow LongArrow HashArrow
            HashLongArrow AtAt IntegerDivide HashMinus AtQuestion Question QuestionAnd QuestionPipe Colon
        );
        for operator in operators {
            assert!(!rows_of(&operator.to_string()).is_empty(), "{operator}");
        }
    }

    #[test]
    fn every_signature_names_families() {
        for Row(names, signature, _) in [OPERATORS, SCALARS, ADDED, AGGREGATES].into_iter().flatten() {
            assert!(signature::is_valid(signature), "{names}: {signature}");
        }
    }

    /// The differential test builds its expressions of those templates.
    #[test]
    fn every_function_that_is_admitted_has_a_template() {
        let templates = include_str!("../../../../tests/reference/expressions/templates.py");
        let words: HashSet<_> = templates.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let admitted = [SCALARS, ADDED].into_iter().flatten().filter(|row| !matches!(row.2, Verdict::Refused(_)));
        let lacks = |name: &&str| !words.contains(name) && !templates.contains(&format!(" {name} "));
        assert_eq!(admitted.flat_map(Row::names).filter(lacks).unique().collect_vec(), [""; 0]);
    }
}
