//! Kafka Connect's schemas, and the logical types of Connect and Debezium, in whichever language they come.

use serde::Deserialize;
use serde_json::Value;

use super::walk::{Walk, commented, typed};
use crate::error::{Result, invalid};
use crate::evolve::model::{Column, Fit, Target, Type};

pub(super) const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";

/// A schema as Connect's `JsonConverter` writes it.
#[derive(Deserialize)]
pub(super) struct Schema {
    r#type: String,
    #[serde(default)]
    optional: bool,
    /// Its name within a struct.
    #[serde(default)]
    field: String,
    /// The name of its logical type.
    name: Option<String>,
    doc: Option<String>,
    #[serde(default)]
    parameters: Value,
    #[serde(default)]
    fields: Vec<Self>,
    items: Option<Box<Self>>,
    keys: Option<Box<Self>>,
    values: Option<Box<Self>>,
}

pub(super) fn parse(schema: &Schema) -> Result<Target> {
    match schema.column(&mut Walk::default())?.ty {
        Type::Struct(columns) => Ok(Target { fit: Fit::Records, ..Target::new(columns) }),
        _ => invalid!("Its schema is no struct, which a table's columns are taken from. Save a message's value."),
    }
}

impl Schema {
    fn column(&self, walk: &mut Walk) -> Result<Column> {
        let child = |walk: &mut Walk, name, schema: &Self| walk.field(name, |walk| schema.column(walk));
        let literal = typed(match (self.r#type.as_str(), &self.items, &self.keys, &self.values) {
            ("boolean", ..) => Type::Boolean,
            ("int8" | "int16" | "int32", ..) => Type::Int,
            ("int64", ..) => Type::Long,
            ("float" | "float32", ..) => Type::Float,
            ("double" | "float64", ..) => Type::Double,
            ("string", ..) => Type::String,
            ("bytes", ..) => Type::Binary,
            ("array", Some(items), ..) => Type::List(Box::new(child(walk, "element", items)?)),
            ("map", _, Some(keys), Some(values)) => {
                Type::Map(Box::new([child(walk, "key", keys)?.with_required(true), child(walk, "value", values)?]))
            }
            ("struct", ..) => Type::Struct(walk.columns(
                &self.fields,
                |field| &field.field,
                |walk, name, field| Ok(commented(child(walk, name, field)?, field.doc.as_deref())),
            )?),
            (other, ..) => return Err(walk.fault(format_args!("has the unknown or incomplete type {other}."))),
        });
        let name = self.name.as_deref().unwrap_or_default();
        Ok(logical(walk, name, &self.parameters, literal).with_required(!self.optional))
    }
}

/// The column for the logical type `name`, whose values travel as `literal`. A column of that literal type is left alone,
/// as some sinks store the values as they come.
pub(super) fn logical(walk: &Walk, name: &str, parameters: &Value, literal: Column) -> Column {
    use Type::*;
    let any_timestamp = [Timestamp, Timestamptz, TimestampNs, TimestamptzNs];
    let short = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect."];
    let column = match short.iter().find_map(|package| name.strip_prefix(package)).unwrap_or_default() {
        "Date" | "IsoDate" | "data.Date" => typed(Date),
        "Time" | "MicroTime" | "IsoTime" | "data.Time" => typed(Time),
        "Timestamp" | "MicroTimestamp" | "IsoTimestamp" => typed(Timestamp).or_types(any_timestamp),
        "NanoTimestamp" => typed(TimestampNs).or_types(any_timestamp),
        "ZonedTimestamp" | "data.Timestamp" => typed(Timestamptz).or_types(any_timestamp),
        "Uuid" => typed(Uuid),
        "data.Decimal" if let Some(decimal) = decimal(walk, parameters) => decimal,
        // No Iceberg type holds all values of these, so a new column is literal.
        "NanoTime" | "ZonedTime" => return literal.or_types([Time]),
        "Json" => return literal.or_types([Variant]),
        "VariableScaleDecimal" => return literal.or_types([Double, String]).or_decimal(0, 0),
        shape if shape.starts_with("geometry.") => {
            return literal.or_types([Type::geometry(None), Type::geography(None, None), Binary]);
        }
        _ => return literal,
    };
    column.or_types(literal.unstated().types.clone()).or_types([literal.ty]).with_required(literal.required)
}

fn decimal(walk: &Walk, parameters: &Value) -> Option<Column> {
    let number = |key: &str| parameters[key].as_i64().or_else(|| parameters[key].as_str()?.parse().ok());
    let scale = number("scale")?;
    let column = match number("connect.decimal.precision") {
        Some(precision) => walk.decimal(precision, scale).map(typed),
        None => walk.decimal(38, scale.max(0)).map(|ty| typed(ty).or_decimal(0, scale.clamp(0, 38) as u8)),
    };
    Some(
        column
            .unwrap_or_else(|_| walk.untyped("has more than 38 digits, which no Iceberg type holds.").or_decimal(0, 0)),
    )
}
