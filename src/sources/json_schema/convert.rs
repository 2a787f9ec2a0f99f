//! The column that a schema describes.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;
use referencing::{Draft, Resolver};
use serde_json::Value;

use super::document::ORDER;
use super::references::References;
use crate::error::Result;
use crate::evolve::model::{Column, MAX_DEPTH, Type};
use crate::sources::walk::{Walk, commented, typed};

/// A schema, and the resolver of its references.
type Part<'a> = (&'a Value, Resolver<'a>);

/// The keywords that tell a value's shape. A schema without any only restricts values.
const SHAPES: [&str; 9] = ["type", "properties", "items", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"];
/// The most references and choices that are followed, in all and one within another.
const MAX_STEPS: usize = 1_000_000;
const MAX_OPEN: usize = 5 * MAX_DEPTH;

pub(super) struct Converter<'a> {
    references: &'a References<'a>,
    /// The schemas that enclose the current one.
    open: Vec<&'a Value>,
    steps: usize,
}

impl<'a> Converter<'a> {
    pub fn new(references: &'a References<'a>) -> Self {
        Self { references, open: vec![], steps: 0 }
    }

    /// The column for a schema. It is `NOT NULL` unless the schema allows `null`.
    pub fn column(&mut self, walk: &mut Walk, schema: &'a Value, resolver: &Resolver<'a>) -> Result<Column> {
        self.column_of_all(walk, vec![(schema, resolver.clone())])
    }

    fn column_of_all(&mut self, walk: &mut Walk, schemas: Vec<Part<'a>>) -> Result<Column> {
        let mut parts = vec![];
        for (schema, resolver) in schemas {
            self.expand(walk, schema, resolver, 0, &mut parts)?;
        }
        // A base that both a struct and its field extend is no recursion, so only the first shape counts.
        let first =
            parts.iter().map(|(part, _)| *part).find(|part| has(part, &["properties", "items", "anyOf", "oneOf"]));
        let first = first.or(parts.first().map(|(part, _)| *part)).unwrap_or(&Value::Null);
        if self.open.iter().any(|open| std::ptr::eq(*open, first)) {
            return Ok(walk.recursive(first["title"].as_str().unwrap_or("its schema")));
        }
        self.open.push(first);
        let column = self.convert(walk, &parts);
        self.open.pop();
        let mut column = column?;
        let comment = keyword(&parts, "description").as_str();
        column.required &= keyword(&parts, "nullable") != true;
        // A class's docstring says nothing of the field that has that class.
        let is_own = parts.first().is_some_and(|(part, _)| has(part, &["description"])) || !column.ty.is_nested();
        Ok(if is_own && comment.is_some() { commented(column, comment) } else { column })
    }

    /// The schema, and those that `$ref` and `allOf` add to it.
    fn expand(
        &mut self,
        walk: &Walk,
        schema: &'a Value,
        resolver: Resolver<'a>,
        depth: usize,
        parts: &mut Vec<Part<'a>>,
    ) -> Result<()> {
        self.steps += 1;
        if self.steps > MAX_STEPS || depth > MAX_DEPTH || self.open.len() > MAX_OPEN {
            return Err(walk.fault("has references that go in a circle, or past the limit of 100 levels. Flatten it."));
        }
        parts.push((schema, resolver.clone()));
        if let Some(reference) = schema["$ref"].as_str() {
            let found = self.references.follow(&resolver, reference).map_err(|why| walk.fault(why))?;
            let (found, resolver, _) = found.into_inner();
            self.expand(walk, found, resolver, depth + 1, parts)?;
        }
        for part in list(&schema["allOf"]) {
            let (part, resolver) = within(&resolver, part);
            self.expand(walk, part, resolver, depth + 1, parts)?;
        }
        Ok(())
    }

