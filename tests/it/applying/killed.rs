//! An apply that is killed at any moment has changed all tables or none, or else a second run finishes it.

use std::path::Path;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::{apply, dump, on_catalogs, plan, session_with};
use crate::lake::Lake;

const TABLES: usize = 12;
const ROUNDS: u32 = 6;

on_catalogs!([disk, sqlite, postgres: "needs PostgreSQL", java_rest: "needs Iceberg Java's REST handlers"], [killed]);

fn files_in(folder: &Path) -> usize {
    std::fs::read_dir(folder).unwrap().count()
}

async fn killed(lake: Lake) {
    let location = |table| format!("{}/{}/t{table}", lake.warehouse(), lake.namespace);
    let create = |table| format!("CREATE TABLE t{table} (a INT) LOCATION '{}';", location(table));
    let session = session_with(&lake, &(0..TABLES).map(create).join("")).await;
    let watched = Path::new(&location(0)).join("metadata");
    let has_transactions = lake.properties.contains_key("uri");
    for round in 0..ROUNDS {
        let column = format!("round{round}");
        let changes = (0..TABLES).map(|table| format!("ALTER TABLE t{table} ADD COLUMN {column} INT;")).join("");
        let saved =
            plan(&session, &format!("{changes} CREATE TABLE new{round} ({column} INT)")).await.to_sql().unwrap();
        std::fs::write(lake.folder().join("plan.sql"), &saved).unwrap();

        // The clock starts when the first table's next metadata file appears, so the kill falls into the commit.
        let (files, started) = (files_in(&watched), Instant::now());
        let mut shell = lake.shell().args(["--apply", "plan.sql"]).spawn().unwrap();
        while files_in(&watched) == files {
            assert!(started.elapsed() < Duration::from_secs(120), "the apply wrote nothing");
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(Duration::from_millis(3u64.pow(round) - 1));
        shell.kill().unwrap();
        shell.wait().unwrap();

        // A commit that was on its way may land between two loads.
        let changed = async || dump(&session, &lake).await.matches(&column).count();
        let (_, settled) = (changed().await, changed().await);
        assert!(!has_transactions || [0, TABLES + 1].contains(&settled), "round {round}: {settled} tables changed");
        apply(&session, &saved).await;
        assert_eq!(changed().await, TABLES + 1);
    }
}
