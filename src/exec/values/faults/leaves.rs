//! DataFusion's rule that moves `s.x` towards the scan can give a node other columns than those above it expect.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// That rule, with the columns of each node put back as they were.
#[derive(Debug)]
struct SameColumns(Rule);

/// Any other rule comes back as it is.
pub(crate) fn guarded(rule: Rule) -> Rule {
    if rule.name() == "push_down_leaf_projections" { Arc::new(SameColumns(rule)) } else { rule }
}

impl OptimizerRule for SameColumns {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, node: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let before = node.schema().clone();
        let new = self.0.rewrite(node, config)?;
        if !new.transformed || new.data.schema().columns() == before.columns() {
            return Ok(new);
        }
        let columns = before.columns().into_iter().map(Expr::Column).collect();
        new.map_data(|node| Projection::try_new(columns, node.into()).map(LogicalPlan::Projection))
    }
}

#[test]
fn datafusion_still_has_the_fault() {
    let query =
        "CREATE TABLE t AS SELECT 1 AS x, {a: 1, b: 2} AS s; SELECT s, s.a FROM t l WHERE x + 1 > 1 AND x + 1 < 9";
    assert!(super::by_datafusion(query).starts_with("error"));
}
