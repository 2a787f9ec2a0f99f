//! Where a catalog will not do what Iceberg allows, the plan says so.

use super::planner::PlannedChange;
use crate::evolve::model::{FORMAT_VERSION, Plan, PlannedStep, Status, Step};
use crate::session::engine::context::StatementContext;
use crate::session::engine::resolved::ResolvedTable;

/// Blocks the steps that lead to columns which the catalog says that it would refuse.
/// If it has said so already, it is not asked again, as it might not answer twice.
pub(super) async fn block_refused_columns(table: &ResolvedTable, attempt: &mut PlannedChange) {
    let mut objection = attempt.objection.take();
    let changed = attempt.base.as_ref().filter(|base| base.metadata.definition().schema != attempt.after.schema);
    if let (None, Some(base)) = (&objection, changed) {
        objection = table.ops.objection(base, &attempt.after).await;
    }
    let Some(objection) = objection else { return };
    // A new column is to blame only if nothing else is, since most go last.
    let suspects = [
        &["delete_column", "move_column", "convert_column"][..],
        &["add_column", "restore_column"],
        &["type_change", "rename_column"],
    ];
    let steps = &mut attempt.plan.steps;
    let ops = suspects.iter().find(|ops| steps.iter().any(|step| ops.contains(&step.step.op())));
    let is_to_blame = |step: &PlannedStep| ops.is_none_or(|ops| ops.contains(&step.step.op()));
    for step in steps.iter_mut().filter(|step| step.status != Status::Blocked && is_to_blame(step)) {
        (step.status, step.note) = (Status::Blocked, Some(objection.clone()));
    }
}

/// Corrects the plan of a table that was just created, if its catalog chose another format. Nessie always chooses 2.
pub(super) async fn report_format(cx: &StatementContext<'_>, table: &ResolvedTable, plan: &mut Plan) {
    let [PlannedStep { step: Step::CreateTable(target), .. }] = &mut plan.steps[..] else { return };
    let Some(asked) = target.properties.get_mut(FORMAT_VERSION).filter(|asked| *asked != "2") else { return };
    let Ok(Some(created)) = table.load().await else { return };
    let made = created.metadata.definition().format_version.to_string();
    if made != *asked {
        cx.notice(format!("The catalog created {} in format {made}, not {asked} as was asked.", table.title));
        *asked = made;
    }
}
