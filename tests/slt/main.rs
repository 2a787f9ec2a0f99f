//! Runs each `.slt` file of this folder as a test, on a warehouse of its own.
//!
//! `cargo test --test slt columns` picks files by name. `BLESS=1` rewrites their expected results, for you to review.
//! The files are found at run time, so a new or changed one needs no build.

#[path = "../it/support.rs"]
#[expect(dead_code, reason = "the other integration tests use the rest")]
mod support;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use async_trait::async_trait;
use datafusion_evolve::{Error, Session};
use itertools::Itertools;
use sqllogictest::harness::{Arguments, Failed, Trial, run};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};
use sqllogictest::{default_column_validator, default_normalizer, default_validator};

use support::{cells, files_under, is_blessing, project, session_in};

/// In statements, results and errors, this stands for the temporary folder that holds `warehouse`.
const FOLDER: &str = "$TMP";

struct Database {
    session: Session,
    folder: String,
}

#[async_trait]
impl AsyncDB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let hide = |text: &str| text.replace(&self.folder, FOLDER);
        let run = async { Ok(self.session.sql(&sql.replace(FOLDER, &self.folder)).await?.collect().await?) };
        let batches = run.await.map_err(|error: Error| Error::Invalid(hide(&error.to_string())))?;
        let mut rows = cells(&batches);
        for cell in rows.iter_mut().flatten() {
            *cell = if cell.is_empty() { "(empty)".into() } else { hide(cell) };
        }
        // A cell may span lines, and results are compared line by line.
        let lines: Vec<String> = rows.iter().map(|row| row.join(" ")).collect();
        let rows = lines.iter().flat_map(|row| row.lines()).map(|line| vec![line.to_owned()]).collect();
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Text], rows })
    }

    async fn shutdown(&mut self) {}
}

#[tokio::main]
async fn run_file(file: &Path) -> Result<(), Failed> {
    let temporary = tempfile::tempdir()?;
    let folder = temporary.path().canonicalize()?;
    let mut runner = Runner::new(|| async {
        let session = session_in(&folder.join("warehouse"));
        session.register_evolve_table();
        Ok(Database { session, folder: folder.display().to_string() })
    });
    if is_blessing() {
        runner.update_test_file(file, " ", default_validator, default_normalizer, default_column_validator).await?;
        return Ok(());
    }
    runner.run_file_async(file).await.map_err(|error| error.display(false).into())
}

fn main() -> ExitCode {
    let folder = project("tests/slt");
    let test = |file: PathBuf| {
        let name = file.strip_prefix(&folder).unwrap().display().to_string();
        Trial::test(name, move || run_file(&file))
    };
    let tests = files_under(&folder, ".slt").into_iter().map(test).collect_vec();
    assert!(!tests.is_empty(), "{} has no .slt file", folder.display());
    run(&Arguments::from_args(), tests).exit_code()
}
