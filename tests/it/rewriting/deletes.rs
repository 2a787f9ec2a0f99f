//! Files with deleted rows, which are copied like any other and take their deletes along.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, StringArray};
use datafusion_evolve::Progress;
use iceberg::spec::{DataContentType, DataFileFormat};
use itertools::Itertools;
use rand::prelude::*;
use serde_json::{Value, json};

use super::CONVERT;
use crate::lake::{Lake, compare_rows};
use crate::reading::forge::{Forge, puffin_of, with_ids};
use crate::support::{assert_has, python, rows, seeds, spark, try_rows};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Positions,
    Vector,
    ByKey,
    /// Equality deletes on the column that is converted.
    ByQuantity,
}

/// The one live data file.
async fn data_file(lake: &Lake, table: &str) -> String {
    lake.rows(&format!("SELECT file_path FROM \"{table}$files\" WHERE content = 0")).await
}

/// Makes a table of one file, whose rows are numbered by position. Only the `deleted` ones have no valid quantity.
pub async fn with_deletes(lake: &Lake, table: &str, kind: Kind, rows: u64, group_rows: u64, deleted: &BTreeSet<u64>) {
    let is_deleted = format!("array_has([{}], value)", deleted.iter().join(", "));
    lake.run(&format!(
        "CREATE TABLE {table} (id BIGINT NOT NULL, qty STRING NOT NULL, s STRUCT<x STRING, y BIGINT>) TBLPROPERTIES (
           'format-version' = '{}', 'write.parquet.row-group-limit' = '{group_rows}',
           'write.delete.mode' = 'merge-on-read');
         INSERT INTO {table}
           SELECT value, CASE WHEN {is_deleted} THEN 'bad ' || value ELSE (value + 1)::string END,
             {{x: CASE WHEN {is_deleted} THEN 'bad' ELSE value::string END, y: -value}}
           FROM range({rows}) ORDER BY value",
        if kind == Kind::Vector { 3 } else { 2 }
    ))
    .await;
    let (forge, file) = (Forge::new(lake, table), data_file(lake, table).await);
    let ids = || deleted.iter().map(|id| *id as i64);
    let deletes = match kind {
        Kind::Positions => forge.position_deletes(&ids().map(|id| (&*file, id)).collect_vec()),
        Kind::Vector => forge.deletion_vector(&file, deleted.iter().copied()),
        Kind::ByKey => {
            forge.equality_deletes(&[1], &with_ids([(1, "id", Arc::new(Int64Array::from_iter_values(ids())) as _)]))
        }
        Kind::ByQuantity => {
            let quantities = StringArray::from_iter_values(ids().map(|id| format!("bad {id}")));
            forge.equality_deletes(&[2], &with_ids([(2, "qty", Arc::new(quantities) as _)]))
        }
    };
    forge.commit(&deletes).await;
}

/// The content, format and rows of each live file.
pub async fn files(lake: &Lake) -> String {
    lake.rows("SELECT content, file_format, record_count FROM \"t$files\"").await
}

#[tokio::test]
async fn a_puffin_file_is_listed_as_deleted_only_with_its_last_vector() {
    let lake = Lake::after(
        "CREATE TABLE t (id INT) TBLPROPERTIES ('format-version' = '3');
         INSERT INTO t VALUES (1), (2); INSERT INTO t VALUES (3), (4)",
    )
    .await;
    let (forge, blob) = (Forge::new(&lake, "t"), puffin_of(&[0].into()));
    let mut vector = forge.file(DataContentType::PositionDeletes, DataFileFormat::Puffin, &blob.repeat(2), 1);
    for (place, file) in data_file(&lake, "t").await.split("; ").enumerate() {
        vector.referenced_data_file(Some(file.into())).content_size_in_bytes(Some(blob.len() as i64 - 4));
        forge.commit(vector.content_offset(Some((place * blob.len()) as i64 + 4))).await;
    }
    for (filter, deleted_entries) in [("id < 3", "0"), ("id > 2", "1")] {
        lake.run(&format!("ALTER TABLE t WRITE ORDERED BY id, REWRITE DATA WHERE {filter}")).await;
        assert_eq!(lake.rows("SELECT sum(deleted_delete_files_count) FROM \"t$manifests\"").await, deleted_entries);
        assert_eq!(lake.rows("SELECT * FROM t").await, "2; 4");
    }
}

