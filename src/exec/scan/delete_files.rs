//! Reading position deletes, deletion vectors and equality deletes.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::error::DataFusionError;
use foldhash::fast::RandomState;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use iceberg::spec::DataFileFormat;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::integer_keys::IntegerKeys;
use super::reader::TableReader;
use super::rows::read_whole;
use crate::error::{Error, Result};
use crate::evolve::model::Column;
use crate::exec::values::longs;
use crate::table::format::{CONCURRENT_READS, ContentFile, FieldPath, decode_vector, position_delete_columns};

/// Deleted positions, by the location of their data file.
type Positions = HashMap<String, RoaringTreemap>;

type Cache<K, V> = Mutex<HashMap<K, Arc<OnceCell<Arc<V>>>>>;

/// The contents of the delete files that serve many data files, each read once.
#[derive(Debug, Default)]
pub(super) struct DeleteCache {
    positions: Cache<String, Positions>,
    keys: Cache<u64, DeletedKeys>,
}

async fn cached<K: Eq + Hash, V>(cache: &Cache<K, V>, key: K, read: impl Future<Output = Result<V>>) -> Result<Arc<V>> {
    let cell = cache.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
    cell.get_or_try_init(|| read.map_ok(Arc::new)).await.cloned()
}

/// The positions in a delete file that serves many data files, read once.
pub(super) async fn shared_positions(reader: &TableReader, file: &ContentFile) -> Result<Arc<Positions>> {
    cached(&reader.deletes.positions, file.file_path.clone(), read_positions(reader, file)).await
}

/// Reads a position delete file or a deletion vector.
pub(super) async fn read_positions(reader: &TableReader, file: &ContentFile) -> Result<Positions> {
    if file.file_format == Some(DataFileFormat::Puffin) && !file.is_encrypted {
        return read_vector(reader, file).await;
    }
    let columns = position_delete_columns().map(|column| FieldPath::top_level(Column { required: false, ..column }));
    let mut batches = read_whole(reader, file, &columns).await?;
    let mut positions = Positions::new();
    while let Some(batch) = batches.try_next().await? {
        for row in batch[0].as_string_view().iter().zip(batch[1].as_primitive::<Int64Type>()) {
            let (Some(location), Some(position @ 0..)) = row else {
                return Err(damaged(file, "a row names no data file or no position"));
            };
            match positions.get_mut(location) {
                Some(positions) => drop(positions.insert(position as u64)),
                None => drop(positions.insert(location.into(), RoaringTreemap::from([position as u64]))),
            }
        }
    }
    Ok(positions)
}

async fn read_vector(reader: &TableReader, file: &ContentFile) -> Result<Positions> {
    let (Some(target), Some(start), Some(length)) =
        (&file.referenced_data_file, file.content_offset, file.content_size_in_bytes)
    else {
        return Err(damaged(file, "its manifest does not say where its deletion vector is"));
    };
    let blob = reader.table.files.read_range(&file.file_path, start..start.saturating_add(length)).await?;
    let vector = decode_vector(&blob).ok_or_else(|| damaged(file, "a deletion vector fails its checksum"))?;
    Ok([(target.clone(), vector)].into())
}

/// The equality delete files of one partition that have the same key.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct EqualityDeletes {
    ids: Vec<i32>,
    pub files: Vec<ContentFile>,
    /// The highest of their sequence numbers.
    pub newest: i64,
    /// A key that is the same in every copy of this group, and in no other group.
    cache_key: u64,
}

impl EqualityDeletes {
    pub fn new(ids: Vec<i32>, files: Vec<ContentFile>) -> Self {
        let newest = files.iter().map(|file| file.sequence_number).max().unwrap_or(0);
        Self { ids, files, newest, cache_key: rand::random() }
    }

    pub async fn keys(&self, reader: &TableReader) -> Result<Arc<DeletedKeys>> {
        cached(&reader.deletes.keys, self.cache_key, self.read(reader)).await
    }

    async fn read(&self, reader: &TableReader) -> Result<DeletedKeys> {
        let mut columns = vec![];
        for id in &self.ids {
            let unknown = || damaged(&self.files[0], &format!("its key has field {id}, which no stored schema has"));
            columns.push(reader.field_ever(*id)?.filter(|path| !path.is_repeated()).ok_or_else(unknown)?);
        }
        if columns.is_empty() {
            return Err(damaged(&self.files[0], "its manifest gives it no equality_ids"));
        }
        let mut deleted_at = match &columns[..] {
            [key] if key.arrow_type().is_integer() => DeletedAt::Integers(IntegerKeys::default()),
            _ => {
                let types = columns.iter().map(|column| SortField::new(column.arrow_type())).collect();
                DeletedAt::Rows(HashMap::default(), RowConverter::new(types).map_err(DataFusionError::from)?)
            }
        };
        let opened: Vec<_> = self.files.iter().map(|file| read_whole(reader, file, &columns)).collect();
        let mut opened = stream::iter(opened).buffered(CONCURRENT_READS);
        for file in &self.files {
            let Some(mut batches) = opened.try_next().await? else { break };
            while let Some(batch) = batches.try_next().await? {
                deleted_at.add(&key_values(&columns, &batch), file.sequence_number)?;
            }
        }
        Ok(DeletedKeys { columns: columns.clone(), deleted_at })
    }
}

/// Deleted keys, read under today's types so that they match data of any age.
#[derive(Debug)]
pub(super) struct DeletedKeys {
    pub columns: Vec<FieldPath>,
    deleted_at: DeletedAt,
}

/// For each key, the sequence number of its last delete.
#[derive(Debug)]
enum DeletedAt {
    Integers(IntegerKeys),
    Rows(HashMap<Box<[u8]>, i64, RandomState>, RowConverter),
}

impl DeletedKeys {
    /// For each of these keys, in a data file with this sequence number, whether its row is still live.
    pub fn survivors(&self, keys: &[ArrayRef], sequence_number: i64) -> Result<BooleanArray> {
        let is_live = |deleted_at: Option<&i64>| deleted_at.is_none_or(|deleted_at| *deleted_at <= sequence_number);
        let keys = key_values(&self.columns, keys);
        let survivors = match &self.deleted_at {
            DeletedAt::Integers(integers) => integers.survivors(&longs(&keys[0])?, sequence_number),
            DeletedAt::Rows(of_keys, converter) => {
                let keys = converter.convert_columns(&keys).map_err(DataFusionError::from)?;
                BooleanBuffer::collect_bool(keys.num_rows(), |row| is_live(of_keys.get(keys.row(row).data())))
            }
        };
        Ok(survivors.into())
    }
}

impl DeletedAt {
    fn add(&mut self, keys: &[ArrayRef], sequence_number: i64) -> Result<()> {
        match self {
            Self::Integers(integers) => integers.add(&longs(&keys[0])?, sequence_number),
            Self::Rows(of_keys, converter) => {
                for key in &converter.convert_columns(keys).map_err(DataFusionError::from)? {
                    let newest = of_keys.entry(key.data().into()).or_insert(sequence_number);
                    *newest = sequence_number.max(*newest);
                }
            }
        }
        Ok(())
    }
}

fn key_values(columns: &[FieldPath], roots: &[ArrayRef]) -> Vec<ArrayRef> {
    columns.iter().zip(roots).map(|(column, root)| column.values(root)).collect()
}

fn damaged(file: &ContentFile, message: &str) -> Error {
    Error::Damaged { location: file.file_path.clone(), message: message.into() }
}
