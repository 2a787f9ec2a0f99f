//! Choosing the rows of a Parquet file to decode: by split, by statistics and by deleted position.

use std::collections::HashMap;
use std::ops::Range;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::datasource::physical_plan::parquet::ParquetAccessPlan;
use datafusion::parquet::arrow::arrow_reader::RowSelection;
use datafusion::parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use datafusion::parquet::file::page_index::column_index::ColumnIndexMetaData;
use datafusion::physical_plan::metrics::PruningMetrics;
use roaring::RoaringTreemap;

use super::bounds::Bounds;
use super::projection::{FieldLocation, FileSchema, can_read};
use super::prune::{Operand, Pruner};
use super::reader::TableReader;
use crate::error::Result;
use crate::table::format::{ContentFile, Literal, group_range};

/// The row groups whose middle is in this range of the file's bytes.
pub(super) fn within(metadata: &ParquetMetaData, bytes: &Range<u64>) -> ParquetAccessPlan {
    let mut access = ParquetAccessPlan::new_none(metadata.num_row_groups());
    for (index, group) in metadata.row_groups().iter().enumerate() {
        let start = group.columns().first().map_or(0, |column| column.data_page_offset());
        if bytes.contains(&(start.saturating_add(group.compressed_size() / 2).max(0) as u64)) {
            access.scan(index);
        }
    }
    access
}

/// The positions of all rows in the row groups that `access` reads.
pub(super) fn positions(access: &ParquetAccessPlan, metadata: &ParquetMetaData) -> RoaringTreemap {
    let mut positions = RoaringTreemap::new();
    let mut first_row = 0;
    for (index, group) in metadata.row_groups().iter().enumerate() {
        let end = first_row + group.num_rows().max(0) as u64;
        if access.should_scan(index) {
            positions.insert_range(first_row..end);
        }
        first_row = end;
    }
    positions
}

pub(super) fn skip_deleted(access: &mut ParquetAccessPlan, metadata: &ParquetMetaData, deleted: &RoaringTreemap) {
    let mut positions = (positions(access, metadata) & deleted).into_iter().peekable();
    let mut first_row = 0;
    for (index, group) in metadata.row_groups().iter().enumerate() {
        let rows = group.num_rows() as usize;
        let mut live = vec![];
        let mut next = 0;
        while let Some(position) = positions.next_if(|position| *position < first_row + rows as u64) {
            let row = (position - first_row) as usize;
            if next < row {
                live.push(next..row);
            }
            next = row + 1;
        }
        if next > 0 {
            live.push(next..rows);
            access.scan_selection(index, RowSelection::from_consecutive_ranges(live.into_iter(), rows));
        }
        first_row += rows as u64;
    }
}

/// The source of a file's statistics on an operand.
enum StatsSource {
    Leaf {
        position: usize,
        ty: DataType,
        is_ordered: bool,
    },
    /// The file lacks the field, so it is this value wherever its parent is not null.
    Constant(ScalarValue),
}

/// A filter, bound to the columns of one file.
pub(super) struct FilePruner<'a> {
    pruner: &'a Pruner,
    sources: HashMap<i32, StatsSource>,
}

impl<'a> FilePruner<'a> {
    pub fn new(pruner: &'a Pruner, reader: &TableReader, file: &ContentFile, schema: &FileSchema) -> Result<Self> {
        let mut sources = HashMap::new();
        for operand in pruner.operands() {
            let found = match schema.locate(&operand.path) {
                FieldLocation::InFile(field, position) if can_read(field.data_type(), &operand.ty) => {
                    let is_ordered = operand.is_ordered_in(reader, file);
                    StatsSource::Leaf { position, ty: field.data_type().clone(), is_ordered }
                }
                FieldLocation::Absent => {
                    StatsSource::Constant(schema.fill(operand.path.field())?.cast_to(&operand.ty)?)
                }
                FieldLocation::InFile(..) | FieldLocation::ParentAbsent => continue,
            };
            sources.insert(operand.id(), found);
        }
        Ok(Self { pruner, sources })
    }

    pub fn skip_row_groups(&self, access: &mut ParquetAccessPlan, metadata: &ParquetMetaData, count: &PruningMetrics) {
        let indexes = access.row_group_indexes();
        let rows = |index: &usize| metadata.row_group(*index).num_rows().try_into().ok();
        let bounds = |index: &usize, operand: &Operand| self.group_bounds(metadata.row_group(*index), operand);
        for (index, may_match) in indexes.iter().zip(self.pruner.may_match(&indexes, rows, bounds)) {
            record(count, may_match);
            if !may_match {
                access.skip(*index);
            }
        }
    }

