//! The one loop that plans a change and commits it.

use std::borrow::Cow;

use super::catalogs::Place;
use super::race;
use super::run::Run;
use super::source::Wanted;
use crate::catalog::{Retries, Table};
use crate::diff::creation;
use crate::error::{Error, Result};
use crate::io::runtime;
use crate::metadata::Commit;
use crate::migration::Record;
use crate::model::{Allowance, Definition, Facts, Hazard, Plan, Status, quote};
use crate::plan::{Consent, Planned, plan};
use crate::scan::answer;
use crate::syntax::{Change, Direction, IfAbsent, IfPresent, Request};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    /// Only plans.
    Preview,
    /// Commits to an overlay. The steps stay `ok`, and a blocked plan is no error.
    Rehearse,
    Commit,
}

pub(super) struct Job<'a> {
    pub place: Place,
    pub change: &'a Change,
    pub mode: Mode,
    /// The migration that this is, whose record is written in the same commit.
    pub record: Option<Record<'a>>,
}

/// A plan against one version of the table.
pub(super) struct Attempt {
    /// `None` if the table is to be created.
    pub base: Option<Table>,
    pub plan: Plan,
    pub after: Definition,
    rests_on_data: bool,
}

impl Run<'_> {
    /// `None` if the change was skipped, by `IF EXISTS`, `IF NOT EXISTS` or its record.
    pub async fn change(&self, job: &Job<'_>) -> Result<Option<Plan>> {
        let mut base = job.place.load().await?;
        if !self.is_due(job, base.as_ref()).await? {
            return Ok(None);
        }
        let wanted = self.wanted(job).await?;
        let (mut retries, mut first) = (Retries::start(), None);
        loop {
            let planned = self.attempt(job, &wanted, base.clone()).await;
            let mut attempt = match &first {
                None => planned?,
                Some(first) => race::check(&job.place, first, base.as_ref(), planned)?,
            };
            match (job.mode, attempt.plan.can_run()) {
                (Mode::Preview, _) | (Mode::Rehearse, false) => return Ok(Some(attempt.plan)),
                (Mode::Commit, false) => return Err(Error::Blocked(Box::new(attempt.plan))),
                (_, true) => {}
            }
            if self.send(job, &wanted, &attempt).await? {
                let applied = attempt.plan.steps.iter_mut().filter(|_| job.mode == Mode::Commit);
                applied.for_each(|step| step.status = Status::Applied);
                return Ok(Some(attempt.plan));
            }
            self.gate.reset()?;
            let may_retry = match &attempt.base {
                Some(table) => retries.wait(&table.document).await,
                None => first.is_none(),
            };
            if !may_retry {
                return Err(race::exhausted(&job.place));
            }
            first.get_or_insert(attempt);
            base = job.place.load().await?;
            if !self.is_due(job, base.as_ref()).await? {
                return Ok(None);
            }
        }
    }

    async fn is_due(&self, job: &Job<'_>, table: Option<&Table>) -> Result<bool> {
        let (Job { place, change, .. }, document) = (job, table.map(|table| &*table.document));
        if let Some(record) = &job.record
            && !record.is_due(document.map(|document| document.definition()))?
        {
            return Ok(false);
        }
        let title = &place.title;
        let skipped_because = match (document, change.if_absent, change.if_present) {
            (None, IfAbsent::Fail, _) => return Err(place.absence().await),
            (Some(_), _, IfPresent::Fail) => {
                let advice = "CREATE OR EVOLVE TABLE would change it to match.";
                return Err(Error::AlreadyExists(format!("Table {title} exists already. {advice}")));
            }
            (None, IfAbsent::Skip, _) => Some("does not exist"),
            (Some(_), _, IfPresent::Skip) if job.record.is_none() => Some("exists already"),
            _ => None,
        };
        if let Some(reason) = skipped_because {
            self.notice(format!("Table {title} {reason}, so nothing was done."));
            return Ok(false);
        }
        if let Some(expected) = &change.expect_version {
            let found = document.map(|document| document.version());
            if found.as_ref().is_none_or(|found| !found.eq_ignore_ascii_case(expected)) {
                let found = found.map_or("does not exist".into(), |found| format!("has version {}", quote(&found)));
                return Err(Error::Conflict(format!(
                    "Expected version {}, but {title} {found}. Nothing was changed. Review the plan again.",
                    quote(expected)
                )));
            }
        }
        Ok(true)
    }

    async fn attempt(&self, job: &Job<'_>, wanted: &Wanted<'_>, base: Option<Table>) -> Result<Attempt> {
        let (version, (Planned { steps, mut after }, rests_on_data)) = match &base {
            None => (None, (creation(wanted.for_new_table()?)?, false)),
            Some(table) => {
                // Begun on another core: for a wide table, it takes a sixth of the time.
                let document = table.document.clone();
                runtime().spawn_blocking(move || document.version());
                let judged = self.judge(job, wanted, table).await?;
                (Some(table.document.version()), judged)
            }
        };
        if let Some(record) = &job.record {
            record.write(&steps, &mut after)?;
        }
        let plan = job.place.plan(version, steps);
        Ok(Attempt { base, plan, after, rests_on_data })
    }

    /// Plans until no question about the data is open. Also says whether any was asked.
    async fn judge(&self, job: &Job<'_>, wanted: &Wanted<'_>, table: &Table) -> Result<(Planned, bool)> {
        let Job { place, change, record, .. } = job;
        let steps = match (change.if_present, record) {
            // A migration that finds its table made still leaves its record.
            (IfPresent::Skip, _) => Cow::default(),
            (_, None) => wanted.steps(place, table)?,
            (_, Some(record)) => record.aim(table.document.definition(), wanted.steps(place, table)?)?,
        };
        let has_target = matches!(change.request, Request::Target { .. });
        // A typed drop is its own consent, but whoever runs a down has typed none.
        let is_typed = !has_target && record.is_none_or(|record| record.direction == Direction::Up);
        let implied = is_typed.then(|| Allowance::everywhere(Hazard::DropColumn));
        let consent = Consent::new(&change.allow.iter().cloned().chain(implied).collect::<Vec<_>>(), has_target);
        let has_data = table.document.branches()?.values().any(Option::is_some);
        let mut facts = if has_data { Facts::default() } else { Facts::of_empty_table() };
        loop {
            let planned = plan(table.document.definition(), &steps, &consent, &facts)?;
            let questions = facts.take_open_questions();
            if questions.is_empty() {
                return Ok((planned, facts.was_asked()));
            }
            facts.learn(answer(&self.state, table, &planned.after.schema, &questions, &*self.session.progress).await?);
        }
    }

    /// False if another writer came first.
    async fn send(&self, job: &Job<'_>, wanted: &Wanted<'_>, attempt: &Attempt) -> Result<bool> {
        let Place { backend, name, .. } = &job.place;
        let Some(base) = &attempt.base else {
            backend.check(name, &attempt.after, wanted.location())?;
            job.place.prepare_namespace().await?;
            self.gate.pass()?;
            return match backend.create(name, &attempt.after.clone().stored(), wanted.location()).await {
                Err(Error::AlreadyExists(_) | Error::Conflict(_)) if job.place.load().await?.is_some() => Ok(false),
                outcome => outcome.map(|_| true),
            };
        };
        let commit = Commit::evolve(&base.document, &attempt.after, attempt.rests_on_data)?;
        if commit.updates.is_empty() {
            return Ok(true);
        }
        self.gate.pass()?;
        match backend.commit(base, &commit).await {
            Err(Error::Conflict(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}
