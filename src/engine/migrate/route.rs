//! Runs or rehearses the files that a `MIGRATE` passes.

use std::collections::HashSet;

use super::{Places, definition, reword, scratch};
use crate::engine::Outcome;
use crate::engine::catalogs::Place;
use crate::engine::change::{Job, Mode};
use crate::engine::permission::Write;
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::migration::{Action, Ledger, Record, obstacle, refuse};
use crate::model::{Allowance, Hazard, Plan, Status};
use crate::plan::{Consent, plan_removal};
use crate::syntax::{Change, Direction, Migrate};

/// The files of one run, in order, each with its table.
struct Route<'a> {
    stops: Vec<(Record<'a>, &'a Place)>,
    /// What the statement allows.
    allow: &'a [Allowance],
}

impl<'a> Route<'a> {
    fn new(migrate: &'a Migrate, ledger: &'a Ledger, places: &'a Places) -> Result<Self> {
        let (stops, allow) = match migrate {
            Migrate::Up { to, .. } => (ledger.up(to.as_deref().map(str::parse).transpose()?)?, &[][..]),
            Migrate::Down { to, allow, .. } => (ledger.down(to.parse()?)?, &allow[..]),
        };
        Ok(Self { stops: stops.into_iter().map(|(record, table)| (record, &places[table])).collect(), allow })
    }
}

impl Run<'_> {
    pub async fn migrate(&self, migrate: &Migrate) -> Result<Outcome> {
        self.permit(Write::Definition)?;
        let (ledger, places) = self.ledger(migrate.folder()).await?;
        let route = Route::new(migrate, &ledger, &places)?;
        // Nobody wants to learn half-way down that the rest needs an `ALLOW`.
        if self.is_dry() || matches!(migrate, Migrate::Down { .. }) {
            let rehearsed = self.rehearse(&route, &places).await?;
            let faults = rehearsed.iter().flat_map(|(name, plan)| {
                plan.steps.iter().filter(|row| !row.can_run()).map(move |row| format!("{name}: {}", obstacle(row)))
            });
            let faults: Vec<_> = faults.collect();
            if self.is_dry() && !faults.is_empty() {
                return self.show(rehearsed.into_iter().map(|(_, plan)| plan).collect(), false);
            }
            refuse(Direction::Down, faults)?;
        }
        self.show(self.travel(&route).await?, false)
    }

    pub async fn explain_migrate(&self, migrate: &Migrate, verbose: bool) -> Result<Outcome> {
        let (ledger, places) = self.ledger(migrate.folder()).await?;
        let route = Route::new(migrate, &ledger, &places)?;
        let rehearsed = self.rehearse(&route, &places).await?;
        self.show(rehearsed.into_iter().map(|(_, plan)| plan).collect(), verbose)
    }

    async fn travel(&self, route: &Route<'_>) -> Result<Vec<Plan>> {
        let mut plans = vec![];
        for (index, &(record, place)) in route.stops.iter().enumerate() {
            let name = &record.file.name;
            let done = if record.direction == Direction::Up { "applied" } else { "undone" };
            let plan = match self.pass(record, place, route.allow, self.mode()).await {
                Ok(plan) => plan,
                Err(error @ Error::Interrupted) => return Err(error),
                // However this runner lost to another, all that matters is that the file has run.
                Err(_) if has_run(record, place).await => None,
                Err(error) => {
                    let state = match index.checked_sub(1) {
                        Some(last) => format!("The files as far as {} stay {done}.", route.stops[last].0.file.name),
                        None => format!("No file before it was {done} by this run."),
                    };
                    return Err(reword(error, |text| format!("{name}: {text}\n{state}")));
                }
            };
            self.notice(match (&plan, self.is_dry()) {
                (None, _) => format!("{name} has been {done} meanwhile."),
                (Some(_), true) => format!("Dry run: {name} would be {done}."),
                (Some(_), false) => format!("{name} was {done}."),
            });
            plans.extend(plan);
        }
        if route.stops.is_empty() {
            self.notice("No migration is left to run.");
        }
        Ok(plans)
    }

    /// Plans each file on what those before it would leave, and changes nothing.
    async fn rehearse<'r>(&self, route: &Route<'r>, places: &Places) -> Result<Vec<(&'r str, Plan)>> {
        let places: Places = places.iter().map(|(title, place)| (title.clone(), scratch(place))).collect();
        let everything = Hazard::ALL.map(Allowance::everywhere);
        let (mut plans, mut blocked) = (vec![], HashSet::new());
        for &(record, Place { title, .. }) in &route.stops {
            let (name, place) = (record.file.name.as_str(), &places[title]);
            if blocked.contains(title) {
                self.notice(format!("{name} is not planned, as a file before it is blocked."));
                continue;
            }
            let named = |error| reword(error, |text| format!("{name}: {text}"));
            let Some(plan) = self.pass(record, place, route.allow, Mode::Rehearse).await.map_err(named)? else {
                continue;
            };
            if plan.steps.iter().any(|row| row.status == Status::Blocked) {
                blocked.insert(title);
            } else if !plan.can_run() {
                self.pass(record, place, &everything, Mode::Rehearse).await.map_err(named)?;
            }
            plans.push((name, plan));
        }
        Ok(plans)
    }

    /// Runs one file. `None` if another runner has.
    async fn pass(&self, record: Record<'_>, place: &Place, allow: &[Allowance], mode: Mode) -> Result<Option<Plan>> {
        self.gate.reset()?;
        let Action::Change(change) = record.file.action(record.direction) else {
            // A ledger lets no file through that raises or is empty.
            return self.undo_creation(record, place, allow, mode).await;
        };
        // Whoever goes down must consent to the drops, whatever the file allows.
        let own =
            change.allow.iter().filter(|own| record.direction == Direction::Up || own.hazard != Hazard::DropColumn);
        let change = Change { allow: own.chain(allow).cloned().collect(), ..Change::clone(change) };
        Box::pin(self.change(&Job { place: place.clone(), change: &change, mode, record: Some(record) })).await
    }

    async fn undo_creation(
        &self,
        record: Record<'_>,
        place: &Place,
        allow: &[Allowance],
        mode: Mode,
    ) -> Result<Option<Plan>> {
        let Some(table) = place.load().await? else { return Ok(None) };
        if !record.is_due(Some(table.document.definition()))? {
            return Ok(None);
        }
        let planned = plan_removal(table.document.definition(), &Consent::new(allow, false));
        let mut plan = place.plan(Some(table.document.version()), planned.steps);
        match (plan.can_run(), mode) {
            (false, Mode::Commit) => return Err(Error::Blocked(Box::new(plan))),
            (false, _) => return Ok(Some(plan)),
            (true, Mode::Commit) => plan.steps.iter_mut().for_each(|row| row.status = Status::Applied),
            (true, _) => {}
        }
        self.gate.pass()?;
        place.backend.drop_table(&place.name).await.map(|()| Some(plan))
    }
}

async fn has_run(record: Record<'_>, place: &Place) -> bool {
    place.load().await.is_ok_and(|table| matches!(record.is_due(definition(&table)), Ok(false)))
}
