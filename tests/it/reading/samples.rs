//! Tables that other engines wrote, against the rows that those engines read.

use std::fs;
use std::path::{Path, PathBuf};

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::prelude::ParquetReadOptions;
use itertools::Itertools;

use crate::lake::{Lake, text_rows};
use crate::support::{files_under, python, sample};

/// Makes a metadata file the only version of the table `name`.
fn register(lake: &Lake, name: &str, metadata: &Path) {
    let suffix = if metadata.to_str().unwrap().ends_with(".gz.metadata.json") { ".gz" } else { "" };
    let folder = lake.table_path(name).join("metadata");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(format!("v1{suffix}.metadata.json")), fs::read(metadata).unwrap()).unwrap();
}

#[tokio::test]
#[ignore = "needs the sample tables"]
async fn the_spark_tables_hold_the_rows_that_spark_reads() {
    let root = sample("spark");
    let lake = Lake::new().with_rebase("file:///warehouse", &root).with_rebase("file:/warehouse", &root);
    let expected = files_under(&root.join("expected"), ".jsonl");
    assert_eq!(expected.len(), 7);
    for rows in expected {
        let name = rows.file_stem().unwrap().to_str().unwrap();
        let metadata = root.join("db").join(name).join("metadata");
        let version = fs::read_to_string(metadata.join("version-hint.text")).unwrap();
        let is_current =
            |file: &&PathBuf| file.file_name().unwrap().to_str().unwrap().starts_with(&format!("v{version}."));
        register(&lake, name, files_under(&metadata, ".metadata.json").iter().find(is_current).unwrap());

        let found = lake.run(&format!("SELECT * FROM {name}")).await;
        let reader = datafusion::arrow::json::ReaderBuilder::new(found[0].schema()).with_strict_mode(true);
        let expected = reader.build(&fs::read(&rows).unwrap()[..]).unwrap().collect::<Result<Vec<_>, _>>().unwrap();
        assert_eq!(text_rows(&found), text_rows(&expected), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs the sample tables and DuckDB"]
async fn every_version_of_the_duckdb_tables_holds_the_rows_that_duckdb_reads() {
    let root = sample("duckdb-iceberg");
    let (data, lineitem) = (root.join("data"), root.join("data/persistent/iceberg/lineitem_iceberg_gz"));
    let lake = Lake::new().with_rebase("data", &data).with_rebase("lineitem_iceberg_gz", &lineitem);
    let versions = files_under(&root, ".metadata.json");
    python("duckdb_rows.py", [root.clone(), lake.folder().to_owned()].iter().chain(&versions));

    let mut differing = vec![];
    for (number, metadata) in versions.iter().enumerate() {
        register(&lake, &format!("t{number}"), metadata);
        let theirs = lake.folder().join(format!("{number}.parquet"));
        let verdict = match (lake.try_run(&format!("SELECT * FROM t{number}")).await, theirs.exists()) {
            (Ok(ours), true) if same_rows(&lake, &format!("t{number}"), &ours, &theirs).await => continue,
            (Ok(ours), _) => format!("{} rows", text_rows(&ours).len()),
            (Err(_), false) => continue,
            (Err(error), true) => error.to_string().rsplit(".parquet ").next().unwrap().into(),
        };
        differing.push(format!("{}: {verdict}", metadata.strip_prefix(data.join("persistent")).unwrap().display()));
    }
    let expected = [
        // DuckDB refuses a snapshot that names its manifests itself.
        "iceberg_v1_deprecated/default/legacy_v1/metadata/v2.metadata.json: 3 rows",
        // DuckDB passes over the mapping, which is not valid, and reads every value as NULL.
        "name_mapping/warehouse_1/mydb/t1/metadata/v2.metadata.json: has no field IDs. Mend the table property \
         schema.name-mapping.default: invalid type: map, expected a sequence at line 1 column 0.",
        // The mapping is empty, and DuckDB reads NULL for a required column.
        "name_mapping/warehouse_1/mydb/t1/metadata/v3.2.metadata.json: do not fit the table's schema: Arrow error: \
         Invalid argument error: Column 'a' is declared as non-nullable but contains null values",
    ];
    assert_eq!(differing, expected);
}

async fn same_rows(lake: &Lake, table: &str, ours: &[RecordBatch], theirs: &Path) -> bool {
    let context = lake.shared_session().await.context();
    let schema = context.table_provider(table).await.unwrap().schema();
    let theirs = context.read_parquet(theirs.to_str().unwrap(), ParquetReadOptions::default()).await.unwrap();
    assert_eq!(schema.fields().len(), theirs.schema().fields().len());
    let as_ours = |batch: RecordBatch| {
        let convert = |(column, field): (&ArrayRef, &FieldRef)| {
            (field.name().clone(), cast(column, field.data_type()).unwrap_or_else(|_| column.clone()))
        };
        RecordBatch::try_from_iter(batch.columns().iter().zip(schema.fields()).map(convert)).unwrap()
    };
    text_rows(ours) == text_rows(&theirs.collect().await.unwrap().into_iter().map(as_ours).collect_vec())
}
