//! A catalog behind Iceberg's REST API.
//!
//! The client of `iceberg-catalog-rest` cannot send our commits, renew a token or tell a lost reply from a refusal.

mod auth;
mod client;
mod listing;
mod oauth;
mod optional;
mod signing;
mod table;

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use http::{Method, StatusCode};
use object_store::client::HttpClient;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::commit_status::{ReadBack, RequestOutcome, pause};
use super::evidence::{find_commit, find_creation, find_staged, is_safe_to_resend};
use super::names::{check_folder_name, namespace_absent, namespace_not_empty, namespace_taken};
use super::ops::check_namespace_status;
use super::reply::Reply;
use super::table::stored_form;
use super::{Capabilities, CatalogOps, Namespace, Table, TableName, TableOps, View};
use crate::error::{Error, Result};
use crate::evolve::model::Definition;
use crate::table::io::{FileAccess, Properties};
use crate::table::metadata::Commit;
use client::{Call, Client, segment, with_query};

const UPDATE_TABLE: &str = "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}";

const NO_RENAME: &str =
    "The catalog's server does not offer to rename a table. Copy it with CREATE TABLE .. AS, then drop it.";

#[derive(Debug)]
pub(super) struct Rest {
    client: Arc<Client>,
    pub files: FileAccess,
}

impl Rest {
    pub async fn connect(properties: &Properties, files: FileAccess, http: HttpClient) -> Result<Self> {
        let client = Client::connect(properties, http).await?;
        Ok(Self { files: files.with_properties(&client.properties), client: Arc::new(client) })
    }

    fn namespace_route(&self, namespace: &Namespace) -> Result<String> {
        Ok(format!("namespaces/{}", segment(&self.client.join(namespace)?)?))
    }

    fn table_route(&self, name: &TableName) -> Result<String> {
        Ok(format!("{}/tables/{}", self.namespace_route(&name.namespace)?, segment(&name.name)?))
    }

    /// Glue's endpoint makes up no location. Other servers have layouts of their own, which are left to them.
    async fn default_location(&self, name: &TableName) -> Result<Option<String>> {
        if self.client.properties.get("rest.signing-name") != Some("glue") {
            return Ok(None);
        }
        let route = self.namespace_route(&name.namespace)?;
        let namespace: Value = self.client.parse(&route, &self.client.get(&route).await?)?;
        let folder = ["location", "locationUri"].iter().find_map(|key| namespace["properties"][key].as_str());
        let Some(folder) = folder.filter(|folder| !folder.is_empty()) else { return Ok(None) };
        check_folder_name(&name.name)?;
        Ok(Some(format!("{}/{}", folder.trim_end_matches('/'), name.name)))
    }

    async fn creation(
        &self,
        name: &TableName,
        definition: &Definition,
        location: Option<&str>,
        stage: bool,
    ) -> Result<Call> {
        self.table_route(name)?;
        let location = match location {
            Some(location) => Some(stored_form(location)?),
            None => self.default_location(name).await?,
        };
        let body = table::creation(name, definition, location, stage)?;
        Ok(self.client.call(Method::POST, &format!("{}/tables", self.namespace_route(&name.namespace)?), body))
    }

    fn created(&self, name: &TableName, call: &Call, reply: &Reply) -> RequestOutcome<Table> {
        match reply.status.as_u16() {
            200..300 => (self.table_route(name))
                .and_then(|route| table::parse(&self.client, &route, name, reply, &self.files))
                .map_or_else(RequestOutcome::Unknown, RequestOutcome::Done),
            404 => RequestOutcome::Refused(namespace_absent(&name.namespace)),
            409 => RequestOutcome::Refused(name.taken()),
            _ => RequestOutcome::Refused(self.client.refusal(&call.route, reply)),
        }
    }

    fn update(&self, base: &Table, commit: &Commit) -> Result<Call> {
        let body = table::to_json(&table::Change::new(base, commit)?)?;
        let mut call = self.client.call(Method::POST, &self.table_route(&base.name)?, body);
        call.table_token = base.files.vended_properties(base.metadata.location()).get("token").map(Into::into);
        Ok(call.committing())
    }

