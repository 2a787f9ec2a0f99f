//! Saved plans, their undo and their report, and applying them all or nothing.

mod endings;
mod flags;
mod golden;
mod killed;
mod laws;
mod plans;
mod renames;
mod report;
mod rest;
mod using;
mod views;
#[cfg(unix)]
mod workflow;

use datafusion_evolve::{Changeset, Result, Session, SqlFile};

use crate::lake::Lake;
use crate::support::rows;

/// Runs each of these functions on every kind of catalog that is listed.
macro_rules! on_catalogs {
    ([$($lake:ident $(: $what:literal)?),+], $tests:tt) => {
        $(mod $lake { $crate::applying::on_catalogs!(@lake $lake [$($what)?] $tests); })+
    };
    (@lake $lake:ident $needs:tt [$($test:ident),+]) => {
        $($crate::applying::on_catalogs!(@test $lake $needs $test);)+
    };
    (@test $lake:ident [$($what:literal)?] $test:ident) => {
        #[tokio::test]
        $(#[ignore = $what])?
        async fn $test() {
            super::$test($crate::lake::Lake::$lake()).await
        }
    };
}
use on_catalogs;

/// A session in a new namespace, in which `sql` has run.
async fn session_with(lake: &Lake, sql: &str) -> Session {
    let session = lake.session().await;
    rows(&session, &format!("CREATE SCHEMA {}; {sql}", lake.namespace)).await;
    session
}

fn file(sql: &str) -> [SqlFile; 1] {
    [SqlFile::new("file.sql", sql).unwrap()]
}

async fn plan(session: &Session, sql: &str) -> Changeset {
    session.plan(&file(sql)).await.unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

async fn try_apply(session: &Session, sql: &str) -> Result<Changeset> {
    session.apply(&session.rehearse(&file(sql)).await?).await
}

async fn apply(session: &Session, sql: &str) -> Changeset {
    try_apply(session, sql).await.unwrap_or_else(|error| panic!("{sql}\n{error}"))
}

/// Every step of a run, as `op name`.
fn steps(run: &Changeset) -> Vec<String> {
    let all = run.plans().iter().flat_map(|plan| &plan.steps);
    all.map(|row| format!("{} {}", row.step.op(), row.name.as_deref().unwrap_or_default()).trim_end().to_owned())
        .collect()
}

async fn dump(session: &Session, lake: &Lake) -> String {
    session.dump_with(&lake.namespace, true).await.unwrap().0
}
