//! A catalog's settings where PyIceberg keeps them: `.pyiceberg.yaml` and `PYICEBERG_CATALOG__*`.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde_json::Value;

use crate::error::{Error, Result};
use crate::evolve::model::from_yaml;
use crate::table::io::Properties;

/// The settings in the first file found, with the environment's on top.
pub(super) fn read(catalog: &str) -> Result<Properties> {
    let mut properties = Properties::default();
    for (_, settings) in entries(&file()?["catalog"]).filter(|(name, _)| fold(name) == fold(catalog)) {
        for (key, value) in entries(settings) {
            flatten(key, value, &mut properties);
        }
    }
    let variables = variables().filter(|(name, _)| *name == fold(catalog));
    Ok(properties.with(&variables.map(|(_, setting)| setting).collect()))
}

/// The names of the catalogs that have settings, unless this one is among them.
#[cfg(feature = "cli")]
pub(crate) fn configured_instead_of(catalog: &str) -> Result<Option<Vec<String>>> {
    use itertools::Itertools;
    let file = file()?;
    let names = entries(&file["catalog"]).map(|(name, _)| name).chain(variables().map(|(name, _)| name));
    let names = names.unique_by(|name| fold(name)).sorted().collect_vec();
    Ok(names.iter().all(|name| fold(name) != fold(catalog)).then_some(names))
}

/// A variable's name cannot hold a hyphen or keep its letter case.
fn fold(name: &str) -> String {
    name.to_lowercase().replace('_', "-")
}

fn file() -> Result<Value> {
    let folders = [env::var_os("PYICEBERG_HOME").map(PathBuf::from), env::home_dir(), Some(".".into())];
    let file = folders.into_iter().flatten().map(|folder| folder.join(".pyiceberg.yaml")).find(|file| file.is_file());
    file.map_or(Ok(Value::Null), |file| parse(&file))
}

fn parse(file: &Path) -> Result<Value> {
    let failed = |error: io::Error| Error::Storage { location: file.display().to_string(), message: error.to_string() };
    let text = fs::read_to_string(file).map_err(failed)?;
    let parsed = from_yaml::<Value>(text.trim_start_matches('\u{feff}'));
    // The parser's own message can quote a value, which may be a secret.
    parsed.map_err(|error| {
        let place = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
        Error::Invalid(format!(
            "{} is not valid YAML{}. Check its indents and quotes.",
            file.display(),
            place.unwrap_or_default()
        ))
    })
}

fn entries(mapping: &Value) -> impl Iterator<Item = (String, &Value)> {
    mapping.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value))
}

fn flatten(key: String, value: &Value, properties: &mut Properties) {
    for (inner, value) in entries(value) {
        flatten(format!("{key}.{inner}"), value, properties);
    }
    properties.0.extend(scalar(value).map(|text| (key.to_lowercase(), text)));
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Number(number) => Some(number.to_string()),
        Value::Array(items) => Some(items.iter().filter_map(scalar).collect::<Vec<_>>().join(",")),
        _ => None,
    }
}

/// `PYICEBERG_CATALOG__PROD__S3__ACCESS_KEY_ID` is `s3.access-key-id` of the catalog `prod`.
fn variables() -> impl Iterator<Item = (String, (String, String))> {
    env::vars_os().filter_map(|(variable, value)| {
        let variable = variable.to_str()?.to_lowercase();
        let (name, key) = variable.strip_prefix("pyiceberg_catalog__")?.split_once("__")?;
        Some((fold(name), (fold(&key.replace("__", ".")), value.into_string().ok()?)))
    })
}
