//! Large values are read in batches that are bounded in bytes.

use crate::support::{rows, session_in};

#[tokio::test]
async fn long_texts_come_in_small_batches() {
    let folder = tempfile::tempdir().unwrap();
    let session = session_in(folder.path());
    rows(&session, "CREATE TABLE t (doc STRING)").await;
    rows(&session, "INSERT INTO t SELECT repeat('x', 262144) FROM generate_series(1, 400)").await;
    rows(&session, "ALTER TABLE t ALTER COLUMN doc TYPE BINARY USING doc").await;
    let batches = session.sql("SELECT doc FROM t").await.unwrap().collect().await.unwrap();
    let sizes: Vec<_> = batches.iter().map(|batch| batch.num_rows()).collect();
    assert_eq!(sizes, [256, 144]);
}
