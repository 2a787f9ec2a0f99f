//! An application's own `iceberg::Catalog`, here with its files in memory, where only its `FileIO` reaches them.

use std::sync::Arc;

use datafusion_evolve::{Catalog, Error, Session};
use iceberg::CatalogBuilder;
use iceberg::memory::MemoryCatalogBuilder;

use super::{assert_says, columns, failure, run, session_at};

async fn session() -> Session {
    let properties = [("warehouse".to_owned(), "memory://lake".to_owned())].into();
    let catalog = MemoryCatalogBuilder::default().load("app", properties).await.unwrap();
    let session = session_at(Catalog::from_iceberg("app", Arc::new(catalog)), "db");
    let create = "CREATE TABLE t (id INT NOT NULL, a STRING, s STRUCT<x INT>) PARTITIONED BY (id)";
    run(&session, &format!("CREATE SCHEMA db; {create}; INSERT INTO t VALUES (1, 'one', named_struct('x', 1))")).await;
    session
}

#[tokio::test]
async fn what_its_transactions_can_express_is_committed() {
    let session = session().await;
    let evolve = "ALTER TABLE t EVOLVE TO (id INT NOT NULL, s STRUCT<x INT, y INT>, b STRING COMMENT 'new', l ARRAY<INT>) \
                  SORTED BY (id DESC) TBLPROPERTIES ('owner' = 'sales') ALLOW (drop_column)";
    run(&session, &format!("{evolve}; INSERT INTO t (id, b) VALUES (2, 'two')")).await;
    assert_eq!(run(&session, evolve).await, "");
    assert_eq!(run(&session, "SELECT id, s.x, s.y, b FROM t ORDER BY id").await, "1,1,,;2,,,two");
    run(&session, "DROP TABLE t; DROP SCHEMA db").await;
    assert!(matches!(failure(&session, "ALTER TABLE t ADD COLUMN c INT").await, Error::NotFound(_)));
}

#[tokio::test]
async fn the_rest_is_planned_and_written_to_a_file_but_refused_with_the_reason() {
    let (session, folder) = (session().await, tempfile::tempdir().unwrap());
    for (step, reason) in [
        ("ADD COLUMN c INT, RENAME COLUMN a TO b", "not rename, alter or move"),
        ("ALTER COLUMN id TYPE BIGINT", "not rename, alter or move"),
        ("ADD COLUMN c INT FIRST", "not rename, alter or move"),
        ("ADD PARTITION FIELD a", "cannot change the partitioning"),
        ("ADD COLUMN c INT, WRITE ORDERED BY (c)", "add a column and sort by it"),
        ("WRITE ORDERED BY (bucket(4, id))", "cannot sort by a transform"),
    ] {
        assert_says(&failure(&session, &format!("ALTER TABLE t {step}")).await, &[reason, "Nothing was changed"]);
    }
    assert_eq!(columns(&session, "t").await, "id,a,s");
    let file = folder.path().join("rename.sql");
    run(&session, &format!("EXPLAIN MIGRATION ALTER TABLE t RENAME COLUMN a TO b INTO '{}'", file.display())).await;
    assert!(std::fs::read_to_string(file).unwrap().contains("RENAME COLUMN a TO b"));
}

#[tokio::test]
async fn a_dry_run_refuses_a_rewrite_as_the_real_run_does() {
    let (session, sql) = (session().await, "ALTER TABLE t ALTER COLUMN a TYPE STRING USING upper(a)");
    let planned = session.plan(&[datafusion_evolve::SqlFile::new("t.sql", sql).unwrap()]).await;
    for refusal in [planned.unwrap_err(), failure(&session, sql).await] {
        assert_says(&refusal, &["can only append"]);
    }
}
