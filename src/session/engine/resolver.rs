//! The table, schema or catalog that a statement's name stands for.

use datafusion::execution::SessionState;

use super::catalogs::Catalogs;
use super::resolved::{DEFAULT_NAMESPACE, ResolvedTable};
use crate::error::{Error, Result, suggestion};
use crate::evolve::model::Name;
use crate::evolve::syntax::render;
use crate::workflow::changeset::TableIdentifier;

pub(super) struct Resolver<'a> {
    pub catalogs: &'a Catalogs,
    pub state: &'a SessionState,
}

impl Resolver<'_> {
    /// Where an Iceberg table of this name is or would be. `None` if the name is somebody else's.
    pub fn find(&self, name: &[Name]) -> Option<ResolvedTable> {
        let is_catalog = |name: &str| self.state.catalog_list().catalog_names().iter().any(|known| known == name);
        self.catalogs.find(name, self.state.config_options(), is_catalog)
    }

    pub fn table(&self, name: &[Name]) -> Result<ResolvedTable> {
        self.find(name).ok_or_else(|| {
            let (typed, catalogs) = (render::table(name), self.catalogs.names());
            let advice = match (name, catalogs.first()) {
                (_, None) => " The session has no Iceberg catalog: register one first.".into(),
                ([catalog, _, _, ..], _) => suggestion(catalog.as_str(), catalogs.iter().map(String::as_str)),
                _ if catalogs.contains(&self.state.config_options().catalog.default_catalog) => String::new(),
                (_, Some(catalog)) => format!(" Name one as {}.namespace.table.", Name::exact(catalog)),
            };
            Error::NotFound(format!("{typed} is not an Iceberg table.{advice}"))
        })
    }

    /// The place that a name was resolved to earlier.
    pub fn identified(&self, table: &TableIdentifier) -> Result<ResolvedTable> {
        Ok(ResolvedTable::new(self.catalogs.get(&table.catalog)?, table.name.clone(), self.state.config_options()))
    }

    /// The place of any table in the schema.
    pub fn schema(&self, name: &[Name]) -> Result<ResolvedTable> {
        self.table(&[name, &[Name::exact("")]].concat())
    }

    /// The place of any table in the catalog.
    pub fn catalog(&self, name: Name) -> Result<ResolvedTable> {
        let catalogs = self.catalogs.names();
        if !catalogs.iter().any(|known| known == name.as_str()) {
            let advice = suggestion(name.as_str(), catalogs.iter().map(String::as_str));
            return Err(Error::NotFound(format!("{name} is not an Iceberg catalog.{advice}")));
        }
        self.schema(&[name, DEFAULT_NAMESPACE.into()])
    }

    /// The catalog in which bare names resolve.
    pub fn own_catalog(&self) -> Result<ResolvedTable> {
        self.catalog(Name::exact(&self.state.config_options().catalog.default_catalog))
    }
}
