//! Sharing a catalog with PyIceberg.

use std::process::Command;

use super::lake::{Lake, variable};
use super::run;

fn pyiceberg(lake: &Lake, action: &str) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reference/shared_catalog.py");
    let arguments = [script, &serde_json::to_string(&lake.properties).unwrap(), &lake.namespace, action];
    let output = Command::new(variable("EVOLVE_TEST_PYTHON")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

async fn take_turns(lake: Lake) {
    pyiceberg(&lake, "create");
    let session = lake.session().await;
    let evolve = "ALTER TABLE t EVOLVE TO (id BIGINT, customer STRING RENAMED FROM name, city STRING) PARTITIONED BY (city)";
    run(&session, &format!("{evolve}; INSERT INTO t VALUES (2, 'bo', 'São Paulo'); CREATE TABLE u AS SELECT 7 AS x")).await;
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
