//! Making a rewrite's assignments to the rows of one file.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{filter, filter_record_batch};
use datafusion::common::internal_datafusion_err;

use super::compiled::CompiledUsing;
use super::fields::{column_at, field_at, has_value, replace, scatter};
use super::patch::Patched;
use super::setup::Setup;
use super::union::{self, Projector, reshape, routes};
use crate::error::Result;
use crate::evolve::model::{Assignment, Cause, Column, Failure, RewriteStats, Rows, StepStats};
use crate::exec::values::{Outcome, Outcomes};
use crate::table::format::{Part, Reshape, arrow_type, column_type, visit_values};

/// How many of a batch's rows with one outcome are looked at for examples, which may all be the same.
const ROWS_FOR_EXAMPLES: u64 = 8;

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
    /// The same among its inputs, which have the names and fields that it was written for.
    replaced_input: Option<Vec<usize>>,
    /// For an added field, the routes to the fields that it reads and the statement drops.
    dropped: Vec<Vec<usize>>,
    /// Whether a field that it reads is converted or dropped.
    loses_a_source: bool,
    /// The routes to the fields of [`Rows::WithoutValueBeside`].
    namesakes: Vec<Vec<usize>>,
}

/// What one assignment has made of a batch.
pub(super) struct Made {
    /// Its index among the rewrite's assignments.
    pub index: usize,
    pub inputs: RecordBatch,
    /// The rows that it has worked out.
    pub chosen: BooleanBuffer,
    pub values: ArrayRef,
    pub outcomes: Outcomes,
    /// The rows that have a value in a field which it replaces, or which is dropped.
    had_value: BooleanBuffer,
}

impl Assigner {
    /// Binds the rewrite's assignments with these indexes to `columns`.
    pub fn new(setup: &Arc<Setup>, assignments: &[usize], columns: &[Column]) -> Result<Self> {
        let routes = routes(columns);
        let route = |id: i32| routes.get(&id).cloned();
        let projector = Projector::of(columns);
        let converted: HashSet<_> = setup.rewrite.assignments.iter().filter_map(|own| own.bound.replaces).collect();
        let bind = |index: &usize| {
            let Assignment { rows, bound, .. } = setup.assignment(*index);
            let compiled = setup.compiled(*index)?;
            let namesakes = if let Rows::WithoutValueBeside(ids) = rows { &ids[..] } else { &[] };
            let way = route(bound.field.id).ok_or_else(|| internal_datafusion_err!("a field is not read"))?;
            let field = column_at(columns, &way);
            let gone = compiled.sources.iter().filter(|id| !setup.live.contains(id));
            let is_added = *rows == Rows::All && bound.replaces.is_none();
            let dropped = gone.clone().filter(|id| is_added && !converted.contains(*id));
            Ok(Binding {
                dropped: dropped.filter_map(|id| route(*id)).collect(),
                loses_a_source: gone.count() > 0,
                index: *index,
                inputs: projector.columns(&compiled.inputs)?,
                to_field: reshape(&bound.field, field, if way.len() == 1 { column_type } else { arrow_type })?,
                replaced: bound.replaces.and_then(route),
                replaced_input: bound.replaces.and_then(|id| union::route(&compiled.inputs, id)),
                field: field.clone(),
                route: way,
                namesakes: namesakes.iter().filter_map(|id| route(*id)).collect(),
                compiled,
            })
        };
        let bindings = assignments.iter().map(bind).collect::<Result<_>>()?;
        Ok(Self { setup: setup.clone(), bindings, stats: Mutex::default() })
    }

    /// What has become of the values so far.
    pub fn stats(&self) -> MutexGuard<'_, RewriteStats> {
        self.stats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the columns as the assignments leave them, the rows that have changed, and what each assignment has made.
    /// `patched` are the rows that have their late values already.
    pub fn apply(
        &self,
        mut columns: Vec<ArrayRef>,
        count: usize,
        patched: &Patched,
    ) -> Result<(Vec<ArrayRef>, BooleanBuffer, Vec<Made>)> {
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

            let (values, mut outcomes) = binding.evaluate(&inputs, &before, &chosen, &old)?;
            let mut had_value = BooleanBuffer::new_unset(count);
            for route in binding.replaced.iter().chain(&binding.dropped) {
                let (source, has_parent) = field_at(&before, route);
                had_value = &had_value | &(&has_parent & &has_value(&source));
            }
            (&had_value & &!&has_value(&values)).set_indices().for_each(|row| outcomes.mark(row, Outcome::Nulled));

            changed = &changed | &if is_fill { &chosen & &has_value(&values) } else { chosen.clone() };
            replace(&mut columns, &binding.route, values.clone())?;
            if binding.index < self.setup.rewrite.catch_ups.len() {
                before = columns.clone();
            }
            made.push(Made { index: binding.index, inputs, chosen, values, outcomes, had_value });
        }

