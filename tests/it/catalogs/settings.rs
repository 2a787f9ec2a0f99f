//! Choosing a catalog: by properties, by statement, by file and by environment.

use std::process::Command;

use super::server::Server;
use super::{SECRET, assert_says, run};
use crate::lake::Lake;

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[tokio::test]
async fn several_catalogs_share_a_session() {
    let (disk, rest, sqlite) = (Lake::disk(), Lake::fake_rest(), Lake::sqlite());
    let session = disk.with_table().await;
    for (name, lake) in [("remote", &rest), ("lite", &sqlite)] {
        let with = format!("'uri' = '{}', 'warehouse' = '{}'", lake.properties["uri"], lake.warehouse());
        run(&session, &format!("CREATE CATALOG {name} WITH ({with}); CREATE SCHEMA {name}.db")).await;
        run(&session, &format!("CREATE TABLE {name}.db.t AS SELECT a + 1 AS b FROM t")).await;
    }
    assert_eq!(run(&session, "SELECT * FROM t, remote.db.t r, lite.db.t l").await, "1,2,2");
}

#[tokio::test]
async fn the_environment_is_over_pyicebergs_file_and_under_explicit_properties() {
    let (mut lake, server) = Lake::rest_server();
    lake.with_table().await;
    lake.properties.clear();
    let yaml = format!(
        "\u{feff}catalog:\r\n  other: {{uri: x}}\r\n  My-Prod:\r\n    uri: {}\r\n    header: {{a: 1, b-b: file}}\r\n    header.c: file\r\n",
        server.url
    );
    std::fs::write(lake.folder().join(".pyiceberg.yaml"), yaml).unwrap();
    let mut shell = lake.shell();
    shell.envs(["B_B", "C"].map(|key| (format!("PYICEBERG_CATALOG__MY_PROD__HEADER__{key}"), "environment")));
    assert_eq!(printed(shell.args(["--catalog", "my_prod", "-P", "header.c=own", "-c", "SELECT * FROM t"])), "a\n1\n");
    let request = server.requests().pop().unwrap();
    assert_eq!(["a", "b-b", "c"].map(|name| &request.headers()[name]), ["1", "environment", "own"]);

    std::fs::write(lake.folder().join(".pyiceberg.yaml"), format!("catalog:\n  token: [{SECRET}\n a: b")).unwrap();
    let message = printed(lake.shell().args(["-c", "SELECT 1"]));
    assert!(message.contains(".pyiceberg.yaml is not valid YAML at line") && !message.contains(SECRET), "{message}");
}

#[tokio::test]
async fn the_aws_environment_fills_what_properties_leave_open() {
    let server = Server::store();
    let mut lake = Lake::s3_at(&server.url);
    lake.with_table().await;
    let environment = [
        ("AWS_ENDPOINT_URL", &*server.url),
        ("AWS_ACCESS_KEY_ID", "ambient"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_SESSION_TOKEN", "ambient"),
    ];
    for (key, has_token) in [("Credential=dummy/", false), ("Credential=ambient/", true)] {
        assert_eq!(printed(lake.shell().envs(environment).args(["-c", "SELECT * FROM t"])), "a\n1\n");
        let request = server.requests().pop().unwrap();
        assert!(request.headers()["authorization"].to_str().unwrap().contains(key));
        assert_eq!(request.headers().contains_key("x-amz-security-token"), has_token);
        lake.properties.retain(|key, _| !key.starts_with("s3."));
    }
}

#[tokio::test]
async fn a_wrong_setting_is_named_with_its_fix() {
    for (key, value, words) in [
        ("type", "rset", "filesystem, rest, sql, glue or hive, not 'rset'"),
        ("type", "s3tables", "REST endpoint"),
        ("type", "REST", "needs the property uri"),
        ("type", "sql", "needs the property uri"),
        ("uri", "ftp://127.0.0.1:1", "must start with"),
        ("uri", &format!("http://me:{SECRET}@127.0.0.1:1"), "cannot hold a password"),
        ("warehouse", "", "needs the property warehouse"),
        ("commit.allow-object-store", "yes", "must be true or false"),
    ] {
        assert_says(&Lake::disk().with(key, value).open().await.unwrap_err(), &[words]);
    }
    let server = Server::store();
    for (key, value, words) in [
        ("s3.endpoint", "127.0.0.1:1", "starts with http://"),
        ("s3.secret-access-key", "", "Set both"),
        ("s3.session-token", &format!("{SECRET}\n{SECRET}"), "control character"),
        ("s3.region", "eu\nwest", "s3.region"),
        ("s3.request-timeout", "-1", "above 0"),
        ("s3.sse.type", "rot13", "s3.sse.type must be"),
    ] {
        assert_says(
            &Lake::s3_at(&server.url).with(key, value).files().read("s3://lake/a").await.unwrap_err(),
            &[words],
        );
    }
    assert_eq!(server.methods(), "");
}
