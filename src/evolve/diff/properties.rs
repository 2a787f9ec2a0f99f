//! The difference in properties and format.

use std::collections::BTreeMap;

use crate::error::{Result, invalid};
use crate::evolve::model::{Definition, FORMAT_VERSION, NAME_MAPPING, OWN_PREFIX, Step, Target, quote};
use crate::evolve::plan::COLUMN_PREFIXES;

pub(super) fn wanted_format(target: &Target) -> Result<Option<u8>> {
    let Some(text) = target.properties.get(FORMAT_VERSION) else { return Ok(None) };
    match text.trim().parse() {
        Ok(version @ 1..=3) => Ok(Some(version)),
        _ => invalid!("'{FORMAT_VERSION}' must be '1', '2' or '3', not {}.", quote(text)),
    }
}

/// Whether a rename or drop may take a property with it.
pub(super) fn names_columns(current: &Definition) -> bool {
    current.properties.keys().any(|key| COLUMN_PREFIXES.iter().any(|prefix| key.starts_with(prefix)))
}

pub(super) fn diff(current: &BTreeMap<String, String>, target: &Target) -> Vec<Step> {
    let is_unwanted = |key: &&String| {
        target.drop_other_properties
            && !target.properties.contains_key(*key)
            && *key != NAME_MAPPING
            && !key.starts_with(OWN_PREFIX)
            && !key.starts_with("encryption.")
    };
    let removals = current.keys().filter(is_unwanted).map(|key| Step::RemoveProperty(key.clone()));
    let changed =
        target.properties.iter().filter(|(key, value)| *key != FORMAT_VERSION && current.get(*key) != Some(value));
    removals.chain(changed.map(|(key, value)| Step::SetProperty { key: key.clone(), value: value.clone() })).collect()
}
