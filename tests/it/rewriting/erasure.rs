//! A purge and an expiry leave no byte of a column, wherever another engine has put it.

use std::fs;
use std::sync::Arc;

use datafusion::arrow::array::{Int32Array, StringArray};
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;
use rand::prelude::*;
use serde_json::json;

use super::resuming::stop_halfway;
use super::run_histories;
use crate::lake::Lake;
use crate::reading::forge::{Forge, with_ids};
use crate::support::{assert_has, seeds, spark};

const CREATE: &str =
    "CREATE TABLE t (id INT, card STRING) TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed');
                      INSERT INTO t VALUES (1, 'secret'), (2, NULL)";

/// Expires what holds the column, and checks that `column_residue` and the bytes on disk agree that nothing does.
async fn assert_erased(lake: &Lake, column: &str) {
    lake.run(&format!("ALTER TABLE t EXPIRE SNAPSHOTS HOLDING COLUMN {column} ALLOW (deletes_files)")).await;
    assert_eq!(lake.rows(&format!("SELECT * FROM column_residue('t', '{column}')")).await, "");
    for entry in walkdir::WalkDir::new(lake.table_path("t")).into_iter().map(Result::unwrap) {
        let bytes = [entry.path().as_os_str().as_encoded_bytes(), &fs::read(entry.path()).unwrap_or_default()].concat();
        assert!(!bytes.windows(6).any(|bytes| bytes == b"secret"), "{}", entry.path().display());
    }
}

/// As Java's `clean_expired_metadata` does.
fn forget_old_schemas(lake: &Lake) {
    Forge::new(lake, "t").edit(|metadata| {
        let current = metadata["current-schema-id"].clone();
        metadata["schemas"].as_array_mut().unwrap().retain(|schema| schema["schema-id"] == current);
        metadata["snapshots"].as_array_mut().unwrap().iter_mut().for_each(|it| it["schema-id"] = json!(current));
    });
}

#[tokio::test]
async fn every_field_that_the_column_has_been_is_erased() {
    let convert = "ALTER TABLE t ALTER COLUMN card TYPE STRING USING card || '!'";
    let renamed = format!("{convert}, RENAME COLUMN card TO pan; ALTER TABLE t DROP COLUMN pan");
    let undone = format!("{convert}; ALTER TABLE t DROP COLUMN card, RESTORE COLUMN card");
    let cases = [
        (convert, "DROP COLUMN card PURGE", "card"),
        (&renamed, "PURGE COLUMN pan", "pan"),
        (&undone, "DROP COLUMN card PURGE", "card"),
        ("ALTER TABLE t DROP COLUMN card", "PURGE COLUMN card", "card"),
        (
            "ALTER TABLE t RENAME COLUMN card TO pan; INSERT INTO t VALUES (3, 'x'); ALTER TABLE t DROP COLUMN pan",
            "PURGE COLUMN pan",
            "pan",
        ),
    ];
    for (history, purge, column) in cases {
        for forgets in [false, true] {
            let lake = Lake::after(&format!("{CREATE}; {history}")).await;
            if forgets {
                forget_old_schemas(&lake);
                lake.run("ALTER TABLE t ADD COLUMN n INT USING id").await;
            }
            lake.run(&format!("ALTER TABLE t {purge}")).await;
            assert_eq!(lake.rows(&format!("ALTER TABLE t PURGE COLUMN {column}")).await, "");
            assert_erased(&lake, column).await;
        }
    }
}

#[tokio::test]
async fn a_dropped_column_whose_last_name_has_expired_may_be_any() {
    let history = "ALTER TABLE t RENAME COLUMN card TO pan; ALTER TABLE t DROP COLUMN pan, ADD COLUMN n INT";
    for keeps_first_schema in [false, true] {
        let lake = Lake::after(&format!("{CREATE}; {history}")).await;
        match keeps_first_schema {
            true => Forge::new(&lake, "t").edit(|metadata| drop(metadata["schemas"].as_array_mut().unwrap().remove(1))),
            false => forget_old_schemas(&lake),
        }
        assert_has(&lake.error("ALTER TABLE t PURGE COLUMN pan").await, "They take PURGE COLUMN card.");
        lake.run("ALTER TABLE t ADD COLUMN pan STRING").await;
        assert_has(&lake.rows("ALTER TABLE t DROP COLUMN pan PURGE").await, "They take PURGE COLUMN card.");
        assert_eq!(lake.rows("SELECT content FROM column_residue('t', 'pan')").await, "data; manifest");
        let expire = "ALTER TABLE t EXPIRE SNAPSHOTS HOLDING COLUMN pan ALLOW (deletes_files)";
        assert_has(&lake.error(expire).await, "PURGE COLUMN card first");
        lake.run("ALTER TABLE t PURGE COLUMN card").await;
        assert_erased(&lake, "pan").await;
    }
}

