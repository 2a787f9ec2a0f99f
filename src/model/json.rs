//! Schemas and sort fields in the JSON form of Iceberg's specification.

use std::mem::discriminant;
use std::{fmt, io};

use serde::de::{self, DeserializeOwned, MapAccess, Visitor, value::MapAccessDeserializer};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{Column, MAX_DEPTH, Schema, SortField, Transform, Type, check_size};

/// Parses JSON that may hold types nested to [`MAX_DEPTH`], which is past `serde_json`'s own limit.
pub(crate) fn from_deep_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    let json = str::from_utf8(json).map_err(|error| error.to_string())?;
    // Nearly every schema is shallow, and then needs no pass to measure its depth.
    if let Ok(value) = serde_json::from_str(json) {
        return Ok(value);
    }
    // Each level of struct takes three levels of JSON: the type, its field list and the field.
    if nesting(json.as_bytes()) > 3 * (MAX_DEPTH + 3) {
        return Err(format!("types are nested more than {MAX_DEPTH} levels deep, which is the limit"));
    }
    let mut deserializer = serde_json::Deserializer::from_str(json);
    deserializer.disable_recursion_limit();
    let value = T::deserialize(&mut deserializer).and_then(|value| deserializer.end().map(|()| value));
    value.map_err(|error| error.to_string())
}

fn nesting(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => drop(bytes.next()),
            b'{' | b'[' if !in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

impl Schema {
    /// The schema as a metadata file stores it under `id`.
    pub(crate) fn to_json(&self, id: i32) -> Vec<u8> {
        let mut json = vec![];
        self.write_json(id, &mut json);
        json
    }

    /// `out` must take any write.
    pub(crate) fn write_json(&self, id: i32, out: &mut impl io::Write) {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "struct", rename_all = "kebab-case")]
        struct Json<'a> {
            schema_id: i32,
            #[serde(skip_serializing_if = "<[i32]>::is_empty")]
            identifier_field_ids: &'a [i32],
            fields: &'a [Column],
        }
        let json = Json { schema_id: id, identifier_field_ids: &self.identifier_ids, fields: &self.columns };
        serde_json::to_writer(out, &json).expect("a schema has only string keys");
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case", expecting = "a schema")]
        struct Json {
            #[serde(rename = "type")]
            kind: String,
            fields: Vec<Column>,
            identifier_field_ids: Option<Vec<i32>>,
        }
        let json = Json::deserialize(deserializer)?;
        if json.kind != "struct" {
            return Err(de::Error::custom(format!("its type is {}, not struct", json.kind)));
        }
        check_size(&json.fields).map_err(de::Error::custom)?;
        let mut identifier_ids = json.identifier_field_ids.unwrap_or_default();
        identifier_ids.sort_unstable();
        let schema = Self { columns: json.fields, identifier_ids };
        let mut ids: Vec<i32> = schema.fields().map(|field| field.id).collect();
        ids.sort_unstable();
        if let Some(pair) = ids.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(de::Error::custom(format!("two fields have the ID {}", pair[0])));
        }
        if let Some(id) = schema.identifier_ids.iter().find(|id| ids.binary_search(id).is_err()) {
            return Err(de::Error::custom(format!("identifier field {id} is not one of its fields")));
        }
        Ok(schema)
    }
}

impl Serialize for Column {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", &self.id)?;
        map.serialize_entry("name", &self.name)?;
        map.serialize_entry("required", &self.required)?;
        map.serialize_entry("type", &self.ty)?;
        if let Some(comment) = &self.comment {
            map.serialize_entry("doc", comment)?;
        }
        for (key, value) in [("initial-default", &self.initial_default), ("write-default", &self.write_default)] {
            if let Some(value) = value {
                map.serialize_entry(key, value)?;
            }
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Column {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case", expecting = "a field")]
        struct Json {
            id: i32,
            name: String,
            required: bool,
            #[serde(rename = "type")]
            ty: Type,
            doc: Option<String>,
            initial_default: Option<Box<Value>>,
            write_default: Option<Box<Value>>,
        }
        let Json { id, name, required, ty, doc, initial_default, write_default } = Json::deserialize(deserializer)?;
        Ok(Self { id, required, comment: doc, initial_default, write_default, ..Self::new(name, ty) })
    }
}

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

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct SortFieldJson {
    transform: Transform,
    #[serde(default)]
    source_id: i32,
    direction: String,
    null_order: String,
}

impl From<SortField> for SortFieldJson {
    fn from(field: SortField) -> Self {
        Self {
            transform: field.transform,
            source_id: field.source_id,
            direction: if field.descending { "desc" } else { "asc" }.into(),
            null_order: if field.nulls_first { "nulls-first" } else { "nulls-last" }.into(),
        }
    }
}

impl TryFrom<SortFieldJson> for SortField {
    type Error = String;

    fn try_from(json: SortFieldJson) -> Result<Self, String> {
        let either = |text: &str, yes: &str, no: &str| match text.to_lowercase() {
            text if text == yes || text == no => Ok(text == yes),
            text => Err(format!("{text:?} is neither {yes} nor {no}")),
        };
        Ok(Self {
            transform: json.transform,
            source_id: json.source_id,
            descending: either(&json.direction, "desc", "asc")?,
            nulls_first: either(&json.null_order, "nulls-first", "nulls-last")?,
        })
    }
}
