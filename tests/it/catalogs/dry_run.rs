//! A dry run writes nothing to any kind of catalog, and asks it little.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use datafusion::prelude::SessionContext;
use datafusion_evolve::{Session, Statement};
use itertools::Itertools;
use sqlx::{Connection, PgConnection};

use super::fake::Request;
use super::server::Server;
use super::{assert_says, failure, run};
use crate::lake::Lake;

async fn dry_session(lake: &Lake) -> Session {
    let session = Session::dry_run(SessionContext::new());
    session.register_catalog(lake.open().await.unwrap());
    session.use_namespace("iceberg", &lake.namespace);
    session
}

/// A folder's time also tells of a file that came and went.
fn modification_times(path: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let children = path.read_dir().into_iter().flatten().flat_map(|entry| modification_times(&entry.unwrap().path()));
    children.chain([(path.into(), path.metadata().unwrap().modified().unwrap())]).collect()
}

/// Runs every kind of write through the shell, and asserts that the local files are untouched.
fn rehearse(lake: &Lake) {
    let script = format!(
        "SHOW TABLES; CREATE SCHEMA IF NOT EXISTS {}; CREATE OR EVOLVE TABLE t (a BIGINT, b INT); \
         INSERT INTO t VALUES (2, 2); CREATE TABLE \"default\".u AS SELECT * FROM t; SELECT count(b) AS seen FROM t; \
         DROP TABLE t; DROP SCHEMA {0}",
        lake.namespace
    );
    let before = modification_times(lake.folder());
    let output = lake.shell().args(["--dry-run", "-c", &script]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("seen\n0\n"));
    assert_eq!(modification_times(lake.folder()), before);
}

#[tokio::test]
async fn no_folder_or_database_is_made_or_changed() {
    let unused_database = Lake::sqlite();
    std::fs::write(unused_database.folder().join("catalog.db"), "").unwrap();
    for lake in [Lake::disk(), Lake::sqlite(), unused_database] {
        rehearse(&lake);
        lake.with_table().await;
        rehearse(&lake);
    }
}

#[tokio::test]
async fn a_server_is_only_read() {
    let (store, (rest, catalog)) = (Server::store(), Lake::rest_server());
    let requests = || [store.requests(), catalog.requests()].concat();
    let is_only_read =
        |requests: Vec<Request>| !requests.is_empty() && requests.iter().all(|each| each.method().is_safe());
    for lake in [Lake::s3_at(&store.url), rest] {
        rehearse(&lake);
        assert!(is_only_read(requests()));
        lake.with_table().await;
        assert!(!is_only_read(requests()));
        rehearse(&lake);
        assert!(is_only_read(requests()));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_gets_no_tables() {
    let lake = Lake::own_postgres().await;
    rehearse(&lake);
    let mut database = PgConnection::connect(&lake.properties["uri"]).await.unwrap();
    let tables = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'");
    assert_eq!(tables.fetch_one(&mut database).await.unwrap(), 0);
}

#[tokio::test]
async fn what_the_catalog_would_refuse_is_refused() {
    let lake = Lake::disk();
    lake.with_table().await;
    let session = dry_session(&lake).await;
    for (sql, words) in [
        ("ALTER TABLE t SET TBLPROPERTIES ('write.metadata.path' = 'x')", "cannot set write.metadata.path"),
        ("CREATE TABLE u (a INT) TBLPROPERTIES ('write.metadata.path' = 'x')", "cannot set write.metadata.path"),
        ("CREATE TABLE u (a INT) LOCATION 'elsewhere'", "Leave LOCATION out"),
    ] {
        assert_says(&failure(&session, sql).await, &[words]);
    }
}

#[tokio::test]
async fn a_thousand_tables_are_loaded_many_at_a_time_and_once_each() {
    let (lake, server) = Lake::rest_server();
    run(&lake.with_table().await, "SELECT * FROM t").await;
    let load = server.requests().pop().unwrap();
    let table = server.with(|catalog| catalog.answer(&load));
    // Those with an odd number are still to be created.
    server.intercept(move |_, request| {
        let number: u32 = request.uri().path().split_once("/tables/t")?.1.parse().ok()?;
        number.is_multiple_of(2).then(|| table.clone())
    });
    let session = dry_session(&lake).await;
    let script = (0..1000).map(|n| format!("CREATE OR EVOLVE TABLE t{n} (a INT);")).join("\n");
    let statements = Statement::split(&script).unwrap();
    server.requests();
    server.gather(16);
    session.prefetch(&statements).await;
    // One more asks whether the schema exists.
    assert_eq!(server.requests().len(), 1001);

    let mut steps = 0;
    for statement in &statements {
        steps += session.execute(statement).await.unwrap().plans[0].steps.len();
    }
    assert_eq!((steps, &*server.methods()), (500, ""));
}

#[tokio::test]
async fn an_insert_through_the_context_writes_nothing() {
    for lake in [Lake::disk(), Lake::sqlite(), Lake::fake_rest()] {
        lake.with_table().await;
        let before = modification_times(lake.folder());
        dry_session(&lake).await.context().sql("INSERT INTO t VALUES (2)").await.unwrap().collect().await.unwrap();
        assert_eq!(modification_times(lake.folder()), before);
    }
}