#[tokio::test]
async fn a_nested_field_is_followed_through_casts_of_the_column_above_it() {
    let create = "CREATE TABLE t TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed') AS
                  SELECT {card: 'secret', k: 1} AS s";
    let cast = "ALTER COLUMN s TYPE STRUCT<card STRING, k STRING> USING s";
    let (rename, purge) = ("RENAME COLUMN s.card TO pan", "DROP COLUMN s.pan PURGE");
    let as_text = "ALTER COLUMN s TYPE STRING USING s";
    let histories: [&[&str]; 6] = [
        &[cast, rename, purge],
        &[cast, rename, "ALTER COLUMN s.pan TYPE STRING USING '***'", "PURGE COLUMN s.pan"],
        &[cast, "DROP COLUMN s, RESTORE COLUMN s", rename, purge],
        &["ALTER COLUMN s.card TYPE STRING USING s.card || '!'", cast, rename, purge],
        &[as_text, cast, rename, purge, "PURGE COLUMN s"],
        &[&format!("{cast}, {rename}"), purge],
    ];
    for (history, forgets) in histories.into_iter().cartesian_product([false, true]) {
        let lake = Lake::after(create).await;
        for step in history {
            if forgets && step.contains("PURGE") {
                forget_old_schemas(&lake);
            }
            lake.run(&format!("ALTER TABLE t {step}")).await;
        }
        assert_erased(&lake, "s.pan").await;
        assert_eq!(lake.rows("SELECT s.k FROM t").await, "1");
    }
}

const CAST_STRUCT: &str = "CREATE TABLE t TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed')
    AS SELECT {n: '01', a: 'secret', b: 'kept'} AS p;
    ALTER TABLE t ALTER COLUMN p TYPE STRUCT<n INT, a STRING, b STRING> USING p";

#[tokio::test]
async fn a_field_that_has_taken_the_name_of_a_sibling_is_erased_alone() {
    for forgets in [false, true] {
        let lake = Lake::after(CAST_STRUCT).await;
        lake.run("ALTER TABLE t RENAME COLUMN p.b TO c; ALTER TABLE t RENAME COLUMN p.a TO b").await;
        if forgets {
            forget_old_schemas(&lake);
        }
        lake.run("ALTER TABLE t DROP COLUMN p.b PURGE").await;
        assert_erased(&lake, "p.b").await;
        lake.run("ALTER TABLE t DROP COLUMN p, RESTORE COLUMN p").await;
        assert_eq!(lake.rows("SELECT p.n, p.a, p.b FROM t").await, "01 NULL kept");
    }
}

#[tokio::test]
async fn a_field_of_a_converted_struct_may_have_lost_its_last_name_too() {
    let lake = Lake::after(CAST_STRUCT).await;
    lake.run("ALTER TABLE t RENAME COLUMN p.a TO pan; ALTER TABLE t DROP COLUMN p.pan").await;
    forget_old_schemas(&lake);
    assert_has(&lake.error("ALTER TABLE t PURGE COLUMN p.pan").await, "They take PURGE COLUMN a.");
    lake.run("ALTER TABLE t PURGE COLUMN a").await;
    assert_erased(&lake, "a").await;
    assert_has(&lake.error("ALTER TABLE t PURGE COLUMN p.pan").await, "So it is erased already, or misspelt.");
}

/// The name of the table's struct, and of the field in it that has the secret.
async fn secret_path(lake: &Lake) -> (String, String) {
    let schema = lake.run("SELECT * FROM t LIMIT 1").await[0].schema();
    let holder = schema.fields().iter().find(|column| column.name() != "id").unwrap();
    let DataType::Struct(fields) = holder.data_type() else { panic!("{holder}") };
    (holder.name().clone(), fields.iter().find(|field| field.name() != "k").unwrap().name().clone())
}

