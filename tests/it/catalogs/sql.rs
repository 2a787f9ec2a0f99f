//! The SQL catalog: its two layouts, its URIs, and databases that fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use datafusion_evolve::Error;
use sqlx::{Connection, PgConnection, SqliteConnection};

use super::server::{closed_port, timeout_for};
use super::{SECRET, assert_says, columns, failure, run};
use crate::lake::{Lake, variable};

async fn database(lake: &Lake) -> SqliteConnection {
    SqliteConnection::connect(&format!("sqlite:{}/catalog.db", lake.folder().display())).await.unwrap()
}

async fn metadata_files(lake: &Lake) -> Vec<String> {
    let files = lake.files().list_children(&lake.metadata("")).await.unwrap().files;
    files.iter().filter(|file| file.ends_with(".metadata.json")).map(|file| file[..5].to_owned()).collect()
}

#[tokio::test]
async fn reading_creates_no_database() {
    let lake = Lake::sqlite();
    failure(&lake.session().await, "SELECT * FROM t").await;
    assert_eq!(std::fs::read_dir(lake.folder()).unwrap().count(), 0);
}

#[tokio::test]
async fn the_layout_without_a_type_column_is_used_as_it_is() {
    let lake = Lake::sqlite();
    lake.with_table().await;
    let mut database = database(&lake).await;
    sqlx::raw_sql("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type").execute(&mut database).await.unwrap();
    let session = lake.session().await;
    run(&session, "ALTER TABLE t ADD COLUMN b INT; CREATE TABLE u (c INT); DROP TABLE u").await;
    let row: (String, String, i64) = sqlx::query_as(
        "SELECT metadata_location, previous_metadata_location, (SELECT count(*) FROM pragma_table_info('iceberg_tables')) \
         FROM iceberg_tables",
    )
    .fetch_one(&mut database)
    .await
    .unwrap();
    assert!(row.0.contains("/t/metadata/00002-") && row.1.contains("/t/metadata/00001-") && row.2 == 5, "{row:?}");
}

#[tokio::test]
async fn views_and_other_catalogs_rows_are_left_alone() {
    let lake = Lake::sqlite();
    let session = lake.with_table().await;
    let rows = "UPDATE iceberg_tables SET iceberg_type = NULL; \
                INSERT INTO iceberg_tables SELECT catalog_name, table_namespace, 'v', 'x', NULL, 'VIEW' FROM iceberg_tables; \
                INSERT INTO iceberg_tables SELECT 'other', table_namespace, 'u', 'x', NULL, 'TABLE' FROM iceberg_tables LIMIT 1";
    sqlx::raw_sql(rows).execute(&mut database(&lake).await).await.unwrap();
    assert_eq!(session.context().catalog("iceberg").unwrap().schema(&lake.namespace).unwrap().table_names(), ["t"]);
    assert!(matches!(failure(&session, "CREATE TABLE v (a INT)").await, Error::AlreadyExists(_)));
    failure(&session, "DROP TABLE v").await;
    assert_says(&failure(&session, &format!("DROP TABLE t; DROP SCHEMA {}", lake.namespace)).await, &["the view v"]);
}

#[tokio::test]
async fn names_stay_text_and_stay_in_the_warehouse() {
    let lake = Lake::sqlite();
    let session = lake.with_table().await;
    let name = "\"x'; DELETE FROM iceberg_tables; --\"";
    run(&session, &format!("CREATE TABLE {name} (a INT); ALTER TABLE {name} ADD COLUMN b INT; DROP TABLE {name}"))
        .await;
    assert_says(&failure(&session, "CREATE TABLE \"../../x\" (a INT)").await, &["cannot be the name of a folder"]);
    assert_eq!(run(&session, "SELECT * FROM t").await, "1");
}

#[tokio::test]
async fn uris_are_read_as_pyiceberg_and_jdbc_spell_them() {
    let mut lake = Lake::sqlite();
    lake.with_table().await;
    let file = format!("{}/catalog.db", lake.folder().display());
    for uri in
        [format!("jdbc:sqlite:{file}"), format!("jdbc:sqlite:file:{file}?a=b"), format!("sqlite+pysqlite:///{file}")]
    {
        lake = lake.with("uri", &uri);
        assert_eq!(run(&lake.session().await, "SELECT * FROM t").await, "1", "{uri}");
    }
    assert_says(&lake.with("uri", &format!("sqlite://{file}")).open().await.unwrap_err(), &["four slashes"]);
}

/// The UPDATE itself succeeds. The constraint is checked when it is committed.
async fn assert_failed_commit_is_reported(lake: &Lake, cause: &str) {
    let session = lake.session().await;
    let error = failure(&session, "ALTER TABLE t ADD COLUMN c INT").await;
    assert!(matches!(error, Error::Storage { .. }), "{error:?}");
    assert_says(&error, &[cause]);
    assert_eq!(columns(&session, "t").await, "a");
    assert_eq!(metadata_files(lake).await, ["00000", "00001", "00002"], "a file that a sent commit names stays");
}

