//! The `write.*` properties that shape a data file.

use datafusion::parquet::basic::{Compression, GzipLevel, ZstdLevel};
use datafusion::parquet::file::properties::{
    BloomFilterPosition, EnabledStatistics, WriterProperties, WriterPropertiesPtr,
};
use datafusion::parquet::schema::types::ColumnPath;

use crate::error::{Error, Result};
use crate::evolve::model::{Column, Definition, Type, quote};
use crate::evolve::settings::{self, Scope};

const CODEC: &str = "write.parquet.compression-codec";
const LEVEL: &str = "write.parquet.compression-level";

#[derive(Clone, Debug)]
pub(crate) struct WriteProperties {
    pub parquet: WriterPropertiesPtr,
    /// For the columns that it makes as small, unless the table states a level. Zstandard's first takes half the time.
    pub quick_compression: Option<Compression>,
    pub row_group_bytes: usize,
    pub row_group_rows: usize,
    pub file_bytes: usize,
}

impl WriteProperties {
    pub fn of(definition: &Definition) -> Result<Self> {
        settings::check_honoured(&definition.properties, &[Scope::Table])?;
        let size = |key: &str, default: usize| match definition.properties.get(key) {
            None => Ok(default),
            Some(text) => text
                .trim()
                .parse()
                .ok()
                .filter(|size| *size > 0)
                .ok_or_else(|| unusable(definition, key, "a whole number above 0")),
        };
        let compression = compression(definition)?;
        let has_free_level = matches!(compression, Compression::ZSTD(_)) && !definition.properties.contains_key(LEVEL);
        let mut parquet = WriterProperties::builder()
            .set_compression(compression)
            // As in Java. Between row groups they would break up the ranges that a later rewrite copies.
            .set_bloom_filter_position(BloomFilterPosition::End)
            .set_data_page_size_limit(size("write.parquet.page-size-bytes", 1 << 20)?)
            .set_data_page_row_count_limit(size("write.parquet.page-row-limit", 20_000)?)
            .set_dictionary_page_size_limit(size("write.parquet.dict-size-bytes", 2 << 20)?);
        let has_column_settings =
            definition.properties.keys().any(|key| key.starts_with("write.parquet.") && key.contains(".column."));
        let columns = if has_column_settings { &definition.schema.columns[..] } else { &[] };
        for (name, path) in columns.iter().flat_map(leaves) {
            let key = |kind: &str| format!("write.parquet.{kind}.column.{name}");
            let setting = |kind| definition.properties.get(&key(kind));
            let flag = |kind| definition.flag(&key(kind));
            let path = ColumnPath::new(path);
            if flag("stats-enabled") == Some(false) {
                parquet = parquet.set_column_statistics_enabled(path.clone(), EnabledStatistics::None);
            }
            if flag("dict-encoding-enabled") == Some(false) {
                parquet = parquet.set_column_dictionary_enabled(path.clone(), false);
            }
            if flag("bloom-filter-enabled") == Some(true) {
                let chance = setting("bloom-filter-fpp").and_then(|text| text.trim().parse().ok());
                let chance = chance.filter(|chance| *chance > 0.0 && *chance < 1.0).unwrap_or(0.01);
                let most = bloom_filter_capacity(size("write.parquet.bloom-filter-max-bytes", 1 << 20)?, chance);
                let distinct = setting("bloom-filter-ndv").and_then(|text| text.trim().parse().ok());
                parquet = parquet
                    .set_column_bloom_filter_fpp(path.clone(), chance)
                    .set_column_bloom_filter_ndv(path, distinct.unwrap_or(most).min(most));
            }
        }
        Ok(Self {
            parquet: parquet.build().into(),
            quick_compression: has_free_level.then_some(Compression::ZSTD(ZstdLevel::try_new(1)?)),
            row_group_bytes: size("write.parquet.row-group-size-bytes", 128 << 20)?,
            row_group_rows: size("write.parquet.row-group-limit", 1 << 20)?,
            file_bytes: size("write.target-file-size-bytes", 512 << 20)?,
        })
    }

    /// The size, in memory, of rows that are few beside a row group and a file.
    pub fn step_bytes(&self) -> usize {
        self.file_bytes.min(self.row_group_bytes) / 8
    }
}

/// The primitive fields of `column`, each with its dotted name in Iceberg and its path in Parquet.
fn leaves(column: &Column) -> Vec<(String, Vec<String>)> {
    let levels = match &column.ty {
        Type::Struct(_) => vec![column.name.clone()],
        Type::List(_) => vec![column.name.clone(), "list".into()],
        Type::Map(_) => vec![column.name.clone(), "key_value".into()],
        _ => return vec![(column.name.clone(), vec![column.name.clone()])],
    };
    let below = column.ty.children().iter().flat_map(leaves);
    below.map(|(name, path)| (format!("{}.{name}", column.name), [levels.clone(), path].concat())).collect()
}

/// The distinct values for which a bloom filter stays within `bytes`. Parquet sizes one as a power of two, and sets
/// eight bits for each value.
fn bloom_filter_capacity(bytes: usize, false_positive_chance: f64) -> u64 {
    let bytes = 1u64 << bytes.ilog2();
    (-(bytes as f64) * (1.0 - false_positive_chance.powf(1.0 / 8.0)).ln()) as u64
}

/// The table's codec, or the nearest that every engine reads. Trino has neither Brotli nor LZ4_RAW. Spark comes without
/// Brotli, and fails on the large LZ4 pages that `parquet` writes.
fn compression(definition: &Definition) -> Result<Compression> {
    // Zstandard itself takes the nearest level that it has, so Spark writes a table with any.
    let level = |default: i32, most: i32| {
        let given = definition.properties.get(LEVEL).map_or(Some(default), |level| level.trim().parse().ok());
        given.map(|level| level.clamp(1, most))
    };
    let codec = match definition.properties.get(CODEC).map_or("zstd".into(), |codec| codec.to_lowercase()).trim() {
        "uncompressed" | "none" => Some(Compression::UNCOMPRESSED),
        "snappy" | "lz4" | "lz4_raw" => Some(Compression::SNAPPY),
        "zstd" | "brotli" => level(3, 22).and_then(|level| ZstdLevel::try_new(level).ok()).map(Compression::ZSTD),
        "gzip" => level(6, 9).and_then(|level| GzipLevel::try_new(level as u32).ok()).map(Compression::GZIP),
        _ => return Err(unusable(definition, CODEC, "zstd, snappy, gzip, brotli, lz4, lz4_raw or uncompressed")),
    };
    codec.ok_or_else(|| unusable(definition, LEVEL, "a whole number"))
}

fn unusable(definition: &Definition, key: &str, wanted: &str) -> Error {
    let value = quote(&definition.properties[key]);
    Error::Invalid(format!("Cannot write a data file: the table's property {key} is {value}. Set it to {wanted}."))
}
