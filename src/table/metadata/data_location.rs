//! Where a new data file goes, as Iceberg Java's location providers have it.

use super::TableMetadata;
use crate::evolve::model::{Definition, HASHED_PATHS};

const PARTITIONED_PATHS: &str = "write.object-storage.partitioned-paths";

impl TableMetadata {
    /// The location for a data file that is written under `definition`. Each of the `partition`'s folders ends in a slash.
    pub fn new_data_location(&self, definition: &Definition, partition: &str) -> String {
        let (folder, name) = (self.data_folder(), self.new_file_name(".parquet"));
        if definition.flag(HASHED_PATHS) != Some(true) {
            return format!("{folder}/{partition}{name}");
        }
        let shows_partition = definition.flag(PARTITIONED_PATHS) != Some(false);
        let path = if shows_partition { format!("{partition}{name}") } else { name };
        let hash = hashed_folders(&path);
        if folder.starts_with(self.location()) {
            return format!("{folder}/{hash}{}{path}", if shows_partition { '/' } else { '-' });
        }
        // Tables may share such a folder, so the last two folders of the table's location follow. A bucket is none.
        let own = self.location().split_once("://").map_or(self.location(), |(_, rest)| rest);
        let mut names = own.split_once('/').map_or("", |(_, key)| key).rsplit('/').filter(|name| !name.is_empty());
        let context = [names.next(), names.next()].into_iter().rev().flatten().flat_map(|name| [name, "/"]);
        format!("{folder}/{hash}/{}{path}", context.collect::<String>())
    }
}

/// The last 20 bits of the path's hash, as `0101/0110/1001/10110010`.
fn hashed_folders(path: &str) -> String {
    let hash = murmur3::murmur3_32(&mut path.as_bytes(), 0).expect("bytes in memory can be read");
    format!("{:04b}/{:04b}/{:04b}/{:08b}", (hash >> 16) & 0xF, (hash >> 12) & 0xF, (hash >> 8) & 0xF, hash & 0xFF)
}
