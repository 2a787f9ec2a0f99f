//! The table's properties that shape a data file hold for `INSERT` and for each kind of rewrite.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use datafusion::parquet::basic::{LogicalType, Type};
use datafusion::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use itertools::Itertools;

use crate::lake::Lake;
use crate::support::files_under;

const CONVERT: &str = "ALTER TABLE t ALTER COLUMN qty TYPE INT USING qty";

/// The data file that each statement writes.
async fn written(lake: &Lake, statements: &[&str]) -> Vec<PathBuf> {
    let all = || BTreeSet::from_iter(files_under(lake.folder(), ".parquet"));
    let mut files = vec![];
    for sql in statements {
        let before = all();
        lake.run(sql).await;
        files.push((&all() - &before).into_iter().exactly_one().expect(sql));
    }
    files
}

fn footer(file: &PathBuf) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&File::open(file).unwrap()).unwrap()
}

#[tokio::test]
async fn a_column_without_statistics_shows_its_values_in_no_footer_and_no_manifest() {
    let lake = Lake::new();
    let off = ["qty", "a.b", "l.element.x", "m.value"];
    let off = off.map(|name| format!("'write.parquet.stats-enabled.column.{name}' = 'false'")).join(", ");
    let insert = format!(
        "CREATE TABLE t (id INT, qty STRING, \"a.b\" INT, l ARRAY<STRUCT<x INT, y INT>>, m MAP<INT, INT>)
         TBLPROPERTIES ({off}); INSERT INTO t SELECT 1, '7', 3, [{{x: 1, y: 2}}], MAP {{1: 2}}"
    );
    for file in written(&lake, &[&insert, CONVERT]).await {
        let footer = footer(&file);
        let with_statistics = footer.row_group(0).columns().iter().filter(|chunk| chunk.statistics().is_some());
        let names = with_statistics.map(|chunk| chunk.column_descr().name()).join(" ");
        assert_eq!(names, "id y key");
    }
    assert_eq!(lake.rows("SELECT map_keys(lower_bounds) FROM \"t$files\"").await, "[1]");
}

#[tokio::test]
async fn a_bloom_filter_has_the_size_that_its_properties_ask_for() {
    let mut sizes = vec![];
    for setting in ["max-bytes' = '3000", "fpp.column.id' = '0.5", "fpp.column.id' = '0.0001"] {
        let insert = format!(
            "CREATE TABLE t (id BIGINT) TBLPROPERTIES ('write.parquet.bloom-filter-enabled.column.id' = 'true',
               'write.parquet.bloom-filter-{setting}'); INSERT INTO t SELECT * FROM range(20000)"
        );
        let lake = Lake::new();
        sizes.extend(footer(&written(&lake, &[&insert]).await[0]).row_group(0).column(0).bloom_filter_length());
    }
    assert!(sizes[0] <= 3000 && sizes[0] < sizes[1] && sizes[1] < sizes[2], "{sizes:?}");
}

#[tokio::test]
async fn a_row_group_has_no_more_rows_than_its_limit() {
    let lake = Lake::new();
    let insert = "CREATE TABLE t TBLPROPERTIES ('write.parquet.row-group-limit' = '4') AS SELECT * FROM range(10)";
    let footer = footer(&written(&lake, &[insert]).await[0]);
    assert_eq!(footer.row_groups().iter().map(|group| group.num_rows()).collect_vec(), [4, 4, 2]);
}

#[tokio::test]
async fn uuids_and_one_digit_decimals_are_stored_as_specified() {
    const ID: &str = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    let lake = Lake::new();
    let insert = format!(
        "CREATE TABLE t (u UUID, d DECIMAL(1, 0), l ARRAY<UUID>, qty STRING); INSERT INTO t VALUES ('{ID}', -7, ['{ID}'], '3')"
    );
    for file in written(&lake, &[&insert, "ALTER TABLE t ALTER COLUMN qty TYPE DECIMAL(1, 0) USING qty"]).await {
        for leaf in footer(&file).file_metadata().schema_descr().columns() {
            assert_eq!(leaf.logical_type_ref() == Some(&LogicalType::Uuid), ["u", "element"].contains(&leaf.name()));
            assert_ne!(leaf.physical_type(), Type::INT64);
        }
    }
    assert_eq!(lake.rows("SELECT d + qty FROM t WHERE d < 0 AND qty > 2 AND u = l[1]").await, "-4");
}

#[tokio::test]
async fn every_new_file_has_the_hashed_path_that_java_would_give_it() {
    // Each `#` is a part of the hash.
    for (settings, expected) in [
        ("", "default/t/data/#/#/#/#/p=x/"),
        (", 'write.object-storage.partitioned-paths' = 'false'", "default/t/data/#/#/#/#-"),
        (", 'write.data.path' = 'LAKE/shared'", "shared/#/#/#/#/default/t/p=x/"),
    ] {
        let lake = Lake::new();
        let settings = settings.replace("LAKE", lake.folder().to_str().unwrap());
        let create = format!(
            "CREATE TABLE t PARTITIONED BY (p) TBLPROPERTIES ('write.object-storage.enabled' = 'true'{settings})
             AS SELECT 'x' AS p, '7' AS qty, 1 AS card"
        );
        let mut files = written(&lake, &[&create, CONVERT, "ALTER TABLE t WRITE ORDERED BY qty, REWRITE DATA"]).await;
        files.extend(written(&lake, &["INSERT INTO t VALUES ('x', 8, 2)"]).await);
        for file in &files {
            let path = file.strip_prefix(lake.folder()).unwrap().to_str().unwrap();
            let name = &path[path.len() - "mark56789012-00000000-0000-0000-0000-000000000000.parquet".len()..];
            let hashed = if expected.ends_with("p=x/") { format!("p=x/{name}") } else { name.into() };
            let bits = format!("{:032b}", murmur3::murmur3_32(&mut hashed.as_bytes(), 0).unwrap());
            let parts = [&bits[12..16], &bits[16..20], &bits[20..24], &bits[24..]];
            assert_eq!(path, parts.iter().fold(expected.to_owned(), |path, part| path.replacen('#', part, 1)) + name);
        }

        let orphan = files[0].to_str().unwrap().replace(".parquet", "0.parquet");
        std::fs::copy(&files[0], &orphan).unwrap();
        lake.run("ALTER TABLE t DROP COLUMN card PURGE").await;
        assert_eq!(lake.rows("SELECT count(*) FROM column_residue('t', 'card') WHERE content = 'data'").await, "5");
        lake.run("ALTER TABLE t EXPIRE SNAPSHOTS HOLDING COLUMN card ALLOW (deletes_files)").await;
        assert_eq!(files_under(lake.folder(), ".parquet").len(), 2);
    }
}
