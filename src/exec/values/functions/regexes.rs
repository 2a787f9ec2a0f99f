//! Functions that take text apart by a regular expression.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListBuilder, StringBuilder, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use regex::Regex;

use super::call::{Call, Last, check_constant, each_row};
use crate::evolve::model::quote;
use crate::exec::values::arrays::{any_null, longs, texts};
use crate::exec::values::family::list_of;
use crate::exec::values::kernel::Kernel;
use crate::exec::values::outcome::Outcomes;
use crate::exec::values::typed::Typed;
use crate::table::format::abridge;

fn compile(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        let why = error.to_string();
        let why = why.lines().next_back().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
        format!("{} is no regular expression: {why}", quote(&abridge(pattern)))
    })
}

/// DataFusion's `regexp_count` finds no match in NULL, where others give NULL.
pub(super) fn count(call: Call) -> Result<Typed> {
    call.strictly(call.arguments.clone())
}

/// Replaces the first match, or with the flag `g` all. Without flags Spark replaces all, and DuckDB the first. DataFusion
/// takes `$1_` for the name of a group, and drops what follows a match on the first line.
pub(super) fn replace(mut call: Call) -> Result<Typed> {
    let [text, pattern, replacement] = call.take()?;
    let has_flags = !call.arguments.is_empty();
    let flags = call.arguments.pop().unwrap_or_else(|| Typed::constant(""));
    check_constant(&pattern, compile)?;
    let kernel = Kernel::new(format!("regex_replace[{has_flags}]"), DataType::Utf8View, move |arguments, outcomes| {
        let [text, pattern, replacement, flags] = [0, 1, 2, 3].map(|at| texts(&arguments[at]));
        let (text, pattern, replacement, flags) = (text?, pattern?, replacement?, flags?);
        type Compiled = Result<(Regex, String), String>;
        let mut last: Option<([&str; 3], Compiled)> = None;
        Ok(Arc::new(each_row::<_, StringViewArray>(arguments, outcomes, |row| {
            let given @ [pattern, replacement, flags] = [pattern.value(row), replacement.value(row), flags.value(row)];
            last.take_if(|(last, _)| *last != given);
            let (_, compiled) = last.get_or_insert_with(|| {
                let regex = match &*flags.replace('g', "") {
                    "" => compile(pattern),
                    modes => compile(&format!("(?{modes}){pattern}")),
                };
                (given, regex.and_then(|regex| Ok((regex.clone(), expansion(replacement, &regex)?))))
            });
            let (regex, replacement) = compiled.as_ref().map_err(String::clone)?;
            let replaced = regex.replacen(text.value(row), usize::from(!flags.contains('g')), replacement);
            let matches_again = || regex.find_iter(text.value(row)).nth(1).is_some();
            if !has_flags && matches_again() && replaced != regex.replace_all(text.value(row), replacement) {
                return Err(format!(
                    "The pattern {} matches more than once, and engines differ on that. \
                     Give regexp_replace a fourth argument: 'g' for every match, or '' for the first",
                    quote(&abridge(pattern))
                ));
            }
            Ok(Some(replaced))
        })))
    });
    Ok(kernel.call(vec![text, pattern, replacement, flags]))
}

/// A replacement as the regex crate spells it. `\1`, `$1` and `${1}` are groups, and any other `$` is itself.
fn expansion(mut replacement: &str, regex: &Regex) -> Result<String, String> {
    let is_group = |name: &str| {
        name.parse().is_ok_and(|n: usize| n < regex.captures_len()) || regex.capture_names().any(|it| it == Some(name))
    };
    let mut spelt = String::new();
    while let Some(at) = replacement.find(['\\', '$']) {
        let (sign, rest) = replacement[at..].split_at(1);
        spelt += &replacement[..at];
        let length = |test: fn(char) -> bool| rest.find(|c| !test(c)).unwrap_or(rest.len());
        let (digits, word) = (length(|c| c.is_ascii_digit()), length(|c| c.is_alphanumeric() || c == '_'));
        let (group, taken) = match rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
            Some((name, _)) if sign == "$" => (Some(name), name.len() + 2),
            _ if digits > 0 => {
                let length = (1..=digits).rfind(|length| is_group(&rest[..*length])).unwrap_or(1);
                (Some(&rest[..length]), length)
            }
            _ if sign == "$" && is_group(&rest[..word]) => (Some(&rest[..word]), word),
            _ => (None, usize::from(rest.starts_with('$') || rest.starts_with(sign))),
        };
        match group {
            Some(group) if is_group(group) => spelt += &format!("${{{group}}}"),
            Some(group) => return Err(format!("The pattern has no group {group}. For a dollar sign, write $$")),
            None => spelt += &(if taken > 0 { &rest[..1] } else { sign }).replace('$', "$$"),
        }
        replacement = &rest[taken..];
    }
    Ok(spelt + replacement)
}