        // A NULL is blamed on the assignment to its field that has failed, or else on the last one.
        let mut blamed = HashSet::new();
        for (binding, made) in self.bindings.iter().zip(&made) {
            if let Some((row, error)) = made.outcomes.first_failure() {
                self.fail(binding, &made.inputs.slice(row, 1), Cause::Error(error.into()));
                blamed.insert(binding.field.id);
            }
        }
        for (binding, made) in self.bindings.iter().zip(&mut made).rev() {
            if blamed.insert(binding.field.id) || made.outcomes.first_failure().is_some() {
                self.check_required(binding, made, &columns)?;
            }
        }
        self.bindings.iter().zip(&made).for_each(|(binding, made)| self.count(binding, made));
        Ok((columns, changed, made))
    }

    /// Fails each row that has a NULL in a `NOT NULL` field.
    fn check_required(&self, binding: &Binding, made: &mut Made, columns: &[ArrayRef]) -> Result<()> {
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
        let mut first = None;
        for row in has_parent.set_indices() {
            if let Some(path) = find_null(&values.slice(row, 1))?.and_then(|id| self.setup.union.path(id)) {
                made.outcomes.fail(row, || format!("It is NULL, but {path} is NOT NULL"));
                first.get_or_insert((row, path));
            }
        }
        if let Some((row, path)) = first {
            self.fail(binding, &made.inputs.slice(row, 1), Cause::Null(path.to_string()));
        }
        Ok(())
    }

    fn count(&self, binding: &Binding, made: &Made) {
        let Some(step) = self.setup.assignment(binding.index).step else { return };
        let values = (&made.chosen & &has_value(&made.values)).count_set_bits() as u64;
        let mut more = StepStats { values, ..StepStats::default() };
        let mut has_effect = values > 0 || self.setup.assignment(binding.index).rows == Rows::All;
        for (row, outcome) in made.outcomes.inexact() {
            let tally = match outcome {
                Outcome::Failed => &mut more.failed,
                Outcome::Nulled if made.had_value.value(row) => &mut more.lost,
                Outcome::Nulled => &mut more.nulled,
                Outcome::Rounded | Outcome::Exact => &mut more.rounded,
            };
            tally.rows += 1;
            if tally.rows <= ROWS_FOR_EXAMPLES {
                let part = made.outcomes.left_out(row).map(|name| format!(", whose {name} has no field in the type"));
                tally.show(binding.compiled.show(&made.inputs.slice(row, 1)) + &part.unwrap_or_default());
            }
            // A fill that gives NULL leaves its file as it is.
            has_effect |= outcome == Outcome::Failed || made.had_value.value(row);
        }
        more.losing_fields.extend((more.lost.rows > 0).then_some(binding.field.id));
        more.rounding_fields.extend((more.rounded.rows > 0 && binding.loses_a_source).then_some(binding.field.id));
        if has_effect {
            self.stats().add(&RewriteStats { steps: [(step, more.into())].into(), failures: vec![] });
        }
    }

    fn fail(&self, binding: &Binding, row: &RecordBatch, cause: Cause) {
        let step = self.setup.assignment(binding.index).step;
        let inputs = binding.compiled.show(row);
        self.stats().fail(Failure { step, field_id: binding.field.id, inputs, cause, branch: String::new() });
    }
}

impl Binding {
    /// `old`, with new values in the `chosen` rows. The expression sees no other row, so none can fail it.
    fn evaluate(
        &self,
        inputs: &RecordBatch,
        before: &[ArrayRef],
        chosen: &BooleanBuffer,
        old: &ArrayRef,
    ) -> Result<(ArrayRef, Outcomes)> {
        let evaluate = |rows: &RecordBatch, source: Option<ArrayRef>| -> Result<_> {
            let (values, mut outcomes) = self.compiled.evaluate_rows(rows)?;
            if let Some(source) = source {
                outcomes.mark_nulled(&source, &values);
            }
            Ok((self.to_field.apply(&values)?, outcomes))
        };
        let source = self.nested_source(inputs, before);
        match chosen.count_set_bits() {
            0 => Ok((old.clone(), Outcomes::default())),
            all if all == chosen.len() => evaluate(inputs, source),
            _ => {
                let mask = BooleanArray::new(chosen.clone(), None);
                let source = source.map(|source| filter(&source, &mask)).transpose()?;
                let (new, outcomes) = evaluate(&filter_record_batch(inputs, &mask)?, source)?;
                Ok((scatter(old, chosen, &new)?, outcomes.spread(chosen)))
            }
        }
    }

    /// The values that a nested field replaces, any part of which it may lose.
    fn nested_source(&self, inputs: &RecordBatch, before: &[ArrayRef]) -> Option<ArrayRef> {
        let route = self.replaced.as_ref().filter(|_| self.field.ty.is_nested())?;
        Some(
            self.replaced_input.as_ref().map_or_else(|| field_at(before, route), |it| field_at(inputs.columns(), it)).0,
        )
    }
}
