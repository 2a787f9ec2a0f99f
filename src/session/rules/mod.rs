//! Our rules for DataFusion's planner: all of them for a session's statements, and fewer for those that its host plans.

mod dry_run;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::planner::RelationPlanner;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, TableSource, WriteOp};
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::evolve::model::{Column, Schema};
use crate::exec::values::faults::filter_order::GuardFilters;
use crate::exec::values::faults::values_lists::OwnTypes;
use crate::exec::values::faults::{in_lists, leaves};
use crate::exec::values::{Purpose, Rules, planning_state};
use crate::session::provider::{IcebergTable, TimeTravel, keep};

/// The rule for what the host's own `sql()` plans. It runs before DataFusion coerces types. `PREPARE` has only the
/// optimizer, so it is one of that too.
#[derive(Debug)]
struct HostValues;

const NAME: &str = "exact_values";

/// Adds the rules to a builder of `state`, in place of those that an earlier session added.
pub(crate) fn install(builder: SessionStateBuilder, state: &SessionState, is_dry: bool) -> SessionStateBuilder {
    let rule = Arc::new(HostValues);
    let analyzers = state.analyzer().rules.iter().filter(|other| other.name() != NAME).cloned();
    let optimizers = state.optimizers().iter().filter(|other| ![NAME, dry_run::NAME].contains(&other.name()));
    let gate = is_dry.then(|| Arc::new(dry_run::SkipWrites) as _);
    let optimizers = optimizers.cloned().map(leaves::guarded).chain(gate);
    let ours: [Arc<dyn RelationPlanner>; 2] = [Arc::new(TimeTravel), Arc::new(OwnTypes { is_checked: true })];
    let mut builder = builder
        .with_optimizer_rules([rule.clone() as _].into_iter().chain(optimizers).collect())
        .with_relation_planners(state.relation_planners().iter().cloned().chain(ours).collect());
    // Not `with_analyzer_rules`, which forgets the host's function rewrites.
    builder.analyzer().get_or_insert_default().rules = [rule as _].into_iter().chain(analyzers).collect();
    builder
}

/// The state that plans and runs one of the session's own statements.
pub(crate) fn own_state(host: &SessionState, stores_values: bool) -> SessionState {
    planning_state(host, stores_values, |mut builder| {
        builder.analyzer().get_or_insert_default().rules.retain(|rule| rule.name() != NAME);
        builder.with_physical_optimizer_rule(Arc::new(GuardFilters) as Arc<dyn PhysicalOptimizerRule + Send + Sync>)
    })
}

/// Takes a statement that [`own_state`] has planned through the rules.
pub(crate) fn resolve(plan: LogicalPlan, state: &SessionState, purpose: Purpose) -> Result<LogicalPlan> {
    with_rules(plan, state.config_options().clone(), |rules, plan| rules.statement(plan, purpose, &written_schema))
}

/// The same for the query of `CREATE TABLE .. AS`.
pub(crate) fn resolve_created(query: LogicalPlan, state: &SessionState, columns: &[Column]) -> Result<LogicalPlan> {
    with_rules(query, state.config_options().clone(), |rules, query| rules.created(query, columns))
}

fn with_rules<T>(
    plan: LogicalPlan,
    options: Arc<ConfigOptions>,
    apply: impl FnOnce(Rules, LogicalPlan) -> Result<T>,
) -> Result<T> {
    let mut read = vec![];
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            read.extend(schema_of(&scan.source));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut properties = ExecutionProps::new();
    properties.config_options = Some(options);
    apply(Rules::new(&properties).reading(read.iter().flat_map(|schema| &schema.columns)), plan)
}

fn schema_of(source: &Arc<dyn TableSource>) -> Option<Arc<Schema>> {
    let provider = source_as_provider(source).ok()?;
    Some(provider.downcast_ref::<IcebergTable>()?.table.metadata.definition().schema.clone())
}

/// The table's schema, if this is an `INSERT` into an Iceberg table.
fn written_schema(write: &DmlStatement) -> Option<Arc<Schema>> {
    schema_of(&write.target).filter(|_| matches!(write.op, WriteOp::Insert(_)))
}

fn for_host(plan: LogicalPlan, options: Arc<ConfigOptions>) -> Result<Transformed<LogicalPlan>> {
    with_rules(plan, options, |rules, plan| {
        plan.transform_down_with_subqueries(|node| match node {
            LogicalPlan::Dml(mut write) if let Some(schema) = written_schema(&write) => {
                write.input = rules.inserted_by_host(Arc::unwrap_or_clone(write.input), &schema.columns)?.into();
                Ok(Transformed::new(LogicalPlan::Dml(write), true, TreeNodeRecursion::Jump))
            }
            node => rules.host_query(node),
        })
    })
}

impl AnalyzerRule for HostValues {
    fn name(&self) -> &str {
        NAME
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(for_host(plan, options.clone().into())?.data)
    }
}

impl OptimizerRule for HostValues {
    fn name(&self) -> &str {
        NAME
    }

    fn rewrite(&self, mut plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        // Only a statement that is being prepared has no time yet.
        if config.query_execution_start_time().is_none() {
            keep(&plan)?;
            plan = for_host(plan, config.options())?.data;
        }
        plan.transform_down_with_subqueries(in_lists::keep_apart)
    }
}
