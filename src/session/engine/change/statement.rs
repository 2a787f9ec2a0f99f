//! The ways in which a change is asked for.

use futures::future::BoxFuture;

use super::job::{Job, Mode};
use super::{create_as, operation, rename};
use crate::error::Result;
use crate::evolve::model::{Plan, Step, Target};
use crate::evolve::syntax::{Change, ColumnSource, IfAbsent, IfPresent, Request, table_name};
use crate::session::engine::context::StatementContext;
use crate::session::engine::permission::Write;
use crate::workflow::changeset::{Effect, Evolution};

/// Runs a change, or in a dry run rehearses it. A skipped one has no plan.
pub(in crate::session::engine) async fn commit(cx: &StatementContext<'_>, change: &Change) -> Result<Option<Plan>> {
    cx.permit(Write::Definition)?;
    run(cx, Job::new(cx, change, Mode::of(cx))?).await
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

/// Runs a change that keeps the table's name. A rehearsal records what it did, so that it can be saved and applied.
pub(super) async fn run_job(cx: &StatementContext<'_>, job: &Job<'_>) -> Result<Option<Plan>> {
    let Job { table, change, mode, .. } = job;
    match (&change.request, mode) {
        (_, Mode::Preview) => return operation::run(cx, job).await,
        (Request::Target { source: ColumnSource::Rows(query), .. }, _) => return create_as::run(cx, job, query).await,
        (_, Mode::Commit) => return operation::run(cx, job).await,
        (_, Mode::Rehearse) => {}
    }
    let before = table.load().await?.map(|table| table.metadata);
    let planned = operation::run(cx, job).await?;
    if let Some(plan) = planned.clone().filter(|plan| !plan.steps.is_empty()) {
        let after = table.load().await?.map(|table| table.metadata);
        let (table, typed, allow) = (table.identifier(), change.table.clone(), change.allow.clone());
        cx.record(Effect::Evolve(Box::new(Evolution { table, typed, plan, allow, before, after })));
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
        Ok(operation::run(cx, &job).await?.unwrap_or_else(|| job.table.plan(None, vec![])))
    })
}
