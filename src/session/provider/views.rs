//! Keeps views and prepared statements from going stale. DataFusion binds them to the tables that it first saw.

use std::sync::Arc;
use std::time::Instant;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, TableScan};

use super::stored::StoredSource;
use crate::error::Result;

type Provider = Arc<dyn TableProvider>;

/// The plan, with each Iceberg table that was loaded before `since` as it is now. Columns are bound by name again.
pub(crate) async fn refresh(plan: LogicalPlan, since: Instant) -> Result<LogicalPlan> {
    let mut stale = vec![];
    plan.apply_with_subqueries(|node| {
        stale.extend(scanned(node).filter(|source| source.table().loaded < since));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if stale.is_empty() {
        return Ok(plan);
    }
    let mut reloaded: Vec<(StoredSource, Provider)> = vec![];
    for old in stale {
        if !reloaded.iter().any(|(known, _)| known.is(&old)) {
            let new = old.on(old.table().reload().await?)?;
            reloaded.push((old, new));
        }
    }
    let rebound = plan.transform_up_with_subqueries(|node| {
        let new = scanned(&node).and_then(|source| reloaded.iter().find(|(old, _)| old.is(&source)));
        Ok(Transformed::yes(match (node, new) {
            (LogicalPlan::TableScan(scan), Some((_, new))) => LogicalPlan::TableScan(rebind(scan, new)?),
            (node, _) => node.recompute_schema()?,
        }))
    })?;
    Ok(rebound.data)
}

/// Has the plan's Iceberg tables load themselves again whenever it runs, in case nobody calls [`refresh`].
pub(crate) fn keep(plan: &LogicalPlan) -> datafusion::common::Result<()> {
    let visited = plan.apply_with_subqueries(|node| {
        let written = if let LogicalPlan::Dml(write) = node { StoredSource::of(&write.target) } else { None };
        for source in written.into_iter().chain(scanned(node)) {
            source.table().keep();
        }
        Ok(TreeNodeRecursion::Continue)
    });
    visited.map(drop)
}

fn scanned(node: &LogicalPlan) -> Option<StoredSource> {
    let LogicalPlan::TableScan(scan) = node else { return None };
    StoredSource::of(&scan.source)
}

fn rebind(scan: TableScan, table: &Provider) -> datafusion::common::Result<TableScan> {
    let old = scan.source.schema();
    let new = table.schema();
    let by_name =
        |columns: Vec<usize>| columns.into_iter().map(|index| new.index_of(old.field(index).name())).collect();
    let projection: Option<Result<Vec<usize>, _>> = scan.projection.map(by_name);
    TableScan::try_new(
        scan.table_name,
        provider_as_source(table.clone()),
        projection.transpose()?,
        scan.filters,
        scan.fetch,
    )
}
