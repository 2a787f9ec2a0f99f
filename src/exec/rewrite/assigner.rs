//! Making a rewrite's assignments to the rows of one file.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{filter, filter_record_batch};
use datafusion::common::internal_datafusion_err;

use super::compiled::CompiledUsing;
use super::fields::{column_at, field_at, has_value, replace, scatter};
use super::patch::Patched;
use super::setup::Setup;
use super::union::{projection, reshape, route};
use crate::error::{Error, Result};
use crate::evolve::model::{Assignment, Cause, Column, Failure, RewriteStats, Rows, StepIndex};
use crate::exec::values::{Outcome, Outcomes};
use crate::table::format::{Part, Reshape, arrow_type, column_type, visit_values};

pub(super) struct Assigner {
    setup: Arc<Setup>,
    bindings: Vec<Binding>,
    stats: Mutex<RewriteStats>,
}

/// An assignment, bound to the columns that are read.
struct Binding {
    /// Its index among the rewrite's assignments.
    index: usize,
    compiled: Arc<CompiledUsing>,
    inputs: Vec<Part>,
    route: Vec<usize>,
    /// The field, with any that were added to it or dropped from it since the assignment was planned.
    field: Column,
    to_field: Reshape,
    /// The route to the field that it replaces.
    replaced: Option<Vec<usize>>,
    /// The routes to the fields of [`Rows::WithoutValueBeside`].
    namesakes: Vec<Vec<usize>>,
}

impl Assigner {
    /// Binds the rewrite's assignments with these indexes to `columns`.
    pub fn new(setup: &Arc<Setup>, assignments: &[usize], columns: &[Column]) -> Result<Self> {
        let bind = |index: &usize| {
            let Assignment { rows, bound, .. } = setup.assignment(*index);
            let compiled = setup.compiled(*index)?;
            let namesakes = if let Rows::WithoutValueBeside(ids) = rows { &ids[..] } else { &[] };
            let way = route(columns, bound.field.id).ok_or_else(|| internal_datafusion_err!("a field is not read"))?;
            let field = column_at(columns, &way);
            Ok(Binding {
                index: *index,
                inputs: projection(columns, &compiled.inputs)?,
                to_field: reshape(&bound.field, field, if way.len() == 1 { column_type } else { arrow_type })?,
                replaced: bound.replaces.and_then(|id| route(columns, id)),
                field: field.clone(),
                route: way,
                namesakes: namesakes.iter().filter_map(|id| route(columns, *id)).collect(),
                compiled,
            })
        };
        let bindings = assignments.iter().map(bind).collect::<Result<_>>()?;
        Ok(Self { setup: setup.clone(), bindings, stats: Mutex::default() })
    }

    /// The values that were given and lost so far, and the row that failed if one has.
    pub fn stats(&self) -> MutexGuard<'_, RewriteStats> {
        self.stats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the columns as the assignments leave them, and the rows that have changed. `patched` are the rows that
    /// have their late values already.
    pub fn apply(
        &self,
        mut columns: Vec<ArrayRef>,
        count: usize,
        patched: &Patched,
    ) -> Result<(Vec<ArrayRef>, BooleanBuffer)> {
        let mut before = columns.clone();
        let mut changed = patched.values().fold(BooleanBuffer::new_unset(count), |all, rows| &all | rows);
        let mut made = vec![];
        for binding in &self.bindings {
            let assignment = self.setup.assignment(binding.index);
            let inputs = binding.inputs.iter().map(|part| part.build(&before, count)).collect::<Result<_, _>>()?;
            let inputs = binding.compiled.rows(inputs, count)?;
            let (old, has_parent) = field_at(&columns, &binding.route);
            let is_fill = matches!(assignment.rows, Rows::WithoutValue | Rows::WithoutValueBeside(_));
            let mut chosen = if is_fill { &has_parent & &!&has_value(&old) } else { has_parent };
            if !binding.namesakes.is_empty() {
                let given = binding.namesakes.iter().map(|route| has_value(&field_at(&columns, route).0));
                chosen = &chosen & &given.fold(BooleanBuffer::new_unset(count), |any, rows| &any | &rows);
            }
            if let (Rows::Late(_), Some(rows)) = (&assignment.rows, patched.get(&self.setup.family(binding.field.id))) {
                chosen = &chosen & &!rows;
            }

            let (new, mut outcomes) = self.evaluate(binding, &inputs, &chosen, &old)?;
            let given = &chosen & &has_value(&new);
            let lost = match &binding.replaced {
                Some(route) => {
                    let (old, has_parent) = field_at(&before, route);
                    let had_value = &has_parent & &has_value(&old);
                    outcomes.mark_nulled(&old, &new);
                    outcomes
                        .inexact()
                        .filter(|(row, outcome)| *outcome == Outcome::Nulled && had_value.value(*row))
                        .count()
                }
                None => 0,
            };
            self.count(assignment.step, given.count_set_bits(), lost);

            changed = &changed | if is_fill { &given } else { &chosen };
            replace(&mut columns, &binding.route, new)?;
            if binding.index < self.setup.rewrite.catch_ups.len() {
                before = columns.clone();
            }
            made.push((binding, inputs));
        }
        // The last assignment to a field is the one to blame.
        made.iter().rev().try_for_each(|(binding, inputs)| self.check_required(binding, inputs, &columns))?;
        Ok((columns, changed))
    }

