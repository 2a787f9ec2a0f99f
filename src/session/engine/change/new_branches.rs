//! The branches that another engine makes just before a rewrite commits, which no requirement can rule out.

use itertools::Itertools;

use super::planner::ChangePlanner;
use super::{Job, Mode, ending};
use crate::error::{Result, invalid};
use crate::evolve::model::{Column, Plan, Step};
use crate::evolve::syntax::{Change, Request};
use crate::session::engine::context::StatementContext;
use crate::table::catalog::Table;

/// Does to the branches that are new since `base` what the job's `steps` have done to the others.
pub(super) async fn rewrite(
    cx: &StatementContext<'_>,
    job: &Job<'_>,
    steps: &[Step],
    plan: &Plan,
    base: &Table,
    now: &Table,
) -> Result<()> {
    let known = base.metadata.branches()?;
    if now.metadata.branches()?.keys().all(|name| known.contains_key(name)) {
        return Ok(());
    }
    let purges = steps.iter().filter_map(|step| match step {
        Step::PurgeColumn { path, .. } => Some(Step::PurgeColumn { path: path.clone(), drop: false }),
        _ => None,
    });
    // `CATCH UP` repeats only the fill of an added column.
    let (before, after) = (&base.metadata.definition().schema, &now.metadata.definition().schema);
    let of_old_columns = plan.steps.iter().filter(|row| row.field_id.is_some_and(|id| before.field(id).is_some()));
    let fills =
        of_old_columns.map(|row| &row.step).filter(|step| matches!(step, Step::FillColumn { .. })).collect_vec();
    // A `USING` reads the row as it was before its statement, which a second run must find again.
    let is_kept = |old: &Column| after.field(old.id).is_some_and(|new| new.name == old.name);
    let can_fill = fills.is_empty() || fills.len() == 1 && before.fields().all(is_kept);
    let fills = fills.into_iter().filter(|_| can_fill).cloned();
    let steps = purges.chain(fills).chain([Step::CatchUp { using: vec![] }]).collect();
    let change = Change { allow: job.change.allow.clone(), ..Change::new(vec![], Request::Steps(steps)) };
    let job = Job { table: job.table.clone(), change: &change, mode: Mode::Commit, record: None };
    ending::run(cx, &job.table, job.mode, ChangePlanner::new(cx, &job)).await?;
    if !can_fill {
        invalid!("Its nulls were not filled, since the statement has changed what its USING reads.");
    }
    Ok(())
}
