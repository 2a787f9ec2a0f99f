//! What a rewrite stores in a table must open whole in every later release. Never regenerate the sample.

use datafusion_evolve::{Catalog, Session, SqlFile};
use tempfile::TempDir;

use crate::support::{copy_folder, project, rows, session_on};

async fn copy_of(sample: &str) -> (TempDir, Session) {
    let folder = TempDir::new().unwrap();
    copy_folder(&project("tests/golden").join(sample), folder.path());
    let copy = folder.path().to_str().unwrap();
    let catalog = Catalog::builder("iceberg").property("warehouse", copy).rebase("file:///golden", copy);
    let session = session_on(catalog.open().await.unwrap());
    (folder, session)
}

#[tokio::test]
async fn a_stored_table_catches_up_by_the_expressions_that_it_remembers() {
    let (_folder, session) = copy_of("converted").await;

    let all = "SELECT * FROM orders ORDER BY id";
    assert_eq!(rows(&session, all).await, ["1 7 9.99", "2 NULL NULL"]);
    rows(&session, "ALTER TABLE orders CATCH UP").await;
    assert_eq!(rows(&session, all).await, ["1 7 9.99", "2 12 0.50"]);
    rows(&session, "ALTER TABLE orders DROP COLUMN qty, RESTORE COLUMN qty, RESTORE COLUMN cents").await;
    assert_eq!(rows(&session, "SELECT qty, cents FROM orders ORDER BY id").await, ["07 999", "012 50"]);
}

#[tokio::test]
async fn a_saved_conversion_of_the_first_release_applies_once() {
    let (_folder, session) = copy_of("converted").await;
    let plan = SqlFile::read(project("tests/golden/plans/conversion.sql")).unwrap();
    for notices in [vec![], vec!["Done by an earlier run: default.orders."]] {
        let applied = session.apply(&session.plan(&plan).await.unwrap()).await.unwrap();
        assert_eq!(applied.notices(), notices);
        assert_eq!(rows(&session, "SELECT qty, note FROM orders ORDER BY id").await, ["3.50 none", "6.00 none"]);
    }
}

/// Its row 2 is late, and has been compacted. The lineage has a record of each kind.
#[tokio::test]
async fn a_stored_lineage_catches_up_from_the_history_and_undoes() {
    let (_folder, session) = copy_of("lineage").await;
    rows(&session, "ALTER TABLE orders CATCH UP").await;
    assert_eq!(rows(&session, "SELECT id, price FROM orders ORDER BY id").await, ["1 19.99", "2 0.50"]);
    rows(&session, "ALTER TABLE orders DROP COLUMN price, RESTORE COLUMN price").await;
    assert_eq!(rows(&session, "SELECT id, price FROM orders ORDER BY id").await, ["1 1999", "2 50"]);
    assert!(rows(&session, "ALTER TABLE orders PURGE COLUMN card").await.is_empty());
}

#[tokio::test]
async fn a_stored_stand_in_marks_its_plan_as_done() {
    let (_folder, session) = copy_of("stand-in").await;
    let plan = SqlFile::read(project("tests/golden/plans/conversion.sql")).unwrap();
    assert_eq!(session.plan(&plan).await.unwrap().notices(), ["Done by an earlier run: default.orders."]);
}
