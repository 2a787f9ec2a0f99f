//! Writes the manifests and the manifest list of each new snapshot.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{DataContentType, ManifestContentType, ManifestFile, ManifestListWriter};
use serde_json::{Value, json};

use super::prediction::{PredictedSnapshot, Prediction};
use super::snapshot::{ManifestEdit, SnapshotUpdate, Written};
use super::summary::Changes;
use super::uncommitted::UncommittedFiles;
use crate::error::{Error, Result};
use crate::evolve::model::{Definition, Schema, Spec, Transform};
use crate::table::catalog::Table;
use crate::table::format::{ContentFile, EntryStatus, FileStats, Manifest, ManifestWriter, live_files, manifests};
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
    /// Shared, like `added`, since each edit takes a clone of the producer.
    prediction: Arc<Prediction>,
    /// The manifests that were issued again, by the location of the original.
    reissued: HashMap<String, ManifestFile>,
}

/// A committed snapshot that is to be issued again, with the IDs that the table now has.
pub(super) struct Reissue<'a> {
    pub snapshot_id: i64,
    pub parent_id: Option<i64>,
    /// The snapshots whose manifests are written again.
    pub ours: &'a BTreeSet<i64>,
    /// For each spec ID in those manifests, the right one.
    pub spec_ids: &'a BTreeMap<i32, i32>,
}

impl SnapshotProducer {
    pub fn new(base: &Table, next: Arc<TableMetadata>, uncommitted: &UncommittedFiles) -> Result<Self> {
        Ok(Self {
            last_sequence_number: next.get("last-sequence-number")?.unwrap_or(0),
            next_row_id: next.get("next-row-id")?.unwrap_or(0),
            added: Arc::default(),
            prediction: Arc::default(),
            reissued: HashMap::new(),
            base: base.clone(),
            next,
            uncommitted: uncommitted.clone(),
        })
    }

    pub fn into_prediction(self) -> Prediction {
        Arc::unwrap_or_clone(self.prediction)
    }

    /// Writes a new snapshot, and gives its JSON.
    pub async fn produce(&mut self, update: &SnapshotUpdate) -> Result<Value> {
        let id = update.snapshot_id;
        let parent_id = self.base.metadata.head_of(&update.branches[0])?.flatten();
        let parent = parent_id.map(|id| self.base.metadata.snapshot(id)).transpose()?;
        let carried = self.carry_over(parent.as_ref(), update).await?;

        let apply = |edit: Arc<ManifestEdit>| in_parallel(self.clone().apply(edit, id));
        let edited: Vec<_> =
            stream::iter(update.edits.clone()).map(apply).buffered(CONCURRENT_EDITS).try_collect().await?;
        let mut listed = vec![];
        let mut changes = Changes::default();
        for (manifests, more) in edited {
            listed.extend(manifests);
            changes.merge(more);
        }
        listed.extend(carried);
        let added = update.edits.iter().flat_map(|edit| &edit.added).map(|file| file.file_path.clone());
        Arc::make_mut(&mut self.added).extend(added);
        self.write_snapshot(id, parent_id, listed, json!(changes.summary(parent.as_ref(), update.keeps_rows))).await
    }

    /// Writes a snapshot with the files of another, and gives its JSON.
    pub async fn reissue(&mut self, reissue: &Reissue<'_>) -> Result<Value> {
        let original = self.base.metadata.snapshot(reissue.snapshot_id)?;
        let is_ours = reissue.ours.contains(&original.snapshot_id);
        let id = SnapshotUpdate::new_id();
        let mut listed = manifests(&self.base, &original).await?;
        for listed in listed.iter_mut().filter(|listed| reissue.ours.contains(&listed.added_snapshot_id)) {
            if let Some(earlier) = self.reissued.get(&listed.manifest_path) {
                *listed = earlier.clone();
                continue;
            }
            let manifest = Manifest::read_whole(&self.base, listed).await?;
            let is_own = listed.added_snapshot_id == original.snapshot_id;
            let status =
                |file: &ContentFile| if is_own && file.is_added { EntryStatus::Added } else { EntryStatus::Existing };
            let live = manifest.files.iter().map(|file| (status(file), file));
            let deleted = manifest.deleted.iter().filter(|_| is_own).map(|file| (EntryStatus::Deleted, file));
            let entries: Vec<_> = live.chain(deleted).collect();
            let spec_id = reissue.spec_ids.get(&listed.partition_spec_id).copied().unwrap_or(listed.partition_spec_id);
            let written = self.write_manifest(self.next.definition(), spec_id, listed.content, id, &entries).await?;
            // Later snapshots list it with the number that this one gives it.
            let sequence_number = self.sequence_number();
            let min_sequence_number = entries.iter().map(|(_, file)| file.sequence_number).min().unwrap_or(0);
            let later = ManifestFile { sequence_number, min_sequence_number, ..written.clone() };
            self.reissued.insert(std::mem::replace(listed, written).manifest_path, later);
        }
        let summary = if is_ours { original.summary.clone() } else { json!(Changes::unchanged(&original)) };
        self.write_snapshot(id, reissue.parent_id, listed, summary).await
    }

    /// The sequence number of the next snapshot.
    fn sequence_number(&self) -> i64 {
        if self.next.definition().format_version > 1 { self.last_sequence_number.saturating_add(1) } else { 0 }
    }

    /// Whether the table stores the current schema of `definition`, under the same ID.
    fn has_schema_of(&self, definition: &Definition) -> bool {
        self.next.definition().history.names(definition.history.current_schema_id, &definition.schema)
    }

