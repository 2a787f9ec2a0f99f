//! Plans as result rows.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int32Array, Int64Array, RecordBatch, StringArray};
use itertools::Itertools;

use crate::evolve::model::{Plan, PlannedStep, Step};
use crate::evolve::syntax::render;

/// A result's column: its name, its values, and whether it is nullable.
pub(super) type ResultColumn = (&'static str, ArrayRef, bool);

pub(super) fn texts<T: AsRef<str>>(name: &'static str, values: impl IntoIterator<Item = T>) -> ResultColumn {
    (name, Arc::new(values.into_iter().map(Some).collect::<StringArray>()), false)
}

pub(super) fn optional_texts<T: AsRef<str>>(
    name: &'static str,
    values: impl IntoIterator<Item = Option<T>>,
) -> ResultColumn {
    (name, Arc::new(values.into_iter().collect::<StringArray>()), true)
}

pub(super) fn batch(columns: impl IntoIterator<Item = ResultColumn>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns).expect("each column has a value for each row")
}

pub(crate) fn plan_rows(plans: &[Plan], verbose: bool) -> RecordBatch {
    batch(plan_columns(plans, verbose))
}

/// A row for each step of each plan. The numbers run on from one plan to the next.
pub(super) fn plan_columns(plans: &[Plan], verbose: bool) -> Vec<ResultColumn> {
    let rows: Vec<(&Plan, &PlannedStep)> =
        plans.iter().flat_map(|plan| plan.steps.iter().map(move |step| (plan, step))).collect();
    let steps = || rows.iter().map(|(_, step)| *step);
    let mut columns = vec![
        ("step", Arc::new(Int64Array::from_iter_values(1..=rows.len() as i64)) as ArrayRef, false),
        texts("op", steps().map(|row| row.step.op())),
        optional_texts("name", steps().map(|row| row.name.as_ref())),
        optional_texts("old_value", steps().map(|row| row.old_value.as_ref())),
        optional_texts("new_value", steps().map(|row| row.new_value.as_ref())),
        texts("status", steps().map(|row| row.status.name())),
        optional_texts("note", steps().map(|row| row.note.as_ref())),
    ];
    if verbose {
        columns.extend([
            texts("table_name", rows.iter().map(|(plan, _)| &plan.table)),
            ("field_id", Arc::new(steps().map(|row| row.field_id).collect::<Int32Array>()), true),
            texts("hazards", steps().map(|row| row.hazards.iter().map(|hazard| hazard.name()).join(","))),
            ("reversible", Arc::new(steps().map(|row| Some(row.undo.is_some())).collect::<BooleanArray>()), false),
            texts("sql", rows.iter().flat_map(|(plan, row)| statement(plan, std::slice::from_ref(&row.step)))),
            optional_texts("undo_sql", rows.iter().map(|(plan, row)| statement(plan, row.undo.as_ref()?))),
            optional_texts("base_version", rows.iter().map(|(plan, _)| plan.base_version.as_ref())),
        ]);
    }
    columns
}

/// The SQL of the steps, on one line if it is an `ALTER TABLE`.
fn statement(plan: &Plan, steps: &[Step]) -> Option<String> {
    match steps {
        [] => None,
        // Its undo finds the table under the other name.
        [step @ Step::RenameTable { from, .. }] => Some(format!("ALTER TABLE {} {step}", render::table(from))),
        [Step::CreateTable(_) | Step::DropTable] => Some(render::statement(&plan.table, steps)),
        _ => Some(format!("ALTER TABLE {} {}", plan.table, steps.iter().format(", "))),
    }
}
