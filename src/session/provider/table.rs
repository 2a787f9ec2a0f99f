//! The table provider.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, lit};
use datafusion::physical_plan::ExecutionPlan;

use super::hosted::HostedInsertExec;
use crate::error::{Error, Result};
use crate::evolve::model::{self, Definition};
use crate::exec::rewrite::scan_unwritten;
use crate::exec::scan::{self, TableReader};
use crate::exec::write::plan_insert;
use crate::table::catalog::{CatalogOps, Table};
use crate::table::format::{arrow_schema, default_value};
use crate::table::metadata::{AsOf, Snapshot};

/// A provider that scans this version of the table, and appends to whichever is current by then.
pub(crate) fn table_provider(ops: Arc<dyn CatalogOps>, table: Table) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(IcebergTable::new(ops, table, None)?))
}

#[derive(Clone, Debug)]
pub(crate) struct IcebergTable {
    pub ops: Arc<dyn CatalogOps>,
    pub table: Table,
    pub loaded: Instant,
    as_of: Option<AsOf>,
    /// The schema that the rows are read under.
    columns: Arc<model::Schema>,
    schema: SchemaRef,
    defaults: HashMap<String, Expr>,
    /// Whether it is in a view or a prepared statement, and so may be used long after it was loaded.
    is_kept: Arc<AtomicBool>,
}

impl IcebergTable {
    pub fn new(ops: Arc<dyn CatalogOps>, table: Table, as_of: Option<AsOf>) -> Result<Self> {
        let columns = match &as_of {
            Some(as_of) => table.metadata.state(as_of, &table.name)?.1,
            None => table.metadata.definition().schema.clone(),
        };
        let with_default = columns.columns.iter().filter(|column| column.write_default.is_some());
        // A default that does not parse must not stop a query. It stops an INSERT.
        let defaults = with_default
            .filter_map(|column| {
                Some((column.name.clone(), lit(default_value(column, |column| &column.write_default).ok()?)))
            })
            .collect();
        let schema = arrow_schema(&columns)?;
        let loaded = Instant::now();
        let is_kept = Arc::default();
        Ok(Self { ops, table, loaded, as_of, columns, schema, defaults, is_kept })
    }

    pub fn at(&self, as_of: AsOf) -> Result<Self> {
        Self::new(self.ops.clone(), self.table.clone(), Some(as_of))
    }

    pub async fn reload(&self) -> Result<Self> {
        let table = self.ops.load(&self.table.name).await?.ok_or_else(|| self.table.name.absent())?;
        Self::new(self.ops.clone(), table, self.as_of.clone())
    }

    pub fn keep(&self) {
        self.is_kept.store(true, Ordering::Relaxed);
    }

    /// The table to work on now.
    pub async fn current(&self) -> Result<Cow<'_, Self>> {
        Ok(if self.is_kept.load(Ordering::Relaxed) { Cow::Owned(self.reload().await?) } else { Cow::Borrowed(self) })
    }

    pub fn snapshot(&self) -> Result<Option<Snapshot>> {
        let metadata = &self.table.metadata;
        match &self.as_of {
            Some(as_of) => metadata.state(as_of, &self.table.name)?.0.map(|id| metadata.snapshot(id)).transpose(),
            None => metadata.current_snapshot(),
        }
    }

    pub fn reader(&self) -> Result<Arc<TableReader>> {
        match self.as_of {
            Some(_) => {
                let then = Definition { schema: self.columns.clone(), ..self.table.metadata.definition().clone() };
                TableReader::under(&self.table, &then)
            }
            None => TableReader::new(&self.table),
        }
    }

    /// Where the columns that a plan took from `planned` are now.
    fn positions(&self, planned: &Self, projection: Option<&Vec<usize>>) -> Result<Vec<usize>> {
        let wanted = projection.cloned().unwrap_or_else(|| (0..planned.schema.fields().len()).collect());
        if self.schema == planned.schema {
            return Ok(wanted);
        }
        let find = |at: usize| self.schema.fields().iter().position(|field| **field == *planned.schema.field(at));
        wanted.into_iter().map(find).collect::<Option<_>>().ok_or_else(|| self.changed())
    }

    fn changed(&self) -> Error {
        Error::Conflict(format!(
            "The columns of {} have changed since the view or statement was planned. Create or prepare it again.",
            self.table.name
        ))
    }

    fn refuse_replacing<T>(&self) -> DataFusionResult<T> {
        let message = format!(
            "Changing or removing rows is not supported: only INSERT INTO can write to {}. Use Spark or Trino.",
            self.table.name
        );
        Err(Error::Unsupported(message).into())
    }
}

#[async_trait]
impl TableProvider for IcebergTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    /// Filters only prune, so they cannot see other values than the projection does.
    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let now = self.current().await?;
        let positions = now.positions(self, projection)?;
        if let (Some(since), None, Some(state)) = (now.table.dry_run_since, &now.as_of, session.as_any().downcast_ref())
        {
            let columns = positions.iter().map(|position| now.columns.columns[*position].clone()).collect();
            return Ok(scan_unwritten(&now.table, since, columns, now.schema.project(&positions)?.into(), state).await?);
        }
        Ok(scan::plan(session, now.reader()?, now.snapshot()?, &now.schema, &positions, filters).await?)
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        if operation != InsertOp::Append {
            return self.refuse_replacing();
        }
        self.ops.check_writable().await?;
        let now = self.current().await?;
        if now.columns != self.columns {
            return Err(self.changed().into());
        }
        if !session.as_any().is::<SessionState>() {
            return Ok(Arc::new(HostedInsertExec::new(self.ops.clone(), &now.table, input)?));
        }
        Ok(plan_insert(self.ops.clone(), &now.table, input, session.config().target_partitions())?)
    }

    async fn delete_from(&self, _: &dyn Session, _: Vec<Expr>) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        self.refuse_replacing()
    }

    async fn update(
        &self,
        _: &dyn Session,
        _: Vec<(String, Expr)>,
        _: Vec<Expr>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        self.refuse_replacing()
    }

    async fn truncate(&self, _: &dyn Session) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        self.refuse_replacing()
    }
}
