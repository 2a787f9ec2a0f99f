//! Partitioning and sort order: stored by field ID, typed by path.

use serde::{Deserialize, Serialize};

use super::{Name, PartitionRef, Path, Type};

/// A function from a column's value to a partition or sort value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum Transform {
    /// The value itself.
    Identity,
    /// Years since 1970.
    Year,
    /// Months since 1970.
    Month,
    /// Days since 1970.
    Day,
    /// Hours since 1970.
    Hour,
    /// The value's hash, modulo this many buckets.
    Bucket(u32),
    /// The value, cut to this width.
    Truncate(u32),
    /// Always null: how format 1 stores a removed partition field.
    Void,
    /// A transform that this crate does not know, as the table spells it.
    Other(String),
}

impl Transform {
    /// Whether the transform is defined for values of `ty`.
    pub(crate) fn accepts(&self, ty: &Type) -> bool {
        use Type::*;
        let timestamp = matches!(ty, Timestamp | Timestamptz | TimestampNs | TimestamptzNs);
        let truncatable = matches!(ty, Int | Long | Decimal { .. } | String | Binary);
        match self {
            Self::Identity => !ty.is_nested() && !matches!(ty, Variant | Geometry { .. } | Geography { .. }),
            Self::Year | Self::Month | Self::Day => timestamp || *ty == Date,
            Self::Hour => timestamp,
            Self::Bucket(_) => timestamp || truncatable || matches!(ty, Date | Time | Uuid | Fixed(_)),
            Self::Truncate(_) => truncatable,
            Self::Void | Self::Other(_) => true,
        }
    }

    pub(crate) fn is_time(&self) -> bool {
        matches!(self, Self::Year | Self::Month | Self::Day | Self::Hour)
    }
}

/// Reads the metadata file's spelling, such as `bucket[16]`.
impl From<String> for Transform {
    fn from(text: String) -> Self {
        let lower = text.to_lowercase();
        let argument = |name: &str| {
            let number = lower.strip_prefix(name)?.strip_prefix('[')?.strip_suffix(']')?;
            number.parse().ok().filter(|number| *number > 0)
        };
        match lower.as_str() {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ => (argument("bucket").map(Self::Bucket))
                .or_else(|| argument("truncate").map(Self::Truncate))
                .unwrap_or(Self::Other(text)),
        }
    }
}

/// Writes the metadata file's spelling.
impl From<Transform> for String {
    fn from(transform: Transform) -> Self {
        match transform {
            Transform::Identity => "identity".into(),
            Transform::Year => "year".into(),
            Transform::Month => "month".into(),
            Transform::Day => "day".into(),
            Transform::Hour => "hour".into(),
            Transform::Void => "void".into(),
            Transform::Bucket(count) => format!("bucket[{count}]"),
            Transform::Truncate(width) => format!("truncate[{width}]"),
            Transform::Other(text) => text,
        }
    }
}

/// One field of a stored partition spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct PartitionField {
    /// The name.
    pub name: String,
    /// The transform.
    pub transform: Transform,
    /// The field ID of the source column; 0 if an unknown transform has several.
    #[serde(default)]
    pub source_id: i32,
    /// The partition field's own ID, from 1000 up.
    #[serde(default)]
    pub field_id: i32,
}

/// One field of a stored sort order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "SortFieldJson", into = "SortFieldJson")]
#[non_exhaustive]
pub struct SortField {
    /// The transform.
    pub transform: Transform,
    /// The field ID of the source column; 0 if an unknown transform has several.
    pub source_id: i32,
    /// Whether large values come first.
    pub descending: bool,
    /// Whether nulls come first.
    pub nulls_first: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct SortFieldJson {
    transform: Transform,
    #[serde(default)]
    source_id: i32,
    direction: String,
    null_order: String,
}

impl From<SortField> for SortFieldJson {
    fn from(field: SortField) -> Self {
        Self {
            transform: field.transform,
            source_id: field.source_id,
            direction: if field.descending { "desc" } else { "asc" }.into(),
            null_order: if field.nulls_first { "nulls-first" } else { "nulls-last" }.into(),
        }
    }
}

impl TryFrom<SortFieldJson> for SortField {
    type Error = String;

    fn try_from(json: SortFieldJson) -> Result<Self, String> {
        let either = |text: &str, yes: &str, no: &str| match text.to_lowercase() {
            text if text == yes || text == no => Ok(text == yes),
            text => Err(format!("{text:?} is neither {yes} nor {no}")),
        };
        Ok(Self {
            transform: json.transform,
            source_id: json.source_id,
            descending: either(&json.direction, "desc", "asc")?,
            nulls_first: either(&json.null_order, "nulls-first", "nulls-last")?,
        })
    }
}

/// A transform of a column, such as `bucket(16, id)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    /// The transform.
    pub transform: Transform,
    /// The column.
    pub source: Path,
}

/// One entry of `PARTITIONED BY`.
#[derive(Clone, Debug, PartialEq)]
pub struct PartitionTerm {
    /// The transform and column to partition by.
    pub term: Term,
    /// The name after `AS`.
    pub name: Option<Name>,
}

/// One entry of `SORTED BY`.
#[derive(Clone, Debug, PartialEq)]
pub struct SortTerm {
    /// The transform and column to sort by.
    pub term: Term,
    /// Whether large values come first.
    pub descending: bool,
    /// Whether nulls come first.
    pub nulls_first: bool,
}

impl PartitionField {
    /// The reference by which a step names this field, whose term is `term`. Default names differ between tables; terms
    /// do not.
    pub(crate) fn reference(&self, term: Term) -> PartitionRef {
        match term.transform {
            Transform::Identity if term.source.names().len() == 1 => PartitionRef::Name(Name::exact(&self.name)),
            Transform::Other(_) => PartitionRef::Name(Name::exact(&self.name)),
            _ => PartitionRef::Term(term),
        }
    }
}

impl SortField {
    /// This field as a statement spells it, given its term.
    pub(crate) fn spelled(&self, term: Term) -> SortTerm {
        SortTerm { term, descending: self.descending, nulls_first: self.nulls_first }
    }
}

impl Term {
    /// The name that Java gives a partition field. It adds the number only when it evolves a table.
    pub(crate) fn default_name(&self, table_is_new: bool) -> String {
        let source = self.source.dotted();
        match &self.transform {
            Transform::Identity => source,
            Transform::Bucket(_) if table_is_new => format!("{source}_bucket"),
            Transform::Truncate(_) if table_is_new => format!("{source}_trunc"),
            Transform::Bucket(count) => format!("{source}_bucket_{count}"),
            Transform::Truncate(width) => format!("{source}_trunc_{width}"),
            other => format!("{source}_{}", String::from(other.clone())),
        }
    }
}
