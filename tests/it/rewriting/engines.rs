//! Spark, DuckDB and PyIceberg on tables that Spark wrote and we rewrote.
//!
//! The right rows are those that Spark computes from the table as it was, so no code of ours is the judge.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::arrow::array::{Int32Array, StringArray};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::lake::{Lake, compare_rows};
use crate::reading::forge::{Forge, with_ids};
use crate::support::{assert_has, python, spark};

const TABLES: [&str; 8] = ["plain", "positions", "vectors", "equality", "refs", "specs", "imported", "upgraded"];

/// A change, and the table's columns after it, in terms of those before the first change.
struct Stage {
    name: &'static str,
    steps: &'static str,
    columns: &'static str,
}

const STAGES: [Stage; 5] = [
    Stage {
        name: "converted",
        steps: "ALTER COLUMN qty TYPE INT USING CAST(trim(qty) AS INT), ALTER COLUMN s.x TYPE BIGINT USING s.x,
                ALTER COLUMN tags TYPE ARRAY<STRING> USING tags",
        columns: "int(qty) AS qty, region, ssn",
    },
    Stage {
        name: "filled",
        steps: "FILL COLUMN region USING 'none', ALTER COLUMN region SET NOT NULL,
                ADD COLUMN total DECIMAL(12, 2) USING cents / 100.0",
        columns: "int(qty) AS qty, nvl(region, 'none') AS region, ssn, cents / 100 AS total",
    },
    Stage {
        name: "purged",
        steps: "DROP COLUMN ssn PURGE",
        columns: "int(qty) AS qty, nvl(region, 'none') AS region, cents / 100 AS total",
    },
    Stage {
        name: "moved",
        steps: "ADD PARTITION FIELD bucket(3, cents), WRITE ORDERED BY id DESC, REWRITE DATA",
        columns: "int(qty) AS qty, nvl(region, 'none') AS region, cents / 100 AS total",
    },
    Stage {
        name: "undone",
        steps: "DROP COLUMN qty, RESTORE COLUMN qty",
        columns: "qty, nvl(region, 'none') AS region, cents / 100 AS total",
    },
];

/// The columns that are the same after every stage.
const OTHER_COLUMNS: &str = "id, cents, m, CAST(s AS STRUCT<x: BIGINT, l: ARRAY<INT>>) AS s,
                             CAST(tags AS ARRAY<STRING>) AS tags";

fn ten_rows(first: i32) -> String {
    format!(
        "SELECT int(id) AS id, IF(id % 7 = 0, NULL, concat(' ', id * 3)) AS qty,
           elt(int(id % 3) + 1, NULL, 'eu', 'us') AS region, concat('secret', id) AS ssn, id * 105 AS cents,
           IF(id % 5 = 0, NULL, named_struct('x', string(id), 'l', array(1, NULL))) AS s,
           IF(id % 4 = 0, NULL, array(int(id), NULL)) AS tags, map('k', named_struct('v', id / 2)) AS m
         FROM range({first}, {first} + 10)"
    )
}

/// The statements with which Spark makes a table. In `history`, `@` is its name.
fn spark_table(name: &str, format_version: u8, layout: &str, history: &[&str]) -> Vec<String> {
    let mode = if format_version == 1 { "copy-on-write" } else { "merge-on-read" };
    let create = format!(
        "CREATE TABLE @ USING iceberg {layout} TBLPROPERTIES ('format-version' = '{format_version}',
           'write.delete.mode' = '{mode}', 'write.update.mode' = '{mode}',
           'write.delete.granularity' = 'partition', 'write.parquet.compression-codec' = 'uncompressed') AS {}",
        ten_rows(0)
    );
    [create.as_str()].iter().chain(history).map(|sql| sql.replace('@', &format!("default.{name}"))).collect()
}

