//! Data contracts in the Open Data Contract Standard, version 3.

use serde::Deserialize;

use super::walk::{Walk, commented, typed};
use super::{Context, ddl, sql, yaml};
use crate::error::{Result, invalid};
use crate::evolve::model::{Column, Fit, Path, Target, Type};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a data contract")]
struct Contract {
    api_version: Option<String>,
    schema: Option<Vec<Element>>,
}

/// An object, a property, an array's items, or a map's key or value.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object or property with a name")]
struct Element {
    name: Option<String>,
    physical_name: Option<String>,
    description: Option<String>,
    logical_type: Option<String>,
    logical_type_options: Option<Options>,
    physical_type: Option<String>,
    required: Option<bool>,
    primary_key: Option<bool>,
    properties: Option<Vec<Element>>,
    items: Option<Box<Element>>,
    map: Option<Box<MapEntry>>,
}

#[derive(Deserialize)]
struct MapEntry {
    key: Element,
    value: Element,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    format: Option<String>,
    timezone: Option<bool>,
    /// The names of an object's required properties.
    required: Option<Vec<String>>,
}

/// The contract's chosen object.
pub(super) fn parse(text: &str, context: &Context) -> Result<Target> {
    let contract: Contract = yaml::load(text, "a valid data contract")?;
    match contract.api_version {
        Some(version) if version.trim_start_matches(['v', 'V']).split('.').next() == Some("3") => {}
        Some(version) => invalid!("Its apiVersion is {version}. Only Open Data Contract Standard v3 is supported."),
        None => invalid!("It has no apiVersion. Only Open Data Contract Standard v3 is supported."),
    }
    let object = context.choice.pick(contract.schema.unwrap_or_default(), "schema object", |object| {
        object.name.iter().chain(&object.physical_name).cloned().collect()
    })?;
    let mut key = Vec::new();
    let target = Target::new(object.columns(&mut Walk::default(), &mut key)?).keep_other_columns(true);
    Ok(Target { fit: Fit::Declared, key: (!key.is_empty()).then_some(key), ..target })
}

impl Element {
    fn column_name(&self) -> &str {
        self.physical_name.as_deref().or(self.name.as_deref()).unwrap_or_default()
    }

    fn columns(&self, walk: &mut Walk, key: &mut Vec<Path>) -> Result<Vec<Column>> {
        let listed = self.logical_type_options.as_ref().and_then(|options| options.required.as_deref());
        walk.columns(self.properties.as_deref().unwrap_or_default(), Self::column_name, |walk, name, property| {
            let column = commented(property.column(walk, name, key)?, property.description.as_deref());
            let is_listed = property.name.as_ref().is_some_and(|name| listed.unwrap_or_default().contains(name));
            Ok(Column { required: column.required || is_listed, ..column })
        })
    }

    fn column(&self, walk: &mut Walk, name: &str, key: &mut Vec<Path>) -> Result<Column> {
        let in_key = self.primary_key == Some(true);
        let column = walk.field(name, |walk| {
            if in_key {
                key.push(walk.path_in_any_case());
            }
            self.convert(walk, key)
        })?;
        // Iceberg has no key with an optional field.
        Ok(column.with_required(in_key || self.required == Some(true)))
    }

    fn convert(&self, walk: &mut Walk, key: &mut Vec<Path>) -> Result<Column> {
        if let Some(items) = &self.items {
            return Ok(typed(Type::List(Box::new(items.column(walk, "element", key)?))));
        }
        if let Some(entry) = &self.map {
            let map_key = entry.key.column(walk, "key", key)?.with_required(true);
            return Ok(typed(Type::Map(Box::new([map_key, entry.value.column(walk, "value", key)?]))));
        }
        if self.properties.as_ref().is_some_and(|properties| !properties.is_empty()) {
            return Ok(typed(Type::Struct(self.columns(walk, key)?)));
        }
        let column = self.physical(walk)?.map_or_else(|| self.logical(walk), Ok)?;
        Ok(match (&column.ty, self.logical_type_options.as_ref().and_then(|options| options.timezone)) {
            (Type::Timestamp, Some(true)) => typed(Type::Timestamptz),
            (Type::TimestampNs, Some(true)) => typed(Type::TimestamptzNs),
            (Type::Timestamp, Some(false)) => typed(Type::Timestamp),
            _ => column,
        })
    }

    /// The column for the physical type, or `None` if that is not known, or says less than the logical type.
    fn physical(&self, walk: &mut Walk) -> Result<Option<Column>> {
        let Some(text) = &self.physical_type else { return Ok(None) };
        let logical = self.logical_type.as_deref().unwrap_or_default().to_lowercase();
        // Oracle's bare NUMBER may be any number.
        let is_vague = !logical.is_empty() && text.trim().eq_ignore_ascii_case("number");
        let is_nested = matches!(logical.as_str(), "object" | "array" | "map");
        let column = ddl::warehouse_type(walk, text)?;
        if is_vague {
            return Ok(None);
        }
        Ok(column.filter(|column| !is_nested || column.ty.is_nested() || sql::data_type(text).is_some()))
    }

    fn logical(&self, walk: &Walk) -> Result<Column> {
        let lower = |text: Option<&String>| text.map(|text| text.trim().to_lowercase()).unwrap_or_default();
        let format = lower(self.logical_type_options.as_ref().and_then(|options| options.format.as_ref()));
        let physical = lower(self.physical_type.as_ref());
        let lacks = |what: &str| walk.fault(format_args!("{what}. Add them, or a physicalType such as string."));
        let timestamp = || typed(Type::Timestamp).or_types([Type::Timestamptz, Type::TimestampNs, Type::TimestamptzNs]);
        let ty = match (lower(self.logical_type.as_ref()).as_str(), format.as_str()) {
            ("string", _) => return Ok(typed(Type::String).or_types([Type::Uuid])),
            ("boolean", _) => Type::Boolean,
            ("integer", "i8" | "i16" | "i32" | "u8" | "u16") => Type::Int,
            ("integer", "u64") => Type::Decimal { precision: 20, scale: 0 },
            ("integer", "i128" | "u128") => return Err(walk.unmapped(format, "The limit is 38 digits.")),
            ("integer", "") => return Ok(typed(Type::Long).or_types([Type::Int]).or_decimal(1, 0)),
            ("integer", _) => Type::Long,
            ("number", "f32") => Type::Float,
            ("number", "") => return Ok(typed(Type::Double).or_types([Type::Float]).or_decimal(0, 0)),
            ("number", _) => Type::Double,
            // Before 3.1, the standard calls a timestamp a date too.
            ("date", _) if format.contains("hh") || physical.contains("time") => return Ok(timestamp()),
            ("date", _) => Type::Date,
            ("time", _) => Type::Time,
            ("timestamp", _) => return Ok(timestamp()),
            ("array", _) => return Err(lacks("is an array without items")),
            ("object", _) => return Err(lacks("is an object without properties")),
            ("map", _) => return Err(lacks("is a map without a key and a value")),
            ("", _) if physical.is_empty() => return Err(walk.fault("has no logicalType or physicalType. Add one.")),
            ("", _) => {
                return Err(walk.fault(format_args!("has the unknown physicalType {physical}. Add a logicalType.")));
            }
            (other, _) => {
                return Err(walk.fault(format_args!(
                    "has the unknown logicalType {other}. Use string, integer, number, boolean, date, time, \
                     timestamp, array, object or map."
                )));
            }
        };
        Ok(typed(ty))
    }
}