#[tokio::test]
async fn after_any_history_of_a_nested_field_the_plans_advice_erases_it() {
    let purges = regex::Regex::new(r"PURGE COLUMN \w+(\.\w+)*").unwrap();
    for seed in seeds(0..20) {
        let mut random = StdRng::seed_from_u64(seed);
        let lake = Lake::after(
            "CREATE TABLE t TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed')
             AS SELECT 1 AS id, {card: 'secret', k: 1} AS s",
        )
        .await;
        for turn in 0..6 {
            let (s, card) = secret_path(&lake).await;
            let number = ["INT", "BIGINT"][turn % 2];
            let convert = |name: &str| format!("ALTER COLUMN {s} TYPE STRUCT<{name} STRING, k {number}> USING");
            let steps = [
                format!("{} {s}", convert(&card)),
                format!("{} {{c{turn}: {s}.{card}, k: 1}}", convert(&format!("c{turn}"))),
                format!("ALTER COLUMN {s} TYPE STRING USING {s}; ALTER TABLE t {} {s}", convert(&card)),
                format!("ALTER COLUMN {s}.{card} TYPE STRING USING {s}.{card} || '!'"),
                format!("RENAME COLUMN {s}.{card} TO c{turn}"),
                format!("RENAME COLUMN {s} TO s{turn}"),
                format!("{} {s}; ALTER TABLE t DROP COLUMN {s}, RESTORE COLUMN {s}", convert(&card)),
            ];
            let step = steps.choose(&mut random).unwrap();
            println!("{seed}: {step}");
            lake.run(&format!("ALTER TABLE t {step}")).await;
            if random.random_ratio(1, 6) {
                println!("{seed}: the old schemas expire");
                forget_old_schemas(&lake);
            }
        }
        let (s, card) = secret_path(&lake).await;
        let notes = lake.rows(&format!("ALTER TABLE t DROP COLUMN {s}.{card} PURGE")).await;
        for purge in purges.find_iter(&notes).map(|found| found.as_str()).collect_vec() {
            lake.run(&format!("ALTER TABLE t {purge}")).await;
        }
        assert_erased(&lake, &format!("{s}.{card}")).await;
        assert_eq!(lake.rows(&format!("SELECT id, {s}.k FROM t")).await, "1 1");
    }
}

#[tokio::test]
async fn the_name_under_which_a_column_was_dropped_is_suggested() {
    let lake =
        Lake::after(&format!("{CREATE}; ALTER TABLE t RENAME COLUMN card TO pan; ALTER TABLE t DROP COLUMN pan")).await;
    assert_has(&lake.error("ALTER TABLE t PURGE COLUMN card").await, "was renamed, and dropped as pan.");
}

#[tokio::test]
#[ignore = "needs Spark"]
async fn the_bounds_that_a_compaction_leaves_of_a_nameless_column_are_erased() {
    let lake = Lake::new();
    let history = [
        "CREATE TABLE @ USING iceberg AS SELECT 1 AS id, 'secret' AS card, named_struct('pin', 'secret') AS s",
        "ALTER TABLE @ DROP COLUMNS (card, s)",
        "CALL system.rewrite_data_files(table => '@', options => map('rewrite-all', 'true'))",
        "CALL system.expire_snapshots(table => '@', older_than => TIMESTAMP '2999-01-01', clean_expired_metadata => true)",
    ];
    let statements = ["default.t", "default.u"].map(|table| history.map(|sql| sql.replace('@', table)));
    let answers = spark(lake.folder(), &statements.concat());
    assert!(answers.iter().all(|answer| answer.is_array()), "{answers:?}");
    lake.run("ALTER TABLE u ADD COLUMN card STRING; ALTER TABLE u DROP COLUMN card PURGE").await;
    for table in ["t", "u"] {
        let residue = format!("SELECT content FROM column_residue('{table}', 'card')");
        assert_eq!(lake.rows(&residue).await, "manifest");
        lake.run(&format!("ALTER TABLE {table} PURGE COLUMN card")).await;
        lake.run(&format!("ALTER TABLE {table} EXPIRE SNAPSHOTS HOLDING COLUMN card ALLOW (deletes_files)")).await;
        assert_eq!(lake.rows(&residue).await, "");
        for manifest in lake.table_files(table, ".avro") {
            let entries = apache_avro::Reader::new(fs::File::open(manifest).unwrap()).unwrap();
            let secret = format!("{:?}", b"secret");
            assert!(!format!("{:?}", Vec::from_iter(entries)).contains(&secret));
        }
        assert_eq!(lake.rows(&format!("SELECT * FROM {table}")).await, "1");
    }
}

