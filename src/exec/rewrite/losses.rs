//! Counting the values inside a struct, list or map that a conversion turns into NULL.

use std::collections::HashMap;

use datafusion::arrow::array::{Array, ArrayRef};

use crate::error::Result;
use crate::evolve::model::Column;
use crate::table::format::visit_values;

/// The numbers of values and of nulls, by field ID.
type Counts = HashMap<i32, (usize, usize)>;

/// The number of nested values that have become NULL. `old` and `new` are a column and its values, before and after.
pub(super) fn lost_inside(old: (&Column, &ArrayRef), new: (&Column, &ArrayRef)) -> Result<usize> {
    if !(old.0.ty.is_nested() && new.0.ty.is_nested()) {
        return Ok(0);
    }
    Ok(lost_below((old.0, &counts(old)?), (new.0, &counts(new)?)))
}

fn counts((column, values): (&Column, &ArrayRef)) -> Result<Counts> {
    let mut counts = Counts::new();
    visit_values(column, values, &mut |field, values| {
        let nulls = values.logical_null_count();
        counts.insert(field.id, (values.len() - nulls, nulls));
    })?;
    Ok(counts)
}

fn lost_below((old, before): (&Column, &Counts), (new, after): (&Column, &Counts)) -> usize {
    let lost = |old: &Column| {
        let new = new.ty.children().iter().find(|new| new.name == old.name)?;
        let (values, nulls) = before.get(&old.id)?;
        let (values_now, nulls_now) = after.get(&new.id)?;
        // Fewer values alone are a shorter list, and more nulls alone a longer one.
        let own = values.saturating_sub(*values_now).min(nulls_now.saturating_sub(*nulls));
        Some(own + lost_below((old, before), (new, after)))
    };
    old.ty.children().iter().filter_map(lost).sum()
}
