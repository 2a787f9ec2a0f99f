//! Tables as other writers leave them: legal but unusual, or wrong in a known way.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Int32Array, TimestampMicrosecondArray, TimestampNanosecondArray,
};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::metadata::ParquetMetaDataWriter;
use datafusion::parquet::file::properties::WriterProperties;
use iceberg::spec::{DataContentType, DataFileFormat, Datum, Literal, Struct};
use serde_json::{Value, json};

use super::forge::{Forge, with_ids};
use crate::lake::Lake;
use crate::support::assert_has;

#[tokio::test]
async fn an_upper_bound_that_was_cut_to_milliseconds_loses_no_row() {
    let micros = (Arc::new(TimestampMicrosecondArray::from(vec![5_999])) as ArrayRef, Datum::timestamp_micros(5_000));
    let nanos = (Arc::new(TimestampNanosecondArray::from(vec![5_999_999])) as _, Datum::timestamp_nanos(5_000_000));
    for (ty, (values, bound)) in [("TIMESTAMP", micros), ("TIMESTAMP_NS", nanos)] {
        let lake = Lake::after(&format!("CREATE TABLE t (v {ty}) TBLPROPERTIES ('format-version' = '3')")).await;
        let (forge, bounds) = (Forge::new(&lake, "t"), HashMap::from([(1, bound)]));
        forge.commit(forge.data(&with_ids([(1, "v", values)])).lower_bounds(bounds.clone()).upper_bounds(bounds)).await;
        assert_eq!(lake.rows("SELECT count(*) FROM t WHERE v >= '1970-01-01 00:00:00.005999'").await, "1");
        assert_eq!(lake.pruned("SELECT * FROM t WHERE v >= '1970-01-01 00:00:00.006'").await[1], 1);
    }
}

#[tokio::test]
async fn a_partition_value_that_overflowed_loses_no_row() {
    let last_instant = || Arc::new(TimestampMicrosecondArray::from(vec![i64::MAX])) as ArrayRef;
    let minus_five = || Arc::new(Decimal128Array::from(vec![-5]).with_precision_and_scale(2, 0).unwrap());
    let recent = "v > arrow_cast('2020-01-01', 'Timestamp(Microsecond, None)')";
    for (ty, term, values, partition, filter) in [
        ("TIMESTAMP", "month(v)", last_instant(), None, recent),
        ("TIMESTAMP", "year(v)", last_instant(), None, recent),
        ("TIMESTAMP", "hour(v)", last_instant(), Some(Literal::int((i64::MAX / 3_600_000_000) as i32)), recent),
        (
            "INT",
            "truncate(10, v)",
            Arc::new(Int32Array::from(vec![i32::MIN])),
            Some(Literal::int(i32::MAX - 1)),
            "v < 0",
        ),
        ("DECIMAL(2, 0)", "truncate(1000, v)", minus_five(), Some(Literal::decimal(24)), "v < 0"),
        ("DECIMAL(2, 0)", "truncate(256, v)", minus_five(), Some(Literal::decimal(0)), "v < 0"),
    ] {
        let lake = Lake::after(&format!("CREATE TABLE t (v {ty}) PARTITIONED BY ({term})")).await;
        let forge = Forge::new(&lake, "t");
        forge.commit(forge.data(&with_ids([(1, "v", values)])).partition(Struct::from_iter([partition]))).await;
        assert_eq!(lake.rows(&format!("SELECT count(*) FROM t WHERE {filter}")).await, "1", "{term}");
    }
}

#[tokio::test]
async fn a_date_too_far_out_for_its_widened_column_fails_and_does_not_wrap_around() {
    let lake = Lake::after("CREATE TABLE t (d TIMESTAMP_NS) TBLPROPERTIES ('format-version' = '3')").await;
    let forge = Forge::new(&lake, "t");
    forge.commit(&forge.data(&with_ids([(1, "d", Arc::new(Date32Array::from(vec![3_000_000])) as _)]))).await;
    assert_has(&lake.error("SELECT d FROM t").await, "do not fit the table's schema");
}

fn count_ids_from_0(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(count_ids_from_0),
        Value::Object(entries) => entries.iter_mut().for_each(|(key, value)| match key.as_str() {
            "id" | "source-id" | "last-column-id" => *value = json!(value.as_i64().unwrap() - 1),
            _ => count_ids_from_0(value),
        }),
        _ => {}
    }
}

