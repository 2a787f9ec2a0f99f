//! A writer that still has the old schema appends after the rewrite.

use datafusion_evolve::{Column, Definition, Expression, Session, Step, Target, Type};
use serde_json::json;
use tempfile::TempDir;

use super::{CONVERT, parquet_files, table};
use crate::lake::Lake;
use crate::reading::forge::Forge;
use crate::support::{assert_has, insert_late, rows, try_rows};

#[tokio::test]
async fn catching_up_rewrites_just_the_late_file_through_every_conversion_since() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 2).await;
    let twice = format!("{CONVERT}; ALTER TABLE t ALTER COLUMN qty TYPE DOUBLE USING qty / 2.0");
    insert_late(&session, "INSERT INTO t VALUES (3, '03')", &twice).await.unwrap();
    assert_eq!(rows(&session, "SELECT qty FROM t ORDER BY id").await, ["0.5", "1.0", "NULL"]);

    let before = parquet_files(folder.path()).len();
    let target = "ALTER TABLE t EVOLVE TO (id INT, qty DOUBLE USING qty / 2.0)";
    assert_has(&rows(&session, target).await.concat(), "1 catch_up NULL NULL NULL applied Rewrites 1 row in 1 file");
    assert_eq!(rows(&session, "SELECT qty FROM t ORDER BY id").await, ["0.5", "1.0", "1.5"]);
    assert_eq!(parquet_files(folder.path()).len(), before + 1);
    assert_eq!(rows(&session, target).await.len() + rows(&session, "ALTER TABLE t CATCH UP").await.len(), 0);
}

#[tokio::test]
async fn a_later_rewrite_catches_up_first() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 1).await;
    insert_late(&session, "INSERT INTO t VALUES (2, '02')", CONVERT).await.unwrap();
    rows(&session, "ALTER TABLE t ADD COLUMN more INT USING qty + 1, PURGE COLUMN qty").await;
    assert_eq!(rows(&session, "SELECT * FROM t ORDER BY id").await, ["1 1 2", "2 2 3"]);
}

#[tokio::test]
async fn a_late_value_that_fails_is_mended_by_another_expression() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 1).await;
    insert_late(&session, "INSERT INTO t VALUES (2, 'two')", CONVERT).await.unwrap();
    let error = try_rows(&session, "ALTER TABLE t CATCH UP").await.unwrap_err().to_string();
    assert_has(&error, "qty = 'two'");
    assert_has(&error, "CATCH UP USING");

    let lossy = "ALTER TABLE t CATCH UP USING (qty = TRY_CAST(qty AS INT))";
    assert_has(&try_rows(&session, lossy).await.unwrap_err().to_string(), "ALLOW (loses_values(qty))");
    rows(&session, "ALTER TABLE t CATCH UP USING (qty = CASE qty WHEN 'two' THEN 2 ELSE CAST(qty AS INT) END)").await;
    assert_eq!(rows(&session, "SELECT qty FROM t ORDER BY id").await, ["1", "2"]);
}

#[tokio::test]
async fn consent_to_one_columns_loss_covers_no_late_value_of_another() {
    let lake = Lake::new();
    lake.run("CREATE TABLE t (id INT, a STRING, b STRING, c DOUBLE, d DOUBLE)").await;
    let convert = "ALTER TABLE t ALTER COLUMN a TYPE INT USING TRY_CAST(a AS INT), \
        ALTER COLUMN b TYPE INT USING TRY_CAST(b AS INT), \
        ALTER COLUMN c TYPE INT USING CAST(c AS INT), ALTER COLUMN d TYPE INT USING CAST(d AS INT)";
    let late = "INSERT INTO t VALUES (1, '1', 'two', 3, 4.25)";
    insert_late(lake.shared_session().await, late, convert).await.unwrap();

    let again = "ALTER COLUMN a TYPE STRING USING CAST(a AS STRING)";
    for steps in ["CATCH UP", again] {
        let error = lake.error(&format!("ALTER TABLE t {steps} ALLOW (loses_values(a), rounds_values(c))")).await;
        assert_has(&error, "Add ALLOW (loses_values(b), rounds_values(d))");
    }
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 NULL NULL NULL NULL");

    let both = "ALTER TABLE t CATCH UP USING (a = nullif(a, a)) ALLOW (loses_values(b), rounds_values)";
    assert_has(&lake.error(both).await, "Add ALLOW (loses_values(a, b))");

    lake.run("ALTER TABLE t CATCH UP ALLOW (loses_values(b) MAX 1, rounds_values(d))").await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 1 NULL 3 4");
}

