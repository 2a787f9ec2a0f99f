//! Files named `.json`, which may hold any kind of schema, or rows.

use std::collections::HashMap;
use std::io::read_to_string;

use json_comments::StripComments;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::rows::{Purpose, Survey};
use super::{Context, FileTarget, avro, connect, contract, ddl, iceberg, json_schema, registry, spark};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::from_deep_json;

/// The language of a schema in JSON.
#[derive(Clone, Copy, PartialEq)]
enum SchemaLanguage {
    Avro,
    /// A schema of Kafka Connect's, alone or in a message.
    Connect,
    Contract,
    IcebergMetadata,
    IcebergSchema,
    JsonSchema,
    Registry,
    Spark,
    /// A list of names and types, as BigQuery and Glue have it.
    Other,
}

/// Parses a file that is one JSON value.
pub(super) fn parse_document(text: &str, context: &Context) -> Result<FileTarget> {
    let json = without_comments(text);
    let is_list = json.trim_start().starts_with('[');
    let objects = if is_list { parse(&json) } else { parse(&json).map(|object| vec![object]) };
    let objects: Vec<Object> =
        objects.map_err(|why| Error::Invalid(format!("It does not read as JSON objects: {why}")))?;
    let target = match if is_list { kind_of_list(&objects) } else { objects[0].kind() } {
        Some(SchemaLanguage::Avro) => avro::parse(&json, context)?,
        Some(SchemaLanguage::Connect) => {
            let schema = objects[0].0.get("schema").map_or(&*json, |schema| schema.get());
            return context.choice.only(connect::parse(&parse(schema)?)?);
        }
        Some(SchemaLanguage::Contract) => contract::parse(&json, context)?,
        Some(SchemaLanguage::JsonSchema) => json_schema::parse(parse(&json)?, context)?,
        Some(SchemaLanguage::Registry) => registry::parse(&json, context)?,
        Some(SchemaLanguage::Spark) => return context.choice.only(spark::parse(&parse(&json)?)?),
        Some(SchemaLanguage::IcebergMetadata) => return context.choice.only(iceberg::metadata_file(json)?),
        Some(SchemaLanguage::IcebergSchema) => {
            let found = iceberg::schema_file(&json);
            return context.choice.only(found.map_err(|why| Error::Invalid(format!("As an Iceberg schema: {why}")))?);
        }
        None if is_list || !json.trim().contains('\n') => {
            let mut survey = Survey::new(Purpose::Target);
            survey.add_json(&[parse(&json)?])?;
            return context.choice.only(survey.target()?);
        }
        Some(SchemaLanguage::Other) | None => invalid!(
            "It looks like a schema, but is none of Iceberg, Avro, JSON Schema, Spark's StructType, Kafka Connect, \
             a data contract or a schema registry's reply. If it holds rows, give each a line, or use SCHEMA OF (SELECT * FROM 'file')."
        ),
    };
    Ok(target.into())
}

/// Refuses a file that has a JSON value on each line, if the first is a schema.
pub(super) fn check_starts_with_a_row(sample: &str) -> Result<()> {
    let first = sample.split(['\n', '\r']).find(|line| !line.trim().is_empty()).unwrap_or_default();
    let is_schema = |kind| {
        matches!(
            kind,
            SchemaLanguage::Avro
                | SchemaLanguage::Connect
                | SchemaLanguage::JsonSchema
                | SchemaLanguage::Registry
                | SchemaLanguage::Spark
        )
    };
    if parse::<Object>(first).ok().and_then(|object| object.kind()).is_some_and(is_schema) {
        invalid!("It has a schema on its first line, and more after it. Keep one schema in a file.");
    }
    Ok(())
}

/// Parses a file named `.avsc`, under which name people save a registry's reply too.
pub(super) fn parse_avro(text: &str, context: &Context) -> Result<FileTarget> {
    match parse::<Object>(text).ok().and_then(|object| object.kind()) {
        Some(SchemaLanguage::Registry) => Ok(registry::parse(text, context)?.into()),
        _ => Ok(avro::parse(text, context)?.into()),
    }
}

/// Whether the first line is a whole value, and more follows.
pub(super) fn has_many_values(sample: &str) -> bool {
    let mut lines = sample.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    lines.next().is_some_and(|line| serde_json::from_str::<IgnoredAny>(line).is_ok()) && lines.next().is_some()
}