#[tokio::test]
async fn deleted_rows_keep_their_places_and_go_through_no_using() {
    for seed in seeds(0..12) {
        let mut rng = StdRng::seed_from_u64(seed);
        let kind = [Kind::Positions, Kind::Vector, Kind::ByKey, Kind::ByQuantity][seed as usize % 4];
        let (count, group_rows) = if seed % 12 == 0 { (20_000, 18_000) } else { (200, rng.random_range(10..50)) };
        // Single rows, and runs that can take whole row groups, the first and the last among them.
        let mut deleted: BTreeSet<u64> = (0..count / 100).map(|_| rng.random_range(0..count)).collect();
        for start in [0, count * 2 / 5, count - 30] {
            deleted.extend((start..count).take(*[0, 1, 30].choose(&mut rng).unwrap()));
        }
        let lake = Lake::new();
        with_deletes(&lake, "t", kind, count, group_rows, &deleted).await;
        let live = (0..count).filter(|id| !deleted.contains(id)).collect_vec();
        let check = async |row: fn(u64) -> Value| {
            let expected = live.iter().copied().map(row).collect_vec();
            compare_rows(&lake.json("SELECT * FROM t").await, &expected).unwrap_or_else(|it| panic!("{seed}: {it}"));
            let format = if kind == Kind::Vector { "PUFFIN" } else { "PARQUET" };
            assert_eq!(files(&lake).await, format!("0 PARQUET {count}; 1 {format} {}", deleted.len()), "{seed}");
        };

        let plan = lake.rows(&format!("{CONVERT}, ALTER COLUMN s.x TYPE INT USING s.x ALLOW (breaks_readers)")).await;
        assert_has(&plan.replace(',', ""), &format!("{} rows", live.len()));
        check(|id| json!({"id": id, "qty": id + 1, "s": {"x": id, "y": -(id as i64)}})).await;
        // The statistics have nothing that only a deleted row could give.
        let outside = format!("qty IS NULL OR qty <= {} OR qty > {}", live[0], live[live.len() - 1] + 1);
        assert_eq!(lake.pruned(&format!("SELECT id FROM t WHERE s.x IS NULL OR {outside}")).await[1], 1, "{seed}");

        lake.run("ALTER TABLE t DROP COLUMN qty, RESTORE COLUMN qty, DROP COLUMN s PURGE").await;
        lake.run("ALTER TABLE t EXPIRE SNAPSHOTS OLDER THAN '2999-01-01' ALLOW (deletes_files)").await;
        check(|id| json!({"id": id, "qty": (id + 1).to_string()})).await;
        assert_eq!(lake.rows("SELECT * FROM column_residue('t', 's')").await, "", "{seed}");
        assert_eq!([".parquet", ".puffin"].map(|end| lake.table_files("t", end)).concat().len(), 2, "{seed}");
    }
}

#[tokio::test]
async fn a_file_that_is_mostly_deleted_loses_those_rows() {
    for (deleted, left) in [(5, "0 PARQUET 10; 1 PARQUET 5"), (6, "0 PARQUET 4"), (10, "")] {
        let lake = Lake::new();
        with_deletes(&lake, "t", Kind::Positions, 10, 4, &(0..deleted).collect()).await;
        lake.run(CONVERT).await;
        assert_eq!(files(&lake).await, left);
        assert_eq!(lake.rows("SELECT count(*) FROM t WHERE qty = id + 1").await, (10 - deleted).to_string());
    }
}

#[tokio::test]
async fn branches_share_a_new_file_only_if_they_share_its_deletes() {
    let lake = Lake::new();
    with_deletes(&lake, "t", Kind::Positions, 6, 4, &[1].into()).await;
    let (forge, file) = (Forge::new(&lake, "t"), data_file(&lake, "t").await);
    let branch = |name: &str| forge.edit(|metadata| metadata["refs"][name] = metadata["refs"]["main"].clone());
    branch("first");
    lake.run("INSERT INTO t VALUES (6, '7', NULL)").await;
    branch("longer");
    forge.commit(&forge.position_deletes(&[(&file, 4)])).await;

    lake.run(CONVERT).await;
    assert_eq!(lake.table_files("t", "-deletes.parquet").len(), 2);
    lake.run("ALTER TABLE t EXPIRE SNAPSHOTS OLDER THAN '2999-01-01' ALLOW (deletes_files)").await;
    for (branch, rows) in [("first", "1; 3; 4; 5; 6"), ("longer", "1; 3; 4; 5; 6; 7"), ("main", "1; 3; 4; 6; 7")] {
        assert_eq!(lake.rows(&format!("SELECT qty FROM t VERSION AS OF '{branch}'")).await, rows);
    }
}

#[tokio::test]
async fn a_delete_that_lands_during_the_rewrite_is_carried_over_too() {
    let lake = Lake::new();
    with_deletes(&lake, "t", Kind::Positions, 6, 4, &[1].into()).await;
    let (forge, file) = (Forge::new(&lake, "t"), data_file(&lake, "t").await);
    let racer = std::sync::Once::new();
    let session = lake.session().await.with_progress(move |progress: Progress| {
        let delete = || futures::executor::block_on(forge.commit(&forge.position_deletes(&[(&file, 4)])));
        if progress.task == "Rewriting data files" {
            racer.call_once(|| std::thread::scope(|scope| drop(scope.spawn(delete))));
        }
    });
    rows(&session, CONVERT).await;
    assert_eq!(lake.rows("SELECT qty FROM t").await, "1; 3; 4; 6");
    assert_eq!(files(&lake).await, "0 PARQUET 6; 1 PARQUET 2");
}

