//! `EXPIRE SNAPSHOTS` with references, failures and other catalogs. Its SQL is in tests/slt/expiry.slt.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use datafusion_evolve::{Error, SqlFile, Statement};
use serde_json::json;
use tokio::sync::Notify;

use super::resuming::stop_halfway;
use super::{CONVERT, parquet_files, run_histories, table};
use crate::lake::Lake;
use crate::reading::forge::Forge;
use crate::support::{assert_has, files_under, rows};

const EXPIRE: &str = "ALTER TABLE t EXPIRE SNAPSHOTS OLDER THAN '2999-01-01' ALLOW (deletes_files)";

/// A table whose two files have been converted, and the files from before.
async fn converted() -> (Lake, Vec<PathBuf>) {
    let lake = Lake::new();
    table(lake.folder(), 2).await;
    let old = lake.table_files("t", ".parquet");
    lake.run(CONVERT).await;
    (lake, old)
}

fn add_ref(lake: &Lake, name: &str, kind: &str, snapshot: usize) {
    Forge::new(lake, "t").edit(|metadata| {
        metadata["refs"][name] = json!({"type": kind, "snapshot-id": metadata["snapshots"][snapshot]["snapshot-id"]});
    });
}

#[tokio::test]
async fn a_tag_or_branch_keeps_its_files_until_it_is_dropped() {
    let (lake, old) = converted().await;
    add_ref(&lake, "first", "tag", 0);
    add_ref(&lake, "Audit", "branch", 1);
    assert_eq!(lake.rows(EXPIRE).await, "");
    assert_has(&lake.error("ALTER TABLE t DROP TAG audit").await, "It is a branch. Write DROP BRANCH \"Audit\".");
    assert_has(&lake.error("ALTER TABLE t DROP TAG frist").await, "first");

    lake.run(&EXPIRE.replace("EXPIRE", "DROP BRANCH audit, EXPIRE")).await;
    assert_eq!((old[0].exists(), old[1].exists()), (true, false));
    assert_eq!(lake.rows("SELECT * FROM t VERSION AS OF 'first'").await, "1 01");
    let holding = "ALTER TABLE t EXPIRE SNAPSHOTS HOLDING COLUMN qty ALLOW (deletes_files)";
    assert_has(&lake.error(holding).await, "still has values of qty. Put DROP TAG \"first\", in front");
    assert_has(&lake.rows("SELECT kept_by FROM column_residue('t', 'qty')").await, "tag first, snapshot");
}

#[tokio::test]
async fn a_run_that_is_stopped_or_cannot_delete_is_finished_by_the_next() {
    let (lake, old) = converted().await;
    // No file can be removed from where a folder is.
    fs::remove_file(&old[0]).unwrap();
    fs::create_dir(&old[0]).unwrap();
    assert_has(&lake.error(EXPIRE).await, "is committed, but not all its files are deleted");
    fs::remove_dir(&old[0]).unwrap();
    fs::write(&old[0], "back").unwrap();
    assert_has(&lake.rows(EXPIRE).await, "Removes 0 snapshots, and deletes 1 file");
    assert!(!old[0].exists() && lake.rows(EXPIRE).await.is_empty());

    let (lake, old) = converted().await;
    let (committed, reads) = (Arc::new(Notify::new()), Mutex::new(0));
    let signal = committed.clone();
    let session = lake.session().await.with_progress(move |progress| {
        let mut reads = reads.lock().unwrap();
        *reads += usize::from(progress.task == "Reading manifest lists" && progress.elapsed.is_zero());
        if *reads == 2 {
            signal.notify_one();
        }
    });
    let stopped = session.execute_until(&Statement::split(EXPIRE).unwrap()[0], committed.notified()).await;
    assert!(matches!(stopped, Err(Error::Unfinished(_))) && old[0].exists());
    lake.run(EXPIRE).await;
    assert_eq!(lake.table_files("t", ".parquet").len(), 2);
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 1; 2 2");
}

