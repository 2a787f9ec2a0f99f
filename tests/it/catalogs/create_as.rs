//! `CREATE TABLE .. AS` is one commit wherever the catalog allows.

use datafusion_evolve::Error;

use super::fake::catalog::{Staging, error};
use super::{assert_says, failure, run};
use crate::lake::Lake;

const CREATE: &str = "CREATE TABLE u PARTITIONED BY (b) SORTED BY (a DESC) TBLPROPERTIES ('format-version' = '#') \
                      AS SELECT a, a + 1 AS b, named_struct('x', a) AS s FROM t";
const FAILING: &str = "CREATE TABLE u AS SELECT 1 / (a - 1) AS q FROM t";

async fn assert_is_one_commit(lake: Lake) {
    let session = lake.with_table().await;
    assert_says(&failure(&session, FAILING).await, &["zero"]);
    assert!(matches!(failure(&session, "SELECT * FROM u").await, Error::NotFound(_)));
    for version in 1..=3 {
        run(&session, &CREATE.replace('#', &version.to_string())).await;
        assert_eq!(run(&session, "SELECT a, b, s.x FROM u WHERE b = 2").await, "1,2,1");
        let definition = session.definition("u").await.unwrap();
        let layout = (definition.partitioning.len(), definition.sort_order.len());
        assert_eq!((definition.format_version, layout), (version, (1, 1)));

        let list = run(&session, "SELECT manifest_list FROM \"u$snapshots\"").await;
        let files = lake.files().list(list.rsplit_once('/').unwrap().0).await.unwrap();
        let versions: Vec<_> = files.iter().filter(|file| file.ends_with(".metadata.json")).collect();
        assert_eq!(versions.len(), 1, "{versions:?}");
        run(&session, "DROP TABLE u").await;
        lake.files().delete(versions[0]).await.unwrap();
    }
}

#[tokio::test]
async fn the_first_version_has_the_rows() {
    for lake in [Lake::disk(), Lake::fake_gcs(), Lake::sqlite(), Lake::fake_glue()] {
        assert_is_one_commit(lake).await;
    }
}

#[tokio::test]
#[ignore = "needs Iceberg Java's REST handlers, PostgreSQL, MiniStack and a Hive metastore"]
async fn the_first_version_has_the_rows_on_real_servers() {
    for lake in [Lake::java_rest(), Lake::postgres(), Lake::glue(), Lake::hive()] {
        assert_is_one_commit(lake).await;
    }
}

#[tokio::test]
async fn a_server_that_does_not_stage_takes_two_commits_and_keeps_no_empty_table() {
    for (staging, commits) in [(Staging::Honoured, 1), (Staging::Refused, 2), (Staging::Ignored, 2)] {
        let (lake, server) = Lake::rest_server();
        let session = lake.with_table().await;
        server.with(|catalog| catalog.staging = staging);
        assert_says(&failure(&session, FAILING).await, &["zero"]);
        assert!(matches!(failure(&session, "SELECT * FROM u").await, Error::NotFound(_)), "{staging:?}");

        server.with(|catalog| catalog.written.clear());
        server.once("POST", |_, _| error(503, "a passing fault is no reason not to stage"));
        run(&session, &CREATE.replace('#', "2")).await;
        assert_eq!(server.with(|catalog| catalog.written.len()), commits, "{staging:?}");
        assert_eq!(run(&session, "SELECT a, b FROM u").await, "1,2");
        assert_eq!(run(&session, "CREATE TABLE v AS SELECT * FROM t WHERE false; SELECT count(*) FROM v").await, "0");
    }
}

#[tokio::test]
async fn of_two_runs_that_cannot_stage_one_fills_the_table() {
    let (lake, server) = Lake::rest_server();
    let (first, second) = (lake.with_table().await, lake.session().await);
    server.with(|catalog| catalog.staging = Staging::Refused);
    // The second finds no table, as if it had looked before the first created it.
    let sql = "CREATE TABLE u AS SELECT * FROM t";
    run(&first, sql).await;
    let mut looks = 0..1;
    server.intercept(move |_, request| {
        (request.uri().path().ends_with("/u") && looks.next().is_some()).then(|| error(404, "not yet"))
    });
    assert_says(&failure(&second, sql).await, &["Another writer filled", "No row was added"]);
    assert_eq!(run(&first, "SELECT * FROM u").await, "1");
}

#[tokio::test]
async fn an_empty_table_that_cannot_be_taken_back_is_named() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    server.with(|catalog| catalog.staging = Staging::Refused);
    server.intercept(|_, request| (request.method() == "DELETE").then(|| error(403, "no")));
    assert_says(&failure(&session, FAILING).await, &["u was created without its rows", "zero"]);
}
