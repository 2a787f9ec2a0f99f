//! Types in the JSON form of Iceberg's specification.

use std::fmt;
use std::mem::discriminant;

use serde::de::{self, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Column, Type};

static PLAIN_TYPES: [(&str, Type); 16] = [
    ("string", Type::String),
    ("long", Type::Long),
    ("int", Type::Int),
    ("double", Type::Double),
    ("float", Type::Float),
    ("boolean", Type::Boolean),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp),
    ("timestamptz", Type::Timestamptz),
    ("timestamp_ns", Type::TimestampNs),
    ("timestamptz_ns", Type::TimestamptzNs),
    ("uuid", Type::Uuid),
    ("binary", Type::Binary),
    ("unknown", Type::Unknown),
    ("variant", Type::Variant),
];

fn parse_primitive(text: &str) -> Option<Type> {
    if let Some((_, ty)) = PLAIN_TYPES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
        return Some(ty.clone());
    }
    let (name, arguments) = match text.split_once(['(', '[']) {
        Some((name, rest)) => (name, rest.strip_suffix([')', ']'])?.split(',').map(str::trim).collect()),
        None => (text, vec![]),
    };
    match (name.trim().to_lowercase().as_str(), &arguments[..]) {
        ("decimal", [precision, scale]) => {
            let precision = precision.parse().ok().filter(|digits| (1..=38).contains(digits))?;
            Some(Type::Decimal { precision, scale: scale.parse().ok()? })
        }
        ("fixed", [length]) => length.parse().ok().map(Type::Fixed),
        ("geometry", [] | [_]) => Some(Type::geometry(arguments.first().copied())),
        ("geography", [] | [_] | [_, _]) => {
            Some(Type::geography(arguments.first().copied(), arguments.get(1).copied()))
        }
        _ => None,
    }
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = match self {
            Self::Struct(_) | Self::List(_) | Self::Map(_) => serializer.serialize_map(None)?,
            Self::Decimal { precision, scale } => {
                return serializer.collect_str(&format_args!("decimal({precision}, {scale})"));
            }
            Self::Fixed(length) => return serializer.collect_str(&format_args!("fixed[{length}]")),
            Self::Geometry { crs: None } => return serializer.serialize_str("geometry"),
            Self::Geometry { crs: Some(crs) } => return serializer.collect_str(&format_args!("geometry({crs})")),
            Self::Geography { crs, algorithm } => {
                return serializer.serialize_str(&match (crs.as_deref(), algorithm) {
                    (None, None) => "geography".into(),
                    (Some(crs), None) => format!("geography({crs})"),
                    (crs, Some(algorithm)) => format!("geography({}, {algorithm})", crs.unwrap_or("OGC:CRS84")),
                });
            }
            plain => {
                let named = PLAIN_TYPES.iter().find(|(_, ty)| discriminant(ty) == discriminant(plain));
                return named.map(|(name, _)| name).serialize(serializer);
            }
        };
        match self {
            Self::List(element) => {
                map.serialize_entry("type", "list")?;
                map.serialize_entry("element-id", &element.id)?;
                map.serialize_entry("element", &element.ty)?;
                map.serialize_entry("element-required", &element.required)?;
            }
            Self::Map(entry) => {
                let [key, value] = &**entry;
                map.serialize_entry("type", "map")?;
                map.serialize_entry("key-id", &key.id)?;
                map.serialize_entry("key", &key.ty)?;
                map.serialize_entry("value-id", &value.id)?;
                map.serialize_entry("value", &value.ty)?;
                map.serialize_entry("value-required", &value.required)?;
            }
            _ => {
                map.serialize_entry("type", "struct")?;
                map.serialize_entry("fields", self.children())?;
            }
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TypeVisitor)
    }
}

struct TypeVisitor;

impl<'de> Visitor<'de> for TypeVisitor {
    type Value = Type;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an Iceberg type")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Type, E> {
        parse_primitive(text).ok_or_else(|| E::custom(format!("{text:?} is not an Iceberg type")))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Type, A::Error> {
        NestedJson::deserialize(MapAccessDeserializer::new(map))?.into_type().map_err(de::Error::custom)
    }
}

/// The keys of all three nested types. A tagged enum would buffer each level once for each level above it.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct NestedJson {
    #[serde(rename = "type")]
    kind: String,
    fields: Option<Vec<Column>>,
    key_id: Option<i32>,
    key: Option<Type>,
    #[serde(alias = "element-id")]
    value_id: Option<i32>,
    #[serde(alias = "element")]
    value: Option<Type>,
    #[serde(alias = "element-required")]
    value_required: Option<bool>,
}

impl NestedJson {
    fn into_type(self) -> Result<Type, String> {
        let child = |name: &str, id: Option<i32>, ty: Option<Type>, required: Option<bool>| match (id, ty, required) {
            (Some(id), Some(ty), Some(required)) => Ok(Column { id, required, ..Column::new(name, ty) }),
            _ => Err(format!("a {} lacks the ID, type or nullability of its {name}", self.kind)),
        };
        match self.kind.as_str() {
            "struct" => self.fields.map(Type::Struct).ok_or_else(|| "a struct lacks its fields".into()),
            "list" => Ok(Type::List(Box::new(child("element", self.value_id, self.value, self.value_required)?))),
            "map" => Ok(Type::Map(Box::new([
                child("key", self.key_id, self.key, Some(true))?,
                child("value", self.value_id, self.value, self.value_required)?,
            ]))),
            other => Err(format!("{other:?} is not an Iceberg type")),
        }
    }
}