#[tokio::test]
async fn a_dry_run_writes_nothing_and_builds_on_the_values_that_it_would_write() {
    let folder = TempDir::new().unwrap();
    rows(&table(folder.path(), 1).await, "INSERT INTO t VALUES (2, NULL)").await;
    let before = parquet_files(folder.path());
    let dry = Session::dry_run(Default::default());
    dry.register_catalog(datafusion_evolve::Catalog::filesystem(folder.path().to_str().unwrap()).unwrap());
    dry.use_namespace("iceberg", "default");

    rows(&dry, &format!("ALTER TABLE t FILL COLUMN qty USING '0'; {CONVERT}")).await;
    assert_has(&rows(&dry, "ALTER TABLE t ALTER COLUMN qty SET NOT NULL").await[0], " ok ");
    assert_eq!(rows(&dry, "SELECT * FROM t WHERE qty >= 0 ORDER BY id").await, ["1 1", "2 0"]);
    assert_eq!(rows(&dry, "SELECT count(*) FROM t").await, ["2"]);
    assert!(rows(&dry, "ALTER TABLE t CATCH UP").await.is_empty());
    assert_has(&rows(&dry, "ALTER TABLE t ADD COLUMN r INT USING 1 / qty").await[1], "fails for qty = 0");
    assert_eq!(parquet_files(folder.path()), before);
}

#[tokio::test]
async fn our_own_insert_fails_rather_than_be_late() {
    let changes = [CONVERT, "ALTER TABLE t ADD COLUMN n INT USING id", "ALTER TABLE t DROP COLUMN qty PURGE"];
    for change in changes {
        let folder = TempDir::new().unwrap();
        let session = table(folder.path(), 1).await;
        let insert = session.context().sql("INSERT INTO t VALUES (2, '02')").await.unwrap();
        let insert = insert.create_physical_plan().await.unwrap();
        rows(&session, change).await;
        let error = datafusion::physical_plan::collect(insert, session.context().task_ctx()).await.unwrap_err();
        assert_has(&error.to_string(), "No row was added");
        assert_eq!(rows(&session, "SELECT id FROM t").await, ["1"]);
    }
}

#[tokio::test]
async fn late_rows_are_caught_up_after_a_drop_and_a_restore() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 1).await;
    insert_late(&session, "INSERT INTO t VALUES (2, '02')", CONVERT).await.unwrap();
    rows(&session, "ALTER TABLE t DROP COLUMN qty; INSERT INTO t VALUES (3); ALTER TABLE t RESTORE COLUMN qty").await;
    rows(&session, "ALTER TABLE t CATCH UP").await;
    assert_eq!(rows(&session, "SELECT qty FROM t ORDER BY id").await, ["1", "2", "NULL"]);
}

#[tokio::test]
async fn a_new_expression_replaces_the_one_of_two_that_fails() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 1).await;
    let twice = format!("{CONVERT}; ALTER TABLE t ALTER COLUMN qty TYPE DOUBLE USING qty / 2.0");
    insert_late(&session, "INSERT INTO t VALUES (2, '3 pcs')", &twice).await.unwrap();
    assert_has(&try_rows(&session, "ALTER TABLE t CATCH UP").await.unwrap_err().to_string(), "qty = '3 pcs'");
    rows(&session, "ALTER TABLE t CATCH UP USING (qty = replace(qty, ' pcs', ''))").await;
    assert_eq!(rows(&session, "SELECT qty FROM t ORDER BY id").await, ["0.5", "1.5"]);
}