#[tokio::test]
async fn a_failed_commit_in_sqlite_is_an_error() {
    let lake = Lake::sqlite();
    lake.with_table().await;
    let trap = "CREATE TABLE parent (id INT PRIMARY KEY); \
                CREATE TABLE child (id INT REFERENCES parent DEFERRABLE INITIALLY DEFERRED); \
                CREATE TRIGGER trap AFTER UPDATE ON iceberg_tables BEGIN INSERT INTO child VALUES (1); END";
    sqlx::raw_sql(trap).execute(&mut database(&lake).await).await.unwrap();
    assert_failed_commit_is_reported(&lake, "FOREIGN KEY").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_failed_commit_in_postgres_is_an_error() {
    let lake = Lake::own_postgres().await;
    lake.with_table().await;
    let trap = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''not today''; END'; \
                CREATE CONSTRAINT TRIGGER trap AFTER UPDATE ON iceberg_tables INITIALLY DEFERRED \
                FOR EACH ROW EXECUTE FUNCTION refuse()";
    sqlx::raw_sql(trap).execute(&mut PgConnection::connect(&lake.properties["uri"]).await.unwrap()).await.unwrap();
    assert_failed_commit_is_reported(&lake, "not today").await;
}

/// Forwards to `target`. While `armed`, it cuts the connection at the next statement that names a metadata file.
fn proxy(target: String, armed: Arc<AtomicBool>, deliver: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, armed) = (TcpStream::connect(&target).unwrap(), armed.clone());
            let (mut from_server, mut to_client) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from_server, &mut to_client));
            std::thread::spawn(move || {
                let mut buffer = [0; 8192];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    let cut = String::from_utf8_lossy(&buffer[..length]).contains(".metadata.json")
                        && armed.swap(false, SeqCst);
                    if cut {
                        client.shutdown(Shutdown::Both).unwrap();
                    }
                    if deliver || !cut {
                        server.write_all(&buffer[..length]).unwrap();
                    }
                }
                server.shutdown(Shutdown::Write)
            });
        }
    });
    address
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_connection_lost_before_or_after_the_swap_commits_once() {
    let direct = variable("EVOLVE_TEST_POSTGRES").rsplit('@').next().unwrap().to_owned();
    for deliver in [false, true] {
        let armed = Arc::new(AtomicBool::new(false));
        let uri =
            format!("jdbc:postgresql://{}/postgres?sslmode=disable", proxy(direct.clone(), armed.clone(), deliver));
        let lake = Lake::disk().with("uri", &uri).with("jdbc.user", "dummy").with("jdbc.password", "dummy-secret");
        let session = lake.with_table().await;
        for sql in ["INSERT INTO t VALUES (2)", "ALTER TABLE t RENAME COLUMN a TO b", "CREATE TABLE u (c INT)"] {
            armed.store(true, SeqCst);
            run(&session, sql).await;
            assert!(!armed.load(SeqCst));
        }
        assert_eq!(run(&session, "SELECT b FROM t ORDER BY b").await, "1;2");
        assert_eq!(metadata_files(&lake).await, ["00000", "00001", "00002", "00003"]);
    }
}

#[tokio::test]
async fn a_database_that_is_down_or_never_answers_is_named_without_its_password() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for (address, cause) in [(closed_port(), "refused"), (silent.local_addr().unwrap().to_string(), "timed out")] {
        let uri = format!("postgresql+psycopg2://me:{SECRET}@{address}/db?password={SECRET}");
        let lake = Lake::disk().with("uri", &uri).with("sql.connect-timeout", timeout_for(cause));
        assert_says(&lake.open().await.unwrap_err(), &[&format!("Cannot access postgresql://{address}/db:"), cause]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_wrong_password_is_reported() {
    assert_says(&Lake::postgres().with("jdbc.password", SECRET).open().await.unwrap_err(), &["authentication failed"]);
}

#[tokio::test]
async fn a_mistyped_uri_or_an_unknown_parameter_is_refused_before_any_connection() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (host, port) = (address.ip(), address.port());
    for (uri, words) in [
        (format!("postgresql:/me:{SECRET}@{address}/db?host={host}&port={port}"), "with two slashes"),
        (format!("postgresql:me:{SECRET}@{address}/db?host={host}&port={port}"), "with two slashes"),
        (format!("postgresql://{address}/{SECRET}@{address}/db"), "percent-encode"),
        (
            format!("jdbc:postgresql://{address}/db?password={SECRET}&targetServerType=primary"),
            "targetServerType cannot",
        ),
    ] {
        assert_says(&Lake::disk().with("uri", &uri).open().await.unwrap_err(), &[words]);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn jdbcs_schema_and_tls_are_honoured() {
    let public = Lake::own_postgres().await;
    let (uri, in_public) = (public.properties["uri"].clone(), public.with_table().await);
    let mut database = PgConnection::connect(&uri).await.unwrap();
    sqlx::raw_sql("CREATE SCHEMA lake").execute(&mut database).await.unwrap();
    let lake = Lake::disk().with("uri", &format!("jdbc:{uri}?currentSchema=lake"));
    lake.with_table().await;
    let stored = sqlx::query_scalar::<_, String>("SELECT table_namespace FROM lake.iceberg_tables");
    assert_eq!(stored.fetch_all(&mut database).await.unwrap(), [&*lake.namespace]);
    assert!(!run(&in_public, "SHOW SCHEMAS").await.contains(&lake.namespace));

    let lake = lake.with("uri", &uri).with("jdbc.currentSchema", "lake");
    assert_eq!(run(&lake.session().await, "SELECT * FROM t").await, "1");
    // This server has no TLS.
    let lake = lake.with("uri", &format!("jdbc:{uri}?ssl=true"));
    assert_says(&lake.open().await.unwrap_err(), &["TLS"]);
    assert_says(&lake.with("uri", &uri).with("jdbc.sslmode", "require").open().await.unwrap_err(), &["TLS"]);
}
