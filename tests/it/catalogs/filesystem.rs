//! The filesystem catalog: hints, codecs, cleanup, names, and writers that are killed.

use std::fs;
use std::path::Path;
use std::time::Duration;

use datafusion_evolve::{Catalog, Error};
use itertools::Itertools;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::{assert_says, columns, failure, run, session_at};
use crate::lake::Lake;
use crate::support::{assert_has, copy_folder};

const HINT: &str = "version-hint.text";

async fn versions(lake: &Lake) -> String {
    let files = lake.files().list_children(&lake.metadata("")).await.unwrap().files;
    files.iter().filter_map(|file| file.strip_suffix(".metadata.json")).join(" ")
}

#[tokio::test]
async fn the_newest_version_is_found_whatever_the_hint_says() {
    let lake = Lake::disk();
    let session = lake.with_table().await;
    run(&session, "ALTER TABLE t ADD COLUMN b INT").await;
    assert_eq!(fs::read_to_string(lake.metadata(HINT)).unwrap(), "3");
    for hint in ["1", "2\r\n", "\u{feff}3", "v2", "", "-1", "../../x", "99999999999999999999", "\0\0"] {
        fs::write(lake.metadata(HINT), hint).unwrap();
        assert_eq!(columns(&session, "t").await, "a,b", "{hint:?}");
    }
    fs::remove_file(lake.metadata(HINT)).unwrap();
    fs::write(lake.metadata(".version-hint.text.crc"), "of the old hint").unwrap();
    run(&session, "ALTER TABLE t ADD COLUMN c INT").await;
    assert_eq!(fs::read_to_string(lake.metadata(HINT)).unwrap(), "4");
    assert!(!Path::new(&lake.metadata(".version-hint.text.crc")).exists());
}

#[tokio::test]
async fn the_hint_follows_each_commit_and_a_linked_copy_of_it_does_not() {
    let lake = Lake::disk();
    let (session, backup) = (lake.with_table().await, lake.folder().join("backup"));
    fs::hard_link(lake.metadata(HINT), &backup).unwrap();
    for version in 3..22 {
        run(&session, &format!("ALTER TABLE t ADD COLUMN c{version} INT")).await;
        assert_eq!(fs::read_to_string(lake.metadata(HINT)).unwrap(), version.to_string());
    }
    assert_eq!(fs::read_to_string(backup).unwrap(), "2");
}

fn stored(lake: &Lake, version: u32) -> Value {
    serde_json::from_slice(&fs::read(lake.metadata(&format!("v{version}.metadata.json"))).unwrap()).unwrap()
}

#[tokio::test]
async fn what_a_migration_does_not_touch_comes_through_unchanged() {
    let lake = Lake::disk();
    let session = lake.with_table().await;
    let mut before = stored(&lake, 2);
    for place in
        ["", "/schemas/0", "/partition-specs/0", "/sort-orders/0", "/snapshots/0", "/refs/main", "/metadata-log/0"]
    {
        before.pointer_mut(place).unwrap()["from-the-future"] = json!({"é": [null, "NUMBER"]});
    }
    before["statistics"] = json!([{"snapshot-id": 1, "statistics-path": "a.stats", "blob-metadata": []}]);
    // No parsed number holds it.
    let number = "123456789012345678901234567890.10";
    let text = serde_json::to_string_pretty(&before).unwrap().replace("\"NUMBER\"", number);
    fs::write(lake.metadata("v2.metadata.json"), text).unwrap();

    run(
        &session,
        "ALTER TABLE t EVOLVE TO (a BIGINT, b INT) PARTITIONED BY (b) SORTED BY (a) TBLPROPERTIES ('k' = 'v')",
    )
    .await;
    assert_eq!(fs::read_to_string(lake.metadata("v3.metadata.json")).unwrap().matches(number).count(), 7);
    let (before, mut after) = (stored(&lake, 2), stored(&lake, 3));
    for list in ["schemas", "partition-specs", "sort-orders", "metadata-log"] {
        after[list].as_array_mut().unwrap().pop();
    }
    after["properties"].as_object_mut().unwrap().remove("k");
    let ids = ["current-schema-id", "default-spec-id", "default-sort-order-id", "last-column-id", "last-partition-id"];
    for key in ids.into_iter().chain(["last-updated-ms"]) {
        after[key] = before[key].clone();
    }
    assert_eq!(after, before);
}

