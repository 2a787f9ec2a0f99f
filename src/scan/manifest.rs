//! The live files of a manifest, with the statistics of the columns that matter to the caller.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use bytes::Bytes;
use iceberg::spec::{DataContentType, DataFileFormat, ManifestFile};

use super::avro::{AvroFile, Decoded, Value};
use super::manifest_list::{encrypted, live_files};
use super::stored::Stored;
use crate::catalog::Table;
use crate::error::{Error, Result};
use crate::model::{Schema, from_deep_json};

const ADDED: i32 = 1;
const DELETED: i32 = 2;

/// What a manifest says of one column of one file.
#[derive(Clone, Debug, Default)]
pub(crate) struct ColumnStats {
    pub size: Option<u64>,
    /// With nulls and NaNs.
    pub values: Option<u64>,
    pub nulls: Option<u64>,
    pub nans: Option<u64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

impl ColumnStats {
    /// Writers disagree on whether a null parent counts as a null value, but not on this difference.
    pub(super) fn non_nulls(&self) -> Option<u64> {
        self.values?.checked_sub(self.nulls?)
    }
}

/// A data file or a delete file.
#[derive(Clone, Debug, Default)]
pub(crate) struct ContentFile {
    pub content: DataContentType,
    pub location: String,
    /// `None` if it is none that Iceberg specifies.
    pub format: Option<DataFileFormat>,
    pub is_encrypted: bool,
    /// The manifest is the one that first listed the file.
    pub is_added: bool,
    pub sequence_number: i64,
    pub spec_id: i32,
    pub partition: Vec<Stored>,
    pub rows: u64,
    pub size: u64,
    pub equality_ids: Vec<i32>,
    /// The one data file that these deletes are for.
    pub referenced_file: Option<String>,
    /// Where a deletion vector starts in its file, and its length.
    pub blob: (Option<u64>, Option<u64>),
    /// By ascending field ID.
    stats: Vec<(i32, ColumnStats)>,
}

impl ContentFile {
    pub fn stats(&self, id: i32) -> Option<&ColumnStats> {
        self.stats.binary_search_by_key(&id, |(id, _)| *id).ok().map(|index| &self.stats[index].1)
    }

    fn stats_mut(&mut self, id: i32) -> &mut ColumnStats {
        let index = self.stats.binary_search_by_key(&id, |(id, _)| *id).unwrap_or_else(|index| {
            self.stats.insert(index, (id, ColumnStats::default()));
            index
        });
        &mut self.stats[index].1
    }
}

/// A manifest that has been read.
pub(crate) struct Manifest {
    pub files: Vec<ContentFile>,
    schema_json: Option<Bytes>,
    schema_ids: OnceLock<Option<BTreeSet<i32>>>,
}

impl Manifest {
    /// Reads the manifest, and keeps the statistics of the fields in `wanted`.
    pub async fn read(table: &Table, listed: &ManifestFile, wanted: &BTreeSet<i32>) -> Result<Self> {
        if listed.key_metadata.is_some() {
            return Err(encrypted(table));
        }
        let location = &listed.manifest_path;
        let file = table.files.read(location).await?;
        Self::decode(&file, listed, wanted).map_err(|message| Error::Damaged { location: location.clone(), message })
    }

    /// Whether the table lacked this field when the manifest was written.
    pub(super) fn predates(&self, id: i32) -> bool {
        let parse = || {
            let schema = from_deep_json::<Schema>(self.schema_json.as_ref()?).ok()?;
            Some(schema.fields().map(|field| field.id).collect())
        };
        self.schema_ids.get_or_init(parse).as_ref().is_some_and(|ids| !ids.contains(&id))
    }

