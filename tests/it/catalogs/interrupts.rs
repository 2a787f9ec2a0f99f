//! An interrupt waits for a commit that is on its way, and takes back the files of one that is not.

use std::sync::Arc;

use datafusion_evolve::{Error, Outcome, Result, Session, Statement};
use tokio::sync::Notify;

use super::fake::Request;
use super::server::Server;
use super::{failure, run};
use crate::lake::Lake;
use crate::support::assert_has;

/// Interrupts `sql` while the server holds its first request that `is_held`.
async fn interrupted<S: Send + 'static>(
    session: &Session,
    server: &Server<S>,
    sql: &str,
    is_held: fn(&Request) -> bool,
) -> Result<Outcome> {
    let (arrived, (release, released)) = (Arc::new(Notify::new()), std::sync::mpsc::channel());
    let mut hold = Some((arrived.clone(), released));
    server.intercept(move |_, request| {
        let (arrived, released) = hold.take_if(|_| is_held(request))?;
        arrived.notify_one();
        released.recv().unwrap()
    });
    let stop = async {
        arrived.notified().await;
        release.send(None).unwrap();
    };
    session.execute_until(&Statement::split(sql).unwrap()[0], stop).await
}

async fn assert_commits_land<S: Send + 'static>(lake: Lake, server: Server<S>, is_commit: fn(&Request) -> bool) {
    let session = lake.with_table().await;
    let outcome = interrupted(&session, &server, "INSERT INTO t VALUES (2)", is_commit).await.unwrap();
    assert_has(&outcome.notices.concat(), "has landed");
    assert_eq!(run(&session, "SELECT * FROM t ORDER BY a").await, "1;2");

    let outcome = interrupted(&session, &server, "DROP TABLE t", |request| !request.method().is_safe()).await.unwrap();
    assert_has(&outcome.notices.concat(), "has landed");
    assert!(matches!(failure(&session, "SELECT * FROM t").await, Error::NotFound(_)));
}

#[tokio::test]
async fn a_commit_that_was_sent_lands_and_says_so() {
    let ((rest, catalog), store) = (Lake::rest_server(), Server::store());
    assert_commits_land(rest, catalog, |request| request.method() == "POST").await;
    let is_version = |request: &Request| request.method() == "PUT" && request.uri().path().ends_with(".json");
    assert_commits_land(Lake::s3_at(&store.url), store, is_version).await;
}

#[tokio::test]
async fn before_its_commit_a_write_leaves_no_file() {
    let moments: [fn(&Request) -> bool; 3] = [
        |request| request.method() == "PUT" && request.uri().path().ends_with(".parquet"),
        |request| request.method() == "PUT" && request.uri().path().ends_with("-m0.avro"),
        |request| request.method() == "PUT" && request.uri().path().contains("/snap-"),
    ];
    let server = Server::store();
    let session = Lake::s3_at(&server.url).with_table().await;
    let files = || server.with(|store| Vec::from_iter(store.objects.keys().cloned()));
    let before = files();
    for (sql, moment) in itertools::iproduct!(["INSERT INTO t VALUES (2)", "CREATE TABLE u AS SELECT 1 AS a"], moments)
    {
        assert!(matches!(interrupted(&session, &server, sql, moment).await, Err(Error::Interrupted)), "{sql}");
        assert_eq!(files(), before, "{sql}");
    }
}
