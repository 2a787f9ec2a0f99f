//! Reading position deletes, deletion vectors and equality deletes.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::DataFusionError;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::DataFileFormat;
use roaring::RoaringTreemap;
use tokio::sync::OnceCell;

use super::lineage::Lineage;
use super::manifest::ContentFile;
use super::rows::read_whole;
use super::source::{CONCURRENT_READS, Source};
use crate::error::{Error, Result};
use crate::model::{Column, Type};

/// The IDs that Iceberg reserves for the columns of a position delete file.
pub(super) const PATH_ID: i32 = 2147483546;
const POSITION_ID: i32 = 2147483545;

const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

/// Deleted positions, by the location of their data file.
type Positions = HashMap<String, RoaringTreemap>;

/// A position delete file or a deletion vector.
#[derive(Debug)]
pub(super) struct PositionDeletes {
    pub file: ContentFile,
    cache: OnceCell<Positions>,
}

impl PositionDeletes {
    pub fn new(file: ContentFile) -> Self {
        Self { file, cache: OnceCell::new() }
    }

    /// For a file that serves many data files.
    pub async fn cached(&self, source: &Source) -> Result<&Positions> {
        self.cache.get_or_try_init(|| self.read(source)).await
    }

    pub async fn read(&self, source: &Source) -> Result<Positions> {
        if self.file.format == Some(DataFileFormat::Puffin) && !self.file.is_encrypted {
            return self.read_vector(source).await;
        }
        let columns = [(PATH_ID, "file_path", Type::String), (POSITION_ID, "pos", Type::Long)];
        let columns = columns.map(|(id, name, ty)| Lineage::top_level(Column { id, ..Column::new(name, ty) }));
        let mut batches = read_whole(source, &self.file, &columns).await?;
        let mut positions = Positions::new();
        while let Some(batch) = batches.try_next().await? {
            for row in batch[0].as_string_view().iter().zip(batch[1].as_primitive::<Int64Type>()) {
                let (Some(location), Some(position @ 0..)) = row else {
                    return Err(damaged(&self.file, "a row names no data file or no position"));
                };
                match positions.get_mut(location) {
                    Some(positions) => drop(positions.insert(position as u64)),
                    None => drop(positions.insert(location.into(), RoaringTreemap::from([position as u64]))),
                }
            }
        }
        Ok(positions)
    }

    async fn read_vector(&self, source: &Source) -> Result<Positions> {
        let (Some(target), (Some(start), Some(length))) = (&self.file.referenced_file, self.file.blob) else {
            return Err(damaged(&self.file, "its manifest does not say where its deletion vector is"));
        };
        let blob = source.table.files.read_range(&self.file.location, start..start.saturating_add(length)).await?;
        let vector = decode_vector(&blob).ok_or_else(|| damaged(&self.file, "a deletion vector fails its checksum"))?;
        Ok([(target.clone(), vector)].into())
    }
}

/// A blob is a length, the magic bytes and a bitmap, and a checksum of those two.
fn decode_vector(blob: &[u8]) -> Option<RoaringTreemap> {
    let (body, checksum) = blob.get(4..)?.split_last_chunk()?;
    let mut crc = flate2::Crc::new();
    crc.update(body);
    let bitmap = body.strip_prefix(&VECTOR_MAGIC).filter(|_| crc.sum() == u32::from_be_bytes(*checksum))?;
    RoaringTreemap::deserialize_from(bitmap).ok()
}

/// The equality delete files of one partition that have the same key.
#[derive(Debug)]
pub(super) struct EqualityDeletes {
    ids: Vec<i32>,
    files: Vec<ContentFile>,
    /// The highest of their sequence numbers.
    pub newest: i64,
    cache: OnceCell<Arc<DeletedKeys>>,
}

impl EqualityDeletes {
    pub fn new(ids: Vec<i32>, files: Vec<ContentFile>) -> Self {
        let newest = files.iter().map(|file| file.sequence_number).max().unwrap_or(0);
        Self { ids, files, newest, cache: OnceCell::new() }
    }

    pub async fn keys(&self, source: &Source) -> Result<Arc<DeletedKeys>> {
        self.cache.get_or_try_init(|| self.read(source)).await.cloned()
    }

    async fn read(&self, source: &Source) -> Result<Arc<DeletedKeys>> {
        let mut columns = vec![];
        for id in &self.ids {
            let unknown = || damaged(&self.files[0], &format!("its key has field {id}, which no stored schema has"));
            columns.push(source.lineage_ever(*id)?.filter(|lineage| !lineage.is_repeated()).ok_or_else(unknown)?);
        }
        if columns.is_empty() {
            return Err(damaged(&self.files[0], "its manifest gives it no equality_ids"));
        }
        let types = columns.iter().map(|column| SortField::new(column.arrow_type())).collect();
        let converter = RowConverter::new(types).map_err(DataFusionError::from)?;
        let mut keys = DeletedKeys { columns: columns.clone(), converter, deleted_at: HashMap::new() };
        let opened: Vec<_> = self.files.iter().map(|file| read_whole(source, file, &columns)).collect();
        let mut opened = stream::iter(opened).buffered(CONCURRENT_READS);
        for file in &self.files {
            let Some(mut batches) = opened.try_next().await? else { break };
            while let Some(batch) = batches.try_next().await? {
                for key in &keys.encode(&batch)? {
                    let newest = keys.deleted_at.entry(key.data().into()).or_insert(file.sequence_number);
                    *newest = file.sequence_number.max(*newest);
                }
            }
        }
        Ok(keys.into())
    }
}

/// Deleted keys, read under today's types so that they match data of any age.
#[derive(Debug)]
pub(super) struct DeletedKeys {
    pub columns: Vec<Lineage>,
    converter: RowConverter,
    /// For each key, the sequence number of its last delete.
    deleted_at: HashMap<Box<[u8]>, i64>,
}

impl DeletedKeys {
    /// Which of these keys, of a data file with this sequence number, are still there.
    pub fn survivors(&self, keys: &[ArrayRef], sequence_number: i64) -> Result<BooleanArray> {
        let is_live = |key: &[u8]| self.deleted_at.get(key).is_none_or(|deleted_at| *deleted_at <= sequence_number);
        Ok(self.encode(keys)?.iter().map(|key| Some(is_live(key.data()))).collect())
    }

    fn encode(&self, keys: &[ArrayRef]) -> Result<Rows> {
        let keys: Vec<_> = self.columns.iter().zip(keys).map(|(column, root)| column.values(root)).collect();
        Ok(self.converter.convert_columns(&keys).map_err(DataFusionError::from)?)
    }
}

fn damaged(file: &ContentFile, message: &str) -> Error {
    Error::Damaged { location: file.location.clone(), message: message.into() }
}
