//! An Iceberg table's entry in the metastore, as Java's Hive catalog writes it.

use hive_metastore as hms;
use pilota::{AHashMap, FastStr};
use serde_json::{Value, json};

use super::super::hive_style::{METADATA_LOCATION, PREVIOUS_METADATA_LOCATION, TABLE_TYPE};
use super::super::{Table, TableName};
use super::calls::key;
use super::columns;
use crate::error::{Error, Result};
use crate::table::metadata::TableMetadata;

type Parameters = AHashMap<FastStr, FastStr>;

/// The longest key and value that the metastore's database holds in every layout.
const LONGEST_KEY: usize = 256;
const LONGEST_VALUE: usize = 4000;

/// These decide what the metastore takes the table for, so no table property may set or remove them.
const RESERVED: [&str; 7] = [
    "EXTERNAL",
    "transactional",
    "storage_handler",
    "metadata_hash",
    TABLE_TYPE,
    METADATA_LOCATION,
    PREVIOUS_METADATA_LOCATION,
];

pub(super) const ICEBERG_SERDE: &str = "org.apache.iceberg.mr.hive.HiveIcebergSerDe";

pub(super) fn parameter<'a>(entry: &'a hms::Table, key: &str) -> Option<&'a str> {
    entry.parameters.as_ref()?.get(key).map(FastStr::as_str)
}

pub(super) fn stored_columns(entry: &hms::Table) -> &[hms::FieldSchema] {
    entry.sd.as_ref().and_then(|storage| storage.cols.as_deref()).unwrap_or_default()
}

pub(super) fn new(table: &Table, user: FastStr) -> Result<hms::Table> {
    let (database, name) = key(&table.name);
    let owner = table.metadata.definition().properties.get("hive.metastore.table.owner");
    let now = i32::try_from(chrono::Utc::now().timestamp()).ok();
    let entry = hms::Table {
        db_name: Some(database),
        table_name: Some(name),
        owner: Some(owner.map_or(user, FastStr::new)),
        create_time: now,
        last_access_time: now,
        retention: Some(i32::MAX),
        table_type: Some("EXTERNAL_TABLE".into()),
        partition_keys: Some(vec![]),
        parameters: Some([("EXTERNAL".into(), "TRUE".into())].into_iter().collect()),
        sd: Some(stored_as(
            "org.apache.hadoop.mapred.FileInputFormat",
            "org.apache.hadoop.mapred.FileOutputFormat",
            "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
        )),
        ..Default::default()
    };
    updated(entry, None, table)
}

/// `entry`, which stands for `base`, as it stands for `next`. What others have put into it stays.
pub(super) fn updated(mut entry: hms::Table, base: Option<&Table>, next: &Table) -> Result<hms::Table> {
    if parameter(&entry, "metadata_hash").is_some() {
        return Err(Error::Unsupported(format!(
            "{} is encrypted, which is not supported. Change it with Spark.",
            next.name
        )));
    }
    let before = base.map(|base| base.metadata.definition());
    let columns = columns::of(next.metadata.definition(), before, stored_columns(&entry));
    let storage = entry.sd.get_or_insert_default();
    let parameters = entry.parameters.get_or_insert_default();
    if next.metadata.property("engine.hive.enabled") == Some(true) {
        *storage = stored_as(
            "org.apache.iceberg.mr.hive.HiveIcebergInputFormat",
            "org.apache.iceberg.mr.hive.HiveIcebergOutputFormat",
            ICEBERG_SERDE,
        );
        parameters.insert("storage_handler".into(), "org.apache.iceberg.mr.hive.HiveIcebergStorageHandler".into());
    }
    storage.cols = Some(columns);
    storage.location = Some(FastStr::new(next.metadata.location()));

    let properties = &next.metadata.definition().properties;
    for key in properties.keys().chain(before.iter().flat_map(|before| before.properties.keys())) {
        if !RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(key)) {
            // Hive's word for whether dropping the table may delete its files.
            let hive_key = if key == "gc.enabled" { "external.table.purge" } else { key };
            show(parameters, hive_key, properties.get(key).cloned());
        }
    }
    for (key, value) in summary(&next.metadata)? {
        show(parameters, key, value);
    }
    // With it, Hive answers queries from statistics that this commit may have outdated.
    parameters.remove("COLUMN_STATS_ACCURATE");
    parameters.insert(TABLE_TYPE.into(), "ICEBERG".into());
    parameters.insert(METADATA_LOCATION.into(), FastStr::new(&next.metadata_location));
    parameters.extend(base.map(|base| (PREVIOUS_METADATA_LOCATION.into(), FastStr::new(&base.metadata_location))));
    Ok(entry)
}

