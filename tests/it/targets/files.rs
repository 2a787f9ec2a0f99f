//! Each format of file, clean and as people save it.

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::ipc::writer::{FileWriter, StreamWriter};
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;
use flate2::write::GzEncoder;

use super::Bench;

const COLUMNS: &str = "id BIGINT, label STRING";
const AVRO: &str = r#"{"type": "record", "name": "r", "fields": [
  {"name": "id", "type": ["null", "long"]},
  {"name": "label", "type": ["null", "string"]}
]}"#;
const ICEBERG: &str = r#"{"type": "struct", "fields": [
  {"id": 1, "name": "id", "required": false, "type": "long"},
  {"id": 2, "name": "label", "required": false, "type": "string"}
]}"#;
const CONTRACT: &str = r#"{"apiVersion": "v3.0.2", "kind": "DataContract", "schema": [
  {"name": "o", "properties": [{"name": "id", "logicalType": "integer"}, {"name": "label", "logicalType": "string"}]}
]}"#;
const ROWS: &str = "{\"id\": 1}\n{\"id\": 2, \"label\": \"x\"}";
const TEXTS: [(&str, &str); 17] = [
    ("avsc", AVRO),
    ("json", AVRO),
    ("json", ICEBERG),
    ("json", CONTRACT),
    ("yaml", CONTRACT),
    ("jsonl", ROWS),
    ("json", ROWS),
    ("json", "{\"id\": 1, \"label\": \"x\"}"),
    ("json", "[\n{\"id\": 1},\n{\"label\": \"x\"}\n]"),
    ("csv", "id,label\n1,x"),
    ("csv", "\"id\";\"label\"\n1;\"x,y\""),
    ("csv", "id , label\n  \n1 , x"),
    ("csv", "id,label,\n,,\n1,x,"),
    ("jsonl", "[{\"id\": 1, \"label\": \"x\"}]"),
    ("tsv", "id\tlabel\n1\tx"),
    ("sql", "create table other (\n  ID bigint, -- key\n  label string,\n)"),
    ("sql", "USE lake;\nCREATE TABLE u (a INT);\nCREATE TABLE db.T (id BIGINT, label STRING);"),
];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn every_text_format_gives_one_table_however_it_was_saved() {
    let bench = Bench::new();
    for (extension, text) in TEXTS {
        let name = format!("my schema.{extension}");
        let windows = format!("\u{feff}{text}\n").replace('\n', "\r\n");
        let spaced = format!("\n{text}\n\n").replace('\n', "\n\n");
        for (name, content) in [
            (name.clone(), text.into()),
            (name.to_uppercase(), windows.into_bytes()),
            (name.clone(), spaced.into_bytes()),
            (name.clone(), text.replace('\n', "\r").into_bytes()),
            (format!("{name}.gz"), gzip(text.as_bytes())),
        ] {
            bench.assert_creates(&bench.file(&name, content), COLUMNS).await;
        }
    }
    bench.assert_creates(&bench.file("c.avsc", format!("// http://licence\n/* note */{AVRO}")), COLUMNS).await;
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_named_with_the_cause() {
    let bench = Bench::new();
    let utf16: Vec<u8> = format!("\u{feff}{AVRO}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, content, message) in [
        ("x.txt", "a".into(), "x.txt: Its name must end in .parquet"),
        ("x.csv", vec![], "x.csv: It is empty."),
        ("x.csv", "a,b\n1,2,3\n".into(), "line 2"),
        ("x.csv", "Report,\na,b\n1,2\n".into(), "with no title above it"),
        ("x.csv", "a,b\n1,2\n3\n".into(), "line 3 has 1 cell(s)"),
        ("x.csv", " \n".into(), "It has no header"),
        ("x.csv", "a,a\n1,2\n".into(), "Column a appears twice"),
        ("x.csv.gz", "a,b".into(), "It does not decompress"),
        ("x.avsc", utf16, "Save it as UTF-8"),
        ("x.avsc", AVRO.replace("}\n]", "},\n]").into(), "trailing comma at line 4"),
        ("x.json", ICEBERG.replace("\"long\"", "\"lng\"").into(), "\"lng\" is not an Iceberg type at line 2"),
        ("x.json", ICEBERG[..40].into(), "EOF while parsing"),
        ("x.jsonl", "{\"a\": 1}\n{\"a\" 2}".into(), "line 2"),
        ("x.sql", "SELECT 1".into(), "It has no CREATE TABLE"),
        ("x.sql", "\nCREATE TABLE t (a 7)".into(), "x.sql: Syntax error at line 2"),
        ("x.parquet", "not parquet at all".into(), "It does not read as Parquet"),
        ("x.arrow", "not arrow at all".into(), "Arrow IPC"),
    ] {
        bench.assert_refuses(&bench.file(name, content), message).await;
    }
    bench.assert_refuses("SCHEMA OF 'absent.avsc'", "absent.avsc").await;
}

#[tokio::test]
async fn the_size_limit_is_for_schemas_and_not_for_rows() {
    let bench = Bench::new();
    let grown = |name: &str, start: &str| {
        let target = bench.file(name, start);
        let file = std::fs::File::options().write(true).open(bench.folder.path().join(name)).unwrap();
        file.set_len((64 << 20) + 1).unwrap();
        target
    };
    for name in ["big.avsc", "big.json", "big.yaml", "big.sql"] {
        bench.assert_refuses(&grown(name, "{"), "larger than 64 MiB").await;
    }
    bench.assert_refuses(&bench.file("big.avsc.gz", gzip(&[b' '; 1 << 20]).repeat(65)), "larger than 64 MiB").await;
    let rows = [gzip(b"id,label\n1,"), gzip(&[b'x'; 1 << 20]).repeat(65)].concat();
    bench.rows(&format!("CREATE TABLE t {}", bench.file("rows.csv.gz", rows))).await;
    assert_eq!(bench.rows("SELECT id + 1, label FROM t").await, [""; 0]);
}

#[tokio::test]
async fn arrow_files_and_streams_are_read() {
    let bench = Bench::new();
    let schema =
        Schema::new(vec![Field::new("id", DataType::UInt32, false), Field::new("label", DataType::Utf8View, true)]);
    let file = FileWriter::try_new(Vec::new(), &schema).unwrap().into_inner().unwrap();
    let stream = StreamWriter::try_new(Vec::new(), &schema).unwrap().into_inner().unwrap();
    bench.assert_creates(&bench.file("x.arrow", file), COLUMNS).await;
    bench.assert_creates(&bench.file("x.arrows", stream), COLUMNS).await;
}

#[tokio::test]
async fn a_parquet_footer_keeps_the_types_that_arrow_loses() {
    let bench = Bench::new();
    let message = "message m { optional group s { optional binary kind (ENUM); optional int96 at; }
                   optional fixed_len_byte_array(16) id (UUID); optional binary raw; }";
    let writer = SerializedFileWriter::new(Vec::new(), Arc::new(parse_message_type(message).unwrap()), Arc::default());
    let target = bench.file("x.parquet", writer.unwrap().into_inner().unwrap());
    bench.assert_creates(&target, "s STRUCT<kind STRING, at TIMESTAMP>, id UUID, raw BINARY").await;
}

