//! Catalogs and storage: on real servers where they run here, and on servers of the tests' own making.

mod application;
mod assigned_ids;
mod conformance;
mod create_as;
mod credentials;
mod dry_run;
pub mod fake;
mod files;
mod filesystem;
mod gateway;
mod glue;
mod hive;
mod hosted;
mod interrupts;
mod known_properties;
mod paths;
mod patience;
mod peers;
pub mod recording;
mod refusals;
pub mod remote_signing;
mod rest;
mod rest_access;
pub mod server;
mod settings;
mod sql;
mod stores;
mod table_properties;
pub mod thrift;
mod versions;

use datafusion_evolve::{Catalog, Error, Result, Session};
use itertools::Itertools;

use crate::support;

/// A session whose bare names resolve in `namespace` of `catalog`.
fn session_at(catalog: Catalog, namespace: &str) -> Session {
    let session = support::session_on(catalog.clone());
    session.use_namespace(catalog.name(), namespace);
    session
}

/// The result as `1,a;2,b`. A null is empty.
async fn try_run(session: &Session, sql: &str) -> Result<String> {
    let rows = support::cells(&session.sql(sql).await?.collect().await?);
    Ok(rows.iter().map(|row| row.join(",").replace("NULL", "")).join(";"))
}

async fn run(session: &Session, sql: &str) -> String {
    try_run(session, sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
}

async fn failure(session: &Session, sql: &str) -> Error {
    try_run(session, sql).await.expect_err(sql)
}

/// The names of a table's columns, as `a,b`.
async fn columns(session: &Session, table: &str) -> String {
    let frame = session.sql(&format!("SELECT * FROM {table}")).await.unwrap();
    frame.schema().fields().iter().map(|field| field.name()).join(",")
}

/// Asserts that the message has each of `parts`, and that no form of the error has the tests' secret.
#[track_caller]
fn assert_says(error: &Error, parts: &[&str]) {
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in: {message}");
    assert!(!format!("{error} {error:?}").contains(SECRET), "a secret shows in: {error:?}");
}

const SECRET: &str = "hunter2hunter2";