#[tokio::test]
async fn a_delete_file_with_whole_rows_is_applied_and_dropped() {
    let lake =
        Lake::after("CREATE TABLE t (id INT); INSERT INTO t VALUES (1), (2); ALTER TABLE t ADD COLUMN card STRING")
            .await;
    let forge = Forge::new(&lake, "t");
    let (ids, cards) = (Arc::new(Int32Array::from(vec![1])), Arc::new(StringArray::from(vec!["secret"])));
    forge.commit(&forge.equality_deletes(&[1], &with_ids([(1, "id", ids as _), (2, "card", cards as _)]))).await;
    lake.run("ALTER TABLE t DROP COLUMN card PURGE").await;
    assert_has(&lake.rows("SELECT content FROM column_residue('t', 'card')").await, "deletes");
    assert_erased(&lake, "card").await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "2");
}

#[tokio::test]
async fn a_partitions_source_leaves_no_manifest_and_no_folder() {
    let lake = Lake::after(&CREATE.replace("TBLP", "PARTITIONED BY (card) TBLP")).await;
    lake.run("ALTER TABLE t DROP PARTITION FIELD card, DROP COLUMN card PURGE ALLOW (breaks_readers)").await;
    let on_main = "SELECT content FROM column_residue('t', 'card') WHERE kept_by LIKE 'branch main%'";
    assert_eq!(lake.rows(on_main).await, "manifest; manifest_list");
    assert_erased(&lake, "card").await;
    assert_eq!(lake.rows("SELECT * FROM t").await, "1; 2");
}

#[tokio::test]
async fn another_engines_orphan_is_listed_and_left() {
    let lake = Lake::after(CREATE).await;
    let file = lake.table_files("t", ".parquet").remove(0);
    fs::copy(&file, file.with_file_name("000000_0")).unwrap();
    lake.run("ALTER TABLE t DROP COLUMN card PURGE").await;
    assert_has(
        &lake.rows("ALTER TABLE t EXPIRE SNAPSHOTS HOLDING COLUMN card ALLOW (deletes_files)").await,
        "Leaves 1 file",
    );
    assert_has(&lake.rows("SELECT * FROM column_residue('t', 'card')").await, "/000000_0 data NULL");
}

#[tokio::test]
async fn a_stopped_conversion_is_erased_after_its_field_id_has_gone_to_another_column() {
    let lake = Lake::after(CREATE).await;
    lake.run("ALTER TABLE t ADD PARTITION FIELD id; INSERT INTO t SELECT value, 'secret' FROM range(40)").await;
    stop_halfway(lake.shared_session().await, "ALTER TABLE t ALTER COLUMN card TYPE STRING USING card || '!'").await;
    let checkpoints =
        || lake.table_files("t", ".json").into_iter().filter(|it| !it.to_string_lossy().contains(".metadata."));
    lake.run("ALTER TABLE t ADD COLUMN n INT; ALTER TABLE t DROP COLUMN card PURGE").await;
    // Only now, since one may have been on its way to the disk when the run stopped.
    let stopped = checkpoints().count();
    assert!(stopped > 0);
    let listed = lake.rows("SELECT count(*) FROM column_residue('t', 'card') WHERE file_path LIKE '%/rewrite-%'").await;
    assert_eq!(listed, stopped.to_string());
    assert_erased(&lake, "card").await;
    assert_eq!(checkpoints().count(), 0);
}

