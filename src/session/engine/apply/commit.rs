//! Commits what a dry run has planned: whatever can fail comes first, and what one transaction can hold goes in one.

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::operations::{Approved, TableChanges, unmoved};
use crate::error::{Error, Result};
use crate::evolve::syntax::Expected;
use crate::session::engine::change::drop::DropPlanner;
use crate::session::engine::change::ending;
use crate::session::engine::change::rename::RenamePlanner;
use crate::session::engine::context::StatementContext;
use crate::session::engine::permission::Write;
use crate::table::catalog::spell;
use crate::table::metadata::TableMetadata;
use crate::table::transaction::{Operation, TableCommit, commit_all, prepare_all};
use crate::workflow::changeset::{NamespaceIdentifier, NetChange, Spelling, TableIdentifier};

/// How many commits an error names.
const NAMED_COMMITS: usize = 20;

/// A table's statements, and how far their commit has come.
type PendingTable<'a> = (&'a TableChanges, TableCommit<'a>);

/// Commits `net`, and gives the notices for its user.
pub(super) fn run<'a>(
    cx: &'a StatementContext<'a>,
    net: &'a NetChange,
    names: &'a Spelling,
) -> BoxFuture<'a, Result<Vec<String>>> {
    Box::pin(async move {
        if net.is_empty() {
            return Ok(vec![]);
        }
        cx.permit(Write::Definition)?;
        let tables = TableChanges::of(cx, net, names)?;
        let jobs = tables.iter().map(|table| table.jobs(cx)).collect_vec();
        let mut statements =
            jobs.iter().map(|jobs| jobs.iter().map(|job| Approved::new(cx, job)).collect_vec()).collect_vec();
        let mut entries = vec![];
        for (changes, statements) in tables.iter().zip(&mut statements) {
            let operations = statements.iter_mut().map(|statement| statement as &mut dyn Operation).collect();
            entries.push((changes, TableCommit::new(cx.committer(&changes.table), operations)));
        }
        let mut run = Run { cx, net, committed: vec![], commits: 0, reasons: vec![] };
        let outcome = run.all(&mut entries).await;
        for (_, commit) in &mut entries {
            commit.abandon().await;
        }
        outcome.map_err(|error| run.explain(error))?;
        Ok(run.notices())
    })
}

struct Run<'a> {
    cx: &'a StatementContext<'a>,
    net: &'a NetChange,
    /// What has been committed, in words.
    committed: Vec<String>,
    /// How many commits to tables that took.
    commits: usize,
    /// Why it took more than one.
    reasons: Vec<String>,
}

fn select<'m, 'a>(
    entries: &'m mut [PendingTable<'a>],
    test: impl Fn(&TableChanges) -> bool,
) -> Vec<&'m mut TableCommit<'a>> {
    entries.iter_mut().filter(|(table, _)| test(table)).map(|(_, commit)| commit).collect()
}

