//! Iceberg's types.

use std::slice;

use super::Column;

/// The most bytes in a `FIXED`. A null takes as many as a value, and Arrow and Java hold a batch in under 2 GiB.
pub(crate) const LONGEST_FIXED: u32 = 100_000;

/// The type of a column.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Type {
    /// True or false.
    Boolean,
    /// A 32-bit integer.
    Int,
    /// A 64-bit integer.
    Long,
    /// A 32-bit floating-point number.
    Float,
    /// A 64-bit floating-point number.
    Double,
    /// A fixed-point number.
    Decimal {
        /// All digits, 38 at most.
        precision: u8,
        /// The digits after the point.
        scale: u8,
    },
    /// A calendar day.
    Date,
    /// A time of day, in microseconds.
    Time,
    /// Microseconds, without a zone.
    Timestamp,
    /// Microseconds, in UTC.
    Timestamptz,
    /// Nanoseconds, without a zone. Needs format 3.
    TimestampNs,
    /// Nanoseconds, in UTC. Needs format 3.
    TimestamptzNs,
    /// UTF-8 text.
    String,
    /// A UUID.
    Uuid,
    /// Exactly this many bytes.
    Fixed(u32),
    /// Any number of bytes.
    Binary,
    /// Always null, until it is given a type. Needs format 3.
    Unknown,
    /// Semi-structured data. Needs format 3.
    Variant,
    /// Shapes on a plane. Needs format 3.
    Geometry {
        /// The coordinate reference system; `None` is Iceberg's default, `OGC:CRS84`.
        crs: Option<String>,
    },
    /// Shapes on a spheroid. Needs format 3.
    Geography {
        /// The coordinate reference system; `None` is Iceberg's default, `OGC:CRS84`.
        crs: Option<String>,
        /// The interpolation of edges; `None` is Iceberg's default, `spherical`.
        algorithm: Option<String>,
    },
    /// Named fields.
    Struct(Vec<Column>),
    /// A list, whose one child is called `element`. See [`Type::list`].
    List(Box<Column>),
    /// A map, whose children are called `key` and `value`. See [`Type::map`].
    Map(Box<[Column; 2]>),
}

impl Type {
    /// A list of `element`.
    pub fn list(element: Type, element_required: bool) -> Self {
        Self::List(Box::new(Column::new("element", element).with_required(element_required)))
    }

    /// A map from `key` to `value`.
    pub fn map(key: Type, value: Type, value_required: bool) -> Self {
        Self::Map(Box::new([
            Column::new("key", key).with_required(true),
            Column::new("value", value).with_required(value_required),
        ]))
    }

    /// `geometry`, with the default reference system spelled as `None`.
    pub(crate) fn geometry(crs: Option<&str>) -> Self {
        Self::Geometry { crs: unless_default(crs, "OGC:CRS84") }
    }

    /// `geography`, with defaults spelled as `None`.
    pub(crate) fn geography(crs: Option<&str>, algorithm: Option<&str>) -> Self {
        Self::Geography {
            crs: unless_default(crs, "OGC:CRS84"),
            algorithm: unless_default(algorithm, "spherical").map(|name| name.to_lowercase()),
        }
    }

    /// A struct's fields, a list's element, or a map's key and value.
    pub fn children(&self) -> &[Column] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => slice::from_ref(element),
            Self::Map(entry) => &entry[..],
            _ => &[],
        }
    }

    pub(crate) fn children_mut(&mut self) -> &mut [Column] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => slice::from_mut(element),
            Self::Map(entry) => &mut entry[..],
            _ => &mut [],
        }
    }

    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Struct(_) | Self::List(_) | Self::Map(_))
    }

    /// Whether both are structs, both lists or both maps.
    pub(crate) fn nests_like(&self, other: &Self) -> bool {
        self.is_nested() && std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    /// Whether this type itself, its children aside, exists only from format 3 on.
    pub(crate) fn needs_format_3(&self) -> bool {
        use Type::*;
        matches!(self, TimestampNs | TimestamptzNs | Unknown | Variant | Geometry { .. } | Geography { .. })
    }

    /// The number types that widen to this one.
    pub(crate) fn narrower(&self) -> Vec<Self> {
        match *self {
            Self::Long => vec![Self::Int],
            Self::Double => vec![Self::Float],
            Self::Decimal { precision, scale } => {
                (1..precision).map(|precision| Self::Decimal { precision, scale }).collect()
            }
            _ => vec![],
        }
    }

    /// Whether files written as this type can be read as `to` without a rewrite, in some format.
    pub(crate) fn promotes_to(&self, to: &Self) -> bool {
        use Type::*;
        match (self, to) {
            (Int, Long) | (Float, Double) | (Date, Timestamp | TimestampNs) => true,
            // Stored values are unscaled integers, so another scale would change their meaning.
            (Decimal { precision: p, scale: s }, Decimal { precision: q, scale: t }) => s == t && p < q,
            (Unknown, to) => *to != Unknown,
            _ => false,
        }
    }
}

fn unless_default(value: Option<&str>, default: &str) -> Option<String> {
    value.filter(|value| !value.eq_ignore_ascii_case(default)).map(str::to_owned)
}
