//! What a filter skips, and what it must not.

use datafusion::prelude::SessionConfig;

use crate::lake::Lake;
use crate::support::assert_has;

#[tokio::test]
async fn every_transform_prunes_files_that_have_no_statistics() {
    for (term, filter) in [
        ("id", "id = 10"),
        ("bucket(16, id)", "id = 10"),
        ("bucket(16, name)", "name IN ('apple', 'fig')"),
        ("bucket(16, name)", "name IN ('apple', 'fig', 'a', 'b', 'c')"),
        ("truncate(100, id)", "id < 100"),
        ("truncate(2, name)", "name LIKE 'app%'"),
        ("truncate(100, price)", "price < 2"),
        ("year(at)", "at < '2021-01-01'"),
        ("month(at)", "at <= '2020-05-31T23:59:59.999999'"),
        ("day(at)", "at::date = '2020-05-31'"),
        ("hour(at)", "at BETWEEN '2020-05-31T23:00:00' AND '2020-06-01'"),
        ("s.k", "s.k = 1"),
    ] {
        let lake = Lake::after(&format!(
            "CREATE TABLE t (id INT, name STRING, price DECIMAL(5, 2), at TIMESTAMP, s STRUCT<k INT>)
             PARTITIONED BY ({term}) TBLPROPERTIES ('write.metadata.metrics.default' = 'none');
             INSERT INTO t VALUES (10, 'apple', 1.5, '2020-05-31T23:59:59.999999', {{k: 1}}),
                                  (111, 'pear', 7.25, '2023-01-01', {{k: 2}});
             INSERT INTO t VALUES (111, 'pear', 7.25, '2023-01-01', {{k: 2}});
             ALTER TABLE t ALTER COLUMN id TYPE BIGINT, ALTER COLUMN price TYPE DECIMAL(20, 2)"
        ))
        .await;
        let query = format!("SELECT id FROM t WHERE {filter}");
        assert_eq!(lake.rows(&query).await, "10", "{term}");
        assert_eq!(lake.pruned(&query).await, [1, 2, 0, 0], "{term}");
    }
}

#[tokio::test]
async fn bounds_prune_files_after_a_rename_and_a_widening() {
    let lake = Lake::after(
        "CREATE TABLE t (x INT, f FLOAT, d DATE, s STRUCT<n INT>) TBLPROPERTIES ('format-version' = '3');
         INSERT INTO t VALUES (-30, 0.5, '1969-01-01', {n: 1}); INSERT INTO t VALUES (79, 2.5, '2024-01-01', {n: NULL});
         ALTER TABLE t RENAME COLUMN x TO y, ALTER COLUMN y TYPE BIGINT, ALTER COLUMN f TYPE DOUBLE,
           ALTER COLUMN d TYPE TIMESTAMP, RENAME COLUMN s.n TO m ALLOW (breaks_readers)",
    )
    .await;
    let many = format!("y IN ({})", itertools::join(-60..-20, ", "));
    for filter in ["y < 50", "f < 1", "d < '1970-01-01'", "s.m = 1", "s.m IS NOT NULL", &many] {
        let query = format!("SELECT y FROM t WHERE {filter}");
        assert_eq!(lake.rows(&query).await, "-30", "{filter}");
        assert_eq!(lake.pruned(&query).await, [0, 1, 0, 0], "{filter}");
    }
}

#[tokio::test]
async fn row_groups_and_pages_are_pruned_and_explain_analyze_says_so() {
    let lake = Lake::after(
        "CREATE TABLE t (x INT) SORTED BY (x)
         TBLPROPERTIES ('write.parquet.row-group-size-bytes' = '60000', 'write.parquet.page-row-limit' = '1024');
         INSERT INTO t SELECT * FROM range(50000);
         ALTER TABLE t RENAME COLUMN x TO y, ALTER COLUMN y TYPE BIGINT, ADD COLUMN n INT",
    )
    .await;
    let query = "SELECT y FROM t WHERE y BETWEEN 20479 AND 20480";
    assert_eq!(lake.rows(query).await, "20479; 20480");
    let [.., row_groups, pages] = lake.pruned(query).await;
    assert!(row_groups > 0 && pages > 0, "{row_groups} row groups, {pages} pages");
    assert!(lake.pruned("SELECT y FROM t WHERE n = 1").await[2] > row_groups, "the file lacks n");
    assert_has(&lake.rows(&format!("EXPLAIN ANALYZE {query}")).await, "row_groups_pruned=");
}

#[tokio::test]
async fn a_join_prunes_the_row_groups_of_its_larger_side() {
    let lake = Lake::after(
        "CREATE TABLE t (x INT) SORTED BY (x) TBLPROPERTIES ('write.parquet.row-group-size-bytes' = '60000');
         INSERT INTO t SELECT * FROM range(50000); CREATE TABLE few (x INT); INSERT INTO few VALUES (5), (7)",
    )
    .await;
    let query = "SELECT t.x FROM few JOIN t USING (x)";
    assert_eq!(lake.rows(query).await, "5; 7");
    assert!(lake.pruned(query).await[2] > 0);
    assert_eq!(lake.rows("SELECT x FROM t ORDER BY x DESC LIMIT 2").await, "49998; 49999");
}

#[tokio::test]
async fn values_that_bounds_leave_out_or_cut_short_are_still_found() {
    let lake = Lake::new().with_config(SessionConfig::new().with_batch_size(1));
    let long = "z".repeat(100);
    lake.run(&format!(
        "CREATE TABLE t (id INT, f DOUBLE, s STRING, at TIMESTAMP) SORTED BY (id)
         TBLPROPERTIES ('write.parquet.row-group-size-bytes' = '1');
         INSERT INTO t VALUES (-1, 1, 'a', '2024-01-01T12:00:00'), (0, 'NaN', '{long}', '2024-01-02T03:00:00'),
                              (1, 2, 'b', '2024-01-03T12:00:00')"
    ))
    .await;
    let equals_long = format!("s = '{long}'");
    for filter in ["f > 5", "f = 'NaN'::double", &equals_long, "s > 'y'", "NOT id::boolean", "at::time < '04:00:00'"] {
        assert_eq!(lake.rows(&format!("SELECT id FROM t WHERE {filter}")).await, "0", "{filter}");
    }
    assert_eq!(lake.rows("SELECT id FROM t WHERE id::boolean = false").await, "0");
}

#[tokio::test]
async fn a_query_reads_only_the_nested_fields_that_it_names() {
    let lake = Lake::after(
        "CREATE TABLE t (s STRUCT<n INT, big STRING>); INSERT INTO t SELECT {n: 1, big: md5(value::string)} FROM range(30000)",
    )
    .await;
    let file = &lake.table_files("t", ".parquet")[0];
    let mut bytes = std::fs::read(file).unwrap();
    bytes[5_000..400_000].fill(0);
    std::fs::write(file, bytes).unwrap();
    assert_eq!(lake.rows("SELECT sum(s.n) FROM t WHERE s.n > 0").await, "30000");
    assert_has(&lake.error("SELECT max(s.big) FROM t").await, "is damaged");
}

#[tokio::test]
async fn counting_all_rows_opens_no_data_file() {
    let lake = Lake::after("CREATE TABLE t (x INT); INSERT INTO t VALUES (1), (2)").await;
    std::fs::remove_file(&lake.table_files("t", ".parquet")[0]).unwrap();
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, "2");
}
