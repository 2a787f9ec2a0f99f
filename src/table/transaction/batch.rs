//! Several tables, each with any number of operations, in one commit.

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use super::driver::{Driver, Operation};
use super::prepare::Prepared;
use super::retry::Retries;
use crate::error::{Error, Result};
use crate::table::catalog::Table;
use crate::table::metadata::Commit;

/// One table of a batch.
pub(crate) struct Member<'a> {
    driver: Driver<'a>,
    /// They run in order, and at least one is there. One that creates the table is alone.
    operations: Vec<Box<dyn Operation + 'a>>,
    /// The table as it was last prepared for, once it has been.
    base: Option<Option<Table>>,
    prepared: Option<Prepared>,
}

impl<'a> Member<'a> {
    pub fn new(driver: Driver<'a>, operations: Vec<Box<dyn Operation + 'a>>) -> Self {
        Self { driver, operations, base: None, prepared: None }
    }

    /// Removes the files that were written for it, unless a commit has named them.
    pub async fn abandon(&mut self) {
        self.driver.uncommitted.remove().await;
    }

    /// Forgets what was prepared, such as a staged table that is now to be created by itself.
    pub fn reset(&mut self) {
        (self.base, self.prepared) = (None, None);
    }

    /// Whether it creates a table, as far as it is prepared.
    pub fn creates(&self) -> bool {
        matches!(self.base, Some(None)) && self.prepared.is_some()
    }

    /// Has the catalog stage a new table, which is what a transaction can hold. False if it would not.
    pub async fn stage(&mut self) -> Result<bool> {
        let Some(Prepared::Create { definition, location }) = &self.prepared else { return Ok(true) };
        let Some(base) = self.driver.ops.stage(self.driver.name, definition, location.as_deref()).await? else {
            return Ok(false);
        };
        self.prepared = Some(Prepared::Update { base, commit: Commit { requirements: vec![], updates: vec![] } });
        Ok(true)
    }

    fn load(&self) -> BoxFuture<'a, Result<Option<Table>>> {
        let Driver { ops, name, cancellation, .. } = self.driver;
        Box::pin(cancellation.unless_requested(ops.load(name)))
    }

    fn is_prepared_for(&self, now: Option<&Table>) -> bool {
        match (&self.base, now) {
            (Some(Some(base)), Some(now)) => base.is_same_version(now),
            (Some(None), None) => true,
            _ => false,
        }
    }

    /// Plans each operation on what those before it would leave, and joins their commits.
    async fn prepare(&mut self, base: Option<Table>) -> Result<()> {
        self.reset();
        for operation in &mut self.operations {
            let so_far = match &self.prepared {
                Some(Prepared::Update { base, commit }) => {
                    Some(Table { metadata: base.metadata.apply(commit, "")?.into(), ..base.clone() })
                }
                _ => base.clone(),
            };
            let Some(transaction) = operation.plan(so_far).await? else { continue };
            match (&mut self.prepared, transaction.prepare(&self.driver.uncommitted).await?) {
                (Some(Prepared::Update { commit, .. }), Some(Prepared::Update { commit: next, .. })) => {
                    commit.append(next)
                }
                (none @ None, first) => *none = first,
                (Some(_), _) => {}
            }
        }
        self.base = Some(base);
        Ok(())
    }
}

/// Loads the tables, and prepares those that are not prepared for what it finds. Gives whether there was one.
pub(crate) async fn prepare_all(members: &mut [&mut Member<'_>]) -> Result<bool> {
    let concurrency = members.iter().map(|member| member.driver.ops.concurrency()).min().unwrap_or(1);
    let loads: Vec<_> = members.iter().map(|member| member.load()).collect();
    let tables: Vec<_> = stream::iter(loads).buffered(concurrency).try_collect().await?;
    let mut has_moved = false;
    // One by one, since a rewrite takes every core.
    for (member, now) in members.iter_mut().zip(tables) {
        if !member.is_prepared_for(now.as_ref()) {
            member.prepare(now).await?;
            has_moved = true;
        }
    }
    Ok(has_moved)
}

/// Commits to all the tables or to none. If there are several, they are of one catalog, which has transactions, and
/// the new ones are staged.
pub(crate) async fn commit_all(members: &mut [&mut Member<'_>]) -> Result<()> {
    let mut retries = Retries::default();
    loop {
        prepare_all(members).await?;
        let due: Vec<_> =
            members.iter().filter_map(|member| Some((&member.driver, member.prepared.as_ref()?))).collect();
        let sent = send(due).await;
        match sent {
            Ok(true) => break,
            Ok(false) => {}
            // A server may refuse in any words what has only lost a race.
            Err(error) => {
                if !matches!(error, Error::Invalid(_)) || !prepare_all(members).await? {
                    return Err(error);
                }
            }
        }
        let existing =
            members.iter().find_map(|member| member.base.as_ref()?.as_ref()).map(|base| base.metadata.clone());
        let is_rewrite = members.iter().flat_map(|member| &member.operations).any(|operation| operation.is_rewrite());
        let may_retry = match existing {
            Some(settings) => retries.wait(&settings, is_rewrite).await,
            None => prepare_all(members).await?,
        };
        if !may_retry {
            // A table that has moved for good explains more.
            prepare_all(members).await?;
            return Err(members[0].operations[0].retries_exhausted());
        }
    }
    for member in members {
        for operation in &mut member.operations {
            operation.committed().await;
        }
    }
    Ok(())
}

/// False if another writer came first.
async fn send(due: Vec<(&Driver<'_>, &Prepared)>) -> Result<bool> {
    let (first, commits) = match &due[..] {
        [] => return Ok(true),
        [(driver, prepared)] => return driver.send(prepared).await,
        [(first, _), ..] => {
            (first, due.iter().map(|(_, prepared)| prepared.in_transaction()).collect::<Result<Vec<_>>>()?)
        }
    };
    first.cancellation.defer()?;
    due.iter().for_each(|(driver, _)| driver.uncommitted.keep());
    match first.ops.commit_all(&commits).await {
        Ok(()) => Ok(true),
        Err(Error::Conflict(_) | Error::AlreadyExists(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

impl Prepared {
    fn in_transaction(&self) -> Result<(Table, Commit)> {
        match self {
            Self::Update { base, commit } => Ok((base.clone(), commit.clone())),
            Self::Create { .. } => {
                Err(Error::Conflict("Another writer dropped a table that was to be created.".into()))
            }
        }
    }
}
