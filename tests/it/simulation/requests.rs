//! What a request is for.

use serde_json::Value;

use super::metastore;
use crate::catalogs::fake::glue::operation;
use crate::catalogs::fake::{Request, decode, query};

/// Whether the request is for a catalog's server, and not the store.
pub fn is_for_catalog(request: &Request) -> bool {
    !request.uri().path().starts_with("/bucket")
}

pub fn is_for_rest(request: &Request) -> bool {
    request.uri().path().starts_with("/v1/")
}

pub fn is_read(request: &Request) -> bool {
    request.method().is_safe()
        || operation(request).is_some_and(|name| name.starts_with("Get"))
        || stage_create(request) == Some(true)
        || metastore::method(request)
            .is_some_and(|name| name.starts_with("get") || ["show_locks", "set_ugi"].contains(&name))
}

/// Whether it changes a table, or writes a metadata file that may become a table's.
pub fn is_commit(request: &Request) -> bool {
    match metastore::method(request) {
        Some(name) => name.starts_with("alter") || name.starts_with("create"),
        None if is_for_catalog(request) => !is_read(request),
        None => request.method() == "PUT" && subject(request).ends_with(".json"),
    }
}

/// Whether it may read or move a table's current version.
pub fn is_for_version(request: &Request) -> bool {
    let key = subject(request);
    let parts: Vec<_> = key.split('/').collect();
    is_for_catalog(request)
        || key.ends_with(".metadata.json")
        || matches!(parts[..], [_, _, "metadata", "" | "version-hint.text"])
}

/// The flag `stage-create`, if the request asks a REST server for a new table.
pub fn stage_create(request: &Request) -> Option<bool> {
    if !request.uri().path().ends_with("/tables") {
        return None;
    }
    serde_json::from_slice::<Value>(request.body()).ok()?["stage-create"].as_bool()
}

/// The route, key or listed prefix that a request is about.
pub fn subject(request: &Request) -> String {
    let deleted = || Some(str::from_utf8(request.body()).ok()?.split_once("<Key>")?.1.split_once('<')?.0.to_owned());
    let in_query = query(request, "prefix").or_else(|| query(request, "delete").and_then(|_| deleted()));
    in_query.unwrap_or_else(|| decode(request.uri().path()).trim_start_matches("/bucket/").into())
}

/// The updates of a commit to a REST server.
pub fn updates(request: &Request) -> Vec<Value> {
    let mut body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
    body.get_mut("updates").and_then(|updates| serde_json::from_value(updates.take()).ok()).unwrap_or_default()
}
