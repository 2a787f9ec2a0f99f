//! A refusal is checked against the table before it is believed.

use std::sync::Arc;

use datafusion_evolve::{Catalog, Error, Session};
use iceberg::CatalogBuilder;
use iceberg::io::LocalFsStorageFactory;
use iceberg_catalog_rest::RestCatalogBuilder;
use serde_json::json;
use sqlx::{Connection, SqliteConnection};

use super::fake::catalog::{Catalog as Fake, error};
use super::fake::reply;
use super::gateway::session_behind;
use super::server::Server;
use super::{assert_says, columns, failure, run, session_at};
use crate::lake::Lake;

const CONVERT: &str = "ALTER TABLE t ALTER COLUMN a TYPE STRING USING a";

/// Runs each kind of commit on a table with the row `1`.
async fn assert_each_lands_once(session: &Session) {
    assert_eq!(run(session, "INSERT INTO t VALUES (2)").await, "1");
    for change in ["ADD COLUMN b INT", "DROP COLUMN b", "SET TBLPROPERTIES ('k' = 'v')"] {
        assert!(run(session, &format!("ALTER TABLE t {change}")).await.contains("applied"), "{change}");
    }
    run(session, "CREATE TABLE u AS SELECT * FROM t; CREATE TABLE v (c INT); DROP TABLE v").await;
    assert_eq!(run(session, "SELECT * FROM t UNION ALL SELECT * FROM u ORDER BY a").await, "1;1;2;2");
}

async fn assert_twice_is_once(lake: Lake) {
    lake.with_table().await;
    assert_each_lands_once(&session_behind(&lake, |request| Some(request.body().clone())).await).await;
}

#[tokio::test]
async fn a_commit_that_is_delivered_twice_succeeds_once() {
    for lake in [Lake::fake_rest(), Lake::fake_glue(), Lake::fake_gcs(), Lake::s3_at(&Server::store().url)] {
        assert_twice_is_once(lake).await;
    }
}

#[tokio::test]
#[ignore = "needs Iceberg Java's REST handlers, MiniStack, SeaweedFS and Azurite"]
async fn a_commit_that_is_delivered_twice_to_a_real_server_succeeds_once() {
    for lake in [Lake::java_rest(), Lake::glue(), Lake::s3(), Lake::azure()] {
        assert_twice_is_once(lake).await;
    }
}

fn refuse_what_has_landed(server: &Server<Fake>, status: u16) {
    server.intercept(move |catalog, request| {
        let answer = catalog.answer(request);
        let is_staging = String::from_utf8_lossy(request.body()).contains("\"stage-create\":true");
        Some(if request.method().is_safe() || is_staging { answer } else { error(status, "no") })
    });
}

#[tokio::test]
async fn a_commit_that_lands_and_is_refused_succeeds_and_is_not_resent() {
    for status in [400, 403, 404, 409, 412, 429] {
        let (lake, server) = Lake::rest_server();
        let session = lake.with_table().await;
        refuse_what_has_landed(&server, status);
        server.requests();
        assert_each_lands_once(&session).await;
        // Seven commits, and the request to stage a table.
        assert_eq!(server.requests().iter().filter(|request| !request.method().is_safe()).count(), 8, "{status}");
    }
}

#[tokio::test]
async fn a_version_that_is_stored_and_refused_is_committed() {
    for status in [403, 409, 412, 429] {
        let server = Server::store();
        let session = Lake::s3_at(&server.url).with("s3.retry.num-retries", "0").with_table().await;
        server.intercept(move |store, request| {
            let is_version = request.method() == "PUT" && request.uri().path().ends_with(".json");
            Some(store.answer(request)).map(|answer| if is_version { reply(status, "") } else { answer })
        });
        assert_each_lands_once(&session).await;
    }
}

#[tokio::test]
async fn a_row_that_is_updated_and_not_counted_is_committed() {
    let lake = Lake::sqlite();
    let session = lake.with_table().await;
    let file = format!("sqlite://{}/catalog.db", lake.folder().display());
    let trigger = "CREATE TRIGGER uncounted BEFORE UPDATE ON iceberg_tables BEGIN \
                   UPDATE iceberg_tables SET metadata_location = NEW.metadata_location WHERE rowid = OLD.rowid; \
                   SELECT RAISE(IGNORE); END";
    sqlx::raw_sql(trigger).execute(&mut SqliteConnection::connect(&file).await.unwrap()).await.unwrap();
    assert_each_lands_once(&session).await;
}

