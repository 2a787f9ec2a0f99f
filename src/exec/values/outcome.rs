//! What became of each row's value.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::error::Error;
use crate::table::format::masked;

/// What became of a value, from best to worst. A row has the worst that befell any part of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    #[default]
    Exact,
    /// A cast has changed a number or a time.
    Rounded,
    /// The value, or a part of it, has become NULL or was left out.
    Nulled,
    Failed,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Rounded => "rounded",
            Self::Nulled => "nulled",
            Self::Failed => "failed",
        }
    }
}

/// The outcomes of the rows of one batch. They take no memory while all are exact.
#[derive(Debug, Default)]
pub(crate) struct Outcomes {
    /// Up to the last row that is not exact.
    rows: Vec<Outcome>,
    errors: HashMap<usize, String>,
    /// The first field that a cast has left out of a row.
    left_out: HashMap<usize, Arc<str>>,
    /// Whether nobody asks which rows were rounded, so that no time need be spent on finding out.
    ignores_rounding: bool,
}

impl Outcomes {
    pub(super) fn without_rounding() -> Self {
        Self { ignores_rounding: true, ..Self::default() }
    }

    /// Empty outcomes for other rows, which are as thorough as these.
    pub(super) fn fresh(&self) -> Self {
        Self { ignores_rounding: self.ignores_rounding, ..Self::default() }
    }

    pub(super) fn counts_rounding(&self) -> bool {
        !self.ignores_rounding
    }

    pub fn get(&self, row: usize) -> Outcome {
        self.rows.get(row).copied().unwrap_or_default()
    }

    /// Why the row failed, if it did.
    pub fn error(&self, row: usize) -> Option<&str> {
        self.errors.get(&row).map(String::as_str)
    }

    /// The name of a field that a cast has left out of the row.
    pub fn left_out(&self, row: usize) -> Option<&str> {
        self.left_out.get(&row).map(AsRef::as_ref)
    }

    /// The rows that are not exact, in order.
    pub fn inexact(&self) -> impl Iterator<Item = (usize, Outcome)> {
        self.rows.iter().copied().enumerate().filter(|(_, outcome)| *outcome != Outcome::Exact)
    }

    /// The first row that failed, and why.
    pub fn first_failure(&self) -> Option<(usize, &str)> {
        let row = *self.errors.keys().min()?;
        Some((row, self.error(row)?))
    }

    /// Fails if a row did.
    pub fn check(&self) -> Result<()> {
        match self.first_failure() {
            Some((_, error)) => Err(Error::Invalid(format!("{error}.")).into()),
            None => Ok(()),
        }
    }

    pub fn mark(&mut self, row: usize, outcome: Outcome) {
        if outcome == Outcome::Rounded && self.ignores_rounding {
            return;
        }
        if self.rows.len() <= row {
            self.rows.resize(row + 1, Outcome::Exact);
        }
        self.rows[row] = self.rows[row].max(outcome);
    }

    /// A row keeps its first error, which has no full stop.
    pub fn fail(&mut self, row: usize, error: impl FnOnce() -> String) {
        self.mark(row, Outcome::Failed);
        self.errors.entry(row).or_insert_with(error);
    }

    pub(super) fn leave_out(&mut self, row: usize, name: impl FnOnce() -> Arc<str>) {
        self.mark(row, Outcome::Nulled);
        self.left_out.entry(row).or_insert_with(name);
    }

    /// Adds the outcomes of other rows. `own_row` says which row each belongs to, if any.
    pub(super) fn absorb(&mut self, mut other: Self, own_row: impl Fn(usize, Outcome) -> Option<usize>) {
        let (mut errors, mut left_out) = (std::mem::take(&mut other.errors), std::mem::take(&mut other.left_out));
        for (theirs, outcome) in other.inexact() {
            let Some(row) = own_row(theirs, outcome) else { continue };
            match (errors.remove(&theirs), left_out.remove(&theirs)) {
                (Some(error), _) => self.fail(row, || error),
                (None, Some(name)) => self.leave_out(row, || name),
                (None, None) => self.mark(row, outcome),
            }
        }
    }

    /// These outcomes of just the `chosen` rows, as those of all rows.
    pub fn spread(self, chosen: &BooleanBuffer) -> Self {
        let mut all = self.fresh();
        let places: Vec<_> = chosen.set_indices().take(self.rows.len()).collect();
        all.absorb(self, |row, _| places.get(row).copied());
        all
    }

    /// The values, with NULL in each row that failed.
    pub(super) fn without_failed(&self, values: ArrayRef) -> Result<ArrayRef> {
        if self.errors.is_empty() {
            return Ok(values);
        }
        masked(&values, &(0..values.len()).map(|row| self.get(row) != Outcome::Failed).collect::<NullBuffer>())
    }

    /// Marks the rows in which `old` has a value, at any depth, where `new` has NULL.
    pub fn mark_nulled(&mut self, old: &ArrayRef, new: &ArrayRef) {
        self.mark_nulled_below(old, new, None, None);
    }

    /// `old_ends` and `new_ends` are where each row's values start and end, if that is not at its own position.
    fn mark_nulled_below(
        &mut self,
        old: &ArrayRef,
        new: &ArrayRef,
        old_ends: Option<&[usize]>,
        new_ends: Option<&[usize]>,
    ) {
        let rows = new_ends.map_or(new.len(), |ends| ends.len() - 1);
        if let Some(new_nulls) = new.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            let old_nulls = old.logical_nulls();
            let counts = |nulls: Option<&NullBuffer>, ends: Option<&[usize]>, row: usize| {
                let places = ends.map_or(row..row + 1, |ends| ends[row]..ends[row + 1]);
                let nulls = nulls.map_or(0, |nulls| places.clone().filter(|place| nulls.is_null(*place)).count());
                (places.len() - nulls, nulls)
            };
            // Most often the very same rows are NULL.
            if old_ends.is_some() || old_nulls.as_ref() != Some(&new_nulls) {
                for row in 0..rows {
                    let (values, nulls) = counts(old_nulls.as_ref(), old_ends, row);
                    let (values_now, nulls_now) = counts(Some(&new_nulls), new_ends, row);
                    // Fewer values alone are a shorter list, and more nulls alone a longer one.
                    if values_now < values && nulls_now > nulls {
                        self.mark(row, Outcome::Nulled);
                    }
                }
            }
        }
        let ends = |ends: Option<&[usize]>, offsets: &[i32]| -> Vec<usize> {
            (0..=rows).map(|row| offsets[ends.map_or(row, |ends| ends[row])] as usize).collect()
        };
        let ((old_offsets, old), (new_offsets, new)) = match (old.data_type(), new.data_type()) {
            (DataType::Struct(fields), DataType::Struct(_)) => {
                for (field, old) in fields.iter().zip(old.as_struct().columns()) {
                    if let Some(new) = new.as_struct().column_by_name(field.name()) {
                        self.mark_nulled_below(old, new, old_ends, new_ends);
                    }
                }
                return;
            }
            (DataType::List(_), DataType::List(_)) => {
                let (old, new) = (old.as_list::<i32>(), new.as_list::<i32>());
                ((old.offsets(), old.values()), (new.offsets(), new.values()))
            }
            (DataType::Map(..), DataType::Map(..)) => {
                let (old, new) = (old.as_map(), new.as_map());
                ((old.offsets(), old.values()), (new.offsets(), new.values()))
            }
            _ => return,
        };
        self.mark_nulled_below(old, new, Some(&ends(old_ends, old_offsets)), Some(&ends(new_ends, new_offsets)));
    }
}
