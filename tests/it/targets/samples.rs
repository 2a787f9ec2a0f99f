//! Schemas and files that other projects wrote.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use super::Bench;
use crate::shell::Home;
use crate::support::{copy_folder, sample, spark};

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(sample(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).sorted().collect()
}

fn schema_of(path: &Path) -> String {
    format!("SCHEMA OF '{}'", path.display())
}

/// Evolves `table` through a series, adds a row after each revision, and returns the plans after the first.
async fn replay(bench: &Bench, table: &str, series: &str, row: impl Fn(usize) -> String) -> Vec<String> {
    let mut plans = Vec::new();
    for (revision, path) in (1..).zip(files(series, "avsc")) {
        plans.push(bench.evolve(table, &schema_of(&path)).await.join(", "));
        bench.rows(&format!("INSERT INTO {table} {}", row(revision))).await;
    }
    plans.split_off(1)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs ../shared and Spark"]
async fn each_avro_series_replays_on_one_table_that_spark_reads() {
    let bench = Bench::new();
    let click = |revision| {
        let (column, value) = if revision < 6 { ("", "") } else { (r#", "clientTimestamp""#, ", 99") };
        format!(
            r#"("firstInSession", timestamp, "remoteHost", "eventType"{column}) VALUES (true, {revision}, 'h', 'e'{value})"#
        )
    };
    let expected = [
        r#"ADD COLUMN "detectedDuplicate" BOOLEAN FIRST"#,
        r#"ADD COLUMN "detectedCorruption" BOOLEAN AFTER "detectedDuplicate""#,
        "",
        "",
        r#"ADD COLUMN "clientTimestamp" BIGINT AFTER timestamp"#,
        "",
        "",
    ];
    assert_eq!(replay(&bench, "clicks", "divolte/DefaultEventRecord", click).await, expected);

    let alert = |revision| {
        let (column, value) = if revision < 2 { ("", "") } else { (", rfscore", ", 0.5") };
        let candidate = "{jd: 1.5, fid: 1, pid: 1, programid: 1, rbversion: 'v'}";
        let (stamp, images) = ("{'stampData': X'00'}", r#""cutoutScience", "cutoutTemplate", "cutoutDifference""#);
        format!(
            "(candid, publisher, candidate, {images}{column}) \
             SELECT {revision}, 'p', {candidate}, {stamp} AS a, {stamp} AS b, {stamp} AS c{value}"
        )
    };
    assert_eq!(replay(&bench, "alerts", "fink-client", alert).await, ["ADD COLUMN rfscore DOUBLE AFTER cdsxmatch"]);

    let queries = ["SELECT * FROM default.clicks ORDER BY timestamp", "SELECT * FROM default.alerts ORDER BY candid"];
    let answers = spark(&bench.folder.path().join("warehouse"), &queries);
    let column =
        |answer: &Value, name: &str| Value::from_iter(answer.as_array().unwrap().iter().map(|row| row[name].clone()));
    assert_eq!(column(&answers[0], "timestamp"), json!([1, 2, 3, 4, 5, 6, 7, 8]));
    assert_eq!(column(&answers[0], "clientTimestamp"), json!([null, null, null, null, null, 99, 99, 99]));
    assert_eq!(column(&answers[1], "rfscore"), json!([null, 0.5]));
}

#[test]
#[ignore = "needs ../shared"]
fn each_parquet_file_creates_a_table_that_holds_its_rows() {
    let paths = files("parquet-testing", "parquet");
    assert_eq!(paths.len(), 8);
    for path in paths {
        let (home, file) = (Home::new(), format!("'{}'", path.display()));
        home.csv(&format!("CREATE TABLE t SCHEMA OF {file}; INSERT INTO t SELECT * FROM {file}"));
        assert_eq!(home.csv(&format!("ALTER TABLE t EVOLVE TO SCHEMA OF {file}")), "");
        let source = match path.file_stem().unwrap().to_str().unwrap() {
            // Half floats print in another way.
            "float16_nonzeros_and_nans" => format!("SELECT CAST(x AS FLOAT) AS x FROM {file}"),
            // The sixth lies in the year 290000, which does not print.
            "int96_from_spark" => {
                let micros = "a\n1704141296123456\n1704070800000000\n253402225200000000\n1735599600000000\n\"\"\n\
                              9089380393200000000\n";
                assert_eq!(home.csv("SELECT CAST(a AS BIGINT) AS a FROM t"), micros);
                continue;
            }
            _ => format!("SELECT * FROM {file}"),
        };
        assert_eq!(home.csv("SELECT * FROM t"), home.csv(&source), "{file}");
    }
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn each_contract_creates_its_tables_or_names_the_column_that_cannot_be() {
    let bench = Bench::new();
    let contract = |name: &str| schema_of(&sample(&format!("odcs/{name}.odcs.yaml")));
    bench.assert_refuses(&contract("all-data-types"), "Column latest_txns is an array without items").await;
    for (file, table, columns) in [
        ("all-schema-types", "tbl_1", "txn_ref_dt DATE, rcvr_id STRING, rcvr_cntry_code STRING"),
        ("all-schema-types", "anobject", "street_lines ARRAY<STRING>"),
        ("all-schema-types", "anotherobject", "x ARRAY<STRUCT<id STRING, zip STRING>>"),
        ("full-example", "tbl", "txn_ref_dt DATE, rcvr_id STRING, rcvr_cntry_code STRING"),
        ("full-example", "receivers", "id STRING, country_code STRING, receiver_name STRING, receiver_type STRING"),
        ("table-columns-with-partition", "any", "rcvr_cntry_code STRING, rcvr_id STRING, year INT, amount DOUBLE"),
    ] {
        bench.evolve(table, &contract(file)).await;
        let definition = bench.session.definition(table).await.unwrap();
        let target = datafusion_evolve::Target::from(&definition);
        let found = target.columns().iter().map(|column| format!("{} {}", column.name, column.ty)).join(", ");
        assert_eq!(found, columns);
    }
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn icebergs_own_metadata_files_load_or_name_their_fault() {
    let bench = Bench::new();
    let file = |name: &str| schema_of(&sample(&format!("apache-iceberg/TableMetadata{name}.json")));
    let xyz = "x BIGINT NOT NULL, y BIGINT NOT NULL COMMENT 'comment', z BIGINT NOT NULL";
    for (name, columns) in [
        ("V1Valid", xyz),
        ("V2ValidMinimal", xyz),
        ("V2Valid", &format!("{xyz}, PRIMARY KEY (x, y)")),
        ("StatisticsFiles", "x BIGINT NOT NULL"),
        ("PartitionStatisticsFiles", "x BIGINT NOT NULL"),
    ] {
        bench.assert_creates(&file(name), columns).await;
    }
    let in_format_3 = file("V3ValidMinimal") + " TBLPROPERTIES ('format-version' = '3')";
    bench.assert_creates(&in_format_3, &xyz.replacen("NULL", "NULL DEFAULT 1", 1)).await;
    for (name, fault) in [
        ("UnsupportedVersion", "format version 42"),
        ("V1MissingSchemaType", "missing field `type`"),
        ("V2CurrentSchemaNotFound", "\"current-schema-id\" is 2"),
        ("V2MissingLastPartitionId", "\"last-partition-id\" is missing"),
        ("V2MissingPartitionSpecs", "\"partition-specs\" is missing"),
        ("V2MissingSchemas", "\"schemas\" is missing"),
        ("V2MissingSortOrder", "\"sort-orders\" is missing"),
    ] {
        bench.assert_refuses(&file(name), fault).await;
    }
}

#[test]
#[ignore = "needs ../shared"]
fn what_spark_or_we_print_for_a_table_plans_nothing_against_it() {
    let home = Home::new();
    copy_folder(&sample("spark/db"), &home.path("warehouse/db"));
    let run = |flag: &str, sql: &str| {
        let rebases = ["--rebase=file:///warehouse=warehouse", "--rebase=file:/warehouse=warehouse"];
        home.run(&[&rebases[..], &["--check", "--format", "nd-json", flag, sql]].concat()).succeeds().out
    };
    let from_spark = schema_of(&sample("spark/show_create_orders_v2.sql"));
    assert_eq!(run("-c", &format!("ALTER TABLE db.orders_v2 EVOLVE TO {from_spark}")), "");
    for table in ["orders_v1", "orders_v2", "events_v3", "nested", "evolved", "gz", "imported"] {
        let shown: Value = serde_json::from_str(&run("-c", &format!("SHOW CREATE TABLE db.{table}"))).unwrap();
        home.write("ours.sql", shown["definition"].as_str().unwrap());
        assert_eq!(run("-f", "ours.sql"), "");
        assert_eq!(run("-c", &format!("ALTER TABLE db.{table} EVOLVE TO SCHEMA OF 'ours.sql'")), "");
    }
}
