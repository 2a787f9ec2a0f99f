//! Writes the manifests and the manifest list of each new snapshot.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{ManifestContentType, ManifestFile, ManifestListWriter};
use serde_json::{Value, json};
use uuid::Uuid;

use super::snapshot::{ManifestEdit, SnapshotUpdate, Written};
use super::summary::Changes;
use super::uncommitted::UncommittedFiles;
use crate::error::{Error, Result};
use crate::evolve::model::{Definition, Schema, Spec, Transform};
use crate::table::catalog::Table;
use crate::table::format::{ContentFile, EntryStatus, Manifest, ManifestWriter, live_files, manifests};
use crate::table::io::in_parallel;
use crate::table::metadata::{Snapshot, TableMetadata};

/// How many manifests are rewritten at a time. Each is held in memory with all its statistics.
const CONCURRENT_EDITS: usize = 4;

#[derive(Clone)]
pub(super) struct SnapshotProducer {
    base: Table,
    /// The table with the transaction's definition.
    next: Arc<TableMetadata>,
    uncommitted: UncommittedFiles,
    last_sequence_number: i64,
    next_row_id: u64,
    /// The files that the transaction's earlier snapshots have added.
    added: Arc<HashSet<String>>,
}

impl SnapshotProducer {
    pub fn new(base: &Table, next: Arc<TableMetadata>, uncommitted: &UncommittedFiles) -> Result<Self> {
        Ok(Self {
            last_sequence_number: next.get("last-sequence-number")?.unwrap_or(0),
            next_row_id: next.get("next-row-id")?.unwrap_or(0),
            added: Arc::default(),
            base: base.clone(),
            next,
            uncommitted: uncommitted.clone(),
        })
    }

    /// Gives the snapshot's JSON.
    pub async fn produce(&mut self, update: &SnapshotUpdate) -> Result<Value> {
        let (id, metadata, definition) = (update.snapshot_id, &self.base.metadata, self.next.definition());
        let parent_id = metadata.branches()?.get(&update.branches[0]).copied().flatten();
        let parent = parent_id.map(|id| metadata.snapshot(id)).transpose()?;
        let mut listed = self.carry_over(parent.as_ref(), update).await?;

        let apply = |edit: Arc<ManifestEdit>| in_parallel(self.clone().apply(edit, id));
        let edited: Vec<_> =
            stream::iter(update.edits.clone()).map(apply).buffered(CONCURRENT_EDITS).try_collect().await?;
        let (mut written, mut changes) = (vec![], Changes::default());
        for (manifests, more) in edited {
            written.extend(manifests);
            changes.merge(more);
        }
        listed.splice(..0, written);
        let added = update.edits.iter().flat_map(|edit| &edit.added).map(|file| file.file_path.clone());
        Arc::make_mut(&mut self.added).extend(added);

        let (sequence_number, first_row_id) = (self.last_sequence_number.saturating_add(1), self.next_row_id);
        let location = self.new_file(&format!("snap-{id}-1-{}.avro", Uuid::new_v4()));
        let output = self.base.files.file_io().new_output(&location)?.writer().await?;
        let mut list = match definition.format_version {
            1 => ManifestListWriter::v1(output, id, parent_id),
            2 => ManifestListWriter::v2(output, id, parent_id, sequence_number),
            _ => ManifestListWriter::v3(output, id, parent_id, sequence_number, Some(first_row_id)),
        };
        list.add_manifests(listed.into_iter())?;
        let next_row_id = list.next_row_id();
        list.close().await?;

        let time = chrono::Utc::now().timestamp_millis().max(metadata.get("last-updated-ms")?.unwrap_or(0));
        let entries = [
            ("sequence-number", json!((definition.format_version > 1).then_some(sequence_number))),
            ("snapshot-id", json!(id)),
            ("parent-snapshot-id", json!(parent_id)),
            ("timestamp-ms", json!(time)),
            ("summary", json!(changes.summary(parent.as_ref()))),
            ("manifest-list", json!(location)),
            ("schema-id", json!(definition.history.current_schema_id)),
            ("first-row-id", json!(next_row_id.map(|_| first_row_id))),
            ("added-rows", json!(next_row_id.map(|next| next - first_row_id))),
        ];
        (self.last_sequence_number, self.next_row_id) = (sequence_number, next_row_id.unwrap_or(0));
        Ok(entries.into_iter().filter(|(_, value)| !value.is_null()).collect())
    }

