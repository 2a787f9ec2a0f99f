//! Finding the types that hold the values that a file has as text.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, StringArray};
use itertools::Itertools;

use crate::evolve::model::{Column, Type};
use crate::exec::values::{CastKind, assign};

/// Whether `COPY .. FROM` would load all of the values into a column of this type.
pub(crate) fn fits(values: &StringArray, ty: &Type) -> bool {
    let values: ArrayRef = Arc::new(values.clone());
    let assigned = assign(&values, &Column::new("", ty.clone()), CastKind::Load);
    assigned.is_ok_and(|(_, outcomes)| outcomes.first_failure().is_none())
}

/// The column, whose type was only inferred from `values`, with every other type that holds them.
pub(crate) fn with_other_types(mut column: Column, values: &StringArray) -> Column {
    use Type::*;
    let texts = || values.iter().flatten().map(str::trim).filter(|text| !text.is_empty());
    let keeps_digits = |text: &str| {
        let widened = text.parse::<f32>().ok().and_then(|number| number.to_string().parse::<f64>().ok());
        widened.map(f64::to_bits) == text.parse().ok().map(f64::to_bits)
    };
    let types = [Boolean, Int, Long, Float, Double, Date, Time, Timestamp, Timestamptz, TimestampNs, TimestamptzNs];
    let holds = |ty: &Type| {
        // Most types fail on the first value, which spares the others.
        fits(&values.slice(0, values.len().min(1)), ty)
            && fits(values, ty)
            && (*ty != Float || texts().all(keeps_digits))
    };
    let unstated = column.unstated_mut();
    unstated.types = types.into_iter().chain([String, Uuid]).filter(holds).collect();
    unstated.digits = texts().map(digits).fold_options((0, 0), |most, it| (it.0.max(most.0), it.1.max(most.1)));
    column
}

/// The numbers of digits before and after a number's point.
fn digits(text: &str) -> Option<(u8, u8)> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let plain = if text.contains(['e', 'E']) { number.to_string() } else { text.to_owned() };
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let lengths = [whole.trim_start_matches(['+', '-', '0']).len(), fraction.trim_end_matches('0').len()];
    Some((lengths[0].try_into().ok()?, lengths[1].try_into().ok()?))
}
