//! Getting into a REST catalog, and from there to a table's files.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use itertools::Itertools;
use serde_json::json;

use super::fake::catalog::error;
use super::fake::{header, query, reply};
use super::server::{SILENCE, Server, closed_port, timeout_for};
use super::{SECRET, assert_says, failure, run};
use crate::lake::Lake;
use crate::support::python;

#[tokio::test]
async fn settings_lie_between_the_servers_defaults_and_overrides() {
    let (lake, server) = Lake::rest_server();
    server.with(|catalog| {
        catalog.config["defaults"] = json!({"header.a": "default", "header.b": "default", "clients": 4});
        catalog.config["overrides"]["header.c"] = json!("override");
    });
    let lake = lake.with("header.b", "own").with("header.c", "own").with("token", SECRET);
    lake.with_table().await;
    let requests = server.requests();
    assert_eq!(query(&requests[0], "warehouse").unwrap(), lake.warehouse());
    let sent = ["a", "b", "c", "authorization"].map(|name| header(&requests[1], name).unwrap()).join(" ");
    assert_eq!(sent, format!("default own override Bearer {SECRET}"));
    assert!(!format!("{:?}", lake.open().await.unwrap()).contains(SECRET));
}

#[tokio::test]
async fn an_oauth2_token_is_kept_until_it_expires_or_is_refused() {
    let (lake, server) = Lake::rest_server();
    let [valid, lifetime] = [0, 3600].map(|start| Arc::new(AtomicU32::new(start)));
    let shared = (valid.clone(), lifetime.clone());
    server.intercept(move |_, request| {
        let (valid, lifetime) = &shared;
        if request.uri() == "/v1/oauth/tokens" {
            assert_eq!(
                request.body(),
                "grant_type=client_credentials&client_id=me&client_secret=a%26b%3Ac&scope=catalog"
            );
            let token = format!("token{}", valid.fetch_add(1, Relaxed) + 1);
            return Some(reply(200, json!({"access_token": token, "expires_in": lifetime.load(Relaxed)}).to_string()));
        }
        let expected = format!("Bearer token{}", valid.load(Relaxed));
        (header(request, "authorization") != Some(&expected)).then(|| error(401, "expired"))
    });
    let session = lake.with("credential", "me:a&b:c").with_table().await;
    assert_eq!(valid.load(Relaxed), 1);

    valid.store(10, Relaxed);
    lifetime.store(0, Relaxed);
    server.requests();
    run(&session, "ALTER TABLE t ADD COLUMN b INT").await;
    // Refused, a new token, the load, a new token since that one has expired, the commit.
    assert_eq!(server.methods(), "GET POST GET POST POST");
    assert_eq!(valid.load(Relaxed), 12);
}

#[tokio::test]
async fn a_commit_tries_the_tables_token_and_then_the_catalogs() {
    let (lake, server) = Lake::rest_server();
    let lake = lake.with("token", "catalog");
    let session = lake.with_table().await;
    server.with(|catalog| catalog.vended = json!({"config": {"token": "table"}}));
    server.requests();
    server.once("POST", |_, _| error(419, "expired"));
    run(&session, "ALTER TABLE t ADD COLUMN b INT").await;
    let sent = server.requests().iter().map(|request| header(request, "authorization").unwrap()).join(", ");
    assert_eq!(sent, "Bearer catalog, Bearer table, Bearer catalog");
}

#[tokio::test]
async fn a_table_with_read_restrictions_is_refused() {
    let (lake, server) = Lake::rest_server();
    let session = lake.with_table().await;
    server.with(|catalog| catalog.vended = json!({"read-restrictions": {}}));
    assert_eq!(run(&session, "SELECT * FROM t").await, "1");
    server.with(|catalog| catalog.vended = json!({"read-restrictions": {"required-row-filter": false}}));
    assert_says(&failure(&session, "SELECT * FROM t").await, &["filter rows or mask columns"]);
}

fn signing(lake: Lake) -> Lake {
    let lake =
        lake.with("rest.auth.type", "sigv4").with("rest.signing-name", "glue").with("rest.signing-region", "eu-west-1");
    lake.with("rest.access-key-id", "key").with("rest.secret-access-key", SECRET).with("rest.session-token", "session")
}

#[tokio::test]
async fn a_signature_takes_the_place_of_the_token() {
    let (lake, server) = Lake::rest_server();
    signing(lake).with("token", "mine").open().await.unwrap();
    let request = &server.requests()[0];
    let signature = header(request, "authorization").unwrap();
    assert!(signature.contains("Credential=key/") && signature.contains("/eu-west-1/glue/aws4_request"), "{signature}");
    assert_eq!(header(request, "original-authorization"), Some("Bearer mine"));
    assert_eq!(header(request, "x-amz-security-token"), Some("session"));
}

