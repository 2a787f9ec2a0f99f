//! Default values: as SQL spells them, and as Iceberg stores them for a type.

use bigdecimal::BigDecimal;
use chrono::{DateTime, NaiveDateTime, Timelike};
use serde_json::Value;

use super::{Moment, Numeral, Type, Zone, parse_boolean, without_blanks};

/// A SQL literal. Its meaning depends on the column it is for: `'2024-01-31'` is a date for a `DATE`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Constant {
    /// `TRUE` or `FALSE`.
    Boolean(bool),
    /// A number as it is typed, with its sign, so that no digit is lost.
    Number(String),
    /// A string, which may spell a date, time, timestamp or UUID.
    Text(String),
    /// `X'00FF'`.
    Bytes(Vec<u8>),
}

impl Constant {
    /// The value of type `ty` in Iceberg's JSON form, or why there is none.
    pub(crate) fn to_json(&self, ty: &Type) -> Result<Value, String> {
        if ty.is_nested()
            || matches!(ty, Type::Unknown | Type::Variant | Type::Geometry { .. } | Type::Geography { .. })
        {
            return Err("a column of this type can only default to NULL".into());
        }
        let bytes = |bytes: &[u8]| match ty {
            Type::Fixed(length) if *length as usize != bytes.len() => None,
            _ => Some(hex::encode_upper(bytes).into()),
        };
        let value = match (self, ty) {
            (Self::Boolean(value), Type::Boolean) => Some(Value::Bool(*value)),
            (Self::Bytes(value), Type::Binary | Type::Fixed(_)) => bytes(value),
            (Self::Text(text), Type::Binary | Type::Fixed(_)) => bytes(text.as_bytes()),
            // Text may spell a date as 20240131, and a number may not.
            (Self::Number(_), Type::Date) => None,
            (Self::Number(text) | Self::Text(text), _) => parse(text, ty),
            _ => None,
        };
        value.ok_or_else(|| format!("{self} is not a value of type {ty}. Write {}", spelling(ty)))
    }

    /// The literal for a stored value, in one spelling for each value. Nested values have none.
    pub(crate) fn from_json(value: &Value, ty: &Type) -> Option<Self> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let canonical = || text(&parse(&text(value), ty).unwrap_or_else(|| value.clone()));
        Some(match ty {
            _ if ty.is_nested() || value.is_null() => return None,
            Type::Boolean => Self::Boolean(value.as_bool()?),
            Type::Int | Type::Long | Type::Float | Type::Double | Type::Decimal { .. } => Self::Number(canonical()),
            Type::Binary | Type::Fixed(_) => Self::Bytes(hex::decode(value.as_str()?).ok()?),
            _ => Self::Text(canonical()),
        })
    }

    /// A stored value of type `from` as a reader sees it once the column is widened to `to`.
    pub(crate) fn widen(value: &Value, from: &Type, to: &Type) -> Option<Value> {
        match from {
            Type::Float => Some(f64::from(value.as_f64()? as f32).into()),
            _ => Self::from_json(value, from)?.to_json(to).ok(),
        }
    }
}

/// Advice on how to write a value of the type, for an error.
fn spelling(ty: &Type) -> String {
    let example = match ty {
        Type::Decimal { precision, scale } => return format!("at most {precision} digits, {scale} after the point"),
        Type::Fixed(length) => return format!("{length} bytes, as in X'00FF'"),
        Type::Boolean => "TRUE or FALSE",
        Type::Int | Type::Long => "a whole number in its range",
        Type::Float | Type::Double => "a number in its range",
        Type::Date => "one like '2024-01-31'",
        Type::Time => "one like '08:00:00'",
        Type::Timestamp | Type::TimestampNs => "one like '2024-01-31 08:00:00', without a zone",
        Type::Timestamptz | Type::TimestamptzNs => "one like '2024-01-31 08:00:00+01:00'",
        Type::Uuid => "one like 'f79c3e09-677c-4bbd-a479-3f349cb785e7'",
        _ => "text in single quotes",
    };
    example.into()
}

