//! `REWRITE DATA` beside other writers, after a stop, and under a limit on memory. Its SQL is in tests/slt/rewrite_data.slt.

use std::sync::Arc;

use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_evolve::{Catalog, Session};
use tempfile::TempDir;

use super::resuming::{receipts, stop_halfway};
use super::{CONVERT, racing, table};
use crate::support::{insert_late, rows};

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

#[tokio::test(flavor = "multi_thread")]
async fn a_group_that_outgrows_the_memory_is_sorted_on_disk() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 0).await;
    rows(&session, "INSERT INTO t SELECT CAST(value AS INT), repeat('x', 200) FROM generate_series(1, 150000)").await;

    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(GreedyMemoryPool::new(24 << 20))).build_arc().unwrap();
    let config = SessionConfig::new().with_target_partitions(1).with_sort_spill_reservation_bytes(1 << 20);
    let limited = Session::new(SessionContext::new_with_config_rt(config, runtime));
    limited.register_catalog(Catalog::filesystem(folder.path().to_str().unwrap()).unwrap());
    limited.use_namespace("iceberg", "default");
    rows(&limited, MOVE).await;
    assert_eq!(rows(&session, "SELECT count(DISTINCT id), count(*) FROM t").await, ["150000 150000"]);
}