/// As in Spark, the first group unless another is given, and the empty text if nothing matches.
pub(super) fn extract(mut call: Call) -> Result<Typed> {
    let [text, pattern] = call.take()?;
    check_constant(&pattern, compile)?;
    let has_group = !call.arguments.is_empty();
    let group = call.arguments.pop().unwrap_or_else(|| Typed::constant(1i64));
    let is_all = call.name == "regexp_extract_all";
    let ty = if is_all { list_of(DataType::Utf8) } else { DataType::Utf8View };
    let kernel = Kernel::new(format!("{}[{has_group}]", call.name), ty, move |arguments, outcomes| {
        let (text, patterns, groups) = (texts(&arguments[0])?, texts(&arguments[1])?, longs(&arguments[2])?);
        let mut regexes = Last::new();
        let mut matches = |row: usize, most: usize| {
            let regex = regexes.get(patterns.value(row), compile)?;
            let group = match usize::try_from(groups.value(row)) {
                Ok(group) if group < regex.captures_len() => group,
                _ if !has_group => 0,
                _ => return Err(format!("The pattern has no group {}", groups.value(row))),
            };
            let found = regex.captures_iter(text.value(row)).take(most);
            Ok(found.map(|found| found.get(group).map_or("", |group| group.as_str())).collect::<Vec<_>>())
        };
        if is_all {
            return Ok(lists(arguments, outcomes, |row| matches(row, usize::MAX)));
        }
        Ok(Arc::new(each_row::<_, StringViewArray>(arguments, outcomes, |row| {
            Ok(Some(matches(row, 1)?.pop().unwrap_or_default()))
        })))
    });
    Ok(kernel.call(vec![text, pattern, group]))
}

/// Spark's, whose separator is a regular expression.
pub(super) fn split(mut call: Call) -> Result<Typed> {
    fn separator(pattern: &str) -> Result<Regex, String> {
        let regex = compile(pattern).ok().filter(|regex| pattern != "." && !regex.is_match(""));
        regex.ok_or_else(|| {
            let (text, escaped) = (quote(&abridge(pattern)), quote(&regex::escape(&abridge(pattern))));
            format!(
                "split takes a regular expression, and {text} is none that can separate. \
                 For that very text, write {escaped}, or use string_to_array"
            )
        })
    }
    let [text, pattern] = call.take()?;
    check_constant(&pattern, separator)?;
    let limit = call.arguments.pop().unwrap_or_else(|| Typed::constant(0i64));
    let kernel = Kernel::new("regex_split", list_of(DataType::Utf8), |arguments, outcomes| {
        let (text, patterns, limits) = (texts(&arguments[0])?, texts(&arguments[1])?, longs(&arguments[2])?);
        let mut regexes = Last::new();
        Ok(lists(arguments, outcomes, |row| {
            let limit = usize::try_from(limits.value(row)).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
            Ok(regexes.get(patterns.value(row), separator)?.splitn(text.value(row), limit).collect())
        }))
    });
    Ok(kernel.call(vec![text, pattern, limit]))
}

/// As [`each_row`], for lists of text.
fn lists<'a>(
    arguments: &[ArrayRef],
    outcomes: &mut Outcomes,
    mut items: impl FnMut(usize) -> Result<Vec<&'a str>, String>,
) -> ArrayRef {
    let nulls = any_null(arguments);
    let mut lists = ListBuilder::new(StringBuilder::new());
    for row in 0..arguments[0].len() {
        let items = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| items(row));
        let items = items.and_then(|items| items.map_err(|error| outcomes.fail(row, || error)).ok());
        lists.append_option(items.map(|items| items.into_iter().map(Some)));
    }
    Arc::new(lists.finish())
}
