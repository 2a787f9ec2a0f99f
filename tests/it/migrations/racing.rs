//! Several runners and authors at once, and a runner that is killed.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;

use super::{Repo, session_in};

const FILES: usize = 40;

/// Each file renames the column that the one before named, so none can run twice or out of turn.
fn chain() -> Repo {
    let repo = Repo::new();
    repo.add("0001.sql", "CREATE TABLE t (c1 INT)", "DROP TABLE t");
    for new in 2..=FILES {
        let rename = |from, to| format!("ALTER TABLE t RENAME COLUMN c{from} TO c{to}");
        repo.add(&format!("{new:04}.sql"), &rename(new - 1, new), &rename(new, new - 1));
    }
    repo
}

/// Runs each statement in its own session and task.
async fn together(repo: &Arc<Repo>, statements: Vec<String>) -> Vec<datafusion_evolve::Result<Vec<String>>> {
    let tasks = statements.into_iter().map(|sql| {
        let repo = Arc::clone(repo);
        tokio::spawn(async move { repo.run_in(&session_in(&repo.root, "default"), &sql, &["op"]).await })
    });
    try_join_all(tasks).await.unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn runners_that_start_together_apply_each_file_once_and_all_end_well() {
    let repo = Arc::new(chain());
    for (sql, status) in
        [("MIGRATE UP FROM 'm/'", "applied"), ("MIGRATE DOWN FROM 'm/' TO '0000' ALLOW (drop_table)", "pending")]
    {
        let results = together(&repo, vec![sql.into(); 3]).await;
        let ops: Vec<_> = results.into_iter().flat_map(Result::unwrap).collect();
        let count = |op| ops.iter().filter(|found| *found == op).count();
        // Dropping is no commit in a filesystem catalog, so several runners may each have a part in it.
        assert_eq!(count("rename_column"), FILES - 1, "{sql}");
        assert_eq!(count("create_table"), usize::from(status == "applied"));
        assert_eq!(repo.statuses().await, [status; FILES]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn no_two_authors_get_one_version() {
    for description in ["same", "by {}"] {
        let repo = Arc::new(Repo::new());
        let write = |author: usize| {
            let description = description.replace("{}", &author.to_string());
            format!(
                "EXPLAIN MIGRATION CREATE TABLE t{author} (a INT) INTO 'm/' VERSION '0001' DESCRIPTION '{description}'"
            )
        };
        let winners = together(&repo, (0..3).map(write).collect()).await.into_iter().flatten().count();
        assert_eq!(repo.names().len(), winners);
        assert!(winners == 1 || (winners == 0 && description != "same"));
    }
}

#[tokio::test]
async fn a_killed_run_resumes_where_it_stopped() {
    let repo = chain();
    let mut shell = Command::new(env!("CARGO_BIN_EXE_datafusion-evolve"));
    shell.current_dir(repo.root.path()).args(["-w", "warehouse", "-c", "MIGRATE UP FROM 'migrations'"]);
    let mut runner = shell.stdout(Stdio::null()).spawn().unwrap();
    let third_commit = repo.root.path().join("warehouse/default/t/metadata/v3.metadata.json");
    while !third_commit.exists() && runner.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(200));
    }
    runner.kill().unwrap();
    runner.wait().unwrap();
    let applied = repo.statuses().await.iter().filter(|status| *status == "applied").count();
    assert!(applied >= 3);
    assert_eq!(repo.run("MIGRATE UP FROM 'm/'").await.len(), FILES - applied);
    assert_eq!(repo.run(&format!("SELECT count(c{FILES}) FROM t")).await, ["0"]);
}
