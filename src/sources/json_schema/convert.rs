//! The column that a schema describes.

use std::collections::{HashSet, VecDeque};

use indexmap::IndexMap;
use itertools::Itertools;
use referencing::{Draft, Resolver};
use serde_json::Value;

use super::document::ORDER;
use super::references::References;
use super::union::either;
use crate::error::Result;
use crate::evolve::model::{Column, MAX_DEPTH, Type};
use crate::sources::connect;
use crate::sources::walk::{Walk, commented, typed};

/// A schema, and the resolver of its references.
type Part<'a> = (&'a Value, Resolver<'a>);

/// The keywords that tell a value's shape. A schema without any only restricts values.
const SHAPES: [&str; 9] = ["type", "properties", "items", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"];
/// The most references and choices that are followed, in all and one within another.
const MAX_STEPS: usize = 1_000_000;
const MAX_OPEN: usize = 5 * MAX_DEPTH;

/// The schemas of one property: those that always apply, and those of each alternative that has some.
#[derive(Default)]
struct Property<'a> {
    own: Vec<Part<'a>>,
    alternatives: Vec<Vec<Part<'a>>>,
}

pub(super) struct Converter<'a> {
    references: &'a References<'a>,
    /// The schemas that enclose the current one.
    open: Vec<&'a Value>,
    /// Those of them that were found within themselves.
    met_again: Vec<&'a Value>,
    steps: usize,
}

