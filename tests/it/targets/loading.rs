//! A file of rows against a table that exists: `SCHEMA OF`, and `COPY .. FROM`.

use std::sync::Arc;

use datafusion::parquet::data_type::{Int96, Int96Type};
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;

use super::Bench;
use crate::support::{assert_has, try_rows};

impl Bench {
    /// Writes a file, and returns the statement that loads it into `t`.
    fn copy(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        self.file(name, content).replace("SCHEMA OF", "COPY t FROM")
    }

    async fn notes(&self, target: &str) -> Vec<String> {
        self.rows(&format!("EXPLAIN MIGRATION ALTER TABLE t EVOLVE TO {target}")).await
    }
}

const TABLE: &str = "CREATE TABLE t (id BIGINT NOT NULL, price DECIMAL(9, 2), zip STRING)";

#[tokio::test]
async fn a_file_with_one_new_column_adds_just_that_and_loads_exactly() {
    for (name, content) in [
        ("a.csv", "id,price,zip,channel\n1,12.50,01234,x"),
        ("a.csv", "id,price,zip,channel\n1.0,12.500,01234,x"),
        ("a.csv", "\u{feff}sep=;\r\nZIP;Id;price;channel;\r\n\r\n01234;1; 12.5 ;x;\r\n"),
        ("a.csv", "id, price, zip, channel\n1, 12.50, 01234, \"x\""),
        ("a.jsonl", r#"{"id": 1, "price": 12.50, "zip": "01234", "channel": "x"}"#),
        ("a.json", "[\n{\"channel\": \"x\", \"ID\": \"1\", \"price\": 1.25e1, \"zip\": \"01234\"}\n]"),
    ] {
        let bench = Bench::new();
        bench.rows(TABLE).await;
        let refusal = try_rows(&bench.session, &bench.copy(name, content)).await.unwrap_err().to_string();
        assert_has(&refusal, "The table has no column channel, so its values would be lost");
        assert_eq!(bench.evolve("t", &bench.file(name, content)).await, ["ADD COLUMN channel STRING"], "{content}");
        assert_eq!(bench.rows(&bench.copy(name, content)).await, ["1"]);
        assert_eq!(bench.rows("SELECT * FROM t").await, ["1 12.50 01234 x"]);
    }
}

#[tokio::test]
async fn a_column_changes_only_if_it_cannot_hold_the_values() {
    let bench = Bench::new();
    bench.rows("CREATE TABLE t (a INT NOT NULL, b INT, c DECIMAL(4, 2), d FLOAT, e FLOAT)").await;
    let target = bench.file("a.csv", "a,b,c,d,e\n,5000000000,123.4,0.1,0.123456789012");
    let expected = [
        "1 type_change b INT BIGINT ok Cannot be undone.",
        "2 type_change c DECIMAL(4, 2) DECIMAL(5, 2) ok Cannot be undone.",
        "3 type_change e FLOAT DOUBLE ok Cannot be undone.",
        "4 set_nullability a NOT NULL NULL ok The source allows nulls here. To keep NOT NULL, use ADD ONLY.",
    ];
    assert_eq!(bench.notes(&target).await, expected);
    assert_eq!(bench.notes(&format!("{target} ADD ONLY")).await, [""; 0]);
}

#[tokio::test]
async fn a_new_column_that_stays_text_says_why() {
    let bench = Bench::new();
    bench.rows("CREATE TABLE t (id INT)").await;
    for (value, why) in [
        ("01/03/2025", "a date is spelled 2025-03-01"),
        ("1,250.50", "a number is spelled 1250.50"),
        ("9,99", "a number is spelled 1250.50"),
        ("$9.99", "a number is spelled 1250.50"),
        ("01234", "a number would lose its leading zero"),
        ("1234567890123456.78", "a DOUBLE would round it, and a DECIMAL would not"),
    ] {
        let plan = bench.notes(&bench.file("a.csv", format!("id,c\n1,\"{value}\""))).await;
        assert_eq!(plan, [format!("1 add_column c NULL STRING ok c is a STRING, as it has '{value}': {why}.")]);
    }
    let plan = bench.notes(&bench.file("a.csv", "id,c\n1,7\n2,n/a\n3,8")).await;
    assert_has(&plan[0], "as it has 'n/a': most of its values are numbers");
}

#[tokio::test]
async fn json_rows_keep_their_order_and_load_at_any_depth() {
    let bench = Bench::new();
    let rows = r#"{"z": 1, "s": {"y": [1.5, null], "x": true}}
                  {"a": "é\n", "s": null, "big": 12345678901234567890123}"#;
    let columns = "z BIGINT, s STRUCT<y ARRAY<DOUBLE>, x BOOLEAN>, a STRING, big DECIMAL(38, 0)";
    bench.assert_creates(&bench.file("a.jsonl", rows), columns).await;

    let table =
        "CREATE TABLE t (n DECIMAL(38, 2), s STRUCT<at TIMESTAMPTZ, l ARRAY<INT>>, m MAP<INT, DATE>, doc STRING,
                   k STRING DEFAULT 'none') TBLPROPERTIES ('format-version' = '3')";
    let rows = r#"{"n": 12345678901234567.89, "s": {"L": [1], "at": "2025-03-01T01:00:00+01:00"}, "k": null}
                  {"m": {"7": "2025-03-01"}, "doc": {"a": 1.10}}"#;
    bench.rows(&format!("{table}; {}", bench.copy("a.jsonl", rows))).await;
    let expected = [
        "12345678901234567.89 {at: 2025-03-01T00:00:00Z, l: [1]} NULL NULL NULL",
        r#"NULL NULL {7: 2025-03-01} {"a": 1.10} none"#,
    ];
    assert_eq!(bench.rows("SELECT * FROM t ORDER BY n").await, expected);
}

