//! What a session's owner asks of every plan: which hazards to refuse, and which views it would break.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::context::StatementContext;
use super::resolved::ResolvedTable;
use crate::error::Result;
use crate::evolve::model::{Definition, Hazard, Path, Plan, PlannedStep, Status, Step};
use crate::table::catalog::TableName;
use crate::workflow::views::Views;

/// How long views serve a session that commits, if nothing marks the start of its next run.
const VIEW_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(super) struct Policy {
    denied: Mutex<Vec<Hazard>>,
    /// By catalog.
    views: Mutex<HashMap<String, LoadedViews>>,
}

/// A catalog's views, and when they were loaded.
type LoadedViews = (Instant, Result<Arc<Views>>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Policy {
    pub fn deny(&self, hazards: impl IntoIterator<Item = Hazard>) {
        lock(&self.denied).extend(hazards);
    }

    pub fn denied(&self) -> Vec<Hazard> {
        lock(&self.denied).clone()
    }

    /// A new run begins, which must see the views that were made since the last.
    pub fn forget_views(&self) {
        lock(&self.views).clear();
    }

    async fn views(&self, table: &ResolvedTable) -> Result<Arc<Views>> {
        let catalog = &table.catalog.name;
        let known = lock(&self.views).get(catalog).filter(|(loaded, _)| loaded.elapsed() < VIEW_LIFETIME).cloned();
        if let Some((_, views)) = known {
            return views;
        }
        let views = Views::load(&*table.ops).await.map(Arc::new);
        lock(&self.views).insert(catalog.clone(), (Instant::now(), views.clone()));
        views
    }
}

/// Names the views that the plan's steps break, and blocks the steps whose hazards are denied.
pub(super) async fn examine(
    cx: &StatementContext<'_>,
    table: &ResolvedTable,
    before: &Definition,
    plan: &mut Plan,
    is_preview: bool,
) {
    let catalogs = &cx.session.catalogs;
    let denied = catalogs.policy.denied();
    if (is_preview && catalogs.shows_views) || denied.contains(&Hazard::BreaksViews) {
        for row in plan.steps.iter_mut().filter(|row| row.status != Status::Blocked) {
            let Some(column) = taken_from_views(row, before) else { continue };
            if let Some(note) = view_note(catalogs.policy.views(table).await, &table.name, column.as_ref()) {
                row.hazards.push(Hazard::BreaksViews);
                row.hazards.sort();
                add_note(row, note);
            }
        }
    }
    for row in &mut plan.steps {
        let refused =
            row.hazards.iter().filter(|hazard| denied.contains(hazard)).map(|hazard| hazard.name()).join(" and ");
        if !refused.is_empty() {
            row.status = Status::Blocked;
            add_note(row, format!("This run denies {refused}, whatever the statement allows."));
        }
    }
}

/// What the step takes from a view: a column as the stored table spells it, or with `None` the table itself.
fn taken_from_views(row: &PlannedStep, before: &Definition) -> Option<Option<Path>> {
    match &row.step {
        Step::RenameTable { .. } | Step::DropTable => Some(None),
        Step::RenameColumn { path, .. }
        | Step::DeleteColumn(path)
        | Step::ConvertColumn { path, .. }
        | Step::PurgeColumn { path, drop: true } => {
            Some(Some(row.field_id.and_then(|id| before.schema.path(id)).unwrap_or_else(|| path.clone())))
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

fn add_note(row: &mut PlannedStep, sentence: String) {
    row.note = Some(row.note.take().into_iter().chain([sentence]).join(" "));
}