#[tokio::test]
async fn a_finished_file_is_kept_only_with_its_delete_file_and_both_can_be_swept() {
    for loses_it in [false, true] {
        let lake = Lake::new();
        with_deletes(&lake, "t", Kind::Vector, 6, 4, &[1].into()).await;
        lake.run("ALTER TABLE t SET TBLPROPERTIES ('commit.retry.num-retries' = '0')").await;
        let (forge, racer) = (Forge::new(&lake, "t"), std::sync::Once::new());
        let session = lake.session().await.with_progress(move |progress: Progress| {
            if progress.task == "Rewriting data files" {
                racer.call_once(|| forge.edit(|metadata| metadata["properties"]["owner"] = json!("rival")));
            }
        });
        try_rows(&session, CONVERT).await.unwrap_err();
        let [first] = &lake.table_files("t", "-deletes.puffin")[..] else { panic!("no single delete file") };
        if loses_it {
            fs::write(first, "").unwrap();
        }
        lake.run(CONVERT).await;
        lake.run("ALTER TABLE t EXPIRE SNAPSHOTS OLDER THAN '2999-01-01' ALLOW (deletes_files)").await;
        assert_eq!(first.exists(), !loses_it);
        assert_eq!(lake.rows("SELECT qty FROM t").await, "1; 3; 4; 5; 6");
    }
}

#[tokio::test]
#[ignore = "needs Spark, DuckDB and PyIceberg"]
async fn other_engines_read_carried_deletes_and_add_to_them() {
    const EXPIRE: &str = "CALL system.expire_snapshots(table => '@', older_than => TIMESTAMP '2999-01-01')";
    let histories: [(&str, &[&str]); 2] = [
        ("expired", &[EXPIRE]),
        (
            "compacted",
            &[
                "CALL system.rewrite_position_delete_files(table => '@', options => map('rewrite-all', 'true'))",
                "CALL system.rewrite_data_files(table => '@', options => map('rewrite-all', 'true'))",
                EXPIRE,
            ],
        ),
    ];
    let kinds = [("positions", Kind::Positions, 2), ("vector", Kind::Positions, 3), ("equality", Kind::ByQuantity, 2)];
    let (lake, deleted) = (Lake::new(), (0..12).chain([17, 49]).collect());
    let (mut tables, mut statements) = (vec![], vec![]);
    for ((name, kind, format), (ending, history)) in kinds.into_iter().cartesian_product(histories) {
        let table = format!("{name}_{ending}");
        with_deletes(&lake, &table, kind, 50, 10, &deleted).await;
        lake.run(&format!(
            "ALTER TABLE {table} SET TBLPROPERTIES ('format-version' = '{format}'),
               ALTER COLUMN qty TYPE INT USING qty, DROP COLUMN s ALLOW (breaks_readers)"
        ))
        .await;
        let all = [&["SELECT * FROM @", "DELETE FROM @ WHERE qty = 31"], history, &["SELECT * FROM @"]].concat();
        statements.extend(all.iter().map(|sql| sql.replace('@', &format!("default.{table}"))));
        tables.push(table);
    }
    let check = |reader: &str, found: &Value, also_deleted: Option<u64>| {
        let live = (0..50).filter(|id| !deleted.contains(id) && Some(*id) != also_deleted);
        let expected = live.map(|id| json!({"id": id, "qty": id + 1})).collect_vec();
        let found = found.as_array().unwrap_or_else(|| panic!("{reader}: {found}"));
        compare_rows(found, &expected).unwrap_or_else(|fault| panic!("{reader}: {fault}"));
    };
    let check_others = async |also_deleted| {
        let latest = |table: &String| {
            let version = fs::read_to_string(lake.table_path(table).join("metadata/version-hint.text")).unwrap();
            lake.table_path(table).join(format!("metadata/v{}.metadata.json", version.trim()))
        };
        for (table, line) in tables.iter().zip_eq(python("engine_rows.py", tables.iter().map(latest)).lines()) {
            let mut answers: Value = line.parse().unwrap();
            answers["we"] = lake.json(&format!("SELECT * FROM {table}")).await.into();
            for engine in ["duckdb", "pyiceberg", "we"] {
                check(&format!("{engine} on {table}"), &answers[engine], also_deleted);
            }
        }
    };

    check_others(None).await;
    let mut also_deleted = [None, Some(30)].into_iter().cycle();
    for (sql, answer) in statements.iter().zip(spark(lake.folder(), &statements)) {
        assert!(answer.is_array(), "{sql}\n{answer}");
        if sql.starts_with("SELECT") {
            check(sql, &answer, also_deleted.next().unwrap());
        }
    }
    check_others(Some(30)).await;
}
