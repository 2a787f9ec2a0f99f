//! Planning a change to a table's definition, in three phases: find facts, try the rewrite, and write its files.

use std::borrow::Cow;
use std::collections::HashSet;

use async_trait::async_trait;
use chrono::DateTime;
use futures::future::BoxFuture;

use super::ending::Planner;
use super::target::ResolvedTarget;
use super::{Job, Mode, catalog_limits, expiry, new_branches, race};
use crate::error::{Error, Result};
use crate::evolve::diff::{annotate, creation};
use crate::evolve::model::{
    Allowance, Definition, ExpirySpec, Facts, Hazard, LINEAGE, Lineage, Plan, RewriteSpec, Status, Step,
};
use crate::evolve::plan::{Consent, Planned, erasure, plan};
use crate::evolve::syntax::{ColumnSource, Direction, IfPresent, Request};
use crate::exec::expiry::{Expiration, strays};
use crate::exec::rewrite::Rewriter;
use crate::exec::scan::Answers;
use crate::exec::workers::Workers;
use crate::session::engine::context::StatementContext;
use crate::session::engine::permission::Write;
use crate::table::catalog::Table;
use crate::table::metadata::Removal;
use crate::table::transaction::{SnapshotUpdate, Transaction};

/// A plan against one version of the table.
pub(super) struct PlannedChange {
    /// `None` if the table is to be created.
    pub base: Option<Table>,
    pub plan: Plan,
    pub after: Definition,
    pub rewrite: Option<RewriteSpec>,
    dropped_refs: Vec<String>,
    expiry: Option<ExpirySpec>,
}

/// Plans one job, as often as it loses a race.
pub(in crate::session::engine) struct ChangePlanner<'a> {
    cx: &'a StatementContext<'a>,
    job: &'a Job<'a>,
    consent: Consent,
    workers: Workers,
    /// Read once, so that a retry wants what the first attempt wanted.
    target: Option<ResolvedTarget<'a>>,
    /// What is known of the table's manifests and files, which serves every attempt.
    answers: Answers,
    rewriter: Rewriter,
    /// The plan that the user would have been shown, once it has lost a race.
    first: Option<PlannedChange>,
    latest: Option<PlannedChange>,
    /// What the latest plan was made from, and the snapshots that hold its files.
    steps: Cow<'a, [Step]>,
    facts: Facts,
    snapshots: Vec<SnapshotUpdate>,
    /// The heads that the branches then have.
    heads: Vec<i64>,
    expiration: Option<Expiration>,
    has_told_of_expiry: bool,
}

impl<'a> ChangePlanner<'a> {
    pub fn new(cx: &'a StatementContext<'a>, job: &'a Job<'a>) -> Self {
        Self {
            cx,
            job,
            consent: consent(cx, job),
            workers: Workers::of(&cx.state, &cx.session.progress),
            target: None,
            answers: Answers::default(),
            rewriter: Rewriter::default(),
            first: None,
            latest: None,
            steps: Cow::default(),
            facts: Facts::default(),
            snapshots: vec![],
            heads: vec![],
            expiration: None,
            has_told_of_expiry: false,
        }
    }

    async fn plan_creation(&mut self, target: &ResolvedTarget<'a>) -> Result<PlannedChange> {
        let table = &self.job.table;
        let planned = creation(&catalog_limits::with_catalogs_properties(table, target.for_new_table()?))?;
        table.check_is_no_view().await?;
        table.ops.validate_table(&table.name, &planned.after, target.location())?;
        self.describe(None, planned)
    }

    /// The plan before the statement's own `USING`s are tried.
    pub(super) async fn plan_untried(&mut self, target: &ResolvedTarget<'a>, base: &Table) -> Result<Planned> {
        let Job { table, change, record, .. } = self.job;
        self.steps = match (change.if_present, record) {
            // A migration that finds its table made still leaves its record.
            (IfPresent::Skip, _) => Cow::default(),
            (_, None) => target.steps(table, base)?,
            (_, Some(record)) => record.bind_restores(base.metadata.definition(), target.steps(table, base)?)?,
        };
        let has_data = base.metadata.branches()?.values().any(Option::is_some);
        self.facts = if has_data { Facts::default() } else { Facts::of_empty_table() };
        self.facts.dry_run_since = base.dry_run_since;
        self.facts.is_probing =
            has_data && self.steps.iter().any(|step| matches!(step, Step::CatchUp { using } if !using.is_empty()));
        self.learn_of_history(base).await?;
        self.snapshots.clear();
        self.heads.clear();
        self.expiration = None;
        let planned = self.find_facts(base).await?;
        if self.facts.is_probing { self.probe(base, planned).await } else { Ok(planned) }
    }

