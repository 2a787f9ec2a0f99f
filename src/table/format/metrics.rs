//! The statistics that a manifest keeps of a new file, as the `write.metadata.metrics.*` properties ask.

use std::collections::HashMap;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::parquet::file::statistics::Statistics;
use itertools::Itertools;

use super::arrow::arrow_type;
use super::field_path::{FieldIndex, FieldPath, visit_values};
use super::file_stats::{ColumnStats, FileStats};
use super::literal::{Literal, above_prefix};
use crate::error::Result;
use crate::evolve::model::{Column, Definition, Type};

/// The NaNs of each floating-point field, which a Parquet footer does not count.
#[derive(Debug, Default)]
pub(crate) struct NanCounts(HashMap<i32, u64>);

impl NanCounts {
    pub fn merge(&mut self, other: Self) {
        for (id, count) in other.0 {
            *self.0.entry(id).or_default() += count;
        }
    }

    pub fn add(&mut self, column: &Column, array: &ArrayRef) -> Result<()> {
        if !column.walk().any(|field| matches!(field.ty, Type::Float | Type::Double)) {
            return Ok(());
        }
        Ok(visit_values(column, array, &mut |field, values| {
            let nans = match field.ty {
                Type::Float => values.as_primitive::<Float32Type>().iter().flatten().filter(|x| x.is_nan()).count(),
                Type::Double => values.as_primitive::<Float64Type>().iter().flatten().filter(|x| x.is_nan()).count(),
                _ => return,
            };
            *self.0.entry(field.id).or_default() += nans as u64;
        })?)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    None,
    Counts,
    /// Bounds too, of at most this many characters or bytes.
    Bounds(usize),
}

impl Mode {
    fn of(definition: &Definition, field: &FieldPath) -> Self {
        let path = field.ancestors().chain([field.field()]).map(|column| &column.name).join(".");
        let set = |key: &str| Self::parse(definition.properties.get(&format!("write.metadata.metrics.{key}"))?);
        set(&format!("column.{path}")).or_else(|| set("default")).unwrap_or(Self::Bounds(16))
    }

    fn parse(text: &str) -> Option<Self> {
        Some(match text.trim().to_lowercase().as_str() {
            "none" => Self::None,
            "counts" => Self::Counts,
            "full" => Self::Bounds(usize::MAX),
            other => Self::Bounds(other.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok()?),
        })
    }
}

/// The statistics of the fields of `definition` that the file has.
pub(crate) fn column_stats(definition: &Definition, footer: &ParquetMetaData, nans: &NanCounts) -> FileStats {
    let index = FieldIndex::of(&definition.schema);
    let of_leaf = |(position, id): (usize, i32)| {
        let field = index.get(id)?;
        let mode = Mode::of(definition, &field);
        if mode == Mode::None {
            return None;
        }
        let chunks: Vec<_> = footer.row_groups().iter().map(|group| group.column(position)).collect();
        let mut stats = ColumnStats {
            size: Some(chunks.iter().map(|chunk| chunk.compressed_size() as u64).sum()),
            values: Some(chunks.iter().map(|chunk| chunk.num_values() as u64).sum()),
            ..ColumnStats::default()
        };
        // Inside a list or map, Parquet counts an empty one as a null.
        if !field.is_repeated() {
            stats.nulls = chunks.iter().map(|chunk| chunk.statistics()?.null_count_opt()).sum();
            stats.nans = nans.0.get(&id).copied();
            if let Mode::Bounds(length) = mode {
                (stats.lower, stats.upper) = bounds(&chunks, &field.field().ty, length).unwrap_or_default();
            }
        }
        Some((id, stats))
    };
    let leaves = footer.file_metadata().schema_descr().columns().iter().map(|leaf| leaf.self_type().get_basic_info());
    let leaves = leaves.enumerate().filter(|(_, leaf)| leaf.has_id()).map(|(at, leaf)| (at, leaf.id()));
    leaves.filter_map(of_leaf).collect()
}

/// The lowest and the highest value of a column chunk, or a prefix below and one above them.
pub(crate) fn group_range(stats: &Statistics) -> Option<[Literal; 2]> {
    Some(match stats {
        Statistics::Boolean(stats) => [stats.min_opt()?, stats.max_opt()?].map(|bound| Literal::Boolean(*bound)),
        Statistics::Int32(stats) => [stats.min_opt()?, stats.max_opt()?].map(|bound| Literal::Long((*bound).into())),
        Statistics::Int64(stats) => [stats.min_opt()?, stats.max_opt()?].map(|bound| Literal::Long(*bound)),
        Statistics::Float(stats) => [stats.min_opt()?, stats.max_opt()?].map(|bound| Literal::double((*bound).into())),
        Statistics::Double(stats) => [stats.min_opt()?, stats.max_opt()?].map(|bound| Literal::double(*bound)),
        // Early writers compared bytes as signed numbers.
        Statistics::ByteArray(_) | Statistics::FixedLenByteArray(_) if !stats.is_min_max_deprecated() => {
            [stats.min_bytes_opt()?, stats.max_bytes_opt()?].map(|bound| Literal::Bytes(bound.into()))
        }
        _ => return None,
    })
}

type Bound = Option<Vec<u8>>;

/// The file's lower and upper bounds, or `None` unless every row group that has a value has bounds.
fn bounds(chunks: &[&ColumnChunkMetaData], ty: &Type, length: usize) -> Option<(Bound, Bound)> {
    let arrow = arrow_type(ty);
    let mut values = vec![];
    for chunk in chunks {
        let stats = chunk.statistics()?;
        if stats.null_count_opt() != Some(chunk.num_values() as u64) {
            for bound in group_range(stats)? {
                if matches!(bound, Literal::Double(bits) if f64::from_bits(bits).is_nan()) {
                    return None;
                }
                values.push(bound.typed(&arrow)?);
            }
        }
    }
    let (lower, upper) =
        values.iter().minmax().into_option().filter(|(lower, upper)| is_safe_range(ty, lower, upper))?;
    let [lower, upper] = [lower, upper].map(|bound: &ScalarValue| Literal::of(bound).to_bound(&arrow));
    let upper = match prefix(&upper, &arrow, length) {
        Some(prefix) => above_prefix(prefix, arrow == DataType::Utf8),
        None => Some(upper),
    };
    Some((Some(prefix(&lower, &arrow, length).unwrap_or(&lower).into()), upper))
}

/// Whether every reader agrees on a range. Iceberg Java orders UUIDs as signed numbers, against the specification, and
/// would skip rows that are in range.
pub(crate) fn is_safe_range<T: PartialEq>(ty: &Type, lowest: T, highest: T) -> bool {
    *ty != Type::Uuid || lowest == highest
}

/// The start of a string or binary value that is longer than `length`.
fn prefix<'a>(value: &'a [u8], ty: &DataType, length: usize) -> Option<&'a [u8]> {
    let end = match ty {
        DataType::Utf8 => str::from_utf8(value).ok()?.char_indices().nth(length)?.0,
        DataType::Binary if value.len() > length => length,
        _ => return None,
    };
    Some(&value[..end])
}
