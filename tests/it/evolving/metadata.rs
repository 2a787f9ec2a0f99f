//! What a commit leaves in the metadata file, and what is said of a file that is not sound.

use std::fs;
use std::path::PathBuf;

use datafusion_evolve::Session;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{assert_has, rows, session_in, try_rows};

struct Table {
    session: Session,
    folder: TempDir,
}

impl Table {
    async fn new(definition: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let session = session_in(folder.path());
        rows(&session, &format!("CREATE TABLE t {definition}")).await;
        Self { session, folder }
    }

    fn file(&self, version: u32) -> PathBuf {
        self.folder.path().join(format!("default/t/metadata/v{version}.metadata.json"))
    }

    fn json(&self, version: u32) -> Value {
        serde_json::from_slice(&fs::read(self.file(version)).unwrap()).unwrap()
    }

    async fn alter(&self, steps: &str) {
        rows(&self.session, &format!("ALTER TABLE t {steps}")).await;
    }
}

#[tokio::test]
async fn many_steps_are_one_commit_and_no_step_is_none() {
    let table = Table::new("(a INT, b INT)").await;
    for _ in 0..2 {
        table.alter("EVOLVE TO (a BIGINT, c INT RENAMED FROM b) PARTITIONED BY (a) SORTED BY (c) COMMENT 'x'").await;
        assert!(table.file(2).exists() && !table.file(3).exists());
    }
}

#[tokio::test]
async fn going_back_takes_the_stored_ids_and_no_counter_falls() {
    let table = Table::new("(a INT) PARTITIONED BY (a) SORTED BY (a)").await;
    table
        .alter("ADD COLUMN b INT, DROP PARTITION FIELD a, ADD PARTITION FIELD bucket(2, a), WRITE ORDERED BY (b)")
        .await;
    table.alter("EVOLVE TO (a INT) PARTITIONED BY (a) SORTED BY (a) ALLOW (drop_column)").await;
    let keys = ["current-schema-id", "default-spec-id", "default-sort-order-id", "last-column-id", "last-partition-id"];
    assert_eq!(keys.map(|key| table.json(3)[key].as_i64().unwrap()), [0, 0, 1, 2, 1001]);
    table.alter("ADD COLUMN b INT").await;
    assert_eq!(table.json(4)["schemas"][2]["fields"][1]["id"], 3);
}

#[tokio::test]
async fn format_1_keeps_a_void_in_place_of_a_partition_field() {
    let table = Table::new("(id INT, p STRING) PARTITIONED BY (p) TBLPROPERTIES ('format-version' = '1')").await;
    table.alter("DROP PARTITION FIELD p").await;
    assert_eq!(
        table.json(2)["partition-spec"],
        json!([{"name": "p", "transform": "void", "source-id": 2, "field-id": 1000}])
    );
    table.alter("ADD PARTITION FIELD p").await;
    let spec = table.json(3)["partition-spec"].clone();
    assert_eq!(
        [&spec[0]["name"], &spec[1]["name"], &spec[1]["field-id"]],
        [&json!("p_1000"), &json!("p"), &json!(1001)]
    );
}

#[tokio::test]
async fn what_a_change_does_not_touch_comes_through() {
    let table = Table::new("(a INT)").await;
    let mut first = table.json(1);
    first["statistics"] = json!([{"snapshot-id": 1, "vendor": {"n": 18446744073709551615u64}}]);
    first["x-unknown"] = json!({"kept": [1.5, null, "é"]});
    first["schemas"][0]["x-unknown"] = json!(true);
    fs::write(table.file(1), first.to_string()).unwrap();
    table.alter("ADD COLUMN b INT").await;
    let second = table.json(2);
    let differing = second.as_object().unwrap().iter().filter(|(key, value)| first[key] != **value);
    let differing: Vec<_> = differing.map(|(key, _)| key.as_str()).collect();
    let mut expected = ["last-updated-ms", "last-column-id", "current-schema-id", "schemas", "metadata-log"];
    expected.sort_by_key(|key| differing.iter().position(|found| found == key));
    assert_eq!(differing, expected);
    assert_eq!(second["schemas"][0], first["schemas"][0]);
    assert_eq!(second.as_object().unwrap().len(), first.as_object().unwrap().len());
}

