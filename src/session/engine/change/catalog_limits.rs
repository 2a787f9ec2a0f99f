//! Where a catalog will not do what Iceberg allows, the plan says so.

use std::borrow::Cow;

use crate::evolve::model::{Definition, FORMAT_VERSION, Plan, PlannedStep, Status, Step, Target};
use crate::session::engine::context::StatementContext;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::catalog::Table;

/// Why the catalog would refuse the columns of `after`, if it tells beforehand.
pub(super) async fn refusal(table: &ResolvedTable, base: &Table, after: &Definition) -> Option<String> {
    if base.metadata.definition().schema == after.schema { None } else { table.ops.validate_schema(base, after).await }
}

/// Blocks the steps that are likeliest to be the cause of that `refusal`.
pub(super) fn block_refused_columns(steps: &mut [PlannedStep], refusal: &str) {
    // A new column is to blame only if nothing else is, since most go last.
    let suspects = [
        &["delete_column", "move_column", "convert_column"][..],
        &["add_column", "restore_column"],
        &["type_change", "rename_column"],
    ];

    let ops = suspects.iter().find(|ops| steps.iter().any(|step| ops.contains(&step.step.op())));
    let is_to_blame = |step: &PlannedStep| ops.is_none_or(|ops| ops.contains(&step.step.op()));
    for step in steps.iter_mut().filter(|step| step.status != Status::Blocked && is_to_blame(step)) {
        step.status = Status::Blocked;
        step.note = Some(refusal.into());
    }
}

/// `target`, with the properties that the catalog gives to each new table.
pub(super) fn with_catalogs_properties<'a>(table: &ResolvedTable, target: &'a Target) -> Cow<'a, Target> {
    let mut target = Cow::Borrowed(target);
    for (key, value) in table.catalog.files.properties("") {
        let default = key.strip_prefix("table-default.").filter(|key| !target.properties.contains_key(*key));
        if let Some(key) = default.or(key.strip_prefix("table-override.")) {
            target.to_mut().properties.insert(key.into(), value);
        }
    }
    target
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
