//! The reply of a schema registry that speaks Confluent's API.

use serde::Deserialize;

use super::{Context, avro, json, json_schema, protobuf};
use crate::error::{Result, invalid};
use crate::evolve::model::Target;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    schema: Option<String>,
    /// The schema's language, which is left out for Avro.
    schema_type: Option<String>,
    /// The message of an error.
    message: Option<String>,
}

pub(super) fn parse(text: &str, context: &Context) -> Result<Target> {
    if text.trim_start().starts_with('[') {
        invalid!("It is a list of a registry's schemas. Save the reply for one version of one subject.");
    }
    let Reply { schema, schema_type, message } = json::parse(text)?;
    let Some(schema) = schema else {
        invalid!("It is a registry's reply, but has no schema. {}", message.unwrap_or_default());
    };
    match schema_type.as_deref().unwrap_or("AVRO").to_uppercase().as_str() {
        "AVRO" => avro::parse(&schema, context),
        "PROTOBUF" => protobuf::parse(&schema, context),
        "JSON" => json_schema::parse(json::parse(&schema)?, context),
        other => invalid!("Its schemaType is {other}, and not AVRO, PROTOBUF or JSON."),
    }
}
