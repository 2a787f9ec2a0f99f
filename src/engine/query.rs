//! DataFusion's own statements.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::compute::concat_batches;
use datafusion::common::TableReference;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;
use datafusion::sql::parser::{DFParser, Statement as DataFusionStatement};
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, Query, Statement as SqlStatement, visit_relations_mut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;

use super::run::Run;
use super::views::refresh;
use crate::error::{Error, Result};
use crate::model::Name;
use crate::write::match_nested_fields;

impl Run<'_> {
    /// A write runs at once, so that showing its result twice cannot repeat it.
    pub async fn query(&self, statement: DataFusionStatement) -> Result<DataFrame> {
        let started = Instant::now();
        let plan = self.plan_query(statement).await?;
        self.session.options.verify_plan(&plan)?;
        let (mut state, plan) = self.session.context.execute_logical_plan(plan).await?.into_parts();
        // `EXECUTE` has only now shown what it runs.
        self.session.options.verify_plan(&plan)?;
        let plan = refresh(plan, started).await?;
        // For `evolve_table`, which no plan shows as a write.
        state.config_mut().set_extension(Arc::new(self.session.options));
        if !writes(&plan) {
            return Ok(DataFrame::new(state, plan));
        }
        if self.is_dry() {
            self.notice("Dry run: no rows were written.");
            return self.no_rows();
        }
        state.config_mut().set_extension(self.gate.clone());
        let schema = plan.schema().inner().clone();
        let batches = DataFrame::new(state, plan).collect().await?;
        let schema = batches.first().map_or(schema, |batch| batch.schema());
        self.frame(concat_batches(&schema, &batches).map_err(DataFusionError::from)?)
    }

    pub async fn plan_query(&self, mut statement: DataFusionStatement) -> Result<LogicalPlan> {
        let started = Instant::now();
        self.flatten_namespaces(&mut statement);
        let tables = self.state.resolve_table_references(&statement)?;
        match self.state.statement_to_plan(statement).await {
            Ok(plan) => match_nested_fields(refresh(plan, started).await?),
            Err(error) => Err(self.explain_absence(&tables, error).await),
        }
    }

    /// DataFusion takes three parts at most, so `a.b.t` in a nested namespace becomes `catalog."a.b".t`.
    fn flatten_namespaces(&self, statement: &mut DataFusionStatement) {
        let normalizer = IdentNormalizer::new(self.state.config_options().sql_parser.enable_ident_normalization);
        let flatten = |name: &mut ObjectName| {
            let parts = name.0.iter().filter_map(|part| part.as_ident());
            let parts = parts.map(|part| Name::exact(normalizer.normalize(part.clone()))).collect_vec();
            if let Some(place) = self.find(&parts).filter(|place| parts.len() > 2 && place.name.namespace.len() > 1) {
                let parts = [place.catalog.name.clone(), place.name.namespace.join("."), place.name.name];
                *name = parts.map(|part| Ident::with_quote('"', part)).to_vec().into();
            }
            ControlFlow::<()>::Continue(())
        };
        match statement {
            DataFusionStatement::Statement(statement) => drop(visit_relations_mut(statement, flatten)),
            DataFusionStatement::Explain(explain) => self.flatten_namespaces(&mut explain.statement),
            _ => {}
        }
    }

    /// Our error for a table that DataFusion did not find, since that one suggests a name.
    async fn explain_absence(&self, tables: &[TableReference], error: DataFusionError) -> Error {
        let (message, defaults) = (error.to_string(), &self.state.config_options().catalog);
        let mut tables =
            tables.iter().map(|table| table.clone().resolve(&defaults.default_catalog, &defaults.default_schema));
        let absent = tables.find(|table| message.contains(&format!("table '{table}' not found")));
        let name = absent.map(|table| [table.catalog, table.schema, table.table].map(|part| Name::exact(&*part)));
        match name.filter(|[_, _, table]| !table.as_str().contains(['/', '.'])).and_then(|name| self.find(&name)) {
            Some(place) => place.absence().await,
            None => error.into(),
        }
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

pub(super) fn insert_into(table: &[Name], query: &Query) -> Result<DataFusionStatement> {
    let mut statement = DFParser::parse_sql(&format!("INSERT INTO {} SELECT 1", quoted(table)))?.remove(0);
    if let Some(DataFusionStatement::Statement(statement)) = &mut statement
        && let SqlStatement::Insert(insert) = &mut **statement
    {
        insert.source = Some(Box::new(query.clone()));
    }
    Ok(statement.expect("the text is one statement"))
}

fn quoted(table: &[Name]) -> String {
    table.iter().map(|name| format!("\"{}\"", name.as_str().replace('"', "\"\""))).join(".")
}
