//! Statements that look around a catalog, as Spark and Trino have them.

use datafusion::prelude::DataFrame;
use itertools::Itertools;

use super::catalogs::{DEFAULT_NAMESPACE, Place};
use super::permission::Write;
use super::rows::{batch, texts};
use super::run::Run;
use crate::catalog::spell;
use crate::error::{Error, Result};
use crate::model::{Name, Target};
use crate::syntax::{Browse, render};

impl Run<'_> {
    pub async fn browse(&self, statement: Browse) -> Result<DataFrame> {
        match statement {
            Browse::Use(schema) => self.use_schema(&schema).await,
            Browse::Catalogs => {
                self.frame(batch([texts("catalog_name", self.session.context.catalog_names().iter().sorted())]))
            }
            Browse::Schemas(catalog) => self.show_schemas(catalog).await,
            Browse::Tables(schema) => self.show_tables(&schema).await,
            Browse::Properties(table) => self.show_properties(&table).await,
            Browse::CreateTable(table) => self.show_create_table(&table).await,
        }
    }

    async fn use_schema(&self, name: &[Name]) -> Result<DataFrame> {
        self.permit(Write::Setting)?;
        let place = self.existing_schema(name).await?;
        self.session.use_namespace(&place.catalog.name, &place.name.namespace.join("."));
        self.no_rows()
    }

    async fn show_schemas(&self, catalog: Option<Name>) -> Result<DataFrame> {
        let place = match catalog {
            Some(catalog) => self.catalog(catalog)?,
            None => self.own_catalog()?,
        };
        let schemas = place.backend.list_namespaces().await?;
        self.frame(batch([
            texts("catalog_name", schemas.iter().map(|_| &place.catalog.name)),
            texts("schema_name", schemas.iter().map(|levels| levels.join(".")).sorted()),
        ]))
    }

    async fn show_tables(&self, schema: &[Name]) -> Result<DataFrame> {
        let place = self.existing_schema(schema).await?;
        let (schema, stored) =
            (place.name.namespace.join("."), place.backend.list_tables(&place.name.namespace).await?);
        let tables =
            stored.into_iter().chain(place.catalog.session_table_names(&schema)).sorted().dedup().collect_vec();
        self.frame(batch([
            texts("table_catalog", tables.iter().map(|_| &place.catalog.name)),
            texts("table_schema", tables.iter().map(|_| &schema)),
            texts("table_name", &tables),
        ]))
    }

    async fn show_properties(&self, name: &[Name]) -> Result<DataFrame> {
        let table = self.locate(name)?.require().await?;
        let properties = &table.document.definition().properties;
        self.frame(batch([texts("key", properties.keys()), texts("value", properties.values())]))
    }

    async fn show_create_table(&self, name: &[Name]) -> Result<DataFrame> {
        let place = self.locate(name)?;
        let target = Target::from(place.require().await?.document.definition());
        self.frame(batch([
            texts("table_catalog", [&place.catalog.name]),
            texts("table_schema", [place.name.namespace.join(".")]),
            texts("table_name", [&place.name.name]),
            texts("definition", [render::create_or_evolve(&render::table(name), &target)]),
        ]))
    }

    async fn existing_schema(&self, name: &[Name]) -> Result<Place> {
        let place = self.locate_schema(name)?;
        let namespace = &place.name.namespace;
        if *namespace == [DEFAULT_NAMESPACE] || place.backend.namespace_exists(namespace).await? {
            return Ok(place);
        }
        let advice = match name {
            [catalog] if self.catalog(catalog.clone()).is_ok() => format!(" For that catalog, write {catalog}.schema."),
            _ => place.similar_namespace().await,
        };
        Err(Error::NotFound(format!("Schema {} does not exist.{advice}", spell(namespace))))
    }
}
