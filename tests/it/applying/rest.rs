//! REST servers that lack transactions, lose replies or refuse a table.

use serde_json::Value;

use super::{apply, plan, session_with, steps, try_apply};
use crate::catalogs::fake::catalog::{Catalog, error};
use crate::catalogs::fake::{Request, reply};
use crate::catalogs::server::HANG_UP;
use crate::lake::Lake;
use crate::support::assert_has;

const TABLES: &str = "CREATE TABLE a (x INT); CREATE TABLE b (x INT); CREATE TABLE c (x INT)";
const SCHEMA: &str = "CREATE OR EVOLVE TABLE a (x INT, y INT); CREATE OR EVOLVE TABLE b (x INT, y INT);
    CREATE OR EVOLVE TABLE c (x INT, y INT);";

fn is_transaction(request: &Request) -> bool {
    request.uri().path().ends_with("/transactions/commit")
}

fn changes(transaction: &Request) -> Vec<Value> {
    serde_json::from_value(serde_json::from_slice::<Value>(transaction.body()).unwrap()["table-changes"].take())
        .unwrap()
}

/// Commits the first `count` tables of a transaction.
fn commit(catalog: &mut Catalog, transaction: &Request, count: usize) {
    for change in changes(transaction).iter().take(count) {
        let (namespace, name) = (&change["identifier"]["namespace"][0], &change["identifier"]["name"]);
        let route = format!("namespaces/{}/tables/{}", namespace.as_str().unwrap(), name.as_str().unwrap());
        let request = http::Request::post(transaction.uri().path().replace("transactions/commit", &route));
        assert!(catalog.answer(&request.body(change.to_string().into()).unwrap()).status().is_success());
    }
}

#[tokio::test]
async fn without_transactions_a_rerun_finishes_and_keeps_the_whole_undo() {
    let (lake, server) = Lake::rest_server();
    let session = session_with(&lake, TABLES).await;
    let (planned, undo) = (plan(&session, SCHEMA).await, lake.folder().join("undo.sql"));
    let saved = planned.to_sql().unwrap();
    planned.save_undo(&undo).unwrap();
    let mut is_first = true;
    server.intercept(move |_, request| match request.method().as_str() {
        _ if is_transaction(request) => Some(error(404, "no such route")),
        "POST" if request.uri().path().ends_with("/b") && std::mem::take(&mut is_first) => Some(error(403, "not now")),
        _ => None,
    });
    let failure = try_apply(&session, &saved).await.unwrap_err().to_string();
    assert_has(&failure, &format!("Committed are: {}.a. Apply the same file again", lake.namespace));

    let rest = plan(&session, &saved).await;
    rest.save_undo(&undo).unwrap();
    assert_has(&session.apply(&rest).await.unwrap().notices()[1], "2 commits, table by table");
    assert_eq!(steps(&plan(&session, SCHEMA).await), [""; 0]);
    assert_eq!(steps(&apply(&session, &std::fs::read_to_string(undo).unwrap()).await), ["delete_column y"; 3]);
}

#[tokio::test]
async fn a_transaction_whose_reply_is_lost_is_read_back() {
    for (landed, is_known) in [(3, true), (1, false)] {
        let (lake, server) = Lake::rest_server();
        let session = session_with(&lake, TABLES).await;
        server.once("POST", move |catalog, request| {
            commit(catalog, request, landed);
            reply(HANG_UP, "")
        });
        match try_apply(&session, SCHEMA).await {
            Ok(applied) => assert!(is_known && applied.notices().is_empty()),
            Err(error) => assert!(!is_known && matches!(error, datafusion_evolve::Error::UnknownOutcome(_)), "{error}"),
        }
        assert_eq!(server.requests().iter().filter(|request| is_transaction(request)).count(), 1);
    }
}

#[tokio::test]
async fn a_server_that_creates_no_table_in_a_transaction_still_changes_the_others_in_one() {
    let (lake, server) = Lake::rest_server();
    let session = session_with(&lake, TABLES).await;
    server.intercept(|catalog, request| {
        let creates = |change: &Value| change["requirements"][0]["type"] == "assert-create";
        is_transaction(request).then(|| match changes(request).iter().any(creates) {
            true => error(400, "staged creates are not supported"),
            false => {
                commit(catalog, request, usize::MAX);
                reply(204, "")
            }
        })
    });
    let schema = format!("{SCHEMA} CREATE OR EVOLVE TABLE d (x INT)");
    assert_has(&apply(&session, &schema).await.notices()[0], "2 commits, table by table");
    assert_eq!(steps(&plan(&session, &schema).await), [""; 0]);
}

#[tokio::test]
async fn views_are_asked_for_once_and_only_for_a_step_that_could_break_one() {
    let (lake, server) = Lake::rest_server();
    server.with(|catalog| catalog.config["defaults"]["view-endpoints-supported"] = "true".into());
    server.intercept(|_, request| request.uri().path().ends_with("/views").then(|| error(403, "not for you")));
    let session = session_with(&lake, TABLES).await;
    let listings = || server.requests().iter().filter(|request| request.uri().path().ends_with("/views")).count();
    listings();
    plan(&session, SCHEMA).await;
    assert_eq!(listings(), 0);
    let renames = "ALTER TABLE a RENAME COLUMN x TO y; ALTER TABLE b RENAME COLUMN x TO y";
    assert_has(&plan(&session, renames).await.to_markdown(), "views could not be listed");
    assert_eq!(listings(), 1);
    session.rehearse(&super::file(renames)).await.unwrap();
    assert_eq!(listings(), 0);
}
