//! An Iceberg table's entry in Glue.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::super::hive_style::{
    METADATA_LOCATION, PREVIOUS_METADATA_LOCATION, TABLE_TYPE, hive_type, listed_comment, predecessors,
};
use super::super::{Table, TableName};
use crate::evolve::model::{Definition, Schema};

/// What a `TableInput` takes over from a `Table`. An update clears whatever it leaves out.
const KEPT: [&str; 9] = [
    "Description",
    "Owner",
    "LastAccessTime",
    "LastAnalyzedTime",
    "Retention",
    "StorageDescriptor",
    "PartitionKeys",
    "TableType",
    "Parameters",
];

const LONGEST_DESCRIPTION: usize = 2048;
const LONGEST_NAME: usize = 255;
const LONGEST_TYPE: usize = 131_072;

/// Why Glue would refuse this name for a database, a table or a column.
pub(super) fn why_unfit_name(name: &str) -> Option<String> {
    let fault = match name.chars().count() {
        length if length > LONGEST_NAME => format!("has {length} characters, and Glue takes at most {LONGEST_NAME}"),
        _ if name.contains(|c| c < ' ' && c != '\t') => "has a control character, which Glue does not take".into(),
        _ => return None,
    };
    Some(format!("The name that starts with {:?} {fault}. Choose another.", String::from_iter(name.chars().take(40))))
}

/// Why Glue would refuse to list these columns.
pub(super) fn why_unfit_columns(schema: &Schema) -> Option<String> {
    schema.columns.iter().find_map(|column| {
        let is_too_wide = hive_type(&column.ty).chars().count() > LONGEST_TYPE;
        let name = &column.name;
        why_unfit_name(name).or_else(|| {
            is_too_wide.then(|| {
                format!(
                    "The type of {name} is longer than the {LONGEST_TYPE} characters that Glue takes. Split the column."
                )
            })
        })
    })
}

/// The `TableInput` that stores `entry`, as `GetTable` gave it, under `name`.
pub(super) fn input(name: &TableName, entry: &Value) -> Value {
    let is_set = |value: &&Value| !value.is_null() && *value != "";
    let kept = KEPT.iter().filter_map(|key| Some((key.to_string(), entry.get(key).filter(is_set)?.clone())));
    let mut input: Map<_, _> = kept.collect();
    input.insert("Name".into(), name.name.to_lowercase().into());
    input.into()
}

pub(super) fn new(table: &Table) -> Value {
    updated(&json!({"TableType": "EXTERNAL_TABLE"}), None, table)
}

/// The `TableInput` that makes `entry`, which stands for `base`, stand for `next`. What others have put into it stays.
pub(super) fn updated(entry: &Value, base: Option<&Table>, next: &Table) -> Value {
    let object = |key: &str| entry[key].as_object().cloned().unwrap_or_default();
    let mut input = input(&next.name, entry);
    let mut storage = object("StorageDescriptor");
    let mut parameters = object("Parameters");
    let before = base.map(|base| base.metadata.definition());
    let after = next.metadata.definition();

    let columns = columns(after, before, &entry["StorageDescriptor"]["Columns"]);
    storage.extend([("Columns".into(), columns), ("Location".into(), next.metadata.location().into())]);

    // PyIceberg and Athena copy properties into the parameters. Those copies must not go stale.
    for (key, old) in before.iter().flat_map(|before| &before.properties) {
        if parameters.get(key).is_some_and(|copy| copy == old) {
            parameters.remove(key);
            parameters.extend(after.properties.get(key).map(|new| (key.clone(), new.as_str().into())));
        }
    }
    parameters.insert(TABLE_TYPE.into(), "ICEBERG".into());
    parameters.insert(METADATA_LOCATION.into(), next.metadata_location.as_str().into());
    parameters.extend(base.map(|base| (PREVIOUS_METADATA_LOCATION.into(), base.metadata_location.as_str().into())));

    let comment = after.properties.get("comment");
    if comment != before.and_then(|before| before.properties.get("comment")) {
        let text = comment.iter().flat_map(|text| text.chars()).filter(|c| c.is_whitespace() || !c.is_control());
        input["Description"] = text.take(LONGEST_DESCRIPTION).collect::<String>().into();
    }
    input["StorageDescriptor"] = storage.into();
    input["Parameters"] = parameters.into();
    input
}

/// The current columns, as Glue lists them. Java lists dropped ones too, which then show in Athena and the console.
fn columns(after: &Definition, before: Option<&Definition>, stored: &Value) -> Value {
    let stored = stored.as_array().into_iter().flatten();
    let stored: HashMap<_, _> =
        stored.filter_map(|column| Some((column["Name"].as_str()?.to_lowercase(), column))).collect();
    let predecessors = predecessors(before, after);
    let columns = after.schema.columns.iter().map(|column| {
        let old = predecessors.get(&column.id).copied();
        let listed = old.and_then(|old| stored.get(&old.name.to_lowercase())).map_or(&Value::Null, |listed| listed);
        let mut parameters = listed["Parameters"].as_object().cloned().unwrap_or_default();
        parameters.extend([
            ("iceberg.field.id".into(), column.id.to_string().into()),
            ("iceberg.field.optional".into(), (!column.required).to_string().into()),
            ("iceberg.field.current".into(), "true".into()),
        ]);
        let mut entry = json!({"Name": column.name, "Type": hive_type(&column.ty), "Parameters": parameters});
        if let Some(comment) = listed_comment(column, old, listed["Comment"].as_str()) {
            entry["Comment"] = comment.into();
        }
        entry
    });
    columns.collect()
}