async fn written_by_spark() -> Lake {
    let (lake, [more, yet_more]) = (Lake::new(), [10, 20].map(|first| format!("INSERT INTO @ {}", ten_rows(first))));
    let hive = lake.folder().join("hive").display().to_string();
    let in_format = |format| format!("ALTER TABLE @ SET TBLPROPERTIES ('write.format.default' = '{format}')");
    let statements = [
        spark_table("plain", 1, "", &[&more]),
        spark_table("positions", 2, "PARTITIONED BY (region)", &[&more, "DELETE FROM @ WHERE id % 4 = 1"]),
        spark_table(
            "vectors",
            3,
            "",
            &[&more, &yet_more, "DELETE FROM @ WHERE id IN (2, 13)", "UPDATE @ SET cents = 1 WHERE id = 4"],
        ),
        spark_table("equality", 2, "", &[&more]),
        spark_table(
            "refs",
            3,
            "",
            &[
                "ALTER TABLE @ CREATE TAG first",
                &more,
                "ALTER TABLE @ CREATE BRANCH audit",
                &yet_more.replace('@', "@.branch_audit"),
                "DELETE FROM @.branch_audit WHERE id = 3",
                "DELETE FROM @ WHERE id = 4",
            ],
        ),
        spark_table(
            "specs",
            2,
            "PARTITIONED BY (truncate(2, qty))",
            &[
                "ALTER TABLE @ REPLACE PARTITION FIELD qty_trunc WITH region",
                &more,
                "ALTER TABLE @ REPLACE PARTITION FIELD region WITH bucket(2, id)",
                &yet_more,
            ],
        ),
        spark_table(
            "imported",
            2,
            "PARTITIONED BY (region)",
            &[
                &format!(
                    "INSERT OVERWRITE DIRECTORY '{hive}/region=eu' USING parquet
                     SELECT id, qty, ssn, cents, s, tags, m FROM ({})",
                    ten_rows(10)
                ),
                &format!("CALL system.add_files('@', '`parquet`.`{hive}`')"),
            ],
        ),
        spark_table(
            "upgraded",
            2,
            "",
            &[&more, "DELETE FROM @ WHERE id = 12", "ALTER TABLE @ SET TBLPROPERTIES ('format-version' = '3')"],
        ),
        spark_table("orc", 2, "", &[&in_format("orc"), &more]),
        spark_table("avro", 2, "", &[&in_format("avro"), &more]),
    ]
    .concat();
    for (sql, answer) in statements.iter().zip(spark(lake.folder(), &statements)) {
        assert!(answer.is_array(), "{sql}\n{answer}");
    }
    // Spark's SQL writes no equality deletes. The second is on the column that is converted.
    let forge = Forge::new(&lake, "equality");
    let (ids, quantities) = (Arc::new(Int32Array::from(vec![3, 11])), Arc::new(StringArray::from(vec![" 15"])));
    forge.commit(&forge.equality_deletes(&[1], &with_ids([(1, "id", ids as _)]))).await;
    forge.commit(&forge.equality_deletes(&[2], &with_ids([(2, "qty", quantities as _)]))).await;
    lake
}

/// Keeps each branch, as it is now, as the table `TABLE_BRANCH_STAGE`. Gives `TABLE_BRANCH` for each.
fn freeze(lake: &Lake, table: &str, stage: &str) -> Vec<String> {
    let metadata = Forge::new(lake, table).metadata();
    let branches = metadata["refs"].as_object().unwrap().iter().filter(|(_, head)| head["type"] == "branch");
    let freeze = |(branch, head): (&String, &Value)| {
        let mut frozen = metadata.clone();
        (frozen["refs"]["main"], frozen["current-snapshot-id"]) = (head.clone(), head["snapshot-id"].clone());
        let folder = lake.table_path(&format!("{table}_{branch}_{stage}")).join("metadata");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("v1.metadata.json"), frozen.to_string()).unwrap();
        fs::write(folder.join("version-hint.text"), "1").unwrap();
        format!("{table}_{branch}")
    };
    branches.map(freeze).collect()
}

