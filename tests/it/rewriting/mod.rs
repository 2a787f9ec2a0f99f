//! Rewrites beside other writers, after a kill, and in the files themselves. Their SQL is in tests/slt/using*.slt.

mod engines;
mod files;
mod golden;
mod late;
mod races;
mod resuming;
mod rewritten;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use datafusion_evolve::{Progress, Session};

use crate::support::{files_under, rows, session_in};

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

/// Every Parquet file under the folder, live or not.
pub fn parquet_files(folder: &Path) -> BTreeSet<PathBuf> {
    files_under(folder, ".parquet").into_iter().collect()
}

/// A session that lets a rival run the next of `winners` each time that it starts to rewrite files.
fn racing(warehouse: &Path, winners: &[&str]) -> Session {
    let rival = session_in(warehouse);
    let winners = Mutex::new(winners.iter().rev().map(|sql| sql.to_string()).collect::<Vec<_>>());
    session_in(warehouse).with_progress(move |progress: Progress| {
        if progress.task == "Rewriting data files"
            && progress.elapsed.is_zero()
            && let Some(sql) = winners.lock().unwrap().pop()
        {
            let run = || tokio::runtime::Runtime::new().unwrap().block_on(rows(&rival, &sql));
            std::thread::scope(|scope| drop(scope.spawn(run)));
        }
    })
}
