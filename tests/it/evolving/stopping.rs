//! A statement that is stopped says truly whether it committed.

use std::sync::Arc;

use datafusion_evolve::{Error, Session, Statement};
use tempfile::TempDir;
use tokio::sync::Notify;

use crate::support::{rows, session_in, try_rows};

/// Stops `sql` once it has had to wait `turns` times, and says whether it claims to have run.
async fn stopped_after(session: &Session, sql: &str, turns: u32) -> bool {
    let mut left = turns;
    let stop = std::future::poll_fn(|_| match left.checked_sub(1) {
        Some(fewer) => {
            left = fewer;
            std::task::Poll::Pending
        }
        None => std::task::Poll::Ready(()),
    });
    match session.execute_until(&Statement::split(sql).unwrap()[0], stop).await {
        Ok(_) => true,
        Err(Error::Interrupted) => false,
        Err(error) => panic!("{sql}\n{error}"),
    }
}

#[tokio::test]
async fn wherever_a_write_is_stopped_it_tells_what_it_did() {
    for (sql, probe) in [
        ("ALTER TABLE t ALTER COLUMN id SET NOT NULL, ADD COLUMN a INT", "SELECT a FROM t"),
        ("INSERT INTO t VALUES (2)", "SELECT * FROM t WHERE id = 2"),
        ("CREATE TABLE u AS SELECT * FROM t", "SELECT 1 FROM information_schema.tables WHERE table_name = 'u'"),
    ] {
        let folder = TempDir::new().unwrap();
        let session = session_in(folder.path());
        rows(&session, "CREATE TABLE t (id INT); INSERT INTO t VALUES (1)").await;
        for turns in 0.. {
            let claimed = stopped_after(&session, sql, turns).await;
            let found = try_rows(&session, probe).await.map_or(0, |rows| rows.len());
            assert_eq!(found, usize::from(claimed), "{sql}, stopped after {turns} turns");
            if claimed {
                assert!(turns > 0);
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_check_of_the_data_can_be_stopped() {
    let (folder, started) = (TempDir::new().unwrap(), Arc::new(Notify::new()));
    let signal = started.clone();
    let session = session_in(folder.path()).with_progress(move |_| signal.notify_one());
    rows(&session, "CREATE TABLE t (id INT); INSERT INTO t VALUES (1)").await;
    let statement = &Statement::split("ALTER TABLE t ALTER COLUMN id SET NOT NULL").unwrap()[0];
    assert!(matches!(session.execute_until(statement, started.notified()).await, Err(Error::Interrupted)));
    assert!(!session.definition("t").await.unwrap().schema.columns[0].required);
}
