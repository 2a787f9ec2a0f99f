//! What the fuzzer feeds: each of our parsers, and the work that trusts what it gives. None may panic or hang.

use std::fs;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use datafusion::prelude::SessionContext;
use serde_json::json;
use tempfile::TempDir;

use crate::evolve::syntax::ParseOptions;
use crate::table::catalog::{Table, TableName};
use crate::table::format::{Manifest, arrow_schema, default_value, manifests};
use crate::table::io::runtime;
use crate::table::metadata::{AsOf, Commit, TableMetadata};
use crate::workflow::migration::MigrationFile;
use crate::{Catalog, Definition, FileAccess, Result, Session, Statement, Step, Target, diff};

/// Takes any bytes, and fails on those that are not valid.
pub type Parser = fn(&[u8]) -> Result<()>;

/// By the names of their folders in `fuzz/inputs`.
pub const PARSERS: [(&str, Parser); 5] = [
    ("statement", statement),
    ("metadata", metadata),
    ("manifest", manifest),
    ("migration", migration),
    ("schema-file", schema_file),
];

fn statement(input: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(input);
    Statement::is_complete(&text);
    for statement in Statement::split(&text)? {
        statement.parse(&ParseOptions::default()).map_err(|error| statement.explain(error))?;
        if let Ok(target) = Target::parse(statement.text()) {
            restate(&Definition::create(&target)?);
        } else if let Ok(steps) = Step::parse(statement.text()) {
            let sql = Step::to_sql("t", &steps);
            assert_eq!(Step::parse(&sql).map(|steps| Step::to_sql("t", &steps)).expect(&sql), sql);
            example().apply(&steps)?;
        }
    }
    Ok(())
}

/// A table that we have made differs in nothing from the statement that we print for it.
fn restate(table: &Definition) {
    let sql = Target::from(table).to_sql("t");
    assert_eq!(Target::parse(&sql).and_then(|target| diff(table, &target)).expect(&sql), [], "{sql}");
}

fn example() -> &'static Definition {
    static TABLE: LazyLock<Definition> = LazyLock::new(|| {
        let sql = "CREATE TABLE t (a INT NOT NULL, b STRING, c DATE, s STRUCT<x FLOAT, l ARRAY<DECIMAL(9, 2)>>, \
                   m MAP<INT, STRUCT<y INT>>) PARTITIONED BY (bucket(4, a)) SORTED BY (b)";
        Target::parse(sql).and_then(|target| Definition::create(&target)).expect("it is valid")
    });
    &TABLE
}

fn metadata(input: &[u8]) -> Result<()> {
    let metadata = TableMetadata::parse("v1.metadata.json", Bytes::copy_from_slice(input))?;
    let table = metadata.definition();
    let copy =
        TableMetadata::parse("v2.metadata.json", metadata.to_json().concat().into()).expect("it is as it was read");
    assert_eq!(copy.version(), metadata.version());

    table.schema.fields().for_each(|field| _ = default_value(field, |field| &field.initial_default));
    _ = (arrow_schema(&table.schema), metadata.current_snapshot(), metadata.branches(), metadata.previous_files());
    _ = (metadata.snapshot_parents(), metadata.state(&AsOf::Timestamp(i64::MAX), "t"));
    _ = Target::parse(&Target::from(table).to_sql("t")).and_then(|target| diff(table, &target));
    for change in ["ADD COLUMN new INT, ADD PARTITION FIELD new", "DROP COLUMN id", "RESTORE COLUMN note"] {
        let after = table.apply(&Step::parse(change)?);
        if let Ok(next) = after.and_then(|after| metadata.apply(&Commit::evolve(&metadata, &after)?, "v1")) {
            TableMetadata::parse("v2.metadata.json", next.to_json().concat().into()).expect("we read what we commit");
        }
    }
    Ok(())
}

/// The input is tried as a manifest list and as a manifest.
fn manifest(input: &[u8]) -> Result<()> {
    let location = stored("input.avro", input);
    let table = Table {
        name: TableName { namespace: vec![], name: "t".into() },
        metadata: Arc::new(TableMetadata::create(example(), "t")?),
        metadata_location: String::new(),
        files: FileAccess::default(),
        folder: None,
        is_staged: false,
        dry_run_since: None,
    };
    let snapshot = |json| serde_json::from_value(json).expect("it is a snapshot");
    runtime().block_on(async {
        if manifests(&table, &snapshot(json!({"snapshot-id": 1, "manifest-list": location}))).await.is_err() {
            let listed = manifests(&table, &snapshot(json!({"snapshot-id": 1, "manifests": [location]}))).await?;
            Manifest::read(&table, &listed[0], &[1].into()).await?.predates(1);
            Manifest::read_whole(&table, &listed[0]).await?;
        }
        Ok(())
    })
}

fn migration(input: &[u8]) -> Result<()> {
    MigrationFile::parse("", "0001_input.sql", input, &ParseOptions::default()).map(drop)
}

/// The first line is the file's extension.
fn schema_file(input: &[u8]) -> Result<()> {
    static SESSION: LazyLock<Session> = LazyLock::new(|| {
        let session = Session::dry_run(SessionContext::new());
        session.register_catalog(Catalog::filesystem(format!("{}/warehouse", folder())).expect("it is a path"));
        session.use_namespace("iceberg", "default");
        session
    });
    let length = input.iter().take(8).take_while(|byte| byte.is_ascii_lowercase()).count();
    let name = format!("input.{}", String::from_utf8_lossy(&input[..length]));
    let location = stored(&name, input.get(length + 1..).unwrap_or_default());
    let session = &*SESSION;
    let sql = format!("EXPLAIN MIGRATION CREATE TABLE t SCHEMA OF '{location}'");
    let outcome = runtime().block_on(session.sql(&sql));
    fs::remove_file(location).expect("it was just written");
    outcome.map(drop)
}

fn folder() -> String {
    thread_local!(static FOLDER: TempDir = TempDir::new().expect("there is a temporary folder"));
    FOLDER.with(|folder| folder.path().display().to_string())
}

fn stored(name: &str, content: &[u8]) -> String {
    let location = format!("{}/{name}", folder());
    fs::write(&location, content).expect("the temporary folder takes a file");
    location
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn the_seeds_are_read_and_what_the_fuzzer_found_does_no_harm() {
        for (name, parser) in PARSERS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/inputs").join(name);
            for input in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let outcome = parser(&fs::read(input.path()).unwrap());
                let is_bad = input.file_name().to_string_lossy().starts_with("bad-");
                assert_eq!(outcome.is_err(), is_bad, "{:?}: {outcome:?}", input.path());
            }
        }
    }
}
