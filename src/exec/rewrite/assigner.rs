//! Making a rewrite's assignments to the rows of one file.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{filter, filter_record_batch, interleave};
use datafusion::common::internal_datafusion_err;

use super::compiled::CompiledUsing;
use super::losses::lost_inside;
use super::setup::Setup;
use super::union::{projection, reshape, route};
use crate::error::{Error, Result};
use crate::evolve::model::{Cause, Column, Failure, RewriteStats, Rows, StepIndex};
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
    inputs: Vec<Part>,
    route: Vec<usize>,
    /// The field, with any that were added to it or dropped from it since the assignment was planned.
    field: Column,
    to_field: Reshape,
    /// The field that it replaces, and the route to that.
    replaced: Option<(Column, Vec<usize>)>,
}

impl Assigner {
    /// Binds the rewrite's assignments with these indexes to `columns`.
    pub fn new(setup: &Arc<Setup>, assignments: &[usize], columns: &[Column]) -> Result<Self> {
        let bind = |index: &usize| {
            let (assignment, compiled) = setup.assignment(*index);
            let bound = &assignment.bound;
            let way = route(columns, bound.field.id).ok_or_else(|| internal_datafusion_err!("a field is not read"))?;
            let field = column_at(columns, &way);
            Ok(Binding {
                index: *index,
                inputs: projection(columns, &compiled.inputs)?,
                to_field: reshape(&bound.field, field, if way.len() == 1 { column_type } else { arrow_type })?,
                replaced: bound
                    .replaces
                    .and_then(|id| route(columns, id))
                    .map(|way| (column_at(columns, &way).clone(), way)),
                field: field.clone(),
                route: way,
            })
        };
        let bindings = assignments.iter().map(bind).collect::<Result<_>>()?;
        Ok(Self { setup: setup.clone(), bindings, stats: Mutex::default() })
    }

    /// The values that were given and lost so far, and the row that failed if one has.
    pub fn stats(&self) -> MutexGuard<'_, RewriteStats> {
        self.stats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the columns as the assignments leave them, and the rows that have changed.
    pub fn apply(&self, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, BooleanBuffer)> {
        let mut columns = batch.columns().to_vec();
        let count = batch.num_rows();
        let mut before = columns.clone();
        let mut changed = BooleanBuffer::new_unset(count);
        let mut made = vec![];
        for binding in &self.bindings {
            let (assignment, compiled) = self.setup.assignment(binding.index);
            let inputs = binding.inputs.iter().map(|part| part.build(&before, count)).collect::<Result<_, _>>()?;
            let inputs = compiled.rows(inputs, count)?;
            let (old, has_parent) = field_at(&columns, &binding.route);
            let is_fill = assignment.rows == Rows::WithoutValue;
            let chosen = if is_fill { &has_parent & &!&has_value(&old) } else { has_parent };

            let new = self.evaluate(binding, &inputs, &chosen, &old)?;
            let given = &chosen & &has_value(&new);
            let lost = match &binding.replaced {
                Some((replaced, route)) => {
                    let (old, has_parent) = field_at(&before, route);
                    let wholly = (&(&has_parent & &has_value(&old)) & &!&given).count_set_bits();
                    wholly + lost_inside((replaced, &old), (&binding.field, &new))?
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
    ) -> Result<ArrayRef> {
        let compiled = self.setup.assignment(binding.index).1;
        let evaluate = |rows: RecordBatch| match compiled.evaluate(&rows) {
            Ok(values) => Ok(binding.to_field.apply(&values)?),
            Err(error) => {
                let (row, error) = compiled.find_failing_row(rows, error);
                Err(self.fail(binding, compiled, &row, Cause::Error(error)))
            }
        };
        match chosen.count_set_bits() {
            0 => Ok(old.clone()),
            all if all == chosen.len() => evaluate(inputs.clone()),
            _ => {
                let new = evaluate(filter_record_batch(inputs, &BooleanArray::new(chosen.clone(), None))?)?;
                let mut next = 0..;
                let source = |(row, is_chosen)| if is_chosen { (1, next.next().unwrap_or(0)) } else { (0, row) };
                Ok(interleave(&[old, &new], &chosen.iter().enumerate().map(source).collect::<Vec<_>>())?)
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
                let compiled = self.setup.assignment(binding.index).1;
                return Err(self.fail(binding, compiled, &inputs.slice(row, 1), Cause::Null(path.to_string())));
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
    fn fail(&self, binding: &Binding, compiled: &CompiledUsing, row: &RecordBatch, cause: Cause) -> Error {
        let step = self.setup.assignment(binding.index).0.step;
        self.stats().failure.get_or_insert(Failure { step, inputs: compiled.show(row), cause, branch: String::new() });
        Error::Interrupted
    }
}

fn has_value(values: &ArrayRef) -> BooleanBuffer {
    values.logical_nulls().map_or_else(|| BooleanBuffer::new_set(values.len()), |nulls| nulls.into_inner())
}

fn column_at<'a>(columns: &'a [Column], route: &[usize]) -> &'a Column {
    route[1..].iter().fold(&columns[route[0]], |parent, place| &parent.ty.children()[*place])
}

/// The values of a field, and the rows in which no struct around it is null.
fn field_at(columns: &[ArrayRef], route: &[usize]) -> (ArrayRef, BooleanBuffer) {
    let top = (columns[route[0]].clone(), BooleanBuffer::new_set(columns[route[0]].len()));
    let step_down = |(parent, present): (ArrayRef, BooleanBuffer), place: &usize| {
        (parent.as_struct().column(*place).clone(), &present & &has_value(&parent))
    };
    route[1..].iter().fold(top, step_down)
}

fn replace(siblings: &mut [ArrayRef], route: &[usize], values: ArrayRef) -> Result<()> {
    let slot = &mut siblings[route[0]];
    *slot = if route.len() == 1 {
        values
    } else {
        let (fields, mut children, nulls) = slot.as_struct().clone().into_parts();
        replace(&mut children, &route[1..], values)?;
        Arc::new(StructArray::try_new(fields, children, nulls)?)
    };
    Ok(())
}
