//! Files that other tools wrote: without field IDs, without their partition column, or of types we only read.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray, Int32Array, StructArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion_evolve::Column;
use iceberg::spec::{DataContentType, DataFileFormat, Datum, Literal, Struct};
use serde_json::{Value, json};

use super::forge::{Forge, with_ids};
use crate::lake::Lake;
use crate::support::assert_has;

/// A table with a name mapping, and one file without field IDs that holds the rows of `query`.
async fn imported(columns: &str, query: &str) -> Lake {
    let lake = Lake::after(&format!("CREATE TABLE t {columns}")).await;
    let mapping = mapping(&lake.shared_session().await.definition("t").await.unwrap().schema.columns);
    lake.run(&format!("ALTER TABLE t SET TBLPROPERTIES ('schema.name-mapping.default' = '{mapping}')")).await;
    let forge = Forge::new(&lake, "t");
    forge.commit(&forge.data(&lake.run(query).await[0])).await;
    lake
}

fn mapping(columns: &[Column]) -> Value {
    let entry =
        |field: &Column| json!({"field-id": field.id, "names": [field.name], "fields": mapping(field.ty.children())});
    columns.iter().map(entry).collect()
}

#[tokio::test]
async fn the_mapping_decides_and_not_the_position() {
    let lake = imported("(a BIGINT, b BIGINT)", "SELECT 2 AS b, 1 AS a").await;
    assert_eq!(lake.rows("SELECT a FROM t WHERE b = 2").await, "1");
    lake.run("ALTER TABLE t RENAME COLUMN a TO z").await;
    assert_eq!(lake.rows("SELECT z FROM t WHERE z = 1").await, "1");
}

#[tokio::test]
async fn the_mapping_reaches_into_structs_lists_and_maps() {
    let lake = imported(
        "(s STRUCT<x BIGINT, y BIGINT>, id BIGINT, l ARRAY<STRUCT<p BIGINT, q BIGINT>>,
          m MAP<STRING, STRUCT<u BIGINT, v BIGINT>>)",
        "SELECT {y: 2, extra: 0, x: 1} AS s, 7 AS id, [{q: 4, p: 3}] AS l, map(['k'], [{v: 6, u: 5}]) AS m",
    )
    .await;
    assert_eq!(lake.rows("SELECT * FROM t WHERE id = 7").await, "{x: 1, y: 2} 7 [{p: 3, q: 4}] {k: {u: 5, v: 6}}");
    assert_eq!(lake.rows("SELECT id FROM t WHERE s.x = 1").await, "7");
}

#[tokio::test]
async fn statistics_are_not_trusted_once_a_name_has_moved_to_another_column() {
    let lake = imported("(a BIGINT, b BIGINT)", "SELECT 0 AS a, 0 AS b").await;
    let forge = Forge::new(&lake, "t");
    let mut file = forge.data(&lake.run("SELECT 1 AS a, NULL::bigint AS b").await[0]);
    let bounds = HashMap::from([(1, Datum::long(1))]);
    file.value_counts([(1, 1), (2, 1)].into()).null_value_counts([(1, 0), (2, 1)].into());
    forge.commit(file.lower_bounds(bounds.clone()).upper_bounds(bounds)).await;
    let swap = "ALTER TABLE t RENAME COLUMN a TO c, RENAME COLUMN b TO a, RENAME COLUMN c TO b";
    let and_require = format!("{swap}, ALTER COLUMN b SET NOT NULL ALLOW (revives_data)");
    assert_has(&lake.error(&and_require).await, "1 null");
    assert_has(&lake.error(swap).await, "revives_data");
    lake.run(&format!("{swap} ALLOW (revives_data)")).await;
    assert_eq!(lake.rows("SELECT a, b FROM t").await, "0 0; 1 NULL");
    assert_eq!(lake.rows("SELECT a, b FROM t WHERE a = 1").await, "1 NULL");
}

#[tokio::test]
async fn a_file_without_ids_needs_a_mapping() {
    let lake = Lake::after("CREATE TABLE t (a BIGINT)").await;
    let forge = Forge::new(&lake, "t");
    forge.commit(&forge.data(&lake.run("SELECT 1 AS a").await[0])).await;
    assert_has(&lake.error("SELECT * FROM t").await, "has no field IDs. Set the table property schema.name-mapping");
}

#[tokio::test]
async fn a_broken_mapping_stops_only_the_files_that_need_it() {
    let lake = Lake::after("CREATE TABLE t (a BIGINT); INSERT INTO t VALUES (1)").await;
    let forge = Forge::new(&lake, "t");
    forge.edit(|metadata| metadata["properties"]["schema.name-mapping.default"] = json!("{}"));
    assert_eq!(lake.rows("SELECT * FROM t").await, "1");
    forge.commit(&forge.data(&lake.run("SELECT 2 AS a").await[0])).await;
    assert_has(&lake.error("SELECT * FROM t").await, "has no field IDs. Mend the table property schema.name-mapping");
}

#[tokio::test]
async fn a_wrong_file_size_in_a_manifest_does_no_harm() {
    let lake = Lake::after("CREATE TABLE t (a INT)").await;
    let forge = Forge::new(&lake, "t");
    for size in [0, 100, 1000, 50_000_000] {
        let rows = with_ids([(1, "a", Arc::new(Int32Array::from(vec![size])) as ArrayRef)]);
        forge.commit(forge.data(&rows).file_size_in_bytes(size as u64)).await;
    }
    assert_eq!(lake.rows("SELECT * FROM t").await, "0; 100; 1000; 50000000");
}