    /// `old`, with new values in the `chosen` rows. The expression sees no other row, so none can fail it.
    fn evaluate(
        &self,
        binding: &Binding,
        inputs: &RecordBatch,
        chosen: &BooleanBuffer,
        old: &ArrayRef,
    ) -> Result<(ArrayRef, Outcomes)> {
        let compiled = &binding.compiled;
        let evaluate = |rows: RecordBatch| {
            let (values, outcomes) = compiled.evaluate_rows(&rows)?;
            match outcomes.first_failure() {
                Some((row, error)) => Err(self.fail(binding, &rows.slice(row, 1), Cause::Error(error.into()))),
                None => Ok((binding.to_field.apply(&values)?, outcomes)),
            }
        };
        match chosen.count_set_bits() {
            0 => Ok((old.clone(), Outcomes::default())),
            all if all == chosen.len() => evaluate(inputs.clone()),
            _ => {
                let (new, outcomes) = evaluate(filter_record_batch(inputs, &BooleanArray::new(chosen.clone(), None))?)?;
                Ok((scatter(old, chosen, &new)?, outcomes.spread(chosen)))
            }
        }
    }

    fn check_required(&self, binding: &Binding, inputs: &RecordBatch, columns: &[ArrayRef]) -> Result<()> {
        if !binding.field.walk().any(|field| field.required) {
            return Ok(());
        }
        let (values, has_parent) = field_at(columns, &binding.route);
        let find_null = |values: &ArrayRef| {
            let mut found = None;
            let mut visit = |field: &Column, values: &ArrayRef| {
                if found.is_none() && field.required && values.logical_null_count() > 0 {
                    found = Some(field.id);
                }
            };
            visit_values(&binding.field, values, &mut visit).map(|()| found)
        };
        if find_null(&filter(&values, &BooleanArray::new(has_parent.clone(), None))?)?.is_none() {
            return Ok(());
        }
        for row in has_parent.set_indices() {
            if let Some(path) = find_null(&values.slice(row, 1))?.and_then(|id| self.setup.union.path(id)) {
                return Err(self.fail(binding, &inputs.slice(row, 1), Cause::Null(path.to_string())));
            }
        }
        Ok(())
    }

    fn count(&self, step: Option<StepIndex>, values: usize, lost: usize) {
        if let Some(step) = step
            && values + lost > 0
        {
            let mut stats = self.stats();
            let step_stats = stats.steps.entry(step).or_default();
            step_stats.values += values as u64;
            step_stats.lost += lost as u64;
        }
    }

    /// Records the failure in the stats. The error only ends the work on the file.
    fn fail(&self, binding: &Binding, row: &RecordBatch, cause: Cause) -> Error {
        let step = self.setup.assignment(binding.index).step;
        let inputs = binding.compiled.show(row);
        self.stats().failure.get_or_insert(Failure {
            step,
            field_id: binding.field.id,
            inputs,
            cause,
            branch: String::new(),
        });
        Error::Interrupted
    }
}
