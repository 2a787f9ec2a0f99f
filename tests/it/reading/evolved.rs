//! Reads straight after a change, with nothing written since.

use crate::lake::Lake;

const COLUMNS: &str = "id INT, a STRING, b STRING, f FLOAT, d DECIMAL(5, 2), s STRUCT<x INT, y STRING>,
                       l ARRAY<STRUCT<p INT, q STRING>>";
const ROWS: &str = "(1, 'a1', 'b1', 1.5, 1, {x: 1, y: 'y1'}, [{p: 1, q: 'q1'}]),
                    (2, 'a2', 'b2', 2.5, 2, {x: 2, y: 'y2'}, [{p: 2, q: 'q2'}])";

#[tokio::test]
async fn old_files_read_under_the_new_schema() {
    let swap = "RENAME COLUMN a TO c, RENAME COLUMN b TO a, RENAME COLUMN c TO b";
    let (reuse, widen) = ("DROP COLUMN a, ADD COLUMN a STRING", "ALTER COLUMN id TYPE BIGINT");
    let cases = [
        ("", "RENAME COLUMN a TO z", "z FROM t", "a1; a2"),
        ("", "ADD COLUMN n INT", "n FROM t", "NULL; NULL"),
        ("", swap, "a FROM t", "b1; b2"),
        ("", reuse, "a FROM t", "NULL; NULL"),
        ("", reuse, "count(*) FROM t WHERE a IS NULL", "2"),
        ("", widen, "id + 1 FROM t WHERE id > 1", "3"),
        ("", widen, "count(*) FROM t WHERE id < 5000000000", "2"),
        ("", "ALTER COLUMN f TYPE DOUBLE", "f FROM t WHERE f > 2", "2.5"),
        ("", "ALTER COLUMN d TYPE DECIMAL(20, 2)", "d FROM t WHERE d > 1", "2.00"),
        ("id", widen, "a FROM t WHERE id = 2", "a2"),
        ("", "ADD COLUMN s.w INT", "s FROM t", "{x: 1, y: y1, w: NULL}; {x: 2, y: y2, w: NULL}"),
        ("", "RENAME COLUMN s.y TO yy", "s FROM t", "{x: 1, yy: y1}; {x: 2, yy: y2}"),
        ("", "DROP COLUMN s.x", "s FROM t", "{y: y1}; {y: y2}"),
        ("", "DROP COLUMN s.y, ADD COLUMN s.y STRING", "s FROM t", "{x: 1, y: NULL}; {x: 2, y: NULL}"),
        ("", "ALTER COLUMN s.y FIRST", "s FROM t", "{y: y1, x: 1}; {y: y2, x: 2}"),
        ("", "ADD COLUMN l.element.r INT", "l FROM t", "[{p: 1, q: q1, r: NULL}]; [{p: 2, q: q2, r: NULL}]"),
        ("", "ADD COLUMN m MAP<STRING, INT>", "m FROM t", "NULL; NULL"),
        ("a", "DROP PARTITION FIELD a, DROP COLUMN a ALLOW (breaks_readers)", "id FROM t WHERE id = 2", "2"),
    ];
    for (partitioning, change, query, expected) in cases {
        let lake = Lake::after(&format!(
            "CREATE TABLE t ({COLUMNS}) PARTITIONED BY ({partitioning}); INSERT INTO t VALUES {ROWS}; ALTER TABLE t {change}"
        ))
        .await;
        assert_eq!(lake.rows(&format!("SELECT {query}")).await, expected, "{change}");
    }
}
