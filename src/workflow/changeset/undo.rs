//! The way back from a run.

use std::sync::Arc;

use itertools::Itertools;

use super::effect::Spelling;
use super::net::{Alter, Alteration, NetChange, Rename};
use crate::error::Result;
use crate::evolve::diff::diff;
use crate::evolve::model::{Allowance, Definition, Hazard, NAME_MAPPING, PlannedStep, Step, Target};
use crate::evolve::syntax::Expected;
use crate::table::metadata::Commit;

/// The change that takes every table back, and a sentence on each thing that it cannot.
pub(super) fn invert(net: &NetChange, names: &Spelling) -> Result<(NetChange, Vec<String>)> {
    let mut lasting = vec![];
    let mut alterations = vec![];
    for alteration in &net.alterations {
        let (back, reasons) = invert_table(alteration)?;
        let table = names.table(&alteration.old_name);
        lasting.extend(reasons.iter().map(|reason| format!("Cannot be undone in {table}: {reason}")));
        alterations.push(back);
    }
    let dropped = net.drops.iter().map(|(table, _)| names.table(table));
    lasting.extend(dropped.map(|table| format!("Cannot be undone: DROP TABLE {table}. Its files stay.")));
    let created = net.new_schemas.iter().map(|schema| names.schema(schema));
    lasting.extend(created.map(|schema| format!("The new schema {schema} stays.")));

    let renames = net.renames.iter().rev();
    let renames =
        renames.map(|Rename { from, to, table }| Rename { from: to.clone(), to: from.clone(), table: *table });
    // The catalog chooses a new table's UUID, so its version is not known yet.
    let as_created =
        |table, target| Expected { version: None, creation: Some(names.creation(table, target)), is_empty: true };
    let undo = NetChange {
        new_schemas: net.dropped_schemas.iter().rev().cloned().collect(),
        drops: net.creations.iter().map(|(table, target)| (table.clone(), as_created(table, target))).collect(),
        renames: renames.collect(),
        alterations,
        ..NetChange::default()
    };
    Ok((undo, lasting))
}

fn invert_table(
    Alteration { old_name, new_name, before, after, statements, .. }: &Alteration,
) -> Result<(Alteration, Vec<String>)> {
    let done = statements.iter().flat_map(|alter| &alter.rows).collect_vec();
    let reason = |row: &&PlannedStep| match &row.step {
        step @ Step::PurgeColumn { drop: true, .. } => format!("{step}. The column comes back without its values."),
        step => step.to_string(),
    };
    let mut reasons = done.iter().filter(|row| row.undo.is_none()).map(reason).collect_vec();
    let mut rows = vec![];
    let mut end = after.clone();
    match steps_back(before.definition(), after.definition(), &done, &mut reasons) {
        Ok((steps, definition)) => {
            rows = steps;
            end = Arc::new(after.apply(&Commit::evolve(after, &definition)?, "")?);
        }
        Err(error) => reasons.push(format!("any step. {error}")),
    }
    let hazards = rows.iter().flat_map(|row| &row.hazards).copied().sorted().dedup();
    // A typed drop is its own consent.
    let allow = hazards.filter(|hazard| *hazard != Hazard::DropColumn).map(Allowance::everywhere).collect_vec();
    let back = Alteration {
        old_name: new_name.clone(),
        new_name: old_name.clone(),
        // A table that the run never reached is as it should be, too.
        ends: [end.version(), before.version()].into_iter().unique().collect(),
        before: after.clone(),
        after: end,
        claims: vec![],
        statements: Vec::from_iter((!rows.is_empty()).then(|| Alter::new(rows, &allow))),
    };
    Ok((back, reasons))
}

/// The steps from `after` to `before` that can run, and where they lead. They go by field ID, so data comes back.
fn steps_back(
    before: &Definition,
    after: &Definition,
    done: &[&PlannedStep],
    reasons: &mut Vec<String>,
) -> Result<(Vec<PlannedStep>, Definition)> {
    if done.is_empty() {
        return Ok((vec![], after.clone()));
    }
    let reversed: Vec<Step> = done.iter().rev().flat_map(|row| row.undo.clone().unwrap_or_default()).collect();
    // That is not always enough: a column that is changed and then dropped in one commit comes back unchanged.
    let is_back = |end: &Definition| end.schema == before.schema && Target::from(end) == Target::from(before);
    if let Some(end) = after.apply(&reversed).ok().filter(is_back) {
        return Ok((after.plan(&reversed)?.steps, end));
    }
    let target = Target { columns: before.schema.columns.clone(), by_field_id: true, ..Target::from(before) };
    let mut steps = diff(after, &target.drop_other_properties(true))?;
    // No target states the name mapping.
    let sets_mapping = |row: &&PlannedStep| matches!(&row.step, Step::SetProperty { key, .. } | Step::RemoveProperty(key) if key == NAME_MAPPING);
    steps.extend(done.iter().copied().find(sets_mapping).and_then(|row| row.undo.clone()).into_iter().flatten());

    let (possible, blocked): (Vec<_>, Vec<_>) = after.plan(&steps)?.steps.into_iter().partition(PlannedStep::can_run);
    let is_named = |row: &&PlannedStep| matches!(row.step, Step::ChangeType { .. } | Step::UpgradeFormat(_));
    let unnamed = blocked.iter().filter(|row| !is_named(row));
    reasons
        .extend(unnamed.map(|row| format!("it would take {}. {}", row.step, row.note.as_deref().unwrap_or_default())));
    let is_purged = |id| done.iter().any(|row| row.field_id == id && matches!(row.step, Step::PurgeColumn { .. }));
    let is_unprovable = |row: &PlannedStep| matches!(row.step, Step::SetNullability { .. }) && is_purged(row.field_id);
    let steps = possible.into_iter().filter(|row| !is_unprovable(row)).map(|row| row.step).collect_vec();
    Ok((after.plan(&steps)?.steps, after.apply(&steps)?))
}
