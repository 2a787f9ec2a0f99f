//! Reading a snapshot's files without the code under test. Each function gives `None` if a file is missing.

use std::collections::BTreeMap;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use iceberg::spec::{
    DataContentType, FormatVersion, Manifest, ManifestFile, ManifestList, PartitionSpec, Snapshot, TableMetadata,
};
use itertools::Itertools;
use roaring::RoaringTreemap;

use crate::simulation::setup::FIELD_ID_OF_ID;
use crate::simulation::world::World;

/// The field IDs of format 3's row lineage.
pub const ROW_ID: i32 = 2147483540;
pub const LAST_UPDATED: i32 = 2147483539;

/// A row's cells by field ID, without the nulls. Every cell is a number.
pub type Record = BTreeMap<i32, i64>;

/// A live file, with what it inherits from its manifest.
#[derive(Clone)]
pub struct Entry {
    pub file: iceberg::spec::DataFile,
    pub manifest: String,
    pub spec: PartitionSpec,
    pub snapshot_id: i64,
    pub sequence_number: i64,
    pub file_sequence_number: i64,
    pub first_row_id: Option<i64>,
}

#[derive(Clone)]
pub struct DataFile {
    pub entry: Entry,
    /// Deleted ones too.
    pub records: Vec<Record>,
    pub deleted_positions: RoaringTreemap,
    deleted_keys: Vec<i32>,
}

impl DataFile {
    /// The rows that are not deleted, with their positions.
    pub fn live(&self) -> impl Iterator<Item = (u64, &Record)> {
        (0..).zip(&self.records).filter(|(position, record)| {
            !self.deleted_positions.contains(*position) && !self.deleted_keys.contains(&id_of(record))
        })
    }
}

pub fn id_of(record: &Record) -> i32 {
    record[&FIELD_ID_OF_ID] as i32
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

pub fn entries(world: &World, snapshot: &Snapshot) -> Option<Vec<Entry>> {
    let mut live = vec![];
    for listed in manifest_list(world, snapshot)? {
        let (entries, header) = manifest(world, &listed)?.into_parts();
        let mut next_row_id = listed.first_row_id.map(|id| id as i64);
        for entry in entries.iter().filter(|entry| entry.is_alive()) {
            let first_row_id = entry.data_file().first_row_id().or_else(|| {
                let first = next_row_id?;
                next_row_id = Some(first + entry.record_count() as i64);
                Some(first)
            });
            live.push(Entry {
                file: entry.data_file().clone(),
                manifest: listed.manifest_path.clone(),
                spec: header.partition_spec.clone(),
                snapshot_id: entry.snapshot_id().unwrap_or(listed.added_snapshot_id),
                sequence_number: entry.sequence_number().unwrap_or(listed.sequence_number),
                file_sequence_number: entry.file_sequence_number.unwrap_or(listed.sequence_number),
                first_row_id,
            });
        }
    }
    Some(live)
}

/// The data files among `entries`, with the deletes that the specification applies to each.
pub fn data_files(world: &World, entries: &[Entry]) -> Option<Vec<DataFile>> {
    let is_data = |entry: &&Entry| entry.file.content_type() == DataContentType::Data;
    let (data, deletes): (Vec<_>, Vec<_>) = entries.iter().partition(is_data);
    let mut files = vec![];
    for entry in data {
        let mut records = records(&batches(world, entry)?);
        for (position, record) in (0..).zip(&mut records) {
            if let Some(first) = entry.first_row_id {
                record.entry(ROW_ID).or_insert(first + position);
                record.entry(LAST_UPDATED).or_insert(entry.sequence_number);
            }
        }
        let mut file =
            DataFile { entry: entry.clone(), records, deleted_positions: RoaringTreemap::new(), deleted_keys: vec![] };
        for delete in &deletes {
            apply(world, delete, &mut file)?;
        }
        files.push(file);
    }
    Some(files)
}

fn apply(world: &World, delete: &Entry, data: &mut DataFile) -> Option<()> {
    let location = data.entry.file.file_path();
    let is_beside =
        delete.spec.spec_id() == data.entry.spec.spec_id() && delete.file.partition() == data.entry.file.partition();
    if delete.file.content_type() == DataContentType::EqualityDeletes {
        if delete.sequence_number > data.entry.sequence_number && (is_beside || delete.spec.is_unpartitioned()) {
            data.deleted_keys.extend(records(&batches(world, delete)?).iter().map(id_of));
        }
    } else if let Some(offset) = delete.file.content_offset() {
        if delete.file.referenced_data_file().as_deref() == Some(location) {
            let vector = &world.read(delete.file.file_path())?[offset as usize + 8..];
            data.deleted_positions |= RoaringTreemap::deserialize_from(vector).unwrap();
        }
    } else if is_beside && delete.sequence_number >= data.entry.sequence_number {
        for batch in batches(world, delete)? {
            let pairs = batch["file_path"].as_string::<i32>().iter().zip(batch["pos"].as_primitive::<Int64Type>());
            data.deleted_positions
                .extend(pairs.filter(|(path, _)| *path == Some(location)).map(|(_, at)| at.unwrap() as u64));
        }
    }
    Some(())
}

fn batches(world: &World, entry: &Entry) -> Option<Vec<RecordBatch>> {
    let reader = ParquetRecordBatchReader::try_new(world.read(entry.file.file_path())?.clone(), 1024);
    Some(reader.unwrap().map(Result::unwrap).collect())
}

fn records(batches: &[RecordBatch]) -> Vec<Record> {
    let of_batch = |batch: &RecordBatch| {
        let mut records = vec![Record::new(); batch.num_rows()];
        for (field, values) in batch.schema().fields().iter().zip(batch.columns()) {
            let id: i32 = field.metadata()[PARQUET_FIELD_ID_META_KEY].parse().unwrap();
            for (record, value) in
                records.iter_mut().zip(cast(values, &DataType::Int64).unwrap().as_primitive::<Int64Type>())
            {
                record.extend(value.map(|value| (id, value)));
            }
        }
        records
    };
    batches.iter().flat_map(of_batch).collect()
}

/// The `id` of each row that is not deleted, sorted.
pub fn live_row_ids(world: &World, snapshot: &Snapshot) -> Option<Vec<i32>> {
    let files = data_files(world, &entries(world, snapshot)?)?;
    Some(files.iter().flat_map(DataFile::live).map(|(_, record)| id_of(record)).sorted().collect())
}
