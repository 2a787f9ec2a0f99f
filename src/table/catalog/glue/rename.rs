//! Glue cannot rename. So the entry is copied, and the old one retired: made no table's, and then deleted.
//!
//! `DeleteTable` takes no `VersionId`. Deleted at once, the old entry would take along a commit that came after the copy.

use serde_json::Value;

use super::super::commit_status::ReadBack;
use super::super::hive_style::{METADATA_LOCATION, PREVIOUS_METADATA_LOCATION, TABLE_TYPE, is_iceberg};
use super::super::{Table, TableName};
use super::{Glue, entry, key};
use crate::error::{Error, Result};

pub(super) const NOTE: &str = "Glue gets a new entry: Lake Formation's grants and the table's optimizers stay behind.";

/// Why this entry cannot be renamed. Glue passes an update of a link on, so retiring one would retire its owner's table.
pub(super) fn obstacle(name: &TableName, entry: &Value) -> Option<String> {
    let target = entry.get("TargetTable").filter(|target| target.is_object())?;
    let [database, table] = ["DatabaseName", "Name"].map(|key| target[key].as_str().unwrap_or_default());
    Some(format!("{name} is a resource link to {database}.{table}. Create a link of the new name in Glue instead."))
}

impl Glue {
    pub(super) async fn rename_entry(&self, table: &Table, to: &TableName) -> Result<()> {
        let from = &table.name;
        let copy = Table { name: to.clone(), ..table.clone() };
        let current = self.entry(from).await?.filter(|(_, file)| *file == table.metadata_location);
        let (current, _) = current.ok_or_else(|| from.conflict())?;
        if let Some(why) = obstacle(from, &current) {
            return Err(Error::Unsupported(why));
        }
        let input = entry::input(to, &current);
        let find_copy = || async {
            Ok(match self.parameters(to).await? {
                Some(found) if found[METADATA_LOCATION] == table.metadata_location.as_str() => ReadBack::Done(()),
                Some(_) => ReadBack::Never(to.taken()),
                None => ReadBack::Resend,
            })
        };
        self.client.retry.send_and_check_status(to, || self.create_entry(to, input.clone()), find_copy).await?;

        let unfinished = |cause: Error| {
            Error::UnknownOutcome(format!(
                "The rename stopped halfway, and Glue may have both {from} and {to}. Keep the one with the newer \
                 {METADATA_LOCATION}, and delete the other's entry in Glue. {cause}"
            ))
        };
        match self.retire(table, to).await {
            Err(cause @ Error::UnknownOutcome(_)) => Err(unfinished(cause)),
            Err(refusal) => Err(self.retire(&copy, from).await.map_or_else(unfinished, |()| refusal)),
            Ok(()) => Ok(()),
        }
    }

    /// Removes the entry of `table`, unless it has moved on. After any error but `UnknownOutcome` it is still a table's.
    async fn retire(&self, table: &Table, successor: &TableName) -> Result<()> {
        let name = &table.name;
        let mark = format!("RENAMED TO {successor}");
        let retired = |entry: &Value| {
            let mut input = entry::input(name, entry);
            if let Some(parameters) = input["Parameters"].as_object_mut() {
                let file = parameters.remove(METADATA_LOCATION).unwrap_or_default();
                parameters
                    .extend([(PREVIOUS_METADATA_LOCATION.into(), file), (TABLE_TYPE.into(), mark.as_str().into())]);
            }
            input
        };
        let find_mark = || async {
            Ok(match self.parameters(name).await?.unwrap_or_default() {
                found if found[TABLE_TYPE] == mark.as_str() => ReadBack::Done(()),
                found if !is_iceberg(found[TABLE_TYPE].as_str()) => ReadBack::Unclear,
                found if found[METADATA_LOCATION] == table.metadata_location.as_str() => ReadBack::Resend,
                _ => ReadBack::Never(name.conflict()),
            })
        };
        if let Err(error) =
            self.client.retry.send_and_check_status(name, || self.update_entry(table, retired), find_mark).await
        {
            // Another rename may have retired it, and count on the copy.
            return Err(if matches!(self.entry(name).await, Ok(Some(_))) {
                error
            } else {
                name.unknown_outcome(error)
            });
        }
        let find_gap = || async {
            let is_there = self.parameters(name).await?.is_some_and(|found| found[TABLE_TYPE] == mark.as_str());
            Ok(if is_there { ReadBack::Wait } else { ReadBack::Done(()) })
        };
        let deleted = self
            .client
            .retry
            .send_and_check_status(name, || self.change("DeleteTable", key(name), &[]), find_gap)
            .await;
        deleted.map_err(|error| {
            Error::UnknownOutcome(format!("The entry {name} is marked {mark}, but is still there. {error}"))
        })
    }

    /// Of an entry of any kind.
    async fn parameters(&self, name: &TableName) -> Result<Option<Value>> {
        Ok(self.client.get("GetTable", key(name)).await?.map(|reply| reply["Table"]["Parameters"].clone()))
    }
}
