//! Our changes as the `iceberg` crate's, where it has words for them.

use std::collections::HashSet;
use std::fmt::Display;

use iceberg::TableCreation;
use iceberg::spec::{FormatVersion, ManifestList, ManifestStatus, NestedField, NullOrder};
use iceberg::transaction::{AddColumn, ApplyTransactionAction, Transaction};

use super::super::ancestry::commit_uuid;
use super::super::{Table, TableName};
use super::{capture, metadata};
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Definition, Schema, Transform};
use crate::table::metadata::{Commit, TableMetadata};

fn inexpressible(name: &TableName, reason: impl Display) -> Error {
    Error::Unsupported(format!(
        "Cannot change {name} through an iceberg::Catalog: {reason}. Nothing was changed. \
         Open the catalog by its properties instead, with Catalog::builder or CREATE CATALOG."
    ))
}

pub(super) fn creation(name: &TableName, definition: &Definition, location: Option<String>) -> Result<TableCreation> {
    let json = TableMetadata::create(definition, "/")?.to_json().concat();
    let metadata: iceberg::spec::TableMetadata =
        serde_json::from_slice(&json).map_err(|error| inexpressible(name, error))?;
    Ok(TableCreation {
        name: name.name.clone(),
        location,
        schema: metadata.current_schema().as_ref().clone(),
        partition_spec: Some(metadata.default_partition_spec().as_ref().clone().into_unbound()),
        sort_order: Some(metadata.default_sort_order().as_ref().clone()),
        properties: metadata.properties().clone(),
        format_version: metadata.format_version(),
    })
}

/// Appends the data files that the commit's snapshot adds, under a snapshot of the crate's own making.
pub(super) async fn append(name: &TableName, table: &iceberg::table::Table, commit: &Commit) -> Result<Transaction> {
    let snapshot = match (commit.first_snapshot(), commit.updates.len()) {
        (Some(("main", snapshot)), 2) if snapshot["summary"]["operation"] == "append" => snapshot,
        _ => return Err(inexpressible(name, "its API can only append files, and cannot rewrite them")),
    };
    let read = |file: &str| table.file_io().new_input(file).map(|input| async move { input.read().await });
    let location = snapshot["manifest-list"].as_str().unwrap_or_default();
    let list = read(location)?.await?;
    let mark = commit_uuid(location).unwrap_or_else(uuid::Uuid::new_v4);
    let mut added = vec![];
    for manifest in ManifestList::parse_with_version(&list, table.metadata().format_version())?.entries() {
        if snapshot["snapshot-id"] == manifest.added_snapshot_id {
            let manifest = iceberg::spec::Manifest::parse_avro(&read(&manifest.manifest_path)?.await?)?;
            let entries = manifest.entries().iter().filter(|entry| entry.status() == ManifestStatus::Added);
            added.extend(entries.map(|entry| entry.data_file().clone()));
        }
    }
    let transaction = Transaction::new(table);
    let action = transaction.fast_append().with_check_duplicate(false).set_commit_uuid(mark).add_data_files(added);
    Ok(action.apply(transaction)?)
}

/// A transaction that has been tried out, and gives exactly the definition that `commit` would.
pub(super) async fn evolution(base: &Table, table: &iceberg::table::Table, commit: &Commit) -> Result<Transaction> {
    let next = base.metadata.apply(commit, &base.metadata_location)?;
    let name = &base.name;
    let before = base.metadata.definition();
    let after = next.definition();
    if after.partitioning != before.partitioning {
        return Err(inexpressible(name, "its API cannot change the partitioning"));
    }
    if after.sort_order != before.sort_order
        && after.sort_order.iter().any(|field| field.transform != Transform::Identity)
    {
        return Err(inexpressible(name, "its API cannot sort by a transform"));
    }
    if after.sort_order.iter().any(|field| field.source_id > before.history.last_column_id) {
        return Err(inexpressible(name, "its API cannot add a column and sort by it in one commit"));
    }
    let tried = async {
        let transaction = actions(table, before, after)?;
        let updates = capture::commit_of(table, transaction.clone()).await?.take_updates();
        let builder = table.metadata().clone().into_builder(None);
        let result = updates.into_iter().try_fold(builder, |builder, update| update.apply(builder))?.build()?;
        Ok::<_, Error>((transaction, metadata(name, &result.metadata)?))
    };
    let (transaction, result) = tried.await.map_err(|error| inexpressible(name, error))?;
    if result.definition() != after {
        return Err(inexpressible(
            name,
            "its API can only drop columns and add them last, not rename, alter or move them",
        ));
    }
    Ok(transaction)
}

