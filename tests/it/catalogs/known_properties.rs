//! A property of Java's or PyIceberg's is honoured, harmless or refused, wherever it comes from.

use std::fs;

use itertools::Itertools;
use serde_json::json;

use super::fake::header;
use super::server::Server;
use super::{assert_says, failure, run};
use crate::lake::Lake;
use crate::support::{assert_has, files_under, project, python};

/// Whether docs/properties.md lists `key`, or a key that it starts. A unit test holds that page to the code.
fn is_listed(key: &str) -> bool {
    let page = fs::read_to_string(project("docs/properties.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.split('|').nth(2));
    rows.flat_map(|keys| keys.split('`').skip(1).step_by(2)).any(|pattern| {
        let is_below = |rest: &str| rest.is_empty() || rest.starts_with('.');
        pattern.strip_prefix(key.trim_end_matches(['.', '*'])).is_some_and(is_below)
            || pattern.strip_suffix('*').is_some_and(|start| key.starts_with(start))
    })
}

#[test]
#[ignore = "needs Java and PyIceberg"]
fn every_key_that_java_and_pyiceberg_declare_is_listed() {
    let keys = python("property_names.py", [""; 0]);
    assert!(keys.lines().count() > 250, "{keys}");
    assert_eq!(keys.lines().filter(|key| !is_listed(key)).collect_vec(), [""; 0]);
}

#[test]
fn every_key_that_the_manual_names_is_listed() {
    let families = ["s3.", "adls.", "gcs.", "glue.", "rest.", "client.", "auth.", "write.", "commit.", "iceberg.hive."];
    for page in files_under(&project("docs"), ".md") {
        let text = fs::read_to_string(&page).unwrap();
        let words = text.split('`').filter_map(|code| code.split([' ', '=', ':']).next());
        let keys = words.filter(|word| families.iter().any(|family| word.starts_with(family)) && !word.contains("*."));
        assert_eq!(keys.filter(|key| !is_listed(key)).collect_vec(), [""; 0], "{page:?}");
    }
}

#[tokio::test]
async fn a_near_miss_is_named_and_other_programs_keys_are_left_alone() {
    for (key, meant) in [
        ("s3.endpont", "s3.endpoint"),
        ("s3.sse_type", "s3.sse.type"),
        ("S3.Region", "s3.region"),
        ("s3.access_key_id", "s3.access-key-id"),
        ("s3.write.tag.team", "s3.write.tags.team"),
        ("headers.X-Team", "header.X-Team"),
        ("url", "uri"),
    ] {
        let refusal = Lake::disk().with(key, "x").open().await.unwrap_err();
        assert_says(&refusal, &[&format!("no property {key}. Did you mean {meant}?")]);
    }
    let harmless = [
        ("py-io-impl", "pyiceberg.io.fsspec.FsspecFileIO"),
        ("pool-pre-ping", "true"),
        ("s3.multipart.num-threads", "4"),
        ("gcs.project-id", "mine"),
        ("our-team.pager", "555"),
        ("description", "the lake"),
    ];
    harmless.iter().fold(Lake::disk(), |lake, (key, value)| lake.with(key, value)).with_table().await;
}

#[tokio::test]
async fn a_setting_that_we_lack_is_refused_where_it_would_count() {
    for (lake, key, value) in [
        (Lake::fake_glue(), "lock-impl", "org.apache.iceberg.aws.dynamodb.DynamoDbLockManager"),
        (Lake::hive_at(&format!("thrift://{}", super::server::closed_port())), "metastore.catalog.default", "spark"),
        (Lake::disk(), "io-impl", "com.example.EncryptingFileIO"),
        (Lake::disk(), "ssl.cabundle", "ca.pem"),
    ] {
        assert_says(&lake.with(key, value).open().await.unwrap_err(), &[key, "cannot be honoured"]);
    }
    Lake::sqlite().with("lock-impl", "com.example.Unused").with_table().await;

    let lake = Lake::after("CREATE TABLE t AS SELECT '1' AS a").await;
    lake.run("ALTER TABLE t SET TBLPROPERTIES ('write.location-provider.impl' = 'com.example.Places')").await;
    for sql in ["INSERT INTO t VALUES ('2')", "ALTER TABLE t ALTER COLUMN a TYPE INT USING a"] {
        assert_has(&lake.error(sql).await, "write.location-provider.impl cannot be honoured");
    }
}

#[tokio::test]
async fn a_servers_settings_count_as_the_users_do() {
    let (store, catalog) = (Server::store(), Server::catalog("s3://lake/w"));
    catalog.with(|it| it.vended = json!({"config": {"s3.acl": "private", "s3.delete-enabled": "false"}}));
    let session = Lake::s3_at(&store.url).with("uri", &catalog.url).with_table().await;
    run(&session, "ALTER TABLE t ALTER COLUMN a TYPE STRING USING CAST(a AS STRING)").await;
    for request in store.requests().iter().filter(|request| !["GET", "HEAD"].contains(&request.method().as_str())) {
        assert_eq!((request.method().as_str(), header(request, "x-amz-acl")), ("PUT", Some("private")));
    }
    catalog.with(|it| it.vended = json!({"config": {"s3.access-points.lake": "arn:aws:s3::1:accesspoint/a"}}));
    assert_says(&failure(&session, "INSERT INTO t VALUES ('2')").await, &["s3.access-points.lake cannot be honoured"]);
    assert_eq!(store.methods(), "");
}

fn with_object_settings(lake: Lake) -> Lake {
    let lake = lake.with("s3.acl", "bucket-owner-full-control").with("s3.write.storage-class", "STANDARD_IA");
    lake.with("s3.write.tags.team", "a b").with("s3.write.tags.pii", "yes").with("s3.checksum-enabled", "true")
}

#[tokio::test]
async fn each_new_object_and_no_other_request_has_the_access_list_tags_and_class() {
    let store = Server::store();
    let lake = with_object_settings(Lake::s3_at(&store.url));
    assert_eq!(run(&lake.with_table().await, "SELECT * FROM t").await, "1");
    for request in store.requests() {
        let found = ["x-amz-acl", "x-amz-storage-class", "x-amz-tagging"].map(|name| header(&request, name));
        if request.method() == "PUT" {
            assert_eq!(found, ["bucket-owner-full-control", "STANDARD_IA", "pii=yes&team=a%20b"].map(Some));
            assert_has(header(&request, "authorization").unwrap(), "x-amz-acl;x-amz-checksum-sha256;");
        } else {
            assert_eq!(found, [None; 3]);
        }
    }
    let lake = lake.with("s3.delete-enabled", "false");
    let deleted = lake.files().delete(&lake.metadata("v1.metadata.json")).await;
    assert_says(&deleted.unwrap_err(), &["s3.delete-enabled=false"]);
    let session = lake.session().await;
    assert_says(&failure(&session, "DROP TABLE t").await, &["s3.delete-enabled=false"]);
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn a_store_that_checks_signatures_takes_those_settings_also_on_an_upload_in_parts() {
    let session = with_object_settings(Lake::s3()).with_table().await;
    let large = "CREATE TABLE u TBLPROPERTIES ('write.parquet.compression-codec' = 'uncompressed')
                 AS SELECT value || repeat('x', 5000) AS a FROM range(3000)";
    assert_eq!(run(&session, &format!("{large}; SELECT count(DISTINCT a) FROM u")).await, "3000");
}

#[tokio::test]
async fn a_new_table_gets_the_catalogs_defaults_and_overrides() {
    let lake = Lake::new().with("table-default.owner", "nobody").with("table-default.tier", "bronze");
    let lake = lake.with("table-override.gc.enabled", "false");
    lake.run("CREATE TABLE t (a INT) TBLPROPERTIES ('owner' = 'ann', 'gc.enabled' = 'true')").await;
    let shown = lake.rows("SHOW TBLPROPERTIES t").await;
    ["owner ann", "tier bronze", "gc.enabled false"].iter().for_each(|property| assert_has(&shown, property));
}
