//! A dry run writes no plain files. An Iceberg table's provider knows by itself that it is in one.

use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan};

pub(super) fn writes_files(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Copy(_) => true,
        LogicalPlan::Dml(write) => source_as_provider(&write.target).is_ok_and(|table| table.is::<ListingTable>()),
        _ => false,
    }
}

pub(super) fn skip(node: &LogicalPlan) -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema: node.schema().clone() })
}
