//! What we store in Glue, and what we make of its replies.

use datafusion_evolve::{Error, Session};
use itertools::Itertools;
use serde_json::{Value, json};

use super::fake::glue::{Glue, exception, operation};
use super::fake::{header, reply};
use super::server::{HANG_UP, Server, closed_port};
use super::{SECRET, assert_says, columns, failure, run, try_run};
use crate::lake::Lake;
use crate::support::assert_has;

async fn with_table() -> (Lake, Server<Glue>, Session) {
    let server = Server::glue();
    let lake = Lake::glue_at(&server.url);
    let session = lake.with_table().await;
    server.requests();
    (lake, server, session)
}

fn entry(glue: &mut Glue) -> &mut Value {
    glue.tables.values_mut().find(|table| table["Name"] == "t").unwrap()
}

fn operations(server: &Server<Glue>) -> String {
    server.requests().iter().filter_map(operation).join(" ")
}

#[tokio::test]
async fn a_commit_lists_the_current_columns_and_keeps_what_others_stored() {
    let (_lake, server, session) = with_table().await;
    run(&session, "ALTER TABLE t ADD COLUMN gone INT").await;
    let before = server.with(|glue| {
        let entry = entry(glue);
        (entry["Description"], entry["Parameters"]["classification"]) = (json!("theirs"), json!("parquet"));
        entry["StorageDescriptor"]["Columns"][0]["Comment"] = json!("typed in the console");
        entry["Parameters"]["metadata_location"].clone()
    });
    server.requests();
    let long = format!("two\nlines{}", "é".repeat(300));
    let add = format!("ADD COLUMN s STRUCT<x DECIMAL(9,2), y ARRAY<TIMESTAMPTZ>> COMMENT '{long}'");
    run(&session, &format!("ALTER TABLE t DROP COLUMN gone, RENAME COLUMN a TO id, {add}")).await;
    assert_eq!(operations(&server), "GetTable GetTable UpdateTable");

    let entry = server.with(|glue| entry(glue).clone());
    let marks =
        |id: &str| json!({"iceberg.field.id": id, "iceberg.field.optional": "true", "iceberg.field.current": "true"});
    let short = format!("two lines{}", "é".repeat(246));
    let expected = json!([
        {"Name": "id", "Type": "int", "Comment": "typed in the console", "Parameters": marks("1")},
        {"Name": "s", "Type": "struct<x:decimal(9,2),y:array<timestamp>>", "Comment": short, "Parameters": marks("3")},
    ]);
    assert_eq!(entry["StorageDescriptor"]["Columns"], expected);
    let parameters = &entry["Parameters"];
    assert_eq!(
        [&entry["Description"], &parameters["classification"], &parameters["table_type"]],
        ["theirs", "parquet", "ICEBERG"]
    );
    assert_eq!(parameters["previous_metadata_location"], before);
}

#[tokio::test]
async fn tables_of_other_kinds_are_passed_over_in_lists_and_refused_by_name() {
    let (lake, server, session) = with_table().await;
    for (name, parameters) in [("csv", json!(null)), ("delta", json!({"table_type": "DELTA"})), ("half", json!({}))] {
        let table = json!({"Name": name, "Parameters": parameters, "VersionId": "0"});
        server.with(|glue| glue.tables.insert((lake.namespace.clone(), name.into()), table));
    }
    assert_eq!(run(&session, "SHOW TABLES").await.matches(&lake.namespace).count(), 1);
    for sql in ["SELECT * FROM delta", "DROP TABLE delta", "CREATE OR EVOLVE TABLE delta (a INT)"] {
        assert_says(&failure(&session, sql).await, &["delta", "not an Iceberg table: its table_type is DELTA"]);
    }
    assert_says(&failure(&session, &format!("DROP TABLE t; DROP SCHEMA {}", lake.namespace)).await, &["it holds csv"]);
    assert_eq!(server.with(|glue| glue.tables.len()), 3);
}

#[tokio::test]
async fn a_version_that_moved_is_a_lost_race_and_a_missing_one_stops_the_commit() {
    let (_lake, server, session) = with_table().await;
    let mut is_first = true;
    server.intercept(move |glue, request| {
        if operation(request) == Some("UpdateTable") && std::mem::take(&mut is_first) {
            (entry(glue)["VersionId"], entry(glue)["Owner"]) = (json!("70"), json!("another"));
        }
        None
    });
    run(&session, "ALTER TABLE t ADD COLUMN b INT").await;
    assert_eq!(operations(&server).matches("UpdateTable").count(), 2);
    assert_eq!(server.with(|glue| entry(glue)["Owner"].clone()), "another");

    server.with(|glue| entry(glue)["VersionId"].take());
    assert_says(&failure(&session, "ALTER TABLE t ADD COLUMN c INT").await, &["no VersionId"]);
    assert_eq!(columns(&session, "t").await, "a,b");
}

