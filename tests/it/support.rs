//! Helpers for the tests of every part: paths, sessions, rows as text, and the reference tools.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_evolve::{Catalog, Result, Session};
use serde_json::Value;
use walkdir::WalkDir;

/// A path in this repository.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A path in the sample data, which lies beside the repository. Tests that use it are ignored by default.
pub fn sample(path: &str) -> PathBuf {
    project("../shared/data").join(path).canonicalize().expect("the sample data is in ../shared/data")
}

/// The seeds of a random test: `default`, unless `SEEDS` names others.
pub fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("SEEDS") else { return default };
    let (first, end) = range.split_once("..").expect("SEEDS is a range such as 0..100");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Whether a test should store what it finds as its expected result, as `BLESS=1` asks.
pub fn is_blessing() -> bool {
    std::env::var("BLESS").is_ok_and(|value| value == "1")
}

/// The files at any depth whose names end in `suffix`, sorted. A missing folder has none.
pub fn files_under(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path());
    files.filter(|path| path.to_str().unwrap().ends_with(suffix)).collect()
}

pub fn copy_folder(from: &Path, to: &Path) {
    for entry in WalkDir::new(from).follow_links(true).into_iter().map(Result::unwrap) {
        let copy = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy).unwrap();
        } else {
            // Not `fs::copy`, which would keep a read-only file so.
            fs::write(copy, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}

/// A session whose bare names resolve in the catalog's namespace `default`.
pub fn session_on(catalog: Catalog) -> Session {
    let session = Session::new(SessionContext::new_with_config(SessionConfig::new().with_information_schema(true)));
    session.use_namespace(catalog.name(), "default");
    session.register_catalog(catalog);
    session
}

/// A session on the filesystem catalog in `warehouse`.
pub fn session_in(warehouse: &Path) -> Session {
    session_on(Catalog::filesystem(warehouse.to_str().unwrap()).unwrap())
}

/// Each row's cells, with `NULL` for a null.
pub fn cells(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let rows = batches.iter().flat_map(|batch| {
        let columns: Vec<_> =
            batch.columns().iter().map(|cells| ArrayFormatter::try_new(cells, &options).unwrap()).collect();
        (0..batch.num_rows()).map(move |row| columns.iter().map(|cells| cells.value(row).to_string()).collect())
    });
    rows.collect()
}

/// The rows of the last statement, each with a space between its cells.
pub async fn try_rows(session: &Session, sql: &str) -> Result<Vec<String>> {
    Ok(cells(&session.sql(sql).await?.collect().await?).iter().map(|row| row.join(" ")).collect())
}

pub async fn rows(session: &Session, sql: &str) -> Vec<String> {
    try_rows(session, sql).await.unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected to find\n  {part}\nin\n  {text}");
}

/// Runs a script of tests/reference, and returns what it printed.
pub fn python(script: &str, arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> String {
    let python = std::env::var("EVOLVE_TEST_PYTHON").expect("EVOLVE_TEST_PYTHON is a Python with the reference tools");
    let output = Command::new(python).arg(project("tests/reference").join(script)).args(arguments).output().unwrap();
    assert!(output.status.success(), "{script} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs statements in Spark, which takes seconds to start. Each answer is an array of rows, or `{"error": ..}`.
pub fn spark(warehouse: &Path, statements: &[impl AsRef<str>]) -> Vec<Value> {
    let arguments = [warehouse.to_str().unwrap()].into_iter().chain(statements.iter().map(AsRef::as_ref));
    let answers: Vec<Value> =
        python("spark_sql.py", arguments).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(answers.len(), statements.len());
    answers
}

/// A copy of the tables that Spark wrote, at the path that they name. Spark cannot be told of another.
pub struct SparkSamples {
    _copy: tempfile::TempDir,
    _lock: fs::File,
}

impl SparkSamples {
    /// Copies the tables and links their path to the copy. Waits while another test has that path.
    pub fn link() -> Self {
        let lock = fs::File::create(std::env::temp_dir().join("datafusion-evolve-warehouse.lock")).unwrap();
        lock.lock().unwrap();
        let copy = tempfile::TempDir::new().unwrap();
        let link = Path::new("/warehouse");
        copy_folder(&sample("spark/db"), &copy.path().join("db"));
        if link.is_symlink() && !link.exists() {
            fs::remove_file(link).unwrap();
        }
        std::os::unix::fs::symlink(copy.path(), link).expect("/warehouse is free, and may be made");
        Self { _copy: copy, _lock: lock }
    }

    pub fn path(&self) -> &Path {
        Path::new("/warehouse")
    }
}

impl Drop for SparkSamples {
    fn drop(&mut self) {
        fs::remove_file(self.path()).unwrap();
    }
}

/// Plans `insert`, runs `change`, and only then lets the insert write and commit, as a stale engine's would.
pub async fn insert_late(session: &Session, insert: &str, change: &str) -> datafusion_evolve::Result<()> {
    let plan = session.context().sql(insert).await?.create_physical_plan().await?;
    session.sql(change).await?;
    // Our own INSERT fails if it sees that it is late.
    let table = insert.split(' ').nth(2).unwrap();
    let lineage = session.definition(table).await?.properties["evolve.lineage"].replace('\'', "''");
    session.sql(&format!("ALTER TABLE {table} UNSET TBLPROPERTIES ('evolve.lineage')")).await?;
    datafusion::physical_plan::collect(plan, session.context().task_ctx()).await?;
    session.sql(&format!("ALTER TABLE {table} SET TBLPROPERTIES ('evolve.lineage' = '{lineage}')")).await.map(drop)
}
