//! DataFusion's own statements.

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::compute::concat_batches;
use datafusion::common::TableReference;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, Statement, WriteOp};
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{Query, Statement as SqlStatement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;
use url::Url;

use super::amend::amend;
use super::change::Mode;
use super::context::StatementContext;
use super::information_schema;
use super::outcome::{Outcome, OutcomeKind};
use super::prepared::{Prepared, bind};
use crate::error::{Error, Result};
use crate::evolve::model::Name;
use crate::evolve::syntax::VIEWS;
use crate::session::provider::refresh;

/// A write runs at once, so that showing its result twice cannot repeat it.
pub(super) async fn run(cx: &StatementContext<'_>, statement: DataFusionStatement) -> Result<Outcome> {
    if let DataFusionStatement::Statement(inner) = &statement {
        match **inner {
            SqlStatement::CreateView(_) => {
                cx.notice("The view lives in this session alone. It is not stored in the catalog.")
            }
            SqlStatement::CreateDatabase { .. } => cx.notice(
                "That is a catalog which lives in this session alone. CREATE SCHEMA makes what Spark calls a database.",
            ),
            _ => {}
        }
    }
    let started = Instant::now();
    let (mut state, plan) = start(cx, statement).await?.into_parts();
    // `EXECUTE` has only now shown what it runs.
    cx.session.options.verify_plan(&plan)?;
    let plan = refresh(plan, started).await?;
    // For `evolve_table`, which no plan shows as a write.
    state.config_mut().set_extension(Arc::new(cx.session.options));
    if !writes(&plan) {
        let kind = if plan.schema().fields().is_empty() { OutcomeKind::Effect } else { OutcomeKind::Query };
        let frame = if information_schema::is_read_by(&plan)? {
            information_schema::run(cx, DataFrame::new(state, plan)).await?
        } else {
            DataFrame::new(state, plan)
        };
        return Ok(cx.outcome(kind, frame));
    }
    let is_insert = matches!(&plan, LogicalPlan::Dml(write) if matches!(write.op, WriteOp::Insert(_)));
    let kind = if is_insert { OutcomeKind::Insert } else { OutcomeKind::Effect };
    state.config_mut().set_extension(cx.cancellation.clone());
    let schema = plan.schema().inner().clone();
    let batches = DataFrame::new(state, plan).collect().await?;
    if cx.mode() == Mode::DryRun {
        cx.notice("Dry run: no rows were written.");
        return Ok(cx.outcome(kind, cx.no_rows()?));
    }
    let schema = batches.first().map_or(schema, |batch| batch.schema());
    Ok(cx.outcome(kind, cx.frame(concat_batches(&schema, &batches)?)?))
}

/// Plans the statement, and runs it if it only changes the session.
async fn start(cx: &StatementContext<'_>, statement: DataFusionStatement) -> Result<DataFrame> {
    let is_prepare =
        matches!(&statement, DataFusionStatement::Statement(s) if matches!(**s, SqlStatement::Prepare { .. }));
    let text = is_prepare.then(|| statement.clone());
    let prepared = &cx.session.prepared;
    let plan = plan_query(cx, statement).await?;
    cx.session.options.verify_plan(&plan)?;
    refuse_catalog_view(cx, &plan).await?;
    let command = if let LogicalPlan::Statement(command) = &plan { Some(command.clone()) } else { None };
    if let Some(Statement::Execute(call)) = &command
        && let Some(found) = prepared.get(&call.name)
    {
        let has_types = found.has_types();
        let Prepared { statement, defaults } = found;
        let mut then = cx.session.begin();
        then.state.config_mut().options_mut().catalog = defaults;
        if let LogicalPlan::Statement(Statement::Prepare(fresh)) = plan_query(&then, statement).await? {
            return Ok(DataFrame::new(cx.state.clone(), bind(fresh, has_types, &call.parameters)?));
        }
    }
    let frame = cx.session.context.execute_logical_plan(plan).await?;
    match (command, text) {
        (Some(Statement::Prepare(new)), Some(statement)) => {
            prepared.insert(new.name, Prepared { statement, defaults: cx.state.config_options().catalog.clone() })
        }
        (Some(Statement::Deallocate(old)), _) => prepared.remove(&old.name),
        _ => {}
    }
    Ok(frame)
}

/// DataFusion would replace or drop a view of the session, and leave the catalog's as it is.
async fn refuse_catalog_view(cx: &StatementContext<'_>, plan: &LogicalPlan) -> Result<()> {
    let name = match plan {
        LogicalPlan::Ddl(DdlStatement::CreateView(view)) => &view.name,
        LogicalPlan::Ddl(DdlStatement::DropView(view)) => &view.name,
        _ => return Ok(()),
    };
    match cx.resolver().find(&name.to_vec().into_iter().map(Name::exact).collect_vec()) {
        Some(view) if view.check_is_no_view().await.is_err() => {
            Err(Error::Unsupported(format!("{} is a view of the catalog. {VIEWS}", view.title)))
        }
        _ => Ok(()),
    }
}

pub(super) async fn plan_select(cx: &StatementContext<'_>, query: &Query) -> Result<LogicalPlan> {
    plan_query(cx, DataFusionStatement::Statement(Box::new(SqlStatement::Query(Box::new(query.clone()))))).await
}

async fn plan_query(cx: &StatementContext<'_>, mut statement: DataFusionStatement) -> Result<LogicalPlan> {
    let started = Instant::now();
    amend(cx, &mut statement);
    let tables = cx.state.resolve_table_references(&statement)?;
    match cx.state.statement_to_plan(statement).await {
        Ok(plan) => refresh(plan, started).await,
        Err(error) => Err(explain_absence(cx, &tables, error).await),
    }
}

/// Our error for a table that DataFusion did not find, since that one suggests a name.
async fn explain_absence(cx: &StatementContext<'_>, tables: &[TableReference], error: DataFusionError) -> Error {
    let message = error.to_string();
    let defaults = &cx.state.config_options().catalog;
    let mut tables =
        tables.iter().map(|table| table.clone().resolve(&defaults.default_catalog, &defaults.default_schema));
    let absent = tables.find(|table| message.contains(&format!("table '{table}' not found")));
    // DataFusion passes over the reason why a file's store cannot be set up.
    let url = absent.as_ref().and_then(|table| Url::parse(&table.table).ok()).filter(Url::has_host);
    if let Some(Err(reason)) = url.map(|url| cx.state.runtime_env().object_store_registry.get_store(&url)) {
        return reason.into();
    }
    let name = absent.map(|table| [table.catalog, table.schema, table.table].map(|part| Name::exact(&*part)));
    match name.filter(|[_, _, table]| !table.as_str().contains(['/', '.'])).and_then(|name| cx.resolver().find(&name)) {
        Some(resolved) => resolved.absence().await,
        None => error.into(),
    }
}

fn writes(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Dml(_) | LogicalPlan::Copy(_) => true,
        LogicalPlan::Explain(_) => false,
        other => other.inputs().into_iter().any(writes),
    }
}

pub(super) fn select_all(table: &[Name]) -> Result<Box<Query>> {
    let sql = format!("SELECT * FROM {}", quoted(table));
    let query = Parser::new(&GenericDialect).try_with_sql(&sql).and_then(|mut parser| parser.parse_query());
    Ok(query.map_err(DataFusionError::from)?)
}

fn quoted(table: &[Name]) -> String {
    table.iter().map(|name| format!("\"{}\"", name.as_str().replace('"', "\"\""))).join(".")
}
