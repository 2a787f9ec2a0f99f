//! Spark and PyIceberg read what we write, and we what Spark writes, for every type, transform and format version.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::lake::{Lake, canonical};
use crate::support::{python, spark};

struct Case {
    ty: &'static str,
    /// `None` if Spark has no such type.
    spark_type: Option<&'static str>,
    transforms: &'static [&'static str],
    values: &'static [&'static str],
}

const HASHED: &[&str] = &["@", "bucket(7, @)"];
const CUT: &[&str] = &["@", "bucket(7, @)", "truncate(3, @)"];
const DATES: &[&str] = &["@", "bucket(7, @)", "year(@)", "month(@)", "day(@)"];
const TIMES: &[&str] = &["@", "bucket(7, @)", "year(@)", "month(@)", "day(@)", "hour(@)"];
const INSTANTS: &[&str] = &["'1969-12-30T23:59:59.5'", "'1970-01-01T00:00:00'", "'2024-02-29T23:59:59.999999'"];
const UUIDS: &[&str] = &["X'f79c3e09677c4bbda4793f349cb785e7'", "X'020d4fc7acd645acb2167873f4038e1f'"];

const fn case(ty: &'static str, transforms: &'static [&'static str], values: &'static [&'static str]) -> Case {
    Case { ty, spark_type: Some(ty), transforms, values }
}

const CASES: [Case; 16] = [
    case("BOOLEAN", &["@"], &["true", "false"]),
    case("INT", CUT, &["-7", "0", "2147483647"]),
    case("BIGINT", CUT, &["-5000000001", "1", "9223372036854775807"]),
    case("FLOAT", &["@"], &["-0.1", "3e38"]),
    case("DOUBLE", &["@"], &["-0.1", "1e300"]),
    case("DECIMAL(5, 2)", CUT, &["'-1.28'", "'0'", "'1.28'", "'999.90'"]),
    case("DECIMAL(18, 4)", CUT, &["'-12345678901234.5678'", "'0.0001'"]),
    case("DECIMAL(38, 10)", CUT, &["'-1234567890123456789012345678.0123456789'", "'1'"]),
    case("DATE", DATES, &["'1969-12-31'", "'1970-01-01'", "'2024-02-29'"]),
    Case { spark_type: None, ..case("TIME", HASHED, &["'00:00:00'", "'23:59:59.999999'"]) },
    Case { spark_type: Some("TIMESTAMP_NTZ"), ..case("TIMESTAMP", TIMES, INSTANTS) },
    Case { spark_type: Some("TIMESTAMP"), ..case("TIMESTAMPTZ", TIMES, INSTANTS) },
    case("STRING", CUT, &["''", "'../a b/%2F#?=+'", "'zoë😀 and a good deal more than sixteen characters'"]),
    case("BINARY", CUT, &["X'00'", "X'ff00ff00ff00ff00ff00ff00ff00ff00ff00'"]),
    Case { spark_type: Some("BINARY"), ..case("FIXED(3)", HASHED, &["X'000102'", "X'fffefd'"]) },
    Case { spark_type: Some("STRING"), ..case("UUID", HASHED, UUIDS) },
];

impl Case {
    fn literals(&self) -> impl Iterator<Item = (usize, &str)> {
        self.values.iter().copied().chain(["NULL"]).enumerate()
    }

    /// Makes a table with one column for each transform.
    async fn create(&self, lake: &Lake, name: &str, format_version: u8) {
        let columns = (0..self.transforms.len()).map(|at| format!("c{at} {}", self.ty)).join(", ");
        let terms =
            self.transforms.iter().enumerate().map(|(at, term)| term.replace('@', &format!("c{at}"))).join(", ");
        lake.run(&format!(
            "CREATE TABLE {name} (id INT NOT NULL, {columns}) PARTITIONED BY ({terms})
             TBLPROPERTIES ('format-version' = '{format_version}')"
        ))
        .await;
    }

    /// The statement that adds a row for each value.
    fn insert(&self, name: &str, literal: impl Fn(&str) -> String) -> String {
        let row = |(id, value)| format!("({id}, {})", vec![literal(value); self.transforms.len()].join(", "));
        format!("INSERT INTO {name} VALUES {}", self.literals().map(row).join(", "))
    }

    async fn create_with_rows(&self, lake: &Lake, name: &str, format_version: u8) {
        self.create(lake, name, format_version).await;
        lake.run(&self.insert(name, str::to_owned)).await;
    }

    async fn assert_finds_each_value(&self, lake: &Lake, name: &str) {
        let ty = lake
            .shared_session()
            .await
            .context()
            .table_provider(name)
            .await
            .unwrap()
            .schema()
            .field(1)
            .data_type()
            .clone();
        for (id, value) in self.literals() {
            let filter = self.filter(value, |value| format!("arrow_cast({value}, '{ty}')"));
            assert_eq!(lake.rows(&format!("SELECT id FROM {name} WHERE {filter}")).await, id.to_string(), "{filter}");
        }
    }

    fn filter(&self, value: &str, literal: impl Fn(&str) -> String) -> String {
        let test = if value == "NULL" { "IS NULL".into() } else { format!("= {}", literal(value)) };
        (0..self.transforms.len()).map(|at| format!("c{at} {test}")).join(" AND ")
    }

    fn spark_literal(&self, value: &str) -> String {
        match self.ty {
            "UUID" if value != "NULL" => format!("'{}'", uuid::Uuid::parse_str(&value[2..34]).unwrap()),
            _ => format!("CAST({value} AS {})", self.spark_type.unwrap()),
        }
    }
}

fn tables() -> impl Iterator<Item = (&'static Case, String, u8)> {
    let of_version =
        |version| CASES.iter().enumerate().map(move |(at, case)| (case, format!("t{at}_v{version}"), version));
    (1..=3).flat_map(of_version)
}

#[tokio::test]
async fn each_value_of_each_type_is_found_in_its_partition() {
    let lake = Lake::new();
    let only_ours = [
        case("TIMESTAMP_NS", TIMES, &["'1969-12-30T23:59:59.999999999'", "'2024-02-29T00:00:00.000000001'"]),
        case("TIMESTAMPTZ_NS", TIMES, INSTANTS),
        case("DOUBLE", &["@"], &["'NaN'", "'inf'", "'-inf'"]),
    ];
    for (number, case) in CASES.iter().chain(&only_ours).enumerate() {
        let name = format!("t{number}");
        case.create_with_rows(&lake, &name, 3).await;
        case.assert_finds_each_value(&lake, &name).await;
    }
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn each_value_that_spark_wrote_is_found_in_its_partition() {
    let (lake, mut inserts) = (Lake::new(), vec![]);
    let tables = || tables().filter(|(case, _, version)| case.spark_type.is_some() && *version == 2);
    for (case, name, version) in tables() {
        case.create(&lake, &name, version).await;
        inserts.push((case.insert(&format!("default.{name}"), |value| case.spark_literal(value)), json!([])));
    }
    assert_answers(&lake, inserts);
    for (case, name, _) in tables() {
        case.assert_finds_each_value(&lake, &name).await;
    }
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn spark_finds_each_value_in_its_partition() {
    let (lake, mut checks) = (Lake::new(), vec![]);
    for (case, name, version) in tables().filter(|(case, ..)| case.spark_type.is_some()) {
        case.create_with_rows(&lake, &name, version).await;
        let select = |(id, value)| {
            let filter = case.filter(value, |value| case.spark_literal(value));
            format!("SELECT id = {id} AS found FROM default.{name} WHERE {filter}")
        };
        let found = json!(vec![json!({"found": true}); case.literals().count()]);
        checks.push((case.literals().map(select).join(" UNION ALL "), found));
    }
    assert_answers(&lake, checks);
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn spark_reads_nested_rows_odd_names_and_row_ids_and_can_write_after_us() {
    let lake = Lake::after(
        r#"CREATE TABLE t (id INT NOT NULL, "a b" STRING, s STRUCT<k INT NOT NULL, l ARRAY<INT NOT NULL>>,
                           m MAP<STRING, STRUCT<v DOUBLE>>)
           PARTITIONED BY ("a b", bucket(2, s.k)) SORTED BY (id DESC) TBLPROPERTIES ('format-version' = '1');
           INSERT INTO t VALUES (1, 'x', {k: 1, l: [1, 2]}, map(['k'], [{v: 0.5}])), (2, NULL, NULL, NULL);
           ALTER TABLE t DROP PARTITION FIELD "a b";
           INSERT INTO t (id, "a b") VALUES (3, 'y');
           ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3');
           INSERT INTO t (id) VALUES (4)"#,
    )
    .await;
    let rows = json!(lake.json("SELECT * FROM t ORDER BY id").await);
    let checks = [
        ("SELECT * FROM default.t ORDER BY id", rows),
        ("SELECT id FROM default.t WHERE s.k = 1 AND `a b` = 'x'", json!([{"id": 1}])),
        ("SELECT sort_array(collect_list(_row_id)) AS ids FROM default.t", json!([{"ids": [0, 1, 2, 3]}])),
        ("SELECT DISTINCT sort_order_id FROM default.t.files", json!([{"sort_order_id": 1}])),
        ("SELECT max(summary['total-records']) AS total FROM default.t.snapshots", json!([{"total": "4"}])),
        ("DELETE FROM default.t WHERE id = 3", json!([])),
        ("SELECT count(*) AS n FROM default.t", json!([{"n": 3}])),
    ];
    assert_answers(&lake, checks.map(|(sql, rows)| (sql.into(), rows)).into());
    lake.run("INSERT INTO t (id) VALUES (5)").await;
    assert_eq!(lake.rows("SELECT id FROM t").await, "1; 2; 4; 5");
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn spark_reads_restored_values() {
    let lake = Lake::after(
        "CREATE TABLE t (id INT, note STRING, s STRUCT<x INT, y INT>); INSERT INTO t VALUES (1, 'a', {x: 1, y: 10});
         ALTER TABLE t DROP COLUMN note, DROP COLUMN s.y; INSERT INTO t VALUES (2, {x: 2});
         ALTER TABLE t EVOLVE TO (id INT, note STRING RESTORED, s STRUCT<x INT, y INT RESTORED>)",
    )
    .await;
    let rows = json!([{"note": "a", "s": {"x": 1, "y": 10}}, {"note": null, "s": {"x": 2, "y": null}}]);
    assert_answers(&lake, vec![("SELECT note, s FROM default.t ORDER BY id".into(), rows)]);
}

/// What the notes in tests/slt/other_engines.slt say of Spark, and the way round that they name.
#[tokio::test]
#[ignore = "needs Spark"]
async fn spark_reads_far_defaults_and_a_decimal_one_only_without_vectorization() {
    let lake = Lake::after(
        "CREATE TABLE t (id INT) TBLPROPERTIES ('format-version' = '3'); INSERT INTO t VALUES (1);
         ALTER TABLE t ADD COLUMN v DECIMAL(20, 2) DEFAULT 1.5,
           ADD COLUMN late TIMESTAMPTZ DEFAULT '9999-12-31 23:59:59-05:00';
         INSERT INTO t (id) VALUES (2)",
    )
    .await;
    let read = "SELECT v, unix_seconds(late) AS late FROM default.t";
    // The fault is not in our files: Spark meets it in those that it has written itself.
    let rewrite = "CALL system.rewrite_data_files(table => 'default.t', options => map('rewrite-all', 'true'))";
    let vectorize =
        |on| format!("ALTER TABLE default.t SET TBLPROPERTIES ('read.parquet.vectorization.enabled' = '{on}')");
    let answers = spark(lake.folder(), &[read, &vectorize(false), read, rewrite, &vectorize(true), read]);
    let row = json!({"v": 1.5, "late": 253_402_318_799i64});
    assert_eq!(canonical(&answers[2]), canonical(&json!([row, row])));
    assert_eq!(answers[3][0]["rewritten_data_files_count"], 2, "{}", answers[3]);
    assert!(answers[0]["error"].is_string() && answers[5]["error"].is_string(), "{answers:?}");
}

pub fn assert_answers(lake: &Lake, checks: Vec<(String, Value)>) {
    let answers = spark(lake.folder(), &checks.iter().map(|(sql, _)| sql).collect_vec());
    let wrong = checks.iter().zip(answers).filter(|((_, expected), found)| canonical(expected) != canonical(found));
    let wrong =
        wrong.map(|((sql, expected), found)| format!("{sql}\n  expected {expected}\n  found {found}")).join("\n");
    assert!(wrong.is_empty(), "{wrong}");
}

#[tokio::test]
#[ignore = "needs PyIceberg"]
async fn pyiceberg_finds_each_value_in_its_partition() {
    let (lake, mut arguments) = (Lake::new(), vec![]);
    // PyIceberg's filters miss these partition values whoever wrote them: it cuts one to a float, and mistypes the other.
    for (case, name, version) in tables().filter(|(case, ..)| !["DOUBLE", "UUID"].contains(&case.ty)) {
        case.create_with_rows(&lake, &name, version).await;
        let rows = lake.folder().join(format!("{name}.parquet"));
        lake.run(&format!("COPY {name} TO '{}' OPTIONS ('format.skip_arrow_metadata' 'true')", rows.display())).await;
        arguments.extend([lake.table_files(&name, ".metadata.json").pop().unwrap(), rows]);
    }
    assert_eq!(python("pyiceberg_check.py", arguments), "");
}
