//! A manifest's entry for one data file or delete file.

use iceberg::spec::{DataContentType, DataFileFormat};
use serde::{Deserialize, Serialize};

use super::literal::Literal;

/// A manifest's statistics on one column of one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ColumnStats {
    pub size: Option<u64>,
    /// The number of values, nulls and NaNs included.
    pub values: Option<u64>,
    pub nulls: Option<u64>,
    pub nans: Option<u64>,
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
}

impl ColumnStats {
    /// The number of values that are not null. Writers disagree on whether a null parent counts as a null value, but
    /// not on this difference.
    pub fn non_nulls(&self) -> Option<u64> {
        self.values?.checked_sub(self.nulls?)
    }
}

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
    /// The statistics of the columns, by ascending field ID.
    pub stats: Vec<(i32, ColumnStats)>,
}

impl ContentFile {
    /// The key that tells it from the table's other files. Deletion vectors share a location.
    pub fn key(&self) -> FileKey {
        (self.file_path.clone(), self.content_offset)
    }

    pub fn stats(&self, id: i32) -> Option<&ColumnStats> {
        self.stats.binary_search_by_key(&id, |(id, _)| *id).ok().map(|index| &self.stats[index].1)
    }

    pub fn stats_mut(&mut self, id: i32) -> &mut ColumnStats {
        let index = self.stats.binary_search_by_key(&id, |(id, _)| *id).unwrap_or_else(|index| {
            self.stats.insert(index, (id, ColumnStats::default()));
            index
        });
        &mut self.stats[index].1
    }
}
