//! The session inside somebody else's program.

use std::sync::Arc;

use datafusion::prelude::{SQLOptions, SessionContext};
use datafusion_evolve::{Catalog, Column, Error, Hazard, Session, Statement, Status, Target, Type};
use tempfile::TempDir;

use crate::support::{assert_has, cells, rows, session_in, try_rows};

async fn with_table() -> (Session, TempDir) {
    let folder = TempDir::new().unwrap();
    let session = session_in(folder.path());
    session.register_evolve_table();
    rows(&session, "CREATE TABLE t (id INT, note STRING); INSERT INTO t VALUES (1, 'x')").await;
    (session, folder)
}

fn files_in(folder: &std::path::Path) -> usize {
    std::fs::read_dir(folder)
        .map_or(1, |entries| entries.map(|entry| files_in(&entry.unwrap().path())).sum::<usize>() + 1)
}

const ADD: &str = "SELECT op FROM evolve_table('ALTER TABLE t ADD COLUMN a INT')";

#[tokio::test]
async fn collecting_a_result_twice_repeats_no_write() {
    let (session, _folder) = with_table().await;
    for sql in ["ALTER TABLE t ADD COLUMN b INT", "INSERT INTO t (id) VALUES (2)", ADD] {
        let frame = session.sql(sql).await.unwrap();
        assert_eq!(cells(&frame.clone().collect().await.unwrap()), cells(&frame.collect().await.unwrap()));
    }
    assert_eq!(rows(&session, "SELECT * FROM t ORDER BY id").await, ["1 x NULL NULL", "2 NULL NULL NULL"]);
}

#[tokio::test]
async fn a_read_only_session_writes_by_no_route() {
    let (session, folder) = with_table().await;
    let prepare =
        format!("CREATE VIEW v AS {ADD}; PREPARE add AS {ADD}; PREPARE fill AS INSERT INTO t (id) VALUES (2)");
    rows(&session, &prepare).await;
    let reader = session.clone().with_options(SQLOptions::new().with_allow_ddl(false).with_allow_dml(false));
    let (before, root) = (files_in(folder.path()), folder.path().display());
    for sql in [
        "ALTER TABLE t ADD COLUMN a INT",
        "CREATE TABLE u (a INT)",
        "CREATE TABLE u AS SELECT 1 AS a",
        "DROP TABLE t",
        "CREATE SCHEMA s",
        "INSERT INTO t (id) VALUES (2)",
        "EXPLAIN ANALYZE INSERT INTO t (id) VALUES (2)",
        &format!("COPY t TO '{root}/t.csv'"),
        &format!("CREATE CATALOG c WITH ('uri' = 'sqlite:///{root}/c.db', 'warehouse' = '{root}')"),
        &format!("EXPLAIN MIGRATION ALTER TABLE t ADD COLUMN a INT INTO '{root}/m/'"),
        ADD,
        &format!("SELECT ({ADD})"),
        "SELECT * FROM v",
        "EXECUTE add",
        "EXECUTE fill",
    ] {
        let error = try_rows(&reader, sql).await.expect_err(sql).to_string();
        assert!(error.contains("DDL") || error.contains("DML"), "{sql}: {error}");
    }
    let no_settings = session.clone().with_options(SQLOptions::new().with_allow_statements(false));
    assert!(try_rows(&no_settings, "USE default").await.unwrap_err().to_string().contains("allow no statements"));
    let no_rows = session.with_options(SQLOptions::new().with_allow_dml(false));
    try_rows(&no_rows, "SELECT * FROM evolve_table('CREATE TABLE u AS SELECT 1 AS a')").await.unwrap_err();
    reader.evolve("t", &Target::parse("a INT").unwrap().keep_other_columns(true)).await.unwrap_err();
    assert_eq!(rows(&reader, "EXPLAIN MIGRATION ALTER TABLE t ADD COLUMN a INT").await.len(), 1);
    assert_eq!(files_in(folder.path()), before);
}

#[tokio::test]
async fn a_dry_run_sees_its_own_changes_and_writes_nothing() {
    let (_, folder) = with_table().await;
    let (before, dry) = (files_in(folder.path()), Session::dry_run(SessionContext::new()));
    dry.register_catalog(Catalog::filesystem(folder.path().to_str().unwrap()).unwrap());
    dry.use_namespace("iceberg", "default");
    assert_has(&rows(&dry, "ALTER TABLE t EVOLVE TO (id INT)").await[0], "needs_allow");
    assert_eq!(rows(&dry, "ALTER TABLE t ADD COLUMN a INT").await, ["1 add_column a NULL INT ok NULL"]);
    let insert = &Statement::split("INSERT INTO t VALUES (2, 'y', 3)").unwrap()[0];
    assert_eq!(dry.execute(insert).await.unwrap().notices, ["Dry run: no rows were written."]);
    assert_eq!(rows(&dry, "SELECT * FROM t").await, ["1 x NULL"]);
    rows(&dry, "CREATE SCHEMA s; CREATE TABLE s.u AS SELECT * FROM t; SELECT a FROM s.u; DROP TABLE t").await;
    assert_eq!(files_in(folder.path()), before);
}

#[tokio::test]
async fn the_hosts_own_tables_and_statements_are_left_alone() {
    let (folder, session) = (TempDir::new().unwrap(), Session::new(SessionContext::new()));
    session.register_catalog(Catalog::filesystem(folder.path().to_str().unwrap()).unwrap());
    rows(&session, "CREATE TABLE m AS VALUES (1); CREATE OR REPLACE TABLE m AS VALUES (2); CREATE SCHEMA s").await;
    assert_eq!(files_in(folder.path()), 1);
    rows(&session, "CREATE TABLE iceberg.default.t (id BIGINT)").await;
    let plain = async |sql| session.context().sql(sql).await.unwrap().collect().await.unwrap();
    plain("INSERT INTO iceberg.default.t SELECT * FROM m").await;
    assert_eq!(cells(&plain("SELECT * FROM iceberg.default.t").await), [["2"]]);
}

#[tokio::test]
async fn a_target_built_in_code_takes_allow_and_expect_version() {
    let (session, _folder) = with_table().await;
    let target = Target::new([Column::new("id", Type::Long)]);
    let preview = session.explain("t", &target).await.unwrap();
    let Err(Error::Blocked(refused)) = session.evolve("t", &target).await else { panic!("a drop needs its ALLOW") };
    assert_eq!(*refused, preview);

    let target = target.allow(Hazard::DropColumn, ["note".into()]).expect_version(preview.base_version.unwrap());
    let statuses: Vec<_> = session.evolve("t", &target).await.unwrap().steps.iter().map(|step| step.status).collect();
    assert_eq!(statuses, [Status::Applied; 2]);
    assert!(matches!(session.evolve("t", &target).await, Err(Error::Conflict(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_can_be_sent_to_a_task_and_frees_its_context() {
    let (session, _folder) = with_table().await;
    let state = Arc::downgrade(&session.context().state_ref());
    tokio::spawn(async move { session.sql("ALTER TABLE t ADD COLUMN a INT").await.map(drop) }).await.unwrap().unwrap();
    assert!(state.upgrade().is_none());
}

#[tokio::test]
async fn a_catalog_that_cannot_be_listed_is_not_shown_as_empty() {
    let folder = TempDir::new().unwrap();
    std::os::unix::fs::symlink("loop", folder.path().join("loop")).unwrap();
    let error = try_rows(&session_in(&folder.path().join("loop")), "SHOW TABLES").await.unwrap_err();
    assert!(matches!(error, Error::Storage { .. }), "{error}");
}
