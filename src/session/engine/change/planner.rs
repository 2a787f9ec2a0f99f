//! Planning a change against one version of its table, with the facts that its steps need.

use std::borrow::Cow;

use super::job::{Job, Mode};
use super::target::ResolvedTarget;
use crate::error::{Error, Result};
use crate::evolve::diff::{annotate, creation};
use crate::evolve::model::{Allowance, Definition, Facts, Hazard, Plan, PlannedStep, RewriteSpec, Status};
use crate::evolve::plan::{Consent, Planned, plan};
use crate::evolve::syntax::{ColumnSource, Direction, IfPresent, Request};
use crate::exec::rewrite::Rewriter;
use crate::exec::scan::Answers;
use crate::exec::workers::Workers;
use crate::session::engine::context::StatementContext;
use crate::session::engine::permission::Write;
use crate::session::engine::policy;
use crate::table::catalog::Table;
use crate::table::transaction::SnapshotUpdate;

/// A plan against one version of the table.
pub(super) struct PlannedChange {
    /// `None` if the table is to be created.
    pub base: Option<Table>,
    pub plan: Plan,
    pub after: Definition,
    /// A verdict rests on the data.
    pub has_proof: bool,
    pub rewrite: RewriteSpec,
    /// They hold the files that the recipe has made.
    pub snapshots: Vec<SnapshotUpdate>,
    /// Why the catalog would refuse the columns. No files were written for them, so the plan must be blocked.
    pub objection: Option<String>,
}

/// What asking the data has added to a plan.
#[derive(Default)]
struct Evidence {
    has_proof: bool,
    /// `None` unless the files were written.
    snapshots: Option<Vec<SnapshotUpdate>>,
    objection: Option<String>,
}

/// Plans one job, as often as it loses a race.
pub(super) struct ChangePlanner<'a> {
    cx: &'a StatementContext<'a>,
    job: &'a Job<'a>,
    pub wanted: ResolvedTarget<'a>,
    answers: Answers,
    pub rewriter: Rewriter,
    workers: Workers,
}

impl<'a> ChangePlanner<'a> {
    pub async fn new(cx: &'a StatementContext<'a>, job: &'a Job<'a>) -> Result<Self> {
        Ok(Self {
            cx,
            job,
            wanted: ResolvedTarget::read(cx, job).await?,
            answers: Answers::default(),
            rewriter: Rewriter::default(),
            workers: Workers::of(&cx.state, &cx.session.progress),
        })
    }

    pub async fn attempt(&mut self, base: Option<Table>) -> Result<PlannedChange> {
        let (version, (Planned { mut steps, mut after, rewrite }, evidence)) = match &base {
            None => (None, (creation(self.wanted.for_new_table()?)?, Evidence::default())),
            Some(table) => (Some(table.metadata.version()), self.judge(table).await?),
        };
        if let Ok(target) = self.wanted.for_new_table() {
            annotate(target, &mut steps);
        }
        if let Some(record) = &self.job.record {
            record.write(&steps, &mut after)?;
        }
        let plan = self.job.table.plan(version, steps);
        let Evidence { has_proof, snapshots, objection } = evidence;
        let (rewrite, snapshots) = (rewrite.unwrap_or_default(), snapshots.unwrap_or_default());
        Ok(PlannedChange { base, plan, after, has_proof, rewrite, snapshots, objection })
    }

    /// Plans until no question about the data is open.
    /// A change that is to be committed writes its files while it is tried on the data.
    async fn judge(&mut self, base: &Table) -> Result<(Planned, Evidence)> {
        let (Job { table, change, record, .. }, before) = (self.job, base.metadata.definition());
        let steps = match (change.if_present, record) {
            // A migration that finds its table made still leaves its record.
            (IfPresent::Skip, _) => Cow::default(),
            (_, None) => self.wanted.steps(table, base)?,
            (_, Some(record)) => record.bind_restores(before, self.wanted.steps(table, base)?)?,
        };
        let has_target = matches!(change.request, Request::Target { .. });
        // A typed drop is its own consent, but whoever runs a down has typed none.
        let is_typed = !has_target && record.is_none_or(|record| record.direction == Direction::Up);
        let implied = is_typed.then(|| Allowance::everywhere(Hazard::DropColumn));
        let mut consent = Consent::new(&change.allow.iter().cloned().chain(implied).collect::<Vec<_>>(), has_target);
        consent.has_source =
            matches!(&change.request, Request::Target { source, .. } if !matches!(source, ColumnSource::ColumnList));
        let has_data = base.metadata.branches()?.values().any(Option::is_some);
        let mut facts = if has_data { Facts::default() } else { Facts::of_empty_table() };
        facts.dry_run_assignments = base.dry_run_assignments.clone();
        let mut evidence = Evidence::default();
        loop {
            let planned = plan(before, &steps, &consent, &facts)?;
            let open = facts.take_open_questions();
            if !open.all.is_empty() {
                match self.answers.find(base, &planned.after, &open.all, &self.cx.state, &self.workers).await {
                    Ok(answers) => facts.learn(answers),
                    Err(error) if open.all == open.proofs => return Err(error),
                    // A count for a note is no reason to fail. The proofs are asked again, alone.
                    Err(_) => facts.abandon(&open.all - &open.proofs),
                }
                continue;
            }
            let is_legal = planned.steps.iter().all(|row| row.status != Status::Blocked);
            if let Some(rewrite) = planned.rewrite.as_ref().filter(|_| is_legal && evidence.snapshots.is_none()) {
                let is_tried = facts.trial.is_some();
                if !is_tried {
                    evidence.objection = table.ops.objection(base, &planned.after).await;
                }
                let writes = evidence.objection.is_none() && self.may_write(base, &planned.steps, is_tried).await;
                if writes || !is_tried {
                    self.check_rewritable(writes).await?;
                    let done =
                        self.rewriter.run(base, &planned.after, rewrite, writes, &self.cx.state, &self.workers).await?;
                    (facts.trial, evidence.snapshots) = (Some(done.trial), writes.then_some(done.snapshots));
                    continue;
                }
            }
            return Ok((planned, Evidence { has_proof: facts.has_proof(), ..evidence }));
        }
    }

    /// Whether the steps are set to commit. If a hazard is denied that only the trial can show, that comes first.
    async fn may_write(&self, base: &Table, steps: &[PlannedStep], is_tried: bool) -> bool {
        let denied = self.cx.session.catalogs.policy.denied();
        let awaits_trial =
            !is_tried && [Hazard::RewritesData, Hazard::LosesValues].iter().any(|it| denied.contains(it));
        if self.job.mode != Mode::Commit || awaits_trial {
            return false;
        }
        let mut plan = self.job.table.plan(None, steps.into());
        policy::examine(self.cx, &self.job.table, base.metadata.definition(), &mut plan, false).await;
        plan.can_run()
    }

    async fn check_rewritable(&self, writes: bool) -> Result<()> {
        let table = &self.job.table;
        if !table.ops.keeps_snapshots() {
            return Err(Error::Unsupported(format!(
                "Cannot rewrite the files of {}: its catalog is an application's, which can only append. \
                 Open it as a REST, SQL, Glue, Hive or filesystem catalog.",
                table.title
            )));
        } else if writes {
            self.cx.permit(Write::File)?;
            table.ops.check_writable().await?;
        }
        Ok(())
    }
}
