//! Whether the snapshots and manifests name the schemas and specs that they were written for.
//!
//! A REST server assigns those IDs itself, so a writer learns of a wrong prediction only after its commit.

use iceberg::spec::{Manifest, ManifestFile, Snapshot, SnapshotRef, TableMetadata};
use itertools::Itertools;

use super::{Aftermath, LastExpiry};
use crate::simulation::history::Run;
use crate::simulation::other_engine::Branch;
use crate::simulation::other_engine::files::{has_spec_of, manifest, manifest_list};
use crate::simulation::rewrites::EXPIRE;
use crate::simulation::setup::WAREHOUSE;
use crate::simulation::world::World;

fn author_of<'a>(after: &'a Aftermath, location: &str) -> Option<&'a Run> {
    after.runs.iter().find(|run| run.writer.has_written(location))
}

/// Whether a wrong ID in this file of a snapshot is excused: the server reassigned the IDs of that very commit, and
/// its writer died or was told that the outcome is unknown.
fn is_excused(after: &Aftermath, snapshot_id: i64, location: &str) -> bool {
    after.world.reassigned_snapshots.contains(&snapshot_id) && author_of(after, location).is_some_and(Run::is_in_doubt)
}

/// The snapshots that the catalog shows. No client can read or repair any other.
fn snapshots(after: &Aftermath) -> impl Iterator<Item = &SnapshotRef> {
    let is_head = |snapshot: &Snapshot| after.metadata.current_snapshot_id() == Some(snapshot.snapshot_id());
    after.metadata.snapshots().filter(move |snapshot| !after.world.rest.shows_head_only || is_head(snapshot))
}

/// The manifests of those snapshots.
fn manifests(after: &Aftermath) -> Vec<(ManifestFile, Manifest)> {
    let lists = snapshots(after).filter_map(|snapshot| manifest_list(&after.world, snapshot));
    let listed = lists.flatten().unique_by(|listed| (listed.manifest_path.clone(), listed.partition_spec_id));
    listed.filter_map(|listed| manifest(&after.world, &listed).map(|manifest| (listed, manifest))).collect()
}

pub fn wrongly_deleted(after: &Aftermath) -> Vec<String> {
    let by_others = after.history.deleted.iter().filter(|(writer, _)| after.runs[writer - 1].statement.sql != EXPIRE);
    by_others.map(|(_, key)| key.clone()).collect()
}

/// The location of every file of every snapshot.
fn reached_files(world: &World, metadata: &TableMetadata) -> Vec<String> {
    let mut locations = vec![];
    for snapshot in metadata.snapshots() {
        locations.push(snapshot.manifest_list().to_owned());
        for listed in manifest_list(world, snapshot).unwrap_or_default() {
            let entries = manifest(world, &listed).map(|manifest| manifest.into_parts().0).unwrap_or_default();
            locations.extend(entries.iter().filter(|entry| entry.is_alive()).map(|entry| entry.file_path().to_owned()));
            locations.push(listed.manifest_path);
        }
    }
    locations
}

pub fn missing_files(after: &Aftermath) -> Vec<String> {
    let later = after.last_expiry.iter().map(|last| (&last.world, &last.metadata));
    let missing = [(&after.world, &after.metadata)].into_iter().chain(later).flat_map(|(world, metadata)| {
        reached_files(world, metadata).into_iter().filter(|location| world.read(location).is_none())
    });
    missing.collect()
}

pub fn left_by_last_expiry(after: &Aftermath) -> Vec<String> {
    let Some(LastExpiry { result, world, metadata }) = &after.last_expiry else { return vec![] };
    let reached = reached_files(world, metadata);
    let of_expiries =
        after.history.failed_deletions.iter().filter(|(writer, _)| after.runs[writer - 1].statement.sql == EXPIRE);
    let locations = of_expiries.map(|(_, key)| format!("{WAREHOUSE}/{key}")).unique();
    let left = locations.filter(|location| world.read(location).is_some() && !reached.contains(location));
    result.as_ref().err().map(ToString::to_string).into_iter().chain(left).collect()
}

