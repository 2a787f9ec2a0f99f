//! The functions that we add, as DataFusion's planner sees them. The table says what each does.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;

use super::call::{Call, Callee};
use super::judged;
use super::table::{ADDED, Row};
use crate::exec::values::cast::CastKind;
use crate::exec::values::rules::Rules;
use crate::exec::values::typed::Typed;

/// Other engines' names that are not near ours.
const SYNONYMS: [(&str, &[&str]); 9] = [
    ("to_timestamp", &["strptime", "str_to_date", "parse_timestamp", "date_parse"]),
    ("try_to_timestamp", &["try_strptime"]),
    ("to_char", &["strftime", "format_datetime"]),
    ("to_unixtime", &["unix_timestamp", "epoch"]),
    ("get_json_object", &["json_extract", "json_extract_string", "json_extract_scalar", "json_value", "variant_get"]),
    ("CAST(text AS STRUCT<..>)", &["from_json"]),
    ("length", &["len"]),
    ("cardinality", &["size"]),
    ("array_agg", &["collect_list"]),
];

pub(in crate::exec::values) fn synonym(name: &str) -> Option<&'static str> {
    SYNONYMS.iter().find(|(_, theirs)| theirs.contains(&name)).map(|(ours, _)| *ours)
}

/// Those that SQL can call by name.
pub(in crate::exec::values) fn added() -> &'static [Arc<ScalarUDF>] {
    static ALL: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        let names = ADDED.iter().flat_map(Row::names).unique().filter(|name| !name.starts_with('-'));
        names.map(|name| declared(name).into()).collect()
    });
    &ALL
}

pub(in crate::exec::values) fn declared(name: &'static str) -> ScalarUDF {
    Declared { name, signature: Signature::variadic_any(Volatility::Immutable) }.into()
}

pub(super) fn is_declared(function: &ScalarUDF) -> bool {
    function.inner().is::<Declared>()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Declared {
    name: &'static str,
    signature: Signature,
}

impl Declared {
    /// The call in a query.
    fn resolved(&self, arguments: Vec<Typed>) -> Result<Typed> {
        let properties = ExecutionProps::new();
        let rules = Rules::new(&properties);
        let value =
            judged(Call { rules: &rules, name: self.name, arguments, callee: Callee::Scalar(&self.clone().into()) })?;
        if value.is_quotient() { rules.cast(value, &DataType::Float64, CastKind::Implicit) } else { Ok(value) }
    }
}

impl ScalarUDFImpl for Declared {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} depends on its constants", self.name)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let arguments =
            call.arg_fields.iter().zip(call.scalar_arguments).zip(0..).map(|((field, constant), at)| match constant {
                Some(value) => Typed::constant((*value).clone()),
                None => Typed::variable(format!("${at}"), field.data_type().clone()),
            });
        Ok(Field::new(self.name, self.resolved(arguments.collect())?.ty().clone(), true).into())
    }

    /// For a call that the rules do not get to see, as in `AS OF`, or in a view that the host reads.
    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let mut typed = vec![];
        let mut bound = vec![];
        for (argument, at) in arguments.into_iter().zip(0..) {
            let variable = Typed::variable(format!("{} {at}", self.name), context.get_data_type(&argument)?);
            typed.push(argument.as_literal().map_or(variable.clone(), |value| Typed::constant(value.clone())));
            bound.push((variable.into_expr(), argument));
        }
        let call = self.resolved(typed)?.into_expr().transform_up(|part| {
            let argument = bound.iter().find(|(variable, _)| *variable == part);
            Ok(argument.map_or(Transformed::no(part), |(_, argument)| Transformed::yes(argument.clone())))
        });
        Ok(ExprSimplifyResult::Simplified(call?.data))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{} has not been simplified", self.name)
    }
}
