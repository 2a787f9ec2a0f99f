//! Plain files as tables, with the `OPTIONS` and the profiling that `datafusion-cli` has for their stores.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::catalog::DynamicFileCatalog;
use datafusion::datasource::dynamic_file::DynamicListTableFactory;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use itertools::Itertools;
use object_store::ObjectStore;
use url::Url;

use crate::error::invalid;
use crate::evolve::syntax::{Command, ParseOptions};
use crate::session::engine::StoreDecorator;
use crate::{Session, Statement};

/// Makes `SELECT * FROM 'x.parquet'` work. `enable_url_table` would build the session a second time.
pub(super) fn enable_file_tables(context: &SessionContext) {
    let factory = DynamicListTableFactory::default();
    factory.session_store().with_state(context.state_weak_ref());
    let catalogs = context.state_ref().read().catalog_list().clone();
    context.register_catalog_list(Arc::new(DynamicFileCatalog::new(catalogs, Arc::new(factory))));
}

/// Has `profiler`, which wraps whatever is registered in it, wrap each of the catalogs' stores once.
pub(super) fn profiled(profiler: Arc<dyn ObjectStoreRegistry>) -> StoreDecorator {
    let known = Mutex::new(Vec::<[Arc<dyn ObjectStore>; 2]>::new());
    StoreDecorator(Box::new(move |url, store| {
        let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some([_, wrapped]) = known.iter().find(|[bare, _]| Arc::ptr_eq(bare, &store)) {
            return Ok(wrapped.clone());
        }
        profiler.register_store(url, store.clone());
        let wrapped = profiler.deregister_store(url)?;
        known.push([store, wrapped.clone()]);
        Ok(wrapped)
    }))
}

/// Registers the store that a `CREATE EXTERNAL TABLE` or `COPY` describes in its own `OPTIONS`, if it does.
pub(super) async fn register_for(session: &Session, statement: &Statement) -> crate::Result<()> {
    let parsed = statement.text().contains("://").then(|| statement.parse(&ParseOptions::default()));
    let Some(Ok(Command::Other(parsed))) = parsed else { return Ok(()) };
    let (location, mut options) = match *parsed {
        DataFusionStatement::CreateExternalTable(table) => (table.location, table.options),
        DataFusionStatement::CopyTo(copy) => (copy.target, copy.options),
        _ => return Ok(()),
    };
    for (key, _) in options.iter_mut() {
        key.make_ascii_lowercase();
    }
    options.retain(|(key, _)| key.starts_with("aws.") || key.starts_with("gcp."));
    if options.is_empty() {
        return Ok(());
    }
    let has = |part: &str| options.iter().any(|(key, _)| key.contains(part));
    if has("aws.") && !has("endpoint") && session.has_s3_endpoint() {
        invalid!("OPTIONS for a store replace the catalog's s3.endpoint too. Add 'aws.endpoint', or leave them out.");
    }
    let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
    let options = options.into_iter().map(|(key, value)| {
        format!("{} {}", quoted(&key), quoted(&value.clone().into_string().unwrap_or_else(|| value.to_string())))
    });
    let location = quoted(&location);
    let options = options.collect_vec().join(", ");
    let sql = format!("CREATE EXTERNAL TABLE x STORED AS CSV LOCATION {location} OPTIONS ({options})");
    let silent = PrintOptions {
        format: PrintFormat::Csv,
        quiet: true,
        maxrows: MaxRows::Unlimited,
        color: false,
        instrumented_registry: Arc::default(),
    };
    Ok(exec_from_commands(&PlanOnly(session.context().clone()), vec![sql], &silent).await?)
}

/// A context that runs no plan. `datafusion-cli` sets up a store only on its way to running a statement, and this stops
/// it there.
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
