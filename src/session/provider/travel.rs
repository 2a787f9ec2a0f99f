//! Plans `FROM t VERSION AS OF ..` and `TIMESTAMP AS OF ..`, which DataFusion would pass over.

use std::sync::Arc;

use chrono::Utc;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, Result as DataFusionResult, ScalarValue};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{Expr as SqlExpr, TableFactor, TableVersion};

use super::stored::StoredSource;
use crate::error::{Error, Result, invalid};
use crate::table::metadata::AsOf;

#[derive(Debug)]
pub(crate) struct TimeTravel;

impl RelationPlanner for TimeTravel {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> DataFusionResult<RelationPlanning> {
        let TableFactor::Table { name, alias, version: Some(version), .. } = relation else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        let name = context.object_name_to_table_reference(name)?;
        let Some(source) = StoredSource::of(&context.context_provider().get_table_source(name.clone())?) else {
            return Err(Error::Invalid(format!(
                "{name} is not an Iceberg table, so it has no versions. Leave out AS OF."
            ))
            .into());
        };
        let table = source.on(source.table().at(as_of(version, context)?)?)?;
        let plan = LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.build()?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, alias).into()))
    }
}

fn as_of(version: TableVersion, context: &mut dyn RelationPlannerContext) -> Result<AsOf> {
    match version {
        TableVersion::VersionAsOf(version) => match constant(version, context)? {
            Some(value) if value.data_type().is_integer() || value.data_type().is_string() => {
                Ok(AsOf::Version(value.to_string()))
            }
            _ => invalid!("VERSION AS OF takes a snapshot's ID, or the name of a branch or tag in single quotes."),
        },
        TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time) => {
            let zone = context.context_provider().options().execution.time_zone.as_deref().unwrap_or("UTC").into();
            // As in Spark, a number counts seconds.
            let time = match constant(time, context)? {
                Some(ScalarValue::Int64(seconds)) => Some(ScalarValue::TimestampSecond(seconds, Some("UTC".into()))),
                time => time.filter(|time| !time.data_type().is_numeric()),
            };
            match time.map(|time| time.cast_to(&DataType::Timestamp(TimeUnit::Millisecond, Some(zone)))).transpose()? {
                Some(ScalarValue::TimestampMillisecond(Some(time), _)) => Ok(AsOf::Timestamp(time)),
                _ => {
                    invalid!("TIMESTAMP AS OF takes a time, such as '2025-01-31 08:00:00' or now() - INTERVAL '1 day'.")
                }
            }
        }
        _ => invalid!("Of the forms of time travel, only VERSION AS OF and TIMESTAMP AS OF are supported."),
    }
}

/// The expression's value, if it has one that is not NULL.
fn constant(expr: SqlExpr, context: &mut dyn RelationPlannerContext) -> Result<Option<ScalarValue>> {
    let options = Arc::new(context.context_provider().options().clone());
    let columns = DFSchema::empty();
    let now = SimplifyContext::builder().with_config_options(options).with_query_execution_start_time(Some(Utc::now()));
    let simplifier = ExprSimplifier::new(now.build());
    let Ok(expr) = context.sql_to_expr(expr, &columns) else { return Ok(None) };
    Ok(match simplifier.simplify(simplifier.coerce(expr, &columns)?)? {
        Expr::Literal(value, _) if !value.is_null() => Some(value),
        _ => None,
    })
}
