//! The live files of a manifest, with the statistics of the columns that matter to the caller.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use bytes::Bytes;
use iceberg::spec::ManifestFile;
use itertools::{Either, Itertools};

use super::avro::{AvroFile, Decoded, Value};
use super::content_file::ContentFile;
use super::file_stats::ColumnStats;
use super::manifest_list::{encrypted, live_files};
use crate::error::{Error, Result};
use crate::evolve::model::{Schema, from_deep_json};
use crate::table::catalog::Table;

const ADDED: i32 = 1;
const DELETED: i32 = 2;

/// The fields whose statistics are kept. `None` keeps everything.
type Wanted<'a> = Option<&'a BTreeSet<i32>>;

/// The statistics of a file that is being decoded, by ascending field ID.
type Stats = Vec<(i32, ColumnStats<Vec<u8>>)>;

/// A manifest that has been read.
pub(crate) struct Manifest {
    /// The live files.
    pub files: Vec<ContentFile>,
    /// The files that the manifest's snapshot removed.
    pub deleted: Vec<ContentFile>,
    schema_json: Option<Bytes>,
    schema_ids: OnceLock<Option<BTreeSet<i32>>>,
}

impl Manifest {
    /// Reads the manifest, and keeps the statistics of the fields in `wanted`.
    pub async fn read(table: &Table, listed: &ManifestFile, wanted: &BTreeSet<i32>) -> Result<Self> {
        Self::fetch(table, listed, Some(wanted)).await
    }

    /// Reads all that the manifest says of its live files, so that they can be listed in another.
    pub async fn read_whole(table: &Table, listed: &ManifestFile) -> Result<Self> {
        Self::fetch(table, listed, None).await
    }

    async fn fetch(table: &Table, listed: &ManifestFile, wanted: Wanted<'_>) -> Result<Self> {
        if listed.key_metadata.is_some() {
            return Err(encrypted(table));
        }
        let location = &listed.manifest_path;
        let file = table.files.read(location).await?;
        Self::decode(&file, listed, wanted).map_err(|message| Error::Damaged { location: location.clone(), message })
    }

    /// Whether the table lacked this field when the manifest was written.
    pub fn predates(&self, id: i32) -> bool {
        let parse = || {
            let schema = from_deep_json::<Schema>(self.schema_json.as_ref()?).ok()?;
            Some(schema.fields().map(|field| field.id).collect())
        };
        self.schema_ids.get_or_init(parse).as_ref().is_some_and(|ids| !ids.contains(&id))
    }

    fn decode(bytes: &Bytes, listed: &ManifestFile, wanted: Wanted) -> Decoded<Self> {
        let avro = AvroFile::open(bytes)?;
        let entries = |avro: &AvroFile| {
            let mut entries = vec![];
            avro.records(|entry| decode_entry(entry, listed, wanted).map(|entry| entries.push(entry))).map(|()| entries)
        };
        // Nothing says which version of Java wrote it. The lengths can be checked, so that reading is tried first.
        let entries = avro.as_from_java().and_then(|avro| entries(&avro).ok()).map_or_else(|| entries(&avro), Ok)?;
        let (mut files, deleted): (Vec<_>, Vec<_>) = entries.into_iter().partition_map(|entry| entry);
        // A file that was cut between two blocks is still valid Avro.
        if let Some(expected) = live_files(listed).filter(|expected| *expected > files.len() as u64) {
            return Err(format!("it lists {} files, but should list {expected}", files.len()));
        }
        inherit_row_ids(&mut files, listed);
        let schema_json = avro.header.get(&b"schema"[..]).map(|json| bytes.slice_ref(json));
        Ok(Self { files, deleted, schema_json, schema_ids: OnceLock::new() })
    }
}

/// Fills in the first row IDs. Files without a first row ID take theirs, in order, from the manifest's. If that has
/// none, no file does.
fn inherit_row_ids(files: &mut [ContentFile], listed: &ManifestFile) {
    let mut next = listed.first_row_id.map(|first| first as i64);
    for file in files {
        if next.is_none() || file.first_row_id.is_none() {
            file.first_row_id = next;
            next = next.map(|next| next.saturating_add_unsigned(file.record_count));
        }
    }
}

