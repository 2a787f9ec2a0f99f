//! Reading a snapshot's files without the code under test. Each function gives `None` if a file is missing.

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{FieldRef, Int32Type};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use iceberg::spec::{
    FormatVersion, Manifest, ManifestContentType, ManifestFile, ManifestList, PartitionKey, Snapshot, TableMetadata,
};
use itertools::Itertools;

use crate::simulation::setup::DELETED_ROW;
use crate::simulation::world::World;

pub struct DataFile {
    pub location: String,
    pub partition: PartitionKey,
    /// Deleted ones too.
    pub rows: RecordBatch,
}

pub fn manifest_list(world: &World, snapshot: &Snapshot) -> Option<Vec<ManifestFile>> {
    let bytes = world.read(snapshot.manifest_list())?;
    // The list may be older than the table's format.
    let header = apache_avro::Reader::new(&bytes[..]).unwrap();
    let version: FormatVersion = serde_json::from_slice(&header.user_metadata()["format-version"]).unwrap();
    Some(ManifestList::parse_with_version(bytes, version).unwrap().consume_entries().into_iter().collect())
}

pub fn manifest(world: &World, listed: &ManifestFile) -> Option<Manifest> {
    Some(Manifest::parse_avro(world.read(&listed.manifest_path)?).unwrap())
}

/// Whether the table has the spec that the manifest was written for, under the ID that its list and header state.
pub fn has_spec_of(table: &TableMetadata, listed: &ManifestFile, manifest: &Manifest) -> bool {
    let written_for = manifest.metadata().partition_spec();
    table.partition_spec_by_id(listed.partition_spec_id).is_some_and(|named| **named == *written_for)
}

pub fn data_files(world: &World, snapshot: &Snapshot) -> Option<Vec<DataFile>> {
    let mut files = vec![];
    for listed in manifest_list(world, snapshot)?.iter().filter(|listed| listed.content == ManifestContentType::Data) {
        let (entries, header) = manifest(world, listed)?.into_parts();
        for entry in entries.iter().filter(|entry| entry.is_alive()) {
            let mut batches = ParquetRecordBatchReader::try_new(world.read(entry.file_path())?.clone(), 1024).unwrap();
            let values = entry.data_file().partition().clone();
            files.push(DataFile {
                location: entry.file_path().into(),
                partition: PartitionKey::new(header.partition_spec.clone(), header.schema.clone(), values),
                rows: batches.next().unwrap().unwrap(),
            });
        }
    }
    Some(files)
}

/// The `id` of each row that is not deleted, sorted.
pub fn live_row_ids(world: &World, snapshot: &Snapshot) -> Option<Vec<i32>> {
    let is_of_deletes = |listed: &ManifestFile| {
        listed.content == ManifestContentType::Deletes && (listed.has_added_files() || listed.has_existing_files())
    };
    let has_deletes = manifest_list(world, snapshot)?.iter().any(is_of_deletes);
    let files = data_files(world, snapshot)?;
    let ids = files.iter().flat_map(|file| row_ids(&file.rows));
    Some(ids.filter(|id| !has_deletes || *id != DELETED_ROW).sorted().collect())
}

pub fn row_ids(rows: &RecordBatch) -> impl Iterator<Item = i32> {
    rows["id"].as_primitive::<Int32Type>().values().iter().copied()
}

pub fn column(rows: &RecordBatch, field_id: i32) -> Option<&ArrayRef> {
    let has_id = |field: &FieldRef| field.metadata().get(PARQUET_FIELD_ID_META_KEY) == Some(&field_id.to_string());
    Some(rows.column(rows.schema().fields().iter().position(has_id)?))
}