/// A query, and one that gives the right rows.
type Check = (String, String);

/// Takes each table through the stages. Gives the frozen tables, each with a query for its right rows.
async fn rewrite(lake: &Lake) -> Vec<(String, String)> {
    let mut frozen = vec![];
    for table in TABLES {
        freeze(lake, table, "before");
        for Stage { name, steps, columns } in STAGES {
            lake.run(&format!("ALTER TABLE {table} {steps} ALLOW (breaks_readers)")).await;
            for branch in freeze(lake, table, name) {
                let right = format!("SELECT {columns}, {OTHER_COLUMNS} FROM default.{branch}_before");
                frozen.push((format!("{branch}_{name}"), right));
            }
        }
    }
    frozen
}

/// What a whole table's rows do not show: bounds, partition values, refs and row IDs.
fn further_checks() -> Vec<Check> {
    let filtered = TABLES.map(|table| {
        let query = |stage, qty, region| {
            format!("SELECT id FROM default.{table}_main_{stage} WHERE {qty} BETWEEN 9 AND 40 AND {region} <> 'us'")
        };
        (query("filled", "qty", "region"), query("before", "int(qty)", "nvl(region, 'none')"))
    });
    let row_ids = ["vectors_main", "refs_main", "refs_audit"].map(|branch| {
        let query = |stage| format!("SELECT id, _row_id FROM default.{branch}_{stage}");
        (query("undone"), query("before"))
    });
    let of_refs = [("*", "first"), ("id, qty", "audit")].map(|(columns, name)| {
        let query = |table| format!("SELECT {columns} FROM default.{table} VERSION AS OF '{name}'");
        (query("refs"), query("refs_main_before"))
    });
    let new_row_ids = (
        "SELECT count(DISTINCT _row_id) AS n FROM default.upgraded".into(),
        "SELECT count(*) AS n FROM default.upgraded_main_before".into(),
    );
    [&filtered[..], &row_ids, &of_refs, &[new_row_ids]].concat()
}

/// Spark writes to, compacts and expires the table.
fn maintenance(table: &str) -> [String; 6] {
    [
        "INSERT INTO @ SELECT * FROM @ WHERE id = 7",
        "DELETE FROM @ WHERE id = 6",
        "UPDATE @ SET qty = 'many' WHERE id = 8",
        "CALL system.rewrite_data_files(table => '@', options => map('rewrite-all', 'true'))",
        "CALL system.rewrite_manifests('@')",
        "CALL system.expire_snapshots(table => '@', older_than => TIMESTAMP '2999-01-01 00:00:00')",
    ]
    .map(|sql| sql.replace('@', &format!("default.{table}")))
}

fn after_maintenance(table: &str) -> Check {
    let before = format!("cents / 100 AS total FROM default.{table}_main_before");
    (
        format!("SELECT id, qty, total FROM default.{table}"),
        format!(
            "SELECT id, IF(id = 8, 'many', qty) AS qty, {before} WHERE id <> 6
             UNION ALL SELECT id, qty, {before} WHERE id = 7"
        ),
    )
}