    /// The parent's manifests that stay, with the counts that format 1 may lack and later formats require.
    async fn carry_over(&self, parent: Option<&Snapshot>, update: &SnapshotUpdate) -> Result<Vec<ManifestFile>> {
        let Some(parent) = parent else { return Ok(vec![]) };
        let replaced: HashSet<_> =
            update.edits.iter().filter_map(|edit| Some(&edit.removed.as_ref()?.0.manifest_path)).collect();
        let mut carried = manifests(&self.base, parent).await?;
        carried.retain(|listed| live_files(listed) != Some(0) && !replaced.contains(&listed.manifest_path));
        for listed in &mut carried {
            if listed.added_files_count.is_none() || listed.added_rows_count.is_none() {
                let manifest = Manifest::read(&self.base, listed, &BTreeSet::new()).await?;
                let (added, existing): (Vec<_>, Vec<_>) = manifest.files.iter().partition(|file| file.is_added);
                listed.added_files_count = Some(added.len() as u32);
                listed.added_rows_count = Some(added.iter().map(|file| file.record_count).sum());
                listed.existing_files_count = Some(existing.len() as u32);
                listed.existing_rows_count = Some(existing.iter().map(|file| file.record_count).sum());
                listed.deleted_files_count.get_or_insert(0);
                listed.deleted_rows_count.get_or_insert(0);
            }
        }
        Ok(carried)
    }

    /// Writes the edit's manifests, one for each partition spec, unless an earlier attempt has.
    async fn apply(self, edit: Arc<ManifestEdit>, snapshot_id: i64) -> Result<Written> {
        let format_version = self.next.definition().format_version;
        let earlier = || edit.written.lock().unwrap_or_else(PoisonError::into_inner);
        // When a snapshot off the main line expires, Java before 1.10 deletes what it added, even if main has that too.
        let (shared, own): (Vec<_>, Vec<_>) = edit.added.iter().partition(|file| self.added.contains(&file.file_path));
        let number = if format_version > 1 { self.last_sequence_number.saturating_add(1) } else { 0 };
        let (sequence_number, file_sequence_number) = (number, Some(number));
        let existing =
            |file: &ContentFile| ContentFile { snapshot_id, sequence_number, file_sequence_number, ..file.clone() };
        let shared: Vec<_> = shared.into_iter().map(existing).collect();
        if let Some(written) = earlier().get(&(snapshot_id, format_version)).filter(|_| shared.is_empty()) {
            return Ok(written.clone());
        }
        let (content, mut old) = match &edit.removed {
            Some((listed, _)) => (listed.content, Manifest::read_whole(&self.base, listed).await?.files),
            None => (ManifestContentType::Data, vec![]),
        };
        let is_removed = |key| edit.removed.as_ref().is_some_and(|(_, keys)| keys.contains(&key));
        // Bounds would outlive a purge.
        old.iter_mut().filter(|file| is_removed(file.key())).for_each(|file| file.stats.clear());
        let mut by_spec = BTreeMap::<i32, Vec<_>>::new();
        for file in own {
            by_spec.entry(file.spec_id).or_default().push((EntryStatus::Added, file));
        }
        // Other writers learn from the deleted entries that a file they work on is gone.
        for file in shared.iter().chain(&old) {
            let status = if is_removed(file.key()) { EntryStatus::Deleted } else { EntryStatus::Existing };
            by_spec.entry(file.spec_id).or_default().push((status, file));
        }
        let mut manifests = vec![];
        for (spec_id, entries) in &by_spec {
            let (spec, schema) = self.bind(&edit.definition, *spec_id)?;
            let writer = ManifestWriter { format_version, snapshot_id, content, spec, schema };
            let location = self.new_file(&format!("{}-m0.avro", Uuid::new_v4()));
            manifests.push(writer.write(&self.base.files, location, entries).await?);
        }
        let written = (manifests, Changes::of(&edit.added, old.iter().filter(|file| is_removed(file.key()))));
        earlier().extend(shared.is_empty().then(|| ((snapshot_id, format_version), written.clone())));
        Ok(written)
    }

    /// The spec with this ID, and the newest schema of `definition` that has its sources.
    fn bind<'a>(&'a self, definition: &'a Definition, spec_id: i32) -> Result<(&'a Spec, (i32, &'a Schema))> {
        let damaged = |message| Error::Damaged { location: self.base.metadata_location.clone(), message };
        let spec = self.next.definition().history.specs.iter().find(|spec| spec.id == spec_id);
        let spec = spec.ok_or_else(|| damaged(format!("it lacks partition spec {spec_id}, which files use")))?;
        let has_sources = |(_, schema): &(i32, &Schema)| {
            spec.fields
                .iter()
                .all(|field| field.transform == Transform::Void || schema.field(field.source_id).is_some())
        };
        let mut stored: Vec<_> = definition.history.schemas.iter().collect();
        stored.sort_by_key(|stored| (stored.id == definition.history.current_schema_id, stored.id));
        let mut schemas = stored.into_iter().rev().filter_map(|stored| Some((stored.id, &**stored.schema().ok()?)));
        let schema = schemas.find(has_sources);
        Ok((spec, schema.ok_or_else(|| damaged(format!("no schema has the sources of partition spec {spec_id}")))?))
    }

    fn new_file(&self, name: &str) -> String {
        let location = format!("{}/{name}", self.next.metadata_folder());
        self.uncommitted.add(&self.base.files, &location);
        location
    }
}
