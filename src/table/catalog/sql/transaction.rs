//! Commits to several tables in one transaction of the database.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::super::commit_status::ReadBack;
use super::super::evidence::{find_all, find_table};
use super::super::metastore::{self, Swap};
use super::super::{Table, TableName, concurrency};
use super::database::RowChange;
use super::{Sql, swap_statement};
use crate::error::{Error, Result};
use crate::table::metadata::Commit;

/// One table's part, whose metadata file is written.
enum Part<'a> {
    Create(Table),
    Swap(Swap<'a>),
}

impl<'a> Part<'a> {
    async fn write((base, commit): &'a (Table, Commit)) -> Result<Self> {
        Ok(if base.is_staged {
            Self::Create(metastore::first_version(base, Some(commit)).await?)
        } else {
            Self::Swap(Swap::write(base, commit).await?)
        })
    }

    async fn find(&self, catalog: &Sql) -> Result<ReadBack<()>> {
        match self {
            Self::Create(table) => find_table(catalog, table).await,
            Self::Swap(swap) => swap.find(catalog).await,
        }
    }
}

impl Sql {
    pub(super) async fn commit_together(&self, commits: &[(Table, Commit)]) -> Result<()> {
        let Some((first, _)) = commits.first() else { return Ok(()) };
        // Two transactions that lock their rows in one order cannot deadlock.
        let writes = commits.iter().sorted_by_key(|(base, _)| &base.name).map(Part::write).collect_vec();
        let parts: Vec<_> = stream::iter(writes).buffered(concurrency(&self.files)).try_collect().await?;
        let insert = self.layout_for_writing().await?.insert_statement();
        let change = |part: &Part| match part {
            Part::Create(table) => {
                self.row_change(&insert, &table.name, &[&table.metadata_location], table.name.taken())
            }
            Part::Swap(Swap { base, next, .. }) => {
                let locations = [&*next.metadata_location, &base.metadata_location];
                self.row_change(&swap_statement(), &base.name, &locations, base.name.conflict())
            }
        };
        let changes = parts.iter().map(change).collect_vec();
        let read_back = || find_all(parts.iter().map(|part| part.find(self)).collect(), concurrency(&self.files));
        self.retry.send_and_check_status(&first.name, || self.database.transact(&changes), read_back).await?;
        for part in &parts {
            if let Part::Swap(swap) = part {
                swap.delete_expired().await;
            }
        }
        Ok(())
    }

    fn row_change(&self, sql: &str, name: &TableName, more: &[&str], otherwise: Error) -> RowChange {
        let key = [self.name.clone(), name.namespace.join("."), name.name.clone()];
        let arguments = key.into_iter().chain(more.iter().map(|argument| argument.to_string())).collect();
        RowChange { sql: sql.into(), arguments, otherwise }
    }
}
