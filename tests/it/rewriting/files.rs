//! What a rewritten file holds.

use std::fs;
use std::path::Path;

use bytes::Bytes;
use datafusion::parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use datafusion_evolve::Session;
use tempfile::TempDir;

use super::{CONVERT, parquet_files};
use crate::support::{rows, session_in, try_rows};

const TABLE: &str = "CREATE TABLE t (id BIGINT, qty STRING, tags ARRAY<STRING>, x DOUBLE) TBLPROPERTIES (
      'write.parquet.row-group-limit' = '8192', 'write.parquet.page-row-limit' = '1000',
      'write.parquet.compression-codec' = 'uncompressed', 'write.parquet.bloom-filter-enabled.column.id' = 'true');
    INSERT INTO t SELECT value, value % 50, ['secret' || value], value / 3.0 FROM range(20000) ORDER BY value";

/// The one file that `sql` writes.
async fn written_by(session: &Session, folder: &Path, sql: &str) -> (Bytes, ParquetMetaData) {
    let before = parquet_files(folder);
    rows(session, sql).await;
    let [new] = &Vec::from_iter(&parquet_files(folder) - &before)[..] else { panic!("{sql} wrote no single file") };
    let bytes = Bytes::from(fs::read(new).unwrap());
    let footer =
        ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Required).parse_and_finish(&bytes);
    (bytes, footer.unwrap())
}

#[tokio::test]
async fn untouched_chunks_are_copied_with_their_indexes_and_bloom_filters() {
    let folder = TempDir::new().unwrap();
    let session = session_in(folder.path());
    let (old_bytes, old) = written_by(&session, folder.path(), TABLE).await;
    // Under another codec, a chunk that was encoded anew would differ.
    let change = format!(
        "{CONVERT}, RENAME COLUMN tags TO labels, SET TBLPROPERTIES ('write.parquet.compression-codec' = 'zstd')"
    );
    let (new_bytes, new) = written_by(&session, folder.path(), &change).await;

    let names: Vec<_> =
        new.file_metadata().schema_descr().root_schema().get_fields().iter().map(|field| field.name()).collect();
    assert_eq!(names, ["id", "qty_dropped_2", "labels", "x", "qty"]);
    assert!(old.num_row_groups() > 1 && old.num_row_groups() == new.num_row_groups());
    for (group, (old_group, new_group)) in old.row_groups().iter().zip(new.row_groups()).enumerate() {
        for (leaf, (old_chunk, new_chunk)) in old_group.columns().iter().zip(new_group.columns()).enumerate() {
            let slice =
                |file: &Bytes, (start, length): (u64, u64)| file.slice(start as usize..(start + length) as usize);
            assert!(slice(&old_bytes, old_chunk.byte_range()) == slice(&new_bytes, new_chunk.byte_range()));
            assert_eq!(old_chunk.statistics(), new_chunk.statistics());
            assert_eq!(old_chunk.page_encoding_stats_mask(), new_chunk.page_encoding_stats_mask());
            assert_eq!(old_chunk.bloom_filter_length(), new_chunk.bloom_filter_length());
            assert_eq!(old.column_index().unwrap()[group][leaf], new.column_index().unwrap()[group][leaf]);
        }
        assert!(new_group.column(0).bloom_filter_length().is_some());
    }
    // The filter skips pages, so this reads by the moved offsets.
    assert_eq!(rows(&session, "SELECT qty, labels FROM t WHERE id = 17007").await, ["7 [secret17007]"]);
}

#[tokio::test]
async fn a_purge_leaves_the_values_in_no_new_file() {
    let folder = TempDir::new().unwrap();
    let session = session_in(folder.path());
    rows(&session, TABLE).await;
    let (bytes, _) = written_by(&session, folder.path(), "ALTER TABLE t DROP COLUMN tags PURGE").await;
    assert!(!bytes.windows(6).any(|window| window == b"secret"));
    assert_eq!(rows(&session, "SELECT count(*), max(qty), max(id) FROM t").await, ["20000 9 19999"]);
}

#[tokio::test]
async fn a_bad_value_in_a_small_table_leaves_no_file() {
    let folder = TempDir::new().unwrap();
    let session = super::table(folder.path(), 6).await;
    rows(&session, "INSERT INTO t VALUES (7, 'seven')").await;
    let before = parquet_files(folder.path());
    assert!(try_rows(&session, CONVERT).await.is_err());
    assert_eq!(parquet_files(folder.path()), before);
}

#[tokio::test]
async fn only_columns_whose_values_repeat_get_a_dictionary() {
    let folder = TempDir::new().unwrap();
    let (_, footer) = written_by(&session_in(folder.path()), folder.path(), TABLE).await;
    let has_dictionary = footer.row_group(0).columns().iter().map(|chunk| chunk.dictionary_page_offset().is_some());
    assert_eq!(has_dictionary.collect::<Vec<_>>(), [false, true, true, false]);
}

#[tokio::test]
async fn files_and_row_groups_of_wide_rows_keep_near_their_sizes() {
    let folder = TempDir::new().unwrap();
    let create = "CREATE TABLE t TBLPROPERTIES ('write.target-file-size-bytes' = '3000000',
          'write.parquet.row-group-size-bytes' = '1000000', 'write.parquet.compression-codec' = 'uncompressed')
        AS SELECT repeat(md5(CAST(value AS STRING)), 32) AS text FROM range(8000)";
    rows(&session_in(folder.path()), create).await;
    let files = parquet_files(folder.path());
    assert_eq!(files.len(), 3);
    for bytes in files.into_iter().map(|file| Bytes::from(fs::read(file).unwrap())) {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap();
        assert!(bytes.len() < 3_750_000, "{}", bytes.len());
        assert!(footer.row_groups().iter().all(|group| group.compressed_size() < 1_250_000));
    }
}

#[tokio::test]
async fn a_column_is_compressed_quickly_only_where_that_costs_little() {
    let folder = TempDir::new().unwrap();
    let session = session_in(folder.path());
    let mut sizes = vec![];
    for (at, level) in
        ["'write.parquet.compression-level' = '1'", "'write.parquet.compression-level' = '3'", "'a' = 'b'"]
            .iter()
            .enumerate()
    {
        let create = format!(
            "CREATE TABLE t{at} TBLPROPERTIES ({level}) AS SELECT 't' || to_hex(noise) AS token, noise / 7.0 AS score
             FROM (SELECT value * value * 48271 % 2147483647 AS noise FROM range(40000)) ORDER BY md5(to_hex(noise))"
        );
        let (_, footer) = written_by(&session, folder.path(), &create).await;
        sizes.push([0, 1].map(|column| footer.row_group(0).column(column).compressed_size()));
    }
    let [first, third, chosen] = sizes[..] else { unreachable!() };
    assert!(first[0] != third[0] && first[1] > third[1], "{sizes:?}");
    assert_eq!(chosen, [first[0], third[1]]);
}
