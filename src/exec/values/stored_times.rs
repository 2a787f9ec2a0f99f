//! Stand-ins for those of DataFusion's functions that would store a wrong date or time.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Date32Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Date32Type, Decimal128Type, Field, Int64Type};
use datafusion::common::{DFSchema, Result, exec_datafusion_err};
use datafusion::functions::utils::make_scalar_function;
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, Volatility, create_udf};
use itertools::Itertools;

use crate::table::format::{OnMisfit, cast_exactly};

type Function = fn(&[ArrayRef], &DataType) -> Result<ArrayRef>;

pub(super) fn exact(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let type_of = |expr: &Expr| expr.get_type(schema).ok();
    let function: Function = match (call.name(), &call.args[..]) {
        ("to_date", [_, _, ..]) if call.args.iter().all(|arg| type_of(arg).is_some_and(|ty| ty.is_string())) => to_date,
        ("to_timestamp", [seconds]) if type_of(seconds).is_some_and(|ty| ty.is_floating() || ty.is_decimal()) => {
            to_timestamp
        }
        _ => return None,
    };
    let (given, result) = (call.args.iter().map(type_of).collect::<Option<_>>()?, type_of(expr)?);
    let (name, to) = (format!("exact[{}]", call.name()), result.clone());
    let invoke = make_scalar_function(move |args| function(args, &to), vec![]);
    Some(create_udf(&name, given, result, Volatility::Immutable, Arc::new(invoke)).call(call.args.clone()))
}

/// DataFusion's rounds a time before 1970 up to the next day.
fn to_date(args: &[ArrayRef], to: &DataType) -> Result<ArrayRef> {
    let theirs = datafusion::functions::datetime::to_date().invoke_with_args(ScalarFunctionArgs {
        args: args.iter().cloned().map(ColumnarValue::Array).collect(),
        arg_fields: args.iter().map(|arg| Field::new("", arg.data_type().clone(), true).into()).collect(),
        number_rows: args[0].len(),
        return_field: Field::new("", to.clone(), true).into(),
        config_options: Arc::default(),
    })?;
    let args: Vec<_> = args.iter().map(|arg| cast(arg, &DataType::Utf8View)).try_collect()?;
    let own = |row: usize| {
        let text = args[0].as_string_view().value(row);
        let date = args[1..].iter().filter(|patterns| patterns.is_valid(row)).find_map(|patterns| {
            let pattern = patterns.as_string_view().value(row);
            let in_utc = DateTime::parse_from_str(text, pattern).map(|time| time.naive_utc().date());
            in_utc.or_else(|_| NaiveDate::parse_from_str(text, pattern)).ok()
        });
        date.map(Date32Type::from_naive_date)
    };
    let theirs = theirs.into_array(args[0].len())?;
    let mend = |(row, day): (usize, Option<i32>)| if day? > 0 { day } else { own(row).or(day) };
    Ok(Arc::new(theirs.as_primitive::<Date32Type>().iter().enumerate().map(mend).collect::<Date32Array>()))
}

/// DataFusion's wraps around, and multiplies a float in binary.
fn to_timestamp(args: &[ArrayRef], to: &DataType) -> Result<ArrayRef> {
    let nanoseconds = cast_exactly(&args[0], &DataType::Decimal128(38, 9), OnMisfit::Fail)?;
    let beyond = |_| exec_datafusion_err!("to_timestamp ends in the years 1677 and 2262. Use to_timestamp_millis");
    let ticks = nanoseconds
        .as_primitive::<Decimal128Type>()
        .try_unary::<_, Int64Type, _>(|it| it.try_into().map_err(beyond))?;
    Ok(cast(&ticks, to)?)
}