#[tokio::test]
async fn iceberg_files_match_by_id_only_if_they_are_the_tables_own_or_told_to() {
    let bench = Bench::new();
    bench.rows("CREATE TABLE t (id BIGINT, name STRING); CREATE TABLE u LIKE t").await;
    let schema = bench.file("schema.json", ICEBERG);
    let by_name = ["DROP COLUMN name", "ADD COLUMN label STRING"];
    assert_eq!(bench.steps(&format!("EXPLAIN MIGRATION ALTER TABLE t EVOLVE TO {schema}")).await.unwrap(), by_name);
    assert_eq!(bench.evolve("t", &format!("{schema} BY FIELD ID")).await, ["RENAME COLUMN name TO label"]);

    let version = |number| {
        let stored = bench.folder.path().join(format!("warehouse/default/t/metadata/v{number}.metadata.json"));
        bench.file("old.gz.metadata.json", gzip(&std::fs::read(stored).unwrap()))
    };
    assert_eq!(
        bench.steps(&format!("EXPLAIN MIGRATION ALTER TABLE u EVOLVE TO {}", version(2))).await.unwrap(),
        by_name
    );
    assert_eq!(bench.evolve("t", &version(1)).await, ["RENAME COLUMN label TO name"]);
    bench.assert_refuses(&format!("{} BY FIELD ID", bench.file("x.avsc", AVRO)), "field ID").await;
}

#[tokio::test]
async fn a_sql_file_gives_its_clauses_but_not_its_location_or_allowances() {
    let bench = Bench::new();
    bench.rows("CREATE TABLE t (id BIGINT, note STRING)").await;
    let sql = "CREATE OR EVOLVE TABLE t (id BIGINT) SORTED BY (id) LOCATION '/elsewhere' ALLOW (drop_column)";
    let target = bench.file("t.sql", sql);
    let refusal = bench.steps(&format!("ALTER TABLE t EVOLVE TO {target}")).await.unwrap_err();
    assert!(refusal.to_string().contains("ALLOW (drop_column(note))"), "{refusal}");
    assert_eq!(bench.evolve("t", &format!("{target} KEEP OTHER COLUMNS")).await, ["WRITE ORDERED BY (id)"]);
}
