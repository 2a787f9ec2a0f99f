//! DataFusion evaluates each term of a filter for rows that another has left out, so `s <> 'x' AND CAST(s AS INT) > 0`
//! fails on an `'x'`. When a filter fails, we evaluate it again, term by term.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr, split_conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};

/// The last of the physical rules, as the others must see a filter's terms.
#[derive(Debug)]
pub(crate) struct GuardFilters;

impl PhysicalOptimizerRule for GuardFilters {
    fn name(&self) -> &str {
        "guard_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let can_fail = |part: &Arc<dyn PhysicalExpr>| Ok(part.is::<ScalarFunctionExpr>() || part.is::<CastExpr>());
        let guard = |node: Arc<dyn ExecutionPlan>| match node.downcast_ref::<FilterExec>() {
            Some(filter) if filter.predicate().exists(can_fail)? => {
                let guarded = Arc::new(Guarded(filter.predicate().clone()));
                Ok(Transformed::yes(Arc::new(FilterExecBuilder::from(filter).with_predicate(guarded).build()?) as _))
            }
            _ => Ok(Transformed::no(node)),
        };
        plan.transform_up(guard).data()
    }
}

#[derive(Debug, Eq)]
struct Guarded(Arc<dyn PhysicalExpr>);

/// Those of the `open` rows for which the condition is true.
#[recursive::recursive]
fn passing(condition: &Arc<dyn PhysicalExpr>, rows: &RecordBatch, mut open: BooleanBuffer) -> Result<BooleanBuffer> {
    match condition.downcast_ref::<BinaryExpr>() {
        Some(either) if *either.op() == Operator::Or => {
            let left = passing(either.left(), rows, open.clone())?;
            Ok(&left | &passing(either.right(), rows, &open & &!&left)?)
        }
        Some(both) if *both.op() == Operator::And => {
            // The optimizer may have put the terms in any order, so one that fails gets another try after the others.
            let mut failed = vec![];
            for term in split_conjunction(condition) {
                match passing(term, rows, open.clone()) {
                    Ok(left) => open = left,
                    Err(_) => failed.push(term),
                }
            }
            failed.into_iter().try_fold(open, |open, term| passing(term, rows, open))
        }
        _ if open.count_set_bits() == 0 => Ok(open),
        _ => {
            let truths = condition.evaluate_selection(rows, &BooleanArray::new(open.clone(), None))?;
            let truths = truths.into_array(open.len())?;
            let is_true = &open & truths.as_boolean().values();
            Ok(truths.nulls().map_or_else(|| is_true.clone(), |nulls| &is_true & nulls.inner()))
        }
    }
}

impl PhysicalExpr for Guarded {
    fn return_field(&self, schema: &Schema) -> Result<FieldRef> {
        self.0.return_field(schema)
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<ColumnarValue> {
        self.0.evaluate(rows).or_else(|_| {
            let passing = passing(&self.0, rows, BooleanBuffer::new_set(rows.num_rows()))?;
            Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(passing, None))))
        })
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.0]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn PhysicalExpr>>) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self(children.swap_remove(0))))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_sql(f)
    }
}

impl fmt::Display for Guarded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PartialEq for Guarded {
    fn eq(&self, other: &Self) -> bool {
        *self.0 == *other.0
    }
}

impl std::hash::Hash for Guarded {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

#[test]
fn datafusion_still_has_the_fault() {
    let query =
        "CREATE TABLE t AS VALUES ('7'), ('x'); SELECT * FROM t WHERE column1 <> 'x' AND CAST(column1 AS INT) > 0";
    assert!(super::by_datafusion(query).contains("Cannot cast string 'x'"));
}
