//! The type that a column needs in order to hold a source's data.

use crate::model::{Column, Type};

/// `None` if `current` holds every value of `source`. Otherwise the type to change to, legal or not.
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
        ty => ty.children_mut().iter_mut().for_each(|child| column_to_hold(child, format)),
    }
    if let Type::Map(entry) = &mut source.ty {
        entry[0].required = true;
    }
}
