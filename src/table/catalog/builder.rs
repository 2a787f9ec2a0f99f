//! From properties to an open catalog.

use itertools::Itertools;
use object_store::client::HttpClient;

#[cfg(feature = "aws")]
use super::glue::Glue;
#[cfg(feature = "hive")]
use super::hive::Hive;
use super::rest::Rest;
#[cfg(feature = "sql-catalog")]
use super::sql::Sql;
use super::{Catalog, Filesystem, user_config};
use crate::error::{Error, Result, invalid};
use crate::evolve::settings::{self, Scope};
use crate::table::io::{FileAccess, Properties, Redirects, detach, http_client, redact};

/// Describes a catalog by the properties that Iceberg's other clients use.
///
/// ```no_run
/// # async fn open() -> datafusion_evolve::Result<()> {
/// let catalog = datafusion_evolve::Catalog::builder("prod")
///     .property("uri", "https://catalog.example.com")
///     .property("warehouse", "sales")
///     .open()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CatalogBuilder {
    name: String,
    properties: Properties,
    files: FileAccess,
    user_config: bool,
    default_warehouse: Option<String>,
    http: Option<HttpClient>,
}

impl CatalogBuilder {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            properties: Properties::default(),
            files: FileAccess::default(),
            user_config: false,
            default_warehouse: None,
            http: None,
        }
    }

    /// Sets a catalog or storage property. `type` is `filesystem`, `rest`, `sql`, `glue` or `hive`; without
    /// it, `uri` decides.
    pub fn property(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties([(key, value)])
    }

    /// Sets several properties.
    pub fn properties(mut self, properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.properties.0.extend(properties.into_iter().map(|(key, value)| (key.into(), value.into())));
        self
    }

    /// Redirects stored locations under `old` to `new`, as [`FileAccess::with_rebase`] does.
    pub fn rebase(self, old: impl Into<String>, new: impl Into<String>) -> Self {
        Self { files: self.files.with_rebase(old, new), ..self }
    }

    /// Also reads this catalog's settings from `.pyiceberg.yaml` and `PYICEBERG_CATALOG__*`. Properties set here win.
    pub fn user_config(self) -> Self {
        Self { user_config: true, ..self }
    }

    /// The folder of a filesystem catalog, if no property says where the catalog is.
    pub fn default_warehouse(self, location: impl Into<String>) -> Self {
        Self { default_warehouse: Some(location.into()), ..self }
    }

    /// Sends every request, to the catalog and to object stores, through `client`. Its own timeouts apply.
    pub fn http_client(self, client: HttpClient) -> Self {
        Self { files: self.files.with_client(client.clone()), http: Some(client), ..self }
    }

    /// Connects to the catalog's server or database, if it has one. No table is loaded.
    pub async fn open(self) -> Result<Catalog> {
        detach(self.connect()).await
    }

    async fn connect(self) -> Result<Catalog> {
        let stored = if self.user_config { user_config::read(&self.name)? } else { Properties::default() };
        let properties = stored.with(&self.properties);
        let name = self.name;
        let files = self.files.with_properties(&properties);
        let address =
            ["uri", "glue.id", "warehouse"].iter().filter_map(|key| properties.get(key)).map(redact).join(" ");
        let kind = CatalogType::of(&properties)?;
        properties.number::<std::num::NonZeroUsize>(super::CONCURRENT_REQUESTS)?;
        settings::check_given(&properties.0, Some(kind.scope()))?;
        let http = |family| self.http.map_or_else(|| http_client(&properties, family, Redirects::Refuse), Ok);
        match kind {
            #[cfg(not(feature = "sql-catalog"))]
            CatalogType::Sql => Err(crate::error::missing_feature("A SQL catalog", "sql-catalog")),
            #[cfg(not(feature = "aws"))]
            CatalogType::Glue => Err(crate::error::missing_feature("A Glue catalog", "aws")),
            #[cfg(not(feature = "hive"))]
            CatalogType::Hive => Err(crate::error::missing_feature("A Hive catalog", "hive")),
            CatalogType::Filesystem => {
                let Some(warehouse) = properties.get("warehouse").or(self.default_warehouse.as_deref()) else {
                    invalid!("Catalog {name} needs the property warehouse (a folder) or uri (a server or database).");
                };
                let catalog = Filesystem::new(warehouse, &properties, &files)?;
                Ok(Catalog::new(name, &catalog.warehouse.clone(), catalog, files))
            }
            CatalogType::Rest => {
                let rest = Rest::connect(&properties, files, http("rest")?).await?;
                let files = rest.files.clone();
                Ok(Catalog::new(name, &address, rest, files))
            }
            #[cfg(feature = "sql-catalog")]
            CatalogType::Sql => {
                let sql = Sql::open(&name, &properties, &files).await?;
                Ok(Catalog::new(name, &address, sql, files))
            }
            #[cfg(feature = "aws")]
            CatalogType::Glue => {
                Ok(Catalog::new(name, &address, Glue::new(&properties, &files, http("glue")?)?, files))
            }
            #[cfg(feature = "hive")]
            CatalogType::Hive => Ok(Catalog::new(name, &address, Hive::connect(&properties, &files).await?, files)),
        }
    }
}

enum CatalogType {
    Filesystem,
    Rest,
    Sql,
    Glue,
    Hive,
}

impl CatalogType {
    fn scope(&self) -> Scope {
        match self {
            Self::Filesystem => Scope::Filesystem,
            Self::Rest => Scope::Rest,
            Self::Sql => Scope::Sql,
            Self::Glue => Scope::Glue,
            Self::Hive => Scope::Hive,
        }
    }

    fn of(properties: &Properties) -> Result<Self> {
        const KINDS: &str = "filesystem, rest, sql, glue or hive";
        let scheme = properties.get("uri").and_then(|uri| uri.split([':', '+']).next()).map(str::to_lowercase);
        let named = match (properties.get("type"), properties.first(&["catalog-impl", "py-catalog-impl"])) {
            (None, Some(class)) => match kind_of_class(class) {
                None => invalid!("The catalog class {class} cannot be loaded. Set the property type to {KINDS}."),
                kind => kind,
            },
            (named, _) => named.map(str::to_lowercase),
        };
        match (named.as_deref(), scheme.as_deref()) {
            (Some("filesystem" | "hadoop"), _) | (None, None) => Ok(Self::Filesystem),
            (Some("rest"), _) | (None, Some("http" | "https")) => Ok(Self::Rest),
            (Some("sql" | "jdbc"), _) | (None, Some("sqlite" | "postgres" | "postgresql" | "jdbc")) => Ok(Self::Sql),
            (Some("glue"), _) => Ok(Self::Glue),
            (Some("hive"), _) | (None, Some("thrift")) => Ok(Self::Hive),
            (Some(kind @ ("s3tables" | "bigquery" | "nessie")), _) => Err(Error::Unsupported(format!(
                "The catalog type {kind} is not supported. Use the service's Iceberg REST endpoint, with the type rest."
            ))),
            (Some(other), _) => invalid!("The property type must be {KINDS}, not '{other}'."),
            (None, Some(_)) => {
                invalid!("The property uri must start with http://, https://, thrift://, sqlite: or postgresql://.")
            }
        }
    }
}

/// `glue` for Java's or PyIceberg's own `GlueCatalog`, and so on.
fn kind_of_class(class: &str) -> Option<String> {
    let (package, name) = class.rsplit_once('.')?;
    let is_known = ["org.apache.iceberg.", "pyiceberg.catalog."].iter().any(|start| package.starts_with(start));
    name.strip_suffix("Catalog").filter(|_| is_known).map(str::to_lowercase)
}