    async fn plan_change(&mut self, target: &ResolvedTarget<'a>, base: &Table) -> Result<PlannedChange> {
        let mut planned = self.plan_untried(target, base).await?;
        if let Some(spec) = &planned.expiry {
            let expiration = Box::pin(expiry::choose(self.cx, base, spec, &planned.dropped_refs)).await?;
            self.facts.expiry = Some(expiration.report.clone());
            self.expiration = Some(expiration);
            planned = self.find_facts(base).await?;
        }
        let refusal = catalog_limits::refusal(&self.job.table, base, &planned.after).await;
        if self.needs_trial(&planned, refusal.is_some()) {
            planned = self.run_rewrite(base, planned, false).await?;
        }
        if let Some(refusal) = refusal {
            catalog_limits::block_refused_columns(&mut planned.steps, &refusal);
        }
        self.describe(Some(base), planned)
    }

    /// Gives the facts what the steps need to know of the table's snapshots and references.
    async fn learn_of_history(&mut self, base: &Table) -> Result<()> {
        let steps = || self.steps.iter().map(Step::unconditional);
        let has_lineage = Lineage::is_in(&base.metadata.definition().properties);
        if steps().any(|step| has_lineage || step.may_rewrite()) {
            self.facts.writers = base.metadata.writers()?;
        }
        if steps().any(|step| matches!(step, Step::DropRef { .. })) {
            let refs = base.metadata.refs()?.into_iter();
            self.facts.refs = Some(refs.map(|(name, it)| (name, (it.kind(), it.snapshot_id))).collect());
        }
        for step in &*self.steps {
            if let Step::PurgeColumn { path, .. } = step.unconditional() {
                let erasure = erasure(base.metadata.definition(), path)?;
                self.facts
                    .strays
                    .insert(path.folded(), Box::pin(strays(base, &erasure, &self.workers.progress)).await?);
            }
        }
        Ok(())
    }

    /// Plans until no question about the data is open.
    fn find_facts<'b>(&'b mut self, base: &'b Table) -> BoxFuture<'b, Result<Planned>> {
        Box::pin(async move {
            loop {
                let planned = plan(base.metadata.definition(), &self.steps, &self.consent, &self.facts)?;
                let open = self.facts.take_open_questions();
                if open.all.is_empty() {
                    return Ok(planned);
                }
                match self.answers.find(base, &planned.after, &open.all, &self.cx.state, &self.workers).await {
                    Ok(answers) => self.facts.learn(answers),
                    Err(error) if open.all == open.proofs => return Err(error),
                    // A count for a note is no reason to fail. The proofs are asked again, alone.
                    Err(_) => self.facts.abandon(&open.all - &open.proofs),
                }
            }
        })
    }

    /// Whether the rewrite is to be tried by itself. One that is set to commit is tried as its files are written.
    fn needs_trial(&self, planned: &Planned, is_refused: bool) -> bool {
        let is_legal = planned.steps.iter().all(|row| row.status != Status::Blocked);
        let is_set_to_commit =
            self.job.mode == Mode::Commit && !is_refused && planned.steps.iter().all(|row| row.can_run());
        let may_be_denied = [Hazard::RewritesData, Hazard::KeepsOldValues]
            .into_iter()
            .chain(Hazard::COUNTING)
            .any(|it| self.consent.denies(it));
        planned.rewrite.is_some() && is_legal && (!is_set_to_commit || may_be_denied)
    }

