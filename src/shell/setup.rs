//! Builds the session that the flags ask for.

use std::env;
use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::common::format::ExplainFormat;
use datafusion::execution::memory_pool::{FairSpillPool, GreedyMemoryPool, MemoryPool, TrackConsumersPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cli::functions::{ListFilesCacheFunc, MetadataCacheFunc, ParquetMetadataFunc, StatisticsCacheFunc};
use datafusion_cli::object_storage::instrumented::InstrumentedObjectStoreRegistry;
use datafusion_cli::pool_type::PoolType;

use super::args::Args;
use super::output::Output;
use super::progress::ProgressLine;
use super::runner::Shell;
use super::stores;
use crate::error::suggestion;
use crate::table::catalog::configured_instead_of;
use crate::{Catalog, Result, Session};

pub(super) const DEFAULT_CATALOG: &str = "iceberg";
const DEFAULT_WAREHOUSE: &str = "./warehouse";

pub(super) async fn open(args: &Args) -> Result<Shell> {
    let stores = Arc::new(InstrumentedObjectStoreRegistry::new().with_profile_mode(args.object_store_profiling));
    let progress = ProgressLine::new(args.quiet);
    let reporter = progress.clone();
    let context = context(args, stores.clone())?;
    let dry_run = args.is_dry_run();
    let session = if dry_run { Session::dry_run(context) } else { Session::new(context) };
    let session = session.with_progress(move |step| reporter.show(&step));
    session.register_catalog(catalog(args).await?);
    session.register_evolve_table();
    session.use_namespace(&args.catalog, &args.namespace);
    session.deny(args.deny.iter().filter_map(|denied| denied.0));
    args.map_namespace.iter().try_for_each(|(old, new)| session.map_namespace(old, new))?;
    let session = match &args.cluster {
        Some(address) => session.with_cluster(address)?,
        None => session,
    };
    let session = session.with_verbose_plans(args.verbose);
    Ok(Shell::new(session, Output::new(args, stores), progress, dry_run))
}

/// The reason why the flags name no catalog, if they do not. A mistyped name must not pass for a new, empty one.
pub(super) fn unknown_catalog(args: &Args) -> Result<Option<String>> {
    let name = &args.catalog;
    if name == DEFAULT_CATALOG || args.warehouse.is_some() || args.properties().next().is_some() {
        return Ok(None);
    }
    let Some(configured) = configured_instead_of(name)? else { return Ok(None) };
    if configured.is_empty() {
        say!("No catalog {name} is configured, so its tables are in the folder {DEFAULT_WAREHOUSE}.");
        return Ok(None);
    }
    let all = configured.join(", ");
    let nearest = suggestion(name, configured.iter().map(String::as_str));
    Ok(Some(format!("No catalog {name} is configured. Choose one of {all}, or give -w or -P.{nearest}")))
}

async fn catalog(args: &Args) -> Result<Catalog> {
    let warehouse = args.warehouse.as_deref().map(|location| ("warehouse", location));
    let builder = Catalog::builder(&args.catalog).user_config().default_warehouse(DEFAULT_WAREHOUSE);
    let builder =
        args.properties().chain(warehouse).fold(builder, |builder, (key, value)| builder.property(key, value));
    args.rebases().fold(builder, |builder, (old, new)| builder.rebase(old, new)).open().await
}

/// A context with the defaults and table functions of `datafusion-cli`.
fn context(args: &Args, stores: Arc<InstrumentedObjectStoreRegistry>) -> Result<SessionContext> {
    let mut config = SessionConfig::from_env()?.with_information_schema(true);
    config.set_extension(Arc::new(stores::profiled(stores.clone())));
    if let Some(rows) = args.batch_size {
        config = config.with_batch_size(rows.get());
    }
    if env::var_os("DATAFUSION_EXPLAIN_FORMAT").is_none() {
        config.options_mut().explain.format = ExplainFormat::Tree;
    }
    if env::var_os("DATAFUSION_FORMAT_NULL").is_none() {
        config.options_mut().format.null = "NULL".into();
    }

    let mut runtime = RuntimeEnvBuilder::new().with_object_store_registry(stores);
    if let Some(bytes) = args.memory_limit {
        runtime = runtime.with_memory_pool(match args.mem_pool_type {
            PoolType::Greedy => tracked(GreedyMemoryPool::new(bytes), args.top_memory_consumers),
            PoolType::Fair => tracked(FairSpillPool::new(bytes), args.top_memory_consumers),
        });
    }
    if let Some(bytes) = args.disk_limit {
        runtime = runtime.with_max_temp_directory_size(bytes as u64);
    }

    let context = SessionContext::new_with_config_rt(config, runtime.build_arc()?);
    stores::enable_file_tables(&context);
    let caches = &context.runtime_env().cache_manager;
    context.register_udtf("parquet_metadata", Arc::new(ParquetMetadataFunc {}));
    context.register_udtf("metadata_cache", Arc::new(MetadataCacheFunc::new(caches.clone())));
    context.register_udtf("statistics_cache", Arc::new(StatisticsCacheFunc::new(caches.clone())));
    context.register_udtf("list_files_cache", Arc::new(ListFilesCacheFunc::new(caches.clone())));
    Ok(context)
}

fn tracked(pool: impl MemoryPool + 'static, consumers: usize) -> Arc<dyn MemoryPool> {
    match NonZeroUsize::new(consumers) {
        Some(consumers) => Arc::new(TrackConsumersPool::new(pool, consumers)),
        None => Arc::new(pool),
    }
}