#[tokio::test]
async fn narrower_and_coarser_types_are_converted_and_others_refused() {
    let query = "SELECT 5::smallint AS n, arrow_cast('2024-01-02T03:04:05.678', 'Timestamp(Millisecond, None)') AS at";
    let lake = imported("(n INT, at TIMESTAMPTZ)", query).await;
    assert_eq!(lake.rows("SELECT * FROM t WHERE n = 5 AND at > '2024-01-02'").await, "5 2024-01-02T03:04:05.678Z");
    let lake = imported("(n INT, at TIMESTAMPTZ)", "SELECT '5' AS n").await;
    assert_has(&lake.error("SELECT * FROM t").await, "for n it has Utf8, which cannot be read as INT");
}

#[tokio::test]
async fn a_partition_value_stands_in_for_a_missing_column() {
    let lake =
        Lake::after("CREATE TABLE t (id INT, p INT, s STRUCT<k STRING, n INT>) PARTITIONED BY (p, s.k AS k)").await;
    let forge = Forge::new(&lake, "t");
    let mut file = forge.data(&with_ids([(1, "id", Arc::new(Int32Array::from(vec![1])) as ArrayRef)]));
    forge.commit(file.partition(Struct::from_iter([Some(Literal::int(7)), Some(Literal::string("x"))]))).await;
    lake.run("ALTER TABLE t ALTER COLUMN p TYPE BIGINT, DROP PARTITION FIELD p, RENAME COLUMN p TO q").await;
    assert_eq!(lake.rows("SELECT * FROM t WHERE q = 7 AND s.k = 'x'").await, "1 7 {k: x, n: NULL}");
    assert_eq!(lake.rows("SELECT count(*) FROM t WHERE q IS NULL").await, "0");
    assert_has(&lake.verdict("ALTER TABLE t ALTER COLUMN q SET NOT NULL").await, "ok");
}

#[tokio::test]
async fn the_types_of_format_3_read_as_their_bytes() {
    let lake = Lake::after("CREATE TABLE t (id INT) TBLPROPERTIES ('format-version' = '3')").await;
    let bytes = |bytes: &[u8]| Arc::new(BinaryArray::from(vec![bytes])) as ArrayRef;
    let part = |name, value: &[u8]| (Arc::new(Field::new(name, DataType::Binary, false)), bytes(value));
    let variant = Arc::new(StructArray::from(vec![part("value", &[0x0c, 42]), part("metadata", &[1, 0, 0])]));
    let rows = with_ids([(2, "v", variant as ArrayRef), (3, "g", bytes(&[1, 2])), (4, "e", bytes(&[3]))]);
    let forge = Forge::new(&lake, "t");
    forge.commit(&forge.data(&rows)).await;
    lake.run(
        "ALTER TABLE t ADD COLUMNS (v VARIANT, g GEOMETRY, e GEOGRAPHY, u UNKNOWN); INSERT INTO t (id) VALUES (2)",
    )
    .await;
    assert_eq!(
        lake.rows("SELECT * FROM t").await,
        "2 NULL NULL NULL NULL; NULL {metadata: 010000, value: 0c2a} 0102 03 NULL"
    );
    assert_has(
        &lake.error("INSERT INTO t (g) VALUES (X'01')").await,
        "g is GEOMETRY, which can only be written as NULL",
    );
    lake.run("ALTER TABLE t ALTER COLUMN u TYPE INT; INSERT INTO t (u) VALUES (9)").await;
    assert_eq!(lake.rows("SELECT u FROM t").await, "9; NULL; NULL");
}

#[tokio::test]
async fn an_unknown_transform_is_not_used_for_pruning_and_stops_an_insert() {
    let lake =
        Lake::after("CREATE TABLE t (id INT) PARTITIONED BY (bucket(4, id)); INSERT INTO t VALUES (1), (2), (3)").await;
    Forge::new(&lake, "t").edit(|metadata| metadata["partition-specs"][0]["fields"][0]["transform"] = json!("zigzag"));
    lake.run("ALTER TABLE t ADD COLUMN n INT").await;
    assert_eq!(lake.rows("SELECT * FROM t WHERE id >= 2").await, "2 NULL; 3 NULL");
    assert_has(&lake.error("INSERT INTO t (id) VALUES (4)").await, "(id), which cannot be computed");
}

#[tokio::test]
async fn other_file_formats_and_encryption_are_refused_and_leave_facts_unknown() {
    let lake = Lake::after("CREATE TABLE t (id INT, a INT); CREATE TABLE e (id INT); INSERT INTO e VALUES (1)").await;
    let forge = Forge::new(&lake, "t");
    let mut file = forge.file(DataContentType::Data, DataFileFormat::Orc, b"ORC", 1);
    forge.commit(file.value_counts([(1, 1)].into()).null_value_counts([(1, 0)].into())).await;
    assert_has(&lake.error("SELECT * FROM t").await, ".orc is an ORC file, and only Parquet is supported");
    assert_has(&lake.verdict("ALTER TABLE t ALTER COLUMN id SET NOT NULL").await, "ok");
    assert_has(&lake.verdict("ALTER TABLE t ALTER COLUMN a SET NOT NULL").await, "blocked");

    Forge::new(&lake, "e").edit(|metadata| metadata["properties"]["encryption.key-id"] = json!("key"));
    assert_has(&lake.error("SELECT * FROM e").await, "default.e is encrypted");
    assert_has(&lake.error("INSERT INTO e VALUES (2)").await, "default.e is encrypted");
    assert_has(&lake.verdict("ALTER TABLE e ALTER COLUMN id SET NOT NULL").await, "blocked");
    lake.run("ALTER TABLE e ADD COLUMN b INT").await;
}
