//! A manifest's entry for one data file or delete file.

use iceberg::spec::{DataContentType, DataFileFormat};
use serde::{Deserialize, Serialize};

use super::file_stats::FileStats;
use super::literal::Literal;

/// A location, and where in it the file starts if it is a deletion vector.
pub(crate) type FileKey = (String, Option<u64>);

/// A data file or a delete file. A new one has no snapshot or sequence number until it is committed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ContentFile {
    pub content: DataContentType,
    pub file_path: String,
    /// The format, or `None` if it is none that Iceberg specifies.
    pub file_format: Option<DataFileFormat>,
    pub is_encrypted: bool,
    /// Whether this manifest is the one that first listed the file.
    pub is_added: bool,
    pub snapshot_id: i64,
    pub sequence_number: i64,
    pub file_sequence_number: Option<i64>,
    /// In format 3, the ID of its first row, unless the file itself gives that row one.
    pub first_row_id: Option<i64>,
    pub spec_id: i32,
    pub partition: Vec<Literal>,
    pub sort_order_id: Option<i32>,
    pub record_count: u64,
    pub file_size_in_bytes: u64,
    /// The offset of each row group.
    pub split_offsets: Vec<i64>,
    pub equality_ids: Vec<i32>,
    /// The one data file that these deletes are for.
    pub referenced_data_file: Option<String>,
    /// The offset of a deletion vector in its Puffin file.
    pub content_offset: Option<u64>,
    /// The length of a deletion vector.
    pub content_size_in_bytes: Option<u64>,
    pub stats: FileStats,
}

impl ContentFile {
    /// The key that tells it from the table's other files. Deletion vectors share a location.
    pub fn key(&self) -> FileKey {
        (self.file_path.clone(), self.content_offset)
    }
}
