//! The type that holds several values, for those who compare them or choose among them.

use datafusion::arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use datafusion::common::Result;
use datafusion::logical_expr::type_coercion::binary::{binary_numeric_coercion, type_union_coercion};
use itertools::Itertools;

use super::Rules;
use super::casts::has_nanoseconds;
use super::literals::as_decimal;
use crate::exec::values::cast::CastKind;
use crate::exec::values::clock::is_in_utc;
use crate::exec::values::exact::QUOTIENT;
use crate::exec::values::family::{Family, decimal, digits, list_of, map_entry, plain, sql_name};
use crate::exec::values::refuse;
use crate::exec::values::typed::Typed;

/// What is done with values of one type.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::exec::values) enum Use {
    Compare,
    /// One of them is the result. Text among numbers is read as a number.
    Choose,
    /// As `Choose`, but numbers among text become text, as in DataFusion's `CASE` and `UNION`.
    Combine,
}

impl Rules<'_> {
    /// The values, all in one type.
    pub(in crate::exec::values) fn unified(&self, values: Vec<Typed>, purpose: Use) -> Result<Vec<Typed>> {
        if values.iter().map(Typed::ty).all_equal() {
            return Ok(values);
        }
        let values = with_exact_constants(values, purpose);
        if let Some(values) = self.in_type_of_variables(&values, purpose) {
            return Ok(values);
        }
        let ty = self.common_type(&values, purpose)?;
        let cast = |value: Typed| {
            let is_read_number =
                value.family() == Family::Text && Family::of(&ty).is_exact() && purpose != Use::Compare;
            self.cast(value, &ty, if is_read_number { CastKind::Lossless } else { CastKind::Implicit })
        };
        values.into_iter().map(cast).collect()
    }

    /// Gives the constants the type of the other values, if it holds them. A column that is not cast can prune files.
    fn in_type_of_variables(&self, values: &[Typed], purpose: Use) -> Option<Vec<Typed>> {
        let ty = values.iter().filter(|value| value.literal().is_none()).map(Typed::ty).all_equal_value().ok()?;
        let family = Family::of(ty);
        if purpose != Use::Compare && !matches!(family, Family::Text | Family::Timestamp) && *ty != DataType::Float32 {
            return None;
        }
        let is_day = |family| matches!(family, Family::Date | Family::Timestamp);
        let adopted = |value: &Typed| match value.family() {
            _ if value.literal().is_none() => Some(value.clone()),
            Family::Text if family.is_nested() => None,
            own if own == family
                || matches!(own, Family::Null | Family::Text)
                || (own.is_number() && family.is_number())
                || (is_day(own) && is_day(family)) =>
            {
                self.cast(value.clone(), ty, CastKind::Lossless).ok().filter(|value| value.literal().is_some())
            }
            _ => None,
        };
        values.iter().map(adopted).collect()
    }

    pub(super) fn common_type(&self, values: &[Typed], purpose: Use) -> Result<DataType> {
        let has_decimal = values.iter().any(|value| value.family() == Family::Decimal);
        let type_of = |value: &Typed| match value.literal_integer() {
            Some(_) if has_decimal => decimal(value.digits().0, 0),
            _ => value.ty().clone(),
        };
        // Text comes last, as what it becomes depends on all the others.
        let types = values.iter().map(type_of).sorted_by_key(|ty| Family::of(ty) == Family::Text);
        let mut common = DataType::Null;
        for ty in types {
            let Some(wider) = wider(&common, &ty, purpose) else {
                refuse!("{} and {} have no type in common. Cast one to the other.", sql_name(&common), sql_name(&ty));
            };
            common = wider;
        }
        Ok(match common {
            DataType::Timestamp(_, zone) if values.iter().any(has_nanoseconds) => {
                DataType::Timestamp(TimeUnit::Nanosecond, zone)
            }
            other => other,
        })
    }
}