#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Object(HashMap<String, Box<RawValue>>);

impl Object {
    fn has(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.0.contains_key(*key))
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.0.get(key)?.get()).ok()
    }

    fn is_of_connect(&self) -> bool {
        self.has(&["type"]) && self.has(&["optional", "fields"])
    }

    fn kind(&self) -> Option<SchemaLanguage> {
        let text = |key: &str| self.get::<String>(key).unwrap_or_default();
        let are_schemas = |key: &str| {
            let says_type =
                |schema: &Self| schema.has(&["type", "$ref", "anyOf", "oneOf", "allOf", "enum", "properties"]);
            self.get::<HashMap<String, Self>>(key).is_some_and(|schemas| schemas.values().any(says_type))
        };
        let offers_schemas = |key: &str| {
            self.get::<Vec<Self>>(key).is_some_and(|cases| cases.iter().any(|case| case.has(&["properties", "$ref"])))
        };
        let fields = self.get::<Vec<Self>>("fields");
        let fields_have = |key: &str| fields.iter().flatten().any(|field| field.has(&[key]));
        Some(match text("type").as_str() {
            "record" | "error" if self.has(&["fields"]) => SchemaLanguage::Avro,
            _ if self.has(&["format-version", "table-uuid"]) => SchemaLanguage::IcebergMetadata,
            "struct" if fields_have("field") => SchemaLanguage::Connect,
            _ if self.has(&["payload"]) && self.get("schema").is_some_and(|it: Self| it.is_of_connect()) => {
                SchemaLanguage::Connect
            }
            _ if text("kind") == "DataContract" => SchemaLanguage::Contract,
            _ if text("schema").trim_start().starts_with(['{', '[']) => SchemaLanguage::Registry,
            _ if self.has(&["schemaType"]) && self.has(&["schema", "subject"]) => SchemaLanguage::Registry,
            _ if self.0.len() == 2 && self.has(&["message"]) && self.get("error_code") > Some(40_000) => {
                SchemaLanguage::Registry
            }
            _ if text("$schema").contains("json-schema.org") || self.has(&["$defs", "openapi"]) => {
                SchemaLanguage::JsonSchema
            }
            "object" if self.has(&["properties", "additionalProperties", "$schema"]) => SchemaLanguage::JsonSchema,
            _ if are_schemas("properties") || are_schemas("definitions") || self.has(&["$ref", "allOf"]) => {
                SchemaLanguage::JsonSchema
            }
            _ if offers_schemas("oneOf") || offers_schemas("anyOf") => SchemaLanguage::JsonSchema,
            "struct" if !fields_have("id") && (fields_have("nullable") || fields_have("metadata")) => {
                SchemaLanguage::Spark
            }
            _ if fields_have("id") => SchemaLanguage::IcebergSchema,
            "struct" if fields_have("name") => SchemaLanguage::IcebergSchema,
            _ if fields_have("type") || self.get("columns").is_some_and(|it: Vec<Self>| are_columns(&it)) => {
                SchemaLanguage::Other
            }
            _ => return None,
        })
    }
}

fn kind_of_list(objects: &[Object]) -> Option<SchemaLanguage> {
    match objects.iter().take(100).find_map(Object::kind) {
        Some(kind @ (SchemaLanguage::Avro | SchemaLanguage::Registry)) => Some(kind),
        Some(SchemaLanguage::Connect | SchemaLanguage::JsonSchema | SchemaLanguage::Spark) => {
            Some(SchemaLanguage::Other)
        }
        _ => are_columns(objects).then_some(SchemaLanguage::Other),
    }
}

fn are_columns(objects: &[Object]) -> bool {
    let is_column = |object: &Object| {
        let ty = object.get::<String>("type").or_else(|| object.get("Type"));
        object.has(&["name", "Name"]) && ty.is_some_and(|ty| ty.eq_ignore_ascii_case("record") || ddl::is_type(&ty))
    };
    !objects.is_empty() && objects.iter().all(is_column)
}

pub(super) fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    from_deep_json(json.as_bytes()).map_err(Error::Invalid)
}

/// The JSON without its comments. Avro's Java parser takes comments, so real files have them.
pub(super) fn without_comments(text: &str) -> String {
    // This fails only on broken JSON, where the parser says better what is wrong.
    read_to_string(StripComments::new(text.as_bytes())).unwrap_or_else(|_| text.to_owned())
}
