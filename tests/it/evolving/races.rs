//! Another writer commits between a statement's plan and its commit.

use std::sync::Mutex;

use datafusion_evolve::{Error, Result, Session};
use tempfile::TempDir;

use crate::support::{assert_has, rows, session_in, try_rows};

const TABLE: &str =
    "CREATE TABLE t (id INT, a INT, b INT, s STRUCT<x INT>) TBLPROPERTIES ('commit.retry.min-wait-ms' = '1');
                     INSERT INTO t (id, a, b) VALUES (1, 2, 3)";

/// A session that runs the next of `winners` whenever it starts on the manifests, which a `NOT NULL` makes it do.
async fn racing(winners: &[&str]) -> (Session, TempDir) {
    let folder = TempDir::new().unwrap();
    let rival = session_in(folder.path());
    rows(&rival, TABLE).await;
    let winners = Mutex::new(winners.iter().rev().map(|sql| sql.to_string()).collect::<Vec<_>>());
    let session = session_in(folder.path()).with_progress(move |progress| {
        if (progress.task, progress.done) == ("Reading manifests", 0)
            && let Some(sql) = winners.lock().unwrap().pop()
        {
            let run = || tokio::runtime::Runtime::new().unwrap().block_on(rows(&rival, &sql));
            std::thread::scope(|scope| drop(scope.spawn(run)));
        }
    });
    (session, folder)
}

/// The loser's outcome, and the table's columns at the end.
async fn race(winner: &str, loser: &str) -> (Result<Vec<String>>, String) {
    let (session, _folder) = racing(&[winner]).await;
    let outcome = try_rows(&session, loser).await;
    let columns = session.definition("t").await.unwrap().schema.columns.clone();
    let columns =
        columns.iter().map(|column| format!("{}{}{}", column.name, column.id, if column.required { "!" } else { "" }));
    (outcome, columns.collect::<Vec<_>>().join(" "))
}

const REQUIRE_ID: &str = "ALTER TABLE t ALTER COLUMN id SET NOT NULL";

#[tokio::test]
async fn changes_that_do_not_meet_both_land() {
    let (outcome, columns) = race("ALTER TABLE t ADD COLUMN c INT", &format!("{REQUIRE_ID}, ADD COLUMN d INT")).await;
    assert_eq!(outcome.unwrap().len(), 2);
    assert_eq!(columns, "id1! a2 b3 s4 c6 d7");
}

#[tokio::test]
async fn the_same_change_twice_lands_once() {
    let evolve = "ALTER TABLE t EVOLVE TO (id INT NOT NULL, c INT) KEEP OTHER COLUMNS";
    let (outcome, columns) = race(evolve, evolve).await;
    assert_eq!(outcome.unwrap().len(), 0);
    assert_eq!(columns, "id1! a2 b3 s4 c6");
}

#[tokio::test]
async fn the_data_is_checked_again() {
    let (outcome, columns) = race("INSERT INTO t (a) VALUES (9)", REQUIRE_ID).await;
    assert_has(&outcome.unwrap_err().to_string(), "It has 1 null.");
    assert_eq!(columns, "id1 a2 b3 s4");

    let (outcome, columns) = race("INSERT INTO t (id) VALUES (9)", REQUIRE_ID).await;
    assert_eq!((outcome.unwrap().len(), columns.as_str()), (1, "id1! a2 b3 s4"));
}

#[tokio::test]
async fn a_plan_that_would_mean_something_else_is_a_conflict() {
    let whole = "ALTER TABLE t EVOLVE TO (id INT NOT NULL, a INT, b INT, s STRUCT<x INT>) ALLOW (drop_column)";
    let swap = "ALTER TABLE t RENAME COLUMN a TO z, RENAME COLUMN b TO a, RENAME COLUMN z TO b";
    let and = |step: &str| format!("{REQUIRE_ID}, {step}");
    for (winner, loser, named) in [
        ("ALTER TABLE t ADD COLUMN c INT", whole.into(), "add_column c"),
        ("ALTER TABLE t ADD COLUMN c STRING", and("ADD COLUMN c INT"), "add_column c"),
        ("ALTER TABLE t ALTER COLUMN id COMMENT 'x'", REQUIRE_ID.into(), "set_comment id"),
        ("ALTER TABLE t ADD COLUMN s.y INT", and("DROP COLUMN s"), "add_column s.y"),
        ("ALTER TABLE t DROP COLUMN s, ADD COLUMN s STRUCT<x INT>", and("ADD COLUMN s.y INT"), "delete_column s"),
        (swap, and("DROP COLUMN a"), "rename_column"),
        (swap, and("ADD PARTITION FIELD a"), "rename_column"),
        (swap, and("WRITE ORDERED BY (a)"), "rename_column"),
        ("ALTER TABLE t WRITE ORDERED BY (b)", and("WRITE ORDERED BY (a)"), "the sort order"),
        ("ALTER TABLE t SET TBLPROPERTIES ('k' = '1')", and("SET TBLPROPERTIES ('k' = '2')"), "the property k"),
    ] {
        let (outcome, columns) = race(winner, &loser).await;
        let Err(Error::Conflict(message)) = outcome else { panic!("{loser} after {winner} gave {outcome:?}") };
        assert_has(&message, named);
        assert!(columns.starts_with("id1 "), "{columns}");
    }
}

#[tokio::test]
async fn a_table_of_the_same_name_is_another_table() {
    let (outcome, columns) = race("DROP TABLE t; CREATE TABLE t (id INT)", REQUIRE_ID).await;
    assert!(matches!(outcome, Err(Error::Conflict(_))), "{outcome:?}");
    assert_eq!(columns, "id1");
}

#[tokio::test]
async fn an_expected_version_outlives_appends_and_no_other_change() {
    for (winner, holds) in [("INSERT INTO t (id) VALUES (9)", true), ("ALTER TABLE t ADD COLUMN c INT", false)] {
        let (session, _folder) = racing(&[winner]).await;
        let version = rows(&session, "SELECT table_version('t')").await.remove(0);
        let outcome = try_rows(&session, &format!("{REQUIRE_ID} EXPECT VERSION '{version}'")).await;
        assert_eq!(outcome.is_ok(), holds, "{outcome:?}");
    }
}

#[tokio::test]
async fn retries_end_as_the_table_says() {
    for (winners, lands) in [(4, true), (5, false)] {
        let (session, _folder) = racing(&vec!["INSERT INTO t (id) VALUES (9)"; winners]).await;
        match try_rows(&session, REQUIRE_ID).await {
            Ok(_) => assert!(lands),
            Err(error) => assert_has(&error.to_string(), if lands { "no error" } else { "commit.retry.num-retries" }),
        }
    }
}