/// What is wrong with an engine's answer.
fn fault(subject: &str, found: &Value, right: &Value) -> Option<String> {
    let fault = match (found, right) {
        (Value::Array(found), Value::Array(right)) if !right.is_empty() => compare_rows(found, right).err()?,
        _ => format!("found {found}, expected {right}"),
    };
    Some(format!("{subject}: {fault}"))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Spark, DuckDB and PyIceberg"]
async fn other_engines_read_and_maintain_rewritten_tables() {
    let lake = written_by_spark().await;
    for (table, format) in [("orc", "ORC"), ("avro", "Avro")] {
        let files = lake.table_files(table, "");
        for Stage { steps, .. } in &STAGES[..3] {
            assert_has(&lake.error(&format!("ALTER TABLE {table} {steps}")).await, format);
            assert_eq!(lake.table_files(table, ""), files);
        }
    }
    let (frozen, mut faults) = (rewrite(&lake).await, vec![]);
    let holds_secret = |file: &PathBuf| fs::read(file).unwrap().windows(6).any(|bytes| bytes == b"secret");
    assert!(TABLES.iter().all(|table| lake.table_files(table, ".parquet").iter().any(holds_secret)));

    // Before Spark expires their files.
    let files = frozen.iter().map(|(table, _)| lake.table_files(table, ".metadata.json").remove(0));
    let mut answers: Vec<Value> = python("engine_rows.py", files).lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(answers.len(), frozen.len());
    for ((table, _), answers) in frozen.iter().zip(&mut answers) {
        answers["we"] = lake.json(&format!("SELECT * FROM {table}")).await.into();
    }

    let whole = frozen.iter().map(|(table, right)| (format!("SELECT * FROM default.{table}"), right.clone()));
    let (checks, last_checks) = (whole.chain(further_checks()).collect_vec(), TABLES.map(after_maintenance));
    let maintenance = TABLES.map(maintenance).concat();
    let statements = (checks.iter().flat_map(|(query, right)| [query, right]))
        .chain(last_checks.iter().map(|(_, right)| right))
        .chain(&maintenance)
        .chain(last_checks.iter().map(|(query, _)| query))
        .collect_vec();
    let by_spark: HashMap<_, _> = statements.iter().copied().zip(spark(lake.folder(), &statements)).collect();

    for ((table, right), answers) in frozen.iter().zip(&answers) {
        for (engine, found) in answers.as_object().unwrap() {
            faults.extend(fault(&format!("{engine} on {table}"), found, &by_spark[right]));
        }
    }
    faults.extend(
        checks.iter().chain(&last_checks).filter_map(|(sql, right)| fault(sql, &by_spark[sql], &by_spark[right])),
    );
    faults.extend(
        maintenance.iter().filter(|sql| !by_spark[sql].is_array()).map(|sql| format!("{sql}: {}", by_spark[sql])),
    );
    for (sql, right) in &last_checks {
        faults.extend(fault(&format!("we on {sql}"), &lake.json(sql).await.into(), &by_spark[right]));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    // Expiring is the last step of a purge. The tag keeps its snapshot.
    let with_secrets = TABLES.iter().filter(|table| lake.table_files(table, ".parquet").iter().any(holds_secret));
    assert_eq!(with_secrets.collect_vec(), [&"refs"]);
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn spark_reads_our_large_pages_in_each_codec_and_its_own_lz4_is_not_called_damaged() {
    let lake = Lake::new();
    let codecs = ["uncompressed", "snappy", "gzip", "zstd", "lz4", "lz4_raw", "brotli"];
    let create = |table: &str, codec: &str| {
        format!("CREATE TABLE {table} TBLPROPERTIES ('write.parquet.compression-codec' = '{codec}') AS")
    };
    for codec in codecs {
        let rows = "SELECT md5(CAST(value AS STRING)) AS s FROM range(20000)";
        lake.run(&format!("{} {rows}", create(&format!("in_{codec}"), codec))).await;
    }
    let mut statements = codecs.map(|it| format!("SELECT count(DISTINCT s) AS n FROM default.in_{it}")).to_vec();
    let large_page = " SELECT id, 'customer-' || nullif(id, 0) || '@example.com' AS s FROM range(20000)";
    statements.push(create("default.t USING iceberg", "lz4") + large_page);
    assert_eq!(spark(lake.folder(), &statements)[..codecs.len()], codecs.map(|_| json!([{"n": 20000}])));

    assert_has(&lake.error("SELECT max(s) FROM t").await, "It is compressed with LZ4");
    let file = lake.table_files("t", ".parquet").remove(0);
    assert_has(&lake.error(&format!("COPY t FROM '{}'", file.display())).await, "It is compressed with LZ4");
    assert_eq!(lake.rows("SELECT max(id) FROM t").await, "19999");
}
