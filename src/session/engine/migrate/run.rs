//! Runs or rehearses the files that are due.

use std::collections::HashSet;

use super::ledger::{Tables, definition, ledger};
use crate::error::{Error, Result};
use crate::evolve::model::{Allowance, Hazard, Plan, Status};
use crate::evolve::plan::{Consent, plan_removal};
use crate::evolve::syntax::{Change, Direction, Migrate};
use crate::session::engine::change::{self, Job, Mode};
use crate::session::engine::context::StatementContext;
use crate::session::engine::outcome::Outcome;
use crate::session::engine::permission::Write;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::metadata::RecentVersion;
use crate::workflow::migration::{Action, Ledger, Record, obstacle, refuse};

/// The files of one run, in order, each with its table.
struct DueMigrations<'a> {
    files: Vec<(Record<'a>, &'a ResolvedTable)>,
    /// What the statement allows.
    allow: &'a [Allowance],
}

impl<'a> DueMigrations<'a> {
    fn new(migrate: &'a Migrate, ledger: &'a Ledger, tables: &'a Tables) -> Result<Self> {
        let (files, allow) = match migrate {
            Migrate::Up { to, .. } => (ledger.up(to.as_deref().map(str::parse).transpose()?)?, &[][..]),
            Migrate::Down { to, allow, .. } => (ledger.down(to.parse()?)?, &allow[..]),
        };
        Ok(Self { files: files.into_iter().map(|(record, table)| (record, &tables[table])).collect(), allow })
    }
}

pub(in crate::session::engine) async fn run(cx: &StatementContext<'_>, migrate: &Migrate) -> Result<Outcome> {
    cx.permit(Write::Definition)?;
    let (ledger, tables) = ledger(cx, migrate.folder()).await?;
    let due = DueMigrations::new(migrate, &ledger, &tables)?;
    // Nobody wants to learn half-way down that the rest needs an `ALLOW`.
    if cx.is_dry() || matches!(migrate, Migrate::Down { .. }) {
        let rehearsed = rehearse(cx, &due, &tables).await?;
        let faults = rehearsed.iter().flat_map(|(name, plan)| {
            plan.steps.iter().filter(|row| !row.can_run()).map(move |row| format!("{name}: {}", obstacle(row)))
        });
        let faults: Vec<_> = faults.collect();
        if cx.is_dry() && !faults.is_empty() {
            return cx.show_plans(rehearsed.into_iter().map(|(_, plan)| plan).collect(), false);
        }
        // It is the first plan in the way that is handed over, under the words for all.
        if let (Err(all), Some((_, first))) =
            (refuse(Direction::Down, faults), rehearsed.into_iter().find(|(_, plan)| !plan.can_run()))
        {
            return Err(Error::Blocked(Box::new(Plan { refusal: Some(all.to_string()), ..first })));
        }
    }
    cx.show_plans(run_all(cx, &due).await?, false)
}

pub(in crate::session::engine) async fn explain(
    cx: &StatementContext<'_>,
    migrate: &Migrate,
    verbose: bool,
) -> Result<Outcome> {
    let (ledger, tables) = ledger(cx, migrate.folder()).await?;
    let due = DueMigrations::new(migrate, &ledger, &tables)?;
    let rehearsed = rehearse(cx, &due, &tables).await?;
    cx.show_plans(rehearsed.into_iter().map(|(_, plan)| plan).collect(), verbose)
}

async fn run_all(cx: &StatementContext<'_>, due: &DueMigrations<'_>) -> Result<Vec<Plan>> {
    let (mut plans, _recent) = (vec![], RecentVersion::keep());
    for (index, &(record, resolved)) in due.files.iter().enumerate() {
        let name = &record.file.name;
        let done = if record.direction == Direction::Up { "applied" } else { "undone" };
        let plan = match run_file(cx, record, resolved, due.allow, Mode::of(cx)).await {
            Ok(plan) => plan,
            Err(error @ Error::Interrupted) => return Err(error),
            // However this runner lost to another, all that matters is that the file has run.
            Err(_) if has_run(record, resolved).await => None,
            Err(error) => {
                let state = match index.checked_sub(1) {
                    Some(last) => format!("The files as far as {} stay {done}.", due.files[last].0.file.name),
                    None => format!("No file before it was {done} by this run."),
                };
                return Err(error.in_context(|text| format!("{name}: {text}\n{state}")));
            }
        };
        cx.notice(match (&plan, cx.is_dry()) {
            (None, _) => format!("{name} has been {done} meanwhile."),
            (Some(_), true) => format!("Dry run: {name} would be {done}."),
            (Some(_), false) => format!("{name} was {done}."),
        });
        plans.extend(plan);
    }
    if due.files.is_empty() {
        cx.notice("No migration is left to run.");
    }
    Ok(plans)
}