#[tokio::test]
async fn an_applications_catalog_is_checked_too() {
    let (lake, server) = Lake::rest_server();
    lake.with_table().await;
    let builder = RestCatalogBuilder::default().with_storage_factory(Arc::new(LocalFsStorageFactory));
    let own = builder.load("app", [("uri".to_owned(), server.url.clone())].into()).await.unwrap();
    let session = session_at(Catalog::from_iceberg("app", Arc::new(own)), &lake.namespace);
    let before = lake.files().list(lake.warehouse()).await.unwrap();
    assert_says(&failure(&session, CONVERT).await, &["can only append"]);
    assert_eq!(lake.files().list(lake.warehouse()).await.unwrap(), before);

    refuse_what_has_landed(&server, 409);
    assert!(run(&session, "INSERT INTO t VALUES (2); ALTER TABLE t ADD COLUMN b INT").await.contains("applied"));
    assert_eq!(run(&session, "SELECT * FROM t ORDER BY a").await, "1,;2,");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_shows_only_the_head_loses_no_first_insert() {
    for (status, lands) in [(504, true), (409, true), (409, false)] {
        let (lake, server) = Lake::rest_server();
        server.with(|catalog| catalog.shows_head_only = true);
        let session = lake.session().await;
        run(&session, &format!("CREATE SCHEMA {}; CREATE TABLE t (a INT)", lake.namespace)).await;
        // The reply waits until another writer, on a server of its own, has appended twice.
        let (other, other_server) = Lake::rest_server();
        let rival = session_at(other.open().await.unwrap(), &lake.namespace);
        let runtime = tokio::runtime::Handle::current();
        server.once("POST", move |catalog, request| {
            lands.then(|| catalog.answer(request));
            other_server.with(|shared| std::mem::swap(shared, catalog));
            runtime.block_on(run(&rival, "INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)"));
            other_server.with(|shared| std::mem::swap(shared, catalog));
            error(status, "no")
        });
        run(&session, "INSERT INTO t VALUES (1)").await;
        assert_eq!(run(&session, "SELECT * FROM t ORDER BY a").await, "1;2;3", "{status}");
    }
}

#[tokio::test]
async fn an_insert_is_tried_again_if_another_branch_takes_its_sequence_number() {
    let (lake, server) = Lake::rest_server();
    let (session, namespace) = (lake.with_table().await, lake.namespace.clone());
    server.once("POST", move |catalog, request| {
        catalog.commit_to_branch(&namespace, "t");
        Some(catalog.answer(request)).filter(|answer| answer.status() == 400).unwrap()
    });
    assert_eq!(run(&session, "INSERT INTO t VALUES (2); SELECT * FROM t ORDER BY a").await, "1;2");
}

async fn assert_insert_outlives_an_upgrade(lake: Lake) {
    let own = lake.with_table().await;
    run(&own, "CREATE TABLE old (a INT) TBLPROPERTIES ('format-version' = '1'); INSERT INTO old VALUES (1)").await;
    for (table, version) in [("old", 2), ("t", 3)] {
        let updates = json!([{"action": "upgrade-format-version", "format-version": version}]);
        let mut upgrade = Some(json!({"requirements": [], "updates": updates}).to_string().into());
        run(&session_behind(&lake, move |_| upgrade.take()).await, &format!("INSERT INTO {table} VALUES (2)")).await;
        assert_eq!(own.definition(table).await.unwrap().format_version, version);
        assert_eq!(run(&own, &format!("SELECT * FROM {table} ORDER BY a")).await, "1;2");
    }
}

#[tokio::test]
async fn an_insert_is_tried_again_if_the_format_is_upgraded() {
    assert_insert_outlives_an_upgrade(Lake::fake_rest()).await;
}

#[tokio::test]
#[ignore = "needs Iceberg Java's REST handlers"]
async fn an_insert_is_tried_again_if_java_upgrades_the_format() {
    assert_insert_outlives_an_upgrade(Lake::java_rest()).await;
}

#[tokio::test]
async fn a_refusal_that_cannot_be_checked_is_unknown() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    let mut is_down = false;
    server.intercept(move |_, request| {
        is_down |= request.method() == "POST";
        is_down.then(|| error(if request.method() == "POST" { 409 } else { 503 }, "no"))
    });
    let unknown = failure(&session, "INSERT INTO t VALUES (2)").await;
    assert!(matches!(unknown, Error::UnknownOutcome(_)), "{unknown:?}");
}

#[tokio::test]
async fn a_throttled_commit_is_resent_only_after_a_look_at_the_table() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with("commit.status-check.num-retries", "2").with_table().await;
    server.intercept(|_, request| (request.method() == "POST").then(|| error(429, "slow down")));
    server.requests();
    let refusal = failure(&session, "ALTER TABLE t RENAME COLUMN a TO b").await;
    assert!(matches!(refusal, Error::Storage { .. }), "{refusal:?}");
    assert!(server.methods().starts_with("GET POST GET POST GET POST GET"));
    assert_eq!(columns(&session, "t").await, "a");
}

#[tokio::test]
async fn a_catalog_that_takes_no_commit_refuses_before_rows_are_written() {
    let (store, (rest, server)) = (Server::store(), Lake::rest_server());
    let folders = Lake::s3_at(&store.url);
    folders.with_table().await;
    rest.with_table().await;
    server.with(|catalog| {
        catalog.config["endpoints"] = json!(["GET /v1/{prefix}/namespaces/{namespace}/tables/{table}"])
    });
    for (lake, reason) in
        [(folders.with("commit.allow-object-store", "false"), "allow-object-store"), (rest, "read-only")]
    {
        let before = lake.files().list(lake.warehouse()).await.unwrap();
        for sql in ["INSERT INTO t VALUES (2)", CONVERT] {
            assert_says(&failure(&lake.session().await, sql).await, &[reason]);
        }
        assert_eq!(lake.files().list(lake.warehouse()).await.unwrap(), before);
    }
}