#[tokio::test]
async fn the_dropped_column_that_it_was_made_from_is_residue_too() {
    let lake = Lake::after(CREATE).await;
    lake.run("ALTER TABLE t ADD COLUMN s STRUCT<pan STRING, n INT> USING {pan: card, n: id}, DROP COLUMN card").await;
    assert_has(&lake.rows("ALTER TABLE t DROP COLUMN s.pan PURGE").await, "which takes PURGE COLUMN card");
    let expire = "ALTER TABLE t EXPIRE SNAPSHOTS HOLDING COLUMN s.pan ALLOW (deletes_files)";
    assert_has(&lake.error(expire).await, "Run PURGE COLUMN s.pan, PURGE COLUMN card first");
    lake.run("ALTER TABLE t PURGE COLUMN s.pan, PURGE COLUMN card").await;
    assert_erased(&lake, "s.pan").await;
}

#[tokio::test]
async fn another_form_of_the_column_above_a_field_is_residue_too() {
    let to_text = "ALTER TABLE t ALTER COLUMN c TYPE STRING USING c; ALTER TABLE t DROP COLUMN c, RESTORE COLUMN c";
    let to_struct = "ALTER TABLE t ALTER COLUMN c TYPE STRUCT<pan STRING, n INT> USING";
    let cases = [
        ("STRING", r#"'{"pan": "secret", "n": 1}'"#, format!("{to_struct} c")),
        (
            "STRUCT<number STRING>",
            "{number: 'secret'}",
            format!("{to_struct} {{pan: c.number, n: 1}} ALLOW (loses_values)"),
        ),
        ("STRUCT<pan STRING, n INT>", "{pan: 'secret', n: 1}", to_text.into()),
    ];
    for (ty, value, history) in cases {
        let codec = "TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed')";
        let lake =
            Lake::after(&format!("CREATE TABLE t (c {ty}) {codec}; INSERT INTO t SELECT {value}; {history}")).await;
        assert_has(&lake.rows("ALTER TABLE t DROP COLUMN c.pan PURGE").await, "which takes PURGE COLUMN c.");
        let expire = "ALTER TABLE t EXPIRE SNAPSHOTS HOLDING COLUMN c.pan ALLOW (deletes_files)";
        assert_has(&lake.error(expire).await, "Run PURGE COLUMN c.pan, PURGE COLUMN c first");
        lake.run("ALTER TABLE t PURGE COLUMN c.pan, PURGE COLUMN c").await;
        assert_erased(&lake, "c.pan").await;
        assert_eq!(lake.rows("SELECT c.n FROM t").await, "1");
    }
}

#[tokio::test]
async fn the_dropped_column_that_a_conversion_read_is_residue_too() {
    let lake = Lake::after(&format!("{CREATE}; ALTER TABLE t ADD COLUMN pan STRING")).await;
    lake.run("ALTER TABLE t ALTER COLUMN pan TYPE STRING USING card, DROP COLUMN card").await;
    assert_has(&lake.rows("ALTER TABLE t DROP COLUMN pan PURGE").await, "which takes PURGE COLUMN card");
    lake.run("ALTER TABLE t PURGE COLUMN card").await;
    assert_erased(&lake, "pan").await;
}

async fn erase_on(lake: Lake) {
    lake.run(&format!("CREATE SCHEMA {}; {CREATE}", lake.namespace)).await;
    lake.run("ALTER TABLE t ADD PARTITION FIELD id, REWRITE DATA; ALTER TABLE t DROP COLUMN card PURGE").await;
    let holders = lake.rows("SELECT file_path FROM column_residue('t', 'card')").await;
    lake.run("ALTER TABLE t EXPIRE SNAPSHOTS HOLDING COLUMN card ALLOW (deletes_files)").await;
    for file in holders.split("; ") {
        assert!(!lake.files().exists(file).await.unwrap(), "{file}");
    }
    assert_eq!(lake.rows("SELECT * FROM column_residue('t', 'card')").await, "");
    assert_eq!(lake.rows("SELECT * FROM t").await, "1; 2");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the servers"]
async fn every_catalog_and_store_erases() {
    for lake in [
        Lake::s3(),
        Lake::azure(),
        Lake::fake_gcs(),
        Lake::java_rest(),
        Lake::sqlite(),
        Lake::postgres(),
        Lake::glue(),
        Lake::hive(),
    ] {
        erase_on(lake).await;
    }
}

#[test]
#[ignore = "needs Spark"]
fn a_marker_is_exactly_in_the_files_that_column_residue_lists() {
    run_histories("erasure.py", 0..8);
}
