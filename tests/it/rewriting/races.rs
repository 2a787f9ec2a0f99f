//! Another writer commits while the files are rewritten.

use std::task::Poll;

use datafusion_evolve::{Error, SqlFile};
use tempfile::TempDir;

use super::{CONVERT, parquet_files, racing, table};
use crate::support::{assert_has, rows, try_rows};

#[tokio::test]
async fn after_each_lost_race_only_the_new_file_is_rewritten() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 3).await;
    let appends: Vec<_> = (4..=12).map(|id| format!("INSERT INTO t VALUES ({id}, '{id}')")).collect();
    let loser = racing(folder.path(), &appends.iter().map(String::as_str).collect::<Vec<_>>());
    assert_has(&rows(&loser, CONVERT).await[0], "Rewrites 12 rows in 12 files");
    assert_eq!(rows(&session, "SELECT count(*) FROM t WHERE id = qty").await, ["12"]);
    assert_eq!(parquet_files(folder.path()).len(), 24);
}

#[tokio::test]
async fn a_bad_value_that_arrives_meanwhile_blocks_the_step() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 1).await;
    let error = try_rows(&racing(folder.path(), &["INSERT INTO t VALUES (2, 'two')"]), CONVERT).await.unwrap_err();
    assert_has(&error.to_string(), "qty = 'two'");
    assert_eq!(rows(&session, "SELECT qty FROM t ORDER BY id").await, ["01", "two"]);
}

#[tokio::test]
async fn a_winner_that_takes_the_new_field_id_costs_the_files_and_no_value() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 1).await;
    rows(&racing(folder.path(), &["ALTER TABLE t ADD COLUMN other INT"]), CONVERT).await;
    assert_eq!(rows(&session, "SELECT * FROM t").await, ["1 1 NULL"]);
}

#[tokio::test]
async fn of_two_runs_one_converts() {
    let target = "ALTER TABLE t EVOLVE TO (id INT, qty INT USING CAST(qty AS INT) * 10)";
    let step = "ALTER TABLE t ALTER COLUMN qty TYPE STRING USING qty || '0'";
    for (sql, is_conflict, expected) in [(target, false, "10"), (step, true, "010")] {
        let folder = TempDir::new().unwrap();
        let session = table(folder.path(), 1).await;
        match try_rows(&racing(folder.path(), &[sql]), sql).await {
            Ok(steps) => assert!(steps.is_empty() && !is_conflict),
            Err(error) => assert!(matches!(error, Error::Conflict(_)) && is_conflict, "{error}"),
        }
        assert_eq!(rows(&session, "SELECT qty FROM t").await, [expected]);
    }
}

#[tokio::test]
async fn a_winner_that_changes_what_the_expression_reads_is_a_conflict() {
    let folder = TempDir::new().unwrap();
    table(folder.path(), 1).await;
    let loser = racing(folder.path(), &["ALTER TABLE t ALTER COLUMN id TYPE INT USING id * 100"]);
    let outcome = try_rows(&loser, "ALTER TABLE t ADD COLUMN next INT USING id + 1").await;
    assert!(matches!(outcome, Err(Error::Conflict(_))), "{outcome:?}");
}

#[tokio::test]
async fn an_apply_that_has_lost_a_race_is_stopped_before_its_rewrite_ends() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 1).await;
    let approved = session.rehearse(&[SqlFile::new("t.sql", CONVERT).unwrap()]).await.unwrap();
    let loser = racing(folder.path(), &[&"INSERT INTO t VALUES (2, '2');".repeat(40)]);
    // The winner's 40 files are rewritten only once the first attempt has lost.
    let is_rewriting_again = std::future::poll_fn(|_| match parquet_files(folder.path()).len() {
        43.. => Poll::Ready(()),
        _ => Poll::Pending,
    });
    assert!(matches!(loser.apply_until(&approved, is_rewriting_again).await, Err(Error::Interrupted)));
    assert!(parquet_files(folder.path()).len() < 82);
    assert_eq!(rows(&session, "SELECT qty FROM t WHERE id = 1").await, ["01"]);
}
