//! Functions that pick from JSON, or make it.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::StringViewArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use serde_json::value::RawValue;

use super::call::{Call, Last, check_constant, each_row};
use crate::evolve::model::quote;
use crate::exec::values::arrays::{shown, texts};
use crate::exec::values::cast::{CastKind, Destination, JsonObject, has_json, to_json, unquoted};
use crate::exec::values::family::Family;
use crate::exec::values::kernel::Kernel;
use crate::exec::values::outcome::Outcome;
use crate::exec::values::typed::Typed;
use crate::table::format::{abridge, variant_fields};

enum Step {
    Key(String),
    /// A negative one counts from the end.
    Index(i64),
}

/// `get_json_object` and `->>` give a string's text, and `->` its JSON. Text that is not JSON makes the first NULL, as
/// in Spark, and fails the others, as in DuckDB.
pub(super) fn pick(mut call: Call) -> Result<Typed> {
    let [document, path] = call.take()?;
    let is_lenient = call.name == "get_json_object";
    let keeps_quotes = call.name == "->";
    let is_index = path.family() == Family::Integer;
    let steps = move |path: &str| match path.parse() {
        Ok(index) if is_index => Ok(vec![Step::Index(index)]),
        _ if !is_lenient && !path.starts_with('$') => Ok(vec![Step::Key(path.into())]),
        _ => parse_path(path)
            .ok_or_else(|| format!("{} is no path. Write one like '$.items[0].name'", quote(&abridge(path)))),
    };
    check_constant(&path, steps)?;
    let kernel =
        Kernel::new(format!("json[{} {is_index}]", call.name), DataType::Utf8View, move |arguments, outcomes| {
            let (documents, paths) = (texts(&arguments[0])?, texts(&arguments[1])?);
            let mut parsed = Last::new();
            let mut unread = vec![];
            let picked: StringViewArray = each_row(arguments, outcomes, |row| {
                let steps = parsed.get(paths.value(row), steps)?;
                let Ok(document) = serde_json::from_str::<&RawValue>(documents.value(row)) else {
                    unread.push(row);
                    return if is_lenient { Ok(None) } else { Err(format!("{} is not JSON", shown(&documents, row))) };
                };
                let value = steps.iter().try_fold(document, member);
                Ok(value.and_then(|value| match value.get() {
                    json if keeps_quotes => Some(Cow::from(json)),
                    "null" => None,
                    json if json.starts_with(['{', '[']) => Some(compact(json).into()),
                    _ => unquoted(value),
                }))
            });
            unread.into_iter().for_each(|row| outcomes.mark(row, Outcome::Nulled));
            Ok(Arc::new(picked))
        });
    Ok(kernel.may_give_null(true).call(vec![call.text(document)?, path]))
}

fn member<'a>(value: &'a RawValue, step: &Step) -> Option<&'a RawValue> {
    match step {
        Step::Key(key) => {
            let JsonObject(members) = serde_json::from_str(value.get()).ok()?;
            members.into_iter().find(|(own, _)| own == key).map(|(_, value)| value)
        }
        Step::Index(index) => {
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            items.get(usize::try_from(if *index < 0 { items.len() as i64 + index } else { *index }).ok()?).copied()
        }
    }
}

/// Reads `$.a[0]['b c']."d"`.
fn parse_path(path: &str) -> Option<Vec<Step>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = vec![];
    while !rest.is_empty() {
        let (step, after) = if let Some((key, after)) = rest.strip_prefix("['").and_then(|rest| rest.split_once("']")) {
            (Step::Key(key.into()), after)
        } else if let Some((key, after)) = rest.strip_prefix(".\"").and_then(|rest| rest.split_once('"')) {
            (Step::Key(key.into()), after)
        } else if let Some((index, after)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (Step::Index(index.parse().ok()?), after)
        } else {
            let rest = rest.strip_prefix('.')?;
            let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (Step::Key(Some(key).filter(|key| !["", "*"].contains(key))?.into()), after)
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// Valid JSON without the blanks between its parts.
fn compact(json: &str) -> String {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let is_kept = |c: &char| {
        is_in_string ^= *c == '"' && !is_escaped;
        is_escaped = *c == '\\' && !is_escaped;
        is_in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}

pub(super) fn to_text(mut call: Call) -> Result<Typed> {
    let [value] = call.take()?;
    has_json(value.ty(), call.rules.sixteen_bytes_of(&value))?;
    let to = Destination::of_type(DataType::Utf8View, CastKind::Written);
    let kernel = Kernel::new("json_text", DataType::Utf8View, move |values, outcomes| {
        to_json(&values[0], &mut to.report(outcomes))
    });
    Ok(kernel.call(vec![value]))
}

pub(super) fn parse(mut call: Call) -> Result<Typed> {
    let [text] = call.take()?;
    let kind = if call.name == "try_parse_json" { CastKind::Try } else { CastKind::Written };
    call.rules.cast(text, &DataType::Struct(variant_fields()), kind)
}