    fn decode(bytes: &Bytes, listed: &ManifestFile, wanted: &BTreeSet<i32>) -> Decoded<Self> {
        let avro = AvroFile::open(bytes)?;
        let entries = |avro: &AvroFile| {
            let mut files = vec![];
            avro.records(|entry| decode_entry(entry, listed, wanted).map(|file| files.extend(file))).map(|()| files)
        };
        // Nothing says which version of Java wrote it. The lengths can be checked, so that reading is tried first.
        let files = avro.as_from_java().and_then(|avro| entries(&avro).ok()).map_or_else(|| entries(&avro), Ok)?;
        // A file that was cut between two blocks is still valid Avro.
        if let Some(expected) = live_files(listed).filter(|expected| *expected > files.len() as u64) {
            return Err(format!("it lists {} files, but should list {expected}", files.len()));
        }
        let schema_json = avro.header.get(&b"schema"[..]).map(|json| bytes.slice_ref(json));
        Ok(Self { files, schema_json, schema_ids: OnceLock::new() })
    }
}

fn decode_entry(entry: Value, listed: &ManifestFile, wanted: &BTreeSet<i32>) -> Decoded<Option<ContentFile>> {
    let mut file = ContentFile { spec_id: listed.partition_spec_id, ..ContentFile::default() };
    let (mut status, mut sequence_number) = (None, None);
    entry.fields(|name, value| {
        match name {
            "status" => status = value.number()?,
            "sequence_number" => sequence_number = value.number()?,
            "data_file" => value.fields(|name, value| decode_field(&mut file, name, value, wanted))?,
            _ => value.skip()?,
        }
        Ok(())
    })?;
    if !matches!(status, Some(0..=DELETED)) || file.location.is_empty() {
        return Err("an entry has no valid status or no file_path".into());
    }
    file.is_added = status == Some(ADDED);
    file.sequence_number = sequence_number.unwrap_or(listed.sequence_number);
    Ok((status != Some(DELETED)).then_some(file))
}

fn decode_field(file: &mut ContentFile, name: &str, value: Value, wanted: &BTreeSet<i32>) -> Decoded<()> {
    match name {
        "content" => {
            let code = value.number::<i32>()?.unwrap_or(0);
            file.content = code.try_into().map_err(|_| format!("a file's content is {code}"))?;
        }
        "file_path" => file.location = value.text()?.unwrap_or_default().into(),
        "file_format" => file.format = value.text()?.and_then(|format| format.parse().ok()),
        "partition" => value.fields(|_, value| value.stored().map(|value| file.partition.push(value)))?,
        "record_count" => file.rows = value.number()?.ok_or("a file has no record_count")?,
        "file_size_in_bytes" => file.size = value.number()?.ok_or("a file has no file_size_in_bytes")?,
        "key_metadata" => file.is_encrypted = value.bytes()?.is_some_and(|key| !key.is_empty()),
        "equality_ids" => value.items(|id| id.number::<i32>().map(|id| file.equality_ids.extend(id)))?,
        "referenced_data_file" => file.referenced_file = value.text()?.map(str::to_owned),
        "content_offset" => file.blob.0 = value.number()?,
        "content_size_in_bytes" => file.blob.1 = value.number()?,
        "value_counts" => decode_stats(file, value, wanted, |stats, n| n.number().map(|n| stats.values = n))?,
        "null_value_counts" => decode_stats(file, value, wanted, |stats, n| n.number().map(|n| stats.nulls = n))?,
        "nan_value_counts" => decode_stats(file, value, wanted, |stats, n| n.number().map(|n| stats.nans = n))?,
        "lower_bounds" => decode_stats(file, value, wanted, |stats, at| bound(at).map(|at| stats.lower = at))?,
        "upper_bounds" => decode_stats(file, value, wanted, |stats, at| bound(at).map(|at| stats.upper = at))?,
        _ => value.skip()?,
    }
    Ok(())
}

fn bound(value: Value) -> Decoded<Option<Vec<u8>>> {
    Ok(value.bytes()?.map(Vec::from))
}

/// Reads one map from field ID to statistic.
fn decode_stats(
    file: &mut ContentFile,
    map: Value,
    wanted: &BTreeSet<i32>,
    set: impl Fn(&mut ColumnStats, Value) -> Decoded<()>,
) -> Decoded<()> {
    map.items(|pair| {
        let mut id = None;
        pair.fields(|name, value| match id {
            None if name == "key" => value.number().map(|key| id = key),
            Some(id) if wanted.contains(&id) => set(file.stats_mut(id), value),
            _ => value.skip(),
        })
    })
}