    fn updated(&self, name: &TableName, call: &Call, reply: &Reply) -> RequestOutcome<()> {
        /// The reply to a commit. A proxy's login page is a success too, but has no such key.
        #[derive(Deserialize)]
        struct Committed {
            #[serde(rename = "metadata")]
            _metadata: IgnoredAny,
        }
        match reply.status.as_u16() {
            200..300 => self
                .client
                .parse::<Committed>(&call.route, reply)
                .map_or_else(RequestOutcome::Unknown, |_| RequestOutcome::Done(())),
            404 | 409 => {
                let words = self.client.properties.scrub(&reply.complaint());
                RequestOutcome::Refused(Error::Conflict(format!("{} The catalog answered {words}", name.conflict())))
            }
            _ => RequestOutcome::Refused(self.client.refusal(&call.route, reply)),
        }
    }

    /// Creates or drops a namespace, so that whether it exists becomes `exists`.
    async fn change_namespace(&self, namespace: &Namespace, exists: bool, call: Call) -> Result<()> {
        let answered = |reply: Reply| match reply.status.as_u16() {
            200..300 => RequestOutcome::Done(()),
            409 if exists => RequestOutcome::Refused(namespace_taken(namespace)),
            409 => RequestOutcome::Refused(namespace_not_empty(namespace)),
            404 if !exists => RequestOutcome::Refused(namespace_absent(namespace)),
            _ => RequestOutcome::Refused(self.client.refusal(&call.route, &reply)),
        };
        check_namespace_status(self, namespace, exists, self.client.change(&call, answered).await).await
    }

    async fn create_staged(&self, staged: &Table, commit: &Commit) -> Result<()> {
        let call = self.update(staged, &commit.creating(&staged.metadata))?;
        let send = || self.client.change(&call, |reply| self.updated(&staged.name, &call, &reply));
        self.client.retry.send_and_check_status(&staged.name, send, || find_staged(self, staged, commit)).await
    }
}

#[async_trait]
impl TableOps for Rest {
    async fn load(&self, name: &TableName) -> Result<Option<Table>> {
        let Ok(route) = self.table_route(name) else { return Ok(None) };
        let reply = self.client.get(&route).await?;
        let exists = reply.status != StatusCode::NOT_FOUND;
        exists.then(|| table::parse(&self.client, &route, name, &reply, &self.files)).transpose()
    }

    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table> {
        let call = self.creation(name, definition, location, false).await?.committing();
        let send = || self.client.change(&call, |reply| self.created(name, &call, &reply));
        self.client.retry.send_and_check_status(name, send, || find_creation(self, name, definition)).await
    }

    async fn stage(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Option<Table>> {
        let call = self.creation(name, definition, location, true).await?;
        let mut waits = self.client.retry.waits();
        loop {
            match self.client.change(&call, |reply| self.created(name, &call, &reply)).await {
                RequestOutcome::Done(table) => return Ok(Some(Table { is_staged: true, ..table })),
                RequestOutcome::Unsent(error) | RequestOutcome::Throttled(error, _) => return Err(error),
                RequestOutcome::Unknown(_) | RequestOutcome::Deferred(..) if let Some(wait) = waits.next() => {
                    pause(wait).await
                }
                // Whatever else keeps the server from staging, a plain creation will meet it again, or get by.
                _ => return Ok(None),
            }
        }
    }

    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()> {
        if base.is_staged {
            return self.create_staged(base, commit).await;
        }
        let name = &base.name;
        let call = self.update(base, commit)?;
        let sent = Instant::now();
        let read_back = || async {
            let finding = find_commit(self, base, commit).await?;
            // Half the lifetime leaves room for the pause before the resend, and for its journey.
            let keyed = self.client.key_lifetime.is_some_and(|lifetime| sent.elapsed() < lifetime / 2);
            Ok(match finding {
                ReadBack::Wait if keyed || is_safe_to_resend(commit, &base.metadata) => ReadBack::Resend,
                finding => finding,
            })
        };
        let send = || self.client.change(&call, |reply| self.updated(name, &call, &reply));
        self.client.retry.send_and_check_status(name, send, read_back).await
    }

    async fn commit_all(&self, commits: &[(Table, Commit)]) -> Result<()> {
        self.commit_together(commits).await
    }
}

#[async_trait]
impl CatalogOps for Rest {
    fn capabilities(&self) -> Capabilities {
        let is_set =
            |key, value: &str| self.client.properties.get(key).is_some_and(|it| it.eq_ignore_ascii_case(value));
        let renames = self.client.offers("POST", optional::RENAME).unwrap_or(true);
        Capabilities {
            transactions: !is_set("rest.transactions-enabled", "false")
                && self.client.offers("POST", optional::TRANSACTIONS).unwrap_or(true),
            views: self.client.offers("GET", "/views").unwrap_or_else(|| is_set("view-endpoints-supported", "true")),
            purge: true,
            rename_obstacle: (!renames).then_some(NO_RENAME),
            assigns_ids: true,
            ..Capabilities::default()
        }
    }

