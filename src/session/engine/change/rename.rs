//! `ALTER TABLE .. RENAME TO`, and a table's `RENAMED FROM`.

use super::job::{Job, Mode};
use super::statement::run_job;
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Name, Plan, Status};
use crate::evolve::plan::plan_rename;
use crate::evolve::syntax::{Change, table_name};
use crate::session::engine::context::StatementContext;
use crate::session::engine::policy;
use crate::session::engine::resolved::{DEFAULT_NAMESPACE, ResolvedTable};
use crate::table::catalog::{Table, TableName, spell};
use crate::workflow::changeset::Effect;

pub(super) async fn to(cx: &StatementContext<'_>, job: &Job<'_>, name: &[Name]) -> Result<Option<Plan>> {
    let base = job.table.load().await?;
    let is_due = job.is_due(cx, base.as_ref()).await?;
    let Some(base) = base.filter(|_| is_due) else { return Ok(None) };
    let to = beside(cx, &job.table, name)?;
    if to.name == job.table.name {
        return Ok(Some(job.table.plan(Some(base.metadata.version()), vec![])));
    }
    let plan = judge(cx, job, &base, &to).await?;
    finish(cx, job, &to, plan).await.map(Some)
}

/// Evolves the table and then renames it. If the second commit fails, a second run has only that left to do.
pub(super) async fn from(cx: &StatementContext<'_>, job: Job<'_>, name: &[Name]) -> Result<Option<Plan>> {
    let old = beside(cx, &job.table, name)?;
    cx.record(Effect::Stated(old.identifier()));
    let change = Change { renamed_from: None, ..job.change.clone() };
    let job = Job { change: &change, ..job };
    let (new, base) = (job.table.clone(), if old.name == job.table.name { None } else { old.load().await? });
    let Some(base) = base else { return run_job(cx, &job).await };
    if new.load().await?.is_some() {
        invalid!("Both {} and {} exist. If the rename is done, remove RENAMED FROM.", old.title, new.title);
    }
    let job = Job { table: old, ..job };
    let rename = judge(cx, &job, &base, &new).await?;
    let mode = if rename.can_run() { job.mode } else { Mode::Preview };
    let Some(mut plan) = run_job(cx, &Job { table: job.table.clone(), mode, ..job }).await? else { return Ok(None) };
    let has_committed = plan.steps.iter().any(|row| row.status == Status::Applied);
    plan.steps.extend(rename.steps);
    finish(cx, &job, &new, plan).await.map(Some).map_err(|error| match (has_committed, error) {
        (false, error) => error,
        (true, error) => {
            error.after(&format!("{} was changed, but not renamed. Run the statement again.", job.table.title))
        }
    })
}

/// Resolves the other name of a rename. A bare one is in the same schema, as in Spark and PostgreSQL.
fn beside(cx: &StatementContext<'_>, table: &ResolvedTable, name: &[Name]) -> Result<ResolvedTable> {
    let other = match name {
        [bare] => table.sibling(bare.as_str()),
        _ => cx.resolver().table(name)?,
    };
    if other.catalog.name != table.catalog.name {
        invalid!(
            "{} and {} are in different catalogs, and a table stays in its own. Copy it with CREATE TABLE .. AS, then drop it.",
            table.title,
            other.title
        );
    }
    Ok(other)
}

async fn judge(cx: &StatementContext<'_>, job: &Job<'_>, base: &Table, to: &ResolvedTable) -> Result<Plan> {
    let row = plan_rename(table_name(&job.table.title)?, table_name(&to.title)?, obstacle(to).await?);
    let mut plan = job.table.plan(Some(base.metadata.version()), vec![row]);
    policy::examine(cx, &job.table, base.metadata.definition(), &mut plan, job.mode != Mode::Commit).await;
    Ok(plan)
}

async fn obstacle(to: &ResolvedTable) -> Result<Option<String>> {
    let TableName { namespace, .. } = &to.name;
    Ok(if let Some(why) = to.ops.rename_obstacle() {
        Some(why.into())
    } else if *namespace != [DEFAULT_NAMESPACE] && !to.ops.namespace_exists(namespace).await? {
        Some(format!("Schema {0} does not exist. CREATE SCHEMA {0} makes it.", spell(namespace)))
    } else if to.load().await?.is_some() {
        Some(format!("Table {} exists already. Choose another name.", to.title))
    } else {
        to.check_is_no_view().await.err().map(|error| error.to_string())
    })
}

/// Renames the table, if the job commits and all of `plan` can run.
async fn finish(cx: &StatementContext<'_>, job: &Job<'_>, to: &ResolvedTable, mut plan: Plan) -> Result<Plan> {
    match (job.mode, plan.can_run()) {
        (Mode::Commit, false) => return Err(Error::Blocked(Box::new(plan))),
        (Mode::Preview, _) | (Mode::Rehearse, false) => return Ok(plan),
        (Mode::Commit, true) => plan.steps.iter_mut().for_each(|row| row.status = Status::Applied),
        (Mode::Rehearse, true) => {}
    }
    let table = job.table.require().await?;
    commit(cx, &table, to).await?;
    cx.record(Effect::Rename { from: job.table.identifier(), to: to.identifier(), metadata: table.metadata });
    Ok(plan)
}

pub(in crate::session::engine) async fn commit(
    cx: &StatementContext<'_>,
    table: &Table,
    to: &ResolvedTable,
) -> Result<()> {
    to.prepare_namespace().await?;
    cx.cancellation.defer()?;
    to.ops.rename(table, &to.name).await
}
