//! The families of Arrow's types, by which the rules go.

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use itertools::Itertools;

use super::exact::QUOTIENT;
use crate::table::format::{list_item, variant_fields};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    Interval,
    List,
    Map,
    Struct,
    Variant,
    /// Arrow's unions.
    Other,
}

impl Family {
    pub fn of(ty: &DataType) -> Self {
        use DataType::*;
        match ty {
            Null => Self::Null,
            Boolean => Self::Boolean,
            Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => Self::Integer,
            Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => Self::Decimal,
            Float16 | Float32 | Float64 => Self::Float,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Binary,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(..) => Self::Timestamp,
            Interval(_) | Duration(_) => Self::Interval,
            List(_) | LargeList(_) | FixedSizeList(..) | ListView(_) | LargeListView(_) => Self::List,
            Map(..) => Self::Map,
            Struct(fields) if fields.len() == 2 && *fields == variant_fields() => Self::Variant,
            Struct(_) => Self::Struct,
            Dictionary(_, values) => Self::of(values),
            RunEndEncoded(_, values) => Self::of(values.data_type()),
            Union(..) => Self::Other,
        }
    }

    pub fn is_exact(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal)
    }

    pub fn is_number(self) -> bool {
        self.is_exact() || self == Self::Float
    }

    pub fn is_temporal(self) -> bool {
        matches!(self, Self::Date | Self::Time | Self::Timestamp | Self::Interval)
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::List | Self::Map | Self::Struct | Self::Variant | Self::Other)
    }
}

/// The usual type for the same values. Arrow's cast to it loses nothing, and our kernels take no other.
pub(super) fn plain(ty: &DataType) -> DataType {
    use DataType::*;
    match *ty {
        Dictionary(_, ref values) => plain(values),
        RunEndEncoded(_, ref values) => plain(values.data_type()),
        Decimal32(precision, scale) | Decimal64(precision, scale) => plain(&Decimal128(precision, scale)),
        Decimal128(precision, scale @ ..0) | Decimal256(precision, scale @ ..0) => {
            decimal(i64::from(precision) - i64::from(scale), 0)
        }
        Float16 => Float32,
        Date64 => Date32,
        Time32(_) => Time64(TimeUnit::Microsecond),
        _ => list_item(ty).map_or_else(|| ty.clone(), |item| List(item.clone())),
    }
}

/// The decimal with this many digits before and after the point, or the widest that there is.
pub(super) fn decimal(whole: i64, scale: i64) -> DataType {
    match (whole + scale).max(1) {
        precision @ ..=38 => DataType::Decimal128(precision as u8, scale as i8),
        precision => DataType::Decimal256(precision.min(76) as u8, scale.min(76) as i8),
    }
}

/// The digits before and after the point of an integer or decimal type.
pub(super) fn digits(ty: &DataType) -> Option<(i64, i64)> {
    use DataType::*;
    Some(match plain(ty) {
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            (i64::from(precision) - i64::from(scale), scale.into())
        }
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        _ => return None,
    })
}

pub(super) fn list_of(element: DataType) -> DataType {
    DataType::List(Field::new_list_field(element, true).into())
}

/// The key and value of a map.
pub(super) fn map_entry(ty: &DataType) -> Option<[&DataType; 2]> {
    match ty {
        DataType::Map(entries, _)
            if let DataType::Struct(halves) = entries.data_type()
                && let [key, value] = &halves[..] =>
        {
            Some([key.data_type(), value.data_type()])
        }
        _ => None,
    }
}

/// The type as SQL spells it, for a message.
pub(super) fn sql_name(ty: &DataType) -> String {
    use DataType::*;
    let ty = plain(ty);
    let name = match (&ty, Family::of(&ty)) {
        (_, Family::Text) => "STRING",
        (_, Family::Variant) => "VARIANT",
        (_, Family::Interval) => "INTERVAL",
        (_, Family::Time) => "TIME",
        (Null, _) => "NULL",
        (Boolean, _) => "BOOLEAN",
        (Int8, _) => "TINYINT",
        (Int16, _) => "SMALLINT",
        (Int32, _) => "INT",
        (Int64, _) => "BIGINT",
        (Float32, _) => "FLOAT",
        (Float64, _) => "DOUBLE",
        (Date32, _) => "DATE",
        (Timestamp(TimeUnit::Nanosecond, None), _) => "TIMESTAMP_NS",
        (Timestamp(TimeUnit::Nanosecond, Some(_)), _) => "TIMESTAMPTZ_NS",
        (Timestamp(_, None), _) => "TIMESTAMP",
        (Timestamp(_, Some(_)), _) => "TIMESTAMPTZ",
        (FixedSizeBinary(length), _) => return format!("FIXED({length})"),
        (_, Family::Binary) => "BINARY",
        _ if ty == QUOTIENT => "DECIMAL",
        (Decimal128(precision, scale) | Decimal256(precision, scale), _) => {
            return format!("DECIMAL({precision}, {scale})");
        }
        (List(item), _) => return format!("ARRAY<{}>", sql_name(item.data_type())),
        (Struct(fields), _) => {
            let mut fields = fields.iter().map(|field| format!("{} {}", field.name(), sql_name(field.data_type())));
            return format!("STRUCT<{}>", fields.join(", "));
        }
        _ if let Some(entry) = map_entry(&ty) => return format!("MAP<{}>", entry.map(sql_name).join(", ")),
        _ => return ty.to_string(),
    };
    name.into()
}
