//! Readies an Avro schema's JSON for the parser.
//!
//! It finds the faults that the parser would report without a path, or panic on. It removes what the parser could
//! stumble on although a table takes nothing from it: defaults, and the aliases of types. It respells what the parser
//! does not know, and puts in the types that other files define.

use std::collections::{HashMap, HashSet};

use apache_avro::schema::Name;
use serde_json::{Map, Value, json};

use crate::error::{Result, invalid};
use crate::sources::folder::Folder;
use crate::sources::walk::Walk;
use crate::sources::{connect, json};

/// Marks an array of keys and values, as which Iceberg writes a map whose keys are no strings.
pub(super) const IS_MAP: &str = "is-map";

/// Marks an array that only wraps a primitive of Kafka Connect's, as the parser forgets a primitive's attributes. Its
/// value has the `name` and the `parameters` of the logical type.
pub(super) const CONNECT_TYPE: &str = "connect-type";

const BUILT_IN: [&str; 13] =
    ["null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "fixed", "array", "map"];

pub(super) fn prepare(text: &str, folder: &Folder) -> Result<Value> {
    let mut json = json::parse(&json::without_comments(text))?;
    Preparer { folder, defined: HashSet::new(), others: None }.schema(&mut Walk::default(), &mut json, "")?;
    Ok(json)
}

struct Preparer<'a> {
    folder: &'a Folder,
    /// The full names of the types that are defined so far.
    defined: HashSet<String>,
    /// The types of the folder's other files by their full names, once they were needed.
    others: Option<HashMap<String, Value>>,
}

impl Preparer<'_> {
    fn schema(&mut self, walk: &mut Walk, json: &mut Value, namespace: &str) -> Result<()> {
        match json {
            Value::Array(union) => union.iter_mut().try_for_each(|variant| self.schema(walk, variant, namespace)),
            Value::Object(object) => self.object(walk, object, namespace),
            Value::String(name) if !BUILT_IN.contains(&name.as_str()) => {
                let full_name = full_name(name, namespace);
                if self.defined.insert(full_name.clone()) {
                    let Some(definition) = self.find(&full_name, name)? else {
                        return Err(walk.fault(format_args!(
                            "has the type {name}, which is not defined. Define it, or put {name}.avsc beside the file."
                        )));
                    };
                    *json = definition;
                    return self.schema(walk, json, namespace);
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// A type, or a record's field.
    fn object(&mut self, walk: &mut Walk, object: &mut Map<String, Value>, namespace: &str) -> Result<()> {
        respell(object);
        let mut namespace = namespace.to_owned();
        if let Some(name) = name_of_type(object, &namespace) {
            if Name::new(&name).is_err() {
                invalid!("It is not valid Avro: \"{name}\" cannot name a type. Use letters, digits and underscores.");
            }
            object.remove("aliases");
            namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace).to_owned();
            self.defined.insert(name);
        }
        let name = |field: &Value| field["name"].as_str().unwrap_or_default().to_owned();
        for (key, value) in object.iter_mut() {
            match (key.as_str(), value) {
                ("type", ty) => self.schema(walk, ty, &namespace)?,
                ("items", ty) => walk.enter("element", |walk| self.schema(walk, ty, &namespace))?,
                ("values", ty) => walk.enter("value", |walk| self.schema(walk, ty, &namespace))?,
                ("fields", Value::Array(fields)) => {
                    let names: Vec<String> = fields.iter().map(name).collect();
                    walk.check_names(names.iter().map(String::as_str))?;
                    for (name, field) in names.iter().zip(fields) {
                        walk.enter(name, |walk| self.schema(walk, field, &namespace))?;
                    }
                }
                _ => {}
            }
        }
        wrap_connect_type(object);
        Ok(())
    }

    /// A type's definition, from the file that is named after it, or else from any beside ours.
    fn find(&mut self, full_name: &str, name: &str) -> Result<Option<Value>> {
        let short_name = name.rsplit('.').next().unwrap_or(name);
        let take = |types: &mut HashMap<String, Value>| types.remove(full_name).or_else(|| types.remove(name));
        for file in [short_name, full_name] {
            if let Some(text) = self.folder.read(&format!("{file}.avsc"))? {
                let types = types_in(&text).or_else(|why| invalid!("It needs {file}.avsc, which is not valid: {why}"));
                if let Some(definition) = take(&mut types?) {
                    return Ok(Some(definition));
                }
            }
        }
        if self.others.is_none() {
            let mut others = HashMap::new();
            for file in self.folder.others(".avsc") {
                others.extend(types_in(&self.folder.read(&file)?.unwrap_or_default()).unwrap_or_default());
            }
            self.others = Some(others);
        }
        Ok(self.others.as_mut().and_then(take))
    }
}

fn respell(object: &mut Map<String, Value>) {
    object.remove("default");
    let says = |key: &str, value: Value| object.get(key) == Some(&value);
    let logical = object.get("logicalType").and_then(Value::as_str).unwrap_or_default();
    let (key, value) = match logical {
        "map" => (IS_MAP, true.into()),
        _ if logical.starts_with("timestamp-") && says("adjust-to-utc", false.into()) => {
            ("logicalType", format!("local-{logical}").into())
        }
        _ if says("type", "error".into()) && object.contains_key("fields") => ("type", "record".into()),
        _ => return,
    };
    object.insert(key.into(), value);
}

fn wrap_connect_type(object: &mut Map<String, Value>) {
    let is_primitive = matches!(object.get("type").and_then(Value::as_str), Some("int" | "long" | "bytes" | "string"));
    let Some(name) = object.remove("connect.name").filter(|_| is_primitive) else { return };
    let parameters = object.remove("connect.parameters").unwrap_or_default();
    let mut literal = object.clone();
    object.remove("logicalType");
    // Confluent's converter says 64 digits where it knows of no limit.
    if name == connect::DECIMAL && parameters.get("scale").is_some() {
        literal.remove("logicalType");
    }
    let wrapper = json!({"type": "array", "items": literal, CONNECT_TYPE: {"name": name, "parameters": parameters}});
    object.insert("type".into(), wrapper);
}

/// The types at the top of a file, by their full names.
fn types_in(text: &str) -> Result<HashMap<String, Value>> {
    let types = match json::parse(&json::without_comments(text))? {
        Value::Array(types) => types,
        only => vec![only],
    };
    Ok(types.into_iter().filter_map(|ty| Some((name_of_type(ty.as_object()?, "")?, ty))).collect())
}

fn name_of_type(object: &Map<String, Value>, namespace: &str) -> Option<String> {
    let text = |key: &str| object.get(key).and_then(Value::as_str);
    if !matches!(text("type")?, "record" | "error" | "enum" | "fixed") {
        return None;
    }
    Some(full_name(text("name")?, text("namespace").unwrap_or(namespace)))
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.trim_start_matches('.').to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}
