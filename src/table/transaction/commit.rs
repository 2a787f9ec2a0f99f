//! The one loop that prepares, sends, checks and retries a commit, for one table or several.

use futures::{StreamExt, TryStreamExt, stream};

use super::prepare::Prepared;
use super::retry::Retries;
use super::{Committer, TableCommit, outcome, repair};
use crate::error::{Error, Result};
use crate::table::catalog::{CommitStatus, Table};

/// Commits to all the tables or to none. If there are several, they are of one catalog, which has transactions, and
/// the new ones are staged.
pub(crate) async fn commit_all(tables: &mut [&mut TableCommit<'_>]) -> Result<()> {
    let mut retries = Retries::default();
    loop {
        let found = load_all(tables).await?;
        // An attempt that was taken for lost may have taken effect since.
        if tables.iter().zip(&found).any(|(table, now)| outcome::has_snapshot(table, now.as_ref())) {
            break;
        }
        let has_planned = prepare_moved(tables, found).await?;
        // A server checks too little of what a rewrite of hours took for granted. This leaves it one request to miss.
        let is_exposed = |table: &TableCommit| {
            table.committer.ops.capabilities().assigns_ids && table.update().is_some_and(|it| it.rests_on_data)
        };
        let is_outdated = has_planned && tables.iter().any(|table| is_exposed(table)) && has_moved(tables).await?;
        if !is_outdated && send(tables).await? {
            break;
        }
        tables.iter().try_for_each(|table| table.committer.cancellation.resume())?;
        if !retries.wait(tables.iter().filter_map(|table| table.update()).collect()).await {
            return Err(tables[0].operations[0].retries_exhausted());
        }
    }
    let mut finished = Ok(());
    for table in tables.iter_mut().filter(|table| table.has_transaction) {
        let now = match table.update() {
            Some(update) => repair::check(&table.committer, update).await?,
            None => None,
        };
        for operation in &mut table.operations {
            finished = finished.and(operation.committed(now.as_ref()).await);
        }
    }
    finished
}

/// Loads the tables, and prepares those that are not prepared for what it finds.
pub(crate) async fn prepare_all(tables: &mut [&mut TableCommit<'_>]) -> Result<()> {
    let found = load_all(tables).await?;
    prepare_moved(tables, found).await.map(drop)
}

async fn load_all(tables: &mut [&mut TableCommit<'_>]) -> Result<Vec<Option<Table>>> {
    let concurrency = tables.iter().map(|table| table.committer.ops.capabilities().concurrency).min().unwrap_or(1);
    let loads: Vec<_> = tables.iter().map(|table| table.load()).collect();
    stream::iter(loads).buffered(concurrency).try_collect().await
}

/// Prepares the tables that have moved, and gives whether there was one.
async fn prepare_moved(tables: &mut [&mut TableCommit<'_>], found: Vec<Option<Table>>) -> Result<bool> {
    let mut has_planned = false;
    // One by one, since a rewrite takes every core.
    for (table, now) in tables.iter_mut().zip(found) {
        if !table.is_prepared_for(now.as_ref()) {
            Box::pin(prepare_or_follow(table, now)).await?;
            has_planned = true;
        }
    }
    Ok(has_planned)
}

/// Prepares the table. A file that has vanished meanwhile may have been expired, and then a later version does without it.
async fn prepare_or_follow(table: &mut TableCommit<'_>, mut base: Option<Table>) -> Result<()> {
    loop {
        let absent = match table.prepare(base.clone()).await {
            Err(absent @ Error::NotFound(_)) => absent,
            prepared => return prepared,
        };
        let has_lost_snapshots = |(before, now): &(Table, Table)| {
            let both = before.metadata.snapshots().ok().zip(now.metadata.snapshots().ok());
            both.is_some_and(|(before, now)| before.keys().any(|id| !now.contains_key(id)))
        };
        let Some(before) = base else { return Err(absent) };
        let moved = Some(before).zip(table.load().await.ok().flatten()).filter(has_lost_snapshots);
        base = Some(moved.ok_or(absent)?.1);
    }
}

async fn has_moved(tables: &mut [&mut TableCommit<'_>]) -> Result<bool> {
    let found = load_all(tables).await?;
    Ok(tables.iter().zip(&found).any(|(table, now)| !table.is_prepared_for(now.as_ref())))
}

/// Sends what is prepared. False if another writer came first.
async fn send(tables: &mut [&mut TableCommit<'_>]) -> Result<bool> {
    let due: Vec<_> = tables.iter().filter_map(|table| Some((&table.committer, table.prepared.as_ref()?))).collect();
    let Some((first, prepared)) = due.first().copied() else { return Ok(true) };
    first.cancellation.defer()?;
    for (committer, _) in due.iter() {
        committer.uncommitted.keep();
    }
    let sent = if due.len() == 1 { prepared.send(first.ops, first.name).await } else { send_together(&due).await };
    match sent {
        Ok(()) => Ok(true),
        // A second attempt might meet another table under the name.
        Err(error) if matches!(prepared, Prepared::Rename { .. } | Prepared::Drop { .. }) => Err(error),
        Err(Error::Conflict(_)) => Ok(false),
        Err(unknown @ Error::UnknownOutcome(_)) => match outcome::search_manifests(&due).await {
            Ok(CommitStatus::Committed) => Ok(true),
            Ok(CommitStatus::Absent) => Ok(false),
            Ok(CommitStatus::Unclear) | Err(_) => Err(unknown),
        },
        // Any refusal may be a lost race. Java answers 400 if another branch has taken the sequence number.
        Err(_) if has_moved(tables).await.unwrap_or(false) => Ok(false),
        Err(error) => Err(error),
    }
}

async fn send_together(due: &[(&Committer<'_>, &Prepared)]) -> Result<()> {
    let part = |prepared: &Prepared| match prepared {
        Prepared::Update(update) => Ok((update.base.clone(), update.commit.clone())),
        _ => Err(Error::Conflict("Another writer dropped a table that was to be created.".into())),
    };
    let commits = due.iter().map(|(_, prepared)| part(prepared)).collect::<Result<Vec<_>>>()?;
    due[0].0.ops.commit_all(&commits).await
}
