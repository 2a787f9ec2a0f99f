//! YAML within a budget, since a few nested brackets or aliases can stand for a huge document.

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, NonFiniteFloatPolicy, budget, options};

use super::{MAX_DEPTH, MAX_FIELDS};

/// The deepest nesting of YAML. Each level of struct takes two levels of YAML: the field list and the field.
const MAX_YAML_DEPTH: usize = 2 * (MAX_DEPTH + 5);
const MAX_NODES: usize = 20 * MAX_FIELDS;

/// Parses YAML 1.2 with merge keys. What an alias stands for counts each time it is used.
pub(crate) fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    let options = options! {
        budget: budget! {
            max_depth: MAX_YAML_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_aliases: MAX_FIELDS,
            max_merge_keys: MAX_FIELDS,
            enforce_alias_anchor_ratio: false,
        },
        // So that `no`, `0123` and `1_000` stay the text that was typed.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options)
}
