//! The binary encodings that an Avro schema describes.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::evolve::model::{MAX_DEPTH, MAX_FIELDS};

/// The encoding of a value.
#[derive(Clone, Debug)]
pub(super) enum Shape {
    Null,
    Boolean,
    Long,
    Float,
    Double,
    Bytes,
    Fixed(usize),
    FixedAfterLength(usize),
    Decimal(Arc<Shape>),
    Record(Arc<[(String, Shape)]>),
    Array(Arc<Shape>),
    Union(Arc<[Shape]>),
}

/// The types that a schema has named so far.
#[derive(Default)]
pub(super) struct NamedShapes {
    shapes: HashMap<String, Shape>,
    /// The number of parts that the uses of names have stood for.
    repeated: usize,
}

impl NamedShapes {
    /// The shape with this name, within limits: types that each use the one before would make a short schema endless to
    /// walk through.
    fn get(&mut self, name: &str) -> Option<Shape> {
        let shape = self.shapes.get(name)?;
        let mut open = vec![(shape, 0)];
        while let Some((part, depth)) = open.pop() {
            self.repeated += 1;
            match part {
                _ if self.repeated > MAX_FIELDS || depth > MAX_DEPTH => return None,
                Shape::Decimal(inner) | Shape::Array(inner) => open.push((inner, depth + 1)),
                Shape::Record(fields) => open.extend(fields.iter().map(|(_, field)| (field, depth + 1))),
                Shape::Union(branches) => open.extend(branches.iter().map(|branch| (branch, depth + 1))),
                _ => {}
            }
        }
        Some(shape.clone())
    }
}

impl Shape {
    pub fn parse(json: &Json, fixed: fn(usize) -> Self, named: &mut NamedShapes) -> Option<Self> {
        let last_part = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
        let kind = match json {
            Json::Array(branches) => {
                return branches
                    .iter()
                    .map(|branch| Self::parse(branch, fixed, named))
                    .collect::<Option<_>>()
                    .map(Self::Union);
            }
            Json::Object(_) if !json["type"].is_string() => return Self::parse(&json["type"], fixed, named),
            _ => json.as_str().or(json["type"].as_str())?,
        };
        let mut shape = match kind {
            "null" => Self::Null,
            "boolean" => Self::Boolean,
            "int" | "long" | "enum" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "bytes" | "string" => Self::Bytes,
            "fixed" if json["logicalType"].is_null() => fixed(json["size"].as_u64()?.try_into().ok()?),
            "fixed" => Self::Fixed(json["size"].as_u64()?.try_into().ok()?),
            "array" => Self::Array(Self::parse(&json["items"], fixed, named)?.into()),
            "map" => Self::map_of(Self::parse(&json["values"], fixed, named)?),
            "record" => {
                let field =
                    |field: &Json| Some((field["name"].as_str()?.into(), Self::parse(&field["type"], fixed, named)?));
                Self::Record(json["fields"].as_array()?.iter().map(field).collect::<Option<_>>()?)
            }
            name => return named.get(&last_part(name)),
        };
        if json["logicalType"] == "decimal" {
            shape = Self::Decimal(shape.into());
        }
        if let Some(name) = json["name"].as_str() {
            named.shapes.insert(last_part(name), shape.clone());
        }
        Some(shape)
    }

    fn map_of(values: Self) -> Self {
        Self::Array(Self::Record([("key".into(), Self::Bytes), ("value".into(), values)].into()).into())
    }
}
