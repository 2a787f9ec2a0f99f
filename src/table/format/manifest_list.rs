//! The manifests of a snapshot.

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{ByteBuf, FieldSummary, ManifestContentType, ManifestFile};

use super::avro::{AvroFile, Decoded, Value};
use super::literal::Literal;
use super::manifest::Manifest;
use crate::error::{Error, Result};
use crate::evolve::model::ENCRYPTION_KEY;
use crate::table::catalog::Table;
use crate::table::metadata::Snapshot;

/// The number of small files that are fetched at a time. Object stores reward many more than there are cores.
pub(crate) const CONCURRENT_READS: usize = 16;

/// The property that is set to `false` on a table whose snapshots have wrong totals.
const CHECK_TOTALS: &str = "evolve.check-totals";

/// Fails if the table's files are encrypted.
pub(crate) fn refuse_encrypted(table: &Table) -> Result<()> {
    if table.metadata.definition().properties.contains_key(ENCRYPTION_KEY) { Err(encrypted(table)) } else { Ok(()) }
}

pub(crate) fn encrypted(table: &Table) -> Error {
    Error::Unsupported(format!(
        "{} is encrypted. Its schema can be changed, but its data is out of reach. Use Spark for that.",
        table.name
    ))
}

/// The manifests that `snapshot` lists, newest first as most writers order them.
pub(crate) async fn manifests(table: &Table, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
    refuse_encrypted(table)?;
    if snapshot.key_id.is_some() {
        return Err(encrypted(table));
    }
    match (&snapshot.manifest_list, &snapshot.manifests) {
        (Some(location), _) => {
            let file = table.files.read(location).await.map_err(|error| match error {
                Error::NotFound(what) => Error::NotFound(format!(
                    "{what} If the table was copied or moved, redirect its stored locations: --rebase {}",
                    table.rebase().unwrap_or_else(|| "OLD=NEW".into())
                )),
                error => error,
            })?;
            let listed = decode_list(&file).and_then(|listed| check_whole(table, snapshot, &listed).map(|()| listed));
            listed.map_err(|message| Error::Damaged { location: location.clone(), message })
        }
        (None, Some(locations)) => {
            let described =
                locations.clone().into_iter().map(|location| describe(table, snapshot.snapshot_id, location));
            stream::iter(described).buffered(CONCURRENT_READS).try_collect().await
        }
        (None, None) => Err(Error::Damaged {
            location: table.metadata_location.clone(),
            message: format!("snapshot {} has no \"manifest-list\"", snapshot.snapshot_id),
        }),
    }
}

/// The number of live files in a manifest, if its list says.
pub(crate) fn live_files(manifest: &ManifestFile) -> Option<u64> {
    Some(u64::from(manifest.added_files_count?) + u64::from(manifest.existing_files_count?))
}

/// An Avro file that no snapshot names.
pub(crate) enum Unlisted {
    List(Vec<ManifestFile>),
    Manifest(Manifest),
}

pub(crate) async fn read_unlisted(table: &Table, location: &str) -> Result<Unlisted> {
    if let Ok(listed) = decode_list(&table.files.read(location).await?) {
        return Ok(Unlisted::List(listed));
    }
    Manifest::read_whole(table, &describe(table, 0, location.into()).await?).await.map(Unlisted::Manifest)
}

/// The manifest list entry for a manifest that an early snapshot names directly.
async fn describe(table: &Table, added_snapshot_id: i64, location: String) -> Result<ManifestFile> {
    let file = table.files.read(&location).await?;
    let avro = AvroFile::open(&file).map_err(|message| Error::Damaged { location: location.clone(), message })?;
    let spec_id = avro.header.get(&b"partition-spec-id"[..]).and_then(|id| str::from_utf8(id).ok()?.parse().ok());
    Ok(ManifestFile {
        manifest_path: location,
        manifest_length: file.len() as i64,
        partition_spec_id: spec_id.unwrap_or(0),
        added_snapshot_id,
        ..blank()
    })
}

fn decode_list(file: &[u8]) -> Decoded<Vec<ManifestFile>> {
    let mut manifests = vec![];
    AvroFile::open(file)?.records(|record| {
        let mut manifest = blank();
        record.fields(|name, value| decode_field(&mut manifest, name, value))?;
        if manifest.manifest_path.is_empty() {
            return Err("an entry has no manifest_path".into());
        }
        manifests.push(manifest);
        Ok(())
    })?;
    Ok(manifests)
}

