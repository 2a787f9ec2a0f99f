//! The stored formats of a plan and of an undo. The samples are never regenerated: users have files like them.

use std::fs;

use datafusion_evolve::Session;
use serde_json::{Value, json};

use super::{apply, plan, steps};
use crate::lake::Lake;
use crate::support::{project, rows, session_on};

fn sample(name: &str) -> String {
    fs::read_to_string(project("tests/golden/plans").join(name)).unwrap()
}

/// The tables of `tables.sql`, with the UUIDs that the samples' versions rest on.
async fn tables(lake: &Lake) -> Session {
    let session = session_on(lake.open().await.unwrap());
    rows(&session, &sample("tables.sql")).await;
    for (index, table) in ["orders", "clients", "scratch"].iter().enumerate() {
        let file = fs::read_dir(format!("{}/shop/{table}/metadata", lake.warehouse()))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        let mut metadata: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        metadata["table-uuid"] = json!(format!("00000000-0000-4000-8000-{index:012}"));
        fs::write(file, metadata.to_string()).unwrap();
    }
    rows(&session, "INSERT INTO shop.orders VALUES (1, 9.5, 'gift', '2024-01-02')").await;
    session
}

#[tokio::test]
async fn the_samples_still_apply_however_they_were_saved() {
    let editors: [fn(String) -> String; 2] = [|sql| sql, |sql| format!("\u{feff}{}\r\n", sql.replace('\n', "\r\n"))];
    for save in editors {
        let lake = Lake::sqlite();
        let session = tables(&lake).await;
        let before = [session.dump("shop.orders").await.unwrap(), session.dump("shop.clients").await.unwrap()];
        assert_eq!(steps(&apply(&session, &save(sample("plan.sql"))).await).len(), 9);
        assert_eq!(steps(&apply(&session, &save(sample("plan.sql"))).await), [""; 0]);
        assert_eq!(steps(&plan(&session, &sample("schema.sql")).await), [""; 0]);

        apply(&session, &save(sample("undo.sql"))).await;
        let after = [session.dump("shop.orders").await.unwrap(), session.dump("shop.clients").await.unwrap()];
        assert_eq!(after, before.map(|table| table.replace("id INT NOT NULL", "id BIGINT NOT NULL")));
        assert_eq!(rows(&session, "SELECT note FROM shop.orders").await, ["gift"]);
    }
}

#[tokio::test]
async fn they_are_what_is_saved_today() {
    let lake = Lake::sqlite();
    let session = tables(&lake).await;
    assert_eq!(plan(&session, &sample("schema.sql")).await.to_sql().unwrap(), sample("plan.sql"));
    // The mark of a creation differs with the catalog's folder.
    let undo = plan(&session, &sample("plan.sql")).await.undo_sql().unwrap();
    let (before, after) = undo.split_once(" EXPECT CREATION '").unwrap();
    assert_eq!([before, after.split_once('\'').unwrap().1].concat(), sample("undo.sql"));
}

#[tokio::test]
async fn a_stored_undo_drops_the_table_that_bears_its_mark() {
    let lake = Lake::sqlite();
    let session = tables(&lake).await;
    rows(&session, "CREATE TABLE shop.made (id INT) TBLPROPERTIES ('evolve.creation' = '362150e4523da928')").await;
    assert_eq!(super::steps(&apply(&session, &sample("undo-creation.sql")).await), ["drop_table"]);
    assert!(session.definition("shop.made").await.is_err());
}
