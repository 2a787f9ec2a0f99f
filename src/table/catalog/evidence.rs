//! Whether a commit landed, judged from the table as it is now. Others may have committed on top of it.

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::TableRequirement;

use super::ancestry::look_for_snapshot;
use super::commit_status::ReadBack;
use super::{Table, TableName, TableOps};
use crate::error::Result;
use crate::evolve::model::{Column, Definition, Schema};
use crate::table::metadata::{Commit, TableMetadata, Update};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CommitStatus {
    Committed,
    /// The commit has not taken effect so far.
    Absent,
    Unclear,
}

/// Reads back a commit that a server checks by its requirements.
pub(super) async fn find_commit(ops: &dyn TableOps, base: &Table, commit: &Commit) -> Result<ReadBack<()>> {
    let Some(now) = ops.load(&base.name).await?.filter(|now| base.is_same_table(now)) else {
        return Ok(ReadBack::Displaced(base.name.conflict()));
    };
    Ok(match check_commit_status(base, commit, &now).await {
        CommitStatus::Committed => ReadBack::Done(()),
        CommitStatus::Absent if is_shut_out(commit, &now.metadata) => ReadBack::Never(base.name.conflict()),
        CommitStatus::Absent => ReadBack::Wait,
        CommitStatus::Unclear => ReadBack::Unclear,
    })
}

/// Reads back the creation of a table whose UUID and field IDs the server chooses. One that is alike passes for ours.
pub(super) async fn find_creation(ops: &dyn TableOps, name: &TableName, ours: &Definition) -> Result<ReadBack<Table>> {
    let Some(now) = ops.load(name).await? else { return Ok(ReadBack::Resend) };
    let shape = |schema: &Schema| {
        let shape = |field: &Column| {
            (field.name.clone(), field.required, field.ty.children().is_empty().then(|| field.ty.clone()))
        };
        schema.fields().map(shape).collect::<Vec<_>>()
    };
    let theirs = now.metadata.definition();
    let first_schema = theirs.history.schemas.iter().min_by_key(|stored| stored.id).map(|stored| stored.schema());
    let Some(first_schema) = first_schema.transpose()?.filter(|schema| shape(schema) == shape(&ours.schema)) else {
        return Ok(ReadBack::Never(name.taken()));
    };
    let details = |schema: &Schema| {
        schema.fields().map(|field| (field.comment.clone(), field.write_default.clone())).collect::<Vec<_>>()
    };
    let transforms = |definition: &Definition| {
        let partitioning = definition.partitioning.iter().map(|field| field.transform.clone());
        partitioning.chain(definition.sort_order.iter().map(|field| field.transform.clone())).collect::<Vec<_>>()
    };
    let has_properties = ours.properties.iter().all(|(key, value)| theirs.properties.get(key) == Some(value));
    let is_alike = has_properties
        && theirs.format_version == ours.format_version
        && transforms(theirs) == transforms(ours)
        && details(first_schema) == details(&ours.schema);
    Ok(if is_alike { ReadBack::Done(now) } else { ReadBack::Displaced(name.taken()) })
}

/// Reads back the creation of `table`, whose UUID is known beforehand.
pub(super) async fn find_table(ops: &dyn TableOps, table: &Table) -> Result<ReadBack<()>> {
    Ok(match ops.load(&table.name).await? {
        Some(now) if now.metadata.uuid() == table.metadata.uuid() => ReadBack::Done(()),
        Some(_) => ReadBack::Never(table.name.taken()),
        None => ReadBack::Resend,
    })
}

/// Reads back the commit that creates a staged table. A server that ignores the request to stage has made the table
/// already, so its UUID alone does not show that it has its rows.
pub(super) async fn find_staged(ops: &dyn TableOps, staged: &Table, commit: &Commit) -> Result<ReadBack<()>> {
    let Some(now) = ops.load(&staged.name).await? else { return Ok(ReadBack::Resend) };
    let status = commit.first_snapshot().map(|(branch, snapshot)| look_for_snapshot(snapshot, branch, &now.metadata));
    Ok(match (status, staged.is_same_table(&now)) {
        (Some(CommitStatus::Committed), _) | (None, true) => ReadBack::Done(()),
        (Some(CommitStatus::Unclear), true) => ReadBack::Unclear,
        _ => ReadBack::Never(staged.name.taken()),
    })
}

/// Reads back a rename. It is never resent, since it could meet a new table of the old name.
pub(super) async fn find_rename(ops: &dyn TableOps, table: &Table, to: &TableName) -> Result<ReadBack<()>> {
    let is_there = ops.load(to).await?.is_some_and(|now| table.is_same_table(&now));
    Ok(if is_there { ReadBack::Done(()) } else { ReadBack::Wait })
}

/// Reads back a transaction by its parts. If they disagree, it may have landed between two reads, a rival may have
/// made one of its changes, or the server may have broken its promise. So that decides nothing.
pub(super) async fn find_all(
    parts: Vec<impl Future<Output = Result<ReadBack<()>>>>,
    concurrency: usize,
) -> Result<ReadBack<()>> {
    let parts: Vec<_> = stream::iter(parts).buffered(concurrency).try_collect().await?;
    let landed = parts.iter().filter(|part| matches!(part, ReadBack::Done(()))).count();
    if landed > 0 {
        return Ok(if landed == parts.len() { ReadBack::Done(()) } else { ReadBack::Unclear });
    }
    // One part that cannot land, or cannot land twice, speaks for the whole.
    let weight = |part: &ReadBack<()>| match part {
        ReadBack::Never(_) => 4,
        ReadBack::Resend => 3,
        ReadBack::Wait => 2,
        ReadBack::Unclear => 0,
        ReadBack::Displaced(_) | ReadBack::Done(()) => 1,
    };
    Ok(parts.into_iter().max_by_key(weight).unwrap_or(ReadBack::Unclear))
}

