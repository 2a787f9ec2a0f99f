//! The `write.*` properties that shape a data file.

use datafusion::parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use datafusion::parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use datafusion::parquet::schema::types::ColumnPath;

use crate::error::{Error, Result};
use crate::evolve::model::{Definition, quote};

const CODEC: &str = "write.parquet.compression-codec";
const LEVEL: &str = "write.parquet.compression-level";

#[derive(Clone, Debug)]
pub(crate) struct WriteProperties {
    pub parquet: WriterPropertiesPtr,
    pub row_group_bytes: usize,
    pub row_group_rows: usize,
    pub file_bytes: usize,
}

impl WriteProperties {
    pub fn of(definition: &Definition) -> Result<Self> {
        let size = |key: &str, default: usize| match definition.properties.get(key) {
            None => Ok(default),
            Some(text) => text
                .trim()
                .parse()
                .ok()
                .filter(|size| *size > 0)
                .ok_or_else(|| unusable(definition, key, "a whole number above 0")),
        };
        let mut parquet = WriterProperties::builder()
            .set_compression(compression(definition)?)
            .set_data_page_size_limit(size("write.parquet.page-size-bytes", 1 << 20)?)
            .set_data_page_row_count_limit(size("write.parquet.page-row-limit", 20_000)?)
            .set_dictionary_page_size_limit(size("write.parquet.dict-size-bytes", 2 << 20)?);
        for (key, value) in &definition.properties {
            if let Some(column) = key.strip_prefix("write.parquet.bloom-filter-enabled.column.") {
                let path = ColumnPath::new(column.split('.').map(String::from).collect());
                parquet = parquet.set_column_bloom_filter_enabled(path, value.eq_ignore_ascii_case("true"));
            }
        }
        Ok(Self {
            parquet: parquet.build().into(),
            row_group_bytes: size("write.parquet.row-group-size-bytes", 128 << 20)?,
            row_group_rows: size("write.parquet.row-group-limit", 1 << 20)?,
            file_bytes: size("write.target-file-size-bytes", 512 << 20)?,
        })
    }
}

fn compression(definition: &Definition) -> Result<Compression> {
    // Zstandard itself takes the nearest level that it has, so Spark writes a table with any.
    let level = |default: i32, most: i32| {
        let given = definition.properties.get(LEVEL).map_or(Some(default), |level| level.trim().parse().ok());
        given.map(|level| level.clamp(1, most))
    };
    let codec = match definition.properties.get(CODEC).map_or("zstd".into(), |codec| codec.to_lowercase()).trim() {
        "uncompressed" | "none" => Some(Compression::UNCOMPRESSED),
        "snappy" => Some(Compression::SNAPPY),
        "lz4" => Some(Compression::LZ4),
        "lz4_raw" => Some(Compression::LZ4_RAW),
        "zstd" => level(3, 22).and_then(|level| ZstdLevel::try_new(level).ok()).map(Compression::ZSTD),
        "gzip" => level(6, 9).and_then(|level| GzipLevel::try_new(level as u32).ok()).map(Compression::GZIP),
        "brotli" => level(1, 11).and_then(|level| BrotliLevel::try_new(level as u32).ok()).map(Compression::BROTLI),
        _ => return Err(unusable(definition, CODEC, "zstd, snappy, gzip, brotli, lz4, lz4_raw or uncompressed")),
    };
    codec.ok_or_else(|| unusable(definition, LEVEL, "a whole number"))
}

fn unusable(definition: &Definition, key: &str, wanted: &str) -> Error {
    let value = quote(&definition.properties[key]);
    Error::Invalid(format!("Cannot write a data file: the table's property {key} is {value}. Set it to {wanted}."))
}
