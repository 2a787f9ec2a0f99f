//! Which version of a table is current, in folders that others have written, cleaned or damaged.

use datafusion_evolve::Error;
use serde_json::Value;

use super::server::Server;
use super::{assert_says, failure, run};
use crate::lake::Lake;

const HINT: &str = "version-hint.text";

fn lakes() -> [Lake; 2] {
    [Lake::disk(), Lake::s3_at(&Server::store().url)]
}

async fn write(lake: &Lake, file: &str, text: &str) {
    lake.files().write(&lake.metadata(file), text.to_owned().into()).await.unwrap();
}

async fn take(lake: &Lake, file: &str) -> String {
    let bytes = lake.files().read(&lake.metadata(file)).await.unwrap();
    lake.files().delete(&lake.metadata(file)).await.unwrap();
    String::from_utf8(bytes.into()).unwrap()
}

#[tokio::test]
async fn a_hint_from_before_a_gap_hides_no_row() {
    for lake in lakes() {
        let session = lake.with_table().await;
        let set = |key, value| format!("ALTER TABLE t SET TBLPROPERTIES ('write.metadata.{key}' = '{value}');");
        let inserts = |count| "INSERT INTO t VALUES (1);".repeat(count);
        let (forget, delete) = (set("previous-versions-max", "1"), set("delete-after-commit.enabled", "true"));
        run(&session, &[forget, inserts(3), delete, inserts(4)].concat()).await;
        for hint in 1..=11 {
            write(&lake, HINT, &hint.to_string()).await;
            assert_eq!(run(&session, "SELECT count(*) FROM t").await, "8", "{hint}");
        }
        write(&lake, HINT, "2").await;
        assert_eq!(run(&session, &(inserts(1) + "SELECT count(*) FROM t")).await, "9");
    }
}

#[tokio::test]
async fn a_missing_version_that_the_hint_names_is_an_error() {
    for lake in lakes() {
        let session = lake.with_table().await;
        take(&lake, "v2.metadata.json").await;
        for sql in ["SELECT * FROM t", "INSERT INTO t VALUES (2)", "CREATE OR EVOLVE TABLE t (b INT)"] {
            assert_says(&failure(&session, sql).await, &["names v2.metadata.json, which is missing", "delete"]);
        }
        take(&lake, HINT).await;
        assert_eq!(run(&session, "SELECT count(*) FROM t").await, "0");
    }
}

#[tokio::test]
async fn a_version_numbered_by_the_nanosecond_opens() {
    for lake in lakes() {
        let session = lake.with_table().await;
        take(&lake, "v1.metadata.json").await;
        write(&lake, "v1701803553322000000.metadata.json", &take(&lake, "v2.metadata.json").await).await;
        write(&lake, HINT, "1701803553322000000").await;
        run(&session, "CREATE OR EVOLVE TABLE t (a INT, b INT)").await;
        assert_eq!(run(&session, "SELECT * FROM t").await, "1,");
        assert_eq!(take(&lake, HINT).await, "1701803553322000001");
    }
}

#[tokio::test]
async fn no_table_is_created_beside_a_metadata_file_of_any_name() {
    for lake in lakes() {
        let session = lake.with_table().await;
        run(&session, "DROP TABLE t").await;
        for file in ["a.metadata.json", "v99999999999999999999.metadata.json", "v1-x.gz.metadata.json"] {
            write(&lake, file, "{}").await;
            for sql in ["CREATE OR EVOLVE TABLE t (b INT)", "CREATE TABLE t AS SELECT 1 AS b"] {
                assert!(matches!(failure(&session, sql).await, Error::Unsupported(_)), "{file}");
            }
            take(&lake, file).await;
        }
    }
}

#[tokio::test]
async fn main_is_followed_without_a_current_snapshot_and_must_not_differ_from_one() {
    for current in [None, Some(Value::Null), Some((-1).into()), Some(7.into())] {
        let lake = Lake::disk();
        let session = lake.with_table().await;
        let mut metadata: serde_json::Map<_, _> = serde_json::from_str(&take(&lake, "v2.metadata.json").await).unwrap();
        metadata.remove("current-snapshot-id");
        metadata.extend(current.clone().map(|id| ("current-snapshot-id".to_owned(), id)));
        write(&lake, "v2.metadata.json", &Value::from(metadata).to_string()).await;
        if current == Some(7.into()) {
            assert_says(&failure(&session, "INSERT INTO t VALUES (2)").await, &["the branch main is at"]);
        } else {
            assert_eq!(run(&session, "SELECT * FROM t").await, "1");
            assert_eq!(run(&session, "INSERT INTO t VALUES (2); SELECT * FROM t ORDER BY a").await, "1;2");
        }
    }
}
