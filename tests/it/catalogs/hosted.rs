//! The ways in which hosted REST catalogs differ, each imitated on the fake.

use datafusion_evolve::{Error, Session};
use itertools::Itertools;
use serde_json::{Value, json};

use super::fake::catalog::error;
use super::fake::{Request, header, query, reply};
use super::server::Server;
use super::{assert_says, columns, failure, run};
use crate::lake::Lake;

fn body(request: &Request) -> Value {
    serde_json::from_slice(request.body()).unwrap()
}

/// What the shell prints, which must succeed: rows, and then notices.
fn printed(lake: &Lake, arguments: &[&str]) -> String {
    let output = lake.shell().args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

async fn with_notices(session: &Session, sql: &str) -> (String, String) {
    let outcome = session.execute(&datafusion_evolve::Statement::split(sql).unwrap()[0]).await.unwrap();
    let rows = crate::support::cells(&outcome.frame.collect().await.unwrap());
    (rows.iter().map(|row| row.join(",")).join(";"), outcome.notices.join("\n"))
}

#[tokio::test]
async fn glues_endpoint_gets_a_location_and_its_region_signs_for_s3() {
    let (store, server) = (Server::store(), Server::catalog("s3://lake/unused"));
    server.intercept(|_, request| {
        match (request.method().as_str(), request.uri().path().rsplit('/').next().unwrap()) {
            ("GET", "db") => Some(reply(200, json!({"properties": {"location": "s3://lake/db/"}}).to_string())),
            ("POST", "tables") if body(request)["location"].is_null() => {
                Some(error(400, "Location information cannot be null"))
            }
            _ => None,
        }
    });
    let mut lake =
        Lake::s3_at(&store.url).with("s3.region", "").with("uri", &server.url).with("rest.sigv4-enabled", "true");
    lake.namespace = "db".into();
    lake.with("rest.signing-name", "glue").with("rest.signing-region", "eu-west-1").with_table().await;
    let requests = store.requests();
    assert!(!requests.is_empty());
    for request in requests {
        assert!(request.uri().path().starts_with("/lake/db/t/"), "{request:?}");
        assert!(header(&request, "authorization").unwrap().contains("/eu-west-1/s3/"), "{request:?}");
    }
}

#[tokio::test]
async fn s3_tables_drop_a_table_only_when_the_statement_says_purge() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    server.intercept(|_, request| {
        let is_refused = request.method() == "DELETE" && query(request, "purgeRequested").unwrap() != "true";
        is_refused.then(|| {
            error(400, "DropTable operation failed: S3 Tables only supports dropping tables with purge enabled.")
        })
    });
    assert_says(&failure(&session, "DROP TABLE t").await, &[&format!("DROP TABLE {}.t PURGE", lake.namespace)]);
    printed(&lake, &["--dry-run", "-c", "DROP TABLE t PURGE"]);
    assert_eq!(run(&session, "SELECT * FROM t").await, "1");
    run(&session, "DROP TABLE t PURGE; DROP TABLE IF EXISTS t PURGE").await;
    assert!(matches!(failure(&session, "DROP TABLE t PURGE").await, Error::NotFound(_)));
}