    /// Tries the stored expressions, since only a failure tells which of a column's `CATCH UP USING` is meant for.
    async fn probe(&mut self, base: &Table, planned: Planned) -> Result<Planned> {
        if let Some(rewrite) = &planned.rewrite {
            let done = self.rewriter.run(base, &planned.after, rewrite, false, &self.cx.state, &self.workers).await?;
            self.facts.failed_fields.extend(done.trial.stats.failures.iter().map(|failure| failure.field_id));
        }
        self.facts.is_probing = false;
        self.find_facts(base).await
    }

    /// Runs the rewrite over the table's files, and plans again with what it finds.
    async fn run_rewrite(&mut self, base: &Table, planned: Planned, writes: bool) -> Result<Planned> {
        let table = &self.job.table;
        if !table.ops.capabilities().keeps_snapshots {
            return Err(Error::Unsupported(format!(
                "Cannot rewrite the files of {}: its catalog is an application's, which can only append. \
                 Open it as a REST, SQL, Glue, Hive or filesystem catalog.",
                table.title
            )));
        }
        if writes {
            self.cx.permit(Write::File)?;
            table.ops.check_writable().await?;
        }
        if let Some(rewrite) = &planned.rewrite {
            let done = self.rewriter.run(base, &planned.after, rewrite, writes, &self.cx.state, &self.workers).await?;
            self.tell_of_expiry(done.trial.hidden_until_ms);
            self.facts.trial = Some(done.trial);
            self.snapshots = done.snapshots;
            self.heads = done.heads;
        }
        self.find_facts(base).await
    }

    fn tell_of_expiry(&mut self, hidden_until_ms: Option<i64>) {
        if let Some(time) = hidden_until_ms.and_then(DateTime::from_timestamp_millis)
            && !std::mem::replace(&mut self.has_told_of_expiry, true)
        {
            self.cx.notice(format!(
                "Expired snapshots hide the history of {} before {}. If another engine rewrote late rows by then, \
                 their values are beyond reach, and are NULL.",
                self.job.table.title,
                time.format("%F %T UTC")
            ));
        }
    }

    fn describe(
        &self,
        base: Option<&Table>,
        Planned { mut steps, mut after, rewrite, dropped_refs, expiry }: Planned,
    ) -> Result<PlannedChange> {
        if let Some(Ok(target)) = self.target.as_ref().map(ResolvedTarget::for_new_table) {
            annotate(target, &mut steps);
        }
        if let Some(record) = &self.job.record {
            record.write(&steps, &mut after)?;
        }
        let plan = self.job.table.plan(base.map(|base| base.metadata.version()), steps);
        Ok(PlannedChange { base: base.cloned(), plan, after, rewrite, dropped_refs, expiry })
    }
}

