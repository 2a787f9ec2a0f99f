//! Object stores and web servers that misbehave, and what goes over the wire.

use datafusion_evolve::{Catalog, Error, FileAccess};

use super::fake::{header, query, reply};
use super::server::{HANG_UP, SILENCE, Server, closed_port, timeout_for};
use super::{SECRET, assert_says, columns, failure, run, session_at};
use crate::lake::Lake;

#[tokio::test]
async fn committing_on_an_object_store_takes_consent_and_a_store_that_honours_conditions() {
    let server = Server::store();
    let lake = Lake::s3_at(&server.url);
    lake.with_table().await;
    let add = "ALTER TABLE t ADD COLUMN b INT";

    server.intercept(|store, request| {
        let mut careless = request.clone();
        careless.headers_mut().remove("if-none-match");
        Some(store.answer(&careless))
    });
    assert_says(&failure(&lake.session().await, add).await, &["ignores conditional writes"]);
    server.with(|store| assert!(!store.objects.keys().any(|key| key.contains("probe"))));

    let session = lake.with("commit.allow-object-store", "false").session().await;
    assert_says(&failure(&session, add).await, &["commit.allow-object-store=true"]);
    assert_eq!(run(&session, "SELECT * FROM t").await, "1");
}

#[tokio::test]
async fn a_409_with_nothing_stored_is_not_a_lost_race() {
    let server = Server::store();
    let lake = Lake::s3_at(&server.url);
    let session = lake.with_table().await;
    run(&session, "ALTER TABLE t SET TBLPROPERTIES ('commit.retry.num-retries' = '0')").await;
    server.once("PUT", |_, _| reply(409, "<Error><Code>ConditionalRequestConflict</Code></Error>"));
    run(&session, "ALTER TABLE t ADD COLUMN b INT").await;
    assert!(lake.files().exists(&lake.metadata("v4.metadata.json")).await.unwrap());
}

#[tokio::test]
async fn a_write_that_lands_unacknowledged_counts_once() {
    let server = Server::store();
    let session = Lake::s3_at(&server.url).with("s3.retry.min-wait-ms", "1").with_table().await;
    for status in [500, HANG_UP] {
        server.intercept(move |store, request| {
            let created = store.answer(request);
            Some(if request.uri().path().ends_with(".json") && request.method() == "PUT" && created.status() == 200 {
                reply(status, "")
            } else {
                created
            })
        });
        run(&session, &format!("ALTER TABLE t ADD COLUMN c{status} INT; INSERT INTO t (a) VALUES ({status})")).await;
    }
    assert_eq!(columns(&session, "t").await, "a,c500,c998");
    assert_eq!(run(&session, "SELECT a FROM t ORDER BY a").await, "1;500;998");
}

/// The drop, and the new table's creation, happen while the commit's request is on its way.
#[tokio::test]
async fn a_slow_commit_neither_revives_a_dropped_table_nor_replaces_its_successor() {
    for successor in [false, true] {
        let server = Server::store();
        let session = Lake::s3_at(&server.url).with_table().await;
        run(&session, "CREATE TABLE u (z INT); ALTER TABLE u ADD COLUMN y INT").await;
        server.once("PUT", move |store, request| {
            store.objects.retain(|key, _| !key.contains("/t/metadata/v"));
            for (key, bytes) in store.objects.clone().into_iter().filter(|(key, _)| successor && key.contains("/u/")) {
                store.put(key.replace("/u/", "/t/"), bytes);
            }
            store.answer(request)
        });
        failure(&session, "ALTER TABLE t RENAME COLUMN a TO b").await;
        server.with(|store| assert!(!store.objects.keys().any(|key| key.ends_with("/v3.metadata.json"))));
    }
}

#[tokio::test]
async fn keys_are_escaped_once_and_each_store_gets_its_credential() {
    let server = Server::store();
    let files = FileAccess::new([
        ("s3.endpoint", &*server.url),
        ("s3.access-key-id", "key"),
        ("s3.secret-access-key", "dummy"),
        ("s3.session-token", "session"),
        ("s3.region", "eu-north-1"),
        ("s3.sse.type", "kms"),
        ("gcs.service.host", &server.url),
        ("gcs.oauth2.token", "google"),
        ("adls.endpoint", &server.url),
        ("adls.sas-token.other", "sig=wrong"),
        ("adls.sas-token.mine.dfs.core.windows.net", "?sv=1&sig=a%2Bb+c%3D"),
    ]);
    for root in ["s3a://lake", "gs://lake", "wasbs://lake@mine.dfs.core.windows.net"] {
        files.write(&format!("{root}/city=S%C3%A3o+Paulo/é b"), "".into()).await.unwrap();
    }
    server.with(|store| assert_eq!(Vec::from_iter(store.objects.keys()), ["lake/city=S%C3%A3o+Paulo/é b"]));
    let [s3, gcs, azure] = &server.requests()[..] else { panic!("one request each") };
    let signature = header(s3, "authorization").unwrap();
    assert!(signature.contains("Credential=key/") && signature.contains("/eu-north-1/s3/"), "{signature}");
    assert_eq!(header(s3, "x-amz-security-token"), Some("session"));
    assert_eq!(header(s3, "x-amz-server-side-encryption"), Some("aws:kms"));
    assert_eq!(header(gcs, "authorization"), Some("Bearer google"));
    assert_eq!(query(azure, "sig").unwrap(), "a+b+c=");
}

