//! A hash of 128 bits for each value or row, so that rows can be compared without being held.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::arrow::row::{RowConverter, SortField};
use twox_hash::XxHash3_128;

use crate::error::Result;

pub(super) type Digest = u128;

const NULL: Digest = 0;

/// The digest of each of `count` rows.
pub(super) fn of_rows(columns: &[ArrayRef], count: usize) -> Result<Vec<Digest>> {
    let mut rows = vec![1; count];
    for column in columns {
        for (row, value) in rows.iter_mut().zip(digests(column)?) {
            *row = join(*row, value);
        }
    }
    Ok(rows)
}

/// The digest of each value. It is the same after any engine has copied the value.
pub(super) fn digests(values: &ArrayRef) -> Result<Vec<Digest>> {
    let ranges =
        |offsets: &[i32]| offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize).collect::<Vec<_>>();
    let mut all = match values.data_type() {
        DataType::Struct(_) => of_rows(values.as_struct().columns(), values.len())?,
        DataType::List(_) => {
            let list = values.as_list::<i32>();
            let elements = digests(list.values())?;
            ranges(list.offsets()).into_iter().map(|range| elements[range].iter().copied().fold(1, join)).collect()
        }
        // A map's entries have no order.
        DataType::Map(..) => {
            let map = values.as_map();
            let entries = of_rows(map.entries().columns(), map.entries().len())?;
            let sum = |entries: &[Digest]| join(1, entries.iter().copied().fold(0, Digest::wrapping_add));
            ranges(map.offsets()).into_iter().map(|range| sum(&entries[range])).collect()
        }
        // Java has one NaN.
        DataType::Float32 | DataType::Float64 => {
            let bits = |number: &f64| if number.is_nan() { f64::NAN } else { *number }.to_bits();
            let numbers = cast(values, &DataType::Float64)?;
            numbers.as_primitive::<Float64Type>().values().iter().map(|number| join(1, bits(number).into())).collect()
        }
        ty => {
            let rows =
                RowConverter::new(vec![SortField::new(ty.clone())])?.convert_columns(std::slice::from_ref(values))?;
            rows.iter().map(|row| XxHash3_128::oneshot(row.data())).collect::<Vec<_>>()
        }
    };
    if let Some(nulls) = values.logical_nulls() {
        (!nulls.inner()).set_indices().for_each(|row| all[row] = NULL);
    }
    Ok(all)
}

fn join(first: Digest, second: Digest) -> Digest {
    XxHash3_128::oneshot([first.to_le_bytes(), second.to_le_bytes()].as_flattened())
}