#[tokio::test]
async fn a_source_that_a_writer_adds_again_is_converted_too() {
    let lake = Lake::after("CREATE TABLE t (id INT, cents INT); INSERT INTO t VALUES (1, 999)").await;
    lake.run("ALTER TABLE t ADD COLUMN total DECIMAL(9, 2) USING cents / 100.0, DROP COLUMN cents").await;
    // As Spark's mergeSchema does.
    Forge::new(&lake, "t").edit(|metadata| {
        let mut schema = metadata["schemas"][1].clone();
        schema["schema-id"] = json!(2);
        schema["fields"]
            .as_array_mut()
            .unwrap()
            .push(json!({"id": 4, "name": "cents", "required": false, "type": "int"}));
        metadata["schemas"].as_array_mut().unwrap().push(schema);
        metadata["current-schema-id"] = json!(2);
        metadata["last-column-id"] = json!(4);
    });
    lake.run("INSERT INTO t VALUES (2, NULL, 50), (3, 7, NULL), (4, NULL, NULL)").await;
    assert_has(&lake.rows("ALTER TABLE t CATCH UP").await, "A writer has added cents again");
    assert_eq!(lake.rows("SELECT id, total FROM t").await, "1 9.99; 2 0.50; 3 7.00; 4 NULL");
    assert_eq!(lake.rows("ALTER TABLE t CATCH UP").await, "");
}

#[tokio::test]
async fn a_stream_needs_consent_and_is_named() {
    let streams = [
        ("spark.sql.streaming.queryId", "A Spark stream"),
        ("flink.job-id", "until it is restarted"),
        ("kafka.connect.commit-id", "until it reloads the table"),
    ];
    for (key, note) in streams {
        let lake = Lake::after("CREATE TABLE t (id INT, qty STRING); INSERT INTO t VALUES (1, '1')").await;
        let forge = Forge::new(&lake, "t");
        forge.edit(|metadata| metadata["snapshots"][0]["summary"][key] = json!("1"));
        for expected in [note, "within 5 days", "ALLOW (late_writers(qty))"] {
            assert_has(&lake.error(CONVERT).await, expected);
        }
        for change in ["DROP COLUMN qty PURGE", "ADD COLUMN n INT USING qty, DROP COLUMN qty"] {
            assert_has(&lake.error(&format!("ALTER TABLE t {change}")).await, "ALLOW (late_writers(qty))");
        }
        lake.run("ALTER TABLE t ADD COLUMN n INT USING qty").await;
        assert_has(&lake.error("ALTER TABLE t DROP COLUMN qty").await, "ALLOW (late_writers(qty))");
        lake.run("ALTER TABLE t DROP COLUMN n").await;
        assert!(!lake.verdict("ALTER TABLE t DROP COLUMN qty").await.contains("late_writers"));
        forge.edit(|metadata| metadata["snapshots"][0]["timestamp-ms"] = json!(1_700_000_000_000u64));
        assert_has(&lake.rows(CONVERT).await, "applied");
    }
}