#[tokio::test]
async fn near_ranges_share_a_request() {
    let server = Server::store();
    server.with(|store| store.put("lake/a".into(), vec![7; 3 << 20].into()));
    let parts =
        Lake::s3_at(&server.url).files().read_ranges("s3://lake/a", &[0..1, 3 << 19..(3 << 19) + 2, 9..12]).await;
    assert_eq!(parts.unwrap(), [vec![7], vec![7; 2], vec![7; 3]]);
    assert_eq!(server.methods(), "GET GET");
}

#[tokio::test]
async fn a_table_on_a_web_server_can_be_read_and_not_changed() {
    let (server, lake) = (Server::store(), Lake::disk());
    lake.with_table().await;
    for file in lake.files().list(lake.warehouse()).await.unwrap() {
        server.with(|store| store.put(file.replace(lake.warehouse(), "site"), std::fs::read(&file).unwrap().into()));
    }
    server.intercept(|_, request| (!["GET", "HEAD"].contains(&request.method().as_str())).then(|| reply(405, "")));
    let site = format!("{}/site", server.url);
    let catalog = Catalog::builder("web").property("warehouse", &site).rebase(lake.warehouse(), &site).open().await;
    let session = session_at(catalog.unwrap(), &lake.namespace);
    assert_eq!(run(&session, "SELECT * FROM t").await, "1");
    assert!(server.requests().iter().any(|request| request.uri().path().ends_with(".parquet")));
    assert_eq!(run(&session, "SELECT count(*) FROM \"t$snapshots\"").await, "1");
    assert!(matches!(failure(&session, "ALTER TABLE u ADD COLUMN b INT").await, Error::NotFound(_)));
    assert_says(&failure(&session, "ALTER TABLE t ADD COLUMN b INT").await, &["read-only"]);
}

#[tokio::test]
async fn a_signed_url_keeps_its_query_out_of_errors() {
    let server = Server::store();
    server.with(|store| store.put("a b".into(), "text".into()));
    let location = format!("{}/a%20b?signature={SECRET}", server.url);
    assert_eq!(FileAccess::default().read(&location).await.unwrap(), "text");
    assert_eq!(query(&server.requests()[0], "signature").unwrap(), SECRET);
    server.once("GET", |_, _| reply(403, ""));
    assert_says(&FileAccess::default().read(&location).await.unwrap_err(), &["/a%20b", "403"]);
}

#[tokio::test]
async fn a_store_that_refuses_is_down_or_never_answers_is_named_with_the_cause() {
    let server = Server::store();
    let assert_select_fails = async |endpoint: &str, cause: &str| {
        let lake =
            Lake::s3_at(endpoint).with("s3.session-token", SECRET).with("s3.request-timeout", timeout_for(cause));
        let error = failure(&lake.with("s3.retry.num-retries", "0").session().await, "SELECT * FROM t").await;
        assert_says(&error, &["Cannot access s3://lake/", cause]);
    };
    let expired =
        format!("<Error><Code>ExpiredToken</Code><Message>Too old.</Message><Token-0>{SECRET}</Token-0></Error>");
    for (status, page, cause) in [
        (400, expired, "ExpiredToken: Too old."),
        (403, format!("token {SECRET} refused"), "token *** refused"),
        (404, "<Error><Code>NoSuchBucket</Code></Error>".into(), "NoSuchBucket"),
        (SILENCE, String::new(), "timed out"),
    ] {
        server.intercept(move |_, _| Some(reply(status, page.clone())));
        assert_select_fails(&server.url, cause).await;
    }
    assert_select_fails(&format!("http://{}", closed_port()), "refused").await;
}

#[tokio::test]
async fn a_shared_access_signature_shows_in_no_error() {
    let server = Server::store();
    server.intercept(|_, _| Some(reply(403, "")));
    for endpoint in [server.url.clone(), format!("http://{}", closed_port())] {
        let token = format!("sv=1&sig={SECRET}");
        let files = FileAccess::new([
            ("adls.endpoint", &*endpoint),
            ("adls.sas-token", &token),
            ("adls.retry.num-retries", "0"),
        ]);
        let file = "abfss://lake@dummy.dfs.core.windows.net/a";
        let (read, write) = (files.read(file).await.err(), files.write(file, "".into()).await.err());
        for error in [read, write, files.list(file).await.err(), files.delete(file).await.err()] {
            assert_says(&error.unwrap(), &[file]);
        }
    }
}

#[tokio::test]
#[ignore = "needs SeaweedFS and Azurite"]
async fn real_stores_name_a_wrong_key_and_a_missing_bucket() {
    for (lake, cause) in [
        (Lake::s3().with("s3.secret-access-key", SECRET), "SignatureDoesNotMatch"),
        (Lake::s3().with("warehouse", "s3://absent/w"), "NoSuchBucket"),
        (Lake::azure().with("adls.account-key", &format!("{SECRET}AA")), "403"),
        (Lake::azure().with("warehouse", "abfs://absent@dummy.dfs.core.windows.net/w"), "ContainerNotFound"),
    ] {
        let error = failure(&lake.session().await, "SELECT * FROM t").await;
        assert!(matches!(error, Error::Storage { .. }), "{error:?}");
        assert_says(&error, &[lake.warehouse(), cause]);
    }
}

#[tokio::test]
async fn a_store_that_does_not_answer_names_its_setting() {
    let closed = format!("http://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let files = crate::lake::Lake::s3_at(&closed).with("s3.retry.num-retries", "0").files();
    super::assert_says(&files.read("s3://lake/a").await.unwrap_err(), &["Check the property s3.endpoint."]);
}
