//! JSON Schema, of any draft, as pydantic and people write it.

mod convert;
mod document;
mod references;
mod union;

use serde_json::Value;

use self::convert::Converter;
pub(super) use self::document::Document;
use self::references::References;
use super::Context;
use super::walk::Walk;
use crate::error::{Result, invalid};
use crate::evolve::model::{Fit, Target, Type};

/// The places in which a file keeps schemas that have names.
const DEFINITIONS: [&str; 3] = ["/$defs", "/definitions", "/components/schemas"];

/// The file's own schema or, if it is only a collection or `NAMED` says so, one of its definitions.
pub(super) fn parse(Document(root): Document, context: &Context) -> Result<Target> {
    let references = References::of(&root, &context.folder)?;
    let is_schema =
        ["properties", "$ref", "allOf", "anyOf", "oneOf", "items"].iter().any(|key| root.get(key).is_some());
    let mut candidates: Vec<(&str, &Value)> = vec![];
    if !is_schema || context.choice.named.is_some() {
        let definitions = DEFINITIONS.iter().filter_map(|place| root.pointer(place)?.as_object());
        candidates.extend(definitions.flatten().map(|(name, schema)| (name.as_str(), schema)));
    }
    let title = root["title"].as_str().unwrap_or(&context.folder.file_name);
    if candidates.is_empty() || (is_schema && candidates.iter().all(|(name, _)| *name != title)) {
        candidates.insert(0, (title, &root));
    }
    let (_, schema) = context.choice.pick(candidates, "schema", |(name, _)| vec![(*name).to_owned()])?;

    let mut walk = Walk::default();
    let mut row = Converter::new(&references).column(&mut walk, schema, &references.of_root(&root)?)?;
    // A list of objects describes the rows of a file.
    if let Type::List(element) = row.ty {
        row = *element;
    }
    let refusal = row.unstated().refusal.clone();
    match row.ty {
        Type::Struct(columns) => Ok(Target { fit: Fit::Records, ..Target::new(columns) }),
        _ if let Some(refusal) = refusal => invalid!("{refusal}"),
        _ => invalid!(
            "The schema is not an object with properties, which a table's columns are taken from. Give the schema of one row."
        ),
    }
}
