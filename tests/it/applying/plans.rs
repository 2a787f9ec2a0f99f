//! What is applied is what was saved, or nothing, on every kind of catalog.

use datafusion_evolve::{Error, SqlFile};

use super::{apply, dump, file, on_catalogs, plan, session_with, steps, try_apply};
use crate::lake::Lake;
use crate::support::{assert_has, rows};

const TABLES: &str = "
    CREATE TABLE orders (id INT NOT NULL, price DECIMAL(9, 2), note STRING, placed DATE) TBLPROPERTIES ('owner' = 'a');
    CREATE TABLE customers (id INT, name STRING, address STRUCT<city STRING, zip STRING>);
    CREATE TABLE same (id INT);
    INSERT INTO orders VALUES (1, 9.5, 'gift', '2024-01-02');
    INSERT INTO customers VALUES (1, 'Ann', {city: 'Oslo', zip: '0150'})";

const SCHEMA: &str = "
    CREATE OR EVOLVE TABLE orders (id INT NOT NULL, unit_price DECIMAL(9, 2) RENAMED FROM price, placed DATE NOT NULL)
    PARTITIONED BY (month(placed)) SORTED BY (id) TBLPROPERTIES ('owner' = 'b') ALLOW (drop_column(note));
    CREATE OR EVOLVE TABLE customers (id INT, name STRING, address STRUCT<city STRING>, tier INT) ALLOW (drop_column);
    CREATE OR EVOLVE TABLE same (id INT);
    CREATE OR EVOLVE TABLE refunds (id INT NOT NULL, parts ARRAY<STRUCT<a INT>>, day DATE) PARTITIONED BY (day);";

on_catalogs!(
    [disk, sqlite, fake_rest, postgres: "needs PostgreSQL", java_rest: "needs Iceberg Java's REST handlers"],
    [
        a_saved_plan_is_applied_once_and_undone,
        a_hotfix_after_the_review_stops_every_table,
        a_null_after_the_review_stops_every_table,
        statements_on_one_table_build_on_each_other,
        appends_meanwhile_lose_no_row
    ]
);

async fn a_saved_plan_is_applied_once_and_undone(lake: Lake) {
    let session = session_with(&lake, TABLES).await;
    let (before, planned) = (dump(&session, &lake).await, plan(&session, SCHEMA).await);
    let saved = planned.to_sql().unwrap();
    assert_eq!(dump(&session, &lake).await, before);

    let rehearsed = session.rehearse(&file(&saved)).await.unwrap();
    let (undo, applied) = (rehearsed.undo_sql().unwrap(), session.apply(&rehearsed).await.unwrap());
    let sorted = |run| itertools::sorted(steps(run)).collect::<Vec<_>>();
    assert_eq!(sorted(&applied), sorted(&planned));
    let has_transactions = lake.properties.contains_key("uri");
    assert_eq!(applied.notices().is_empty(), has_transactions, "{:?}", applied.notices());
    assert_eq!(steps(&plan(&session, SCHEMA).await), [""; 0]);
    assert_eq!(rows(&session, "SELECT * FROM orders").await, ["1 9.50 2024-01-02"]);
    assert_eq!(
        rows(&session, "INSERT INTO refunds VALUES (1, NULL, '2024-01-02'); SELECT id FROM refunds").await,
        ["1"]
    );

    let again = apply(&session, &saved).await;
    assert_eq!(steps(&again), [""; 0]);
    assert_has(&again.notices()[0], "Done by an earlier run");

    let refusal = try_apply(&session, &undo).await.unwrap_err().to_string();
    assert_has(&refusal, "refunds, so it was not dropped");
    assert_eq!(steps(&plan(&session, SCHEMA).await), [""; 0]);
    for _ in 0..2 {
        apply(&session, &undo.replace(" EXPECT EMPTY", "")).await;
        assert_eq!(dump(&session, &lake).await, before);
    }
    assert_eq!(rows(&session, "SELECT note, address['zip'] FROM orders, customers").await, ["gift 0150"]);
}