    fn convert(&mut self, walk: &mut Walk, parts: &[Part<'a>]) -> Result<Column> {
        let types = types(parts);
        let has_choice = |(part, _): &&Part| choices(part).next().is_some();
        let is_vague = types.iter().all(|ty| matches!(*ty, "null" | "object" | "array"))
            && !parts.iter().any(|(part, _)| has(part, &["properties", "items"]));
        let mut cases = vec![];
        match parts.iter().find(has_choice) {
            Some((part, resolver)) if is_vague => {
                for case in choices(part) {
                    cases.push(self.column_of_all(walk, vec![within(resolver, case)])?);
                }
            }
            _ if types.is_empty() => return Ok(walk.untyped("may hold any value. Give it a type.")),
            _ => {
                for ty in types {
                    cases.push(self.of_type(walk, ty, parts)?);
                }
            }
        }
        let required = cases.iter().all(|case| case.required);
        cases.retain(|case| case.ty != Type::Unknown || case.unstated().refusal.is_some());
        Ok(either(walk, cases, parts).with_required(required))
    }

    fn of_type(&mut self, walk: &mut Walk, ty: &str, parts: &[Part<'a>]) -> Result<Column> {
        let format = keyword(parts, "format").as_str().unwrap_or_default();
        let column = match (ty, format) {
            ("null", _) => return Ok(typed(Type::Unknown)),
            ("boolean", _) => typed(Type::Boolean),
            ("integer", "int8" | "int16" | "int32" | "uint8" | "uint16") => typed(Type::Int).or_types([Type::Long]),
            ("integer", "int64" | "uint32") => typed(Type::Long),
            ("integer", "uint64") => typed(Type::Decimal { precision: 20, scale: 0 }),
            ("integer", _) => typed(Type::Long).or_types([Type::Int]).or_decimal(1, 0),
            ("number", "float") => typed(Type::Float).or_types([Type::Double]),
            ("number", "double") => typed(Type::Double),
            ("number", _) => typed(Type::Double).or_types([Type::Float]).or_decimal(0, 0),
            ("string", "date") => typed(Type::Date).or_types([Type::String]),
            ("string", "time") => typed(Type::Time).or_types([Type::String]),
            // pydantic says this of a time without a zone too.
            ("string", "date-time") => typed(Type::Timestamptz).or_types([
                Type::Timestamp,
                Type::TimestampNs,
                Type::TimestamptzNs,
                Type::String,
            ]),
            ("string", _) if format.starts_with("uuid") => typed(Type::Uuid).or_types([Type::String]),
            ("string", "binary" | "byte" | "base64" | "base64url") => typed(Type::Binary).or_types([Type::String]),
            ("string", _) => match keyword(parts, "pattern").as_str().and_then(decimal_of_pattern) {
                Some((whole, scale)) => typed(walk.decimal(whole + scale, scale)?).or_types([Type::String]),
                None => typed(Type::String).or_types([Type::Uuid]),
            },
            ("array", _) => self.array(walk, parts)?,
            ("object", _) => self.object(walk, parts)?,
            _ => return Err(walk.fault(format_args!("has the unknown type {ty}. Use one of JSON Schema's."))),
        };
        Ok(column.with_required(true))
    }

    fn array(&mut self, walk: &mut Walk, parts: &[Part<'a>]) -> Result<Column> {
        if keyword(parts, "items").is_array() || keyword(parts, "prefixItems").is_array() {
            return Ok(walk.untyped("is a tuple, which no Iceberg type holds. Use an object."));
        }
        let items =
            parts.iter().filter_map(|(part, resolver)| Some(within(resolver, part.get("items")?))).collect_vec();
        if items.is_empty() {
            return Ok(walk.untyped("is an array without items. Add them."));
        }
        Ok(typed(Type::List(Box::new(self.child(walk, "element", items)?))))
    }

    fn object(&mut self, walk: &mut Walk, parts: &[Part<'a>]) -> Result<Column> {
        let mut properties: IndexMap<&str, Vec<Part>> = IndexMap::new();
        let mut values = vec![];
        for (part, resolver) in parts {
            for name in list(&part[ORDER]).filter_map(Value::as_str) {
                properties.entry(name).or_default().push(within(resolver, &part["properties"][name]));
            }
            let patterns = part["patternProperties"].as_object().filter(|patterns| patterns.len() == 1);
            let others =
                patterns.into_iter().flat_map(|patterns| patterns.values()).chain([&part["additionalProperties"]]);
            values.extend(others.filter(|schema| has(schema, &SHAPES)).map(|schema| within(resolver, schema)));
        }
        properties.retain(|_, schemas| schemas.iter().all(|(schema, _)| **schema != false));
        if properties.is_empty() && values.is_empty() {
            return Ok(walk.untyped("is an object without properties. Add them.").or_types([Type::map(
                Type::String,
                Type::String,
                false,
            )]));
        }
        if properties.is_empty() {
            // JSON has only strings for keys, whatever they stand for.
            let key = Column::new("key", Type::String).with_required(true).or_types([
                Type::Int,
                Type::Long,
                Type::Uuid,
                Type::Date,
            ]);
            return Ok(typed(Type::Map(Box::new([key, self.child(walk, "value", values)?]))));
        }
        let required: HashSet<_> =
            parts.iter().flat_map(|(part, _)| list(&part["required"])).filter_map(Value::as_str).collect();
        walk.check_names(properties.keys().copied())?;
        let field = |(name, schemas): (&str, Vec<Part<'a>>)| {
            let column = walk.field(name, |walk| self.column_of_all(walk, schemas))?;
            Ok(Column { required: column.required && required.contains(name), ..column })
        };
        Ok(typed(Type::Struct(properties.into_iter().map(field).collect::<Result<_>>()?)))
    }

    /// A list's element or a map's value, which has no comment.
    fn child(&mut self, walk: &mut Walk, name: &str, schemas: Vec<Part<'a>>) -> Result<Column> {
        Ok(Column { comment: None, ..walk.field(name, |walk| self.column_of_all(walk, schemas))? })
    }
}

/// The one column that holds the values of all `cases`.
fn either(walk: &Walk, mut cases: Vec<Column>, parts: &[Part]) -> Column {
    let is_text = |ty: &Type| matches!(ty, Type::String | Type::Date | Type::Time | Type::Timestamptz | Type::Uuid);
    let position = |wanted: fn(&Type) -> bool| cases.iter().position(|case| wanted(&case.ty));
    let number = position(|ty| *ty == Type::Double);
    let decimal = position(|ty| matches!(ty, Type::Decimal { .. }));
    let others_are = |wanted: &dyn Fn(&Type) -> bool| cases.iter().all(|it| it.ty == Type::Double || wanted(&it.ty));
    match (number, decimal) {
        _ if cases.is_empty() => typed(Type::Unknown),
        _ if let Some(refused) = cases.iter().position(|case| case.unstated().refusal.is_some()) => {
            cases.remove(refused)
        }
        _ if cases.iter().map(|case| &case.ty).all_equal() => cases.remove(0),
        _ if cases.iter().all(|case| is_text(&case.ty)) => typed(Type::String),
        (Some(number), _) if others_are(&|ty| matches!(ty, Type::Int | Type::Long)) => cases.remove(number),
        // Protobuf's enums are described by both their names and their numbers.
        _ if list(keyword(parts, "enum")).any(Value::is_string) && others_are(&|ty| !ty.is_nested()) => {
            typed(Type::String)
        }
        // A number or a string is how pydantic describes a `Decimal`.
        (Some(_), Some(decimal)) if cases.len() == 2 => cases.remove(decimal).or_decimal(0, 0),
        (Some(_), None) if others_are(&|ty| *ty == Type::String) => {
            let remark = format!(
                "{} is a number or a string, such as a Decimal, and so a STRING. For a DECIMAL, add the column first.",
                walk.path()
            );
            typed(Type::String).or_types([Type::Double]).or_decimal(0, 0).with_remark(remark)
        }
        _ => walk.untyped("is a union of several types, which no Iceberg type holds. Use a property for each."),
    }
}

/// The types that the parts state or imply.
fn types<'a>(parts: &[Part<'a>]) -> Vec<&'a str> {
    let implied = |value: &Value| match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let says = |keys: &[&str]| parts.iter().any(|(part, _)| has(part, keys));
    match keyword(parts, "type") {
        Value::String(ty) => vec![ty],
        // In YAML, a bare `null` is no string.
        Value::Array(types) => types.iter().map(|ty| ty.as_str().unwrap_or("null")).unique().collect(),
        _ if says(&["properties", "additionalProperties"]) => vec!["object"],
        _ if says(&["items", "prefixItems"]) => vec!["array"],
        _ => {
            let values = parts.iter().flat_map(|(part, _)| list(&part["enum"]).chain(part.get("const")));
            values.map(implied).unique().collect()
        }
    }
}

/// The digits before and after the point, in the pattern that pydantic may give a `Decimal`.
fn decimal_of_pattern(pattern: &str) -> Option<(i64, i64)> {
    let (before, after) = pattern.strip_prefix(r"^(?!^[-+.]*$)")?.split_once(r"}\.\d{0,")?;
    let whole = before.rsplit_once(r"\d{0,")?.1.parse::<u8>().ok()?;
    let scale = after.split_once('}')?.0.parse::<u8>().ok()?;
    Some((whole.into(), scale.into()))
}

fn within<'a>(resolver: &Resolver<'a>, schema: &'a Value) -> Part<'a> {
    (schema, resolver.in_subresource(Draft::default().create_resource_ref(schema)).unwrap_or_else(|_| resolver.clone()))
}

fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    list(&schema["anyOf"])
        .chain(list(&schema["oneOf"]))
        .filter(|case| has(case, &SHAPES) || **case == serde_json::json!({}))
}

fn keyword<'a>(parts: &[Part<'a>], key: &str) -> &'a Value {
    parts.iter().find_map(|(part, _)| part.get(key)).unwrap_or(&Value::Null)
}

fn has(schema: &Value, keys: &[&str]) -> bool {
    keys.iter().any(|key| schema.get(key).is_some())
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
