//! `REWRITE DATA` beside other writers, after a stop, and under a limit on memory. Its SQL is in tests/slt/rewrite_data.slt.

use std::fs::File;
use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_evolve::{Catalog, Session};
use tempfile::TempDir;

use super::resuming::{receipts, stop_halfway};
use super::{CONVERT, parquet_files, racing, table};
use crate::support::{assert_has, insert_late, rows, try_rows};

const MOVE: &str = "ALTER TABLE t ADD PARTITION FIELD bucket(2, id), WRITE ORDERED BY id DESC, REWRITE DATA";

#[tokio::test]
async fn a_racing_writer_loses_no_row_and_repeats_none() {
    let folder = TempDir::new().unwrap();
    table(folder.path(), 3).await;
    // The second replaces one file of a group that is finished.
    let session = racing(
        folder.path(),
        &[
            "INSERT INTO t VALUES (4, NULL)",
            "ALTER TABLE t FILL COLUMN qty USING '04'",
            "INSERT INTO t VALUES (5, NULL)",
            "ALTER TABLE t FILL COLUMN qty USING '05'",
        ],
    );
    rows(&session, "ALTER TABLE t WRITE ORDERED BY id DESC, REWRITE DATA").await;
    assert_eq!(rows(&session, "SELECT * FROM t ORDER BY id").await, ["1 01", "2 02", "3 03", "4 04", "5 05"]);
    assert!(rows(&session, "ALTER TABLE t REWRITE DATA").await.is_empty());
}

#[tokio::test]
async fn a_stopped_run_keeps_its_finished_groups() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 40).await;
    rows(&session, "ALTER TABLE t SET TBLPROPERTIES ('write.target-file-size-bytes' = '200')").await;
    stop_halfway(&session, MOVE).await;
    let finished = receipts(folder.path());
    assert!(!finished.is_empty());
    rows(&session, MOVE).await;
    assert_eq!(rows(&session, "SELECT count(*), sum(id) FROM t WHERE id = CAST(qty AS INT)").await, ["40 820"]);
    let live = rows(&session, r#"SELECT file_path FROM "t$files""#).await.concat();
    assert!(finished.iter().all(|(_, file)| live.contains(file)));
}

#[tokio::test]
async fn late_rows_get_their_values_as_they_move() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 1).await;
    insert_late(&session, "INSERT INTO t VALUES (2, '02')", CONVERT).await.unwrap();
    rows(&session, MOVE).await;
    assert_eq!(rows(&session, "SELECT * FROM t ORDER BY id").await, ["1 1", "2 2"]);
    let last = r#"SELECT operation FROM "t$snapshots" ORDER BY committed_at DESC LIMIT 1"#;
    assert_eq!(rows(&session, last).await, ["overwrite"]);
}

/// A session on the same warehouse, with three cores and this much memory.
fn limited(folder: &TempDir, bytes: usize) -> Session {
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(GreedyMemoryPool::new(bytes))).build_arc().unwrap();
    let session =
        Session::new(SessionContext::new_with_config_rt(SessionConfig::new().with_target_partitions(3), runtime));
    session.register_catalog(Catalog::filesystem(folder.path().to_str().unwrap()).unwrap());
    session.use_namespace("iceberg", "default");
    session
}

#[tokio::test(flavor = "multi_thread")]
async fn each_partition_gets_one_sorted_file_whether_or_not_the_rows_fit_the_memory() {
    for bytes in [24 << 20, 1 << 30] {
        let folder = TempDir::new().unwrap();
        let session = table(folder.path(), 0).await;
        let text = "repeat('x', 200) || md5(to_hex(value))";
        rows(&session, &format!("INSERT INTO t SELECT CAST(value AS INT), {text} FROM range(100000)")).await;
        let before = parquet_files(folder.path());
        let layout = "ALTER TABLE t ADD PARTITION FIELD bucket(5, id), WRITE ORDERED BY qty DESC, REWRITE DATA";
        rows(&limited(&folder, bytes), layout).await;

        assert_eq!(rows(&session, "SELECT count(DISTINCT id), count(*) FROM t").await, ["100000 100000"]);
        let written = &parquet_files(folder.path()) - &before;
        assert_eq!(written.len(), 5);
        for file in written {
            let batches = ParquetRecordBatchReader::try_new(File::open(file).unwrap(), 100_000).unwrap();
            let [batch] = &batches.map(Result::unwrap).collect::<Vec<_>>()[..] else { panic!("one batch holds it") };
            assert!(batch["qty"].as_string::<i32>().iter().rev().is_sorted());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_fails_after_the_sort_has_begun_to_spill_adds_none() {
    let folder = TempDir::new().unwrap();
    let session = limited(&folder, 24 << 20);
    rows(&session, "CREATE TABLE t (id INT NOT NULL, qty STRING) PARTITIONED BY (bucket(5, id))").await;
    let insert = "INSERT INTO t SELECT nullif(value, 99999), repeat('x', 200) || value FROM range(100000)";
    assert_has(&try_rows(&session, insert).await.unwrap_err().to_string(), "id is NOT NULL");
    assert_eq!(rows(&session, "SELECT count(*) FROM t").await, ["0"]);
    assert!(parquet_files(folder.path()).is_empty());
}
