//! A quoted file or folder as a table, as in `FROM 'x.csv'`. It is read as `COPY .. FROM` reads it.

use std::any::Any;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::datasource::dynamic_file::DynamicListTableFactory;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use url::Url;

use super::catalogs::Catalogs;
use crate::session::load::{FileRows, inputs};
use crate::table::io::FileAccess;

/// Whether the context takes files for tables, as it does after `enable_url_table`.
pub(super) fn are_enabled(list: &Arc<dyn CatalogProviderList>) -> bool {
    (&**list as &dyn Any).is::<DynamicFileCatalog>()
}

/// `list`, in whose Iceberg catalogs a name that no table has may be that of a file.
pub(super) fn added_to(
    list: Arc<dyn CatalogProviderList>,
    context: &SessionContext,
    catalogs: &Catalogs,
) -> Arc<dyn CatalogProviderList> {
    let avro = DynamicListTableFactory::default();
    avro.session_store().with_state(context.state_weak_ref());
    let files = QuotedFiles { catalogs: catalogs.clone(), avro };
    Arc::new(DynamicFileCatalog::new(Arc::new(OursBare { list, catalogs: catalogs.clone() }), Arc::new(files)))
}

/// Gives our catalogs without DataFusion's own reader of files, which `list` may have put around them.
#[derive(Debug)]
struct OursBare {
    list: Arc<dyn CatalogProviderList>,
    catalogs: Catalogs,
}

impl CatalogProviderList for OursBare {
    fn register_catalog(&self, name: String, catalog: Arc<dyn CatalogProvider>) -> Option<Arc<dyn CatalogProvider>> {
        self.list.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        self.list.catalog_names()
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        self.catalogs.get(name).map_or_else(|_| self.list.catalog(name), |ours| Some(ours))
    }
}

#[derive(Debug)]
struct QuotedFiles {
    catalogs: Catalogs,
    /// DataFusion's reader, for the one format that only it has. It also leads to the session's state.
    avro: DynamicListTableFactory,
}

#[async_trait]
impl UrlTableFactory for QuotedFiles {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        match self.table(name).await {
            // A plain word is meant for a table, whatever a folder of that name holds.
            Err(_) if !name.contains(['/', '.']) => Ok(None),
            table => table,
        }
    }
}

impl QuotedFiles {
    async fn table(&self, location: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let session = Weak::upgrade(&self.avro.session_store().get_session());
        let state = session.and_then(|session| session.read().as_any().downcast_ref::<SessionState>().cloned());
        let Some(state) = state else { return Ok(None) };
        let files = match Url::parse(location).ok().filter(Url::has_host) {
            // A registered store knows nothing of a URL's signature.
            Some(url) if url.query().is_some() => self.catalogs.files(state.config_options()),
            Some(url) => FileAccess::of_store(state.runtime_env().object_store_registry.get_store(&url)?),
            None => FileAccess::default(),
        };
        let inputs = inputs(&files, location).await?;
        if inputs.iter().all(|input| input.file.location.ends_with(".avro")) {
            return self.avro.try_new(location).await;
        }
        Ok(Some(Arc::new(FileRows::new(inputs, None, &state.config_options().execution.parquet).await?)))
    }
}
