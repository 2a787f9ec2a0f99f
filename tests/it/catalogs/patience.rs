//! A store that throttles or stalls is waited for, and a statement that fails leaves nothing half written.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion_evolve::{Error, Session, Statement};
use tokio::sync::Notify;

use super::fake::store::Store;
use super::fake::{query, reply};
use super::server::{HANG_UP, SILENCE, Server};
use super::{assert_says, failure, run};
use crate::lake::Lake;
use crate::support::files_under;

const CONVERT: &str = "ALTER TABLE t ALTER COLUMN qty TYPE INT USING CAST(qty AS INT)";

/// A table `t` of one file that goes up in parts. It has 5 kB in each row, and the quantity 1 in the first 3,999.
async fn large_table(lake: &Lake, rows: usize) -> Session {
    let session = lake.session().await;
    let create = "CREATE TABLE t (qty STRING, filler STRING) TBLPROPERTIES (
        'write.parquet.compression-codec' = 'uncompressed', 'write.parquet.row-group-limit' = '100')";
    let rows =
        format!("SELECT CASE value WHEN 3999 THEN 'many' ELSE '1' END, value || repeat('x', 5000) FROM range({rows})");
    run(&session, &format!("CREATE SCHEMA {}; {create}; INSERT INTO t {rows}", lake.namespace)).await;
    session
}

fn assert_no_upload_is_open(server: &Server<Store>) {
    assert!(server.requests().iter().any(|request| query(request, "uploads").is_some()), "none was begun");
    assert_eq!(server.with(|store| store.uploads.len()), 0);
}

#[tokio::test]
async fn a_conversion_outlasts_throttling_of_each_request() {
    let server = Server::store();
    let lake = Lake::s3_at(&server.url).with("s3.retry.min-wait-ms", "1").with("s3.retry.max-wait-ms", "2");
    large_table(&lake, 3000).await;
    let mut refused = std::collections::HashMap::new();
    server.intercept(move |_, request| {
        let count = refused.entry(format!("{} {}", request.method(), request.uri())).or_insert(0);
        *count += 1;
        (*count <= 8).then(|| reply(503, "<Error><Code>SlowDown</Code></Error>"))
    });
    assert_eq!(run(&lake.session().await, &format!("{CONVERT}; SELECT sum(qty) FROM t")).await, "3000");
}

#[tokio::test]
async fn a_request_that_stalls_or_is_cut_off_is_sent_again() {
    let server = Server::store();
    let lake = Lake::s3_at(&server.url);
    large_table(&lake, 3000).await;
    let mut seen = HashSet::new();
    server.intercept(move |_, request| {
        let kind = (request.method().clone(), query(request, "uploadId"));
        let status = if request.method() == "POST" { HANG_UP } else { SILENCE };
        (request.uri().path().ends_with(".parquet") && seen.insert(kind)).then(|| reply(status, ""))
    });
    let session = lake.with("s3.request-timeout", "3").session().await;
    assert_eq!(run(&session, &format!("{CONVERT}; SELECT sum(qty) FROM t")).await, "3000");
}

#[tokio::test]
async fn a_store_that_has_never_answered_gets_few_retries() {
    let server = Server::store();
    let files = Lake::s3_at(&server.url).with("s3.retry.min-wait-ms", "1").files();
    for (status, cause) in [(HANG_UP, "did not answer"), (502, "502 Bad Gateway")] {
        server.intercept(move |_, _| Some(reply(status, "")));
        assert_says(&files.read("s3://lake/a").await.unwrap_err(), &[cause]);
        assert_eq!(server.methods(), "GET GET GET GET GET");
    }
}

#[tokio::test]
async fn a_late_bad_value_or_a_refused_request_leaves_no_upload_open() {
    let server = Server::store();
    let lake = Lake::s3_at(&server.url);
    // A smaller table would be tried before any file is written.
    let session = large_table(&lake, 4000).await;
    server.requests();
    assert!(!lake.shell().args(["-c", CONVERT]).output().unwrap().status.success());
    assert_no_upload_is_open(&server);
    for method in ["PUT", "POST"] {
        server.intercept(move |_, request| {
            (request.method() == method && query(request, "uploadId").is_some()).then(|| reply(403, "no"))
        });
        assert_says(&failure(&session, "INSERT INTO t SELECT * FROM t LIMIT 3000").await, &["403"]);
        assert_no_upload_is_open(&server);
    }
}

#[tokio::test]
async fn an_interrupt_leaves_no_upload_open() {
    let server = Server::store();
    let session = large_table(&Lake::s3_at(&server.url), 3000).await;
    for sql in [CONVERT, "INSERT INTO t SELECT * FROM t"] {
        let arrived = Arc::new(Notify::new());
        let notice = arrived.clone();
        server.requests();
        server.intercept(move |_, request| {
            query(request, "partNumber")?;
            notice.notify_one();
            Some(reply(SILENCE, ""))
        });
        let outcome = session.execute_until(&Statement::split(sql).unwrap()[0], arrived.notified()).await;
        assert!(matches!(outcome, Err(Error::Interrupted)));
        assert_no_upload_is_open(&server);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupt_leaves_no_staged_file() {
    let lake = Lake::disk();
    let session = large_table(&lake, 3000).await;
    let data = lake.table_path("t").join("data");
    let has_staged =
        || data.read_dir().unwrap().flatten().any(|it| it.file_name().to_string_lossy().contains("staged"));
    let slow = "ALTER TABLE t ALTER COLUMN qty TYPE INT USING length(md5(repeat(filler, 4)))";
    let stop = async {
        while !has_staged() {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    };
    let outcome = session.execute_until(&Statement::split(slow).unwrap()[0], stop).await;
    assert!(matches!(outcome, Err(Error::Interrupted)));
    assert_eq!(files_under(&data, "").len(), 1);
}