#[tokio::test]
async fn a_value_that_would_change_fails_the_whole_load() {
    let bench = Bench::new();
    bench.rows("CREATE TABLE t (id INT NOT NULL, price DECIMAL(4, 2), day DATE, s STRUCT<a INT>, zip STRING)").await;
    let late = format!("id\n{}x", "1\n".repeat(10_000));
    for (name, content, message) in [
        ("a.csv", "id,price\n1,1.005", "a.csv: In column price: Cannot cast '1.005' to DECIMAL(4, 2)"),
        ("a.csv", "id,price\n1,100", "Cannot cast '100'"),
        ("a.csv", "id;price\n1;9,99", "Cannot cast '9,99'"),
        ("a.csv", "id;price\n1.000;9", "In column id: the point in '1.000' may divide thousands"),
        ("a.csv", "id\tprice\tzip\n1\t1.200\t9,99", "In column price: the point in '1.200'"),
        ("a.jsonl", r#"{"id": 1, "s": {"a": 1, "a": 2}}"#, "has the key 'a' twice."),
        ("a.csv", "id\n1.5", "In column id: Cannot cast '1.5' to INT"),
        ("a.csv", "id\n5000000000", "Cannot cast '5000000000'"),
        ("a.csv", "id,day\n1,01/03/2025", "Cannot cast '01/03/2025'"),
        ("a.csv", "id,day\n1,2025-03-01 10:00:00", "Cannot cast '2025-03-01 10:00:00'"),
        ("a.csv", "price\n1", "Column id is NOT NULL, but a row has no value"),
        ("a.csv", "id,ID\n1,2", "It has the column id twice"),
        ("a.csv", "id,price\n1,2\n3", "line 3 has 1 cell(s)"),
        ("a.csv", "id,price\r\n1,2\r\n3", "line 3 has 1 cell(s)"),
        ("a.csv", "id,price\n1,\"2\n3,4\n", "A quote on line 2 is never closed"),
        ("a.csv", &late, "Cannot cast 'x'"),
        ("a.jsonl", r#"{"id": 1, "s": {"b": 2}}"#, "s has no field b"),
        ("a.jsonl", r#"{"id": 1, "s": [2]}"#, "In column s: Cannot cast '[2]' to STRUCT<a INT>"),
        ("a.jsonl", r#"{"id": 1, "ID": 2}"#, "twice"),
        ("a.jsonl", "{\"id\": 1}\n{\"id\": ", "line 2"),
        ("a.avsc", "{}", "its name must end in"),
    ] {
        let error = try_rows(&bench.session, &bench.copy(name, content)).await.unwrap_err();
        assert_has(&error.to_string(), message);
    }
    assert_eq!(bench.rows("SELECT count(*) FROM t").await, ["0"]);
}

#[tokio::test]
async fn a_double_is_rounded_into_a_float_unless_it_is_too_large() {
    let bench = Bench::new();
    bench.rows("CREATE TABLE t (f FLOAT)").await;
    let file = bench.folder.path().join("a.parquet").display().to_string();
    let load = async |double: &str| {
        bench.rows(&format!("COPY (SELECT CAST('{double}' AS DOUBLE) AS f) TO '{file}'")).await;
        try_rows(&bench.session, &format!("COPY t FROM '{file}'")).await
    };
    let advice = "out of range. Change the value or the column, or convert it in an INSERT";
    assert_has(&load("1e39").await.unwrap_err().to_string(), advice);
    load("0.123456789012").await.unwrap();
    assert_eq!(bench.rows("SELECT * FROM t").await, ["0.12345679"]);
}

#[tokio::test]
async fn a_folder_loads_in_one_commit() {
    let bench = Bench::new();
    bench.rows(TABLE).await;
    bench.file("drop/zip=007/a.csv", "id,price\n1,1.10");
    bench.file("drop/zip=__HIVE_DEFAULT_PARTITION__/b.jsonl", r#"{"id": 2}"#);
    bench.file("drop/_SUCCESS", "");
    let copy = format!("COPY t FROM '{}'", bench.folder.path().join("drop").display());
    assert_eq!(bench.rows(&copy).await, ["2"]);
    assert_eq!(bench.rows("SELECT * FROM t ORDER BY id").await, ["1 1.10 007", "2 NULL NULL"]);
    assert_eq!(bench.rows("SELECT count(*) FROM t$snapshots").await, ["1"]);
}

/// A Parquet file of these days since 1970, each with the nanoseconds after its midnight.
fn int96_file(times: &[(u32, u32)]) -> Vec<u8> {
    let schema = parse_message_type("message m { required int96 at; }").unwrap();
    let mut file = SerializedFileWriter::new(vec![], Arc::new(schema), Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let times =
        Vec::from_iter(times.iter().map(|(day, nanoseconds)| Int96::from(vec![*nanoseconds, 0, 2_440_588 + day])));
    column.typed::<Int96Type>().write_batch(&times, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[tokio::test]
async fn an_int96_keeps_its_nanoseconds_and_its_year_or_is_refused() {
    let (fine, far) = ((1, 123_456_789), (1_000_000, 0));
    for (ty, times, result) in [
        ("TIMESTAMP_NS", &[fine][..], "1970-01-02T00:00:00.123456789"),
        ("TIMESTAMP", &[fine], "it would be rounded"),
        ("TIMESTAMP", &[far], "4707-11-29T00:00:00"),
        ("TIMESTAMP_NS", &[far], "out of range"),
        ("TIMESTAMP_NS", &[fine, far], "No type holds both"),
    ] {
        let bench = Bench::new();
        bench.rows(&format!("CREATE TABLE t (at {ty}) TBLPROPERTIES ('format-version' = '3')")).await;
        match try_rows(&bench.session, &bench.copy("a.parquet", int96_file(times))).await {
            Ok(_) => assert_eq!(bench.rows("SELECT * FROM t").await, [result]),
            Err(error) => assert_has(&error.to_string(), result),
        }
    }
}

#[tokio::test]
async fn the_empty_object_that_marks_a_folder_is_no_file() {
    let bench = Bench::new();
    bench.rows(TABLE).await;
    std::fs::create_dir(bench.folder.path().join("drop")).unwrap();
    bench.file("drop/zip=1", "");
    assert_eq!(bench.rows(&bench.copy("drop/a.csv", "id\n1").replace("a.csv", "")).await, ["1"]);
}
