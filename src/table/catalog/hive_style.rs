//! What Glue took over from Hive: flat names in lower case, the marks of an Iceberg table, and the list of columns.
//!
//! That list is only shown to people and to other tools. Engines read the metadata file.

use std::collections::HashMap;

use itertools::Itertools;

use super::names::check_folder_name;
use super::{Namespace, TableName, spell};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Column, Definition, Lineage, Type};

pub(super) const TABLE_TYPE: &str = "table_type";
pub(super) const METADATA_LOCATION: &str = "metadata_location";
pub(super) const PREVIOUS_METADATA_LOCATION: &str = "previous_metadata_location";

/// The most characters in a column's comment.
const LONGEST_COMMENT: usize = 255;

pub(super) fn database(namespace: &Namespace) -> String {
    namespace.join(".").to_lowercase()
}

pub(super) fn check_is_flat(namespace: &Namespace, catalog: &str) -> Result<()> {
    if namespace.len() > 1 {
        invalid!("{catalog} has no nested schemas, such as {}. Choose a name without dots.", spell(namespace));
    }
    Ok(())
}

pub(super) fn is_iceberg(table_type: Option<&str>) -> bool {
    table_type.is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg"))
}

/// The metadata location among a table's parameters, which `get` looks up. Refuses any other kind of table.
pub(super) fn metadata_location<'a>(name: &TableName, get: impl Fn(&str) -> Option<&'a str>) -> Result<&'a str> {
    let why = match (get(TABLE_TYPE), get(METADATA_LOCATION).filter(|file| !file.is_empty())) {
        (kind, Some(file)) if is_iceberg(kind) => return Ok(file),
        (kind, None) if is_iceberg(kind) => format!("it has no {METADATA_LOCATION}"),
        (Some(kind), _) => format!("its {TABLE_TYPE} is {kind}"),
        (None, _) => format!("it has no {TABLE_TYPE}"),
    };
    Err(Error::Unsupported(format!(
        "{name} is in the catalog, but is not an Iceberg table: {why}. Choose another name, or migrate it with Spark."
    )))
}

/// Where a new table goes: into its database's folder, or else into `<warehouse>/<database>.db`.
pub(super) fn default_location(name: &TableName, of_database: Option<&str>, warehouse: Option<&str>) -> Result<String> {
    let table = name.name.to_lowercase();
    check_folder_name(&table)?;
    match (of_database.filter(|folder| !folder.is_empty()), warehouse) {
        (Some(folder), _) => Ok(format!("{}/{table}", folder.trim_end_matches('/'))),
        (None, Some(warehouse)) => Ok(format!("{}/{table}", database_location(&name.namespace, warehouse)?)),
        (None, None) => Err(name.unplaced()),
    }
}

pub(super) fn database_location(namespace: &Namespace, warehouse: &str) -> Result<String> {
    let database = database(namespace);
    check_folder_name(&database)?;
    Ok(format!("{warehouse}/{database}.db"))
}

/// For the ID of each column of `after`, the column of `before` that it continues. A conversion, and its undo, give a
/// column another ID.
pub(super) fn predecessors<'a>(before: Option<&'a Definition>, after: &Definition) -> HashMap<i32, &'a Column> {
    let old_columns = before.iter().flat_map(|before| &before.schema.columns);
    let mut unclaimed: HashMap<_, _> = old_columns.map(|column| (column.id, column)).collect();
    let mut found = HashMap::new();
    for column in &after.schema.columns {
        found.extend(unclaimed.remove_entry(&column.id));
    }
    let families =
        if unclaimed.is_empty() { HashMap::new() } else { Lineage::of(after).unwrap_or_default().families() };
    let by_family: HashMap<_, _> = unclaimed.values().filter_map(|old| Some((families.get(&old.id)?, *old))).collect();
    let by_name: HashMap<_, _> = unclaimed.values().map(|old| (&old.name, *old)).collect();
    for column in &after.schema.columns {
        let of_family = families.get(&column.id).and_then(|family| by_family.get(family));
        if let Some(old) = of_family.or(by_name.get(&column.name)) {
            found.entry(column.id).or_insert(*old);
        }
    }
    found
}

/// The comment that the catalog lists for `column`. One that was written in the catalog alone stays.
pub(super) fn listed_comment(column: &Column, old: Option<&Column>, listed: Option<&str>) -> Option<String> {
    let of_catalog = listed.filter(|_| old.is_some_and(|old| old.comment.is_none()));
    column.comment.as_deref().map(short_comment).or(of_catalog.map(String::from))
}

/// The nearest type that every version of Hive knows.
pub(super) fn hive_type(ty: &Type) -> String {
    match ty {
        Type::Boolean => "boolean".into(),
        Type::Int => "int".into(),
        Type::Long => "bigint".into(),
        Type::Float => "float".into(),
        Type::Double => "double".into(),
        Type::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        Type::Date => "date".into(),
        Type::Timestamp | Type::Timestamptz | Type::TimestampNs | Type::TimestamptzNs => "timestamp".into(),
        Type::Time | Type::String | Type::Uuid => "string".into(),
        Type::Fixed(_) | Type::Binary | Type::Variant | Type::Geometry { .. } | Type::Geography { .. } => {
            "binary".into()
        }
        Type::Unknown => "void".into(),
        Type::Struct(fields) => {
            format!(
                "struct<{}>",
                fields.iter().map(|field| format!("{}:{}", field.name, hive_type(&field.ty))).join(",")
            )
        }
        Type::List(element) => format!("array<{}>", hive_type(&element.ty)),
        Type::Map(parts) => format!("map<{},{}>", hive_type(&parts[0].ty), hive_type(&parts[1].ty)),
    }
}

/// A comment on one line and cut to fit, as a longer one would fail the commit. Java counts its length in UTF-16.
fn short_comment(comment: &str) -> String {
    let mut length = 0;
    let fits = |c: &char| {
        length += c.len_utf16();
        length <= LONGEST_COMMENT
    };
    comment.chars().map(|c| if c.is_control() { ' ' } else { c }).take_while(fits).collect()
}