#[tokio::test]
async fn a_stored_list_of_the_first_format_is_finished_but_for_live_and_foreign_files() {
    let (lake, old) = converted().await;
    let live = lake.rows(r#"SELECT min(file_path) FROM "t$files""#).await;
    let (stale, foreign) = (old[0].with_file_name("stale.parquet"), lake.folder().join("foreign.parquet"));
    [&stale, &foreign].iter().for_each(|file| fs::write(file, "rows").unwrap());
    let mark = live.rsplit('/').next().unwrap().split('-').next().unwrap();
    let list = json!({"format": 1, "files": [stale, foreign, live]}).to_string();
    fs::write(lake.metadata(&format!("expiry-{mark}-0.json")), list).unwrap();
    lake.run("ALTER TABLE t EXPIRE SNAPSHOTS ALLOW (deletes_files)").await;
    assert_eq!((stale.exists(), foreign.exists()), (false, true));
    assert_eq!(lake.rows("SELECT * FROM t").await, "1 1; 2 2");
}

#[tokio::test]
async fn an_unreadable_manifest_of_a_kept_snapshot_stops_all_deletion() {
    let (lake, _) = converted().await;
    let manifest = lake.rows(r#"SELECT min(path) FROM "t$manifests""#).await;
    fs::write(manifest.trim_start_matches("file://"), "torn").unwrap();
    let files = lake.table_files("t", "");
    assert_has(&lake.error(EXPIRE).await, "not known which files");
    assert_eq!(lake.table_files("t", ""), files);
}

#[tokio::test]
async fn only_our_own_orphans_are_swept_and_no_running_statement_commits_them() {
    let lake = Lake::new();
    let session = table(lake.folder(), 40).await;
    let live = parquet_files(lake.folder());
    let foreign = live.first().unwrap().with_file_name("00000-0-of-spark.parquet");
    fs::copy(live.first().unwrap(), &foreign).unwrap();
    stop_halfway(&session, CONVERT).await;
    assert_eq!(lake.rows("ALTER TABLE t EXPIRE SNAPSHOTS ALLOW (deletes_files)").await, "", "they are young");

    let insert = session.context().sql("INSERT INTO t VALUES (41, '41')").await.unwrap();
    let insert = insert.create_physical_plan().await.unwrap();
    lake.run(EXPIRE).await;
    assert_eq!(parquet_files(lake.folder()), live.into_iter().chain([foreign]).collect());
    let error = datafusion::physical_plan::collect(insert, session.context().task_ctx()).await.unwrap_err();
    assert_has(&error.to_string(), "an expiry deleted the table's uncommitted files");
}

#[tokio::test]
async fn a_rewrite_whose_files_are_swept_writes_them_again() {
    let lake = Lake::new();
    let rival = table(lake.folder(), 40).await;
    let is_due = Mutex::new(true);
    let session = lake.session().await.with_progress(move |progress| {
        if progress.task == "Rewriting data files"
            && progress.done == 40
            && std::mem::take(&mut *is_due.lock().unwrap())
        {
            let sweep = || tokio::runtime::Runtime::new().unwrap().block_on(rows(&rival, EXPIRE));
            assert_has(&std::thread::scope(|scope| scope.spawn(sweep).join().unwrap()).concat(), "applied");
        }
    });
    rows(&session, CONVERT).await;
    assert_eq!(lake.rows("SELECT sum(qty) FROM t").await, "820");
}

#[tokio::test]
async fn a_copy_deletes_nothing_of_the_original() {
    let (original, _) = converted().await;
    let files = files_under(original.folder(), "");
    let copy = Lake::new();
    crate::support::copy_folder(original.folder(), copy.folder());
    assert_has(&copy.error(EXPIRE).await, "--rebase");
    let stored = format!("file://{}", original.folder().display());
    let rebased = copy.clone().with_rebase(&stored, copy.folder());
    rebased.run(EXPIRE).await;
    assert_eq!(copy.table_files("t", ".parquet").len(), 2);
    assert_eq!(files_under(original.folder(), ""), files);
}

/// The saved plan of these statements.
async fn saved(lake: &Lake, sql: &str) -> Vec<SqlFile> {
    let file = lake.folder().join("plan.sql");
    let run = lake.shell().args(["-c", sql, "--save-plan"]).arg(&file).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    SqlFile::read(file).unwrap()
}

async fn apply(lake: &Lake, plan: &[SqlFile]) -> Result<(), Error> {
    let session = lake.shared_session().await;
    session.apply(&session.plan(plan).await?).await.map(drop)
}

#[tokio::test]
async fn a_saved_plan_removes_nothing_that_came_after_its_review() {
    let (lake, _) = converted().await;
    let plan = saved(&lake, "ALTER TABLE t EXPIRE SNAPSHOTS OLDER THAN now() ALLOW (deletes_files)").await;
    lake.run("INSERT INTO t VALUES (3, 3); INSERT INTO t VALUES (4, 4)").await;
    apply(&lake, &plan).await.unwrap();
    assert_eq!(lake.rows(r#"SELECT count(*) FROM "t$snapshots""#).await, "2");

    add_ref(&lake, "audit", "branch", 0);
    let plan = saved(&lake, "ALTER TABLE t DROP BRANCH audit").await;
    add_ref(&lake, "audit", "branch", 1);
    assert_has(&apply(&lake, &plan).await.unwrap_err().to_string(), "It has moved");
    add_ref(&lake, "audit", "branch", 0);
    for _ in 0..2 {
        apply(&lake, &plan).await.unwrap();
    }
}

#[tokio::test]
async fn a_saved_expiry_takes_what_earlier_statements_replace_and_is_finished_by_a_second_apply() {
    for expiry in ["OLDER THAN now()", "HOLDING COLUMN qty"] {
        let lake = Lake::new();
        table(lake.folder(), 1).await;
        let old = lake.table_files("t", ".parquet").remove(0);
        let expire = format!("ALTER TABLE t EXPIRE SNAPSHOTS {expiry} ALLOW (deletes_files)");
        let plan = saved(&lake, &format!("ALTER TABLE t DROP COLUMN qty PURGE; {expire}")).await;

        // The file becomes a folder once it has been read, so that its deletion fails.
        let (blocked, bytes) = (old.clone(), fs::read(&old).unwrap());
        let session = lake.session().await.with_progress(move |progress| {
            if progress.task == "Deleting files" && fs::remove_file(&blocked).is_ok() {
                fs::create_dir(&blocked).unwrap();
            }
        });
        let failed = session.apply(&session.plan(&plan).await.unwrap()).await;
        assert!(matches!(failed, Err(Error::Unfinished(_))), "{expiry}");
        fs::remove_dir(&old).unwrap();
        fs::write(&old, bytes).unwrap();
        apply(&lake, &plan).await.unwrap();
        assert!(!old.exists(), "{expiry}");
    }
}

#[test]
#[ignore = "needs Spark"]
fn random_tables_lose_the_snapshots_that_javas_expiry_takes_and_no_other_file() {
    let totals = run_histories("expiry.py", 0..30);
    assert!(totals["seeds"].as_u64() < Some(10) || totals["references removed"].as_u64() > Some(0));
}