async fn a_hotfix_after_the_review_stops_every_table(lake: Lake) {
    let session = session_with(&lake, TABLES).await;
    let planned = plan(&session, SCHEMA).await;
    let hotfixes = ["ALTER TABLE customers SET TBLPROPERTIES ('x' = '1')", "DROP TABLE customers"];
    for hotfix in hotfixes {
        rows(&session, hotfix).await;
        let before = dump(&session, &lake).await;
        // The first is caught by the rehearsal, and the second just before the commit.
        for outcome in [try_apply(&session, &planned.to_sql().unwrap()).await, session.apply(&planned).await] {
            assert_has(&outcome.unwrap_err().to_string(), ".customers");
            assert_eq!(dump(&session, &lake).await, before);
        }
    }
}

async fn a_null_after_the_review_stops_every_table(lake: Lake) {
    let session = session_with(&lake, TABLES).await;
    let (before, planned) = (dump(&session, &lake).await, plan(&session, SCHEMA).await);
    rows(&session, "INSERT INTO orders (id) VALUES (2)").await;
    for outcome in [try_apply(&session, &planned.to_sql().unwrap()).await, session.apply(&planned).await] {
        assert!(matches!(&outcome, Err(Error::Blocked(plan)) if plan.table.ends_with("orders")), "{outcome:?}");
        assert_eq!(dump(&session, &lake).await, before);
    }
}

async fn statements_on_one_table_build_on_each_other(lake: Lake) {
    let session = session_with(&lake, TABLES).await;
    let script = "
        ALTER TABLE orders ADD COLUMN a INT, RENAME COLUMN note TO remark;
        CREATE TABLE fresh (a INT, b INT);
        ALTER TABLE orders DROP COLUMN remark, ADD PARTITION FIELD a, ALTER COLUMN placed SET NOT NULL;
        ALTER TABLE fresh DROP COLUMN a, ADD COLUMN c INT;
        ALTER TABLE orders RESTORE COLUMN remark FIRST, WRITE ORDERED BY (remark);
        CREATE TABLE fleeting (a INT);
        DROP TABLE fleeting;";
    let saved = plan(&session, script).await.to_sql().unwrap();
    assert!(saved.matches("EXPECT VERSION").count() == 1 && !saved.contains("fleeting"), "{saved}");
    apply(&session, &saved).await;
    assert_eq!(rows(&session, "SELECT * FROM orders").await, ["gift 1 9.50 2024-01-02 NULL"]);
    assert_eq!(rows(&session, "SELECT op FROM schema_history('fresh')").await, ["add_column"; 2]);
    assert_has(&dump(&session, &lake).await, "fresh (\n  b INT,\n  c INT\n)");
    assert_eq!(steps(&apply(&session, &saved).await), [""; 0]);
}

async fn append(lake: &Lake, table: &str) {
    let writer = lake.session().await;
    for value in 1..=5 {
        rows(&writer, &format!("INSERT INTO {table} VALUES ({value})")).await;
    }
}

async fn appends_meanwhile_lose_no_row(lake: Lake) {
    let patient = "TBLPROPERTIES ('commit.retry.num-retries' = '100', 'commit.retry.min-wait-ms' = '1', 'commit.retry.max-wait-ms' = '50')";
    let tables = format!(
        "CREATE TABLE a (x INT) {patient}; CREATE TABLE b (x INT) {patient}; INSERT INTO a VALUES (0); INSERT INTO b VALUES (0)"
    );
    let session = session_with(&lake, &tables).await;
    let planned =
        plan(&session, "ALTER TABLE a ALTER COLUMN x SET NOT NULL; ALTER TABLE b ALTER COLUMN x SET NOT NULL").await;
    let (applied, (), ()) = tokio::join!(session.apply(&planned), append(&lake, "a"), append(&lake, "b"));
    applied.unwrap();
    assert_eq!(dump(&session, &lake).await.matches("x INT NOT NULL").count(), 2);
    assert_eq!(rows(&session, "SELECT (SELECT sum(x) FROM a), (SELECT sum(x) FROM b)").await, ["15 15"]);
}