fn actions(table: &iceberg::table::Table, before: &Definition, after: &Definition) -> Result<Transaction> {
    let mut transaction = Transaction::new(table);
    if after.format_version != before.format_version {
        let version = if after.format_version == 2 { FormatVersion::V2 } else { FormatVersion::V3 };
        transaction = transaction.upgrade_table_version().set_format_version(version).apply(transaction)?;
    }
    // Before the columns: it requires the schema that it sees to be the current one in the catalog.
    if after.sort_order != before.sort_order {
        let action = after.sort_order.iter().fold(transaction.replace_sort_order(), |action, field| {
            let column = dotted(&before.schema, field.source_id);
            let nulls = if field.nulls_first { NullOrder::First } else { NullOrder::Last };
            if field.descending { action.desc(&column, nulls) } else { action.asc(&column, nulls) }
        });
        transaction = action.apply(transaction)?;
    }
    if after.schema != before.schema {
        let mut action = transaction.update_schema();
        for (_, column) in only_in(&before.schema, &after.schema) {
            action = action.delete_column(dotted(&before.schema, column.id));
        }
        for (parent, column) in only_in(&after.schema, &before.schema) {
            action = action.add_column(addition(parent.map(|id| dotted(&after.schema, id)), column)?);
        }
        transaction = action.apply(transaction)?;
    }
    let removed = before.properties.keys().filter(|key| !after.properties.contains_key(*key));
    let set = after.properties.iter().filter(|(key, value)| before.properties.get(*key) != Some(value));
    let action = removed.fold(transaction.update_table_properties(), |action, key| action.remove(key.clone()));
    let action = set.fold(action, |action, (key, value)| action.set(key.clone(), value.clone()));
    Ok(action.apply(transaction)?)
}

/// The outermost fields of `schema` that `other` lacks, each with the ID of its parent.
fn only_in<'a>(schema: &'a Schema, other: &Schema) -> Vec<(Option<i32>, &'a Column)> {
    let shared: HashSet<i32> = other.fields().map(|field| field.id).collect();
    let top = schema.columns.iter().map(|column| (None, column));
    let parents = schema.fields().filter(|field| shared.contains(&field.id));
    let nested = parents.flat_map(|parent| parent.ty.children().iter().map(|child| (Some(parent.id), child)));
    let fields = top.chain(nested).filter(|(_, field)| !shared.contains(&field.id));
    itertools::Itertools::sorted_by_key(fields, |(_, field)| field.id).collect()
}

fn dotted(schema: &Schema, id: i32) -> String {
    schema.ancestry(id).into_iter().flatten().map(|field| &*field.name).collect::<Vec<_>>().join(".")
}

fn addition(parent: Option<String>, column: &Column) -> Result<AddColumn> {
    let field = serde_json::to_value(column).and_then(serde_json::from_value::<NestedField>);
    let field = field.map_err(|error| Error::Unsupported(format!("column {}: {error}", column.name)))?;
    let builder = AddColumn::builder().name(field.name).required(field.required).field_type(*field.field_type);
    // The builder changes its type with each setter, and has none that takes an `Option`.
    macro_rules! build {
        ($builder:expr) => { $builder.build() };
        ($builder:expr, $setter:ident = $value:expr $(, $setters:ident = $values:expr)*) => {
            match $value {
                Some(value) => build!($builder.$setter(value) $(, $setters = $values)*),
                None => build!($builder $(, $setters = $values)*),
            }
        };
    }
    Ok(build!(
        builder,
        parent = parent,
        doc = field.doc,
        initial_default = field.initial_default,
        write_default = field.write_default
    ))
}
