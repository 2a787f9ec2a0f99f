//! What a plan learns from the data, and which files it opens to learn it.

use std::sync::{Arc, Mutex};

use datafusion_evolve::{Error, Statement};
use serde_json::json;
use tokio::sync::Notify;

use super::forge::Forge;
use crate::lake::Lake;
use crate::support::assert_has;

fn remove(lake: &Lake, suffix: &str) {
    lake.table_files("t", suffix).iter().for_each(|file| std::fs::remove_file(file).unwrap());
}

async fn require(lake: &Lake, path: &str) -> String {
    lake.verdict(&format!("ALTER TABLE t ALTER COLUMN {path} SET NOT NULL")).await
}

#[tokio::test]
async fn statistics_settle_what_they_can_without_a_data_file() {
    let lake = Lake::after(
        "CREATE TABLE t (a INT, b INT, s STRUCT<x INT, y INT>) PARTITIONED BY (a);
         INSERT INTO t VALUES (1, NULL, {x: 1, y: NULL}), (2, NULL, {x: 2, y: 2}), (2, 5, {x: 3, y: 3});
         ALTER TABLE t ADD COLUMN later INT",
    )
    .await;
    remove(&lake, ".parquet");
    for path in ["a", "s", "s.x"] {
        assert_has(&require(&lake, path).await, "ok");
    }
    assert_has(&require(&lake, "b").await, "blocked: It has 2 nulls");
    assert_has(&lake.verdict("ALTER TABLE t DROP COLUMN b").await, "Hides 1 value,");
    assert_has(&lake.verdict("ALTER TABLE t DROP COLUMN s").await, "Hides 5 values,");
    assert_has(&lake.verdict("ALTER TABLE t DROP COLUMN later").await, "The column is empty");
    remove(&lake, "-m0.avro");
    assert_has(&lake.verdict("ALTER TABLE t ADD PARTITION FIELD b").await, "2 files");
    // A count for a note may be unknown. One that decides a verdict may not.
    assert_has(&lake.verdict("ALTER TABLE t DROP COLUMN b").await, "an unknown number of values");
    assert_has(&lake.error("ALTER TABLE t ALTER COLUMN b SET NOT NULL").await, "-m0.avro");
    remove(&lake, ".avro");
    assert_has(&lake.verdict("ALTER TABLE t ADD PARTITION FIELD b").await, "an unknown number of files");
    lake.run("ALTER TABLE t ADD PARTITION FIELD b").await;
    lake.run("ALTER TABLE t RENAME COLUMN b TO c, ADD COLUMN d INT, ALTER COLUMN a TYPE BIGINT").await;
}

#[tokio::test]
async fn a_null_parent_or_an_empty_list_is_no_null_of_the_field() {
    for metrics in ["full", "none"] {
        let lake = Lake::after(&format!(
            "CREATE TABLE t (s STRUCT<x INT, y INT>, l ARRAY<STRUCT<p INT, q INT>>, m MAP<STRING, INT>)
             TBLPROPERTIES ('write.metadata.metrics.default' = '{metrics}')"
        ))
        .await;
        let rows = [
            json!({"s": {"x": 1, "y": null}, "l": [{"p": 1, "q": null}, null, {"p": 2, "q": null}], "m": {"k": 1}}),
            json!({"s": null, "l": [], "m": {}}),
            json!({"s": null, "l": null, "m": null}),
        ];
        lake.insert("t", &rows).await;
        for path in ["s.x", "l.element.p", "m.value"] {
            assert_has(&require(&lake, path).await, "ok");
        }
        for (path, nulls) in [("s", 2), ("s.y", 1), ("l", 1), ("l.element", 1), ("l.element.q", 2), ("m", 1)] {
            assert_has(&require(&lake, path).await, &format!("blocked: It has {nulls} null"));
        }
    }
}

#[tokio::test]
async fn missing_statistics_give_a_ceiling_or_no_number() {
    let lake = Lake::after(
        "CREATE TABLE t (a INT, b INT, l ARRAY<INT>) TBLPROPERTIES ('write.metadata.metrics.default' = 'none');
         INSERT INTO t VALUES (1, NULL, [1]), (2, NULL, [2, 3])",
    )
    .await;
    assert_has(&lake.verdict("ALTER TABLE t DROP COLUMN b").await, "at most 2 values");
    assert_has(&lake.verdict("ALTER TABLE t DROP COLUMN l").await, "an unknown number of values");
}

#[tokio::test]
async fn files_older_than_a_column_hold_its_default_or_null() {
    let lake = Lake::after(
        "CREATE TABLE t (id INT, s STRUCT<x INT>) TBLPROPERTIES ('format-version' = '3');
         INSERT INTO t VALUES (1, {x: 1}), (2, NULL);
         ALTER TABLE t ADD COLUMNS (plain INT, filled INT DEFAULT 7, s.plain INT, s.filled INT DEFAULT 7);
         INSERT INTO t VALUES (3, {x: 1, plain: 1, filled: 1}, 1, 1)",
    )
    .await;
    assert_has(&require(&lake, "plain").await, "blocked: It has 2 nulls");
    assert_has(&require(&lake, "s.plain").await, "blocked: It has 1 null");
    assert_has(&require(&lake, "filled").await, "ok");
    assert_has(&require(&lake, "s.filled").await, "ok");
    assert_has(&lake.verdict("ALTER TABLE t DROP COLUMN filled").await, "Hides 3 values");
}

#[tokio::test]
async fn a_restore_counts_the_files_written_without_the_column() {
    let lake = Lake::after(
        "CREATE TABLE t (id INT, a INT); INSERT INTO t VALUES (1, 10); INSERT INTO t VALUES (2, NULL);
         ALTER TABLE t DROP COLUMN a; INSERT INTO t VALUES (3)",
    )
    .await;
    assert_has(&lake.verdict("ALTER TABLE t RESTORE COLUMN a").await, "(1 file) written without it");
}

