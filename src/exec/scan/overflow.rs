//! Checks that a file's dates fit the timestamp type that their column is widened to.

use datafusion::arrow::datatypes::DataType;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::projection::{FieldLocation, FileSchema};
use crate::evolve::model::Count;
use crate::table::format::{ColumnStats, FieldPath, Literal, group_range};

/// Whether the manifest's bounds are out of range, or `None` if it has none. `field` has its new type.
pub(super) fn by_bounds(stats: ColumnStats<impl AsRef<[u8]>>, field: &FieldPath) -> Option<bool> {
    let bounds = [stats.lower?, stats.upper?];
    Some(bounds.iter().any(|bound| Literal::from_bound(bound.as_ref(), &field.arrow_type()).is_none()))
}

/// Counts 1 if the footer shows a date that is out of range. Deleted rows count, as they may be decoded too.
pub(super) fn by_footer(footer: &ParquetMetaData, schema: &FileSchema, field: &FieldPath) -> Count {
    let FieldLocation::InFile(_, leaf) = schema.locate(field) else { return Count::Exactly(0) };
    let overflows = |chunk: &ColumnChunkMetaData| {
        let stats = chunk.statistics()?;
        if stats.null_count_opt() == Some(chunk.num_values() as u64) {
            return Some(false);
        }
        let [lower, upper] = group_range(stats)?.map(|date| Some(date.to_bound(&DataType::Date32)));
        by_bounds(ColumnStats { lower, upper, ..ColumnStats::default() }, field)
    };
    let groups: Option<Vec<_>> = footer.row_groups().iter().map(|group| overflows(group.column(leaf))).collect();
    groups.map_or(Count::Unknown, |groups| Count::Exactly(groups.contains(&true).into()))
}