    async fn write_snapshot(
        &mut self,
        id: i64,
        parent_id: Option<i64>,
        listed: Vec<ManifestFile>,
        summary: Value,
    ) -> Result<Value> {
        let definition = self.next.definition();
        let is_named =
            |spec: &&Spec| listed.iter().any(|it| it.added_snapshot_id == id && it.partition_spec_id == spec.id);
        Arc::make_mut(&mut self.prediction).snapshots.push(PredictedSnapshot {
            snapshot_id: id,
            schema_id: definition.history.current_schema_id,
            schema: definition.schema.clone(),
            specs: definition.history.specs.iter().filter(is_named).map(|spec| (spec.id, spec.clone())).collect(),
        });

        let sequence_number = self.sequence_number();
        let first_row_id = self.next_row_id;
        let location = self.new_file(&format!("snap-{id}-1-"), ".avro");
        let output = self.base.files.file_io().new_output(&location)?.writer().await?;
        let mut list = match definition.format_version {
            1 => ManifestListWriter::v1(output, id, parent_id),
            2 => ManifestListWriter::v2(output, id, parent_id, sequence_number),
            _ => ManifestListWriter::v3(output, id, parent_id, sequence_number, Some(first_row_id)),
        };
        list.add_manifests(listed.into_iter())?;
        let next_row_id = list.next_row_id();
        list.close().await?;

        let time = chrono::Utc::now().timestamp_millis().max(self.base.metadata.get("last-updated-ms")?.unwrap_or(0));
        let entries = [
            ("sequence-number", json!((definition.format_version > 1).then_some(sequence_number))),
            ("snapshot-id", json!(id)),
            ("parent-snapshot-id", json!(parent_id)),
            ("timestamp-ms", json!(time)),
            ("summary", summary),
            ("manifest-list", json!(location)),
            ("schema-id", json!(definition.history.current_schema_id)),
            ("first-row-id", json!(next_row_id.map(|_| first_row_id))),
            ("added-rows", json!(next_row_id.map(|next| next - first_row_id))),
        ];
        self.last_sequence_number = sequence_number;
        self.next_row_id = next_row_id.unwrap_or(0);
        Ok(entries.into_iter().filter(|(_, value)| !value.is_null()).collect())
    }

    async fn write_manifest(
        &self,
        written_under: &Definition,
        spec_id: i32,
        content: ManifestContentType,
        snapshot_id: i64,
        entries: &[(EntryStatus, &ContentFile)],
    ) -> Result<ManifestFile> {
        let (spec, schema) = self.bind(written_under, spec_id)?;
        let writer = ManifestWriter {
            format_version: self.next.definition().format_version,
            snapshot_id,
            content,
            spec,
            schema,
        };
        writer.write(&self.base.files, self.new_file("", "-m0.avro"), entries).await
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

    /// Writes the edit's manifests, one for each partition spec and content, unless an earlier attempt has.
    async fn apply(self, edit: Arc<ManifestEdit>, snapshot_id: i64) -> Result<Written> {
        let format_version = self.next.definition().format_version;
        let earlier = || edit.written.lock().unwrap_or_else(PoisonError::into_inner);
        // When a snapshot off the main line expires, Java before 1.10 deletes what it added, even if main has that too.
        let (shared, own): (Vec<_>, Vec<_>) = edit.added.iter().partition(|file| self.added.contains(&file.file_path));
        let sequence_number = self.sequence_number();
        let file_sequence_number = Some(sequence_number);
        let existing =
            |file: &ContentFile| ContentFile { snapshot_id, sequence_number, file_sequence_number, ..file.clone() };
        let shared: Vec<_> = shared.into_iter().map(existing).collect();
        // A manifest names its schema by ID, and another writer may have taken or removed that since.
        let written_under =
            if self.has_schema_of(&edit.definition) { &edit.definition } else { self.next.definition() };
        let attempt = (snapshot_id, format_version, written_under.history.current_schema_id);
        if shared.is_empty()
            && let Some((schema, written)) = earlier().get(&attempt)
            && *schema == written_under.schema
        {
            return Ok(written.clone());
        }
        let mut old = match &edit.removed {
            Some((listed, _)) => Manifest::read_whole(&self.base, listed).await?.files,
            None => vec![],
        };
        let is_removed = |key| edit.removed.as_ref().is_some_and(|(_, keys)| keys.contains(&key));
        // Bounds would outlive a purge.
        for file in old.iter_mut().filter(|file| is_removed(file.key())) {
            file.stats = FileStats::default();
        }
        let kind = |file: &ContentFile| (file.spec_id, file.content == DataContentType::Data);
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for file in own {
            by_kind.entry(kind(file)).or_default().push((EntryStatus::Added, file));
        }
        // Other writers learn from the deleted entries that a file they work on is gone.
        for file in shared.iter().chain(&old) {
            let status = if is_removed(file.key()) { EntryStatus::Deleted } else { EntryStatus::Existing };
            // Java's expiry would delete the whole file of such an entry.
            if status != EntryStatus::Deleted || !edit.still_used.contains(&file.file_path) {
                by_kind.entry(kind(file)).or_default().push((status, file));
            }
        }
        let mut manifests = vec![];
        for ((spec_id, is_data), entries) in &by_kind {
            let content = if *is_data { ManifestContentType::Data } else { ManifestContentType::Deletes };
            manifests.push(self.write_manifest(written_under, *spec_id, content, snapshot_id, entries).await?);
        }
        let written = (manifests, Changes::of(&edit.added, old.iter().filter(|file| is_removed(file.key()))));
        if shared.is_empty() {
            earlier().insert(attempt, (written_under.schema.clone(), written.clone()));
        }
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

    fn new_file(&self, prefix: &str, ending: &str) -> String {
        let location = format!("{}/{prefix}{}{ending}", self.next.metadata_folder(), self.next.new_marked_uuid());
        self.uncommitted.add(&self.base.files, &location);
        location
    }
}