/// Plans each file on what those before it would leave, and changes nothing.
async fn rehearse<'r>(
    cx: &StatementContext<'_>,
    due: &DueMigrations<'r>,
    tables: &Tables,
) -> Result<Vec<(&'r str, Plan)>> {
    let tables: Tables = tables.iter().map(|(title, resolved)| (title.clone(), resolved.scratch())).collect();
    let everything = Hazard::ALL.map(Allowance::everywhere);
    let (mut plans, mut blocked) = (vec![], HashSet::new());
    for &(record, ResolvedTable { title, .. }) in &due.files {
        let (name, resolved) = (record.file.name.as_str(), &tables[title]);
        if blocked.contains(title) {
            cx.notice(format!("{name} is not planned, as a file before it is blocked."));
            continue;
        }
        let named = |error: Error| error.in_context(|text| format!("{name}: {text}"));
        let Some(plan) = run_file(cx, record, resolved, due.allow, Mode::Rehearse).await.map_err(named)? else {
            continue;
        };
        if plan.steps.iter().any(|row| row.status == Status::Blocked) {
            blocked.insert(title);
        } else if !plan.can_run() {
            run_file(cx, record, resolved, &everything, Mode::Rehearse).await.map_err(named)?;
        }
        plans.push((name, plan));
    }
    Ok(plans)
}

/// Runs one file. `None` if another runner has.
async fn run_file(
    cx: &StatementContext<'_>,
    record: Record<'_>,
    resolved: &ResolvedTable,
    allow: &[Allowance],
    mode: Mode,
) -> Result<Option<Plan>> {
    cx.cancellation.resume()?;
    let Action::Change(change) = record.file.action(record.direction) else {
        // A ledger lets no file through that raises or is empty.
        return undo_creation(cx, record, resolved, allow, mode).await;
    };
    // Whoever goes down must consent to the drops, whatever the file allows.
    let own = change.allow.iter().filter(|own| record.direction == Direction::Up || own.hazard != Hazard::DropColumn);
    let change = Change { allow: own.chain(allow).cloned().collect(), ..Change::clone(change) };
    Box::pin(change::run(cx, &Job { table: resolved.clone(), change: &change, mode, record: Some(record) })).await
}

async fn undo_creation(
    cx: &StatementContext<'_>,
    record: Record<'_>,
    resolved: &ResolvedTable,
    allow: &[Allowance],
    mode: Mode,
) -> Result<Option<Plan>> {
    let Some(table) = resolved.load().await? else { return Ok(None) };
    if !record.is_due(Some(table.metadata.definition()))? {
        return Ok(None);
    }
    let planned = plan_removal(table.metadata.definition(), &Consent::new(allow, false));
    let mut plan = resolved.plan(Some(table.metadata.version()), planned.steps);
    match (plan.can_run(), mode) {
        (false, Mode::Commit) => return Err(Error::Blocked(Box::new(plan))),
        (false, _) => return Ok(Some(plan)),
        (true, Mode::Commit) => plan.steps.iter_mut().for_each(|row| row.status = Status::Applied),
        (true, _) => {}
    }
    cx.cancellation.defer()?;
    resolved.ops.drop_table(&resolved.name).await.map(|()| Some(plan))
}

async fn has_run(record: Record<'_>, resolved: &ResolvedTable) -> bool {
    resolved.load().await.is_ok_and(|table| matches!(record.is_due(definition(&table)), Ok(false)))
}
