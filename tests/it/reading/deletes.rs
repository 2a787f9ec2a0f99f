//! Position deletes, deletion vectors and equality deletes.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray, StructArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::prelude::SessionConfig;
use iceberg::spec::{Literal, Struct};

use super::forge::{Forge, field, stored_location, with_ids};
use crate::lake::Lake;
use crate::support::assert_has;

fn int_keys(id: i32, values: &[Option<i32>]) -> RecordBatch {
    with_ids([(id, "key", Arc::new(Int32Array::from(values.to_vec())) as ArrayRef)])
}

fn data_locations(lake: &Lake) -> Vec<String> {
    lake.table_files("t", ".parquet").iter().map(|file| stored_location(lake, "t", file)).collect()
}

#[tokio::test]
async fn an_equality_delete_holds_after_its_key_is_renamed_widened_and_dropped() {
    let lake = Lake::after("CREATE TABLE t (id INT, d STRING); INSERT INTO t VALUES (1, 'keep'), (2, 'gone')").await;
    let forge = Forge::new(&lake, "t");
    forge.commit(&forge.equality_deletes(&[1], &int_keys(1, &[Some(2)]))).await;
    for change in ["RENAME COLUMN id TO key", "ALTER COLUMN key TYPE BIGINT", "DROP COLUMN key ALLOW (breaks_readers)"]
    {
        lake.run(&format!("ALTER TABLE t {change}")).await;
        assert_eq!(lake.rows("SELECT d FROM t").await, "keep", "{change}");
        assert_eq!(lake.rows("SELECT count(*) FROM t").await, "1", "{change}");
    }
}

#[tokio::test]
async fn an_equality_delete_matches_null_and_spares_later_rows() {
    let lake =
        Lake::after("CREATE TABLE t (id INT, d STRING); INSERT INTO t VALUES (1, 'a'), (NULL, 'b'), (3, 'c')").await;
    let forge = Forge::new(&lake, "t");
    forge.commit(&forge.equality_deletes(&[1], &int_keys(1, &[Some(1), None]))).await;
    lake.run("INSERT INTO t VALUES (1, 'again'), (4, 'd')").await;
    forge.commit(&forge.equality_deletes(&[1], &int_keys(1, &[Some(4)]))).await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 again; 3 c");
}

#[tokio::test]
async fn an_equality_delete_sees_defaults_and_nested_keys() {
    let lake = Lake::after(
        "CREATE TABLE t (s STRUCT<x INT, y INT>) TBLPROPERTIES ('format-version' = '3');
         INSERT INTO t VALUES ({x: 1, y: 10}), ({x: 2, y: 20}), (NULL);
         ALTER TABLE t ADD COLUMN c STRING DEFAULT 'US'",
    )
    .await;
    let x = Arc::new(Int32Array::from(vec![Some(1), Some(2), None])) as ArrayRef;
    let s = StructArray::from(vec![(Arc::new(field(2, "x", &DataType::Int32)), x)]);
    let keys =
        with_ids([(4, "c", Arc::new(StringArray::from(vec!["US", "EU", "US"])) as ArrayRef), (1, "s", Arc::new(s))]);
    let forge = Forge::new(&lake, "t");
    forge.commit(&forge.equality_deletes(&[2, 4], &keys)).await;
    assert_eq!(lake.rows("SELECT s.y FROM t").await, "20");
}

#[tokio::test]
async fn a_partitioned_delete_stays_in_its_partition_after_the_source_is_widened() {
    let lake = Lake::after(
        "CREATE TABLE t (id INT, p INT) PARTITIONED BY (p); INSERT INTO t VALUES (1, 7), (1, 8), (2, 7);
         ALTER TABLE t ALTER COLUMN p TYPE BIGINT",
    )
    .await;
    let forge = Forge::new(&lake, "t");
    let mut deletes = forge.equality_deletes(&[1], &int_keys(1, &[Some(1)]));
    forge.commit(deletes.partition(Struct::from_iter([Some(Literal::long(7))]))).await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 8; 2 7");
    assert_eq!(lake.rows("SELECT id FROM t WHERE p = 7").await, "2");
}

