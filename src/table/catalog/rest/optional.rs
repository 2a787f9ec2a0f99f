//! Commits to several tables in one request, renames, and views: the parts of the API that not every server has.

use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::super::commit_status::{ReadBack, RequestOutcome};
use super::super::evidence::{find_all, find_commit, find_rename, find_staged, is_safe_to_resend};
use super::super::reply::Reply;
use super::super::view::{View, ViewMetadata};
use super::super::{Table, TableName, concurrency};
use super::client::segment;
use super::{Rest, table};
use crate::error::{Error, Result};
use crate::table::metadata::Commit;

pub(super) const TRANSACTIONS: &str = "transactions/commit";
pub(super) const RENAME: &str = "tables/rename";

impl Rest {
    pub(super) async fn commit_together(&self, commits: &[(Table, Commit)]) -> Result<()> {
        #[derive(Serialize)]
        struct Request<'a> {
            #[serde(rename = "table-changes")]
            changes: Vec<table::Change<'a>>,
        }
        let Some((first, _)) = commits.first() else { return Ok(()) };
        let whole = |(base, commit): &(Table, Commit)| {
            if base.is_staged { commit.creating(&base.metadata) } else { commit.clone() }
        };
        let sent: Vec<_> = commits.iter().map(whole).collect();
        let changes = commits.iter().zip(&sent).map(|((base, _), commit)| table::Change::new(base, commit));
        let body = table::to_json(&Request { changes: changes.collect::<Result<_>>()? })?;
        let call = self.client.call(Method::POST, TRANSACTIONS, body).committing();
        let answered = |reply: Reply| {
            let words = self.client.properties.scrub(&reply.complaint());
            match reply.status.as_u16() {
                204 => RequestOutcome::Done(()),
                // A proxy's login page is a success too.
                200..300 => RequestOutcome::Unknown(self.client.inaccessible(TRANSACTIONS, &words)),
                409 => RequestOutcome::Refused(Error::Conflict(format!(
                    "Another writer came first. The catalog answered {words}"
                ))),
                // Servers that list no endpoints may lack this one, and some look for a table that is to be created.
                404 => RequestOutcome::Refused(Error::Unsupported(format!("The catalog answered {words}"))),
                _ => RequestOutcome::Refused(self.client.refusal(TRANSACTIONS, &reply)),
            }
        };
        let read_back = || {
            find_all(
                commits.iter().map(|(base, commit)| self.find_part(base, commit)).collect(),
                concurrency(&self.files),
            )
        };
        self.client.retry.send_and_check_status(&first.name, || self.client.change(&call, answered), read_back).await
    }

    async fn find_part(&self, base: &Table, commit: &Commit) -> Result<ReadBack<()>> {
        if base.is_staged {
            return find_staged(self, base, commit).await;
        }
        Ok(match find_commit(self, base, commit).await? {
            ReadBack::Wait if is_safe_to_resend(commit, &base.metadata) => ReadBack::Resend,
            finding => finding,
        })
    }

    pub(super) async fn rename_table(&self, table: &Table, to: &TableName) -> Result<()> {
        self.table_route(to)?;
        let identifier = |name: &TableName| -> Value { json!({"namespace": name.namespace, "name": name.name}) };
        let body = json!({"source": identifier(&table.name), "destination": identifier(to)}).to_string();
        let call = self.client.call(Method::POST, RENAME, body).committing();
        let answered = |reply: Reply| match reply.status.as_u16() {
            204 => RequestOutcome::Done(()),
            200..300 => RequestOutcome::Unknown(self.client.inaccessible(RENAME, &reply.complaint())),
            409 => RequestOutcome::Refused(to.taken()),
            _ => RequestOutcome::Refused(self.client.refusal(RENAME, &reply)),
        };
        self.client
            .retry
            .send_and_check_status(&table.name, || self.client.change(&call, answered), || find_rename(self, table, to))
            .await
    }

    pub(super) async fn view(&self, name: &TableName) -> Result<Option<View>> {
        #[derive(Deserialize)]
        struct Loaded {
            metadata: ViewMetadata,
        }
        let route = format!("{}/views/{}", self.namespace_route(&name.namespace)?, segment(&name.name)?);
        let reply = self.client.get(&route).await?;
        let exists = reply.status != StatusCode::NOT_FOUND;
        exists.then(|| Ok(self.client.parse::<Loaded>(&route, &reply)?.metadata.current())).transpose()
    }
}
