//! The arguments that a row of the table takes, such as `text integer|text? any*`.
//!
//! Each word names families. With `?` the argument may be left out, and with `*` there may be any number. NULL is of
//! every family.

use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use itertools::Itertools;

use crate::exec::values::family::{Family, list_of};
use crate::exec::values::typed::Typed;

/// Whether the family goes by this name, if there is such a name.
fn is_named(family: Family, name: &str) -> Option<bool> {
    use Family::*;
    Some(match name {
        "any" => true,
        "scalar" => !family.is_nested() && family != Binary,
        "number" => family.is_number(),
        "exact" => family.is_exact(),
        "boolean" => family == Boolean,
        "integer" => family == Integer,
        "decimal" => family == Decimal,
        "float" => family == Float,
        "text" => family == Text,
        "binary" => family == Binary,
        "date" => family == Date,
        "time" => family == Time,
        "timestamp" => family == Timestamp,
        "interval" => family == Interval,
        "list" => family == List,
        "map" => family == Map,
        "struct" => family == Struct,
        "variant" => family == Variant,
        _ => return None,
    })
}

fn names(word: &str) -> impl Iterator<Item = &str> {
    word.trim_end_matches(['?', '*']).split('|')
}

/// The word for each argument in turn.
fn words(signature: &str) -> impl Iterator<Item = &str> {
    let repeated = signature.split_whitespace().next_back().filter(|last| last.ends_with('*'));
    signature.split_whitespace().chain(repeated.into_iter().cycle())
}

pub(super) fn takes(signature: &str, arguments: &[Typed]) -> bool {
    let fits = |family: Family, word: &str| {
        family == Family::Null || names(word).any(|name| is_named(family, name) == Some(true))
    };
    let mut words = words(signature);
    arguments.iter().all(|argument| words.next().is_some_and(|word| fits(argument.family(), word)))
        && words.next().is_none_or(|word| word.ends_with(['?', '*']))
}

/// The arguments in their plain types, with each NULL in the first family that its word names.
pub(super) fn with_typed_nulls(signature: &str, arguments: Vec<Typed>) -> Vec<Typed> {
    let typed = |(argument, word): (Typed, &str)| {
        let ty = match names(word).next().unwrap_or_default() {
            // To unpack a dictionary would keep a filter from pruning.
            "any" => return argument,
            _ if argument.family() != Family::Null => return argument.plain(),
            "number" | "exact" | "integer" => DataType::Int64,
            "decimal" => DataType::Decimal128(1, 0),
            "float" => DataType::Float64,
            "boolean" => DataType::Boolean,
            "text" | "scalar" => DataType::Utf8View,
            "binary" => DataType::Binary,
            "date" => DataType::Date32,
            "time" => DataType::Time64(TimeUnit::Microsecond),
            "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, None),
            "interval" => DataType::Interval(IntervalUnit::MonthDayNano),
            "list" => list_of(DataType::Null),
            _ => return argument,
        };
        match argument.literal() {
            Some(_) => Typed::null(&ty),
            // A parameter has no type until it has a value.
            None => argument.map(ty.clone(), |expr| datafusion::logical_expr::cast(expr, ty)),
        }
    };
    arguments.into_iter().zip(words(signature)).map(typed).collect()
}

/// For a message, as in `(text, [integer], any..)`.
pub(super) fn shown(signature: &str) -> String {
    let show = |word: &str| {
        let families = names(word)
            .flat_map(|name| if name == "exact" { vec!["integer", "decimal"] } else { vec![name] })
            .join("/");
        match word.chars().next_back() {
            Some('?') => format!("[{families}]"),
            Some('*') => format!("{families}.."),
            _ => families,
        }
    };
    format!("({})", signature.split_whitespace().map(show).join(", "))
}

#[cfg(test)]
pub(super) fn is_valid(signature: &str) -> bool {
    signature.split_whitespace().flat_map(names).all(|name| is_named(Family::Null, name).is_some())
}
