//! A REST catalog's lists, page by page.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::super::Namespace;
use super::client::{Client, with_query};
use crate::error::Result;

/// Servers that are built on Protobuf leave out a list that is empty.
#[derive(Deserialize)]
struct Page<T> {
    #[serde(alias = "namespaces")]
    identifiers: Option<Vec<T>>,
    #[serde(rename = "next-page-token")]
    next: Option<String>,
}

/// Every namespace, nested ones included.
pub(super) async fn namespaces(client: &Client) -> Result<Vec<Namespace>> {
    let mut all = BTreeSet::new();
    let mut level = vec![Namespace::new()];
    while !level.is_empty() {
        level = futures::stream::iter(level).map(|parent| children(client, parent)).buffered(8).try_concat().await?;
        level.retain(|namespace| all.insert(namespace.clone()));
    }
    Ok(all.into_iter().collect())
}

async fn children(client: &Client, parent: Namespace) -> Result<Vec<Namespace>> {
    let joined = (!parent.is_empty()).then(|| client.join(&parent)).transpose()?;
    // A server without nested namespaces refuses the question, or ignores the parent.
    let empty: &[u16] = if parent.is_empty() { &[] } else { &[400, 403, 404, 406] };
    let all: Vec<Namespace> = list(client, "namespaces", joined.as_deref(), empty).await?;
    Ok(all.into_iter().filter(|child| child.len() > parent.len() && child.starts_with(&parent)).collect())
}

/// The names of the identifiers at `route`, in order. None if the first reply has one of the statuses `empty`.
pub(super) async fn names(client: &Client, route: &str, empty: &[u16]) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Identifier {
        name: String,
    }
    let identifiers: Vec<Identifier> = list(client, route, None, empty).await?;
    Ok(itertools::sorted(identifiers.into_iter().map(|identifier| identifier.name)).collect())
}

async fn list<T: DeserializeOwned>(
    client: &Client,
    route: &str,
    parent: Option<&str>,
    empty: &[u16],
) -> Result<Vec<T>> {
    let size = client.properties.get("rest-page-size");
    let mut items = vec![];
    let mut token = size.map(|_| String::new());
    let mut seen = BTreeSet::new();
    loop {
        let query = [("parent", parent), ("pageSize", size), ("pageToken", token.as_deref())];
        let route = with_query(route, query.into_iter().filter_map(|(key, value)| Some((key, value?))));
        let reply = client.get(&route).await?;
        if seen.is_empty() && empty.contains(&reply.status.as_u16()) {
            return Ok(items);
        }
        let page: Page<T> = client.parse(&route, &reply)?;
        items.extend(page.identifiers.into_iter().flatten());
        match page.next.filter(|next| !next.is_empty()) {
            Some(next) if seen.insert(next.clone()) => token = Some(next),
            Some(_) => return Err(client.inaccessible(&route, "the pages of the list go round in a circle")),
            None => return Ok(items),
        }
    }
}
