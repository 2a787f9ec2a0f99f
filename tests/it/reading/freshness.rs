//! A session sees what another one has just done.

use datafusion::prelude::SessionConfig;

use crate::lake::Lake;
use crate::support::assert_has;

#[tokio::test]
async fn listings_and_metadata_tables_follow_another_writer() {
    let writer = Lake::after("CREATE TABLE t (id INT); CREATE TABLE gone (id INT)").await;
    let reader = writer.clone().with_config(SessionConfig::new().with_information_schema(true));
    let counts = r#"SELECT count(*) FROM "t$snapshots" UNION ALL SELECT count(*) FROM "t$manifests""#;
    let columns = "SELECT table_name, column_name FROM information_schema.columns";
    assert_eq!(reader.rows(counts).await, "0; 0");
    assert_eq!(reader.rows(columns).await, "gone id; t id");
    assert_eq!(reader.rows("DESCRIBE t").await, "id Int32 YES");
    assert_has(&reader.rows("SHOW TABLES").await, "default gone");

    writer
        .run(
            "INSERT INTO t VALUES (1); DROP TABLE gone; CREATE TABLE new AS SELECT id AS copy FROM t;
             ALTER TABLE t EVOLVE TO (key BIGINT NOT NULL RENAMED FROM id)",
        )
        .await;
    assert_eq!(reader.rows(counts).await, "1; 1");
    assert_eq!(reader.rows(columns).await, "new copy; t key");
    assert_eq!(reader.rows("DESCRIBE t").await, "key Int64 NO");
    assert_eq!(reader.rows("SELECT * FROM t, new").await, "1 1");
    let tables = reader.rows("SHOW TABLES").await;
    assert!(tables.contains("default new") && !tables.contains("gone"), "{tables}");
}
