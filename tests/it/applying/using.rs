//! Saved plans that rewrite data.

use datafusion_evolve::{Error, Hazard};

use super::{apply, dump, on_catalogs, plan, session_with, steps, try_apply};
use crate::lake::Lake;
use crate::shell::Home;
use crate::support::{assert_has, rows, try_rows};

const TABLES: &str = "
    CREATE TABLE a (id INT, qty STRING NOT NULL, cents BIGINT) SORTED BY (qty);
    CREATE TABLE b (id INT, code STRING);
    INSERT INTO a VALUES (1, ' 7', 999);
    INSERT INTO b VALUES (1, '042')";

const SCHEMA: &str = "
    CREATE OR EVOLVE TABLE a (id INT, qty INT NOT NULL USING CAST(trim(qty) AS INT), total DECIMAL(9, 2) USING cents / 100.0)
    ALLOW (drop_column(cents));
    CREATE OR EVOLVE TABLE b (id INT, code INT USING TRY_CAST(code AS INT));
    CREATE OR EVOLVE TABLE c (id INT);";

const VALUES: &str = "SELECT * FROM a JOIN b USING (id) ORDER BY id";

on_catalogs!(
    [disk, sqlite, postgres: "needs PostgreSQL", java_rest: "needs Iceberg Java's REST handlers"],
    [rewrites_are_saved_applied_and_undone, a_value_since_the_review_stops_every_table, two_rewrites_of_a_table_are_one_commit]
);

async fn rewrites_are_saved_applied_and_undone(lake: Lake) {
    let session = session_with(&lake, TABLES).await;
    let (before, planned) = (dump(&session, &lake).await, plan(&session, SCHEMA).await);
    assert_has(&planned.to_markdown(), "using `TRY_CAST(code AS INT)`");
    let (saved, undo) = (planned.to_sql().unwrap(), planned.undo_sql().unwrap());
    rows(&session, "INSERT INTO a VALUES (2, '8', 50); INSERT INTO b VALUES (2, NULL)").await;
    apply(&session, &saved).await;
    assert_eq!(rows(&session, VALUES).await, ["1 7 9.99 42", "2 8 0.50 NULL"]);
    assert_eq!(steps(&apply(&session, &saved).await), [""; 0]);
    assert_eq!(steps(&plan(&session, SCHEMA).await), [""; 0]);

    apply(&session, &undo).await;
    assert_eq!(dump(&session, &lake).await, before);
    assert_eq!(rows(&session, VALUES).await, ["1  7 999 042", "2 8 50 NULL"]);
}

async fn a_value_since_the_review_stops_every_table(lake: Lake) {
    let session = session_with(&lake, TABLES).await;
    let (before, planned) = (dump(&session, &lake).await, plan(&session, SCHEMA).await);
    rows(&session, "INSERT INTO b VALUES (2, 'n/a')").await;
    for outcome in [try_apply(&session, &planned.to_sql().unwrap()).await, session.apply(&planned).await] {
        assert!(
            matches!(&outcome, Err(error @ Error::Blocked(_)) if error.to_string().contains("loses_values")),
            "{outcome:?}"
        );
        assert_eq!(dump(&session, &lake).await, before);
        assert_eq!(rows(&session, VALUES).await, ["1  7 999 042"]);
    }
}

async fn two_rewrites_of_a_table_are_one_commit(lake: Lake) {
    let session = session_with(&lake, TABLES).await;
    let script = "ALTER TABLE b ALTER COLUMN code TYPE INT USING CAST(code AS INT);
        ALTER TABLE b ADD COLUMN twice INT USING code * 2; ALTER TABLE a DROP COLUMN cents PURGE";
    let planned = plan(&session, script).await;
    let undo = planned.undo_sql().unwrap();
    assert_has(&undo, ": DROP COLUMN cents PURGE. The column comes back without its values.");
    apply(&session, &planned.to_sql().unwrap()).await;
    assert_eq!(rows(&session, VALUES).await, ["1  7 42 84"]);
    let commits = "SELECT count(DISTINCT changed_at) FROM table_history('b') WHERE op LIKE '%column'";
    assert_eq!(rows(&session, commits).await, ["1"]);
    apply(&session, &undo).await;
    assert_eq!(rows(&session, VALUES).await, ["1  7 NULL 042"]);
}

