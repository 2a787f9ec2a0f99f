//! Sharing a catalog with PyIceberg and with Iceberg Java.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use serde_json::json;
use sqlx::{Connection, PgConnection};

use super::{columns, run};
use crate::lake::{Lake, variable};
use crate::support::{project, python, spark};

fn pyiceberg(lake: &Lake, action: &str) -> String {
    python("shared_catalog.py", [&serde_json::to_string(&lake.properties).unwrap(), &lake.namespace, action])
}

async fn take_turns(lake: Lake) {
    pyiceberg(&lake, "create");
    let session = lake.session().await;
    let evolve =
        "ALTER TABLE t EVOLVE TO (id BIGINT, customer STRING RENAMED FROM name, city STRING) PARTITIONED BY (city)";
    run(&session, &format!("{evolve}; INSERT INTO t VALUES (2, 'bo', 'São Paulo'); CREATE TABLE u AS SELECT 7 AS x"))
        .await;
    assert_eq!(pyiceberg(&lake, "append"), "[1, 2, 5000000000] [{'x': 7}]\n");
    assert_eq!(run(&session, "SELECT * FROM t ORDER BY id").await, "1,al,;2,bo,São Paulo;5000000000,cy,a b+%é");
}

#[tokio::test]
#[ignore = "needs PyIceberg and Iceberg Java's REST handlers"]
async fn we_take_turns_on_rest() {
    take_turns(Lake::java_rest()).await;
}

#[tokio::test]
#[ignore = "needs PyIceberg"]
async fn we_take_turns_on_sqlite() {
    take_turns(Lake::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs PyIceberg and SeaweedFS"]
async fn we_take_turns_on_sqlite_with_files_in_s3() {
    let lake = Lake::s3();
    let uri = format!("sqlite:///{}/catalog.db", lake.folder().display());
    take_turns(lake.with("uri", &uri).with("s3.resolve-region", "false")).await;
}

#[tokio::test]
#[ignore = "needs PyIceberg and MiniStack"]
async fn we_take_turns_on_glue() {
    take_turns(Lake::glue()).await;
}

#[tokio::test]
#[ignore = "needs PyIceberg and a Hive metastore"]
async fn we_take_turns_on_hive() {
    take_turns(Lake::hive().with("hive.hive2-compatible", "true")).await;
}

#[tokio::test]
#[ignore = "needs Spark and a Hive metastore"]
async fn we_take_turns_with_spark_on_hive() {
    let lake = Lake::hive();
    let (session, metastore, n) = (lake.with_table().await, Path::new(&lake.properties["uri"]), &lake.namespace);
    run(&session, "ALTER TABLE t EVOLVE TO (id BIGINT RENAMED FROM a, at TIMESTAMPTZ) PARTITIONED BY (day(at))").await;
    let statements = [
        format!("INSERT INTO {n}.t VALUES (2, TIMESTAMP '2026-01-02 03:04:05')"),
        format!("ALTER TABLE {n}.t ADD COLUMN spark STRING"),
        format!("CREATE TABLE {n}.u USING iceberg AS SELECT 7 AS x, 'seven' AS y"),
        format!("CREATE VIEW {n}.v AS SELECT x FROM {n}.u"),
    ];
    assert_eq!(json!(spark(metastore, &statements)), json!([[], [], [], []]));
    assert!(run(&session, "SHOW VIEWS").await.ends_with(",v"));
    assert!(run(&session, "EXPLAIN MIGRATION ALTER TABLE u DROP COLUMN x").await.contains(&format!("the view {n}.v")));
    run(&session, "INSERT INTO t (id, spark) VALUES (3, 'ours'); ALTER TABLE u DROP COLUMN x, RENAME COLUMN y TO word; ALTER TABLE u RENAME TO w")
        .await;
    let rows = spark(metastore, &[format!("SELECT id, spark FROM {n}.t ORDER BY id"), format!("SELECT * FROM {n}.w")]);
    let of_t = json!([{"id": 1, "spark": null}, {"id": 2, "spark": null}, {"id": 3, "spark": "ours"}]);
    assert_eq!(rows, [of_t, json!([{"word": "seven"}])]);
}

fn java(lake: &Lake, action: &str) -> String {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &variable("EVOLVE_TEST_CLASSPATH")]);
    java.arg(project("tests/reference/JdbcTurns.java")).args([action, &lake.namespace]);
    let output = java.args(lake.properties.iter().map(|(key, value)| format!("{key}={value}"))).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().sorted().join(";")
}

#[tokio::test]
#[ignore = "needs Iceberg Java and PostgreSQL"]
async fn we_take_turns_with_java_in_both_layouts() {
    for (layout, our_tables, width) in [("V0", false, 5), ("V1", false, 6), ("V0", true, 6)] {
        let lake = Lake::own_postgres().await;
        let mut database = PgConnection::connect(&lake.properties["uri"]).await.unwrap();
        let uri = format!("jdbc:postgresql://{}", lake.properties["uri"].rsplit('@').next().unwrap());
        let lake = lake.with("uri", &uri).with("jdbc.user", "dummy").with("jdbc.password", "dummy-secret");
        let lake = lake.with("jdbc.schema-version", layout);
        let session = lake.session().await;
        if our_tables {
            run(&session, "CREATE SCHEMA first").await;
        }
        java(&lake, "create");
        run(&session, "ALTER TABLE t EVOLVE TO (id BIGINT RENAMED FROM a); INSERT INTO t VALUES (1), (2)").await;
        run(&session, "CREATE TABLE u AS SELECT 7 AS x").await;
        assert_eq!(java(&lake, "evolve"), "t 2;u 1");
        assert_eq!([columns(&session, "t").await, columns(&session, "u").await], ["id,java", "x,java"]);
        let sql = "SELECT count(*) FROM information_schema.columns WHERE table_name = 'iceberg_tables'";
        assert_eq!(sqlx::query_scalar::<_, i64>(sql).fetch_one(&mut database).await.unwrap(), width);
    }
}