#[async_trait]
impl Planner for ChangePlanner<'_> {
    async fn plan(&mut self, base: Option<Table>) -> Result<Option<Plan>> {
        let lost = self.latest.take();
        self.first = self.first.take().or(lost);
        if !self.job.is_due(self.cx, base.as_ref()).await? {
            return Ok(None);
        }
        let target = match &self.target {
            Some(target) => target.clone(),
            None => self.target.insert(ResolvedTarget::read(self.cx, self.job).await?).clone(),
        };
        let planned = match &base {
            Some(base) => self.plan_change(&target, base).await,
            None => self.plan_creation(&target).await,
        };
        let planned = match &self.first {
            Some(first) => race::check(&self.job.table, first, base.as_ref(), planned)?,
            None => planned?,
        };
        Ok(Some(self.latest.insert(planned).plan.clone()))
    }

    async fn write(&mut self) -> Result<Option<Plan>> {
        let Some(PlannedChange { base: Some(base), rewrite: Some(_), .. }) = &self.latest else { return Ok(None) };
        let base = base.clone();
        let planned = self.find_facts(&base).await?;
        let planned = self.run_rewrite(&base, planned, true).await?;
        let planned = self.describe(Some(&base), planned)?;
        Ok(Some(self.latest.insert(planned).plan.clone()))
    }

    async fn transaction(&mut self) -> Result<Transaction> {
        let PlannedChange { base, after, rewrite, plan, dropped_refs, expiry } =
            self.latest.as_ref().expect("a plan comes first");
        let Some(mut base) = base.clone() else {
            let table = &self.job.table;
            let location = self.target.as_ref().and_then(ResolvedTarget::location);
            table.namespace().prepare().await?;
            return Ok(Transaction::Create { definition: after.clone().stored(), location: location.map(Into::into) });
        };
        if let (Mode::DryRun, Some(rewrite)) = (self.job.mode, rewrite)
            && (rewrite.all_assignments().next().is_some() || !plan.steps.is_empty())
        {
            base.dry_run_since = base.dry_run_since.or(Some(Lineage::of(base.metadata.definition())?.next_number()));
        }
        let mut after = after.clone();
        let mut removal = Removal { refs: dropped_refs.clone(), snapshot_ids: vec![] };
        if let (Some(spec), Some(expiration)) = (expiry, &mut self.expiration) {
            removal.refs.extend(expiration.removal.refs.iter().cloned());
            removal.snapshot_ids.clone_from(&expiration.removal.snapshot_ids);
            expiry::record(expiration, spec, &mut after)?;
            if self.job.mode == Mode::Commit {
                self.cx.permit(Write::File)?;
                expiration.deletion.store(&base).await?;
                self.snapshots = std::mem::take(&mut expiration.renewals);
                self.heads = std::mem::take(&mut expiration.settled_heads);
            } else {
                // A dry run writes no snapshot that could take a head's place.
                let heads = base.metadata.branches()?;
                removal.snapshot_ids.retain(|id| !heads.values().any(|head| *head == Some(*id)));
            }
        }
        if !plan.steps.is_empty() && !self.heads.is_empty() && Lineage::is_in(&after.properties) {
            mark_caught_up(&base, &mut after, &self.heads)?;
        }
        // A catalog checks no property, so only its data and schema can guard the lineage against another statement.
        let changes_lineage = after.properties.get(LINEAGE) != base.metadata.definition().properties.get(LINEAGE);
        Ok(Transaction::Update {
            base,
            definition: Some(after),
            snapshots: std::mem::take(&mut self.snapshots),
            removal,
            rests_on_data: self.facts.has_proof() || changes_lineage,
        })
    }

    async fn committed(&mut self, now: Option<&Table>) -> Result<()> {
        self.rewriter.finish().await;
        if let (Some(PlannedChange { base: Some(base), rewrite: Some(_), plan, .. }), Some(now)) = (&self.latest, now)
            && let Err(error) = Box::pin(new_branches::rewrite(self.cx, self.job, &self.steps, plan, base, now)).await
        {
            self.cx.notice(format!(
                "A branch of {} was created just before the commit, and its files could not be rewritten. \
                 Run CATCH UP, and any FILL or PURGE COLUMN again. {error}",
                self.job.table.title
            ));
        }
        match (&self.latest, &self.expiration, self.job.mode) {
            (Some(PlannedChange { base: Some(base), .. }), Some(expiration), Mode::Commit) => {
                Box::pin(expiry::finish(self.cx, &self.job.table, base, expiration)).await
            }
            _ => Ok(()),
        }
    }
}

/// Notes that no branch owes a late value at these heads, so that the next search ends there.
fn mark_caught_up(base: &Table, after: &mut Definition, heads: &[i64]) -> Result<()> {
    let snapshots = base.metadata.snapshots()?;
    let parents: HashSet<i64> = snapshots.values().filter_map(|snapshot| snapshot.parent_snapshot_id).collect();
    let mut lineage = Lineage::of(after)?;
    lineage.mark_caught_up(heads, |id| snapshots.contains_key(&id) || parents.contains(&id));
    lineage.store(&mut after.properties, base.metadata.uuid());
    Ok(())
}

fn consent(cx: &StatementContext, Job { change, record, .. }: &Job) -> Consent {
    let source = match &change.request {
        Request::Target { source, .. } => Some(source),
        Request::Steps(_) => None,
    };
    let mut allow = change.allow.clone();
    // A typed drop is its own consent, but whoever runs a down has typed none.
    if source.is_none() && record.is_none_or(|record| record.direction == Direction::Up) {
        allow.push(Allowance::everywhere(Hazard::DropColumn));
    }
    let mut consent = Consent::new(&allow, cx.session.policy.denied());
    consent.has_target = source.is_some();
    consent.has_source = source.is_some_and(|source| !matches!(source, ColumnSource::ColumnList));
    consent
}
