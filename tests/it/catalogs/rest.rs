//! What a commit to a REST catalog sends, and what it makes of each reply.

use datafusion_evolve::Error;
use itertools::Itertools;
use serde_json::{Value, json};

use super::fake::catalog::error;
use super::fake::{Request, header, reply, with_header};
use super::server::{HANG_UP, SILENCE};
use super::{assert_says, columns, failure, run, try_run};
use crate::lake::Lake;

fn posts(requests: Vec<Request>) -> Vec<Request> {
    requests.into_iter().filter(|request| request.method() == "POST").collect()
}

fn body(request: &Request) -> Value {
    serde_json::from_slice(request.body()).unwrap()
}

fn each(list: &Value, key: &str) -> String {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).join(" ")
}

#[tokio::test]
async fn an_evolution_is_one_load_and_one_commit_with_every_assertion() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    server.requests();
    let evolve = "ALTER TABLE t EVOLVE TO (id BIGINT RENAMED FROM a, b STRING) PARTITIONED BY (b) SORTED BY (id) \
                  TBLPROPERTIES ('owner' = 'sales', 'format-version' = '3')";
    run(&session, evolve).await;
    let [load, commit] = &server.requests()[..] else { panic!("more than two requests") };
    assert_eq!((load.method().as_str(), commit.method().as_str(), load.uri()), ("GET", "POST", commit.uri()));
    assert_eq!(
        each(&body(commit)["requirements"], "type"),
        "assert-table-uuid assert-last-assigned-field-id assert-current-schema-id assert-last-assigned-partition-id \
         assert-default-spec-id assert-default-sort-order-id"
    );
    assert_eq!(
        each(&body(commit)["updates"], "action"),
        "upgrade-format-version add-schema set-current-schema add-spec set-default-spec add-sort-order \
         set-default-sort-order set-properties"
    );
    assert_eq!(header(commit, "idempotency-key"), None);
    run(&session, evolve).await;
    assert_eq!(server.methods(), "GET");

    // This plan says nothing about the data, so an append must not make it fail.
    run(&session, "ALTER TABLE t ADD COLUMN c INT").await;
    let [_, commit] = &server.requests()[..] else { panic!("more than two requests") };
    assert!(each(&body(commit)["requirements"], "type").ends_with("assert-default-sort-order-id"));
}

#[tokio::test]
async fn a_catalog_of_1000_tables_opens_and_lists_without_loading_one() {
    let (lake, server) = Lake::rest_server();
    let tables = (0..1000).map(|n| json!({"namespace": ["db"], "name": format!("t{n}")})).collect_vec();
    let tables = json!({"identifiers": tables}).to_string();
    server.intercept(move |_, request| match request.uri().path().rsplit('/').next().unwrap() {
        "tables" => Some(reply(200, tables.clone())),
        "db" => Some(reply(200, "{}")),
        _ => None,
    });
    let session = lake.session().await;
    assert_eq!(server.methods(), "GET");
    assert_eq!(session.context().catalog("iceberg").unwrap().schema("db").unwrap().table_names().len(), 1000);
    assert!(!server.requests().iter().any(|request| request.uri().path().contains("/tables/")));
}

#[tokio::test]
async fn dropping_the_last_column_sends_the_counter_and_going_back_sends_the_stored_id() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    run(&session, "CREATE TABLE u (a INT, b INT); ALTER TABLE u DROP COLUMN b").await;
    let drop = body(&posts(server.requests()).pop().unwrap());
    assert_eq!(drop["updates"][0]["last-column-id"], 2);

    run(&session, "ALTER TABLE t ADD COLUMN b INT; ALTER TABLE t DROP COLUMN b").await;
    let back = body(&posts(server.requests()).pop().unwrap());
    assert_eq!(back["updates"], json!([{"action": "set-current-schema", "schema-id": 0}]));
}