    async fn list_namespaces(&self) -> Result<Vec<Namespace>> {
        listing::namespaces(&self.client).await
    }

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool> {
        let Ok(route) = self.namespace_route(namespace) else { return Ok(false) };
        // Not every server answers HEAD.
        let reply = self.client.get(&route).await?;
        Ok(reply.status != StatusCode::NOT_FOUND && self.client.parse::<IgnoredAny>(&route, &reply).map(|_| true)?)
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.namespace_route(namespace)?;
        let body = json!({"namespace": namespace, "properties": {}}).to_string();
        self.change_namespace(namespace, true, self.client.call(Method::POST, "namespaces", body)).await
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        let call = self.client.call(Method::DELETE, &self.namespace_route(namespace)?, "");
        self.change_namespace(namespace, false, call).await
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let Ok(route) = self.namespace_route(namespace) else { return Ok(vec![]) };
        listing::names(&self.client, &format!("{route}/tables"), &[404]).await
    }

    async fn check_writable(&self) -> Result<()> {
        let endpoints = &self.client.endpoints;
        if endpoints.is_empty() || endpoints.iter().any(|endpoint| endpoint == UPDATE_TABLE) {
            return Ok(());
        }
        Err(Error::Unsupported(
            "The catalog is read-only: it lists no endpoint that updates a table. Connect to one that does.".into(),
        ))
    }

    async fn rename(&self, table: &Table, to: &TableName) -> Result<()> {
        self.rename_table(table, to).await
    }

    async fn list_views(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let Some(route) = self.namespace_route(namespace).ok().filter(|_| self.capabilities().views) else {
            return Ok(vec![]);
        };
        listing::names(&self.client, &format!("{route}/views"), &[404]).await
    }

    async fn load_view(&self, name: &TableName) -> Result<Option<View>> {
        self.view(name).await
    }

    async fn drop_table(&self, name: &TableName, purge: bool) -> Result<()> {
        let route = self.table_route(name).map_err(|_| name.absent())?;
        let call = self.client.call(Method::DELETE, &with_query(&route, [("purgeRequested", &*purge.to_string())]), "");
        let call = call.committing();
        let answered = |reply: Reply| match reply.status.as_u16() {
            200..300 => RequestOutcome::Done(()),
            404 => RequestOutcome::Refused(name.absent()),
            // S3 Tables drop nothing without its data.
            _ if !purge && reply.complaint().to_lowercase().contains("purge") => {
                RequestOutcome::Refused(Error::Invalid(format!(
                    "The catalog drops {name} only together with its data, for good. If you want that, write \
                 DROP TABLE {name} PURGE. It answered {}",
                    self.client.properties.scrub(&reply.complaint())
                )))
            }
            _ => RequestOutcome::Refused(self.client.refusal(&route, &reply)),
        };
        self.client.retry.drop_and_check_status(self, name, || self.client.change(&call, answered)).await
    }
}
