//! Plain files as tables, with their object stores set up as `datafusion-cli` does it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::DynamicFileCatalog;
use datafusion::datasource::dynamic_file::DynamicListTableFactory;
use datafusion::error::Result;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion_cli::catalog::DynamicObjectStoreCatalog;
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use object_store::ObjectStore;
use url::Url;

/// Makes `SELECT * FROM 'x.parquet'` work. `enable_url_table` would build the session a second time.
pub(super) fn enable_file_tables(context: &SessionContext) {
    let factory = DynamicListTableFactory::default();
    factory.session_store().with_state(context.state_weak_ref());
    let catalogs = context.state_ref().read().catalog_list().clone();
    let files = Arc::new(DynamicFileCatalog::new(catalogs, Arc::new(factory)));
    context.register_catalog_list(Arc::new(DynamicObjectStoreCatalog::new(files, context.state_weak_ref())));
}

/// Registers the store that a `CREATE EXTERNAL TABLE` or `COPY` names, with the statement's options.
pub(super) async fn register_for(context: &SessionContext, sql: &str) -> Result<()> {
    let names_store =
        |statement: &Statement| matches!(statement, Statement::CreateExternalTable(_) | Statement::CopyTo(_));
    if !sql.contains("://") || !DFParser::parse_sql(sql).is_ok_and(|parsed| parsed.iter().any(names_store)) {
        return Ok(());
    }
    let silent = PrintOptions {
        format: PrintFormat::Csv,
        quiet: true,
        maxrows: MaxRows::Unlimited,
        color: false,
        instrumented_registry: Arc::default(),
    };
    exec_from_commands(&PlanOnly(context.clone()), vec![sql.into()], &silent).await
}

/// `datafusion-cli` sets up a store only on its way to running a statement. This stops it there.
struct PlanOnly(SessionContext);

#[async_trait]
impl CliSessionContext for PlanOnly {
    fn task_ctx(&self) -> Arc<TaskContext> {
        self.0.task_ctx()
    }

    fn session_state(&self) -> SessionState {
        self.0.state()
    }

    fn register_object_store(&self, url: &Url, store: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_object_store(url, store)
    }

    fn register_table_options_extension_from_scheme(&self, scheme: &str) {
        self.0.register_table_options_extension_from_scheme(scheme);
    }

    async fn execute_logical_plan(&self, _: LogicalPlan) -> Result<DataFrame> {
        self.0.read_batches([])
    }
}