#[tokio::test]
#[ignore = "needs Iceberg Java's REST handlers"]
async fn java_keeps_the_counter_and_goes_back_to_the_first_schema() {
    let lake = Lake::java_rest();
    let session = lake.with_table().await;
    run(&session, "CREATE TABLE u (a INT, b INT); ALTER TABLE u DROP COLUMN b").await;
    run(&session, "ALTER TABLE t ADD COLUMN b INT; ALTER TABLE t DROP COLUMN b").await;
    for (table, current) in [("u", 1), ("t", 0)] {
        let url = format!("{}/v1/namespaces/{}/tables/{table}", lake.properties["uri"], lake.namespace);
        let metadata = &reqwest::get(url).await.unwrap().json::<Value>().await.unwrap()["metadata"];
        assert_eq!((&metadata["last-column-id"], &metadata["current-schema-id"]), (&json!(2), &json!(current)));
    }
}

#[tokio::test]
async fn a_change_that_lands_without_a_proper_reply_succeeds_and_is_not_resent() {
    for status in [200, 500, 502, 503, 504, HANG_UP, SILENCE] {
        let (lake, server) = Lake::rest_server();
        let lake = lake.with("rest.request-timeout", if status == SILENCE { "2" } else { "" });
        let session = lake.with_table().await;
        server.intercept(move |catalog, request| {
            let answer = catalog.answer(request);
            Some(if request.method() == "GET" { answer } else { reply(status, "<html>") })
        });
        server.requests();
        run(&session, "ALTER TABLE t ADD COLUMN b INT").await;
        if status != SILENCE {
            run(&session, "INSERT INTO t VALUES (2, 2); CREATE TABLE u (c INT); DROP TABLE u; CREATE SCHEMA other")
                .await;
            assert_eq!(posts(server.requests()).len(), 4, "{status}");
        }
        assert_eq!(run(&session, "SELECT * FROM t ORDER BY a").await, if status == SILENCE { "1," } else { "1,;2,2" });
    }
}

#[tokio::test]
async fn a_409_after_a_resend_is_recognized_as_the_first_attempt() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    let mut delayed = None;
    server.intercept(move |catalog, request| {
        (request.method() == "POST").then(|| match delayed.replace(request.clone()) {
            None => error(504, "still on its way"),
            Some(first) => {
                assert_eq!(catalog.answer(&first).status(), 200);
                catalog.answer(request)
            }
        })
    });
    server.requests();
    run(&session, "INSERT INTO t VALUES (2)").await;
    assert_eq!(posts(server.requests()).len(), 2);
    assert_eq!(run(&session, "SELECT * FROM t ORDER BY a").await, "1;2");
}

#[tokio::test]
async fn an_outcome_that_cannot_be_read_back_is_unknown_and_nothing_is_deleted() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    let mut down = false;
    server.intercept(move |catalog, request| {
        if request.method() == "POST" && !std::mem::replace(&mut down, true) {
            catalog.answer(request);
        }
        down.then(|| error(503, "down"))
    });
    let unknown = failure(&session, "INSERT INTO t VALUES (2)").await;
    assert!(matches!(unknown, Error::UnknownOutcome(_)), "{unknown:?}");
    assert_says(&unknown, &["unknown", "503"]);
    server.intercept(|_, _| None);
    assert_eq!(run(&session, "SELECT * FROM t ORDER BY a").await, "1;2");
}

