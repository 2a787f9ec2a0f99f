//! The other engine's operations that write no data file.

use std::collections::HashSet;

use iceberg::spec::{Snapshot, TableMetadata};
use itertools::Itertools;
use serde_json::{Value, json};

use super::files::{live_row_ids, manifest_list};
use super::{Branch, Context};

pub(super) fn commit_to_branch(cx: &mut Context) -> Option<()> {
    note_branch(cx, "audit", cx.table().current_snapshot()?)?;
    cx.world.rest.commit_to_branch("db", "t");
    cx.world.store_metadata();
    Some(())
}

pub(super) fn branch_from_head(cx: &mut Context) -> Option<()> {
    create_branch(cx, cx.table().current_snapshot()?)
}

/// Creates a branch as an engine does that loaded the table before the last commit.
pub(super) fn branch_from_parent(cx: &mut Context) -> Option<()> {
    let table = cx.table();
    create_branch(cx, table.snapshot_by_id(table.current_snapshot()?.parent_snapshot_id()?)?)
}

pub(super) fn tag_parent(cx: &mut Context) -> Option<()> {
    let table = cx.table();
    let id = table.snapshot_by_id(table.current_snapshot()?.parent_snapshot_id()?)?.snapshot_id();
    cx.commit(json!([{"action": "set-snapshot-ref", "ref-name": "tag", "type": "tag", "snapshot-id": id}]));
    Some(())
}

fn create_branch(cx: &mut Context, head: &Snapshot) -> Option<()> {
    let name = format!("branch{}", cx.now);
    note_branch(cx, &name, head)?;
    let id = head.snapshot_id();
    cx.commit(json!([{"action": "set-snapshot-ref", "ref-name": name, "type": "branch", "snapshot-id": id}]));
    Some(())
}

fn note_branch(cx: &mut Context, name: &str, head: &Snapshot) -> Option<()> {
    // Such a server has no branches within a table.
    if cx.world.rest.shows_head_only {
        return None;
    }
    let row_ids = live_row_ids(cx.world, head)?;
    let started_at_head = cx.table().current_snapshot_id() == Some(head.snapshot_id());
    let before_main = cx.table().current_snapshot_id().and_then(|main| cx.done.rows_before.get(&main));
    let rows = before_main.filter(|_| !started_at_head).unwrap_or(&cx.done.rows).clone();
    cx.done.branches.insert(name.into(), Branch { created_at: cx.now, started_at_head, row_ids, rows });
    Some(())
}

/// Expires every snapshot but the branches' heads.
pub(super) fn expire_snapshots(cx: &mut Context) -> Option<()> {
    let table = cx.table();
    let branches = cx.done.branches.keys().map(String::as_str).chain(["main"]);
    let heads = branches.filter_map(|name| table.snapshot_for_ref(name)).map(|head| head.snapshot_id()).collect_vec();
    let expired = table.snapshots().map(|snapshot| snapshot.snapshot_id()).filter(|id| !heads.contains(id));
    cx.commit(json!([{"action": "remove-snapshots", "snapshot-ids": expired.collect_vec()}]));
    cx.done.has_expired_snapshots = true;
    Some(())
}

pub(super) fn expire_and_clean(cx: &mut Context) -> Option<()> {
    expire_snapshots(cx)?;
    remove_unused(cx)
}

/// Removes what Java's `clean_expired_metadata` does: the schemas that no snapshot names, and the specs that no
/// manifest list names, but for the current ones.
pub(super) fn remove_unused(cx: &mut Context) -> Option<()> {
    let table = cx.table();
    let mut used_schemas = HashSet::from([table.current_schema_id()]);
    let mut used_specs = HashSet::from([table.default_partition_spec_id()]);
    for snapshot in table.snapshots() {
        used_schemas.extend(snapshot.schema_id());
        used_specs.extend(manifest_list(cx.world, snapshot)?.iter().map(|manifest| manifest.partition_spec_id));
    }
    let schemas = table.schemas_iter().filter(|schema| !used_schemas.contains(&schema.schema_id())).collect_vec();
    let specs = table.partition_specs_iter().map(|spec| spec.spec_id()).filter(|id| !used_specs.contains(id));
    cx.commit(json!([
        {"action": "remove-partition-specs", "spec-ids": specs.collect_vec()},
        {"action": "remove-schemas", "schema-ids": schemas.iter().map(|schema| schema.schema_id()).collect_vec()},
    ]));
    cx.done.removed_schemas.extend(schemas.into_iter().cloned());
    Some(())
}

/// Takes the next schema ID, and leaves all else that a commit can require as it was.
pub(super) fn comment_and_back(cx: &mut Context) -> Option<()> {
    let comment = format!("seen at {}", cx.now);
    change_schema_and_back(cx, |fields| fields[0]["doc"] = comment.into())
}

/// Stores the very schema that a writer's purge is about to add.
pub(super) fn drop_column_and_back(cx: &mut Context) -> Option<()> {
    change_schema_and_back(cx, |fields| fields.retain(|field| field["name"] != "x"))
}

fn change_schema_and_back(cx: &mut Context, change: impl FnOnce(&mut Vec<Value>)) -> Option<()> {
    let table = cx.table();
    let mut schema = json!(table.current_schema());
    change(schema["fields"].as_array_mut().unwrap());
    if table.schemas_iter().any(|stored| json!(stored)["fields"] == schema["fields"]) {
        return None;
    }
    cx.commit(json!([{"action": "add-schema", "schema": schema}, {"action": "set-current-schema", "schema-id": -1}]));
    cx.commit(json!([{"action": "set-current-schema", "schema-id": table.current_schema_id()}]));
    Some(())
}

/// Takes the next spec ID. In a partitioned table that needs no new field ID, so no commit's requirement notices.
pub(super) fn change_spec_and_back(cx: &mut Context) -> Option<()> {
    let table = cx.table();
    let spec = json!({"fields": changed_partition_fields(&table, format!("part{}", cx.now))});
    cx.commit(json!([{"action": "add-spec", "spec": spec}, {"action": "set-default-spec", "spec-id": -1}]));
    cx.commit(json!([{"action": "set-default-spec", "spec-id": table.default_partition_spec_id()}]));
    Some(())
}

/// The current fields with `name` for the first, or one new field if there are none.
fn changed_partition_fields(table: &TableMetadata, name: String) -> Value {
    let mut fields = json!(table.default_partition_spec().fields());
    if fields[0].is_null() {
        // Format 1 numbers the fields of every spec from 1000.
        let id = if table.format_version() as u8 == 1 { 1000 } else { table.last_partition_id() + 1 };
        fields = json!([{"source-id": 2, "field-id": id, "transform": "bucket[16]"}]);
    }
    fields[0]["name"] = name.into();
    fields
}