#[tokio::test]
async fn nessies_own_properties_are_no_drift_and_its_format_is_reported() {
    let (lake, server) = Lake::rest_server();
    let mut replies = 0;
    server.intercept(move |catalog, request| {
        let asked =
            String::from_utf8_lossy(request.body()).replace(r#""format-version":"3""#, r#""format-version":"2""#);
        let mut answer: Value =
            serde_json::from_slice(catalog.answer(&request.clone().map(|_| asked.into())).body()).ok()?;
        replies += 1;
        if let Some(metadata) = answer.get_mut("metadata") {
            metadata["properties"]["nessie.commit.id"] = json!(replies.to_string());
            metadata["properties"]["nessie.catalog.content-id"] = json!("c");
        }
        Some(reply(answer["error"]["code"].as_u64().unwrap_or(200) as u16, answer.to_string()))
    });
    let session = lake.with_table().await;
    let version = run(&session, "SELECT table_version('t')").await;
    assert!(!run(&session, "SHOW CREATE TABLE t").await.contains("nessie"));
    assert_eq!(run(&session, "ALTER TABLE t EVOLVE TO (a INT) DROP OTHER PROPERTIES").await, "");
    run(&session, &format!("ALTER TABLE t ADD COLUMN b INT EXPECT VERSION '{version}'")).await;

    let (_, notices) = with_notices(&session, "CREATE TABLE u (a INT) TBLPROPERTIES ('format-version' = '3')").await;
    assert!(notices.contains("in format 2, not 3"), "{notices}");
}

#[tokio::test]
async fn a_server_that_plans_scans_itself_takes_only_changes_that_need_no_data() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    server.with(|catalog| catalog.vended = json!({"config": {"scan-planning-mode": "server"}}));
    run(&session, "ALTER TABLE t ADD COLUMN b INT, ADD PARTITION FIELD b; ALTER TABLE t RENAME COLUMN a TO c").await;
    for sql in ["SELECT * FROM t", "INSERT INTO t VALUES (1, 2)"] {
        assert_says(&failure(&session, sql).await, &["scan-planning-mode=server"]);
    }
    assert_says(&failure(&session, "ALTER TABLE t ALTER COLUMN b SET NOT NULL").await, &["files cannot be read"]);
    assert_eq!(columns(&session, "t").await, "c,b");
}

#[tokio::test]
async fn a_schema_that_exists_needs_no_right_to_create_one() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    server.intercept(|_, request| (request.method() == "POST").then(|| error(403, "not you")));
    run(&session, &format!("CREATE SCHEMA IF NOT EXISTS {}", lake.namespace)).await;
    assert_says(&failure(&session, "CREATE SCHEMA IF NOT EXISTS other").await, &["403", "not you"]);
}

#[tokio::test]
async fn a_forbidden_table_is_left_out_of_lists_with_a_notice() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    run(&session, "CREATE TABLE hidden (h INT)").await;
    server.intercept(|_, request| request.uri().path().ends_with("/hidden").then(|| error(403, "not you")));
    assert!(run(&session, "SHOW TABLES").await.contains(",t,"));
    let (rows, notices) =
        with_notices(&session, "SELECT table_name, column_name FROM information_schema.columns").await;
    assert_eq!(rows, "t,a");
    assert!(notices.contains("hidden") && notices.contains("403"), "{notices}");
    assert_says(&failure(&session, "SELECT * FROM hidden").await, &["403"]);
}

#[tokio::test]
async fn an_empty_object_is_an_empty_list() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    server.intercept(|_, _| Some(reply(200, "{}")));
    assert_eq!(run(&session, "SHOW SCHEMAS").await, "");
    assert_eq!(run(&session, &format!("SHOW TABLES IN {}", lake.namespace)).await, "");
}

#[tokio::test]
async fn a_key_with_two_slashes_is_kept_as_it_is() {
    let (store, server) = (Server::store(), Server::catalog("s3://lake/a//b"));
    let lake = Lake::s3_at(&store.url).with("uri", &server.url);
    assert_eq!(run(&lake.with_table().await, "SELECT * FROM t").await, "1");
    assert!(store.with(|store| store.objects.keys().all(|key| key.starts_with("lake/a//b/"))));
    assert_says(&lake.files().read("s3://lake//a").await.unwrap_err(), &["starts with a slash"]);
}

#[tokio::test]
async fn a_folder_that_hive_laid_out_is_a_schema_with_a_dot_in_its_name() {
    let lake = Lake::disk();
    let session = lake.with_table().await;
    let warehouse = std::path::Path::new(lake.warehouse());
    crate::support::copy_folder(&warehouse.join(&lake.namespace).join("t"), &warehouse.join("sales.db/orders"));
    assert_eq!(run(&session, "SELECT * FROM \"sales.db\".orders").await, "1");
    assert_eq!(run(&session, "SHOW TABLES IN \"sales.db\"").await, "iceberg,sales.db,orders");
    let dump = printed(&lake, &["-c", "\\dump"]);
    assert!(dump.contains("TABLE \"sales.db\".orders"), "{dump}");
    printed(&lake, &["--check", "-c", &dump]);
    run(
        &session,
        &format!("{dump} ALTER TABLE \"sales.db\".orders ADD COLUMN b INT; CREATE TABLE \"sales.db\".u (a INT)"),
    )
    .await;
    assert!(warehouse.join("sales.db/u").exists() && !warehouse.join("sales").exists());
}
