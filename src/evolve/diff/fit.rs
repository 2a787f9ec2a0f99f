//! The type that a column needs in order to hold a source's data.

use crate::error::{Error, Result};
use crate::evolve::model::{Column, Type};

/// Fails if the source has no type for the column, or for a field in it.
pub(super) fn check_is_typed(source: &Column) -> Result<()> {
    match source.walk().find_map(|field| field.unstated().refusal.clone()) {
        Some(why) => Err(Error::Invalid(why)),
        None => Ok(()),
    }
}

/// A wider decimal than `current`, if that is all it takes to hold numbers that the source has as text.
pub(super) fn decimal_to_hold(current: &Type, source: &Column) -> Option<Type> {
    let (&Type::Decimal { scale, .. }, (whole, fraction)) = (current, source.unstated().digits?) else { return None };
    let precision = whole.saturating_add(scale);
    (fraction <= scale && precision <= 38).then_some(Type::Decimal { precision, scale })
}

/// The type to change `current` to, legal or not, so that it holds every value of `source`. `None` if it does already.
pub(super) fn type_to_hold(current: &Type, source: &Type) -> Option<Type> {
    use Type::*;
    let whole_digits = match source {
        Int => Some((10, 0)),
        Long => Some((19, 0)),
        Decimal { precision, scale } => Some((precision.saturating_sub(*scale), *scale)),
        _ => None,
    };
    if let (Decimal { precision, scale }, Some((whole, fraction))) = (current, whole_digits)
        && fraction <= *scale
        && whole + scale <= 38
    {
        return (whole + scale > *precision).then_some(Decimal { precision: whole + scale, scale: *scale });
    }
    match (source, current) {
        _ if source == current || source.promotes_to(current) => None,
        // Nanoseconds are DataFusion's default, and seldom what the data has.
        (TimestampNs, Timestamp) | (TimestamptzNs, Timestamptz) => None,
        (Timestamp, TimestampNs) | (Timestamptz, TimestamptzNs) | (Int, Double) => None,
        // These are the Arrow forms of the Iceberg types.
        (Fixed(16), Uuid)
        | (Uuid, Fixed(16))
        | (Fixed(_) | Uuid, Binary)
        | (Binary, Geometry { .. } | Geography { .. }) => None,
        (Struct(parts), Variant) if parts.iter().map(|part| part.name.as_str()).eq(["metadata", "value"]) => None,
        (TimestampNs, Date) => Some(Timestamp),
        _ => Some(source.clone()),
    }
}

/// The column to add for a source's: optional at every depth, and in microseconds below format 3.
pub(super) fn column_to_hold(source: &mut Column, format: u8) {
    source.required = false;
    match &mut source.ty {
        ty @ Type::TimestampNs if format < 3 => *ty = Type::Timestamp,
        ty @ Type::TimestamptzNs if format < 3 => *ty = Type::Timestamptz,
        ty => {
            for child in ty.children_mut() {
                column_to_hold(child, format);
            }
        }
    }
    if let Type::Map(entry) = &mut source.ty {
        entry[0].required = true;
    }
}