/// Refuses a manifest list that lacks files. A list that was cut between two blocks is still valid Avro. Only the
/// snapshot's summary gives it away.
fn check_whole(table: &Table, snapshot: &Snapshot, listed: &[ManifestFile]) -> Decoded<()> {
    if listed.is_empty() && snapshot.count("added-data-files") > 0 {
        return Err("it is empty, but its snapshot added files".into());
    }
    // As one sum, because DuckDB has counted delete files as data files.
    let total = snapshot.count("total-data-files").saturating_add(snapshot.count("total-delete-files"));
    match listed.iter().map(live_files).sum::<Option<u64>>() {
        Some(files) if files < total && table.metadata.property(CHECK_TOTALS) != Some(false) => Err(format!(
            "it lists {files} of the {total} files that its snapshot's summary counts. \
             If it is whole and the summary is wrong, set the table property '{CHECK_TOTALS}' to 'false'."
        )),
        _ => Ok(()),
    }
}

fn decode_field(manifest: &mut ManifestFile, name: &str, value: Value) -> Decoded<()> {
    match name {
        "manifest_path" => manifest.manifest_path = value.text()?.unwrap_or_default().into(),
        "manifest_length" => manifest.manifest_length = value.number()?.unwrap_or(0),
        "partition_spec_id" => manifest.partition_spec_id = value.number()?.unwrap_or(0),
        "content" => {
            let code = value.number::<i32>()?.unwrap_or(0);
            manifest.content = code.try_into().map_err(|_| format!("a manifest's content is {code}"))?;
        }
        "sequence_number" => manifest.sequence_number = value.number()?.unwrap_or(0),
        "min_sequence_number" => manifest.min_sequence_number = value.number()?.unwrap_or(0),
        "added_snapshot_id" => manifest.added_snapshot_id = value.number()?.unwrap_or(0),
        "added_files_count" | "added_data_files_count" => manifest.added_files_count = value.number()?,
        "existing_files_count" | "existing_data_files_count" => manifest.existing_files_count = value.number()?,
        "deleted_files_count" | "deleted_data_files_count" => manifest.deleted_files_count = value.number()?,
        "added_rows_count" => manifest.added_rows_count = value.number()?,
        "existing_rows_count" => manifest.existing_rows_count = value.number()?,
        "deleted_rows_count" => manifest.deleted_rows_count = value.number()?,
        "key_metadata" => manifest.key_metadata = value.bytes()?.map(Vec::from),
        "first_row_id" => manifest.first_row_id = value.number()?,
        "partitions" if !value.is_null() => {
            let summaries = manifest.partitions.insert(vec![]);
            value.items(|item| decode_summary(item).map(|summary| summaries.push(summary)))?;
        }
        _ => value.skip()?,
    }
    Ok(())
}

fn decode_summary(record: Value) -> Decoded<FieldSummary> {
    let mut summary = FieldSummary { contains_null: true, ..FieldSummary::default() };
    record.fields(|name, value| {
        match (name, value.literal()?) {
            ("contains_null", Literal::Boolean(any)) => summary.contains_null = any,
            ("contains_nan", Literal::Boolean(any)) => summary.contains_nan = Some(any),
            ("lower_bound", Literal::Bytes(bound)) => summary.lower_bound = Some(ByteBuf::from(bound)),
            ("upper_bound", Literal::Bytes(bound)) => summary.upper_bound = Some(ByteBuf::from(bound)),
            _ => {}
        }
        Ok(())
    })?;
    Ok(summary)
}

fn blank() -> ManifestFile {
    ManifestFile {
        manifest_path: String::new(),
        manifest_length: 0,
        partition_spec_id: 0,
        content: ManifestContentType::Data,
        sequence_number: 0,
        min_sequence_number: 0,
        added_snapshot_id: 0,
        added_files_count: None,
        existing_files_count: None,
        deleted_files_count: None,
        added_rows_count: None,
        existing_rows_count: None,
        deleted_rows_count: None,
        partitions: None,
        key_metadata: None,
        first_row_id: None,
    }
}
