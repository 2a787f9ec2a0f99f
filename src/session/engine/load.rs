//! `INSERT .. BY NAME` and `COPY .. FROM`. Each becomes an `INSERT` with a column list.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::sql::parser::{DFParser, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{Query, Statement as SqlStatement};
use itertools::Itertools;

use super::context::StatementContext;
use super::outcome::Outcome;
use super::query::{self, columns_of};
use crate::error::{Result, invalid, suggestion};
use crate::evolve::model::{Column, Name};
use crate::session::load::{FileRows, inputs};

pub(super) async fn insert_by_name(cx: &StatementContext<'_>, table: &[Name], rows: Box<Query>) -> Result<Outcome> {
    let resolved = cx.resolver().table(table)?;
    let schema = resolved.require().await?.metadata.definition().schema.clone();
    let mut columns = vec![];
    for field in columns_of(cx, &rows).await?.fields() {
        let name = Name::any_case(field.name());
        let Some(column) = name.pick(&schema.columns, |column| &column.name) else {
            let nearest = suggestion(field.name(), schema.columns.iter().map(|column| column.name.as_str()));
            invalid!(
                "{} has no column {}, so its values would be lost. Name it with AS, leave it out, or add it with \
                 EVOLVE TO SCHEMA OF (query) ADD ONLY.{nearest}",
                resolved.title,
                Name::exact(field.name())
            );
        };
        columns.push(column);
    }
    if let Some(name) = columns.iter().map(|column| &column.name).duplicates().next() {
        invalid!("The query gives the column {} twice. Keep one.", Name::exact(name));
    }
    let mut statement = insert(table, columns, "SELECT 1")?;
    if let DataFusionStatement::Statement(statement) = &mut statement
        && let SqlStatement::Insert(insert) = &mut **statement
    {
        insert.source = Some(rows);
    }
    query::run(cx, statement).await
}

pub(super) async fn copy_from(cx: &StatementContext<'_>, table: &[Name], location: &str) -> Result<Outcome> {
    let resolved = cx.resolver().table(table)?;
    let schema = resolved.require().await?.metadata.definition().schema.clone();
    let inputs = inputs(&resolved.catalog.files, location).await?;
    let rows = FileRows::new(inputs, Some(schema.clone()), &cx.state.config_options().execution.parquet).await?;
    // The function exists for this statement alone.
    let mut inner = cx.session.begin();
    inner.cancellation = cx.cancellation.clone();
    inner.state.register_udtf("copied_rows", Arc::new(CopiedRows(Arc::new(rows))));
    query::run(&inner, insert(table, &schema.columns, "SELECT * FROM copied_rows()")?).await
}

fn insert<'a>(
    table: &[Name],
    columns: impl IntoIterator<Item = &'a Column>,
    rows: &str,
) -> Result<DataFusionStatement> {
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let table = table.iter().map(|name| quoted(name.as_str())).join(".");
    let columns = columns.into_iter().map(|column| quoted(&column.name)).join(", ");
    match DFParser::parse_sql(&format!("INSERT INTO {table} ({columns}) {rows}"))?.pop_front() {
        Some(statement) => Ok(statement),
        None => invalid!("There is nothing to insert."),
    }
}

#[derive(Debug)]
struct CopiedRows(Arc<dyn TableProvider>);

impl TableFunctionImpl for CopiedRows {
    fn call_with_args(&self, _: TableFunctionArgs) -> DataFusionResult<Arc<dyn TableProvider>> {
        Ok(self.0.clone())
    }
}
