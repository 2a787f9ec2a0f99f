//! What a rewrite stores in a table must open whole in every later release. Never regenerate the sample.

use datafusion_evolve::Catalog;
use tempfile::TempDir;

use crate::support::{copy_folder, project, rows, session_on};

#[tokio::test]
async fn a_stored_table_catches_up_by_the_expressions_that_it_remembers() {
    let folder = TempDir::new().unwrap();
    copy_folder(&project("tests/golden/converted"), folder.path());
    let copy = folder.path().to_str().unwrap();
    let catalog = Catalog::builder("iceberg").property("warehouse", copy).rebase("file:///golden", copy);
    let session = session_on(catalog.open().await.unwrap());

    let all = "SELECT * FROM orders ORDER BY id";
    assert_eq!(rows(&session, all).await, ["1 7 9.99", "2 NULL NULL"]);
    rows(&session, "ALTER TABLE orders CATCH UP").await;
    assert_eq!(rows(&session, all).await, ["1 7 9.99", "2 12 0.50"]);
    assert_ne!(session.definition("orders").await.unwrap().properties["evolve.rewrites"], "1");
    rows(&session, "ALTER TABLE orders DROP COLUMN qty, RESTORE COLUMN qty, RESTORE COLUMN cents").await;
    assert_eq!(rows(&session, "SELECT qty, cents FROM orders ORDER BY id").await, ["07 999", "012 50"]);
}