#[tokio::test]
async fn the_log_is_trimmed_and_its_times_never_run_backwards() {
    let lake = Lake::disk();
    let session = lake.with_table().await;
    let (mut ahead, tomorrow) = (stored(&lake, 2), chrono::Utc::now().timestamp_millis() + 86_400_000);
    ahead["last-updated-ms"] = json!(tomorrow);
    fs::write(lake.metadata("v2.metadata.json"), ahead.to_string()).unwrap();
    run(&session, "ALTER TABLE t SET TBLPROPERTIES ('write.metadata.previous-versions-max' = '1')").await;
    let (next, previous) = (stored(&lake, 3), format!("file://{}", lake.metadata("v2.metadata.json")));
    assert_eq!(next["metadata-log"], json!([{"timestamp-ms": tomorrow, "metadata-file": previous}]));
    assert_eq!(next["last-updated-ms"], tomorrow);
    assert_eq!(versions(&lake).await, "v1 v2 v3");
}

#[tokio::test]
async fn a_file_in_the_warehouses_place_is_named() {
    let lake = Lake::disk();
    fs::write(lake.warehouse(), "").unwrap();
    let error = failure(&lake.session().await, "CREATE TABLE \"default\".t (a INT)").await;
    assert_has(&error.to_string(), &format!("cannot create the folder {}", lake.warehouse()));
}

#[tokio::test]
async fn a_codec_applies_from_the_version_after_the_one_that_sets_it() {
    let lake = Lake::disk();
    let session = lake.with_table().await;
    run(&session, "ALTER TABLE t SET TBLPROPERTIES ('write.metadata.compression-codec' = 'gzip')").await;
    run(&session, "ALTER TABLE t ADD COLUMN b INT").await;
    fs::rename(lake.metadata("v4.gz.metadata.json"), lake.metadata("v4.metadata.json.gz")).unwrap();
    run(&session, "ALTER TABLE t UNSET TBLPROPERTIES ('write.metadata.compression-codec')").await;
    run(&session, "ALTER TABLE t ADD COLUMN c INT").await;
    assert_eq!(versions(&lake).await, "v1 v2 v3 v5.gz v6");
    assert_eq!(columns(&session, "t").await, "a,b,c");
}

#[tokio::test]
async fn cleanup_deletes_the_versions_that_leave_the_log_and_never_those_of_an_original() {
    let (original, mut copy) = (Lake::disk(), Lake::disk());
    let forget = "'write.metadata.delete-after-commit.enabled' = 'true', 'write.metadata.previous-versions-max' = '2'";
    run(&original.with_table().await, &format!("ALTER TABLE t SET TBLPROPERTIES ({forget})")).await;
    copy.namespace = original.namespace.clone();
    copy_folder(original.folder(), copy.folder());
    run(&copy.session().await, "ALTER TABLE t ADD COLUMN b INT; ALTER TABLE t ADD COLUMN c INT").await;
    assert_eq!((&*versions(&original).await, &*versions(&copy).await), ("v1 v2 v3", "v3 v4 v5"));
}

#[tokio::test]
async fn a_damaged_newest_version_is_reported_and_not_skipped() {
    let lake = Lake::disk();
    let session = lake.with_table().await;
    fs::write(lake.metadata("v3.metadata.json"), "{\"format-version\": 2,").unwrap();
    assert_says(&failure(&session, "ALTER TABLE t ADD COLUMN b INT").await, &["v3.metadata.json is damaged"]);
    run(&session, "DROP TABLE t").await;
    assert_eq!(versions(&lake).await, "");
}

#[tokio::test]
async fn another_catalogs_table_is_opened_only_if_a_hint_names_its_file() {
    let lake = Lake::disk();
    let session = lake.with_table().await;
    for (ours, theirs) in [("v1", "00000-aa"), ("v2", "00001-bb")] {
        fs::rename(lake.metadata(&format!("{ours}.metadata.json")), lake.metadata(&format!("{theirs}.metadata.json")))
            .unwrap();
    }
    for sql in ["SELECT * FROM t", "CREATE TABLE t (z INT)"] {
        assert_says(&failure(&session, sql).await, &["Open it through its catalog"]);
    }
    fs::write(lake.metadata(HINT), "00001-bb").unwrap();
    run(&session, "ALTER TABLE t ADD COLUMN b INT").await;
    assert_eq!(run(&session, "SELECT * FROM t").await, "1,");
}

