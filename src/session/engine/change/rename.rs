//! `ALTER TABLE .. RENAME TO`, and a table's `RENAMED FROM`.

use async_trait::async_trait;

use super::ending::{self, Planner};
use super::statement::run_job;
use super::{Job, Mode};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Name, Plan, PlannedStep, Status};
use crate::evolve::plan::{Consent, plan_rename};
use crate::evolve::syntax::{Change, table_name};
use crate::session::engine::context::StatementContext;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::catalog::{Table, TableName, spell};
use crate::table::transaction::Transaction;
use crate::workflow::changeset::Effect;

pub(in crate::session::engine) struct RenamePlanner<'a> {
    cx: &'a StatementContext<'a>,
    from: &'a ResolvedTable,
    to: &'a ResolvedTable,
    /// The table as the statement found it, which another may have replaced since.
    table: Table,
    /// The steps of the same statement that come before the rename.
    earlier: Vec<PlannedStep>,
}

impl<'a> RenamePlanner<'a> {
    pub fn new(cx: &'a StatementContext<'a>, from: &'a ResolvedTable, to: &'a ResolvedTable, table: Table) -> Self {
        Self { cx, from, to, table, earlier: vec![] }
    }
}

#[async_trait]
impl Planner for RenamePlanner<'_> {
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Plan>> {
        let Some(base) = base.filter(|base| self.table.is_same_table(base)) else {
            return Err(Error::Conflict(format!("Another writer dropped or replaced {} first.", self.from.title)));
        };
        let consent = Consent::to_everything_but(self.cx.session.policy.denied());
        let from = table_name(&self.from.title)?;
        let to = table_name(&self.to.title)?;
        let mut steps = self.earlier.clone();
        let mut step = plan_rename(from, to, obstacle(&base, self.to).await?, &consent);
        if let Some(note) = self.to.ops.capabilities().rename_note.filter(|_| step.can_run()) {
            step.add_note(note);
        }
        steps.push(step);
        let plan = self.from.plan(Some(self.table.metadata.version()), steps);
        self.table = base;
        Ok(Some(plan))
    }

    async fn transaction(&mut self) -> Result<Transaction> {
        self.to.namespace().prepare().await?;
        Ok(Transaction::Rename { table: self.table.clone(), to: self.to.name.clone() })
    }

    async fn committed(&mut self, _: Option<&Table>) -> Result<()> {
        let metadata = self.table.metadata.clone();
        self.cx.record(Effect::Rename { from: self.from.identifier(), to: self.to.identifier(), metadata });
        Ok(())
    }
}

pub(super) async fn to(cx: &StatementContext<'_>, job: &Job<'_>, name: &[Name]) -> Result<Option<Plan>> {
    let base = job.table.load().await?;
    let is_due = job.is_due(cx, base.as_ref()).await?;
    let (true, Some(base)) = (is_due, base) else { return Ok(None) };
    let to = beside(cx, &job.table, name)?;
    if to.name == job.table.name {
        return Ok(Some(job.table.plan(Some(base.metadata.version()), vec![])));
    }
    ending::run(cx, &job.table, job.mode, RenamePlanner::new(cx, &job.table, &to, base)).await
}

/// Evolves the table and then renames it. If the second commit fails, a second run has only that left to do.
pub(super) async fn from(cx: &StatementContext<'_>, job: Job<'_>, name: &[Name]) -> Result<Option<Plan>> {
    let old = beside(cx, &job.table, name)?;
    cx.record(Effect::Stated(old.identifier()));
    let change = Change { renamed_from: None, ..job.change.clone() };
    let job = Job { change: &change, ..job };
    let new = job.table.clone();
    let base = if old.name == new.name { None } else { old.load().await? };
    let Some(base) = base else { return run_job(cx, &job).await };
    if new.load().await?.is_some() {
        invalid!("Both {} and {} exist. If the rename is done, remove RENAMED FROM.", old.title, new.title);
    }
    let planner = || RenamePlanner::new(cx, &old, &new, base.clone());
    let can_rename = ending::run(cx, &old, Mode::Preview, planner()).await?.is_some_and(|plan| plan.can_run());
    let mode = if can_rename { job.mode } else { Mode::Preview };
    let Some(plan) = run_job(cx, &Job { table: old.clone(), mode, ..job }).await? else { return Ok(None) };
    let has_committed = plan.steps.iter().any(|row| row.status == Status::Applied);
    match ending::run(cx, &old, job.mode, RenamePlanner { earlier: plan.steps, ..planner() }).await {
        Err(error) if has_committed => {
            Err(error.after(&format!("{} was changed, but not renamed. Run the statement again.", old.title)))
        }
        outcome => outcome,
    }
}

/// Resolves the other name of a rename. A bare one is in the same schema, as in Spark and PostgreSQL.
fn beside(cx: &StatementContext<'_>, table: &ResolvedTable, name: &[Name]) -> Result<ResolvedTable> {
    let other = match name {
        [bare] => table.sibling(bare.as_str()),
        _ => cx.resolver().table(name)?,
    };
    if other.catalog.name != table.catalog.name {
        invalid!(
            "{} and {} are in different catalogs, and a table stays in its own. Copy it with CREATE TABLE .. AS, then drop it.",
            table.title,
            other.title
        );
    }
    Ok(other)
}

async fn obstacle(table: &Table, to: &ResolvedTable) -> Result<Option<String>> {
    let TableName { namespace, .. } = &to.name;
    Ok(if let Some(why) = to.ops.capabilities().rename_obstacle {
        Some(why.into())
    } else if let Some(why) = to.ops.validate_rename(&table.name).await? {
        Some(why)
    } else if let Err(refusal) = to.ops.validate_table(&to.name, table.metadata.definition(), None) {
        Some(refusal.to_string())
    } else if !to.namespace().exists().await? {
        Some(format!("Schema {0} does not exist. CREATE SCHEMA {0} makes it.", spell(namespace)))
    } else if to.load().await?.is_some() {
        Some(format!("Table {} exists already. Choose another name.", to.title))
    } else {
        to.check_is_no_view().await.err().map(|error| error.to_string())
    })
}
