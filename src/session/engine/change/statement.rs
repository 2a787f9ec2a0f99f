//! The ways in which a change is asked for.

use futures::future::BoxFuture;

use super::{Job, Mode, create_as, rename};
use crate::error::Result;
use crate::evolve::model::{Plan, Step, Target};
use crate::evolve::syntax::{Change, ColumnSource, IfAbsent, IfPresent, Request, table_name};
use crate::session::engine::context::StatementContext;
use crate::session::engine::permission::Write;
use crate::workflow::changeset::{Effect, Evolution};

/// Commits a change, in a dry run to the overlay. A skipped one has no plan.
pub(in crate::session::engine) async fn commit(cx: &StatementContext<'_>, change: &Change) -> Result<Option<Plan>> {
    cx.permit(Write::Definition)?;
    run(cx, Job::new(cx, change, cx.mode())?).await
}

pub(in crate::session::engine) async fn preview(cx: &StatementContext<'_>, change: &Change) -> Result<Option<Plan>> {
    run(cx, Job::new(cx, change, Mode::Preview)?).await
}

async fn run(cx: &StatementContext<'_>, job: Job<'_>) -> Result<Option<Plan>> {
    let change = job.change;
    cx.record(Effect::Stated(job.table.identifier()));
    match (&change.request, &change.renamed_from) {
        (Request::Steps(steps), _) if let [Step::RenameTable { to, .. }] = &steps[..] => rename::to(cx, &job, to).await,
        (_, Some(old)) => rename::from(cx, job, old).await,
        _ => run_job(cx, &job).await,
    }
}

/// Runs a change that keeps the table's name. A dry run records what it did, so that it can be saved and applied.
pub(super) async fn run_job(cx: &StatementContext<'_>, job: &Job<'_>) -> Result<Option<Plan>> {
    let Job { table, change, mode, .. } = job;
    match (&change.request, mode) {
        (_, Mode::Preview) => return job.run(cx).await,
        (Request::Target { source: ColumnSource::Rows(query), .. }, _) => return create_as::run(cx, job, query).await,
        (_, Mode::Commit) => return job.run(cx).await,
        (_, Mode::DryRun) => {}
    }
    let before = table.load().await?.map(|table| table.metadata);
    let planned = job.run(cx).await?;
    if let Some(plan) = planned.clone().filter(|plan| !plan.steps.is_empty()) {
        let after = table.load().await?.map(|table| table.metadata);
        cx.record(Effect::Evolve(Box::new(Evolution {
            table: table.identifier(),
            typed: change.table.clone(),
            plan,
            allow: change.allow.clone(),
            before,
            after,
        })));
    }
    Ok(planned)
}

/// `CREATE OR EVOLVE TABLE`, for a target built in code.
pub(in crate::session::engine) fn to_target<'a>(
    cx: &'a StatementContext,
    table: &'a str,
    target: &'a Target,
    mode: Mode,
) -> BoxFuture<'a, Result<Plan>> {
    Box::pin(async move {
        let change = Change {
            table: table_name(table)?,
            request: Request::Target { source: ColumnSource::ColumnList, target: Box::new(target.clone()) },
            if_absent: IfAbsent::Create,
            if_present: IfPresent::Change,
            allow: target.allow.clone(),
            expect_version: target.expect_version.clone(),
            renamed_from: None,
        };
        let job = Job::new(cx, &change, mode)?;
        Ok(job.run(cx).await?.unwrap_or_else(|| job.table.plan(None, vec![])))
    })
}
