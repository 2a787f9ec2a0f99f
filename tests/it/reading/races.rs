//! An `INSERT` that another commit overtakes.

use datafusion::physical_plan::collect;
use datafusion_evolve::{Error, Result};

use crate::lake::Lake;
use crate::support::assert_has;

/// Plans `insert`, lets `winner` commit, and only then runs the insert.
async fn overtaken(lake: &Lake, insert: &str, winner: &str) -> Result<()> {
    let state = lake.shared_session().await.context().state();
    let plan = state.create_physical_plan(&state.create_logical_plan(insert).await?).await?;
    lake.run(winner).await;
    collect(plan, state.task_ctx()).await?;
    Ok(())
}

#[tokio::test]
async fn an_append_lands_on_top_of_an_evolution() {
    let lake = Lake::after(
        "CREATE TABLE t (id INT, a STRING, b STRING) PARTITIONED BY (id) TBLPROPERTIES ('format-version' = '1');
         INSERT INTO t VALUES (1, 'a1', 'b1')",
    )
    .await;
    let winner = "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3'), DROP COLUMN a, RENAME COLUMN b TO a,
                    ALTER COLUMN id TYPE BIGINT, ALTER COLUMN id SET NOT NULL, ADD COLUMN c INT NOT NULL DEFAULT 7,
                    DROP PARTITION FIELD id;
                  INSERT INTO t VALUES (3, 'b3', 8)";
    overtaken(&lake, "INSERT INTO t VALUES (2, 'a2', 'b2')", winner).await.unwrap();
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 b1 7; 2 b2 7; 3 b3 8");
    assert_eq!(lake.rows("SELECT a FROM t WHERE id = 2").await, "b2");
}

#[tokio::test]
async fn an_append_that_no_longer_fits_fails_and_leaves_no_file() {
    for (winner, why) in [
        ("ALTER TABLE t ALTER COLUMN a SET NOT NULL", "a became NOT NULL"),
        ("ALTER TABLE t ALTER COLUMN s.x SET NOT NULL", "s.x became NOT NULL"),
        ("ALTER TABLE t ADD COLUMN s.y INT NOT NULL", "s.y became NOT NULL"),
        ("ALTER TABLE t DROP PARTITION FIELD p, DROP COLUMN p ALLOW (breaks_readers)", "partition field p was dropped"),
        ("DROP TABLE t; CREATE TABLE t (p INT, a INT, s STRUCT<x INT>)", "it was dropped or replaced"),
    ] {
        let lake = Lake::after("CREATE TABLE t (p INT, a INT, s STRUCT<x INT>) PARTITIONED BY (p)").await;
        let error = overtaken(&lake, "INSERT INTO t VALUES (1, NULL, {x: NULL})", winner).await.unwrap_err();
        assert!(matches!(error, Error::Conflict(_)), "{error:?}");
        assert_has(&error.to_string(), why);
        assert_eq!(lake.rows("SELECT count(*) FROM t").await, "0");
        assert!(lake.table_files("t", ".parquet").is_empty() && lake.table_files("t", ".avro").is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_appends_and_evolutions_lose_nothing() {
    let lake = Lake::after(
        "CREATE TABLE t (id INT) TBLPROPERTIES ('format-version' = '3', 'commit.retry.num-retries' = '200',
                                               'commit.retry.min-wait-ms' = '1', 'commit.retry.max-wait-ms' = '30')",
    )
    .await;
    let inserts = (0..10).map(|id| format!("INSERT INTO t (id) VALUES ({id})"));
    let racers = inserts.chain((0..3).map(|id| format!("ALTER TABLE t ADD COLUMN c{id} INT"))).map(|sql| {
        let lake = lake.clone();
        tokio::spawn(async move { lake.run(&sql).await })
    });
    futures::future::try_join_all(racers).await.unwrap();
    assert_eq!(lake.rows("SELECT count(DISTINCT id), count(*), count(c0 + c1 + c2) FROM t").await, "10 10 0");
    assert_eq!(lake.table_files("t", "-m0.avro").len(), 10, "every attempt of an INSERT lists the same manifest");
    assert_eq!(super::forge::Forge::new(&lake, "t").metadata()["next-row-id"], 10);
}
