//! Reading and replacing one field in the columns of a batch. A route is as [`super::union::route`] gives it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::interleave;

use crate::error::Result;
use crate::evolve::model::Column;

pub(super) fn has_value(values: &ArrayRef) -> BooleanBuffer {
    values.logical_nulls().map_or_else(|| BooleanBuffer::new_set(values.len()), |nulls| nulls.into_inner())
}

pub(super) fn column_at<'a>(columns: &'a [Column], route: &[usize]) -> &'a Column {
    route[1..].iter().fold(&columns[route[0]], |parent, place| &parent.ty.children()[*place])
}

/// The values of a field, and the rows in which no struct around it is null.
pub(super) fn field_at(columns: &[ArrayRef], route: &[usize]) -> (ArrayRef, BooleanBuffer) {
    let top = (columns[route[0]].clone(), BooleanBuffer::new_set(columns[route[0]].len()));
    let step_down = |(parent, present): (ArrayRef, BooleanBuffer), place: &usize| {
        (parent.as_struct().column(*place).clone(), &present & &has_value(&parent))
    };
    route[1..].iter().fold(top, step_down)
}

pub(super) fn replace(siblings: &mut [ArrayRef], route: &[usize], values: ArrayRef) -> Result<()> {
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

/// `old`, with the values of `new` in the `chosen` rows.
pub(super) fn scatter(old: &ArrayRef, chosen: &BooleanBuffer, new: &ArrayRef) -> Result<ArrayRef> {
    let mut next = 0..;
    let source = |(row, is_chosen)| if is_chosen { (1, next.next().unwrap_or(0)) } else { (0, row) };
    Ok(interleave(&[old, new], &chosen.iter().enumerate().map(source).collect::<Vec<_>>())?)
}