#[tokio::test]
async fn damage_is_named_with_its_file_and_stops_every_statement() {
    let table = Table::new("(a INT, b INT)").await;
    let sound = fs::read_to_string(table.file(1)).unwrap();
    for (damaged, fault) in [
        (sound[..sound.len() / 2].to_owned(), "it is not valid JSON"),
        (String::new(), "it is not valid JSON"),
        (sound.replace("\"location\"", "\"place\""), "\"location\" is missing"),
        (sound.replace("\"int\"", "\"integer\""), "\"integer\" is not an Iceberg type"),
        (sound.replace("\"id\":2", "\"id\":1"), "two fields have the ID 1"),
        (sound.replace("\"last-column-id\":2", "\"last-column-id\":1"), "but b has the ID 2"),
        (sound.replace("\"current-schema-id\":0", "\"current-schema-id\":7"), "is 7, which is not among"),
        (sound.replace("\"format-version\":2", "\"format-version\":4"), "has format version 4"),
    ] {
        fs::write(table.file(1), damaged).unwrap();
        for sql in ["SELECT * FROM t", "ALTER TABLE t ADD COLUMN c INT", "CREATE OR EVOLVE TABLE t (c INT)"] {
            let error = try_rows(&table.session, sql).await.unwrap_err().to_string();
            assert_has(&error, "v1.metadata.json");
            assert_has(&error, fault);
        }
    }
    assert!(!table.file(2).exists());
}

#[tokio::test]
async fn the_deepest_type_works_and_one_level_more_is_refused() {
    let nested = |levels: usize, leaf: &str| format!("{}{leaf}{}", "STRUCT<s ".repeat(levels), ">".repeat(levels));
    let table = Table::new(&format!("(s {})", nested(100, "INT"))).await;
    table.alter(&format!("EVOLVE TO (s {})", nested(100, "BIGINT"))).await;
    assert_eq!(rows(&table.session, "SELECT count(*) FROM t").await, ["0"]);
    let deeper = format!("ALTER TABLE t ADD COLUMN {}.more STRUCT<x INT>", ["s"; 100].join("."));
    assert_has(&try_rows(&table.session, &deeper).await.unwrap_err().to_string(), "more than 100 levels");
}

/// Such a file is read by two threads and written in chunks.
#[tokio::test]
async fn a_long_history_is_kept_whole_and_checked_to_its_end() {
    let table = Table::new("(a INT)").await;
    let mut json = table.json(1);
    json["snapshots"] =
        (1..20_000).map(|id| json!({"snapshot-id": id, "summary": {"note": "é},{".repeat(id % 30)}})).collect();
    json["snapshot-log"] = (1..20_000).map(|id| json!({"snapshot-id": id, "timestamp-ms": id})).collect();
    let text = json.to_string();
    assert!(text.len() > 2 << 20);

    for (key, id) in [("summary", 19_990), ("timestamp-ms", 19_990), ("summary", 10)] {
        let sound = format!(r#"{id},"{key}""#);
        fs::write(table.file(1), text.replacen(&sound, &sound.replace(',', " "), 1)).unwrap();
        let error = try_rows(&table.session, "ALTER TABLE t ADD COLUMN b INT").await.unwrap_err();
        assert_has(&error.to_string(), "is not valid JSON");
    }
    // In the first file, strings look like the place between two items.
    for (version, note) in [(1, "é},{"), (2, "é")] {
        json = serde_json::from_str(&text.replace("é},{", note)).unwrap();
        fs::write(table.file(version), json.to_string()).unwrap();
        table.alter("ADD COLUMN b INT").await;
        for list in ["snapshots", "snapshot-log"] {
            assert_eq!(table.json(version + 1)[list], json[list]);
        }
    }
}