impl<'a> Converter<'a> {
    pub fn new(references: &'a References<'a>) -> Self {
        Self { references, open: vec![], met_again: vec![], steps: 0 }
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
        let title = first["title"].as_str().unwrap_or("its schema");
        if self.open.iter().any(|open| std::ptr::eq(*open, first)) {
            self.met_again.push(first);
            return Ok(walk.recursive(title));
        }
        self.open.push(first);
        let column = self.convert(walk, &parts);
        self.open.pop();
        let mut column = column?;
        if self.met_again.extract_if(.., |met| std::ptr::eq(*met, first)).count() > 0 {
            column = walk.enclosing_itself(title, column);
        }
        // Confluent's converter gives the name of a logical type as the title.
        let logical = keyword(&parts, "connect.name").as_str().or(keyword(&parts, "title").as_str());
        column = connect::logical(walk, logical.unwrap_or_default(), keyword(&parts, "connect.parameters"), column);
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

    /// The schemas that may apply to a value besides `parts`, each with those that it adds, at any depth of choices.
    fn alternatives(&mut self, walk: &Walk, parts: &[Part<'a>]) -> Result<Vec<Vec<Part<'a>>>> {
        // A case may extend the very schema that offers it.
        let mut seen: HashSet<*const Value> = parts.iter().map(|(part, _)| std::ptr::from_ref(*part)).collect();
        let mut pending: VecDeque<Part> = parts.iter().cloned().collect();
        let mut found = vec![];
        while let Some((part, resolver)) = pending.pop_front() {
            for case in choices(part).chain(conditionals(part)) {
                let (case, resolver) = within(&resolver, case);
                let mut added = vec![];
                self.expand(walk, case, resolver, 0, &mut added)?;
                added.retain(|(part, _)| seen.insert(std::ptr::from_ref(*part)));
                pending.extend(added.iter().cloned());
                found.push(added);
            }
        }
        Ok(found)
    }

    fn convert(&mut self, walk: &mut Walk, parts: &[Part<'a>]) -> Result<Column> {
        let mut types = types(parts);
        let choosing = parts.iter().filter(|(part, _)| choices(part).next().is_some()).collect_vec();
        let mut is_vague = types.iter().all(|ty| matches!(*ty, "null" | "object" | "array"))
            && !parts.iter().any(|(part, _)| has(part, &["properties", "items", "prefixItems"]));
        // No single choice then tells all of an object's properties.
        if is_vague
            && (choosing.len() > 1 || parts.iter().any(|(part, _)| conditionals(part).next().is_some()))
            && self.alternatives(walk, parts)?.iter().flatten().any(|(part, _)| has(part, &["properties"]))
        {
            is_vague = false;
            types.extend(types.is_empty().then_some("object"));
        }
        let offers_null = choosing.iter().any(|(part, _)| choices(part).any(|case| case["type"] == "null"));
        let mut cases = vec![];
        match choosing.first() {
            Some((part, resolver)) if is_vague => {
                for case in choices(part) {
                    cases.push(self.column_of_all(walk, vec![within(resolver, case)])?);
                }
            }
            _ if types.is_empty() => return Ok(walk.untyped("may hold any value. Give it a type.")),
            _ => {
                types.extend((offers_null && keyword(parts, "type").is_null()).then_some("null"));
                for ty in types {
                    cases.push(self.of_type(walk, ty, parts)?);
                }
            }
        }
        either(walk, cases, list(keyword(parts, "enum")).any(Value::is_string))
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
            return self.tuple(walk, parts);
        }
        let items =
            parts.iter().filter_map(|(part, resolver)| Some(within(resolver, part.get("items")?))).collect_vec();
        if items.is_empty() {
            return Ok(walk.untyped("is an array without items. Add them."));
        }
        Ok(typed(Type::List(Box::new(self.child(walk, "element", items)?))))
    }

    /// An array with a schema for each place, which is a list if they agree. Generators write one for each sample item.
    fn tuple(&mut self, walk: &mut Walk, parts: &[Part<'a>]) -> Result<Column> {
        let mut cases = vec![];
        for (part, resolver) in parts {
            let rest = [&part["items"], &part["additionalItems"]].into_iter().filter(|rest| has(rest, &SHAPES));
            for item in list(&part["prefixItems"]).chain(list(&part["items"])).chain(rest) {
                cases.push(self.child(walk, "element", vec![within(resolver, item)])?);
            }
        }
        if cases.is_empty() {
            return Ok(walk.untyped("is an array without items. Add them."));
        }
        let element = walk.field("element", |walk| either(walk, cases, false))?;
        if element.unstated().refusal.is_some() || element.unstated().remark.is_some() {
            return Ok(walk.untyped("is a tuple of several types, which no Iceberg type holds. Use an object."));
        }
        // Items past those places may be anything.
        let element = if element.required { element.with_required(false).or_required() } else { element };
        Ok(typed(Type::List(Box::new(element))))
    }

    fn object(&mut self, walk: &mut Walk, parts: &[Part<'a>]) -> Result<Column> {
        let mut properties: IndexMap<&str, Property> = IndexMap::new();
        for (name, own) in properties_of(parts) {
            properties.insert(name, Property { own, alternatives: vec![] });
        }
        for alternative in self.alternatives(walk, parts)? {
            for (name, schemas) in properties_of(&alternative) {
                if schemas.iter().any(|(schema, _)| has(schema, &SHAPES)) {
                    properties.entry(name).or_default().alternatives.push(schemas);
                } else if schemas.iter().all(|(schema, _)| **schema != false) {
                    properties.entry(name).or_default();
                }
            }
        }
        let mut values = vec![];
        for (part, resolver) in parts {
            let patterns = part["patternProperties"].as_object().filter(|patterns| patterns.len() == 1);
            let others =
                patterns.into_iter().flat_map(|patterns| patterns.values()).chain([&part["additionalProperties"]]);
            values.extend(others.filter(|schema| has(schema, &SHAPES)).map(|schema| within(resolver, schema)));
        }
        properties.retain(|_, property| property.own.iter().all(|(schema, _)| **schema != false));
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
        let field = |(name, property): (&str, Property<'a>)| {
            let column = walk.field(name, |walk| self.property(walk, property))?;
            Ok(Column { required: column.required && required.contains(name), ..column })
        };
        Ok(typed(Type::Struct(properties.into_iter().map(field).collect::<Result<_>>()?)))
    }

    fn property(&mut self, walk: &mut Walk, Property { own, alternatives }: Property<'a>) -> Result<Column> {
        let column = self.column_of_all(walk, own.clone())?;
        // An alternative can only narrow a plain type, but may say more of what is within a nested one.
        let is_open = column.ty == Type::Unknown;
        if alternatives.is_empty() || !(is_open || column.ty.is_nested()) {
            return Ok(column);
        }
        let required = column.required;
        let mut cases = Vec::from_iter((!is_open).then_some(column));
        for schemas in alternatives {
            cases.push(self.column_of_all(walk, [own.clone(), schemas].concat())?);
        }
        Ok(either(walk, cases, false)?.with_required(required))
    }

    /// A list's element or a map's value, which has no comment.
    fn child(&mut self, walk: &mut Walk, name: &str, schemas: Vec<Part<'a>>) -> Result<Column> {
        Ok(Column { comment: None, ..walk.field(name, |walk| self.column_of_all(walk, schemas))? })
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

/// The schemas that apply on some condition.
fn conditionals(schema: &Value) -> impl Iterator<Item = &Value> {
    let dependent = ["dependentSchemas", "dependencies"].into_iter().filter_map(|key| schema[key].as_object());
    let all = [&schema["then"], &schema["else"]].into_iter().chain(dependent.flat_map(|schemas| schemas.values()));
    all.filter(|schema| schema.is_object())
}

/// The schemas that `parts` give to each property, in the file's order.
fn properties_of<'a>(parts: &[Part<'a>]) -> IndexMap<&'a str, Vec<Part<'a>>> {
    let mut properties: IndexMap<&str, Vec<Part>> = IndexMap::new();
    for (part, resolver) in parts {
        for name in list(&part[ORDER]).filter_map(Value::as_str) {
            properties.entry(name).or_default().push(within(resolver, &part["properties"][name]));
        }
    }
    properties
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
