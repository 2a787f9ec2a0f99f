//! Catalogs: where tables are found by name, and where their commits take effect.

mod ancestry;
mod application;
mod builder;
mod commit_status;
mod detached;
mod evidence;
mod filesystem;
#[cfg(feature = "aws")]
mod glue;
#[cfg(feature = "hive")]
mod hive;
mod hive_style;
mod memo;
mod metastore;
mod names;
mod ops;
mod overlay;
mod reply;
mod rest;
#[cfg_attr(not(feature = "aws"), path = "no_sigv4.rs")]
mod sigv4;
#[cfg(feature = "sql-catalog")]
mod sql;
mod table;
mod user_config;
mod view;

use std::num::NonZeroUsize;
use std::sync::Arc;

pub use builder::CatalogBuilder;
use detached::Detached;
pub(crate) use evidence::CommitStatus;
use filesystem::Filesystem;
pub(crate) use names::{Namespace, TableName, spell};
pub(crate) use ops::{Capabilities, CatalogOps, TableOps};
pub(crate) use overlay::Overlay;
pub(crate) use table::Table;
#[cfg(feature = "cli")]
pub(crate) use user_config::configured_instead_of;
pub(crate) use view::View;

use crate::error::Result;
use crate::table::io::{FileAccess, Properties, redact};

/// The property that says how many tables or views are loaded at a time.
const CONCURRENT_REQUESTS: &str = "concurrent-requests";
const DEFAULT_CONCURRENCY: usize = 32;

/// The setting for [`Capabilities::concurrency`], from the catalog's properties in `files`.
fn concurrency(files: &FileAccess) -> usize {
    let set = files.properties("").get(CONCURRENT_REQUESTS).and_then(|count| count.trim().parse::<NonZeroUsize>().ok());
    set.map_or(DEFAULT_CONCURRENCY, NonZeroUsize::get)
}

/// A named Iceberg catalog. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Catalog {
    name: String,
    /// The catalog's server, database or folder, without credentials. Empty if it names none.
    address: String,
    ops: Arc<dyn CatalogOps>,
    files: FileAccess,
}

impl Catalog {
    /// The catalog `iceberg` in the folder `location`, laid out as Spark's Hadoop catalog does it.
    ///
    /// Nothing is read or created until a statement needs it.
    pub fn filesystem(location: impl AsRef<str>) -> Result<Self> {
        let files = FileAccess::default();
        let catalog = Filesystem::new(location.as_ref(), &Properties::default(), &files)?;
        Ok(Self::new("iceberg".into(), &catalog.warehouse.clone(), catalog, files))
    }

    /// Starts on a catalog of any kind, described by properties.
    pub fn builder(name: impl Into<String>) -> CatalogBuilder {
        CatalogBuilder::new(name.into())
    }

    /// An application's own catalog. Its tables' files are reached through their own `FileIO`.
    ///
    /// Every statement can be planned. Committed are those that the `iceberg` crate's transactions can
    /// express: inserts, adding and dropping columns, sorting by columns, properties and format upgrades.
    pub fn from_iceberg(name: impl Into<String>, catalog: Arc<dyn iceberg::Catalog>) -> Self {
        Self::new(name.into(), "", application::Application(catalog), FileAccess::default())
    }

    fn new(name: String, address: &str, ops: impl CatalogOps + 'static, files: FileAccess) -> Self {
        let ops = Arc::new(Detached { inner: Arc::new(ops), concurrency: concurrency(&files) });
        Self { name, address: redact(address), ops, files }
    }

    /// The name that statements know it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    /// The catalog's calls. Their futures can be driven from any thread, and one that was started runs to its end.
    pub(crate) fn ops(&self) -> Arc<dyn CatalogOps> {
        self.ops.clone()
    }

    /// Reaches files that belong to no table, with the catalog's storage properties.
    pub(crate) fn files(&self) -> &FileAccess {
        &self.files
    }
}