#[tokio::test]
async fn a_commit_during_a_rename_is_kept_or_refused() {
    // Before the old entry is retired, and after.
    for (before, is_kept) in [("UpdateTable", true), ("DeleteTable", false)] {
        let (lake, server, _) = with_table().await;
        let (gateway, mut writer) = (Server::glue(), Some(lake.shell()));
        gateway.intercept(move |_, request| {
            if let Some(mut writer) = writer.take_if(|_| operation(request) == Some(before)) {
                let output = writer.args(["-c", "INSERT INTO t VALUES (2)"]).output().unwrap();
                assert_eq!(output.status.success(), is_kept, "{output:?}");
            }
            Some(server.with(|glue| glue.answer(request)))
        });
        let lake = lake.with("glue.endpoint", &gateway.url).with("glue.request-timeout", "120");
        let session = lake.session().await;
        let renamed = try_run(&session, "ALTER TABLE t RENAME TO u").await;
        assert!(matches!((is_kept, &renamed), (true, Err(Error::Conflict(_))) | (false, Ok(_))), "{renamed:?}");
        let (name, rows) = if is_kept { ("t", "1;2") } else { ("u", "1") };
        assert_eq!(
            session.context().catalog("iceberg").unwrap().schema(&lake.namespace).unwrap().table_names(),
            [name]
        );
        assert_eq!(run(&session, &format!("SELECT * FROM {name} ORDER BY a")).await, rows);
    }
}

#[tokio::test]
async fn a_rename_gets_by_without_replies_and_says_so_if_it_stops_halfway() {
    let (_lake, server, session) = with_table().await;
    server.intercept(|glue, request| {
        let answer = glue.answer(request);
        Some(if operation(request)?.starts_with("Get") { answer } else { reply(HANG_UP, "") })
    });
    run(&session, "ALTER TABLE t RENAME TO u").await;
    assert_eq!(server.with(|glue| glue.tables.keys().map(|(_, name)| name).join(" ")), "u");

    server.intercept(|_, request| (operation(request)? == "DeleteTable").then(|| exception("AccessDeniedException")));
    assert_says(&failure(&session, "ALTER TABLE u RENAME TO v").await, &["stopped halfway", "AccessDenied"]);
    assert_says(&failure(&session, "INSERT INTO u VALUES (2)").await, &["RENAMED TO"]);
    assert_eq!(run(&session, "SELECT * FROM v").await, "1");
}

#[tokio::test]
async fn a_throttled_request_is_repeated_as_often_as_the_settings_say() {
    let (lake, server, _) = with_table().await;
    let session = lake.with("glue.max-retries", "3").session().await;
    server.intercept(|_, _| Some(exception("ThrottlingException")));
    assert_says(&failure(&session, "ALTER TABLE t ADD COLUMN b INT").await, &["Throttling", "glue.max-retries"]);
    assert_eq!(operations(&server), "GetTable GetTable GetTable GetTable");
}