impl Run<'_> {
    async fn all(&mut self, entries: &mut [PendingTable<'_>]) -> Result<()> {
        let net = self.net;
        prepare_all(&mut select(entries, |table| !table.is_new)).await?;
        let renamed = net.alterations.iter().filter(|table| table.statements.is_empty());
        let as_before = |table: &TableMetadata| Expected { version: Some(table.version()), ..Expected::default() };
        let guards = renamed.map(|table| (table.old_name.clone(), as_before(&table.before))).chain(net.drops.clone());
        let checks = guards.map(|(table, expected)| self.unmoved(table, expected)).collect_vec();
        stream::iter(checks).buffered(self.cx.session.catalogs.concurrency()).try_collect::<Vec<_>>().await?;
        for schema in &net.new_schemas {
            self.create_schema(schema).await?;
        }
        // Again for the older tables, since rewriting may have taken long.
        prepare_all(&mut select(entries, |table| !table.is_late)).await?;

        let catalogs = entries.iter().map(|(each, _)| each.table.catalog.name.clone()).unique().collect_vec();
        if catalogs.len() > 1 {
            self.reasons.push("no transaction spans catalogs".into());
        }
        for catalog in catalogs {
            let is_due = |each: &TableChanges| !each.is_late && each.table.catalog.name == catalog;
            self.in_catalog(entries.iter_mut().filter(|(each, _)| is_due(each)).collect()).await?;
        }
        self.drop_and_rename().await?;
        self.one_by_one(entries.iter_mut().filter(|(each, _)| each.is_late).collect()).await?;
        for schema in &net.dropped_schemas {
            self.cx.cancellation.defer()?;
            self.cx.session.catalogs.get(&schema.catalog)?.ops.drop_namespace(&schema.levels).await?;
            self.committed.push(format!("the drop of the schema {}", spell(&schema.levels)));
        }
        Ok(())
    }

    async fn unmoved(&self, table: TableIdentifier, expected: Expected) -> Result<()> {
        let table = self.cx.resolver().identified(&table)?;
        let found = unmoved(&table, table.load().await?, expected.version.as_deref()).await?;
        table.check_droppable(&found, &expected).await
    }

    async fn create_schema(&mut self, schema: &NamespaceIdentifier) -> Result<()> {
        self.cx.cancellation.defer()?;
        match self.cx.session.catalogs.get(&schema.catalog)?.ops.create_namespace(&schema.levels).await {
            Ok(()) => self.committed.push(format!("the new schema {}", spell(&schema.levels))),
            Err(Error::AlreadyExists(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Tries all in one transaction, then without the new tables, which some servers refuse there, and then alone.
    async fn in_catalog(&mut self, mut entries: Vec<&mut PendingTable<'_>>) -> Result<()> {
        if entries.len() < 2 {
            return self.one_by_one(entries).await;
        }
        let catalog = entries[0].0.table.catalog.clone();
        if !catalog.ops.capabilities().transactions {
            self.reasons.push(format!("the catalog {} has no transactions", catalog.name));
            return self.one_by_one(entries).await;
        }
        let stagings = entries.iter_mut().map(|(_, commit)| commit.stage()).collect_vec();
        let staged: Vec<bool> =
            stream::iter(stagings).buffered(catalog.ops.capabilities().concurrency).try_collect().await?;
        let mut alone: Vec<&mut PendingTable<'_>> = vec![];
        if entries.iter().any(|(_, commit)| commit.creates()) {
            let is_staged = !staged.contains(&false);
            if is_staged {
                match self.together(&mut entries).await {
                    Err(Error::Invalid(_) | Error::Unsupported(_)) => {}
                    outcome => return outcome,
                }
            }
            self.reasons.push(format!("the catalog {} creates no table in a transaction", catalog.name));
            (alone, entries) = entries.into_iter().partition(|(each, _)| each.is_new);
            for (_, commit) in alone.iter_mut() {
                commit.reset();
            }
            // What is likelier to be refused goes first, and a table that was not even staged is.
            if !is_staged {
                self.one_by_one(std::mem::take(&mut alone)).await?;
            }
        }
        match self.together(&mut entries).await {
            Err(Error::Unsupported(why)) if entries.len() > 1 => {
                self.reasons.push(format!(
                    "the catalog {} took no transaction ({})",
                    catalog.name,
                    why.trim_end_matches('.')
                ));
                self.one_by_one(entries).await?;
            }
            outcome => outcome?,
        }
        self.one_by_one(alone).await
    }

    async fn together(&mut self, entries: &mut [&mut PendingTable<'_>]) -> Result<()> {
        let count = entries.len();
        let outcome = commit_all(&mut entries.iter_mut().map(|(_, commit)| commit).collect_vec()).await;
        outcome.map_err(|error| match error {
            Error::UnknownOutcome(text) if count > 1 => Error::UnknownOutcome(format!(
                "{text}\nIt was one transaction on {count} tables. Applying the file again is safe."
            )),
            error => error,
        })?;
        self.committed.extend(entries.iter().map(|(each, _)| each.table.title.clone()));
        self.commits += usize::from(count > 0);
        Ok(())
    }

    async fn one_by_one(&mut self, entries: Vec<&mut PendingTable<'_>>) -> Result<()> {
        for entry in entries {
            self.together(&mut [entry]).await?;
        }
        Ok(())
    }

    async fn drop_and_rename(&mut self) -> Result<()> {
        let net = self.net;
        for (table, expected) in &net.drops {
            let table = self.cx.resolver().identified(table)?;
            ending::run(self.cx, &table, self.cx.mode(), DropPlanner::new(self.cx, &table, expected.clone())).await?;
            self.committed.push(format!("the drop of {}", table.title));
        }
        for step in &net.renames {
            let from = self.cx.resolver().identified(&step.from)?;
            let to = self.cx.resolver().identified(&step.to)?;
            let table = from.require().await?;
            if table.metadata.uuid() != net.alterations[step.table].after.uuid() {
                return Err(Error::Conflict(format!(
                    "{} is another table by now. Make a new plan, and review it.",
                    from.title
                )));
            }
            ending::run(self.cx, &from, self.cx.mode(), RenamePlanner::new(self.cx, &from, &to, table)).await?;
            self.committed.push(format!("the rename of {}", from.title));
        }
        let count = net.drops.len() + net.renames.len();
        self.commits += count;
        if count > 0 {
            self.reasons.push("no transaction can hold a rename or a drop".into());
        }
        Ok(())
    }

    fn explain(&self, error: Error) -> Error {
        let more = self.committed.len().saturating_sub(NAMED_COMMITS);
        let rest = (more > 0).then(|| format!("and {more} more"));
        match (self.committed.iter().take(NAMED_COMMITS).chain(&rest).join(", "), error) {
            (none, error @ (Error::UnknownOutcome(_) | Error::Unfinished(_) | Error::Interrupted))
                if none.is_empty() =>
            {
                error
            }
            (none, error) if none.is_empty() => error.after("No table was changed."),
            (some, error) => error.after(&format!(
                "The apply stopped part-way. Committed are: {some}. Apply the same file again to finish it."
            )),
        }
    }

    fn notices(&self) -> Vec<String> {
        let split =
            format!("This took {} commits, table by table, since {}.", self.commits, self.reasons.join(", and "));
        Vec::from_iter((self.commits > 1).then_some(split))
    }
}