#[tokio::test]
async fn every_obstacle_is_named_and_nothing_changes() {
    let lake = Lake::disk();
    let session = session_with(&lake, TABLES).await;
    let before = dump(&session, &lake).await;
    let script = "CREATE SCHEMA more; ALTER TABLE same ADD COLUMN b INT;
        ALTER TABLE orders ALTER COLUMN note TYPE INT; ALTER TABLE customers EVOLVE TO (id INT)";
    let error = try_apply(&session, script).await.unwrap_err().to_string();
    ["type_change note", "delete_column name", "Nothing was changed."].iter().for_each(|part| assert_has(&error, part));
    assert_eq!(dump(&session, &lake).await, before);
    assert_eq!(rows(&session, "SHOW SCHEMAS").await.len(), 1);
}

#[tokio::test]
async fn only_changes_to_definitions_are_taken() {
    let lake = Lake::disk();
    let session = session_with(&lake, TABLES).await;
    let others = [
        "INSERT INTO same VALUES (1)",
        "SELECT 1",
        "CREATE TABLE t AS SELECT 1 a",
        "DROP TABLE same PURGE",
        "MIGRATE UP FROM 'x'",
    ];
    for other in others {
        let error = try_apply(&session, &format!("ALTER TABLE same ADD COLUMN b INT;\n{other}")).await.unwrap_err();
        assert_has(&error.to_string(), "file.sql:2: Only changes to definitions");
    }
    assert_eq!(session.definition("same").await.unwrap().schema.columns.len(), 1);
}

#[tokio::test]
async fn planning_leaves_the_session_as_it_was() {
    let lake = Lake::disk();
    let session = session_with(&lake, "CREATE TABLE t (a INT); CREATE VIEW wanted AS SELECT 1 AS b").await;
    let planned =
        plan(&session, "CREATE SCHEMA more; CREATE TABLE u SCHEMA OF wanted; USE more; CREATE TABLE t (c INT)").await;
    assert_eq!(rows(&session, "SELECT count(a) FROM t").await, ["0"]);
    let applied = session.apply(&planned).await.unwrap();
    assert_eq!(applied.plans()[1].table, "more.t");
    assert_eq!(rows(&session, "SELECT count(b), count(c) FROM u, more.t").await, ["0 0"]);
}

#[tokio::test]
async fn a_plan_that_was_cut_short_is_refused() {
    let lake = Lake::disk();
    let saved = plan(&session_with(&lake, TABLES).await, SCHEMA).await.to_sql().unwrap();
    let lines: Vec<_> = saved.lines().collect();
    for kept in 1..lines.len() {
        assert_has(&SqlFile::new("p", &lines[..kept].join("\n")).unwrap_err().to_string(), "cut short");
    }
    assert_has(&SqlFile::new("p", &saved.replace('\n', "\r")).unwrap_err().to_string(), "bare CR");
    std::fs::write(lake.folder().join("plan.sql"), "").unwrap();
    assert_has(&SqlFile::read(lake.folder().join("plan.sql")).unwrap_err().to_string(), "plan.sql is empty");
    assert_has(
        &SqlFile::new("p", &saved.replacen("format 1", "format 2", 1)).unwrap_err().to_string(),
        "does not know",
    );
}

#[tokio::test]
async fn an_undo_names_what_it_cannot_take_back() {
    let lake = Lake::disk();
    let session = session_with(&lake, TABLES).await;
    let script = "DROP TABLE same; ALTER TABLE orders ALTER COLUMN id TYPE BIGINT, DROP COLUMN note, SET TBLPROPERTIES ('format-version' = '3')";
    let planned = plan(&session, script).await;
    let undo = planned.undo_sql().unwrap();
    let named: Vec<_> = undo.lines().filter(|line| line.starts_with("-- Cannot be undone")).collect();
    assert_eq!(named.len(), 3, "{undo}");
    ["ALTER COLUMN id TYPE BIGINT", "'format-version' = '3'", "DROP TABLE"]
        .iter()
        .zip(named)
        .for_each(|(part, line)| assert_has(line, part));
    session.apply(&planned).await.unwrap();
    assert_eq!(steps(&apply(&session, &undo).await), ["restore_column note"]);
    assert_eq!(rows(&session, "SELECT note FROM orders").await, ["gift"]);
}
