//! Committing the files of an `INSERT`, on top of whatever was committed while it ran.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use iceberg::spec::{ManifestContentType, ManifestFile, ManifestListWriter, UNASSIGNED_SEQUENCE_NUMBER};
use itertools::Itertools;
use serde_json::{Value, json};
use uuid::Uuid;

use super::manifest::Addition;
use crate::catalog::{Backend, Gate, Retries, Table};
use crate::error::{Error, Result};
use crate::metadata::{Commit, Document, Snapshot};
use crate::model::Column;
use crate::scan::{Manifest, manifests};

/// Commits `addition`, which was written for `first`. `with_nulls` are the fields that it has a NULL in.
pub(super) async fn append(
    backend: &dyn Backend,
    first: &Table,
    addition: &Addition<'_>,
    with_nulls: &HashSet<i32>,
    gate: &Gate,
) -> Result<()> {
    let mut retries = Retries::start();
    loop {
        // The rows took time to write, so even the first attempt starts from the table as it is now.
        let table = backend.load(&first.name).await?;
        let table = table.filter(|table| first.document.uuid().is_none_or(|uuid| Some(uuid) == table.document.uuid()));
        let table = table.ok_or_else(|| lost_race(first, "it was dropped or replaced"))?;
        check_still_fits(first, &table.document, with_nulls)?;
        gate.pass()?;
        match attempt(backend, &table, addition).await {
            Err(Error::Conflict(_)) => gate.reset()?,
            outcome => return outcome,
        }
        if !retries.wait(&table.document).await {
            return Err(lost_race(first, "other writers kept committing first (see commit.retry.num-retries)"));
        }
    }
}

fn lost_race(table: &Table, why: &str) -> Error {
    Error::Conflict(format!("Cannot insert into {}: while the INSERT ran, {why}. No row was added.", table.name))
}

/// Files stay valid under most changes to a table. This fails on the others.
fn check_still_fits(first: &Table, now: &Document, with_nulls: &HashSet<i32>) -> Result<()> {
    let (before, now) = (first.document.definition(), now.definition());
    let written: HashSet<i32> = before.schema.fields().map(|field| field.id).collect();
    let reads_null = |field: &&Column| match written.contains(&field.id) {
        true => with_nulls.contains(&field.id),
        false => field.initial_default.is_none(),
    };
    let present = now.schema.fields().filter(|field| written.contains(&field.id) || field.initial_default.is_some());
    let fields = now.schema.columns.iter().chain(present.flat_map(|parent| parent.ty.children()));
    if let Some(path) =
        fields.filter(|field| field.required).find(reads_null).and_then(|field| now.schema.path(field.id))
    {
        return Err(lost_race(first, &format!("{path} became NOT NULL, and a row has no value for it")));
    }
    if !now
        .history
        .specs
        .iter()
        .any(|spec| spec.id == before.history.current_spec_id && spec.fields == before.partitioning)
    {
        return Err(lost_race(first, "its partition spec was removed"));
    }
    // Several engines cannot read a table that has files under such a spec.
    match before.live_partitioning().find(|field| now.schema.field(field.source_id).is_none()) {
        Some(field) => Err(lost_race(first, &format!("the source of its partition field {} was dropped", field.name))),
        None => Ok(()),
    }
}

async fn attempt(backend: &dyn Backend, table: &Table, addition: &Addition<'_>) -> Result<()> {
    let document = &table.document;
    let folder = match document.definition().properties.get("write.metadata.path") {
        Some(folder) => folder.trim_end_matches('/').into(),
        None => format!("{}/metadata", document.location()),
    };
    let (id, unique) = (rand::random_range(1..=i64::MAX), Uuid::new_v4());
    let draft = Draft {
        table,
        addition,
        id,
        manifest: format!("{folder}/{unique}-m0.avro"),
        list: format!("{folder}/snap-{id}-1-{unique}.avro"),
    };
    let outcome = async { backend.commit(table, &Commit::append(document, draft.write().await?)?).await }.await;
    if outcome.as_ref().is_err_and(did_not_land) {
        discard(table, [draft.manifest, draft.list]).await;
    }
    outcome
}

pub(super) fn did_not_land(error: &Error) -> bool {
    !matches!(error, Error::UnknownOutcome(_))
}

/// Removes files that no commit refers to. One that stays does no harm, so a failure is not reported.
pub(super) async fn discard(table: &Table, locations: impl IntoIterator<Item = String>) {
    for location in locations {
        let _ = table.files.delete(&location).await;
    }
}

/// A snapshot that is yet to be committed.
struct Draft<'a> {
    table: &'a Table,
    addition: &'a Addition<'a>,
    id: i64,
    manifest: String,
    list: String,
}