#[tokio::test]
async fn a_stream_that_would_write_past_the_using_needs_consent_of_its_own() {
    let (spark, connect) = ("spark.sql.streaming.queryId", "kafka.connect.commit-id");
    let scale = "ALTER COLUMN n TYPE BIGINT USING n * 1000 UNDO USING n / 1000";
    // A stream that writes a BIGINT cannot write the computed INT.
    let twice = "ALTER COLUMN n TYPE BIGINT; ALTER TABLE t ALTER COLUMN n TYPE INT USING n * 10";
    let narrow_p = "ALTER COLUMN s.p TYPE INT USING s.p * 10";
    let cast_s = "ALTER COLUMN s TYPE STRUCT<p BIGINT> USING s";
    let add_z = "ALTER COLUMN s TYPE STRUCT<p INT, z INT> USING s";
    let cases = [
        (spark, "", scale, true),
        (spark, "", "ALTER COLUMN card TYPE STRING USING right(card, 4)", true),
        (spark, "", "ADD COLUMN m INT USING n * 1000, DROP COLUMN n, RENAME COLUMN m TO n", true),
        (spark, "ALTER COLUMN n TYPE INT USING n + 1 UNDO USING n - 1", "DROP COLUMN n, RESTORE COLUMN n", true),
        (connect, "", "ALTER COLUMN n TYPE DECIMAL(9, 2) USING n / 100.0", true),
        (spark, "", "ALTER COLUMN n TYPE DECIMAL(9, 2) USING n / 100.0", false),
        (spark, "", "ALTER COLUMN n TYPE BIGINT USING n * 1000, RENAME COLUMN n TO grams", false),
        (connect, "", "ALTER COLUMN card TYPE BIGINT USING card", false),
        ("flink.job-id", "", scale, false),
        (spark, "ALTER COLUMN n TYPE INT USING n + 1, RENAME COLUMN n TO m", "RENAME COLUMN m TO n", true),
        (spark, "ADD COLUMN m INT USING n + 1, DROP COLUMN n", "RENAME COLUMN m TO n", true),
        (spark, "ALTER COLUMN n TYPE INT USING n + 1", "RENAME COLUMN n TO m", false),
        (spark, "RENAME COLUMN n TO old", "ADD COLUMN n INT USING old * 10", true),
        (spark, "RENAME COLUMN n TO old, ADD COLUMN n INT", "FILL COLUMN n USING old * 10", true),
        (spark, "ALTER COLUMN n TYPE DECIMAL(12, 2) USING n * 10", "ALTER COLUMN n TYPE INT USING n", true),
        (spark, "ALTER COLUMN n TYPE STRING USING n", "ALTER COLUMN n TYPE INT USING n", false),
        (spark, "", "ALTER COLUMN card TYPE STRING USING trim(card)", true),
        (spark, "ALTER COLUMN n TYPE DECIMAL(9, 2) USING n", "ALTER COLUMN n TYPE DECIMAL(18, 2)", false),
        (spark, twice, "ALTER COLUMN n TYPE BIGINT", true),
        (spark, twice, "ALTER COLUMN n COMMENT 'grams'", false),
        (spark, "ALTER COLUMN n TYPE INT USING n + 1", "ALTER COLUMN n TYPE BIGINT", false),
        (spark, "ADD COLUMN m INT USING n + 1, DROP COLUMN n; ALTER TABLE t DROP COLUMN m", "RESTORE COLUMN m", false),
        (spark, "", &format!("{narrow_p}, RENAME COLUMN s TO u"), false),
        (spark, "ALTER COLUMN s.p TYPE BIGINT USING s.p * 10, RENAME COLUMN s TO u", "RENAME COLUMN u TO s", true),
        (spark, narrow_p, cast_s, true),
        (spark, "", "ALTER COLUMN s TYPE STRUCT<p BIGINT, z INT> USING s", false),
        (spark, &format!("{narrow_p}; ALTER TABLE t {add_z}"), "ALTER COLUMN s.p TYPE BIGINT", true),
        (spark, "", narrow_p, true),
        (spark, &format!("{narrow_p}; ALTER TABLE t ALTER COLUMN s TYPE STRING USING s"), cast_s, true),
        (spark, narrow_p, "ADD COLUMN u STRUCT<p BIGINT> USING s, DROP COLUMN s, RENAME COLUMN u TO s", true),
        (connect, "", "ADD COLUMN m INT USING n * 10, FILL COLUMN n USING 0", false),
        ("batch", "WRITE ORDERED BY n, REWRITE DATA", scale, false),
        (
            "batch",
            "WRITE ORDERED BY n, REWRITE DATA; ALTER TABLE t EXPIRE SNAPSHOTS OLDER THAN '2999-01-01' ALLOW (deletes_files)",
            scale,
            true,
        ),
    ];
    for (key, earlier, change, is_bypassed) in cases {
        let lake = Lake::after(
            "CREATE TABLE t (n INT, card STRING, s STRUCT<p BIGINT>); INSERT INTO t VALUES (1, '41110', {p: 1})",
        )
        .await;
        if !earlier.is_empty() {
            lake.run(&format!("ALTER TABLE t {earlier}")).await;
        }
        Forge::new(&lake, "t").edit(|metadata| metadata["snapshots"][0]["summary"][key] = json!("1"));
        let plan = lake.rows(&format!("EXPLAIN MIGRATION ALTER TABLE t {change} ALLOW (late_writers)")).await;
        assert_eq!(plan.contains("ALLOW (bypasses_using("), is_bypassed, "{change}: {plan}");
    }
}

#[test]
#[ignore = "takes a minute"]
fn the_lineage_stays_small_however_often_a_column_is_converted() {
    let mut definition = Definition::create(&Target::new([Column::new("qty", Type::String)])).unwrap();
    for round in 0..1000 {
        let to = if round % 2 == 0 { Type::Int } else { Type::String };
        let step = Step::ConvertColumn { path: "qty".into(), to, using: Expression::parse("qty").unwrap(), undo: None };
        definition = definition.apply(&[step]).unwrap();
    }
    let size = definition.properties["evolve.lineage"].len();
    assert!(size < 20_000, "{size} bytes");
}
