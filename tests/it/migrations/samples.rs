//! The worked examples in sql/, which are also the golden samples of the stored formats.

use std::fs;

use super::Repo;
use crate::shell::{Home, Run};
use crate::support::{copy_folder, project};

const GOLDEN: &str = "0003_track_unit_prices.sql";

fn with_samples() -> Repo {
    let repo = Repo::new();
    copy_folder(&project("sql/migrations"), &repo.path(""));
    repo
}

/// The shell's exit status, in the repository's folder.
fn shell(repo: &Repo, arguments: &[&str]) -> i32 {
    Run::of(Home::new().command(arguments).args(["-w", "warehouse"]).current_dir(repo.root.path()), "").code
}

#[tokio::test]
async fn a_generated_file_is_the_golden_one() {
    let repo = with_samples();
    let golden = repo.read(GOLDEN);
    fs::remove_file(repo.path(GOLDEN)).unwrap();
    repo.run(
        "MIGRATE UP FROM 'm/' TO '0002';
         EXPLAIN MIGRATION ALTER TABLE orders
         EVOLVE TO (id BIGINT NOT NULL, customer_id BIGINT, unit_price DECIMAL(9, 2) RENAMED FROM price, placed_at TIMESTAMP)
         PARTITIONED BY (day(placed_at)) ALLOW (drop_column(note))
         INTO 'm/' VERSION '0003' DESCRIPTION 'track unit prices'",
    )
    .await;
    assert_eq!(repo.read(GOLDEN), golden);
}

/// Tables hold these values, so a change here makes every applied file `changed`.
#[tokio::test]
async fn the_properties_are_the_golden_ones() {
    let repo = with_samples();
    let own = async || {
        let properties = repo.session.definition("orders").await.unwrap().properties.into_iter();
        properties
            .filter(|(key, _)| key.starts_with("evolve."))
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
    };
    let golden = [
        "evolve.migration.0002=72c1a2f1d678b83f5c919a960ef45374",
        "evolve.migration.0003=7f97edaa7baa09861db1b44db30ac9fb",
        "evolve.restore.0003=RESTORE COLUMN note FIELD ID 4",
    ];
    repo.run("MIGRATE UP FROM 'm/'").await;
    assert_eq!(own().await, golden);
    repo.run("MIGRATE DOWN FROM 'm/' TO '0002' ALLOW (drop_column)").await;
    assert_eq!(own().await, golden[..1]);
}

#[tokio::test]
async fn the_folder_leads_to_the_schema_file_and_check_sees_any_drift() {
    let (repo, schema) = (with_samples(), project("sql/schema.sql"));
    let (apply, migrate) = (["-f", schema.to_str().unwrap()], ["-c", "MIGRATE UP FROM 'migrations'"]);
    let check = |[flag, value]: [&str; 2]| shell(&repo, &["--check", flag, value]);
    assert_eq!([check(apply), check(migrate)], [3, 3]);
    assert_eq!(shell(&repo, &migrate), 0);
    assert_eq!([check(apply), check(migrate)], [0, 0]);

    repo.run("ALTER TABLE orders WRITE UNORDERED").await;
    assert_eq!([check(apply), shell(&repo, &apply), check(apply)], [3, 0, 0]);
    repo.write(GOLDEN, repo.read(GOLDEN).replace("day(", "month("));
    assert_eq!(check(migrate), 1);
}

#[tokio::test]
async fn the_schema_file_makes_its_tables_and_takes_up_older_ones() {
    let schema = fs::read_to_string(project("sql/schema.sql")).unwrap();
    let (fresh, older) = (Repo::new(), with_samples());
    older.run("MIGRATE UP FROM 'm/' TO '0002'").await;
    for table in ["customers", "orders"] {
        let sql = format!("{schema}; SHOW CREATE TABLE {table}");
        assert_eq!(fresh.run(&sql).await, older.run(&sql).await);
    }
}
