//! Which of Iceberg's properties are honoured, which are harmless to ignore, and which are refused.

mod known;

use std::collections::BTreeMap;

use self::known::{KNOWN, Treatment};
use crate::error::{Error, Result, invalid};

/// What a property is a setting of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scope {
    /// A catalog of any kind.
    Catalog,
    Filesystem,
    Rest,
    Sql,
    Glue,
    Hive,
    /// S3, Glue and SigV4 alike.
    Aws,
    S3,
    Azure,
    Gcs,
    /// A store of any kind.
    Storage,
    /// The writing of a table's files.
    Table,
}

/// Checks the properties that a user gives to a catalog of this `kind`, or to an executor, which has none.
pub(crate) fn check_given(properties: &BTreeMap<String, String>, kind: Option<Scope>) -> Result<()> {
    let general = [Scope::Catalog, Scope::Aws, Scope::S3, Scope::Azure, Scope::Gcs, Scope::Storage];
    check_honoured(properties, &Vec::from_iter(general.into_iter().chain(kind)))?;
    let meant = |key: &str| match key.split_once('.') {
        Some((kind @ ("table-default" | "table-override"), key)) => {
            Some(format!("{kind}.{}", table_key_meant_by(key)?))
        }
        _ => meant_by(key, |_| true),
    };
    match properties.keys().find_map(|key| Some((key, meant(key)?))) {
        Some((key, meant)) => invalid!("There is no property {key}. Did you mean {meant}?"),
        None => Ok(()),
    }
}

/// Fails if a property of these `scopes` asks for something that we lack.
pub(crate) fn check_honoured(properties: &BTreeMap<String, String>, scopes: &[Scope]) -> Result<()> {
    for (key, value) in properties.iter().filter(|(_, value)| !value.trim().is_empty()) {
        let known = KNOWN.iter().find(|known| scopes.contains(&known.scope) && is_listed(known.keys, key));
        if let Some(Treatment::Refused { unless, advice }) = known.map(|known| known.treatment)
            && !is_listed(unless, value.trim())
        {
            return Err(Error::Unsupported(format!("The property {key} cannot be honoured. {advice}")));
        }
    }
    Ok(())
}

/// Whether one of `patterns` stands for `text`, in any letter case.
fn is_listed(patterns: &str, text: &str) -> bool {
    patterns.split_whitespace().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => text.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)),
        None => pattern.eq_ignore_ascii_case(text),
    })
}

/// The table property of which `key` is a near miss. Users name their own freely, and `cdc.enabled` is no slip for
/// `gc.enabled`, so the first words must be alike too.
pub(crate) fn table_key_meant_by(key: &str) -> Option<String> {
    let first_word = |key: &str| key.split(['.', '-', '_']).next().unwrap_or_default().trim().to_lowercase();
    meant_by(key, |scope| scope == Scope::Table).filter(|meant| {
        let known = first_word(meant);
        strsim::damerau_levenshtein(&first_word(key), &known) <= usize::from(known.len() > 4)
    })
}

/// The known key of which `key` is a near miss. Any other unknown key is some other program's, and is left alone.
fn meant_by(key: &str, is_in_scope: impl Fn(Scope) -> bool) -> Option<String> {
    let patterns =
        KNOWN.iter().filter(|known| is_in_scope(known.scope)).flat_map(|known| known.keys.split_whitespace());
    let candidates = patterns.map(|pattern| match pattern.strip_suffix('*') {
        Some(start) if key.starts_with(start) => (key.to_owned(), start.len()),
        Some(start) => {
            let levels = start.matches('.').count();
            (format!("{start}{}", key.splitn(levels + 1, '.').nth(levels).unwrap_or("*")), start.len())
        }
        // The name of a variable cannot tell an underscore from a hyphen.
        None if pattern.replace('_', "-") == key => (key.to_owned(), pattern.len()),
        None => (pattern.to_owned(), pattern.len()),
    });
    let fold = |text: &str| text.to_lowercase().replace('_', "-");
    let near = candidates.filter_map(|(candidate, known_length)| {
        let allowed = if known_length >= 10 { 2 } else { usize::from(known_length > 4 || !candidate.contains('.')) };
        let slips = strsim::damerau_levenshtein(&fold(key), &fold(&candidate));
        (slips <= allowed).then(|| (slips, candidate != key, candidate))
    });
    near.min().map(|(.., candidate)| candidate).filter(|candidate| candidate != key)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    /// The cells of the manual's row for `known`.
    fn cells(known: &known::Known) -> String {
        let listed = |patterns: &str| patterns.split_whitespace().map(|pattern| format!("`{pattern}`")).join(", ");
        let start = format!("| {} | {} |", format!("{:?}", known.scope).to_lowercase(), listed(known.keys));
        match known.treatment {
            Treatment::Refused { unless, advice } => format!("{start} {} | {advice} |", listed(unless)),
            _ => start,
        }
    }

    #[test]
    fn the_manual_has_the_same_lists() {
        let manual = include_str!("../../../docs/properties.md");
        for title in ["Honoured", "Harmless", "Refused"] {
            let section = manual.split("\n## ").find(|section| section.starts_with(title)).unwrap();
            let rows = section.lines().filter(|line| line.starts_with('|')).skip(2).collect_vec();
            let is_due = |known: &&known::Known| match known.treatment {
                Treatment::Honoured => title == "Honoured",
                Treatment::Harmless => title == "Harmless",
                Treatment::Refused { .. } => title == "Refused",
            };
            assert_eq!(rows, KNOWN.iter().filter(is_due).map(cells).collect_vec());
        }
    }

    #[test]
    fn no_known_key_is_taken_for_a_near_miss_of_another() {
        for pattern in KNOWN.iter().flat_map(|known| known.keys.split_whitespace()) {
            assert_eq!(meant_by(&pattern.replace('*', "x"), |_| true), None);
        }
    }
}
