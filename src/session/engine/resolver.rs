//! The table, schema or catalog that a statement's name stands for.

use std::sync::Arc;

use datafusion::execution::SessionState;

use super::catalogs::Catalogs;
use super::namespace::ResolvedNamespace;
use super::resolved::ResolvedTable;
use crate::error::{Error, Result, suggestion};
use crate::evolve::model::Name;
use crate::evolve::syntax::render;
use crate::session::provider::IcebergCatalogProvider;
use crate::workflow::changeset::TableIdentifier;

pub(super) struct Resolver<'a> {
    pub catalogs: &'a Catalogs,
    pub state: &'a SessionState,
}

impl Resolver<'_> {
    /// Where an Iceberg table of this name is or would be. `None` if the name is somebody else's.
    pub fn find(&self, name: &[Name]) -> Option<ResolvedTable> {
        self.catalogs.find(name, self.state.config_options(), |name| self.is_catalog(name))
    }

    pub fn table(&self, name: &[Name]) -> Result<ResolvedTable> {
        self.find(name).ok_or_else(|| self.not_ours("table", name, name.len() > 2))
    }

    /// The place that a table's name was resolved to earlier.
    pub fn identified(&self, table: &TableIdentifier) -> Result<ResolvedTable> {
        Ok(ResolvedTable::new(self.catalogs.get(&table.catalog)?, table.name.clone(), self.state.config_options()))
    }

    /// The namespace with this name. No name stands for the session's own.
    pub fn namespace(&self, name: &[Name]) -> Result<ResolvedNamespace> {
        let found = self.catalogs.find_schema(name, self.state.config_options(), |name| self.is_catalog(name));
        let (catalog, schema) = found.ok_or_else(|| self.not_ours("schema", name, name.len() > 1))?;
        Ok(ResolvedNamespace { levels: catalog.namespace(&schema), catalog })
    }

    pub fn catalog(&self, name: &Name) -> Result<Arc<IcebergCatalogProvider>> {
        self.catalogs.get(name.as_str()).map_err(|_| {
            let advice = suggestion(name.as_str(), self.catalogs.names().iter().map(String::as_str));
            Error::NotFound(format!("{name} is not an Iceberg catalog.{advice}"))
        })
    }

    /// The catalog in which bare names resolve.
    pub fn own_catalog(&self) -> Result<Arc<IcebergCatalogProvider>> {
        self.catalog(&Name::exact(&self.state.config_options().catalog.default_catalog))
    }

    fn is_catalog(&self, name: &str) -> bool {
        self.state.catalog_list().catalog_names().iter().any(|known| known == name)
    }

    /// The error for a table or schema that is in no Iceberg catalog.
    fn not_ours(&self, what: &str, name: &[Name], names_catalog: bool) -> Error {
        let catalogs = self.catalogs.names();
        let advice = match catalogs.first() {
            None => " The session has no Iceberg catalog: register one first.".into(),
            _ if names_catalog => suggestion(name[0].as_str(), catalogs.iter().map(String::as_str)),
            _ if catalogs.contains(&self.state.config_options().catalog.default_catalog) => String::new(),
            Some(catalog) if what == "table" => format!(" Name one as {}.namespace.table.", Name::exact(catalog)),
            Some(catalog) => format!(" Name one as {}.namespace.", Name::exact(catalog)),
        };
        let typed = if name.is_empty() { "The session's own".into() } else { render::table(name) };
        Error::NotFound(format!("{typed} is not an Iceberg {what}.{advice}"))
    }
}
