//! Single values as manifests and footers store them, before they are given today's type.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use serde::{Deserialize, Serialize};

/// A value without its width, so that it equals itself after its column is widened.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Literal {
    Null,
    Boolean(bool),
    Long(i64),
    /// The bits, which unlike the number can be compared and hashed.
    Double(u64),
    Decimal(i128),
    Bytes(Vec<u8>),
}

impl Literal {
    pub fn double(value: f64) -> Self {
        Self::Double(if value.is_nan() { f64::NAN } else { value }.to_bits())
    }

    pub fn of(value: &ScalarValue) -> Self {
        use ScalarValue::*;
        match value {
            Boolean(Some(value)) => Self::Boolean(*value),
            Int32(Some(value)) | Date32(Some(value)) => Self::Long((*value).into()),
            Int64(Some(value))
            | Time64Microsecond(Some(value))
            | TimestampMicrosecond(Some(value), _)
            | TimestampNanosecond(Some(value), _) => Self::Long(*value),
            Float32(Some(value)) => Self::double((*value).into()),
            Float64(Some(value)) => Self::double(*value),
            Decimal128(Some(value), ..) => Self::Decimal(*value),
            Utf8(Some(text)) | Utf8View(Some(text)) | LargeUtf8(Some(text)) => Self::Bytes(text.clone().into()),
            Binary(Some(bytes)) | LargeBinary(Some(bytes)) | FixedSizeBinary(_, Some(bytes)) => {
                Self::Bytes(bytes.clone())
            }
            _ => Self::Null,
        }
    }

    /// Reads a lower or upper bound. Bounds are never rewritten, so the length tells the type they had then.
    pub fn from_bound(bytes: &[u8], ty: &DataType) -> Option<Self> {
        Some(match (ty, <[u8; 4]>::try_from(bytes)) {
            (DataType::Boolean, _) => Self::Boolean(*bytes.first()? != 0),
            (DataType::Timestamp(unit, _), Ok(date)) => {
                Self::Long(i64::from(i32::from_le_bytes(date)).checked_mul(24 * ticks_per_hour(*unit))?)
            }
            (DataType::Float32 | DataType::Float64, Ok(float)) => Self::double(f32::from_le_bytes(float).into()),
            (DataType::Float64, _) => Self::double(f64::from_le_bytes(bytes.try_into().ok()?)),
            (_, Ok(int)) if ty.is_integer() || ty.is_temporal() => Self::Long(i32::from_le_bytes(int).into()),
            _ if ty.is_integer() || ty.is_temporal() => Self::Long(i64::from_le_bytes(bytes.try_into().ok()?)),
            _ => Self::Bytes(bytes.into()),
        })
    }

    /// The value as a bound of type `ty`.
    pub fn to_bound(&self, ty: &DataType) -> Vec<u8> {
        match (self, ty) {
            (Self::Null, _) => vec![],
            (Self::Boolean(value), _) => vec![u8::from(*value)],
            (Self::Long(value), DataType::Int32 | DataType::Date32) => (*value as i32).to_le_bytes().into(),
            (Self::Long(value), _) => value.to_le_bytes().into(),
            (Self::Double(bits), DataType::Float32) => (f64::from_bits(*bits) as f32).to_le_bytes().into(),
            (Self::Double(bits), _) => bits.to_le_bytes().into(),
            (Self::Decimal(value), _) => {
                let sign_bits = if *value < 0 { value.leading_ones() } else { value.leading_zeros() };
                value.to_be_bytes()[(sign_bits as usize - 1) / 8..].into()
            }
            (Self::Bytes(bytes), _) => bytes.clone(),
        }
    }

    /// The value as type `ty`, if it can be one.
    pub fn typed(&self, ty: &DataType) -> Option<ScalarValue> {
        use DataType::*;
        Some(match (self, ty) {
            (Self::Null, _) => ScalarValue::try_new_null(ty).ok()?,
            (Self::Boolean(value), Boolean) => (*value).into(),
            (Self::Long(value), Int8 | Int16 | Int32) => i32::try_from(*value).ok()?.into(),
            (Self::Long(value), Int64) => (*value).into(),
            (Self::Long(value), Date32) => ScalarValue::Date32(Some((*value).try_into().ok()?)),
            (Self::Long(value), Time64(TimeUnit::Microsecond)) => ScalarValue::Time64Microsecond(Some(*value)),
            (Self::Long(value), Timestamp(unit, zone)) => match unit {
                TimeUnit::Second => ScalarValue::TimestampSecond(Some(*value), zone.clone()),
                TimeUnit::Millisecond => ScalarValue::TimestampMillisecond(Some(*value), zone.clone()),
                TimeUnit::Microsecond => ScalarValue::TimestampMicrosecond(Some(*value), zone.clone()),
                TimeUnit::Nanosecond => ScalarValue::TimestampNanosecond(Some(*value), zone.clone()),
            },
            (Self::Double(bits), Float32) => (f64::from_bits(*bits) as f32).into(),
            (Self::Double(bits), Float64) => f64::from_bits(*bits).into(),
            (Self::Long(value), Decimal128(..)) => Self::Decimal((*value).into()).typed(ty)?,
            (Self::Bytes(bytes), Decimal128(..)) => Self::Decimal(unscaled(bytes)?).typed(ty)?,
            (Self::Decimal(value), Decimal128(precision, scale)) => {
                ScalarValue::Decimal128(Some(*value), *precision, *scale)
            }
            (Self::Bytes(bytes), Utf8) => ScalarValue::Utf8(Some(str::from_utf8(bytes).ok()?.into())),
            (Self::Bytes(bytes), Binary) => ScalarValue::Binary(Some(bytes.clone())),
            (Self::Bytes(bytes), FixedSizeBinary(length)) if bytes.len() == *length as usize => {
                ScalarValue::FixedSizeBinary(*length, Some(bytes.clone()))
            }
            // Some writers store a UUID partition value as text.
            (Self::Bytes(text), FixedSizeBinary(16)) => {
                ScalarValue::FixedSizeBinary(16, Some(uuid::Uuid::try_parse_ascii(text).ok()?.into()))
            }
            _ => return None,
        })
    }
}

pub(crate) fn ticks_per_hour(unit: TimeUnit) -> i64 {
    3600 * match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// Reads a decimal's digits from big-endian two's complement.
pub(crate) fn unscaled(bytes: &[u8]) -> Option<i128> {
    let mut padded = [if *bytes.first()? < 0x80 { 0 } else { 0xff }; 16];
    padded[16usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(padded))
}

/// A value, no longer than `prefix`, that is above everything that starts with `prefix`.
pub(crate) fn above_prefix(prefix: &[u8], is_text: bool) -> Option<Vec<u8>> {
    if !is_text {
        let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
        return Some([&prefix[..last], &[prefix[last] + 1]].concat());
    }
    let text = str::from_utf8(prefix).ok()?;
    let (last, next) = text.char_indices().rev().find_map(|(at, letter)| Some((at, (letter..=char::MAX).nth(1)?)))?;
    Some(format!("{}{next}", &text[..last]).into())
}
