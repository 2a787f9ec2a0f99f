//! The type that a column needs in order to hold a source's data.

use crate::error::{Error, Result};
use crate::evolve::model::{Column, Type};

/// The most fields without a type that one error names.
const NAMED_FIELDS: usize = 20;

/// Fails if the source has no type for these columns, or for fields in them.
pub(super) fn check_are_typed(source: &[Column]) -> Result<()> {
    let all = refusals(source);
    let more = all
        .len()
        .checked_sub(NAMED_FIELDS)
        .filter(|more| *more > 0)
        .map(|more| format!("\nAnd {more} more have no type."));
    match &all[..all.len().min(NAMED_FIELDS)] {
        [] => Ok(()),
        named => Err(Error::Invalid(named.join("\n") + &more.unwrap_or_default())),
    }
}

/// The errors of the outermost fields that have one.
fn refusals(source: &[Column]) -> Vec<&str> {
    let of = |column| match &Column::unstated(column).refusal {
        Some(why) => vec![why.as_str()],
        None => refusals(column.ty.children()),
    };
    source.iter().flat_map(of).collect()
}

/// Whether a column of the type `current` keeps, as text or the like, a source's column that no type holds in full.
pub(super) fn keeps_untyped(current: &Type, source: &Column) -> bool {
    matches!(current, Type::String | Type::Binary | Type::Variant)
        && source.walk().map(Column::unstated).any(|field| field.refusal.is_some() && field.accepts(current))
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
