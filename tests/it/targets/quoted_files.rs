//! A quoted file in `FROM` has the columns that `SCHEMA OF` finds, and the rows that `COPY .. FROM` reads.

use super::Bench;
use crate::support::{assert_has, try_rows};

impl Bench {
    fn quoted(&self, name: &str) -> String {
        format!("'{}'", self.folder.path().join(name).display())
    }

    /// Checks the last row that each route makes of a file with the column `id`, and the table's columns.
    async fn assert_loads(&self, name: &str, content: &str, columns: &str, last_row: &str) {
        let (target, file) = (self.file(name, content), self.quoted(name));
        for load in [format!("{target}; COPY t FROM {file}"), format!("AS SELECT * FROM {file}")] {
            self.rows(&format!("CREATE TABLE t {load}")).await;
            let explain = format!("EXPLAIN MIGRATION ALTER TABLE t EVOLVE TO (id BIGINT, {columns})");
            assert_eq!(self.steps(&explain).await.unwrap(), [""; 0], "{load}");
            assert_eq!(self.rows("SELECT * FROM t ORDER BY id DESC LIMIT 1").await, [last_row], "{load}");
            self.rows("DROP TABLE t").await;
        }
    }
}

#[tokio::test]
async fn a_row_past_the_first_batch_has_a_say_in_the_types() {
    let bench = Bench::new();
    let early = "1,7,7,7,0.5,2025-03-01,2025-03-01,2025-03-01 10:00:00,,true\n".repeat(8200);
    let late = "2,01234,1.5,12E3,9007199254740993,2025-02-30,2025-03-01T10:00,2025-03-01 10:00:00+01,8,maybe";
    let columns = "a STRING, b DOUBLE, c STRING, d STRING, e STRING, f TIMESTAMP, g STRING, h BIGINT, i STRING";
    let row = "2 01234 1.5 12E3 9007199254740993 2025-02-30 2025-03-01T10:00:00 2025-03-01 10:00:00+01 8 maybe";
    bench.assert_loads("a.csv", &format!("id,a,b,c,d,e,f,g,h,i\n{early}{late}"), columns, row).await;

    let early = "{\"id\": 1, \"a\": 7, \"b\": 0.5, \"s\": {\"l\": []}}\n".repeat(8200);
    let late = r#"{"id": 2, "a": 1.5, "b": 9007199254740993, "s": {"l": [1], "x": true}, "c": "01"}"#;
    let columns = "a DOUBLE, b STRING, s STRUCT<l ARRAY<BIGINT>, x BOOLEAN>, c STRING";
    bench.assert_loads("a.jsonl", &(early + late), columns, "2 1.5 9007199254740993 {l: [1], x: true} 01").await;
}

#[tokio::test]
async fn a_point_is_decimal_unless_it_may_divide_thousands() {
    let bench = Bench::new();
    for (content, columns, row) in [
        ("id;price;qty\n1;9,99;1.200", "price STRING, qty STRING", "1 9,99 1.200"),
        ("id\tqty\tprice\n1\t3\t1.250,5 €\n2\t-1.200\t", "qty STRING, price STRING", "2 -1.200 NULL"),
        ("id;qty\n1;0.125\n2;1.200", "qty DOUBLE", "2 1.2"),
        ("id,price,qty\n1,\"1,250\",1.200", "price STRING, qty DOUBLE", "1 1,250 1.2"),
    ] {
        bench.assert_loads("a.csv", content, columns, row).await;
    }
    let plan = bench
        .rows(&format!("CREATE TABLE t (id INT); ALTER TABLE t EVOLVE TO {}", bench.file("a.csv", "id;qty\n1;1.200")))
        .await;
    assert_has(&plan[0], "qty is a STRING, as it has '1.200': its point may divide thousands");

    bench.rows("CREATE TABLE u (id INT, qty DECIMAL(9, 2))").await;
    let file = bench.quoted("a.csv");
    let refusal = try_rows(&bench.session, &format!("COPY u FROM {file}")).await.unwrap_err().to_string();
    let fix = refusal.split_once("INSERT ..").unwrap().1.split_once("this file alone").unwrap().0;
    assert_eq!(bench.rows(&format!("INSERT INTO u {fix} {file}; SELECT qty FROM u")).await, ["1200.00"]);
}

#[tokio::test]
async fn a_folder_has_the_columns_of_all_its_files_and_paths() {
    let bench = Bench::new();
    bench.file("text/region=us%2Fwest/a.csv", "id;zip\n1;7");
    bench.file("text/region=__HIVE_DEFAULT_PARTITION__/b.jsonl", r#"{"id": 2, "zip": "x", "doc": [1, {"a": 2}]}"#);
    bench.file("text/region=eu/empty.csv", "");
    bench.file("text/_SUCCESS", "");
    let select = |what: &str, name: &str| format!("SELECT {what} FROM {} ORDER BY id", bench.quoted(name));
    for folder in ["text", "text/"] {
        let rows = bench.rows(&select("id, zip, doc, region", folder)).await;
        assert_eq!(rows, ["1 7 NULL us/west", r#"2 x [1, {"a": 2}] NULL"#]);
    }
    assert_eq!(bench.rows(&select("*", "text/*.csv")).await, ["1 7 us/west"]);

    for (row, name) in [("1 AS id, {a: 1} AS s, 'x' AS t", "r=a%2Fb/0"), ("2 AS id, {b: 2} AS s", "r=c/0")] {
        bench.file(&format!("typed/{name}.parquet"), "");
        // DataFusion would decode the folder's name.
        bench.rows(&format!("COPY (SELECT {row}) TO {}", bench.quoted("new.parquet"))).await;
        std::fs::rename(
            bench.folder.path().join("new.parquet"),
            bench.folder.path().join(format!("typed/{name}.parquet")),
        )
        .unwrap();
    }
    assert_eq!(bench.rows(&select("*", "typed")).await, ["1 {a: 1, b: NULL} x a/b", "2 {a: NULL, b: 2} NULL c"]);
    assert_eq!(bench.rows(&select("r", "typed/*/*.parquet")).await, ["a/b", "c"]);
    assert_eq!(bench.rows(&format!("SELECT count(*) FROM {}", bench.quoted("typed"))).await, ["2"]);

    bench.rows(&format!("COPY (SELECT 'x' AS id) TO {}", bench.quoted("typed/z.parquet"))).await;
    let refusal = try_rows(&bench.session, &select("*", "typed")).await.unwrap_err();
    assert_has(&refusal.to_string(), "z.parquet: Its column id is Utf8View, and Int64 elsewhere");
    assert_has(&try_rows(&bench.session, &select("*", "no.csv")).await.unwrap_err().to_string(), "no.csv is no file");
}

#[tokio::test]
async fn cores_share_a_parquet_file_without_losing_or_repeating_a_row() {
    let bench = Bench::new();
    let file = bench.quoted("a.parquet");
    let sql = format!(
        "COPY (SELECT value AS n FROM range(100)) TO {file} OPTIONS ('format.max_row_group_size' 15);
         SET datafusion.optimizer.repartition_file_min_size = 1; SET datafusion.execution.target_partitions = 3;
         SELECT count(*), count(DISTINCT n) FROM {file}"
    );
    assert_eq!(bench.rows(&sql).await, ["100 100"]);
}
