//! Whether a change that lost a race may still be committed.

use std::collections::{HashMap, HashSet};

use super::planner::PlannedChange;
use crate::error::{Error, Result};
use crate::evolve::model::{PlannedStep, Step};
use crate::session::engine::guards::changes;
use crate::session::engine::resolved::ResolvedTable;
use crate::table::catalog::Table;

/// Passes the new plan if it has no step that the first lacked, and none on a field that the winner changed.
pub(super) fn check(
    table: &ResolvedTable,
    first: &PlannedChange,
    now: Option<&Table>,
    again: Result<PlannedChange>,
) -> Result<PlannedChange> {
    let conflict = |what: &str| {
        Error::Conflict(format!(
            "Another writer changed {} first: {what}. This statement changed nothing. Review its plan again.",
            table.title
        ))
    };
    let (before, now) = match (&first.base, now) {
        (None, _) => {
            return again.ok().filter(|again| again.plan.steps.is_empty()).ok_or_else(|| conflict("it was created"));
        }
        (Some(before), Some(now)) if before.metadata.uuid().is_none_or(|uuid| Some(uuid) == now.metadata.uuid()) => {
            (before.metadata.definition(), now.metadata.definition())
        }
        _ => return Err(conflict("it was dropped")),
    };
    let (changes, changed_fields) = changes(before, now);
    let named = || conflict(if changes.is_empty() { "its data changed" } else { &changes });
    let again = match again {
        Err(Error::Invalid(_) | Error::NotFound(_) | Error::AlreadyExists(_)) if !changes.is_empty() => {
            return Err(named());
        }
        again => again?,
    };
    let identity = |row: &PlannedStep| match (&row.step, row.undo.as_deref()) {
        // Its old value may be masked.
        (Step::SetProperty { .. } | Step::RemoveProperty(_), Some([undo])) => {
            (row.step.to_string(), Some(undo.to_string()))
        }
        _ => (row.step.to_string(), row.old_value.clone()),
    };
    let reviewed: HashSet<_> = first.plan.steps.iter().map(identity).collect();
    // The winner may have written files that these steps are for.
    let is_new = |row: &PlannedStep| {
        !matches!(row.step, Step::CatchUp { .. } | Step::RewriteData { .. } | Step::PurgeColumn { drop: false, .. })
            && !reviewed.contains(&identity(row))
    };
    let has_new_step = again.plan.steps.iter().any(is_new);
    let reads_changed = first
        .rewrite
        .iter()
        .flat_map(|rewrite| &rewrite.assignments)
        .flat_map(|own| own.bound.inputs())
        .any(|id| changed_fields.contains(&id));
    if has_new_step
        || reads_changed && !again.plan.steps.is_empty()
        || !touched_fields(&again).is_disjoint(&changed_fields)
    {
        Err(named())
    } else {
        Ok(again)
    }
}

/// The fields that the steps change, add a child to, or build on.
fn touched_fields(planned: &PlannedChange) -> HashSet<i32> {
    let after = &planned.after;
    let children =
        after.schema.fields().flat_map(|parent| parent.ty.children().iter().map(|child| (child.id, parent.id)));
    let parents: HashMap<i32, i32> = children.collect();
    let mut touched = HashSet::new();
    for row in &planned.plan.steps {
        match row.step {
            Step::AddPartitionField(_) => {
                let added = after.partitioning.iter().filter(|field| Some(field.field_id) == row.field_id);
                touched.extend(added.map(|field| field.source_id));
            }
            Step::RemovePartitionField(_) | Step::RenamePartitionField { .. } => {}
            Step::SetSortOrder(_) => touched.extend(after.sort_order.iter().map(|field| field.source_id)),
            Step::SetIdentifierFields(_) => touched.extend(&after.schema.identifier_ids),
            _ => touched.extend(std::iter::successors(row.field_id, |id| parents.get(id).copied())),
        }
    }
    touched
}
