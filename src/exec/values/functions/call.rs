//! A call whose arguments have been through the rules, and what its own rule can make of it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, Result, internal_datafusion_err, internal_err};
use datafusion::logical_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    AggregateUDF, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF,
    WindowFunctionDefinition, binary_expr, cast, lit,
};
use itertools::Itertools;

use crate::exec::values::arrays::any_null;
use crate::exec::values::cast::CastKind;
use crate::exec::values::faults::null_lists::emptied;
use crate::exec::values::kernel::Kernel;
use crate::exec::values::outcome::Outcomes;
use crate::exec::values::refuse;
use crate::exec::values::rules::Rules;
use crate::exec::values::typed::Typed;
use crate::table::format::masked;

pub(super) struct Call<'a> {
    pub rules: &'a Rules<'a>,
    pub name: &'a str,
    pub arguments: Vec<Typed>,
    pub callee: Callee<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Callee<'a> {
    Scalar(&'a ScalarUDF),
    Operator(Operator),
    /// The call of an aggregate or window function, without its arguments.
    Aggregate(&'a Expr),
}

impl Call<'_> {
    /// The first arguments. Any others stay.
    pub fn take<const N: usize>(&mut self) -> Result<[Typed; N]> {
        let taken = self.arguments.drain(..N.min(self.arguments.len())).collect_array();
        taken.ok_or_else(|| internal_datafusion_err!("the table gives {} too few arguments", self.name))
    }

    pub fn cast(&self, value: Typed, ty: &DataType) -> Result<Typed> {
        self.rules.cast(value, ty, CastKind::Implicit)
    }

    /// A cast that is the function's very purpose, and so counts as no rounding.
    pub fn convert(&self, value: Typed, ty: &DataType) -> Result<Typed> {
        self.rules.cast(value, ty, CastKind::Approximate)
    }

    pub fn text(&self, value: Typed) -> Result<Typed> {
        if value.ty().is_string() { Ok(value) } else { self.cast(value, &DataType::Utf8View) }
    }

    /// The text of an argument that has to be a constant.
    pub fn constant(&self, argument: &Typed, what: &str) -> Result<String> {
        match argument.literal_text() {
            Some(text) => Ok(text.to_owned()),
            None => refuse!("The {what} of {} must be a constant, in single quotes.", self.name),
        }
    }

    /// DataFusion's own function.
    pub fn keep(mut self) -> Result<Typed> {
        let arguments = std::mem::take(&mut self.arguments);
        self.with(arguments)
    }

    /// The same, on other arguments.
    pub fn with(&self, arguments: Vec<Typed>) -> Result<Typed> {
        self.of(self.callee, arguments)
    }

    /// The same, but NULL if any argument is, and with no constant among those that it is given.
    pub fn strictly(&self, arguments: Vec<Typed>) -> Result<Typed> {
        let Callee::Scalar(function) = self.callee else { return internal_err!("{} is no function", self.name) };
        let arguments = arguments.into_iter().map(Typed::finished).collect_vec();
        let (function, result) = (function.clone(), self.with(arguments.clone())?);
        let return_field = result.field();
        let kernel = Kernel::new(format!("strict[{}]", self.name), result.ty().clone(), move |arrays, _| {
            let values = function.invoke_with_args(ScalarFunctionArgs {
                args: arrays.iter().cloned().map(ColumnarValue::Array).collect(),
                arg_fields: arrays.iter().map(|array| Field::new("", array.data_type().clone(), true).into()).collect(),
                number_rows: arrays[0].len(),
                return_field: return_field.clone(),
                config_options: Default::default(),
            });
            let values = values?.into_array(arrays[0].len())?;
            any_null(arrays).map_or(Ok(values.clone()), |nulls| masked(&values, &nulls))
        });
        let wanted = self.callee.argument_types(&arguments)?;
        let arguments = arguments.into_iter().zip(&wanted).map(|(it, ty)| self.rules.cast(it, ty, CastKind::Lossless));
        Ok(kernel.may_give_null(true).call(arguments.map_ok(emptied).try_collect()?))
    }

    /// Another of DataFusion's scalar functions.
    pub fn scalar(&self, function: Arc<ScalarUDF>, arguments: Vec<Typed>) -> Result<Typed> {
        self.of(Callee::Scalar(&function), arguments)
    }

    /// Another aggregate function, over the same rows.
    pub fn aggregate(&self, function: Arc<AggregateUDF>, arguments: Vec<Typed>) -> Result<Typed> {
        let Callee::Aggregate(call) = self.callee else { return internal_err!("{} is no aggregate", self.name) };
        let mut call = call.clone();
        match &mut call {
            Expr::AggregateFunction(call) => call.func = function,
            Expr::WindowFunction(call) => call.fun = WindowFunctionDefinition::AggregateUDF(function),
            _ => {}
        }
        self.of(Callee::Aggregate(&call), arguments)
    }

    /// A function of the host's, with DataFusion's casts.
    pub fn keep_the_hosts(self) -> Result<Typed> {
        self.callee.call(self.arguments, |value, ty| Ok(value.map(ty.clone(), |expr| cast(expr, ty.clone()))))
    }

    fn of(&self, callee: Callee, arguments: Vec<Typed>) -> Result<Typed> {
        callee.call(arguments, |value, ty| self.rules.cast(value, ty, CastKind::Lossless))
    }
}

