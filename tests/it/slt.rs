//! Runs each file in tests/slt on a warehouse of its own. `SLT=part` picks files by name; `SLT_BLESS=1` rewrites
//! their expected results, for you to review.

use std::path::{Path, PathBuf};
use std::{env, fs};

use async_trait::async_trait;
use datafusion_evolve::{Error, Session};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::support::{cells, project, session_in};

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

async fn check(file: &Path) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().canonicalize().unwrap();
    let mut runner = Runner::new(|| async {
        let session = session_in(&folder.join("warehouse"));
        session.register_evolve_table();
        Ok(Database { session, folder: folder.to_str().unwrap().into() })
    });
    if env::var_os("SLT_BLESS").is_some() {
        use sqllogictest::{default_column_validator, default_normalizer, default_validator};
        let update =
            runner.update_test_file(file, " ", default_validator, default_normalizer, default_column_validator);
        return update.await.map_err(|error| error.to_string());
    }
    runner.run_file_async(file).await.map_err(|error| error.display(false).to_string())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_file_passes() {
    let wanted = env::var("SLT").unwrap_or_default();
    let files = fs::read_dir(project("tests/slt")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<PathBuf> =
        files.filter(|file| file.file_name().unwrap().to_str().unwrap().contains(&wanted)).collect();
    assert!(!files.is_empty(), "no file's name has {wanted}");
    let outcomes = futures::future::join_all(files.iter().map(|file| check(file))).await;
    let failures: Vec<String> = outcomes.into_iter().filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