impl Draft<'_> {
    /// Writes the manifest and the manifest list, and returns the snapshot's JSON.
    async fn write(&self) -> Result<Value> {
        let Self { table, id, .. } = *self;
        let (document, parent) = (&table.document, table.document.current_snapshot()?);
        let format_version = document.definition().format_version;
        let sequence_number = document.get::<i64>("last-sequence-number")?.unwrap_or(0).saturating_add(1);
        let first_row_id = document.get::<u64>("next-row-id")?.unwrap_or(0);
        let parent_id = parent.as_ref().map(|parent| parent.snapshot_id);

        let (added, carried) = futures::try_join!(self.write_manifest(), self.carried_over(parent.as_ref()))?;
        let output = table.files.file_io().new_output(&self.list)?.writer().await?;
        let mut list = match format_version {
            1 => ManifestListWriter::v1(output, id, parent_id),
            2 => ManifestListWriter::v2(output, id, parent_id, sequence_number),
            _ => ManifestListWriter::v3(output, id, parent_id, sequence_number, Some(first_row_id)),
        };
        list.add_manifests([added].into_iter().chain(carried))?;
        let next_row_id = list.next_row_id();
        list.close().await?;

        let time = chrono::Utc::now().timestamp_millis().max(document.get("last-updated-ms")?.unwrap_or(0));
        let entries = [
            ("sequence-number", json!((format_version > 1).then_some(sequence_number))),
            ("snapshot-id", json!(id)),
            ("parent-snapshot-id", json!(parent_id)),
            ("timestamp-ms", json!(time)),
            ("summary", json!(self.summary(parent.as_ref()))),
            ("manifest-list", json!(self.list)),
            ("schema-id", json!(document.definition().history.current_schema_id)),
            ("first-row-id", json!(next_row_id.map(|_| first_row_id))),
            ("added-rows", json!(next_row_id.map(|next| next - first_row_id))),
        ];
        Ok(entries.into_iter().filter(|(_, value)| !value.is_null()).collect())
    }

    async fn write_manifest(&self) -> Result<ManifestFile> {
        let Addition { files, definition, .. } = self.addition;
        let bytes = self.addition.encode(self.table.document.definition().format_version, self.id);
        let manifest_length = bytes.len() as i64;
        self.table.files.write(&self.manifest, bytes.into()).await?;
        Ok(ManifestFile {
            manifest_path: self.manifest.clone(),
            manifest_length,
            partition_spec_id: definition.history.current_spec_id,
            content: ManifestContentType::Data,
            sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
            min_sequence_number: UNASSIGNED_SEQUENCE_NUMBER,
            added_snapshot_id: self.id,
            added_files_count: Some(files.len() as u32),
            existing_files_count: Some(0),
            deleted_files_count: Some(0),
            added_rows_count: Some(files.iter().map(|file| file.rows).sum()),
            existing_rows_count: Some(0),
            deleted_rows_count: Some(0),
            partitions: self.addition.summaries(),
            key_metadata: None,
            first_row_id: None,
        })
    }

    /// The parent's manifests, with the counts that format 1 may lack and later formats require.
    async fn carried_over(&self, parent: Option<&Snapshot>) -> Result<Vec<ManifestFile>> {
        let Some(parent) = parent else { return Ok(vec![]) };
        let mut carried = manifests(self.table, parent).await?;
        for listed in &mut carried {
            if listed.added_files_count.is_none() || listed.added_rows_count.is_none() {
                let manifest = Manifest::read(self.table, listed, &BTreeSet::new()).await?;
                let (added, existing): (Vec<_>, Vec<_>) = manifest.files.iter().partition(|file| file.is_added);
                listed.added_files_count = Some(added.len() as u32);
                listed.added_rows_count = Some(added.iter().map(|file| file.rows).sum());
                listed.existing_files_count = Some(existing.len() as u32);
                listed.existing_rows_count = Some(existing.iter().map(|file| file.rows).sum());
                listed.deleted_files_count.get_or_insert(0);
                listed.deleted_rows_count.get_or_insert(0);
            }
        }
        Ok(carried)
    }

    fn summary(&self, parent: Option<&Snapshot>) -> BTreeMap<String, String> {
        let files = self.addition.files;
        let added = [
            ("data-files", files.len() as u64),
            ("records", files.iter().map(|file| file.rows).sum()),
            ("files-size", files.iter().map(|file| file.size).sum()),
        ];
        let mut summary = BTreeMap::from([
            ("operation".to_owned(), "append".to_owned()),
            ("changed-partition-count".into(), files.iter().map(|file| &file.partition).unique().count().to_string()),
            ("engine-name".into(), env!("CARGO_PKG_NAME").into()),
            ("engine-version".into(), env!("CARGO_PKG_VERSION").into()),
        ]);
        summary.extend(added.map(|(what, count)| (format!("added-{what}"), count.to_string())));
        // A total that the parent lacks is unknown, and stays so.
        for (what, count) in
            added.into_iter().chain([("delete-files", 0), ("position-deletes", 0), ("equality-deletes", 0)])
        {
            let key = format!("total-{what}");
            let before = parent.map_or(Some(0), |parent| parent.summary[&key].as_str()?.parse::<u64>().ok());
            summary.extend(before.map(|before| (key, before.saturating_add(count).to_string())));
        }
        summary
    }
}
