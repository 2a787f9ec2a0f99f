//! Schemas and their fields in the JSON form of Iceberg's specification.

use std::io;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::{Column, Schema, Type, check_size};

impl Schema {
    /// The schema as a metadata file stores it under `id`.
    pub(crate) fn to_json(&self, id: i32) -> Vec<u8> {
        let mut json = vec![];
        self.write_json(id, &mut json);
        json
    }

    /// Writes what [`Self::to_json`] gives. `out` must never fail.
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