/// Leaves the head of `main` to the branch `audit`, and takes `main` back to its first snapshot.
fn branch_off(lake: &Lake) {
    Forge::new(lake, "t").edit(|metadata| {
        let first = metadata["snapshots"][0]["snapshot-id"].clone();
        metadata["refs"]["audit"] = metadata["refs"]["main"].clone();
        metadata["refs"]["main"]["snapshot-id"] = first.clone();
        metadata["current-snapshot-id"] = first;
    });
}

#[tokio::test]
async fn a_null_on_another_branch_counts() {
    let lake = Lake::after("CREATE TABLE t (a INT); INSERT INTO t VALUES (1); INSERT INTO t VALUES (NULL)").await;
    branch_off(&lake);
    assert_eq!(lake.rows("SELECT * FROM t").await, "1");
    assert_has(&require(&lake, "a").await, "blocked: It has 1 null, on the branch audit.");
    lake.run("INSERT INTO t VALUES (NULL), (NULL)").await;
    assert_has(&require(&lake, "a").await, "blocked: It has 2 nulls, on the branches audit and main.");
}

#[tokio::test]
async fn a_date_on_another_branch_bars_a_timestamp_that_cannot_hold_it() {
    let lake = Lake::after(
        "CREATE TABLE t (d DATE) TBLPROPERTIES ('format-version' = '3');
         INSERT INTO t VALUES ('2024-01-01'); INSERT INTO t VALUES ('9999-12-31')",
    )
    .await;
    branch_off(&lake);
    remove(&lake, ".parquet");
    assert_has(&lake.verdict("ALTER TABLE t ALTER COLUMN d TYPE TIMESTAMP_NS").await, "1 file, on the branch audit");
}

#[tokio::test]
async fn a_restore_says_so_when_every_file_has_been_rewritten() {
    for metrics in ["full", "none"] {
        let lake = Lake::after(&format!(
            "CREATE TABLE t (id INT, ssn STRING) TBLPROPERTIES ('write.metadata.metrics.default' = '{metrics}');
             INSERT INTO t VALUES (1, 'x'); ALTER TABLE t DROP COLUMN ssn"
        ))
        .await;
        Forge::new(&lake, "t").edit(|metadata| {
            (metadata["refs"], metadata["current-snapshot-id"]) = (json!({}), json!(-1));
        });
        lake.run("INSERT INTO t VALUES (1)").await;
        assert_has(&lake.verdict("ALTER TABLE t RESTORE COLUMN ssn").await, "ok: None of its values remains");
    }
}

#[tokio::test]
async fn a_file_on_another_branch_bars_a_required_column() {
    let lake = Lake::after("CREATE TABLE t (a INT); INSERT INTO t VALUES (1)").await;
    Forge::new(&lake, "t").edit(|metadata| {
        metadata["refs"] = json!({"audit": metadata["refs"]["main"]});
        metadata["current-snapshot-id"] = json!(-1);
    });
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, "0");
    assert_has(&lake.verdict("ALTER TABLE t ADD COLUMN b INT NOT NULL").await, "blocked: Existing rows");
}

#[tokio::test]
async fn files_in_an_old_layout_are_counted_once_over_all_branches() {
    let lake = Lake::after(
        "CREATE TABLE t (a INT); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)",
    )
    .await;
    branch_off(&lake);
    let partition = "ALTER TABLE t ADD PARTITION FIELD a";
    lake.run(&format!("{partition}; INSERT INTO t VALUES (4), (5), (6), (7); ALTER TABLE t DROP PARTITION FIELD a"))
        .await;
    assert_has(&lake.verdict(partition).await, "stays in 3 files");
    assert_has(&lake.verdict("ALTER TABLE t ADD PARTITION FIELD bucket(2, a)").await, "stays in 7 files");
}

#[tokio::test]
async fn progress_counts_manifests_and_then_the_files_that_they_could_not_settle() {
    let lake = Lake::after(
        "CREATE TABLE t (a INT); INSERT INTO t VALUES (1);
         ALTER TABLE t SET TBLPROPERTIES ('write.metadata.metrics.column.a' = 'none'); INSERT INTO t VALUES (2)",
    )
    .await;
    let seen = Arc::new(Mutex::new(vec![]));
    let log = seen.clone();
    let session = lake
        .shared_session()
        .await
        .clone()
        .with_progress(move |step| log.lock().unwrap().push((step.task, step.done, step.total)));
    session.sql("ALTER TABLE t ALTER COLUMN a SET NOT NULL").await.unwrap();
    let (manifests, files) = ("Reading manifests", "Checking data files");
    assert_eq!(
        *seen.lock().unwrap(),
        [(manifests, 0, 2), (manifests, 1, 2), (manifests, 2, 2), (files, 0, 1), (files, 1, 1)]
    );
}

#[tokio::test]
async fn a_check_that_is_stopped_commits_nothing() {
    let lake = Lake::after("CREATE TABLE t (a INT); INSERT INTO t VALUES (1)").await;
    let (started, before) = (Arc::new(Notify::new()), lake.table_files("t", ""));
    let signal = started.clone();
    let session = lake.shared_session().await.clone().with_progress(move |_| signal.notify_one());
    let statement = &Statement::split("ALTER TABLE t ALTER COLUMN a SET NOT NULL").unwrap()[0];
    assert!(matches!(session.execute_until(statement, started.notified()).await, Err(Error::Interrupted)));
    assert_eq!(lake.table_files("t", ""), before);
}
