//! `SHOW TABLES` and `information_schema`, which go on without a table that cannot be loaded.

use datafusion::arrow::compute::concat_batches;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;

use super::context::StatementContext;
use crate::error::Result;

pub(super) fn is_read_by(plan: &LogicalPlan) -> Result<bool> {
    let found = plan.apply_with_subqueries(|node| match node {
        LogicalPlan::TableScan(scan) if scan.table_name.schema() == Some("information_schema") => {
            Ok(TreeNodeRecursion::Stop)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(found == TreeNodeRecursion::Stop)
}

/// Runs the query at once, as only then is it known what it had to leave out.
pub(super) async fn run(cx: &StatementContext<'_>, query: DataFrame) -> Result<DataFrame> {
    let omissions: Vec<_> = cx.session.catalogs.all().iter().map(|catalog| catalog.allow_omissions()).collect();
    let schema = query.schema().inner().clone();
    let batches = query.collect().await?;
    for notice in omissions.iter().flat_map(|omissions| omissions.take()) {
        cx.notice(notice);
    }
    cx.frame(concat_batches(&batches.first().map_or(schema, |batch| batch.schema()), &batches)?)
}