impl Callee<'_> {
    fn call(self, arguments: Vec<Typed>, cast: impl Fn(Typed, &DataType) -> Result<Typed>) -> Result<Typed> {
        let arguments = arguments.into_iter().map(Typed::finished).collect_vec();
        // Types go by stand-ins, since DataFusion would work out those of all that is inside the arguments again.
        let type_for = |arguments: &[Typed]| {
            let stand_in = |argument: &Typed| match argument.literal() {
                Some(value) => lit(value.clone()),
                None => Typed::variable(String::new(), argument.ty().clone()).into_expr(),
            };
            self.expr(arguments.iter().map(stand_in).collect()).get_type(DFSchema::empty_ref())
        };
        // DataFusion's error for a call says more than that for its arguments.
        let wanted = self.argument_types(&arguments).map_err(|error| type_for(&arguments).err().unwrap_or(error))?;
        let arguments = arguments.into_iter().zip(&wanted);
        let arguments: Vec<_> =
            arguments.map(|(it, ty)| if it.ty() == ty { Ok(it) } else { cast(it, ty) }).try_collect()?;
        let ty = type_for(&arguments)?;
        Ok(match self {
            Self::Operator(_) => Typed::node(arguments, ty, |operands| self.expr(operands)),
            Self::Scalar(_) => Typed::call(arguments.into_iter().map(emptied).collect(), ty, |it| self.expr(it)),
            Self::Aggregate(_) => Typed::call(arguments, ty, |arguments| self.expr(arguments)),
        })
    }

    fn argument_types(self, arguments: &[Typed]) -> Result<Vec<DataType>> {
        let given: Vec<FieldRef> = arguments.iter().map(Typed::field).collect();
        let wanted = match (self, arguments) {
            (Self::Operator(operator), [left, right]) => {
                return BinaryTypeCoercer::new(left.ty(), &operator, right.ty())
                    .get_input_types()
                    .map(|(a, b)| vec![a, b]);
            }
            (Self::Scalar(function), _) => fields_with_udf(&given, function)?,
            (Self::Aggregate(Expr::AggregateFunction(call)), _) => fields_with_udf(&given, &*call.func)?,
            (Self::Aggregate(Expr::WindowFunction(call)), _) => match &call.fun {
                WindowFunctionDefinition::AggregateUDF(function) => fields_with_udf(&given, &**function)?,
                WindowFunctionDefinition::WindowUDF(function) => fields_with_udf(&given, &**function)?,
            },
            _ => given,
        };
        Ok(wanted.iter().map(|field| field.data_type().clone()).collect())
    }

    fn expr(self, mut arguments: Vec<Expr>) -> Expr {
        match self {
            Self::Scalar(function) => function.call(arguments),
            Self::Operator(_) if arguments.len() == 1 => Expr::Negative(arguments.remove(0).into()),
            Self::Operator(operator) => binary_expr(arguments.remove(0), operator, arguments.remove(0)),
            Self::Aggregate(call) => {
                let mut call = call.clone();
                match &mut call {
                    Expr::AggregateFunction(call) => call.params.args = arguments,
                    Expr::WindowFunction(call) => call.params.args = arguments,
                    _ => {}
                }
                call
            }
        }
    }
}

/// An array of what `value` gives for each row in which no argument is NULL. An error fails just its row.
pub(super) fn each_row<T, A: FromIterator<Option<T>> + Array + 'static>(
    arguments: &[ArrayRef],
    outcomes: &mut Outcomes,
    mut value: impl FnMut(usize) -> Result<Option<T>, String>,
) -> A {
    let nulls = any_null(arguments);
    let values = (0..arguments[0].len()).map(|row| {
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(())?;
        value(row).map_err(|error| outcomes.fail(row, || error)).ok()?
    });
    values.collect()
}

/// What was made of the last text, such as a pattern. Most often all rows have the same.
pub(super) struct Last<T>(Option<(String, Result<T, String>)>);

impl<T> Last<T> {
    pub fn new() -> Self {
        Self(None)
    }

    pub fn get(&mut self, text: &str, make: impl FnOnce(&str) -> Result<T, String>) -> Result<&T, String> {
        self.0.take_if(|(last, _)| last != text);
        self.0.get_or_insert_with(|| (text.into(), make(text))).1.as_ref().map_err(String::clone)
    }
}

/// Fails before any row is read, if a constant argument makes no sense.
pub(super) fn check_constant<T>(argument: &Typed, make: impl FnOnce(&str) -> Result<T, String>) -> Result<()> {
    match argument.literal_text().map(make) {
        Some(Err(error)) => refuse!("{error}."),
        _ => Ok(()),
    }
}
