//! A client without keys, whose requests to S3 the catalog signs.

use std::collections::BTreeMap;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use itertools::Itertools;
use serde_json::{Value, json};

use super::fake::catalog::{Catalog, error};
use super::fake::{Request, Response, header, reply};
use super::server::Server;
use crate::lake::{Lake, variable};

fn signed(request: &Request, secret: &str) -> Response {
    let asked: Value = serde_json::from_slice(request.body()).unwrap();
    let text = |key: &str| asked[key].as_str().unwrap();
    let identity = Credentials::new("dummy", secret, None, None, "test").into();
    let mut settings = SigningSettings::default();
    settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    settings.percent_encoding_mode = PercentEncodingMode::Single;
    let parameters = SigningParams::builder().identity(&identity).region(text("region")).name("s3");
    let parameters = parameters.time(SystemTime::now()).settings(settings).build().unwrap().into();
    let mut headers: BTreeMap<String, [String; 1]> = serde_json::from_value(asked["headers"].clone()).unwrap();
    let pairs = headers.iter().map(|(name, [value])| (name.as_str(), value.as_str()));
    let signable = SignableRequest::new(text("method"), text("uri"), pairs, SignableBody::UnsignedPayload).unwrap();
    let added = sign(signable, &parameters).unwrap().into_parts().0;
    headers.extend(added.headers().map(|(name, value)| (name.into(), [value.into()])));
    reply(200, json!({"uri": text("uri"), "headers": headers}).to_string())
}

pub fn signing_catalog(endpoint: &str, secret: &'static str) -> (Lake, Server<Catalog>) {
    let lake = Lake::disk();
    let server = Server::catalog(&format!("s3://lake/{}", lake.namespace));
    server.with(|catalog| {
        catalog.vended = json!({"config": {"s3.endpoint": endpoint, "s3.remote-signing-enabled": "true"}})
    });
    server.intercept(move |_, request| request.uri().path().ends_with("/sign").then(|| signed(request, secret)));
    (lake.with("uri", &server.url).with("s3.endpoint", endpoint).with("token", "mine"), server)
}

/// The last line that the shell prints. It has no keys, in its properties or its environment.
fn last_line(lake: &Lake, sql: &str) -> String {
    let sql = format!("CREATE SCHEMA IF NOT EXISTS {}; {sql}", lake.namespace);
    let output = lake.shell().args(["-c", &sql]).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap().lines().last().unwrap().into()
}

const WRITE_REWRITE_AND_READ: &str = "CREATE TABLE t (city STRING, qty STRING) PARTITIONED BY (city); \
                              INSERT INTO t VALUES ('São Paulo+', '2'), ('Oslo', '40'); \
                              ALTER TABLE t ALTER COLUMN qty TYPE INT USING CAST(qty AS INT); SELECT sum(qty) FROM t";

#[test]
#[ignore = "needs SeaweedFS"]
fn a_store_that_checks_signatures_takes_the_catalogs() {
    let store = variable("EVOLVE_TEST_S3");
    assert_eq!(last_line(&signing_catalog(&store, "dummy-secret").0, WRITE_REWRITE_AND_READ), "42");
    let refusal = last_line(&signing_catalog(&store, "wrong").0, WRITE_REWRITE_AND_READ);
    assert!(refusal.contains("SignatureDoesNotMatch"), "{refusal}");
}

#[test]
fn each_request_is_signed_where_the_table_says() {
    let store = Server::store();
    let (lake, server) = signing_catalog(&store.url, "dummy-secret");
    let signers = || {
        let asked =
            server.requests().into_iter().filter(|request| request.uri().path().ends_with("/sign")).collect_vec();
        assert!(asked.iter().all(|request| header(request, "authorization") == Some("Bearer mine")));
        assert_eq!(store.requests().iter().filter_map(|request| header(request, "authorization")).count(), asked.len());
        asked.iter().map(|request| request.uri().path()).dedup().join(" ")
    };
    assert_eq!(last_line(&lake, WRITE_REWRITE_AND_READ), "42");
    assert_eq!(signers(), format!("/v1/lakes/one%3A1/namespaces/{}/tables/t/sign", lake.namespace));

    server.with(|catalog| {
        catalog.vended["config"]["s3.signer.uri"] = json!(format!("{}/catalog/", server.url));
        catalog.vended["config"]["s3.signer.endpoint"] = json!("v1/signer/7/sign");
    });
    assert_eq!(last_line(&lake, "SELECT min(city) FROM t"), "Oslo");
    assert_eq!(signers(), "/catalog/v1/signer/7/sign");

    server.intercept(|_, request| request.uri().path().ends_with("/sign").then(|| error(403, "not your file")));
    assert!(last_line(&lake, "SELECT * FROM t").contains("not your file"));
    assert_eq!(store.methods(), "");
}

#[test]
fn a_signer_whose_address_has_expired_is_replaced() {
    let store = Server::store();
    let (lake, server) = signing_catalog(&store.url, "dummy-secret");
    assert_eq!(last_line(&lake, WRITE_REWRITE_AND_READ), "42");
    server.with(|catalog| catalog.vended["config"]["s3.signer.endpoint"] = json!("old/sign"));
    server.intercept(|catalog, request| match request.uri().path() {
        "/old/sign" => {
            catalog.vended["config"]["s3.signer.endpoint"] = json!("new/sign");
            Some(error(403, "expired"))
        }
        "/new/sign" => Some(signed(request, "dummy-secret")),
        _ => None,
    });
    server.requests();
    assert_eq!(last_line(&lake, "SELECT sum(qty) FROM t"), "42");
    let requests = server.requests();
    assert_eq!(requests.iter().filter(|request| request.uri().path() == "/old/sign").count(), 1);
    assert_eq!(header(&requests[1], "x-iceberg-access-delegation"), Some("vended-credentials,remote-signing"));
}