#[tokio::test]
async fn no_name_leaves_the_warehouse() {
    let lake = Lake::disk();
    let session = lake.with_table().await;
    let before = lake.files().list(lake.folder().to_str().unwrap()).await.unwrap();
    let outside = lake.folder().join("outside");
    for name in ["..", ".", "../../outside", outside.to_str().unwrap(), "a/b", "..\\x", "a\nb", "t/../t"] {
        for sql in ["CREATE TABLE \"?\" (a INT)", "CREATE SCHEMA \"?\"", "DROP TABLE \"?\"", "DROP SCHEMA \"?\""] {
            failure(&session, &sql.replace('?', name)).await;
        }
    }
    assert_eq!(lake.files().list(lake.folder().to_str().unwrap()).await.unwrap(), before);
    assert!(!outside.exists());
    for name in ["metadata", "a b%20#?é"] {
        let sql =
            format!("CREATE TABLE \"{name}\" (a INT); INSERT INTO \"{name}\" VALUES (2); SELECT * FROM \"{name}\"");
        assert_eq!(run(&session, &sql).await, "2");
    }
    assert_eq!(run(&session, "SELECT * FROM t").await, "1");
}

#[tokio::test]
async fn a_table_stays_in_its_folder() {
    let lake = Lake::disk();
    let session = lake.with_table().await;
    let place = format!("{}/{}/u", lake.warehouse(), lake.namespace);
    assert_says(
        &failure(&session, &format!("CREATE TABLE u (a INT) LOCATION '{place}2'")).await,
        &["Leave LOCATION out"],
    );
    run(&session, &format!("CREATE TABLE u (a INT) LOCATION 'file:{place}/'")).await;
    let moved =
        failure(&session, &format!("ALTER TABLE u SET TBLPROPERTIES ('write.metadata.path' = '{place}2')")).await;
    assert_says(&moved, &["cannot set write.metadata.path"]);
    assert_says(
        &failure(&session, &format!("CREATE SCHEMA \"{}.t\"", lake.namespace)).await,
        &["holds a table's files"],
    );
}

#[tokio::test]
async fn dropping_leaves_the_data_files() {
    let lake = Lake::disk();
    run(&lake.with_table().await, &format!("DROP TABLE t; DROP SCHEMA {}", lake.namespace)).await;
    let files = lake.files().list(lake.warehouse()).await.unwrap();
    assert_eq!(files.iter().filter(|file| file.ends_with(".parquet")).count(), 1);
}

#[test]
fn a_thousand_tables_are_listed_unread_and_without_a_runtime() {
    let lake = Lake::disk();
    let catalog = Catalog::filesystem(lake.warehouse()).unwrap();
    assert!(!Path::new(lake.warehouse()).exists());
    for number in 0..1000 {
        let folder = format!("{}/db/t{number}/metadata", lake.warehouse());
        fs::create_dir_all(&folder).unwrap();
        fs::write(format!("{folder}/v1.metadata.json"), "loading this would fail").unwrap();
    }
    let schema = session_at(catalog, "db").context().catalog("iceberg").unwrap().schema("db").unwrap();
    assert_eq!(schema.table_names().len(), 1000);
    assert!(matches!(futures::executor::block_on(schema.table("t1")).map_err(Error::from), Err(Error::Damaged { .. })));
}

#[tokio::test]
async fn a_killed_process_leaves_the_old_table_or_the_new() {
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    for _ in 0..12 {
        let lake = Lake::disk();
        let session = lake.with_table().await;
        let script = (0..400).map(|n| format!("ALTER TABLE t ADD COLUMN x{n} INT, ADD COLUMN y{n} INT;")).join("\n");
        let mut writer = lake.shell().args(["-c", &script]).stdout(std::process::Stdio::null()).spawn().unwrap();
        while !Path::new(&lake.metadata("v3.metadata.json")).exists() {
            assert_eq!(writer.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_micros(random.random_range(0..20_000)));
        writer.kill().unwrap();
        writer.wait().unwrap();

        let commits = versions(&lake).await.split(' ').count() - 2;
        run(&session, "ALTER TABLE t ADD COLUMN z INT").await;
        assert_eq!(
            columns(&session, "t").await,
            format!("a,{},z", (0..commits).map(|n| format!("x{n},y{n}")).join(","))
        );
        assert_eq!(run(&session, "SELECT a FROM t").await, "1");
    }
}