#[tokio::test]
async fn field_ids_may_start_at_0() {
    let lake = Lake::after("CREATE TABLE t (k INT, v STRING) PARTITIONED BY (k) SORTED BY (k)").await;
    let forge = Forge::new(&lake, "t");
    forge.edit(count_ids_from_0);
    assert_eq!(forge.current_schema()["fields"][0]["id"], 0);
    lake.run("INSERT INTO t VALUES (1, 'a'), (2, 'b'); ALTER TABLE t EVOLVE TO (n BIGINT RENAMED FROM k, v STRING)")
        .await;
    assert_eq!(lake.rows("SELECT * FROM t WHERE n = 2").await, "2 b");
    assert_eq!(lake.pruned("SELECT * FROM t WHERE n = 2").await[1], 1);
    assert_has(&lake.verdict("ALTER TABLE t DROP COLUMN n").await, "blocked: It is used by partition field k");
    lake.run("ALTER TABLE t EVOLVE TO (v STRING) PARTITIONED BY () SORTED BY () ALLOW (drop_column, breaks_readers)")
        .await;
    assert_has(&lake.verdict("ALTER TABLE t ADD COLUMN n INT").await, "would bring back the data");
    lake.run("ALTER TABLE t RESTORE COLUMN n").await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "a 1; b 2");
}

#[tokio::test]
async fn a_partition_field_without_a_source_is_damage() {
    let lake = Lake::after("CREATE TABLE t (k INT) PARTITIONED BY (k)").await;
    Forge::new(&lake, "t").edit(|metadata| {
        metadata["partition-specs"][0]["fields"][0].as_object_mut().unwrap().remove("source-id");
    });
    assert_has(&lake.error("SELECT * FROM t").await, "partition field k has no \"source-id\"");
}

#[tokio::test]
async fn a_bad_property_that_is_there_already_blocks_no_change_and_is_named_by_a_write() {
    for (key, value) in [
        ("write.parquet.row-group-size-bytes", "0"),
        ("write.parquet.page-size-bytes", "-1"),
        ("write.parquet.page-row-limit", "0"),
        ("write.target-file-size-bytes", "512MB"),
        ("write.parquet.compression-codec", "lzo"),
        ("write.parquet.compression-codec", "squeeze"),
        ("write.parquet.compression-level", "high"),
    ] {
        let lake = Lake::after("CREATE TABLE t (a INT)").await;
        Forge::new(&lake, "t").edit(|metadata| metadata["properties"][key] = value.into());
        lake.run(&format!("ALTER TABLE t EVOLVE TO (a INT, b INT) TBLPROPERTIES ('{key}' = '{value}', 'x' = 'y')"))
            .await;
        assert_has(&lake.error("INSERT INTO t VALUES (1, 2)").await, &format!("{key} is '{value}'"));
        lake.run(&format!("ALTER TABLE t UNSET TBLPROPERTIES ('{key}'); INSERT INTO t VALUES (1, 2)")).await;
    }
}

#[tokio::test]
async fn a_fixed_that_is_too_long_to_hold_is_refused_and_can_be_dropped() {
    let lake = Lake::after("CREATE TABLE t (a INT, f FIXED(1))").await;
    Forge::new(&lake, "t").edit(|metadata| metadata["schemas"][0]["fields"][1]["type"] = "fixed[2147483647]".into());
    assert_has(&lake.error("INSERT INTO t (a) VALUES (1)").await, "f has the type FIXED(2147483647)");
    lake.run("ALTER TABLE t DROP COLUMN f; INSERT INTO t VALUES (1)").await;
}

/// A file with the row `1, 2`, whose footer says that each column has a dictionary at the offset 0.
fn with_dictionary_offsets_of_0() -> Vec<u8> {
    let number = |value| Arc::new(Int32Array::from(vec![value])) as ArrayRef;
    let rows = with_ids([(1, "a", number(1)), (2, "b", number(2))]);
    let plain = WriterProperties::builder().set_dictionary_enabled(false).build();
    let mut file = vec![];
    let mut writer = ArrowWriter::try_new(&mut file, rows.schema(), Some(plain)).unwrap();
    writer.write(&rows).unwrap();
    let mut footer = writer.close().unwrap().into_builder().set_column_index(None).set_offset_index(None);
    let mut groups = footer.take_row_groups();
    for chunk in groups[0].columns_mut() {
        *chunk = chunk.clone().into_builder().set_dictionary_page_offset(Some(0)).build().unwrap();
    }
    // Readers take the last footer.
    ParquetMetaDataWriter::new(&mut file, &footer.set_row_groups(groups).build()).finish().unwrap();
    file
}

#[tokio::test]
async fn a_dictionary_offset_of_0_means_that_there_is_none() {
    let lake = Lake::after("CREATE TABLE t (a INT, b INT)").await;
    let (forge, file) = (Forge::new(&lake, "t"), with_dictionary_offsets_of_0());
    forge.commit(&forge.file(DataContentType::Data, DataFileFormat::Parquet, &file, 1)).await;
    let path = lake.folder().join("a.parquet");
    std::fs::write(&path, file).unwrap();
    lake.run(&format!("COPY t FROM '{}'; ALTER TABLE t ALTER COLUMN b TYPE STRING USING b + 1", path.display())).await;
    assert_eq!(lake.rows("SELECT sum(a), min(b), max(b) FROM t").await, "2 3 3");
}