#[tokio::test]
async fn one_position_delete_file_serves_several_data_files() {
    let lake =
        Lake::after("CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2); INSERT INTO t VALUES (3), (4)").await;
    let (forge, files) = (Forge::new(&lake, "t"), data_locations(&lake));
    forge.commit(&forge.position_deletes(&[(&files[0], 0), (&files[1], 1), (&files[1], 99)])).await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "2; 3");
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, "2");
}

#[tokio::test]
async fn positions_count_from_the_start_of_a_file_that_is_split_and_pruned() {
    let lake = Lake::after(
        "CREATE TABLE t (id BIGINT, pad STRING)
         TBLPROPERTIES ('format-version' = '3', 'write.parquet.row-group-size-bytes' = '300000') SORTED BY (id);
         INSERT INTO t SELECT value, md5(value::string) FROM range(60000)",
    )
    .await;
    let forge = Forge::new(&lake, "t");
    forge.commit(&forge.deletion_vector(&data_locations(&lake)[0], (0..60_000).step_by(3))).await;
    let lake = lake.with_config(SessionConfig::new().with_target_partitions(3).with_repartition_file_min_size(1));
    let scan = lake.shared_session().await.sql("SELECT id FROM t").await.unwrap().collect_partitioned().await.unwrap();
    assert!(scan.iter().filter(|batches| !batches.is_empty()).count() > 1, "the file is read on one core");
    assert_eq!(lake.rows("SELECT count(DISTINCT id), count(*), min(id % 3) FROM t").await, "40000 40000 1");
    let late = "SELECT id FROM t WHERE id BETWEEN 45000 AND 45004";
    assert_eq!(lake.rows(late).await, "45001; 45002; 45004");
    assert!(lake.pruned(late).await[2] > 0);
}

#[tokio::test]
async fn a_deletion_vector_that_fails_its_checksum_stops_the_query() {
    let lake = Lake::after("CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2)").await;
    let forge = Forge::new(&lake, "t");
    forge.commit(&forge.deletion_vector(&data_locations(&lake)[0], [0])).await;
    let vector = &lake.table_files("t", ".puffin")[0];
    let mut bytes = std::fs::read(vector).unwrap();
    *bytes.iter_mut().nth_back(5).unwrap() ^= 1;
    std::fs::write(vector, bytes).unwrap();
    assert_has(&lake.error("SELECT * FROM t").await, ".puffin is damaged: a deletion vector fails its checksum");
}

#[tokio::test]
async fn a_delete_file_without_its_key_stops_the_query() {
    let lake = Lake::after("CREATE TABLE t (id INT, n BIGINT); INSERT INTO t VALUES (NULL, 1)").await;
    let forge = Forge::new(&lake, "t");
    let other_column = with_ids([(2, "n", Arc::new(Int64Array::from(vec![5])) as ArrayRef)]);
    forge.commit(&forge.equality_deletes(&[1], &other_column)).await;
    assert_has(&lake.error("SELECT * FROM t").await, "is damaged: it lacks the column id");
}

#[tokio::test]
async fn a_column_whose_nulls_are_all_deleted_can_be_required_and_still_reads() {
    let lake = Lake::after("CREATE TABLE t (id INT, a INT); INSERT INTO t VALUES (1, 1), (2, NULL), (3, NULL)").await;
    let (forge, files) = (Forge::new(&lake, "t"), data_locations(&lake));
    let require = "ALTER TABLE t ALTER COLUMN a SET NOT NULL";
    assert_has(&lake.verdict(require).await, "blocked: It has 2 nulls");
    forge.commit(&forge.position_deletes(&[(&files[0], 1)])).await;
    assert_has(&lake.verdict(require).await, "blocked: It has 1 null");
    forge.commit(&forge.equality_deletes(&[1], &int_keys(1, &[Some(3)]))).await;
    lake.run(require).await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 1");
    assert_has(&lake.verdict("ALTER TABLE t DROP COLUMN id").await, "at most 3 values");
    assert_has(&lake.verdict("ALTER TABLE t DROP COLUMN id").await, "1 equality delete file");
}
