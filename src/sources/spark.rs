//! Spark's `StructType` as JSON, from `df.schema.json()`.

use serde_json::Value;

use super::walk::{Walk, commented, typed};
use crate::error::Result;
use crate::evolve::model::{Column, Fit, Target, Type};

pub(super) fn parse(schema: &Value) -> Result<Target> {
    Ok(Target { fit: Fit::Records, ..Target::new(fields(&mut Walk::default(), schema)?) })
}

fn fields(walk: &mut Walk, schema: &Value) -> Result<Vec<Column>> {
    walk.columns(
        schema["fields"].as_array().map_or(&[][..], Vec::as_slice),
        |field| field["name"].as_str().unwrap_or_default(),
        |walk, name, field| {
            let column = column(walk, name, &field["type"], &field["nullable"])?;
            Ok(commented(column, field["metadata"]["comment"].as_str()))
        },
    )
}

fn column(walk: &mut Walk, name: &str, ty: &Value, nullable: &Value) -> Result<Column> {
    Ok(walk.field(name, |walk| convert(walk, ty))?.with_required(nullable == false))
}

fn convert(walk: &mut Walk, ty: &Value) -> Result<Column> {
    let name = ty.as_str().or(ty["type"].as_str()).unwrap_or_default();
    Ok(match name {
        "struct" if ty["fields"].as_array().is_none_or(Vec::is_empty) => {
            walk.untyped("is a struct without fields. Give it one.")
        }
        "struct" => typed(Type::Struct(fields(walk, ty)?)),
        "array" => typed(Type::List(Box::new(column(walk, "element", &ty["elementType"], &ty["containsNull"])?))),
        "map" => typed(Type::Map(Box::new([
            column(walk, "key", &ty["keyType"], &false.into())?,
            column(walk, "value", &ty["valueType"], &ty["valueContainsNull"])?,
        ]))),
        "udt" => return convert(walk, &ty["sqlType"]),
        "timestamp" => typed(Type::Timestamptz),
        "decimal" => typed(Type::Decimal { precision: 10, scale: 0 }),
        "" => return Err(walk.fault("has no type. Give it one.")),
        // The other names are those of Spark's SQL.
        _ => match super::sql::data_type(name) {
            Some(Type::String) => typed(Type::String).or_types([Type::Uuid]),
            Some(Type::Binary) => typed(Type::Binary).or_types([Type::Fixed(1)]),
            Some(ty) => typed(ty),
            None => walk.without_counterpart(name),
        },
    })
}
