//! The gate of a dry run: every write of rows, to any table or file, becomes an empty result.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, EmptyRelation, LogicalPlan, WriteOp};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::session::provider::IcebergTable;

pub(super) const NAME: &str = "skip_writes";

/// The last of the optimizer's rules, so that a write is checked as far as it can be without running it.
#[derive(Debug)]
pub(super) struct SkipWrites;

impl OptimizerRule for SkipWrites {
    fn name(&self) -> &str {
        NAME
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        plan.transform_down(|node| {
            if !writes_rows(&node) {
                return Ok(Transformed::no(node));
            }
            let nothing = EmptyRelation { produce_one_row: false, schema: node.schema().clone() };
            Ok(Transformed::yes(LogicalPlan::EmptyRelation(nothing)))
        })
    }
}

fn writes_rows(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Copy(_) => true,
        LogicalPlan::Dml(write) => !is_refused(write),
        _ => false,
    }
}

/// Whether it changes or removes an Iceberg table's rows, which must fail as it does in a real run.
fn is_refused(write: &DmlStatement) -> bool {
    write.op != WriteOp::Insert(InsertOp::Append)
        && source_as_provider(&write.target).is_ok_and(|table| table.is::<IcebergTable>())
}
