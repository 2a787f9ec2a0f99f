//! Runs the files that are due, for real or on overlays.

use std::collections::HashSet;

use super::ledger::{Tables, definition, ledger};
use crate::error::{Error, Result};
use crate::evolve::model::{Allowance, Hazard, Plan, Status};
use crate::evolve::plan::Consent;
use crate::evolve::syntax::{Change, Direction, Expected, Migrate};
use crate::session::engine::change::{Job, Mode, ending};
use crate::session::engine::context::StatementContext;
use crate::session::engine::outcome::Outcome;
use crate::session::engine::permission::Write;
use crate::session::engine::resolved::ResolvedTable;

use crate::session::engine::change::drop::DropPlanner;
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
    let is_dry = cx.mode() == Mode::DryRun;
    if is_dry || matches!(migrate, Migrate::Down { .. }) {
        let planned = dry_run(cx, &due, &tables).await?;
        let faults = planned.iter().flat_map(|(name, plan)| {
            plan.steps.iter().filter(|row| !row.can_run()).map(move |row| format!("{name}: {}", obstacle(row)))
        });
        let faults: Vec<_> = faults.collect();
        if is_dry && !faults.is_empty() {
            return cx.show_plans(planned.into_iter().map(|(_, plan)| plan).collect(), false);
        }
        // It is the first plan in the way that is handed over, under the words for all.
        if let (Err(all), Some((_, first))) =
            (refuse(Direction::Down, faults), planned.into_iter().find(|(_, plan)| !plan.can_run()))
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
    let planned = dry_run(cx, &due, &tables).await?;
    cx.show_plans(planned.into_iter().map(|(_, plan)| plan).collect(), verbose)
}

async fn run_all(cx: &StatementContext<'_>, due: &DueMigrations<'_>) -> Result<Vec<Plan>> {
    let mut plans = vec![];
    for (index, &(record, resolved)) in due.files.iter().enumerate() {
        let name = &record.file.name;
        let done = if record.direction == Direction::Up { "applied" } else { "undone" };
        let plan = match run_file(cx, record, resolved, due.allow, cx.mode()).await {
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
        cx.notice(match (&plan, cx.mode()) {
            (None, _) => format!("{name} has been {done} meanwhile."),
            (Some(_), Mode::DryRun) => format!("Dry run: {name} would be {done}."),
            (Some(_), _) => format!("{name} was {done}."),
        });
        plans.extend(plan);
    }
    if due.files.is_empty() {
        cx.notice("No migration is left to run.");
    }
    Ok(plans)
}

/// Plans each file on what those before it would leave, and changes nothing.
async fn dry_run<'r>(
    cx: &StatementContext<'_>,
    due: &DueMigrations<'r>,
    tables: &Tables,
) -> Result<Vec<(&'r str, Plan)>> {
    let tables: Tables = tables.iter().map(|(title, resolved)| (title.clone(), resolved.overlaid())).collect();
    let everything = Hazard::ALL.map(Allowance::everywhere);
    let mut plans = vec![];
    let mut blocked = HashSet::new();
    for &(record, ResolvedTable { title, .. }) in &due.files {
        let name = record.file.name.as_str();
        let resolved = &tables[title];
        if blocked.contains(title) {
            cx.notice(format!("{name} is not planned, as a file before it is blocked."));
            continue;
        }
        let named = |error: Error| error.in_context(|text| format!("{name}: {text}"));
        let Some(plan) = run_file(cx, record, resolved, due.allow, Mode::DryRun).await.map_err(named)? else {
            continue;
        };
        if plan.steps.iter().any(|row| row.status == Status::Blocked) {
            blocked.insert(title);
        } else if !plan.can_run() {
            run_file(cx, record, resolved, &everything, Mode::DryRun).await.map_err(named)?;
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
        let consent = Consent::new(allow, cx.session.policy.denied());
        let drop = DropPlanner::new(cx, resolved, Expected::default());
        return ending::run(cx, resolved, mode, DropPlanner { consent, record: Some(record), is_shown: true, ..drop })
            .await;
    };
    // Whoever goes down must consent to the drops, whatever the file allows.
    let own = change.allow.iter().filter(|own| record.direction == Direction::Up || own.hazard != Hazard::DropColumn);
    let change = Change { allow: own.chain(allow).cloned().collect(), ..Change::clone(change) };
    Box::pin(Job { table: resolved.clone(), change: &change, mode, record: Some(record) }.run(cx)).await
}

async fn has_run(record: Record<'_>, resolved: &ResolvedTable) -> bool {
    resolved.load().await.is_ok_and(|table| matches!(record.is_due(definition(&table)), Ok(false)))
}
