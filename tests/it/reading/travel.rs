//! Snapshots, tags and branches, and the metadata tables, with Spark as the judge.

use itertools::Itertools;
use serde_json::json;

use super::forge::Forge;
use crate::lake::{Lake, canonical};
use crate::support::spark;

#[tokio::test]
async fn a_snapshot_or_tag_has_its_own_schema_and_a_branch_the_current_one() {
    let lake = Lake::after("CREATE TABLE t (id INT, note STRING); INSERT INTO t VALUES (1, 'a')").await;
    let first: i64 = lake.rows("SELECT snapshot_id FROM t$refs").await.parse().unwrap();
    lake.run("ALTER TABLE t DROP COLUMN note, ADD COLUMN n INT; INSERT INTO t VALUES (2, 20)").await;
    Forge::new(&lake, "t").edit(|table| {
        table["refs"]["v1"] = json!({"snapshot-id": first, "type": "tag", "max-ref-age-ms": 5});
        table["refs"]["audit"] = json!({"snapshot-id": first, "type": "branch"});
        table["snapshot-log"][0]["timestamp-ms"] = 1_000_000.into();
    });
    for (clause, rows) in [
        (format!("VERSION AS OF {first}"), "1 a"),
        (format!("FOR VERSION AS OF '{first}'"), "1 a"),
        ("VERSION AS OF 'v1' WHERE note = 'a'".into(), "1 a"),
        ("VERSION AS OF 'audit'".into(), "1 NULL"),
        ("VERSION AS OF 'main'".into(), "1 NULL; 2 20"),
        ("TIMESTAMP AS OF '1970-01-01 00:16:40'".into(), "1 a"),
    ] {
        assert_eq!(lake.rows(&format!("SELECT * FROM t {clause}")).await, rows, "{clause}");
    }
    assert!(lake.try_run("SELECT * FROM t TIMESTAMP AS OF '1970-01-01 00:16:39.999'").await.is_err());
    assert_eq!(lake.rows("SELECT count(*) FROM t$files VERSION AS OF 'v1'").await, "1");
    let refs = lake.rows("SELECT name, type, max_reference_age_in_ms FROM t$refs").await;
    assert_eq!(refs, "audit BRANCH NULL; main BRANCH NULL; v1 TAG 5");

    lake.run("CREATE VIEW old AS SELECT * FROM t VERSION AS OF 'v1'; INSERT INTO t VALUES (3, 30)").await;
    assert_eq!(lake.rows("SELECT * FROM old").await, "1 a");
    lake.run("SET datafusion.sql_parser.dialect = 'databricks'").await;
    let by_context =
        lake.shared_session().await.context().sql(&format!("SELECT * FROM t VERSION AS OF {first}")).await.unwrap();
    assert_eq!(by_context.count().await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn spark_agrees_on_old_rows_and_on_the_metadata_tables() {
    let lake = Lake::after("CREATE SCHEMA db").await;
    let writes = [
        "CREATE TABLE db.t (id INT, s STRUCT<x: DOUBLE>, note STRING) USING iceberg PARTITIONED BY (truncate(10, id))
         TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')",
        "INSERT INTO db.t VALUES (1, struct(1.5), 'a'), (2, NULL, 'b'), (11, struct(2.5), NULL)",
        "ALTER TABLE db.t CREATE TAG v1 RETAIN 7 DAYS",
        "ALTER TABLE db.t CREATE BRANCH audit WITH SNAPSHOT RETENTION 3 SNAPSHOTS",
        "DELETE FROM db.t WHERE id = 2",
        "ALTER TABLE db.t RENAME COLUMN note TO title",
        "ALTER TABLE db.t ADD PARTITION FIELD title",
        "INSERT INTO db.t VALUES (3, NULL, 'c')",
    ];
    let queries = [
        "SELECT * FROM db.t VERSION AS OF 'v1' ORDER BY id",
        "SELECT * FROM db.t VERSION AS OF 'audit' ORDER BY id",
        "SELECT * FROM db.t$refs ORDER BY name",
        "SELECT snapshot_id, parent_id, is_current_ancestor FROM db.t$history ORDER BY made_current_at",
        "SELECT content, file_path, file_format, spec_id, partition, record_count, file_size_in_bytes, split_offsets,
           equality_ids, sort_order_id, referenced_data_file, readable_metrics FROM db.t$files ORDER BY file_path",
    ];
    let whole = ["SELECT * FROM db.t$files LIMIT 1", "SELECT * FROM db.t$history LIMIT 1"];
    let all: Vec<_> = writes.iter().chain(&queries).chain(&whole).map(|sql| sql.replace('$', ".")).collect();
    let answers = spark(lake.folder(), &all);
    let (rows, first_rows) = answers[writes.len()..].split_at(queries.len());
    for (query, expected) in queries.iter().zip(rows) {
        assert_eq!(canonical(&lake.json(query).await.into()), canonical(expected), "{query}");
    }
    for (query, expected) in whole.iter().zip(first_rows) {
        let schema = lake.shared_session().await.sql(query).await.unwrap().schema().clone();
        let names = schema.fields().iter().map(|field| field.name()).sorted();
        assert_eq!(names.collect_vec(), expected[0].as_object().unwrap().keys().sorted().collect_vec());
    }
}