#[tokio::test]
async fn pyicebergs_file_opens_it_with_a_profile_and_another_accounts_catalog() {
    let (mut lake, server, _) = with_table().await;
    lake.properties.clear();
    let yaml = format!(
        "catalog:\n  prod:\n    type: glue\n    glue.id: 012345678901\n    glue:\n      endpoint: {}\n      \
         profile-name: sales\n      skip-archive: False\n      retry-mode: standard\n",
        server.url
    );
    std::fs::create_dir(lake.folder().join(".aws")).unwrap();
    for (file, text) in [
        (".pyiceberg.yaml", &*yaml),
        (".aws/config", "[profile sales]\nregion = eu-north-1\n"),
        (".aws/credentials", "[sales]\naws_access_key_id = of-sales\naws_secret_access_key = dummy\n"),
    ] {
        std::fs::write(lake.folder().join(file), text).unwrap();
    }
    let mut shell = lake.shell();
    shell.envs([("AWS_ACCESS_KEY_ID", "ambient"), ("AWS_SECRET_ACCESS_KEY", "dummy")]);
    let output = shell.args(["--catalog", "prod", "-c", "ALTER TABLE t ADD COLUMN b INT"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let update = server.requests().pop().unwrap();
    let (signature, body) = (header(&update, "authorization").unwrap(), update.body());
    assert!(signature.contains("Credential=of-sales/") && signature.contains("/eu-north-1/glue/"), "{signature}");
    let body: Value = serde_json::from_slice(body).unwrap();
    assert_eq!((&body["CatalogId"], &body["SkipArchive"]), (&json!("012345678901"), &json!(false)));
}

#[tokio::test]
async fn a_failure_names_the_setting_to_look_at() {
    let server = Server::glue();
    let session = Lake::glue_at(&server.url).with("glue.session-token", SECRET).session().await;
    let quoting = json!({"__type": "InvalidSignatureException", "message": format!("x-amz-security-token:{SECRET}")});
    for (response, setting) in [
        (exception("AccessDeniedException"), "glue.id"),
        (reply(400, quoting.to_string()), "glue.access-key-id"),
        (reply(404, "<html>"), "glue.endpoint"),
        (reply(200, "<html>"), "glue.endpoint"),
    ] {
        server.intercept(move |_, _| Some(response.clone()));
        assert_says(&failure(&session, "SELECT * FROM t").await, &[&server.url, setting]);
    }
    let down = Lake::glue_at(&format!("http://{}", closed_port())).session().await;
    let error = failure(&down, "CREATE SCHEMA s").await;
    assert!(matches!(error, Error::Storage { .. }), "{error:?}");
    assert_says(&error, &["refused", "glue.endpoint"]);
}

#[tokio::test]
async fn a_converted_column_keeps_what_others_stored_on_it() {
    let (_lake, server, session) = with_table().await;
    server.with(|glue| {
        let column = &mut entry(glue)["StorageDescriptor"]["Columns"][0];
        (column["Comment"], column["Parameters"]["pii"]) = (json!("typed in the console"), json!("yes"));
    });
    run(&session, "ALTER TABLE t RENAME COLUMN a TO b, ALTER COLUMN b TYPE STRING USING CAST(a AS STRING)").await;
    let column = server.with(|glue| entry(glue)["StorageDescriptor"]["Columns"][0].clone());
    assert_eq!(
        [&column["Type"], &column["Comment"], &column["Parameters"]["pii"], &column["Parameters"]["iceberg.field.id"]],
        ["string", "typed in the console", "yes", "2"]
    );
}

#[tokio::test]
async fn a_rename_says_what_stays_behind_and_is_blocked_on_a_resource_link() {
    let (_lake, server, session) = with_table().await;
    let rename = "ALTER TABLE t RENAME TO u";
    assert_has(&run(&session, &format!("EXPLAIN MIGRATION {rename}")).await, "grants and the table's optimizers");
    server.with(|glue| entry(glue)["TargetTable"] = json!({"CatalogId": "1", "DatabaseName": "theirs", "Name": "x"}));
    let refusal = failure(&session, rename).await;
    assert!(matches!(refusal, Error::Blocked(_)), "{refusal:?}");
    assert_says(&refusal, &["resource link to theirs.x"]);
    assert!(operations(&server).split(' ').all(|operation| operation.starts_with("Get")));
}

#[tokio::test]
async fn a_name_that_glue_would_not_take_is_refused_by_the_plan() {
    let (_lake, _server, session) = with_table().await;
    let (longest, long) = ("n".repeat(255), "n".repeat(300));
    for change in [
        format!("ALTER TABLE t ADD COLUMN {long} INT"),
        format!("ALTER TABLE t RENAME COLUMN a TO {long}"),
        format!("ALTER TABLE t RENAME TO {long}"),
    ] {
        assert_has(&run(&session, &format!("EXPLAIN MIGRATION {change}")).await, ",blocked,The name that starts with");
    }
    for sql in [
        format!("EXPLAIN MIGRATION CREATE TABLE {long} (a INT)"),
        format!("EXPLAIN MIGRATION CREATE TABLE u ({long} INT)"),
        format!("CREATE SCHEMA {long}"),
    ] {
        assert_says(&failure(&session, &sql).await, &["has 300 characters, and Glue takes at most 255"]);
    }
    run(&session, &format!("ALTER TABLE t ADD COLUMN {longest} INT")).await;
}