#[tokio::test]
#[ignore = "needs botocore"]
async fn signatures_are_those_of_botocore() {
    let (lake, server) = Lake::rest_server();
    let lake = signing(lake).with("warehouse", "arn:aws:s3tables:eu-west-1:1:bucket/a b");
    let table = "\"a.b\".\"c d+é\"";
    let script = format!(
        "CREATE SCHEMA \"a.b\"; CREATE TABLE {table} (a INT); ALTER TABLE {table} ADD COLUMN b INT; DROP TABLE {table}"
    );
    run(&lake.session().await, &script).await;

    let (mut arguments, mut signatures) = ([SECRET, "glue", "eu-west-1"].map(String::from).to_vec(), vec![]);
    for request in server.requests() {
        let authorization = header(&request, "authorization").unwrap();
        let (names, signature) =
            authorization.split_once("SignedHeaders=").unwrap().1.split_once(", Signature=").unwrap();
        let headers: BTreeMap<_, _> = names.split(';').map(|name| (name, header(&request, name))).collect();
        let (url, body) = (format!("{}{}", server.url, request.uri()), str::from_utf8(request.body()).unwrap());
        arguments.push(
            json!({"method": request.method().as_str(), "url": url, "headers": headers, "body": body}).to_string(),
        );
        signatures.push(signature.to_owned());
    }
    assert!(signatures.len() > 5);
    assert_eq!(python("sigv4.py", arguments).lines().collect_vec(), signatures);
}

#[tokio::test]
async fn the_longest_vended_prefix_wins_and_expired_credentials_are_renewed() {
    let (store, server) = (Server::store(), Server::catalog("s3://lake/w"));
    let (endpoint, mut loads) = (store.url.clone(), 0);
    let expiry = Arc::new(std::sync::Mutex::new(i64::MAX));
    let shared = expiry.clone();
    server.intercept(move |catalog, _| {
        loads += 1;
        let grant = |prefix: &str, key: &str| {
            let expiry = shared.lock().unwrap().to_string();
            let config = json!({"s3.access-key-id": key, "s3.secret-access-key": "dummy", "s3.session-token-expires-at-ms": expiry});
            json!({"prefix": prefix, "config": config})
        };
        let grants = [grant("s3://lake/w/", &format!("narrow{loads}")), grant("s3", "wide"), grant("s3://lake/w2/x", "other")];
        catalog.vended = json!({"config": {"s3.endpoint": endpoint}, "storage-credentials": grants});
        None
    });
    let session = Lake::s3_at(&format!("http://{}", closed_port())).with("uri", &server.url).with_table().await;
    let keys_of_a_query = async || {
        store.requests();
        assert_eq!(run(&session, "SELECT a FROM t").await, "1");
        let key = |request| header(request, "authorization").unwrap().split(['=', '/']).nth(1).unwrap().to_owned();
        store.requests().iter().map(key).dedup().inspect(|key| assert!(key.starts_with("narrow"), "{key}")).count()
    };
    assert_eq!(keys_of_a_query().await, 1);
    assert_eq!(header(&server.requests()[1], "x-iceberg-access-delegation"), Some("vended-credentials"));
    *expiry.lock().unwrap() = 1;
    assert!(keys_of_a_query().await > 1);
}

#[tokio::test]
async fn a_server_that_refuses_is_down_or_never_answers_is_named_with_the_cause() {
    let (lake, server) = Lake::rest_server();
    let mut lake = lake.with("token", SECRET);
    for (response, cause) in [
        (error(401, format!("Bearer {SECRET} is wrong")), "401 Unauthorized: Bearer *** is wrong"),
        (error(404, "no such warehouse"), "no such warehouse"),
        (error(500, "broken"), "broken"),
        (reply(200, "<html>"), "not an Iceberg REST catalog"),
        (reply(SILENCE, ""), "timed out"),
    ] {
        server.intercept(move |_, _| Some(response.clone()));
        lake = lake.with("rest.request-timeout", timeout_for(cause));
        assert_says(&lake.open().await.unwrap_err(), &[&format!("Cannot access {}/v1/config", server.url), cause]);
    }

    let refusal = json!({"error": "invalid_client", "error_description": format!("{SECRET} is wrong")}).to_string();
    server.intercept(move |_, _| Some(reply(401, refusal.clone())));
    let lake = lake.with("rest.request-timeout", "").with("token", "").with("credential", &format!("me:{SECRET}"));
    assert_says(&lake.open().await.unwrap_err(), &["/v1/oauth/tokens", "invalid_client"]);

    let address = closed_port();
    assert_says(&lake.with("uri", &format!("http://{address}")).open().await.unwrap_err(), &[&address, "refused"]);
}
