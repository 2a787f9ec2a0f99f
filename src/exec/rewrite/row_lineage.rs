//! Format 3's row lineage: a row that moves to another file keeps its ID.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::numeric::add;
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{is_not_null, nullif};
use datafusion::arrow::datatypes::Int64Type;

use crate::error::Result;
use crate::evolve::model::{Column, Type};
use crate::table::format::ContentFile;

pub(super) const ROW_ID: i32 = 2147483540;
const LAST_UPDATED_ID: i32 = 2147483539;

/// The first row ID and the sequence number that the rows of a file inherit, unless it stores its own.
#[derive(Clone, Copy)]
pub(super) struct RowLineage {
    first_row_id: i64,
    sequence_number: i64,
}

impl RowLineage {
    /// The file's row lineage, or `None` if its rows have no IDs yet.
    pub fn of(file: &ContentFile) -> Option<Self> {
        Some(Self { first_row_id: file.first_row_id?, sequence_number: file.sequence_number })
    }

    /// The two columns that a new file gets.
    pub fn columns() -> [Column; 2] {
        [(ROW_ID, "_row_id"), (LAST_UPDATED_ID, "_last_updated_sequence_number")]
            .map(|(id, name)| Column { id, ..Column::new(name, Type::Long) })
    }

    /// The IDs of the rows at `positions`, which store the IDs `stored`.
    pub fn ids(self, stored: &ArrayRef, positions: &ArrayRef) -> Result<ArrayRef> {
        stored_or(stored, add(positions.as_primitive::<Int64Type>(), &Int64Array::new_scalar(self.first_row_id))?)
    }

    /// Fills in the last columns of `rows`, which are [`Self::columns`] and the positions.
    pub fn inherit(self, rows: &mut [ArrayRef], changed: &BooleanBuffer) -> Result<()> {
        let [.., ids, updates, positions] = rows else { return Ok(()) };
        *ids = self.ids(ids, positions)?;
        let inherited = Arc::new(Int64Array::from_value(self.sequence_number, changed.len()));
        // A null makes the row inherit the number of the new file.
        *updates = nullif(&stored_or(updates, inherited)?, &BooleanArray::new(changed.clone(), None))?;
        Ok(())
    }
}

fn stored_or(stored: &ArrayRef, inherited: ArrayRef) -> Result<ArrayRef> {
    Ok(if stored.null_count() == stored.len() { inherited } else { zip(&is_not_null(stored)?, stored, &inherited)? })
}
