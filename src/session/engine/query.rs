//! DataFusion's own statements.

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{TableReference, internal_datafusion_err};
use datafusion::datasource::ViewTable;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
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
use super::outcome::{Outcome, OutcomeKind};
use super::prepared::{Prepared, bind};
use super::{information_schema, inserts};
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Name};
use crate::evolve::syntax::VIEWS;
use crate::exec::values::{Purpose, unknown_function};
use crate::session::provider::refresh;
use crate::session::rules;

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
async fn start(cx: &StatementContext<'_>, mut statement: DataFusionStatement) -> Result<DataFrame> {
    let stores_values = inserts::is_insert(&mut statement);
    let is_about_prepared = matches!(
        &statement,
        DataFusionStatement::Statement(it) if matches!(**it, SqlStatement::Prepare { .. } | SqlStatement::Execute { .. })
    );
    let text = is_about_prepared.then(|| statement.clone());
    let (state, plan) = draft(cx, statement, stores_values).await?;
    cx.session.options.verify_plan(&plan)?;
    refuse_catalog_view(cx, &plan).await?;
    let (context, prepared) = (&cx.session.context, &cx.session.prepared);
    match (&plan, text) {
        (LogicalPlan::Statement(Statement::Prepare(new)), Some(statement)) => {
            let defaults = cx.state.config_options().catalog.clone();
            prepared.insert(&new.name, Prepared { statement, defaults })?;
            cx.no_rows()
        }
        (LogicalPlan::Statement(Statement::Execute(call)), Some(text))
            if let Some(found) = prepared.get(&call.name) =>
        {
            execute(cx, found, text).await
        }
        (LogicalPlan::Statement(Statement::Deallocate(old)), _) if prepared.remove(&old.name) => cx.no_rows(),
        (LogicalPlan::Ddl(DdlStatement::CreateView(view)), _) => {
            rules::resolve(plan.clone(), &state, Purpose::Rows)?;
            // DataFusion would keep it with its own casts. Those of a statement that reads it are to be ours.
            let as_written = Arc::new(ViewTable::new((*view.input).clone(), view.definition.clone()));
            let done = context.execute_logical_plan(plan.clone()).await?;
            context.deregister_table(view.name.clone())?;
            context.register_table(view.name.clone(), as_written)?;
            Ok(done)
        }
        (LogicalPlan::Ddl(_) | LogicalPlan::Statement(_), _) => {
            Ok(context.execute_logical_plan(rules::resolve(plan, &state, Purpose::Rows)?).await?)
        }
        _ => resolved(state, plan),
    }
}

/// `EXECUTE`, whose arguments are read as they would be in the prepared statement's own text.
async fn execute(cx: &StatementContext<'_>, mut prepared: Prepared, call: DataFusionStatement) -> Result<DataFrame> {
    let has_types = prepared.has_types();
    let stores_values = inserts::is_insert(&mut prepared.statement);
    let mut then = cx.session.begin();
    then.state.config_mut().options_mut().catalog = prepared.defaults;
    let (state, fresh) = draft(&then, prepared.statement, stores_values).await?;
    match (fresh, draft(cx, call, stores_values).await?.1) {
        (LogicalPlan::Statement(Statement::Prepare(fresh)), LogicalPlan::Statement(Statement::Execute(call))) => {
            resolved(state, bind(fresh, has_types, &call.parameters)?)
        }
        _ => Err(internal_datafusion_err!("PREPARE or EXECUTE was planned as something else").into()),
    }
}

fn resolved(state: SessionState, plan: LogicalPlan) -> Result<DataFrame> {
    let plan = rules::resolve(plan, &state, Purpose::Rows)?;
    Ok(DataFrame::new(state, plan))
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

/// The names and types of a query's columns, as a table would have them.
pub(super) async fn columns_of(cx: &StatementContext<'_>, query: &Query) -> Result<SchemaRef> {
    let (state, plan) = draft(cx, as_statement(query), false).await?;
    let plan = rules::resolve(plan, &state, Purpose::Schema)?;
    Ok(state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?.schema().inner().clone())
}

/// The rows that `CREATE TABLE .. AS` stores in these columns.
pub(super) async fn created_rows(cx: &StatementContext<'_>, query: &Query, columns: &[Column]) -> Result<DataFrame> {
    let (state, plan) = draft(cx, as_statement(query), true).await?;
    let plan = rules::resolve_created(plan, &state, columns)?;
    Ok(DataFrame::new(state, plan))
}

fn as_statement(query: &Query) -> DataFusionStatement {
    DataFusionStatement::Statement(Box::new(SqlStatement::Query(Box::new(query.clone()))))
}

/// DataFusion's plan of the statement, which has yet to go through the rules, and the state that runs it.
async fn draft(
    cx: &StatementContext<'_>,
    mut statement: DataFusionStatement,
    stores_values: bool,
) -> Result<(SessionState, LogicalPlan)> {
    let started = Instant::now();
    amend(cx, &mut statement, stores_values);
    let state = rules::own_state(&cx.state, stores_values);
    let tables = state.resolve_table_references(&statement)?;
    match inserts::plan(&state, statement).await {
        Ok(plan) => Ok((state, refresh(plan, started).await?)),
        Err(error) if let Some(unknown) = unknown_function(&error, &state) => Err(unknown),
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
