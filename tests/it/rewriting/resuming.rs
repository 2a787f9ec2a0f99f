//! A run that is stopped or killed leaves the old table or the new, and the next run keeps its finished files.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use datafusion_evolve::{Error, Session, Statement};
use tempfile::TempDir;
use tokio::sync::Notify;

use super::{CONVERT, parquet_files, table};
use crate::shell::Home;
use crate::support::{copy_folder, rows, session_in};

/// The receipts of finished files, and the files that they name.
pub fn receipts(warehouse: &Path) -> Vec<(std::path::PathBuf, String)> {
    let paths = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let folders = paths(&warehouse.join("default/t/metadata")).filter(|path| path.is_dir());
    let named = |path: std::path::PathBuf| {
        let receipt: serde_json::Value = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
        Some((path, receipt["result"]["files"][0]["file_path"].as_str()?.replace("file://", "")))
    };
    folders
        .flat_map(|folder| paths(&folder).collect::<Vec<_>>())
        .filter(|path| path.extension().is_some())
        .filter_map(named)
        .collect()
}

/// Runs `sql` on a table of 40 files, and stops it when half are done.
pub async fn stop_halfway(session: &Session, sql: &str) {
    let halfway = Arc::new(Notify::new());
    let signal = halfway.clone();
    let session = session.clone().with_progress(move |progress| {
        if progress.task.ends_with("data files")
            && !progress.task.starts_with("Checking")
            && progress.done * 2 >= progress.total
        {
            signal.notify_one();
        }
    });
    let stopped = session.execute_until(&Statement::split(sql).unwrap()[0], halfway.notified()).await;
    assert!(matches!(stopped, Err(Error::Interrupted)));
}

#[tokio::test]
async fn a_finished_file_that_was_removed_or_damaged_is_made_again() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 40).await;
    stop_halfway(&session, CONVERT).await;
    assert_eq!(rows(&session, "SELECT qty FROM t WHERE id = 7").await, ["07"]);

    let finished = receipts(folder.path());
    fs::remove_file(&finished[0].1).unwrap();
    fs::write(&finished[1].0, "{").unwrap();
    fs::write(&finished[2].1, vec![0; fs::read(&finished[2].1).unwrap().len()]).unwrap();
    rows(&session, CONVERT).await;
    assert_eq!(rows(&session, "SELECT count(*) FROM t WHERE id = qty").await, ["40"]);
    assert_eq!(receipts(folder.path()), []);
}

#[tokio::test]
async fn a_resumed_run_stores_one_time() {
    const STAMP: &str = "ALTER TABLE t ADD COLUMN seen TIMESTAMPTZ USING now()";
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 40).await;
    stop_halfway(&session, STAMP).await;
    rows(&session, STAMP).await;
    assert_eq!(rows(&session, "SELECT count(seen), count(DISTINCT seen) FROM t").await, ["40 1"]);
}

#[tokio::test]
async fn files_that_were_written_for_another_default_are_not_kept() {
    let folder = TempDir::new().unwrap();
    let session = table(folder.path(), 40).await;
    rows(&session, "ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')").await;
    rows(&session, "ALTER TABLE t ADD COLUMN s STRUCT<q STRING> USING {q: qty}").await;
    let change = "ALTER TABLE t ADD COLUMN s.currency STRING DEFAULT 'USD', ALTER COLUMN s.q TYPE INT USING s.q";
    stop_halfway(&session, change).await;
    rows(&session, &change.replace("USD", "EUR")).await;
    assert_eq!(rows(&session, "SELECT DISTINCT s.currency FROM t").await, ["EUR"]);
}

#[tokio::test]
async fn wherever_the_process_is_killed_a_rerun_finishes_with_the_files_that_were_done() {
    const TARGET: &str = "ALTER TABLE t EVOLVE TO (id INT, qty INT USING qty)";
    let (home, original) = (Home::new(), TempDir::new().unwrap());
    let warehouse = home.path("warehouse");
    table(&warehouse, 30).await;
    copy_folder(&warehouse, original.path());
    let mut reused = 0;
    for new_files in [0, 1, 8, 15, 22, 29, 30] {
        fs::remove_dir_all(&warehouse).unwrap();
        copy_folder(original.path(), &warehouse);
        let mut shell = home.command(&["-c", TARGET]).spawn().unwrap();
        while parquet_files(&warehouse.join("default/t/data")).len() < 30 + new_files {
            assert!(shell.try_wait().unwrap().is_none_or(|status| status.success()));
        }
        shell.kill().unwrap();
        shell.wait().unwrap();

        let (session, finished) = (session_in(&warehouse), receipts(&warehouse));
        assert_eq!(rows(&session, "SELECT count(*) FROM t WHERE id = CAST(qty AS INT)").await, ["30"]);
        rows(&session, TARGET).await;
        assert_eq!(rows(&session, "SELECT sum(qty), count(*) FROM t WHERE id = qty").await, ["465 30"]);
        let live = rows(&session, r#"SELECT file_path FROM "t$files""#).await.concat();
        assert!(finished.iter().all(|(_, file)| live.contains(file)), "after {new_files} files");
        reused += finished.len();
    }
    assert!(reused > 0);
}
