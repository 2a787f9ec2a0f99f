//! What the SQL, Glue and Hive catalogs share. Each keeps, for every table, the location of its metadata file.
//!
//! A commit writes a new file, and then swaps that location from the old file to the new.

use async_trait::async_trait;

use super::commit_status::ReadBack;
use super::evidence::{CommitStatus, check_commit_status, file_name, files_between};
use super::ops::no_transactions;
use super::table::stored_form;
use super::{Table, TableName, TableOps};
use crate::error::Result;
use crate::evolve::model::Definition;
use crate::table::io::FileAccess;
use crate::table::metadata::{Commit, TableMetadata};

#[async_trait]
pub(super) trait Metastore: Send + Sync {
    fn files(&self) -> &FileAccess;

    /// Where the table's metadata file is, if there is such a table.
    async fn metadata_location(&self, name: &TableName) -> Result<Option<String>>;

    /// The folder of a new table that names none.
    async fn default_location(&self, name: &TableName) -> Result<String>;

    /// Gives a name to a table whose first file is written. Fails as [`TableOps::create`] does.
    async fn register(&self, table: &Table) -> Result<()>;

    /// Fails as [`TableOps::commit`] does.
    async fn swap(&self, swap: &Swap<'_>) -> Result<()>;

    /// Registers or swaps several tables at once. Fails as [`TableOps::commit_all`] does.
    async fn swap_all(&self, _commits: &[(Table, Commit)]) -> Result<()> {
        Err(no_transactions())
    }
}

#[async_trait]
impl<M: Metastore> TableOps for M {
    async fn load(&self, name: &TableName) -> Result<Option<Table>> {
        let mut current = self.metadata_location(name).await?;
        while let Some(file) = current {
            let error = match self.files().read(&file).await {
                Ok(bytes) => {
                    return Ok(Some(Table::new(name, TableMetadata::parse(&file, bytes)?, file, self.files())));
                }
                Err(error) => error,
            };
            // Later commits may have deleted the file since we asked for its location.
            current = self.metadata_location(name).await?;
            if current == Some(file) {
                return Err(error);
            }
        }
        Ok(None)
    }

    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table> {
        let table = first_version(&staged(self, name, definition, location).await?, None).await?;
        self.register(&table).await?;
        Ok(table)
    }

    async fn stage(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Option<Table>> {
        staged(self, name, definition, location).await.map(Some)
    }

    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()> {
        if base.is_staged {
            return self.register(&first_version(base, Some(commit)).await?).await;
        }
        let swap = Swap::write(base, commit).await?;
        self.swap(&swap).await?;
        swap.delete_expired().await;
        Ok(())
    }

    async fn commit_all(&self, commits: &[(Table, Commit)]) -> Result<()> {
        self.swap_all(commits).await
    }
}

async fn staged(
    store: &impl Metastore,
    name: &TableName,
    definition: &Definition,
    location: Option<&str>,
) -> Result<Table> {
    let location = match location {
        Some(location) => stored_form(location)?,
        None => store.default_location(name).await?,
    };
    Ok(Table::staged(name, TableMetadata::create(definition, &location)?, store.files()))
}

/// Writes the first file of a staged table.
pub(super) async fn first_version(staged: &Table, first: Option<&Commit>) -> Result<Table> {
    let metadata = match first {
        Some(commit) => staged.metadata.apply(commit, "")?.into(),
        None => staged.metadata.clone(),
    };
    written(Table { metadata, is_staged: false, ..staged.clone() }, 0).await
}

/// Stores the table's metadata as the version `number`.
async fn written(table: Table, number: u32) -> Result<Table> {
    let folder = table.metadata.metadata_folder();
    let suffix = table.metadata.file_suffix();
    let metadata_location = format!("{folder}/{number:05}-{}{suffix}", uuid::Uuid::new_v4());
    table.files.write(&metadata_location, table.metadata.to_file()).await?;
    Ok(Table { metadata_location, ..table })
}

/// A commit whose file is written, but is not the table's yet.
pub(super) struct Swap<'a> {
    pub base: &'a Table,
    commit: &'a Commit,
    pub next: Table,
}

impl<'a> Swap<'a> {
    pub async fn write(base: &'a Table, commit: &'a Commit) -> Result<Self> {
        let metadata = base.metadata.apply(commit, &base.metadata_location)?.into();
        let number = file_name(&base.metadata_location).split_once('-').and_then(|(number, _)| number.parse().ok());
        let next = written(Table { metadata, ..base.clone() }, number.map_or(0, |n: u32| n.saturating_add(1))).await?;
        Ok(Self { base, commit, next })
    }

    /// Reads back whether the swap has happened. No file is ever current twice, so a swap that names the old one can be resent.
    pub async fn find(&self, ops: &dyn TableOps) -> Result<ReadBack<()>> {
        let Self { base, commit, next } = self;
        let Some(now) = ops.load(&base.name).await?.filter(|now| base.is_same_table(now)) else {
            return Ok(ReadBack::Displaced(base.name.conflict()));
        };
        if now.metadata_location == base.metadata_location {
            return Ok(ReadBack::Resend);
        }
        let is_ours = |other: &String| file_name(other) == file_name(&next.metadata_location);
        let status = if is_ours(&now.metadata_location) || now.metadata.previous_files()?.iter().any(is_ours) {
            CommitStatus::Committed
        } else if files_between(base, &now).is_some() {
            CommitStatus::Absent
        } else {
            check_commit_status(base, commit, &now).await
        };
        Ok(match status {
            CommitStatus::Committed => ReadBack::Done(()),
            CommitStatus::Absent => ReadBack::Never(base.name.conflict()),
            CommitStatus::Unclear => ReadBack::Unclear,
        })
    }

    /// Once the swap has happened, removes the versions that the table no longer wants.
    pub async fn delete_expired(&self) {
        for expired in self.base.expired_by(&self.next.metadata) {
            let _ = self.base.files.delete(&expired).await;
        }
    }
}
