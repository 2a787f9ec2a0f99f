//! Rewrites beside other writers, after a kill, and in the files themselves. Their SQL is in tests/slt/using*.slt.

pub mod deletes;
mod engines;
mod erasure;
mod expiry;
mod files;
mod golden;
mod in_store;
mod late;
mod races;
mod relayout;
mod resuming;
mod rewritten;
mod undoing;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use datafusion_evolve::{Progress, Session};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{files_under, python, rows, seeds, session_in};

const SHELL: &str = env!("CARGO_BIN_EXE_datafusion-evolve");
const CONVERT: &str = "ALTER TABLE t ALTER COLUMN qty TYPE INT USING qty";

/// A table `t` with a file for each of the quantities 1 to `files`.
async fn table(warehouse: &Path, files: u32) -> Session {
    let session = session_in(warehouse);
    rows(&session, "CREATE TABLE t (id INT, qty STRING) TBLPROPERTIES ('commit.retry.min-wait-ms' = '1')").await;
    for id in 1..=files {
        rows(&session, &format!("INSERT INTO t VALUES ({id}, '0{id}')")).await;
    }
    session
}

/// Runs a script of tests/reference on some seeds, of which none may fail, and gives its totals.
fn run_histories(script: &str, default_seeds: Range<u64>) -> Value {
    let (folder, seeds) = (TempDir::new().unwrap(), seeds(default_seeds));
    let printed =
        python(script, [SHELL, folder.path().to_str().unwrap(), &seeds.start.to_string(), &seeds.end.to_string()]);
    println!("{printed}");
    let totals: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    assert_eq!(totals["failed"], 0);
    totals
}

/// Every Parquet file under the folder, live or not.
pub fn parquet_files(folder: &Path) -> BTreeSet<PathBuf> {
    files_under(folder, ".parquet").into_iter().collect()
}

/// A session that lets a rival run the next of `winners` each time that it starts to rewrite files.
fn racing(warehouse: &Path, winners: &[&str]) -> Session {
    let rival = session_in(warehouse);
    let winners = Mutex::new(winners.iter().rev().map(|sql| sql.to_string()).collect::<Vec<_>>());
    session_in(warehouse).with_progress(move |progress: Progress| {
        if ["Rewriting data files", "Moving groups of data files"].contains(&progress.task)
            && progress.elapsed.is_zero()
            && let Some(sql) = winners.lock().unwrap().pop()
        {
            let run = || tokio::runtime::Runtime::new().unwrap().block_on(rows(&rival, &sql));
            std::thread::scope(|scope| drop(scope.spawn(run)));
        }
    })
}
