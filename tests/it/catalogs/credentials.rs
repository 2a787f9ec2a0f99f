//! Where tokens and keys come from. Every issuer is a fake on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use itertools::Itertools;
use serde_json::json;

use super::fake::{Request, Response, header, reply};
use super::server::Server;
use super::{SECRET, assert_says};
use crate::lake::{Lake, variable};
use crate::support::project;

fn issuer(answer: fn(&Request) -> Response) -> Server<fn(&Request) -> Response> {
    Server::start(answer, |answer, request| answer(request))
}

fn text(request: &Request) -> &str {
    str::from_utf8(request.body()).unwrap()
}

fn write(lake: &Lake, file: &str, content: impl ToString) -> String {
    let path = lake.folder().join(file);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content.to_string()).unwrap();
    path.display().to_string()
}

/// What the shell prints for the rows of `t`.
fn select(shell: &mut Command) -> String {
    let output = shell.args(["-c", "SELECT * FROM t"]).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn last_authorization<S: Send + 'static>(server: &Server<S>) -> String {
    header(&server.requests().pop().unwrap(), "authorization").unwrap().into()
}

#[tokio::test]
async fn pyicebergs_oauth2_sends_its_secret_in_a_header_with_the_realm_and_no_made_up_scope() {
    let issuer = issuer(|_| reply(200, r#"{"access_token": "issued", "expires_in": "3599"}"#));
    let (lake, server) = Lake::rest_server();
    let lake =
        lake.with("auth.type", "oauth2").with("auth.oauth2.token_url", &issuer.url).with("header.Polaris-Realm", "eu");
    lake.with("auth.oauth2.client_id", "me").with("auth.oauth2.client_secret", "pw").with_table().await;
    let [asked] = &issuer.requests()[..] else { panic!("one token serves") };
    assert_eq!(text(asked), "grant_type=client_credentials");
    assert_eq!(
        ["authorization", "polaris-realm"].map(|name| header(asked, name)),
        [Some("Basic bWU6cHc="), Some("eu")]
    );
    assert_eq!(last_authorization(&server), "Bearer issued");
}

#[tokio::test]
async fn googles_external_account_opens_a_catalog_and_a_bucket() {
    let issuer = issuer(|request| match request.uri().path() {
        "/exchange" if text(request).contains("subject_token=of-ci") => reply(200, r#"{"access_token": "federated"}"#),
        "/impersonate" if header(request, "authorization") == Some("Bearer federated") => {
            reply(200, r#"{"accessToken": "robot"}"#)
        }
        _ => reply(400, ""),
    });
    let (store, server) = (Server::store(), Server::catalog("gs://lake/w"));
    let lake = Lake::gcs_at(&store.url).with("uri", &server.url);
    lake.with_table().await;
    let account = json!({
        "type": "external_account",
        "audience": "pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": format!("{}/exchange", issuer.url),
        "service_account_impersonation_url": format!("{}/impersonate", issuer.url),
        "credential_source": {"file": write(&lake, "subject", "of-ci\n")},
    });
    let file = write(&lake, "account.json", account);
    let lake = lake.with("auth.type", "google").with("gcs.oauth2.token", "");
    let mut shell = lake.shell();
    shell.env("GOOGLE_APPLICATION_CREDENTIALS", file);
    shell.envs(["GCE_METADATA_HOST", "GCE_METADATA_IP"].map(|name| (name, issuer.url.trim_start_matches("http://"))));
    assert_eq!(select(&mut shell), "a\n1\n");
    assert_eq!([last_authorization(&server), last_authorization(&store)], ["Bearer robot"; 2]);
}

#[tokio::test]
async fn entra_issues_a_token_to_a_service_principal() {
    let issuer = issuer(|_| reply(200, r#"{"access_token": "of-entra", "expires_in": 3599}"#));
    let (lake, server) = Lake::rest_server();
    lake.with_table().await;
    let lake = lake.with("auth.type", "entra");
    let mut shell = lake.shell();
    shell.envs([("AZURE_TENANT_ID", "ours"), ("AZURE_CLIENT_ID", "me"), ("AZURE_CLIENT_SECRET", "pw")]);
    shell.envs([("AZURE_AUTHORITY_HOST", &issuer.url), ("IDENTITY_ENDPOINT", &issuer.url)]);
    assert_eq!(select(&mut shell), "a\n1\n");
    assert_eq!(issuer.requests().iter().map(|request| request.uri().path()).join(" "), "/ours/oauth2/v2.0/token");
    assert_eq!(last_authorization(&server), "Bearer of-entra");
}

/// STS, and the portal for single sign-on.
fn aws(request: &Request) -> Response {
    let keys = "<AccessKeyId>of-role</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>\
                <Expiration>2100-01-01T00:00:00Z</Expiration>";
    if header(request, "x-amz-sso_bearer_token") == Some("logged-in") {
        let keys = json!({"accessKeyId": "of-sso", "secretAccessKey": "s", "sessionToken": "t", "expiration": 4102444800000u64});
        reply(200, json!({"roleCredentials": keys}).to_string())
    } else if text(request).contains("role%2Flake") {
        reply(
            200,
            format!(
                "<AssumeRoleResponse><AssumeRoleResult><Credentials>{keys}</Credentials></AssumeRoleResult></AssumeRoleResponse>"
            ),
        )
    } else {
        reply(403, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
    }
}

#[tokio::test]
async fn a_role_or_a_single_sign_on_serves_s3_glue_and_sigv4() {
    let (aws, store, glue, rest) = (issuer(aws), Server::store(), Server::glue(), Server::catalog("s3://lake/w"));
    let on_glue = Lake::s3_at(&store.url).with("type", "glue").with("glue.endpoint", &glue.url);
    let on_rest = Lake::s3_at(&store.url).with("uri", &rest.url).with("rest.sigv4-enabled", "true");
    let catalogs: [&dyn Fn() -> String; 2] = [&|| last_authorization(&glue), &|| last_authorization(&rest)];
    for (mut lake, of_catalog) in [on_glue, on_rest].into_iter().zip(catalogs) {
        lake = lake
            .with("client.region", "eu-west-1")
            .with("client.access-key-id", "own")
            .with("client.secret-access-key", SECRET);
        lake.with_table().await;
        lake.properties.retain(|key, _| !key.contains("access-key"));
        let profile = "[profile work]\nsso_session = corp\nsso_account_id = 1\nsso_role_name = r\n\
                       [sso-session corp]\nsso_region = eu-west-1\nsso_start_url = http://127.0.0.1\n";
        write(&lake, ".aws/config", profile);
        // Named by the SHA-1 of `corp`.
        let login = json!({"accessToken": "logged-in", "expiresAt": "2100-01-01T00:00:00Z"});
        write(&lake, ".aws/sso/cache/ee0bfd2552fbd840c02cc48b6e823320543c450f.json", login);
        let with = |property: &str| {
            let keys =
                [("AWS_ACCESS_KEY_ID", "ambient"), ("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_ENDPOINT_URL", &aws.url)];
            select(lake.shell().envs(keys).args(["-P", property]))
        };
        for (property, key) in [
            ("client.role-arn=arn:aws:iam::1:role/lake", "Credential=of-role/"),
            ("client.profile-name=work", "Credential=of-sso/"),
        ] {
            assert_eq!(with(property), "a\n1\n");
            assert!(of_catalog().contains(key) && last_authorization(&store).contains(key), "{property}");
        }
        for (property, advice) in [
            ("s3.role-arn=arn:aws:iam::1:role/other", "Check s3.role-arn"),
            ("client.profile-name=wrok", "profile wrok gives no credentials"),
        ] {
            let message = with(property);
            assert!(message.contains(advice) && !message.contains(SECRET), "{message}");
        }
    }
}

#[tokio::test]
async fn a_setting_for_credentials_or_tls_that_we_lack_is_refused() {
    let (mut lake, server) = Lake::rest_server();
    for (key, value) in
        [("client.credentials-provider", "com.example.Vault"), ("ssl.client.password", SECRET), ("auth.impl", "x.Y")]
    {
        lake = lake.with(key, value);
        assert_says(&lake.open().await.unwrap_err(), &[key, "cannot be honoured"]);
        lake.properties.remove(key);
    }
    assert_eq!(server.methods(), "");
}

#[tokio::test]
#[ignore = "needs Python and OpenSSL"]
async fn a_catalog_with_its_own_authority_takes_our_certificate() {
    let lake = Lake::disk();
    let mut python = Command::new(variable("EVOLVE_TEST_PYTHON"));
    python.arg(project("tests/reference/tls_catalog.py")).current_dir(lake.folder());
    let mut server = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let uri = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let [authority, certificate, key] =
        ["ca.pem", "client.pem", "client.key"].map(|file| lake.folder().join(file).display().to_string());

    let lake = lake.with("uri", &uri).with("commit.status-check.num-retries", "0");
    assert_says(&lake.open().await.unwrap_err(), &["UnknownIssuer", "ssl.cabundle"]);
    let lake = lake.with("ssl.cabundle", &authority);
    assert_says(&lake.open().await.unwrap_err(), &["ssl.client.cert"]);
    let lake = lake.with("ssl.client.cert", &certificate).with("ssl.client.key", &key);
    lake.open().await.unwrap();
    assert_says(&lake.with("ssl.cabundle", &key).open().await.unwrap_err(), &["holds no certificate"]);
    assert!(server.wait().unwrap().success());
}