pub fn misnamed_snapshot_schemas(after: &Aftermath) -> Vec<String> {
    let mut misnamed = vec![];
    for snapshot in snapshots(after) {
        let written_for = after.world.schema_of(snapshot);
        let named = snapshot.schema_id().and_then(|id| after.metadata.schema_by_id(id));
        if named.is_none_or(|named| named.as_struct() != written_for.as_struct())
            && !is_excused(after, snapshot.snapshot_id(), snapshot.manifest_list())
        {
            let (number, id) = (snapshot.sequence_number(), snapshot.schema_id());
            misnamed.push(format!("sequence number {number} names {id:?}, not {}", written_for.schema_id()));
        }
    }
    misnamed
}

/// Whether the manifest is of a repaired snapshot, on which somebody else had committed before the repair.
///
/// The repair leaves such later snapshots alone if the spec is right. A manifest's header has the schema itself beside
/// its ID, so a stale ID does less harm than the removal of another's snapshot would.
fn was_inherited_before_repair(after: &Aftermath, listed: &ManifestFile) -> bool {
    let id = listed.added_snapshot_id;
    after.world.reassigned_snapshots.contains(&id)
        && after.world.parent_snapshots.contains(&id)
        && snapshots(after).all(|snapshot| snapshot.snapshot_id() != id)
}

pub fn misnamed_manifest_schemas(after: &Aftermath) -> Vec<String> {
    // A manifest can outlive its schema: only snapshots keep one from being removed.
    let schemas = after.metadata.schemas_iter().chain(&after.other_engine.removed_schemas).collect_vec();
    let mut misnamed = vec![];
    for (listed, manifest) in manifests(after) {
        let written_for = manifest.metadata().schema();
        let id = manifest.metadata().schema_id();
        let is_named =
            schemas.iter().any(|schema| schema.schema_id() == id && schema.as_struct() == written_for.as_struct());
        if !is_named
            && !is_excused(after, listed.added_snapshot_id, &listed.manifest_path)
            && !was_inherited_before_repair(after, &listed)
        {
            misnamed.push(format!("{} names {id}", listed.manifest_path));
        }
    }
    misnamed
}

/// The manifests whose spec is not the one that they name, excused ones too.
fn manifests_with_wrong_spec(after: &Aftermath) -> impl Iterator<Item = ManifestFile> {
    let wrong =
        manifests(after).into_iter().filter(|(listed, manifest)| !has_spec_of(&after.metadata, listed, manifest));
    wrong.map(|(listed, _)| listed)
}

pub fn misnamed_specs(after: &Aftermath) -> Vec<String> {
    let misnamed = manifests_with_wrong_spec(after)
        .filter(|listed| !is_excused(after, listed.added_snapshot_id, &listed.manifest_path));
    misnamed.map(|listed| format!("{} names {}", listed.manifest_path, listed.partition_spec_id)).collect()
}

/// Whether a manifest names the wrong spec, which is excused, but keeps every engine from reading it.
pub fn has_excused_spec(after: &Aftermath) -> bool {
    manifests_with_wrong_spec(after).any(|listed| is_excused(after, listed.added_snapshot_id, &listed.manifest_path))
}

/// A server drops a reference with its snapshot, and no commit can require that there be none. So as in any expiry,
/// a branch is lost if it is created at a snapshot that is no head, while the removal of that snapshot is on its way.
pub fn lost_branches(after: &Aftermath) -> Vec<String> {
    let is_excused = |branch: &Branch| {
        let mut removals = after.runs.iter().filter_map(|run| run.writer.loaded_for_removal_at);
        !branch.started_at_head && removals.any(|loaded_at| loaded_at <= branch.created_at)
    };
    let lost = after.other_engine.branches.iter().filter(|(name, _)| after.metadata.snapshot_for_ref(name).is_none());
    lost.filter(|(_, branch)| !is_excused(branch)).map(|(name, _)| name.clone()).collect()
}
