//! The catalog's views that a plan would break.

use std::sync::Arc;

use itertools::Itertools;

use super::Mode;
use crate::error::Result;
use crate::evolve::model::{Hazard, Path, Plan, PlannedStep, Schema, Status, Step};
use crate::evolve::plan::Consent;
use crate::session::engine::context::StatementContext;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::catalog::TableName;
use crate::workflow::views::Views;

/// Names them in the notes of the steps to blame, if somebody will read that or has denied it.
pub(super) async fn warn(
    cx: &StatementContext<'_>,
    table: &ResolvedTable,
    mode: Mode,
    before: &Schema,
    plan: &mut Plan,
) {
    let policy = &cx.session.policy;
    let consent = Consent::to_everything_but(policy.denied());
    if (mode == Mode::Commit || policy.is_reviewed) && !consent.denies(Hazard::BreaksViews) {
        return;
    }
    for row in plan.steps.iter_mut().filter(|row| row.status != Status::Blocked) {
        if !row.hazards.contains(&Hazard::BreaksViews)
            && let Some(column) = taken_from_views(row, before)
            && let Some(note) = view_note(policy.views(&table.catalog).await, &table.name, column.as_ref())
        {
            consent.warn(row, Hazard::BreaksViews, &note);
        }
    }
}

/// What the step takes from a view: a column as the stored table spells it, or with `None` the table itself.
fn taken_from_views(row: &PlannedStep, before: &Schema) -> Option<Option<Path>> {
    match &row.step {
        Step::RenameTable { .. } | Step::DropTable => Some(None),
        Step::RenameColumn { path, .. }
        | Step::DeleteColumn(path)
        | Step::ConvertColumn { path, .. }
        | Step::PurgeColumn { path, drop: true } => {
            Some(Some(row.field_id.and_then(|id| before.path(id)).unwrap_or_else(|| path.clone())))
        }
        _ => None,
    }
}

fn view_note(views: Result<Arc<Views>>, table: &TableName, column: Option<&Path>) -> Option<String> {
    let views = match views {
        Ok(views) => views,
        Err(error) => return Some(format!("The catalog's views could not be listed, and may use it. {error}")),
    };
    let named = |all: Vec<&TableName>| match all[..] {
        [] => None,
        [only] => Some(format!("the view {only}")),
        _ => Some(format!("the views {}", all.iter().join(", "))),
    };
    let using = named(views.using(table, column).into_iter().collect()).map(|views| format!("It may break {views}."));
    let unreadable =
        named(views.unreadable.iter().collect()).map(|views| format!("The SQL of {views} could not be read."));
    [using, unreadable].into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
}
