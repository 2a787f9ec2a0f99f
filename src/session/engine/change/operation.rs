//! A change as the transaction's driver sees it: planned anew for each version of the table.

use async_trait::async_trait;

use super::job::{Job, Mode};
use super::planner::{ChangePlanner, PlannedChange};
use super::{catalog_limits, race};
use crate::error::{Error, Result};
use crate::evolve::model::{Plan, Status};
use crate::session::engine::context::StatementContext;
use crate::session::engine::policy;
use crate::table::catalog::Table;
use crate::table::transaction::{Operation, Transaction};

/// Plans the change and, unless it is a preview, commits it. `None` if it was skipped.
pub(in crate::session::engine) async fn run(cx: &StatementContext<'_>, job: &Job<'_>) -> Result<Option<Plan>> {
    let mut change = ChangeTable::new(cx, job);
    let is_committed = cx.driver(&job.table).commit(&mut change).await?;
    if is_committed {
        change.committed().await;
    }
    let mut plan = change.into_plan(is_committed);
    if let Some(plan) = plan.as_mut().filter(|_| is_committed) {
        catalog_limits::report_format(cx, &job.table, plan).await;
    }
    Ok(plan)
}

/// The change, for a driver that commits it with those of other tables.
pub(in crate::session::engine) fn operation<'a>(
    cx: &'a StatementContext<'a>,
    job: &'a Job<'a>,
) -> Box<dyn Operation + 'a> {
    Box::new(ChangeTable::new(cx, job))
}

pub(super) struct ChangeTable<'a> {
    cx: &'a StatementContext<'a>,
    job: &'a Job<'a>,
    judge: Option<ChangePlanner<'a>>,
    /// The attempt that the user would have been shown, once it has lost a race.
    first: Option<PlannedChange>,
    latest: Option<PlannedChange>,
}

impl<'a> ChangeTable<'a> {
    pub fn new(cx: &'a StatementContext<'a>, job: &'a Job<'a>) -> Self {
        Self { cx, job, judge: None, first: None, latest: None }
    }

    pub fn into_plan(self, is_committed: bool) -> Option<Plan> {
        let mut plan = self.latest?.plan;
        if is_committed && self.job.mode == Mode::Commit {
            plan.steps.iter_mut().for_each(|step| step.status = Status::Applied);
        }
        Some(plan)
    }
}

#[async_trait]
impl Operation for ChangeTable<'_> {
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Transaction>> {
        let (cx, job, lost) = (self.cx, self.job, self.latest.take());
        self.first = self.first.take().or(lost);
        if !job.is_due(cx, base.as_ref()).await? {
            return Ok(None);
        }
        let judge = match &mut self.judge {
            Some(judge) => judge,
            none => none.insert(ChangePlanner::new(cx, job).await?),
        };
        let planned = judge.attempt(base.clone()).await;
        let mut attempt = match &self.first {
            None => planned?,
            Some(first) => race::check(&job.table, first, base.as_ref(), planned)?,
        };
        catalog_limits::block_refused_columns(&job.table, &mut attempt).await;
        let before = base.as_ref().map_or(&attempt.after, |base| base.metadata.definition());
        policy::examine(cx, &job.table, before, &mut attempt.plan, job.mode != Mode::Commit).await;
        if base.is_none() {
            job.table.check_is_no_view().await?;
        }
        let transaction = match (job.mode, attempt.plan.can_run(), base) {
            (Mode::Preview, ..) | (Mode::Rehearse, false, _) => None,
            (Mode::Commit, false, _) => return Err(Error::Blocked(Box::new(attempt.plan))),
            (_, true, Some(mut base)) => {
                if job.mode == Mode::Rehearse && attempt.rewrite.all_assignments().next().is_some() {
                    base.dry_run_assignments = attempt.rewrite.for_dry_run();
                }
                let (definition, pins_branches) = (Some(attempt.after.clone()), attempt.has_proof);
                Some(Transaction::Update { base, definition, snapshots: attempt.snapshots.clone(), pins_branches })
            }
            (_, true, None) => {
                let location = judge.wanted.location();
                job.table.ops.check(&job.table.name, &attempt.after, location)?;
                job.table.prepare_namespace().await?;
                Some(Transaction::Create {
                    definition: attempt.after.clone().stored(),
                    location: location.map(Into::into),
                })
            }
        };
        self.latest = Some(attempt);
        Ok(transaction)
    }

    async fn committed(&mut self) {
        if let Some(judge) = &mut self.judge {
            judge.rewriter.finish().await;
        }
    }

    fn is_rewrite(&self) -> bool {
        self.latest.as_ref().is_some_and(|attempt| !attempt.snapshots.is_empty())
    }

    fn retries_exhausted(&self) -> Error {
        Error::Conflict(format!(
            "Other writers kept committing to {} first. This statement changed nothing. \
             Run it again, or raise the table's commit.retry.num-retries.",
            self.job.table.title
        ))
    }
}