/// Among exact numbers, a constant double is the decimal that it prints as, and constant text the one that it spells.
fn with_exact_constants(values: Vec<Typed>, purpose: Use) -> Vec<Typed> {
    let has = |family| values.iter().any(|value| value.family() == family);
    let has_number = has(Family::Integer) || has(Family::Decimal);
    let keeps_digits = has(Family::Decimal) || (has(Family::Integer) && purpose == Use::Compare);
    let is_variable = |family| values.iter().any(|value| value.family() == family && value.literal().is_none());
    let reads_text = has_number && !(is_variable(Family::Text) && purpose == Use::Combine);
    let reads_doubles = keeps_digits && !is_variable(Family::Float);
    let exact = |value: &Typed| match value.family() {
        Family::Text if reads_text => as_decimal(value),
        Family::Float if reads_doubles => as_decimal(value),
        _ => None,
    };
    let exact = values.iter().map(exact).collect_vec();
    // Text that is no number makes text of all the others, so those must stay as they are spelt.
    let stays_text = purpose == Use::Combine
        && values.iter().zip(&exact).any(|(it, new)| it.family() == Family::Text && new.is_none());
    if stays_text {
        return values;
    }
    values.into_iter().zip(exact).map(|(value, exact)| exact.unwrap_or(value)).collect()
}

#[recursive::recursive]
fn wider(left: &DataType, right: &DataType, purpose: Use) -> Option<DataType> {
    use Family::*;
    let (a, b) = (&plain(left), &plain(right));
    Some(match (Family::of(a), Family::of(b)) {
        _ if left == right => left.clone(),
        (Null, _) => right.clone(),
        (_, Null) => left.clone(),
        _ if a == b => a.clone(),
        (Integer, Integer) => binary_numeric_coercion(a, b)?,
        (Integer | Decimal, Integer | Decimal) if *a == QUOTIENT || *b == QUOTIENT => QUOTIENT,
        (Integer | Decimal, Integer | Decimal) => {
            let (a, b) = (digits(a)?, digits(b)?);
            decimal(a.0.max(b.0), a.1.max(b.1))
        }
        (Integer | Decimal | Float, Integer | Decimal | Float) => DataType::Float64,
        (Text, Text) | (Binary, Binary) => type_union_coercion(a, b).filter(|ty| Family::of(ty) == Family::of(a))?,
        (Text, _) => return wider(right, left, purpose),
        (Integer | Decimal | Float, Text) if purpose == Use::Combine => b.clone(),
        (Integer, Text) => DataType::Int64,
        (Decimal, Text) if purpose == Use::Compare && *a != QUOTIENT => {
            DataType::Decimal128(38, digits(a)?.1.max(18) as i8)
        }
        (Float, Text) => DataType::Float64,
        (Binary, Text) if *a != DataType::FixedSizeBinary(16) => DataType::Binary,
        (Timestamp, Text) => wider(a, &DataType::Timestamp(TimeUnit::Microsecond, None), purpose)?,
        (Boolean | Decimal | Binary | Date | Time | Interval, Text) => a.clone(),
        (Date | Timestamp, Date | Timestamp) => {
            let is_fine = [a, b].iter().any(|ty| matches!(ty, DataType::Timestamp(TimeUnit::Nanosecond, _)));
            let zones = [a, b].into_iter().sorted_by_key(|ty| is_in_utc(ty));
            let mut zones =
                zones.filter_map(|ty| if let DataType::Timestamp(_, zone) = ty { zone.clone() } else { None });
            DataType::Timestamp(if is_fine { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }, zones.next())
        }
        (Time, Time) => DataType::Time64(TimeUnit::Nanosecond),
        (Interval, Interval) => DataType::Interval(IntervalUnit::MonthDayNano),
        _ => match (a, b) {
            (DataType::List(a), DataType::List(b)) => list_of(wider(a.data_type(), b.data_type(), purpose)?),
            (DataType::Struct(a), DataType::Struct(b)) if a.len() == b.len() => {
                let fields = a.iter().map(|field| {
                    let ty = wider(field.data_type(), b.find(field.name())?.1.data_type(), purpose)?;
                    Some(Field::new(field.name(), ty, true))
                });
                DataType::Struct(fields.collect::<Option<_>>()?)
            }
            _ => {
                let (a, b) = (map_entry(a)?, map_entry(b)?);
                let key = Field::new("key", wider(a[0], b[0], purpose)?, false);
                let value = Field::new("value", wider(a[1], b[1], purpose)?, true);
                DataType::Map(Field::new_struct("entries", vec![key, value], false).into(), false)
            }
        },
    })
}