/// Gives a live file on the left, and a deleted one on the right.
fn decode_entry(entry: Value, listed: &ManifestFile, wanted: Wanted) -> Decoded<Either<ContentFile, ContentFile>> {
    let mut file = ContentFile { spec_id: listed.partition_spec_id, ..ContentFile::default() };
    let mut stats = Stats::new();
    let mut status = None;
    let mut snapshot_id = None;
    let mut sequence_number = None;
    entry.fields(|name, value| {
        match name {
            "status" => status = value.number()?,
            "sequence_number" => sequence_number = value.number()?,
            "snapshot_id" => snapshot_id = value.number()?,
            "file_sequence_number" => file.file_sequence_number = value.number()?,
            "data_file" => value.fields(|name, value| decode_field(&mut file, &mut stats, name, value, wanted))?,
            _ => value.skip()?,
        }
        Ok(())
    })?;
    if !matches!(status, Some(0..=DELETED)) || file.file_path.is_empty() {
        return Err("an entry has no valid status or no file_path".into());
    }
    file.stats = stats.into_iter().collect();
    file.partition.shrink_to_fit();
    file.is_added = status == Some(ADDED);
    file.sequence_number = sequence_number.unwrap_or(listed.sequence_number);
    file.snapshot_id = snapshot_id.unwrap_or(listed.added_snapshot_id);
    if file.is_added || listed.sequence_number == 0 {
        file.file_sequence_number.get_or_insert(listed.sequence_number);
    }
    Ok(if status == Some(DELETED) { Either::Right(file) } else { Either::Left(file) })
}

fn decode_field(file: &mut ContentFile, all: &mut Stats, name: &str, value: Value, wanted: Wanted) -> Decoded<()> {
    match name {
        "content" => {
            let code = value.number::<i32>()?.unwrap_or(0);
            file.content = code.try_into().map_err(|_| format!("a file's content is {code}"))?;
        }
        "file_path" => file.file_path = value.text()?.unwrap_or_default().into(),
        "file_format" => file.file_format = value.text()?.and_then(|format| format.parse().ok()),
        "partition" => value.fields(|_, value| value.literal().map(|value| file.partition.push(value)))?,
        "record_count" => file.record_count = value.number()?.ok_or("a file has no record_count")?,
        "file_size_in_bytes" => file.file_size_in_bytes = value.number()?.ok_or("a file has no file_size_in_bytes")?,
        "key_metadata" => file.is_encrypted = value.bytes()?.is_some_and(|key| !key.is_empty()),
        "equality_ids" => value.items(|id| id.number::<i32>().map(|id| file.equality_ids.extend(id)))?,
        "referenced_data_file" => file.referenced_data_file = value.text()?.map(str::to_owned),
        "content_offset" => file.content_offset = value.number()?,
        "content_size_in_bytes" => file.content_size_in_bytes = value.number()?,
        "first_row_id" => file.first_row_id = value.number()?,
        "sort_order_id" => file.sort_order_id = value.number()?,
        "split_offsets" if wanted.is_none() => {
            value.items(|offset| offset.number::<i64>().map(|offset| file.split_offsets.extend(offset)))?
        }
        "column_sizes" if wanted.is_none() => {
            decode_stats(all, value, wanted, |stats, n| n.number().map(|n| stats.size = n))?
        }
        "value_counts" => decode_stats(all, value, wanted, |stats, n| n.number().map(|n| stats.values = n))?,
        "null_value_counts" => decode_stats(all, value, wanted, |stats, n| n.number().map(|n| stats.nulls = n))?,
        "nan_value_counts" => decode_stats(all, value, wanted, |stats, n| n.number().map(|n| stats.nans = n))?,
        "lower_bounds" => decode_stats(all, value, wanted, |stats, at| bound(at).map(|at| stats.lower = at))?,
        "upper_bounds" => decode_stats(all, value, wanted, |stats, at| bound(at).map(|at| stats.upper = at))?,
        _ => value.skip()?,
    }
    Ok(())
}

fn bound(value: Value) -> Decoded<Option<Vec<u8>>> {
    Ok(value.bytes()?.map(Vec::from))
}

/// Reads one map from field ID to statistic.
fn decode_stats(
    all: &mut Stats,
    map: Value,
    wanted: Wanted,
    set: impl Fn(&mut ColumnStats<Vec<u8>>, Value) -> Decoded<()>,
) -> Decoded<()> {
    map.items(|pair| {
        let mut id = None;
        pair.fields(|name, value| match id {
            None if name == "key" => value.number().map(|key| id = key),
            Some(id) if wanted.is_none_or(|wanted| wanted.contains(&id)) => set(of_field(all, id), value),
            _ => value.skip(),
        })
    })
}

fn of_field(all: &mut Stats, id: i32) -> &mut ColumnStats<Vec<u8>> {
    let index = all.binary_search_by_key(&id, |(id, _)| *id).unwrap_or_else(|index| {
        all.insert(index, (id, ColumnStats::default()));
        index
    });
    &mut all[index].1
}