    /// Skips the pages that cannot match. The page index must be loaded.
    pub fn skip_pages(&self, access: &mut ParquetAccessPlan, metadata: &ParquetMetaData, count: &PruningMetrics) {
        for group in access.row_group_indexes() {
            for (id, source) in &self.sources {
                if let Some(selection) = self.matching_pages(metadata, group, *id, source, count) {
                    access.scan_selection(group, selection);
                }
            }
        }
    }

    /// The rows of the pages of one column that may match. Columns break their pages at different rows, so each is
    /// judged alone. `None` keeps all rows.
    fn matching_pages(
        &self,
        metadata: &ParquetMetaData,
        group: usize,
        id: i32,
        source: &StatsSource,
        count: &PruningMetrics,
    ) -> Option<RowSelection> {
        let StatsSource::Leaf { position, ty, is_ordered: true } = source else { return None };
        let index = metadata.column_index()?.get(group)?.get(*position)?;
        let locations = metadata.offset_index()?.get(group)?.get(*position)?.page_locations();
        let rows = metadata.row_group(group).num_rows() as usize;
        let edges: Vec<usize> = locations.iter().map(|page| page.first_row_index as usize).chain([rows]).collect();
        let is_usable = !matches!(index, ColumnIndexMetaData::NONE) && index.num_pages() == locations.len() as u64;
        if !is_usable || locations.len() < 2 || edges[0] != 0 || !edges.is_sorted() {
            return None;
        }
        let pages: Vec<_> = edges.windows(2).map(|edges| edges[0]..edges[1]).enumerate().collect();
        let bounds = |(page, _): &(usize, Range<usize>), operand: &Operand| {
            if operand.id() == id {
                let nulls = index.null_count(*page).and_then(|nulls| nulls.try_into().ok());
                leaf_bounds(page_range(index, *page), nulls, ty, operand)
            } else {
                Bounds::default()
            }
        };
        let matches = self.pruner.may_match(&pages, |(_, rows)| Some(rows.len() as u64), bounds);
        for may_match in &matches {
            record(count, *may_match);
        }
        let kept = pages.into_iter().zip(&matches).filter(|(_, may_match)| **may_match).map(|((_, rows), _)| rows);
        matches.contains(&false).then(|| RowSelection::from_consecutive_ranges(kept, rows))
    }

    fn group_bounds(&self, group: &RowGroupMetaData, operand: &Operand) -> Bounds {
        let mut bounds = Bounds::default();
        match self.sources.get(&operand.id()) {
            Some(StatsSource::Leaf { position, ty, is_ordered }) => {
                if let Some(stats) = group.column(*position).statistics() {
                    let range = if *is_ordered { group_range(stats) } else { None };
                    bounds = leaf_bounds(range, stats.null_count_opt(), ty, operand);
                }
            }
            Some(StatsSource::Constant(value)) if value.is_null() => bounds.nulls = group.num_rows().try_into().ok(),
            Some(StatsSource::Constant(value)) => {
                bounds.nulls = operand.path.is_top_level().then_some(0);
                bounds.narrow(Some(value.clone()), Some(value.clone()));
            }
            None => {}
        }
        bounds
    }
}

pub(super) fn record(count: &PruningMetrics, may_match: bool) {
    if may_match { count.add_matched(1) } else { count.add_pruned(1) }
}

fn leaf_bounds(range: Option<[Literal; 2]>, nulls: Option<u64>, stored_as: &DataType, operand: &Operand) -> Bounds {
    let mut bounds = Bounds { nulls, ..Bounds::default() };
    if let Some(range) = range {
        let [min, max] = range.map(|bound| bound.typed(stored_as)?.cast_to(&operand.ty).ok());
        bounds.narrow(min, max);
    }
    bounds
}

fn page_range(index: &ColumnIndexMetaData, page: usize) -> Option<[Literal; 2]> {
    use ColumnIndexMetaData::*;
    Some(match index {
        INT32(index) => [index.min_value(page)?, index.max_value(page)?].map(|bound| Literal::Long((*bound).into())),
        INT64(index) => [index.min_value(page)?, index.max_value(page)?].map(|bound| Literal::Long(*bound)),
        FLOAT(index) => [index.min_value(page)?, index.max_value(page)?].map(|bound| Literal::double((*bound).into())),
        DOUBLE(index) => [index.min_value(page)?, index.max_value(page)?].map(|bound| Literal::double(*bound)),
        BYTE_ARRAY(index) | FIXED_LEN_BYTE_ARRAY(index) => {
            [index.min_value(page)?, index.max_value(page)?].map(|bound| Literal::Bytes(bound.into()))
        }
        _ => return None,
    })
}
