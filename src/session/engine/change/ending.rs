//! How every plan ends: it is shown, or refused, or committed and marked as applied.

use std::sync::Arc;

use async_trait::async_trait;

use super::views;
use crate::error::{Error, Result};
use crate::evolve::model::{Plan, Schema};
use crate::session::engine::context::StatementContext;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::catalog::Table;
use crate::table::transaction::{Operation, Transaction};

/// What becomes of a plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::session::engine) enum Mode {
    /// The plan is only shown.
    Preview,
    /// The plan is committed to an overlay. The steps stay `ok`, and a blocked plan is no error.
    DryRun,
    Commit,
}

/// One kind of statement, planned anew for each version of its table.
#[async_trait]
pub(in crate::session::engine) trait Planner: Send {
    /// The plan for the table as it is now. `None` if the statement is skipped.
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Plan>>;

    /// Writes the data files of the last plan, if it has any, and gives it again with what that has shown.
    async fn write(&mut self) -> Result<Option<Plan>> {
        Ok(None)
    }

    /// The transaction that carries out the last plan.
    async fn transaction(&mut self) -> Result<Transaction>;

    /// Called once that has taken effect, as [`Operation::committed`] is.
    async fn committed(&mut self, _now: Option<&Table>) -> Result<()> {
        Ok(())
    }

    fn needs_table(&self) -> bool {
        true
    }
}

/// Plans the statement and ends it as `mode` says. `None` if it was skipped.
pub(in crate::session::engine) async fn run(
    cx: &StatementContext<'_>,
    table: &ResolvedTable,
    mode: Mode,
    planner: impl Planner,
) -> Result<Option<Plan>> {
    let mut ending = Ending::new(cx, table, mode, planner);
    cx.committer(table).commit(&mut ending).await?;
    Ok(ending.plan)
}

/// A planner as the commit loop sees it: only a plan that can run becomes a transaction.
pub(in crate::session::engine) struct Ending<'a, P> {
    cx: &'a StatementContext<'a>,
    table: &'a ResolvedTable,
    mode: Mode,
    pub planner: P,
    /// The last plan.
    pub plan: Option<Plan>,
}

impl<'a, P: Planner> Ending<'a, P> {
    pub fn new(cx: &'a StatementContext<'a>, table: &'a ResolvedTable, mode: Mode, planner: P) -> Self {
        Self { cx, table, mode, planner, plan: None }
    }

    /// Whether the plan goes on to its commit. Fails if it should have, and cannot run.
    async fn passes(&mut self, mut plan: Plan, before: &Schema) -> Result<bool> {
        views::warn(self.cx, self.table, self.mode, before, &mut plan).await;
        let can_run = plan.can_run();
        if self.mode == Mode::Commit && !can_run {
            return Err(Error::Blocked(Box::new(plan)));
        }
        self.plan = Some(plan);
        Ok(can_run && self.mode != Mode::Preview)
    }
}

#[async_trait]
impl<P: Planner> Operation for Ending<'_, P> {
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Transaction>> {
        self.plan = None;
        let before = base.as_ref().map_or_else(Arc::default, |base| base.metadata.definition().schema.clone());
        let Some(plan) = self.planner.plan(base).await? else { return Ok(None) };
        if !self.passes(plan, &before).await? {
            return Ok(None);
        }
        if self.mode == Mode::Commit
            && let Some(plan) = self.planner.write().await?
        {
            self.passes(plan, &before).await?;
        }
        self.planner.transaction().await.map(Some)
    }

    async fn committed(&mut self, now: Option<&Table>) -> Result<()> {
        if let (Mode::Commit, Some(plan)) = (self.mode, &mut self.plan) {
            plan.mark_applied();
        }
        self.planner.committed(now).await
    }

    fn needs_table(&self) -> bool {
        self.planner.needs_table()
    }

    fn retries_exhausted(&self) -> Error {
        Error::Conflict(format!(
            "Other writers kept committing to {} first. This statement changed nothing. \
             Run it again, or raise the table's commit.retry.num-retries.",
            self.table.title
        ))
    }
}
