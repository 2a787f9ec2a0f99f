//! The object stores of the plain files that a statement names, as in `FROM 's3://bucket/x.csv'`.

use std::fmt;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionContext;
use object_store::ObjectStore;
use url::{Position, Url};

use super::catalogs::Catalogs;
use crate::table::io::FileAccess;

type Store = Arc<dyn ObjectStore>;
type Decorate = dyn Fn(&Url, Store) -> Result<Store> + Send + Sync;

/// A session's extension that may wrap each store, as the shell does to report requests.
pub(crate) struct StoreDecorator(pub Box<Decorate>);

/// The host's stores, and for any other URL one with the storage properties of the session's own catalog.
struct Stores {
    host: Arc<dyn ObjectStoreRegistry>,
    /// Asked each time, since `USE` changes the catalog.
    files: Box<dyn Fn() -> Option<FileAccess> + Send + Sync>,
    decorator: Option<Arc<StoreDecorator>>,
}

/// The context's runtime, with the catalogs' stores. Other contexts that share the runtime do not get them.
pub(super) fn runtime(context: &SessionContext, catalogs: &Catalogs) -> Arc<RuntimeEnv> {
    let state = context.state_weak_ref();
    let catalogs = catalogs.clone();
    let files = Box::new(move || Some(catalogs.files(state.upgrade()?.read_recursive().config_options())));
    let mut runtime = RuntimeEnv::clone(&context.runtime_env());
    let decorator = context.state_ref().read().config().get_extension();
    runtime.object_store_registry = Arc::new(Stores { host: runtime.object_store_registry, files, decorator });
    Arc::new(runtime)
}

impl ObjectStoreRegistry for Stores {
    fn register_store(&self, url: &Url, store: Store) -> Option<Store> {
        self.host.register_store(url, store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Store> {
        self.host.deregister_store(url)
    }

    fn get_store(&self, url: &Url) -> Result<Store> {
        self.host.get_store(url).or_else(|absent| {
            let files = (self.files)().filter(|_| url.scheme() != "file").ok_or(absent)?;
            // As in `datafusion-cli`, Alibaba's and Tencent's stores are S3 at another endpoint.
            let scheme = if matches!(url.scheme(), "oss" | "cos") { "s3" } else { url.scheme() };
            let store = files.store_of(&format!("{scheme}{}/", &url[Position::AfterScheme..Position::BeforePath]))?;
            match &self.decorator {
                Some(decorator) => (decorator.0)(url, store),
                None => Ok(store),
            }
        })
    }
}

impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Stores").field("host", &self.host).finish_non_exhaustive()
    }
}
