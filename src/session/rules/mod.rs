//! Rules for DataFusion's planner, where it would store or find a wrong value. Every route to a plan passes them.

mod dry_run;
mod insert;
mod leaves;
mod values_list;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::RelationPlanner;
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};

use crate::exec::values::{checked_plan, expressions, mended};
use crate::session::provider::{TimeTravel, keep};

/// Runs before DataFusion coerces types, and again after it and in each pass of its optimizer. `PREPARE` has only
/// the optimizer, and a view has been coerced already.
#[derive(Debug)]
struct ExactValues;

const NAME: &str = "exact_values";

/// Adds the rules to a builder of `state`, in place of those that an earlier session added.
pub(crate) fn install(builder: SessionStateBuilder, state: &SessionState, is_dry: bool) -> SessionStateBuilder {
    let rule = Arc::new(ExactValues);
    let analyzers = state.analyzer().rules.iter().filter(|other| other.name() != NAME).cloned();
    let optimizers = state.optimizers().iter().filter(|other| ![NAME, dry_run::NAME].contains(&other.name()));
    let gate = is_dry.then(|| Arc::new(dry_run::SkipWrites) as _);
    let optimizers = optimizers.cloned().map(leaves::guarded).chain(gate);
    let ours: [Arc<dyn RelationPlanner>; 2] = [Arc::new(TimeTravel), Arc::new(values_list::DerivedValues)];
    let mut builder = builder
        .with_optimizer_rules([rule.clone() as _].into_iter().chain(optimizers).collect())
        .with_relation_planners(state.relation_planners().iter().cloned().chain(ours).collect());
    // Not `with_analyzer_rules`, which forgets the host's function rewrites.
    builder.analyzer().get_or_insert_default().rules = [rule as _].into_iter().chain(analyzers).collect();
    builder
}

impl ExactValues {
    fn apply(&self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        plan.transform_down_with_subqueries(|node| match node {
            LogicalPlan::Dml(write) => Ok(insert::fit_rows(write)?.update_data(LogicalPlan::Dml)),
            node => expressions::mend_node(node, mended),
        })
    }
}

impl AnalyzerRule for ExactValues {
    fn name(&self) -> &str {
        NAME
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(self.apply(plan)?.data)
    }
}

impl OptimizerRule for ExactValues {
    fn name(&self) -> &str {
        NAME
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        // Only a statement that is being prepared has no time yet.
        let is_being_prepared = config.query_execution_start_time().is_none();
        if is_being_prepared {
            keep(&plan)?;
        }
        // Not in the analyzer, where the operands' types are not final.
        self.apply(plan)?.transform_data(|plan| {
            plan.transform_down(|node| match &node {
                LogicalPlan::Dml(write) if let Some(table) = insert::target(write) => node.map_children(|rows| {
                    if is_being_prepared {
                        return checked_plan(rows);
                    }
                    insert::name_columns(rows, &table)?.transform_data(checked_plan)
                }),
                _ => Ok(Transformed::no(node)),
            })
        })
    }
}