/// A rename could take effect twice, if someone renamed the column back in between.
#[tokio::test]
async fn a_rename_is_resent_only_under_an_idempotency_key_or_at_the_servers_request() {
    for (lifetime, status, delay, sent) in [
        (None, 504, None, 1),
        (Some("PT0S"), 504, None, 1),
        (Some("P1DT30M"), 504, None, 2),
        (None, 503, Some("0"), 2),
        (None, 429, None, 2),
    ] {
        let (lake, server) = Lake::rest_server();
        server.with(|catalog| catalog.config["idempotency-key-lifetime"] = json!(lifetime));
        let session = lake.with_table().await;
        let earlier = posts(server.requests()).pop().unwrap();
        server.once("POST", move |_, _| {
            delay.into_iter().fold(error(status, "no"), |reply, delay| with_header(reply, "retry-after", delay))
        });
        let result = try_run(&session, "ALTER TABLE t RENAME COLUMN a TO b").await;
        assert!(matches!((sent, &result), (2, Ok(_)) | (1, Err(Error::UnknownOutcome(_)))), "{status}: {result:?}");
        let posts = posts(server.requests());
        assert_eq!(posts.len(), sent);
        let key = posts.iter().map(|post| header(post, "idempotency-key")).all_equal_value().unwrap();
        assert_eq!(key.map(|key| uuid::Uuid::parse_str(key).unwrap().get_version_num()), lifetime.map(|_| 7));
        assert!(key.is_none() || key != header(&earlier, "idempotency-key"));
    }
}

#[tokio::test]
async fn a_refusal_or_redirect_is_reported_in_the_servers_words_and_changes_nothing() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    for status in [302, 400, 401, 403, 406, 419] {
        server.requests();
        server
            .once("POST", move |_, request| with_header(error(status, "not today"), "location", request.uri().path()));
        assert_says(&failure(&session, "ALTER TABLE t ADD COLUMN b INT").await, &[&status.to_string(), "not today"]);
        assert_eq!(server.methods(), "GET POST GET GET");
    }
    assert_eq!(columns(&session, "t").await, "a");
}

#[tokio::test]
async fn a_commit_finishes_when_its_caller_goes_away() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    let ((arrive, arrived), (leave, left)) = (futures::channel::oneshot::channel(), std::sync::mpsc::channel());
    let ((land, landed), mut arrive) = (std::sync::mpsc::channel(), Some(arrive));
    // The first request is turned away once the caller has left, so only a commit that goes on can land.
    server.intercept(move |catalog, request| match arrive.take_if(|_| request.method() == "POST") {
        Some(arrive) => arrive.send(()).ok().and(left.recv().ok()).map(|()| error(429, "later")),
        None => Some(catalog.answer(request)).inspect(|_| _ = (request.method() == "POST").then(|| land.send(()))),
    });
    tokio::select! {
        _ = arrived => {}
        _ = session.sql("ALTER TABLE t ADD COLUMN b INT") => panic!("the server has not answered"),
    }
    leave.send(()).unwrap();
    landed.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    assert_eq!(columns(&session, "t").await, "a,b");
}

#[tokio::test]
async fn names_stay_text_in_routes() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    let name = "\"a b+/../%2F?é#\"";
    let sql = format!(
        "CREATE SCHEMA \"x/y?\"; CREATE TABLE \"x/y?\".{name} (a INT); ALTER TABLE \"x/y?\".{name} ADD COLUMN b INT"
    );
    run(&session, &sql).await;
    let route = "/v1/lakes/one%3A1/namespaces/x%2Fy%3F/tables/a%20b%2B%2F..%2F%252F%3F%C3%A9%23";
    assert_eq!(server.requests().pop().unwrap().uri(), route);
    failure(&session, "DROP TABLE \"..\"").await;
    assert!(!server.methods().contains("DELETE"));
}

#[tokio::test]
async fn lists_follow_their_pages() {
    let (lake, _) = Lake::rest_server();
    let session = lake.with("rest-page-size", "2").session().await;
    for name in ["a", "b", "c", "c.d", "c.e", "c.f"] {
        run(&session, &format!("CREATE SCHEMA \"{name}\"; CREATE TABLE a.\"{name}\" (x INT)")).await;
    }
    let catalog = session.context().catalog("iceberg").unwrap();
    assert!(catalog.schema_names().join(" ").contains("a b c c.d c.e c.f"));
    assert_eq!(catalog.schema("a").unwrap().table_names().join(" "), "a b c c.d c.e c.f");
}
