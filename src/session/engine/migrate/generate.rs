//! Writes the plan of a change as a migration file.

use itertools::Itertools;

use super::ledger::definition;
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Allowance, Definition, Name, Plan};
use crate::evolve::syntax::{Change, ColumnSource, Destination, Request, render};
use crate::session::engine::change::{Job, Mode};
use crate::session::engine::context::StatementContext;
use crate::session::engine::outcome::{Outcome, OutcomeKind};
use crate::session::engine::permission::Write;
use crate::session::engine::resolved::ResolvedTable;
use crate::session::engine::rows::{batch, optional_texts, plan_columns};
use crate::table::io::redact;
use crate::workflow::changeset::{Changeset, Effect, Evolution};
use crate::workflow::migration::{Folder, Migration, Owner, Records, Slot};

pub(in crate::session::engine) async fn write_file(
    cx: &StatementContext<'_>,
    change: &Change,
    into: &Destination,
    verbose: bool,
) -> Result<Outcome> {
    cx.permit(Write::File)?;
    if matches!(change.request, Request::Target { source: ColumnSource::Rows(_), .. }) {
        invalid!("A migration holds no rows. For the query's columns alone, write SCHEMA OF (query) for AS query.");
    }
    let job = Job { table: cx.resolver().table(&change.table)?.overlaid(), change, mode: Mode::Preview, record: None };
    let (plan, file) = match job.run(cx).await.transpose() {
        None => (None, None),
        Some(Ok(plan)) if plan.steps.is_empty() => {
            cx.notice("There are no steps, so no file was written.");
            (Some(plan), None)
        }
        Some(planned) => {
            let table = job.table.load().await?;
            let subject =
                Subject { table: &job.table, typed: &change.table, allow: &change.allow, before: definition(&table) };
            generate(cx, subject, planned, into, cx.mode() == Mode::Commit)
                .await
                .map(|(plan, file)| (Some(plan), file))?
        }
    };
    let plans = Vec::from_iter(plan);
    let file = optional_texts("file", plans.iter().flat_map(|plan| &plan.steps).map(|_| file.as_ref()));
    let frame = cx.frame(batch(plan_columns(&plans, verbose || cx.session.verbose).into_iter().chain([file])))?;
    Ok(Outcome { plans, ..cx.outcome(OutcomeKind::Plans, frame) })
}

/// Writes a file for each table that a dry run has changed, and gives their locations.
pub(in crate::session::engine) async fn write_files(
    cx: &StatementContext<'_>,
    run: &Changeset,
    folder: &str,
) -> Result<Vec<String>> {
    cx.permit(Write::File)?;
    let mut evolutions = vec![];
    for effect in &run.effects {
        match effect {
            Effect::Evolve(evolution) => evolutions.push(evolution),
            Effect::CreateSchema(schema) => {
                cx.notice(format!("No migration makes the schema {}. Create it first.", run.names.schema(schema)));
            }
            Effect::Stated(_) | Effect::StatedNamespace(_) | Effect::Claim(..) => {}
            Effect::Unsavable(why) => invalid!("{why}"),
            _ => invalid!("A migration cannot rename or drop a table, or drop a schema. Run that statement by itself."),
        }
    }
    if let Some(twice) = evolutions.iter().map(|evolution| &evolution.table).duplicates().next() {
        invalid!("Two statements change {}, and a migration is one. Join them.", run.names.table(twice));
    }
    let path = format!("{}/", folder.trim_end_matches('/'));
    let into = Destination { path, version: None, description: None, overwrite: false };
    let mut files = vec![];
    for evolution in evolutions {
        let Evolution { table, typed, plan, allow, before, .. } = &**evolution;
        let table = &cx.resolver().identified(table)?;
        let before = before.as_ref().map(|before| before.definition());
        let written = generate(cx, Subject { table, typed, allow, before }, Ok(plan.clone()), &into, true).await;
        let so_far = |error: Error| {
            if files.is_empty() {
                error
            } else {
                error.after(&format!("Written before that: {}.", files.iter().join(", ")))
            }
        };
        let (_, file) = written.map_err(so_far)?;
        files.extend(file);
    }
    Ok(files)
}

/// The table that a file is for.
struct Subject<'a> {
    table: &'a ResolvedTable,
    typed: &'a [Name],
    allow: &'a [Allowance],
    before: Option<&'a Definition>,
}

/// Writes one migration file. Gives the plan back, with the absolute location that was written.
async fn generate(
    cx: &StatementContext<'_>,
    Subject { table: resolved, typed, allow, before }: Subject<'_>,
    planned: Result<Plan>,
    into: &Destination,
    writes: bool,
) -> Result<(Plan, Option<String>)> {
    let files = cx.files();
    let folder = Folder::open_or_empty(&files, into.split()?.0).await?;
    let slot = cx.with_parse_options(|options| {
        let is_named = |name: &[Name]| cx.resolver().find(name).is_some_and(|other| other.title == resolved.title);
        let owner = Owner { title: &resolved.title, records: Records::of(before), is_named: &is_named };
        Slot::find(&folder, into, &owner, options)
    })?;
    // Only now, since a pending file is the likelier cause of an unknown table or column.
    let plan = planned?;

    let typed = render::table(typed);
    let verb = if before.is_some() { "evolve" } else { "create" };
    let description = into.description.clone().or(slot.description).unwrap_or_else(|| format!("{verb} {typed}"));
    let mut migration = Migration::from_plan(&slot.version.to_string(), &description, &typed, &plan)?;
    migration.adapt(allow, before);
    let name = slot.name.unwrap_or_else(|| migration.file_name());
    let shown = redact(&files.absolute(&folder.path(&name))?);
    if !writes {
        cx.notice(format!("Dry run: {shown} was not written."));
        return Ok((plan, None));
    }
    cx.cancellation.defer()?;
    if slot.replaces {
        files.write(&folder.path(&name), migration.to_string().into()).await?
    } else {
        drop(folder.create(&files, &name, slot.version, migration.to_string()).await?)
    }
    for (direction, why) in migration.raises() {
        cx.notice(format!("The {} of {name} stops with an error until you finish it: {why}", direction.name()));
    }
    Ok((plan, Some(shown)))
}
