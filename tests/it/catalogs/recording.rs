//! Keeps our requests to REST catalogs in the file `EVOLVE_TEST_REQUESTS`, which tests/reference/openapi.py checks.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Write};

use itertools::Itertools;
use serde_json::json;

use super::fake::{Request, header};
use super::server::read_request;
use crate::proxy;

const FILE: &str = "EVOLVE_TEST_REQUESTS";

pub fn record(request: &Request) {
    if header(request, "user-agent").is_some_and(|agent| agent.starts_with("datafusion-evolve")) {
        record_own(request);
    }
}

/// Records a request that only our client can have sent, whatever its user agent.
pub fn record_own(request: &Request) {
    let Some(file) = std::env::var_os(FILE).filter(|_| request.uri().path().starts_with("/v1/")) else {
        return;
    };
    let line = json!({
        "method": request.method().as_str(),
        "uri": request.uri().to_string(),
        "headers": headers(request),
        "body": String::from_utf8_lossy(request.body()),
    });
    // In one piece, as many threads append.
    File::options().append(true).create(true).open(file).unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn headers(request: &Request) -> BTreeMap<&str, &str> {
    request.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect()
}

/// `url`, or a proxy to it while requests are kept.
pub fn recorded(url: String) -> String {
    if std::env::var_os(FILE).is_none() {
        return url;
    }
    watched(&url, record)
}

/// The URL of a proxy to `url`, which passes each request on once `watch` has returned.
pub fn watched(url: &str, watch: impl Fn(&Request) + Clone + Send + 'static) -> String {
    proxy::before(url, move |client, mut server| {
        let mut client = BufReader::new(client);
        while let Some(request) = read_request(&mut client) {
            watch(&request);
            let lines = headers(&request).iter().map(|(name, value)| format!("{name}: {value}\r\n")).join("");
            let head = format!("{} {} HTTP/1.1\r\n{lines}\r\n", request.method(), request.uri());
            server.write_all(&[head.as_bytes(), request.body()].concat())?;
        }
        Ok(())
    })
}