#[tokio::test]
async fn a_denied_rewrite_writes_no_file() {
    let lake = Lake::disk();
    let session = session_with(&lake, TABLES).await;
    session.deny([Hazard::RewritesData]);
    let refusal =
        try_rows(&session, "ALTER TABLE b ALTER COLUMN code TYPE INT USING CAST(code AS INT)").await.unwrap_err();
    assert_has(&refusal.to_string(), "denies rewrites_data");
    let (folder, up) = (lake.folder().display(), "-- migrate:up\nALTER TABLE b ALTER COLUMN code TYPE INT USING code;");
    std::fs::create_dir(format!("{folder}/m")).and(std::fs::write(format!("{folder}/m/0001.sql"), up)).unwrap();
    let refusal = try_rows(&session, &format!("MIGRATE UP FROM '{folder}/m'")).await.unwrap_err();
    assert_has(&refusal.to_string(), "denies rewrites_data");
    assert_eq!(std::fs::read_dir(format!("{}/{}/b/data", lake.warehouse(), lake.namespace)).unwrap().count(), 1);
}

#[tokio::test]
async fn a_saved_plan_allows_no_more_rows_than_were_reviewed() {
    let lake = Lake::disk();
    let session = session_with(&lake, &format!("{TABLES}; INSERT INTO b VALUES (2, 'n/a'), (3, '0.004')")).await;
    let change = "ALTER TABLE b ALTER COLUMN code TYPE DECIMAL(9, 2) USING TRY_CAST(code AS DECIMAL(9, 2))";
    let saved = plan(&session, &format!("{change} ALLOW (loses_values, rounds_values MAX 5)")).await.to_sql().unwrap();
    assert_has(&saved, "ALLOW (loses_values(code) MAX 1, rounds_values(code) MAX 5)");
    assert!(!saved.contains("n/a"));

    rows(&session, "INSERT INTO b VALUES (4, 'none'), (5, '0.006')").await;
    assert_has(&try_apply(&session, &saved).await.unwrap_err().to_string(), "more than the MAX 1 of loses_values");
    apply(&session, &saved.replace("MAX 1", "MAX 2")).await;
    assert_eq!(rows(&session, "SELECT code FROM b ORDER BY id").await, ["42.00", "NULL", "0.00", "NULL", "0.01"]);
}

#[test]
fn the_report_has_the_counts_and_no_value_of_any_row() {
    let home = Home::new();
    home.csv(
        "CREATE TABLE t (k STRING NOT NULL, a STRING, b STRING, c STRING, PRIMARY KEY (k));
         INSERT INTO t VALUES ('04242', 'secret1', 'secret2', '4242.5'), ('4242', 'secret3', '1', '1')",
    );
    let failing = "ALTER TABLE t ALTER COLUMN a TYPE INT USING a, ADD COLUMN n INT NOT NULL USING TRY_CAST(b AS INT)";
    let losing = "ALTER TABLE t ALTER COLUMN k TYPE INT USING k, ALTER COLUMN b TYPE INT USING TRY_CAST(b AS INT),
                  ALTER COLUMN c TYPE DECIMAL(9, 0) USING c";
    let cases = [
        (failing, &["It fails for 2 rows in all.", "It fails for 1 row in all."][..]),
        (losing, &["Gives 2 rows a key", "Turns 1 value into NULL.", "Rounds 1 value."]),
    ];
    for ((change, counts), mode) in itertools::iproduct!(cases, [&["--dry-run", "-f"][..], &["--apply"], &["-f"]]) {
        home.write("change.sql", change);
        let report = home.run(&[&["--format", "markdown"], mode, &["change.sql"]].concat()).out;
        counts.iter().for_each(|count| assert_has(&report, count));
        assert!(!report.contains("secret") && !report.contains("4242"), "{report}");
    }
}