/// Whether `commit`, once it has landed on `base`, shuts out every further copy of itself.
pub(super) fn is_safe_to_resend(commit: &Commit, base: &TableMetadata) -> bool {
    base.apply(commit, "").is_ok_and(|next| is_shut_out(commit, &next))
}

/// Looks for `commit`, which was made against `base`, in `now` and the versions between them.
pub(super) async fn check_commit_status(base: &Table, commit: &Commit, now: &Table) -> CommitStatus {
    if !base.is_same_table(now) {
        return CommitStatus::Unclear;
    }
    let verdict = look(commit, &now.metadata);
    if verdict != CommitStatus::Unclear {
        return verdict;
    }
    // It may have landed and been overwritten, as a property can be.
    let Some(between) = files_between(base, now) else { return CommitStatus::Unclear };
    for file in between {
        let version = now.files.read(&file).await.and_then(|bytes| TableMetadata::parse(&file, bytes));
        match version.map(|version| look(commit, &version)) {
            Ok(CommitStatus::Committed) => return CommitStatus::Committed,
            Ok(_) => {}
            Err(_) => return CommitStatus::Unclear,
        }
    }
    CommitStatus::Absent
}

/// The metadata files after `base` and before `now`, if the log reaches back that far.
pub(super) fn files_between(base: &Table, now: &Table) -> Option<Vec<String>> {
    let is_base = |file: &String| !file.is_empty() && file_name(file) == file_name(&base.metadata_location);
    if is_base(&now.metadata_location) {
        return Some(vec![]);
    }
    let mut log = now.metadata.previous_files().ok()?;
    let start = log.iter().position(is_base)?;
    Some(log.split_off(start + 1))
}

/// Writers spell one folder in several ways, such as `file:/` and `file:///`.
pub(super) fn file_name(location: &str) -> &str {
    location.rsplit('/').next().unwrap_or(location)
}

/// What one version says. Schemas, specs and orders stay once added, so a missing one proves absence.
fn look(commit: &Commit, version: &TableMetadata) -> CommitStatus {
    // Nobody else can have added our snapshot, so it speaks for the whole commit.
    let of_snapshot = commit.first_snapshot().map(|(branch, snapshot)| look_for_snapshot(snapshot, branch, version));
    if of_snapshot == Some(CommitStatus::Committed) {
        return CommitStatus::Committed;
    }
    let definition = version.definition();
    let history = &definition.history;
    let lasting = |present: bool| if present { CommitStatus::Committed } else { CommitStatus::Absent };
    let fleeting = |present: bool| if present { CommitStatus::Committed } else { CommitStatus::Unclear };
    // A negative ID means the one just added, which is judged by its addition.
    let chosen = |id: &i32, current: i32| fleeting(*id < 0 || *id == current);
    let verdicts = commit.updates.iter().map(|update| match update {
        Update::UpgradeFormatVersion { format_version } => lasting(definition.format_version >= *format_version),
        Update::AddSchema { schema } => {
            lasting(history.schemas.iter().rev().any(|stored| stored.schema().ok() == schema.schema().ok()))
        }
        Update::AddSpec { spec } => lasting(history.specs.iter().any(|stored| stored.fields == spec.fields)),
        Update::AddSortOrder { sort_order } => {
            lasting(version.sort_orders().iter().any(|stored| stored.fields == sort_order.fields))
        }
        Update::SetCurrentSchema { schema_id } => chosen(schema_id, history.current_schema_id),
        Update::SetDefaultSpec { spec_id } => chosen(spec_id, history.current_spec_id),
        Update::SetDefaultSortOrder { sort_order_id } => chosen(sort_order_id, version.sort_order_id()),
        Update::RemoveProperties { removals } => {
            fleeting(!removals.iter().any(|key| definition.properties.contains_key(key)))
        }
        Update::SetProperties { updates } => {
            fleeting(updates.iter().all(|(key, value)| definition.properties.get(key) == Some(value)))
        }
        Update::RemoveSnapshots { snapshot_ids } => {
            let listed = version.snapshot_parents();
            lasting(listed.is_ok_and(|listed| !snapshot_ids.iter().any(|id| listed.contains_key(id))))
        }
        Update::RemoveSnapshotRef { ref_name } => {
            fleeting(version.refs().is_ok_and(|refs| !refs.contains_key(ref_name)))
        }
        Update::AddSnapshot { .. } => of_snapshot.unwrap_or(CommitStatus::Unclear),
        Update::SetSnapshotRef { .. } | Update::AssignUuid { .. } | Update::SetLocation { .. } => {
            CommitStatus::Committed
        }
    });
    let verdicts: Vec<_> = verdicts.collect();
    [CommitStatus::Absent, CommitStatus::Unclear]
        .into_iter()
        .find(|worse| verdicts.contains(worse))
        .unwrap_or(CommitStatus::Committed)
}

/// Whether `commit` fails its requirements on `version` and on every later one, so that a copy still
/// on its way can do nothing. A current schema, spec or order proves no such thing: it can be set back.
fn is_shut_out(commit: &Commit, version: &TableMetadata) -> bool {
    let history = &version.definition().history;
    commit.requirements.iter().any(|requirement| match requirement {
        TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: id } => history.last_column_id > *id,
        TableRequirement::LastAssignedPartitionIdMatch { last_assigned_partition_id: id } => {
            history.last_partition_id > *id
        }
        TableRequirement::RefSnapshotIdMatch { r#ref, snapshot_id } => {
            version.branches().is_ok_and(|heads| heads.get(r#ref).is_some_and(|head| head != snapshot_id))
        }
        _ => false,
    })
}
