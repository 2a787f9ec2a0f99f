//! Reading and building arrays row by row, for the kernels.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanBufferBuilder, Int64Array, PrimitiveArray, StringViewArray,
    UInt32Array, make_array,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{cast_with_options, take};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::Result;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;

use super::exact::QUOTIENT;
use super::refuse;
use crate::evolve::model::quote;
use crate::table::format::abridge;

/// An array of what `value` gives for each row that `nulls` leaves.
#[inline]
pub(super) fn primitives<T: ArrowPrimitiveType>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    mut value: impl FnMut(usize) -> Option<T::Native>,
) -> PrimitiveArray<T> {
    let mut values = vec![T::Native::default(); rows];
    let mut present = BooleanBufferBuilder::new(rows);
    present.append_n(rows, true);
    for (row, slot) in values.iter_mut().enumerate() {
        match nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| value(row)).flatten() {
            Some(value) => *slot = value,
            None => present.set_bit(row, false),
        }
    }
    PrimitiveArray::new(values.into(), Some(NullBuffer::new(present.finish())).filter(|nulls| nulls.null_count() > 0))
}

/// The rows in which any of the arrays is NULL.
pub(super) fn any_null(arrays: &[ArrayRef]) -> Option<NullBuffer> {
    arrays.iter().fold(None, |nulls, array| NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref()))
}

/// Lists or maps without the items that no row uses, or that lie under a NULL.
pub(super) fn compacted(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(take(values, &UInt32Array::from_iter_values(0..values.len() as u32), None)?)
}

/// Arrow's own cast, for a change of form that keeps every value.
pub(crate) fn in_form(values: &ArrayRef, ty: &DataType) -> Result<ArrayRef> {
    // Arrow would panic.
    if let (Some(texts), DataType::Utf8 | DataType::Binary) = (values.as_string_view_opt(), ty)
        && texts.lengths().map(u64::from).sum::<u64>() > i32::MAX as u64
    {
        refuse!("One batch of rows has over 2 GiB of text. Write the rows in smaller row groups first.");
    }
    Ok(if values.data_type() == ty { values.clone() } else { cast_with_options(values, ty, &DEFAULT_CAST_OPTIONS)? })
}

pub(super) fn texts(values: &ArrayRef) -> Result<StringViewArray> {
    Ok(in_form(values, &DataType::Utf8View)?.as_string_view().clone())
}

/// Integers, or the days or ticks of dates and times.
pub(crate) fn longs(values: &ArrayRef) -> Result<Int64Array> {
    Ok(in_form(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// The days or ticks as values of `ty`.
pub(super) fn from_ticks(ticks: Int64Array, ty: &DataType) -> Result<ArrayRef> {
    let width = if ty.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 };
    let ticks = in_form(&(Arc::new(ticks) as ArrayRef), &width)?;
    Ok(make_array(ticks.to_data().into_builder().data_type(ty.clone()).build()?))
}

/// One value, for a message.
pub(super) fn shown(values: &dyn Array, row: usize) -> String {
    // A time that no calendar has is shown as its ticks.
    let ticks = || Some(longs(&values.slice(row, 1)).ok()?.value(0).to_string());
    let text = array_value_to_string(values, row)
        .ok()
        .filter(|text| !(values.data_type().is_temporal() && text.starts_with("ERROR")));
    let text = abridge(&text.or_else(ticks).unwrap_or_default());
    match values.data_type() {
        ty if ty.is_string() => quote(&text),
        ty if *ty == QUOTIENT => text.trim_end_matches('0').trim_end_matches('.').into(),
        _ => text,
    }
}
