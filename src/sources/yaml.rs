//! Files named `.yaml`: a data contract, dbt's properties, or a JSON Schema.

use std::collections::HashMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::budget::BudgetBreach;

use super::{Context, contract, dbt, json_schema};
use crate::error::{Error, Result};
use crate::evolve::model::{MAX_DEPTH, Target, from_yaml};

pub(super) fn parse(text: &str, context: &Context) -> Result<Target> {
    let keys: Option<HashMap<String, IgnoredAny>> = load(text, "valid YAML")?;
    let has = |wanted: &[&str]| keys.iter().any(|keys| wanted.iter().any(|key| keys.contains_key(*key)));
    if has(&["apiVersion", "dataContractSpecification"]) {
        contract::parse(text, context)
    } else if has(&["models", "sources", "seeds", "snapshots"]) {
        dbt::parse(text, context)
    } else if has(&["$schema", "properties", "$defs", "definitions", "components"]) {
        json_schema::parse(load(text, "valid YAML")?, context)
    } else {
        contract::parse(text, context)
    }
}

/// Parses YAML. `what` continues "It is not " in an error.
pub(super) fn load<T: DeserializeOwned>(text: &str, what: &str) -> Result<T> {
    from_yaml(text).map_err(|error| {
        let message = error.to_string();
        Error::Invalid(match error.budget_breach() {
            None if !message.contains("limit exceeded") => format!("It is not {what}: {message}."),
            Some(BudgetBreach::Depth { .. }) => too_deep(),
            None if message.contains("recursion") || message.contains("nesting") => too_deep(),
            _ => "With its aliases written out, it is over the limit of 64 MiB of text or 2,000,000 values. Save only this table's schema.".into(),
        })
    })
}

fn too_deep() -> String {
    format!("It is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it.")
}