/// The value that the text spells, if the type holds it without rounding. Only a float is rounded.
fn parse(text: &str, ty: &Type) -> Option<Value> {
    let trimmed = without_blanks(text);
    Some(match ty {
        Type::String => text.into(),
        Type::Boolean => parse_boolean(text)?.into(),
        Type::Int => i32::try_from(unscaled(text, 0)?).ok()?.into(),
        Type::Long => i64::try_from(unscaled(text, 0)?).ok()?.into(),
        // Through text, so that 0.1 is stored as 0.1 and not as its 64-bit expansion.
        Type::Float => finite(&trimmed.parse::<f32>().ok()?.to_string())?,
        Type::Double => finite(trimmed)?,
        Type::Decimal { precision, scale } => decimal(text, *precision, *scale)?.into(),
        Type::Date => instant(text, ty)?.date().to_string().into(),
        Type::Time => Some(instant(text, ty)?.time()).filter(fits_microseconds)?.to_string().into(),
        Type::Timestamp | Type::Timestamptz | Type::TimestampNs | Type::TimestamptzNs => timestamp(text, ty)?.into(),
        Type::Uuid => trimmed.parse::<uuid::Uuid>().ok()?.to_string().into(),
        _ => return None,
    })
}

fn finite(text: &str) -> Option<Value> {
    serde_json::Number::from_f64(text.parse().ok()?).map(Value::Number)
}

fn fits_microseconds(time: &impl Timelike) -> bool {
    time.nanosecond().is_multiple_of(1000)
}

/// The number times 10^`scale`, if that is a whole number.
fn unscaled(text: &str, scale: u8) -> Option<i128> {
    let (unscaled, is_exact) = Numeral::parse(text)?.scaled(scale.try_into().ok()?)?;
    is_exact.then_some(unscaled)
}

/// The number with exactly `scale` decimals, if that loses no digit.
fn decimal(text: &str, precision: u8, scale: u8) -> Option<String> {
    let number = BigDecimal::new(unscaled(text, scale)?.into(), scale.into());
    (number.digits() <= precision.into()).then(|| number.to_plain_string())
}

fn timestamp(text: &str, ty: &Type) -> Option<String> {
    let zone = if is_zoned(ty) { "+00:00" } else { "" };
    // The type must be able to hold it.
    ticks(text, ty)?;
    Some(format!("{}{zone}", instant(text, ty)?.format("%Y-%m-%dT%H:%M:%S%.f")))
}

/// The days, microseconds or nanoseconds from 1970 to a date or timestamp, if it is one of type `ty`.
pub(crate) fn ticks(text: &str, ty: &Type) -> Option<i64> {
    let instant = instant(text, ty)?.and_utc();
    match ty {
        Type::Date => Some(instant.date_naive().to_epoch_days().into()),
        Type::TimestampNs | Type::TimestamptzNs => instant.timestamp_nanos_opt(),
        _ => fits_microseconds(&instant).then(|| instant.timestamp_micros()),
    }
}

/// Parses a date, time or timestamp. The result is in UTC if the type has a zone.
fn instant(text: &str, ty: &Type) -> Option<NaiveDateTime> {
    let moment = match ty {
        Type::Date => Moment::parse_date(text).filter(Moment::is_midnight)?,
        Type::Time => Moment::parse_time(text)?,
        _ => Moment::parse(text)?,
    };
    let seconds = moment.utc_seconds(Zone::UTC).filter(|utc| is_zoned(ty) || *utc == moment.seconds)?;
    DateTime::from_timestamp(seconds, moment.nanoseconds).filter(|_| !moment.is_cut).map(|time| time.naive_utc())
}

fn is_zoned(ty: &Type) -> bool {
    matches!(ty, Type::Timestamptz | Type::TimestamptzNs)
}

#[cfg(test)]
mod tests {
    use super::decimal;

    #[test]
    fn a_decimal_gets_its_scale_only_if_no_digit_is_lost() {
        for (text, precision, scale, stored) in [
            ("0", 2, 2, "0.00"),
            ("-0.0", 1, 0, "0"),
            ("-.5", 2, 2, "-0.50"),
            ("+12.", 4, 2, "12.00"),
            ("001.2500", 3, 2, "1.25"),
            ("1.5E3", 4, 0, "1500"),
            ("100e-10", 9, 9, "0.000000010"),
        ] {
            assert_eq!(decimal(text, precision, scale).as_deref(), Some(stored), "{text}");
        }
        let huge = ["1e999999999", "1e-999999999", "100e9223372036854775807", &"9".repeat(1_000_000)];
        for text in ["1.234", "100", "", ".", "1_0", ".-5", "1e", "NaN", "inf"].into_iter().chain(huge) {
            assert_eq!(decimal(text, 4, 2), None, "{text:.20}");
        }
    }
}
