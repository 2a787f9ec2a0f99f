//! Executors and schedulers that are killed or absent, Ctrl-C, and set-ups that would lead executors to other files.

use std::future::pending;
use std::process::Command;
use std::sync::Arc;

use datafusion_evolve::{Catalog, Result, Session, Statement};
use tokio::sync::Notify;

use super::{CONVERT, Cluster, Process, assert_converted, table};
use crate::lake::Lake;
use crate::rewriting::parquet_files;
use crate::shell::{Home, Run};
use crate::support::{assert_has, copy_folder, rows, session_on, try_rows};

const FILES: u32 = 60;
/// So long for each file that the work is still going on when a test steps in.
const SLOWLY: &str =
    "ALTER TABLE t ALTER COLUMN qty TYPE INT USING CAST(qty AS INT) + length(md5(repeat(qty, 300000))) - 32";

/// Converts the table, and calls `step_in` when a tenth of its files are written.
async fn convert(session: Session, step_in: impl FnOnce()) -> Result<()> {
    let begun = Arc::new(Notify::new());
    let signal = begun.clone();
    let session = session.with_progress(move |progress| {
        if progress.task == "Rewriting data files" && progress.done == u64::from(FILES) / 10 {
            signal.notify_one();
        }
    });
    let meanwhile = async {
        begun.notified().await;
        step_in();
        pending().await
    };
    session.execute_until(&Statement::split(SLOWLY).unwrap()[0], meanwhile).await.map(drop)
}

/// The data files that no commit names.
async fn finished_files(lake: &Lake) -> Vec<String> {
    let live = rows(&lake.session().await, r#"SELECT file_path FROM "t$files""#).await.concat();
    let all = lake.files().list(&format!("{}/{}/t/data", lake.warehouse(), lake.namespace)).await.unwrap();
    all.into_iter().filter(|file| file.ends_with(".parquet") && !live.contains(file)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_executor_that_is_killed_midway_costs_no_row() {
    let (lake, mut cluster) = (Lake::disk(), Cluster::start(2, &Default::default()));
    let alone = table(&lake, FILES).await;
    convert(cluster.session(&lake).await, || drop(cluster.executors.pop())).await.unwrap();
    assert_eq!(cluster.executors.len(), 1);
    assert_converted(&alone, FILES).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_its_scheduler_a_statement_fails_and_a_rerun_keeps_the_finished_files() {
    let (lake, cluster) = (Lake::disk(), Cluster::start(2, &Default::default()));
    let alone = table(&lake, FILES).await;
    let error = convert(cluster.session(&lake).await, || cluster.scheduler.signal("KILL")).await.unwrap_err();
    assert_has(&error.to_string(), &format!("the scheduler at {}: it does not answer", cluster.address));
    cluster.stop();
    assert_eq!(rows(&alone, "SELECT qty FROM t WHERE id = 7").await, ["07"]);

    let (finished, again) = (finished_files(&lake).await, Cluster::start(1, &Default::default()));
    rows(&again.session(&lake).await, SLOWLY).await;
    assert_converted(&alone, FILES).await;
    let live = rows(&alone, r#"SELECT file_path FROM "t$files""#).await.concat();
    assert!(finished.iter().filter(|file| live.contains(*file)).count() >= FILES as usize / 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn ctrl_c_leaves_the_table_and_takes_the_tasks_off_the_cluster() {
    let (lake, cluster) = (Lake::disk(), Cluster::start(1, &Default::default()));
    let alone = table(&lake, FILES).await;
    let mut shell = Process(lake.shell().args(["--cluster", &cluster.address, "-c", SLOWLY]).spawn().unwrap());
    let data = format!("{}/{}/t/data", lake.warehouse(), lake.namespace);
    let new_files = || parquet_files(data.as_ref()).len() - FILES as usize;
    while new_files() == 0 {
        assert!(shell.0.try_wait().unwrap().is_none());
    }
    // Held, so that it cannot finish the work while the signal is on its way.
    cluster.executors[0].signal("STOP");
    shell.signal("INT");
    assert_eq!(shell.0.wait().unwrap().code(), Some(130));
    let at_the_stop = new_files();
    cluster.executors[0].signal("CONT");
    assert_eq!(rows(&alone, "SELECT qty FROM t WHERE id = 7").await, ["07"]);

    // Tasks that were left would have their turn among this statement's.
    rows(&cluster.session(&lake).await, &format!("EXPLAIN MIGRATION {SLOWLY}")).await;
    assert!(new_files() <= at_the_stop + 6, "{} files after {at_the_stop}", new_files());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scheduler_without_executors_says_so_and_changes_to_metadata_need_none() {
    let (lake, cluster) = (Lake::disk(), Cluster::start(0, &Default::default()));
    table(&lake, 1).await;
    let session = cluster.session(&lake).await;
    rows(&session, "ALTER TABLE t ADD COLUMN note STRING, ALTER COLUMN id SET NOT NULL").await;
    assert_has(
        &try_rows(&session, CONVERT).await.unwrap_err().to_string(),
        "none has worked for it in the last 15 seconds",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rebased_copy_is_refused_as_executors_would_work_on_the_original() {
    let (lake, cluster) = (Lake::disk(), Cluster::start(1, &Default::default()));
    table(&lake, 1).await;
    let copy = lake.folder().join("copy").display().to_string();
    copy_folder(lake.warehouse().as_ref(), copy.as_ref());
    let catalog = Catalog::builder("iceberg").property("warehouse", &copy).rebase(lake.warehouse(), &copy);
    let session = session_on(catalog.open().await.unwrap()).with_cluster(&cluster.address).unwrap();
    session.use_namespace("iceberg", &lake.namespace);
    assert_has(&try_rows(&session, CONVERT).await.unwrap_err().to_string(), "is rebased");
    assert_eq!(finished_files(&lake).await, [""; 0]);
}

#[test]
fn bad_flags_name_the_fix_and_no_secret() {
    let home = Home::new();
    let run = |arguments: &[&str]| {
        let mut command: Command = home.program(env!("CARGO_BIN_EXE_datafusion-evolve-cluster"));
        Run::of(command.args(arguments), "")
    };
    let refusals = [
        run(&["executor", "--scheduler", "df://me:hunter2@127.0.0.1:1"]).ends(2, "df://HOST:PORT"),
        run(&["executor", "-P", "hunter2"]).ends(2, "KEY=VALUE"),
        home.run(&["--cluster", "http://me:hunter2@127.0.0.1:1", "-c", "SELECT 1"]).ends(1, "df://HOST:PORT"),
    ];
    assert!(refusals.iter().all(|run| !run.err.contains("hunter2")));
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    run(&["scheduler", "--port", &taken.local_addr().unwrap().port().to_string()]).ends(1, "Give another --port");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_still_works_after_many_statements_have_failed_on_it() {
    let (lake, cluster) = (Lake::disk(), Cluster::start(1, &Default::default()));
    let (alone, session) = (table(&lake, 20).await, cluster.session(&lake).await);
    for _ in 0..12 {
        // The first file fails it, and the tasks of the others are cancelled.
        let error = try_rows(&session, &format!("{CONVERT} || 'x'")).await.unwrap_err();
        assert_has(&error.to_string(), "The USING fails for qty = ");
    }
    rows(&session, CONVERT).await;
    assert_converted(&alone, 20).await;
}