pub(super) fn rename_obstacle(name: &TableName, entry: &hms::Table) -> Option<String> {
    let is_external = parameter(entry, "EXTERNAL").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    (!is_external).then(|| {
        format!(
            "{name} is a managed table. The metastore would move its folder, and Iceberg would no longer find its \
             files. First set its parameter EXTERNAL to TRUE in the metastore."
        )
    })
}

pub(super) fn renamed(entry: hms::Table, from: &TableName, to: &TableName) -> Result<hms::Table> {
    if let Some(why) = rename_obstacle(from, &entry) {
        return Err(Error::Unsupported(why));
    }
    let (database, name) = key(to);
    Ok(hms::Table { db_name: Some(database), table_name: Some(name), ..entry })
}

fn stored_as(input: &'static str, output: &'static str, serde: &'static str) -> hms::StorageDescriptor {
    let serde =
        hms::SerDeInfo { name: None, serialization_lib: Some(serde.into()), parameters: Some(Default::default()) };
    let input_format = Some(input.into());
    let output_format = Some(output.into());
    hms::StorageDescriptor { input_format, output_format, serde_info: Some(serde), ..Default::default() }
}

/// Sets a parameter that shows the table in Hive. A value that does not fit is left out, rather than left stale.
fn show(parameters: &mut Parameters, key: &str, value: Option<String>) {
    let is_there = |value: &String| parameters.get(key).is_some_and(|stored| stored.as_str() == value);
    let fits = |value: &String| key.len() <= LONGEST_KEY && value.len() <= LONGEST_VALUE && !value.contains('\0');
    match value.filter(|value| fits(value) || is_there(value)) {
        Some(value) => parameters.insert(FastStr::new(key), value.into()),
        None => parameters.remove(key),
    };
}

/// What Hive's planner and catalog browsers read without opening the metadata file.
fn summary(metadata: &TableMetadata) -> Result<[(&'static str, Option<String>); 11]> {
    let definition = metadata.definition();
    let head = metadata.current_snapshot_id()?;
    let is_head = |snapshot: &Value| snapshot["snapshot-id"].as_i64() == head;
    let mut snapshots = metadata.snapshots_json().rev().filter_map(|json| serde_json::from_slice(&json).ok());
    let snapshot = head.and_then(|_| snapshots.find(is_head)).unwrap_or_default();
    let json = |value: &Value| (!value.is_null()).then(|| value.to_string());
    let total = |key: &str| snapshot["summary"][key].as_str().map(String::from);
    let history = &definition.history;
    let order = &definition.sort_order;
    let spec = json!({"spec-id": history.current_spec_id, "fields": definition.partitioning});
    let sort_order = json!({"order-id": metadata.sort_order_id(), "fields": order});
    Ok([
        ("uuid", metadata.uuid().map(Into::into)),
        ("current-schema", String::from_utf8(definition.schema.to_json(history.current_schema_id)).ok()),
        ("default-partition-spec", json(&spec).filter(|_| !definition.partitioning.is_empty())),
        ("default-sort-order", json(&sort_order).filter(|_| !order.is_empty())),
        ("snapshot-count", Some(metadata.snapshots_json().count().to_string())),
        ("current-snapshot-id", json(&snapshot["snapshot-id"])),
        ("current-snapshot-timestamp-ms", json(&snapshot["timestamp-ms"])),
        ("current-snapshot-summary", json(&snapshot["summary"])),
        ("numFiles", total("total-data-files")),
        ("numRows", total("total-records")),
        ("totalSize", total("total-files-size")),
    ])
}
