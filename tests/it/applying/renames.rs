//! Renaming tables, alone and in a plan.

use datafusion_evolve::Error;

use super::{apply, dump, on_catalogs, plan, session_with, steps};
use crate::lake::Lake;
use crate::support::{assert_has, rows, try_rows};

const TABLES: &str =
    "CREATE TABLE a (x INT); CREATE TABLE b (y INT); INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)";

on_catalogs!(
    [sqlite, postgres: "needs PostgreSQL", java_rest: "needs Iceberg Java's REST handlers"],
    [a_table_keeps_its_rows, a_hint_can_stay, names_change_hands_once]
);

async fn a_table_keeps_its_rows(lake: Lake) {
    let (session, here) = (session_with(&lake, TABLES).await, &lake.namespace);
    let preview = "SELECT op, hazards, sql, undo_sql FROM explain_migration('ALTER TABLE a RENAME TO c')";
    let expected = format!(
        "rename_table breaks_queries ALTER TABLE {here}.a RENAME TO {here}.c ALTER TABLE {here}.c RENAME TO {here}.a"
    );
    assert_eq!(rows(&session, preview).await, [expected]);
    for (name, obstacle) in [("b", "exists already"), ("absent.a", "Schema absent does not exist")] {
        let error = try_rows(&session, &format!("ALTER TABLE a RENAME TO {name}")).await.unwrap_err();
        assert!(matches!(error, Error::Blocked(_)), "{error}");
        assert_has(&error.to_string(), obstacle);
    }
    let moves = format!(
        "CREATE SCHEMA {here}2; ALTER TABLE a RENAME TO {here}2.\"A'\"; ALTER TABLE {here}2.\"A'\" RENAME TO c"
    );
    rows(&session, &moves).await;
    assert_eq!(rows(&session, &format!("INSERT INTO {here}2.c VALUES (3); SELECT sum(x) FROM {here}2.c")).await, ["4"]);
    assert_eq!(rows(&session, &format!("SHOW TABLES IN {here}")).await, [format!("iceberg {here} b")]);
}

async fn a_hint_can_stay(lake: Lake) {
    let session = session_with(&lake, TABLES).await;
    let before = dump(&session, &lake).await;
    assert_has(
        &try_rows(&session, "CREATE OR EVOLVE TABLE c (z INT) RENAMED FROM a").await.unwrap_err().to_string(),
        "ALLOW",
    );
    assert_has(
        &try_rows(&session, "CREATE OR EVOLVE TABLE b (y INT) RENAMED FROM a").await.unwrap_err().to_string(),
        "Both",
    );
    assert_eq!(dump(&session, &lake).await, before);

    let statement = "CREATE OR EVOLVE TABLE c (x INT, z INT) RENAMED FROM a";
    let ops =
        async |statement: &str| rows(&session, &format!("SELECT op, status FROM evolve_table('{statement}')")).await;
    session.register_evolve_table();
    assert_eq!(ops(statement).await, ["add_column applied", "rename_table applied"]);
    assert_eq!(ops(statement).await, [""; 0]);
    assert_eq!(rows(&session, "SELECT * FROM c").await, ["1 NULL"]);
    assert_eq!(ops("CREATE OR EVOLVE TABLE d RENAMED FROM absent (x INT)").await, ["create_table applied"]);
}

/// A second run of the plan, or of its undo, must not take the new bearer of a name for the old.
async fn names_change_hands_once(lake: Lake) {
    let session = session_with(&lake, TABLES).await;
    let scripts = [
        (
            "ALTER TABLE a RENAME TO t; ALTER TABLE b RENAME TO a; ALTER TABLE t RENAME TO b; ALTER TABLE b ADD COLUMN z INT",
            "2 1",
        ),
        ("ALTER TABLE a RENAME TO old; CREATE TABLE a (x INT)", "NULL 2"),
    ];
    let values = "SELECT (SELECT max(v) FROM (SELECT * FROM a) t(v)) AS of_a, (SELECT max(v) FROM (SELECT * EXCEPT (z) FROM b) t(v)) AS of_b";
    for (script, expected) in scripts {
        let (before, planned) = (dump(&session, &lake).await, plan(&session, script).await);
        let (saved, undo) = (planned.to_sql().unwrap(), planned.undo_sql().unwrap());
        assert_has(&apply(&session, &saved).await.notices()[0], "no transaction can hold a rename");
        assert_eq!(steps(&apply(&session, &saved).await), [""; 0]);
        let values = if script.contains(" z ") { values.into() } else { values.replace(" EXCEPT (z)", "") };
        assert_eq!(rows(&session, &values).await, [expected]);
        for _ in 0..2 {
            apply(&session, &undo).await;
            assert_eq!(dump(&session, &lake).await, before);
            assert_eq!(rows(&session, "SELECT x, y FROM a, b").await, ["1 2"]);
        }
    }
}
