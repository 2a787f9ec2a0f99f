//! What users have stored must open whole in every later release. Never regenerate the sample.

use datafusion_evolve::Catalog;
use tempfile::TempDir;

use crate::support::{copy_folder, project, rows, session_on};

#[tokio::test]
async fn a_stored_table_keeps_its_rows_its_version_and_its_memory_of_drops() {
    let folder = TempDir::new().unwrap();
    copy_folder(&project("tests/golden/warehouse"), folder.path());
    let copy = folder.path().to_str().unwrap();
    let catalog = Catalog::builder("iceberg").property("warehouse", copy).rebase("file:///golden", copy);
    let session = session_on(catalog.open().await.unwrap());

    assert_eq!(rows(&session, "SELECT table_version('orders')").await, ["5a73cbad89ce4c46"]);
    let properties = session.definition("orders").await.unwrap().properties;
    assert_eq!(properties["evolve.schema-order"], "1,2,0");
    rows(&session, "ALTER TABLE orders RESTORE COLUMN note; INSERT INTO orders (id) VALUES (3)").await;
    assert_eq!(
        rows(&session, "SELECT id, region, address.city, note FROM orders ORDER BY id").await,
        ["1 eu Oslo first", "2 us Lima NULL", "3 eu NULL NULL"]
    );
}
