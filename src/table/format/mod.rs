//! Iceberg's files below the metadata, and the values in them.

mod arrow;
mod avro;
mod content_file;
mod failure;
mod field_path;
mod file_stats;
mod literal;
mod manifest;
mod manifest_list;
mod manifest_writer;
mod metrics;
mod panics;
mod parquet;
mod positions;
mod puffin;
mod reshape;
mod transform;

pub(crate) use arrow::{
    arrow_schema, arrow_type, column_type, default_value, element_field, entries_field, entry_fields, list_item,
    nullable_schema, struct_fields, variant_fields,
};
pub(crate) use content_file::{ContentFile, FileKey};
pub(crate) use failure::{abridge, cause};
pub(crate) use field_path::{FieldIndex, FieldPath, visit_values};
pub(crate) use file_stats::{ColumnStats, FileStats};
pub(crate) use literal::{Literal, ticks_per_hour, unscaled};
pub(crate) use manifest::Manifest;
pub(crate) use manifest_list::{
    CONCURRENT_READS, Unlisted, encrypted, live_files, manifests, read_unlisted, refuse_encrypted,
};
pub(crate) use manifest_writer::{EntryStatus, ManifestWriter};
pub(crate) use metrics::{NanCounts, column_stats, group_range};
pub(crate) use panics::decoding;
#[cfg(feature = "cli")]
pub use panics::hide_decoder_panics;
pub(crate) use parquet::{Leaves, ParquetFile, codec_fault, mended};
pub(crate) use positions::{PATH_ID, ROW_POSITION_ID, decode_vector, position_delete_columns, vector_file};
pub(crate) use puffin::blob_fields;
pub(crate) use reshape::{Part, Reshape, masked};
pub(crate) use transform::{apply_transform, partition_text, result_type, source_range};
