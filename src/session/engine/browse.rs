//! Statements that look around a catalog, as Spark and Trino have them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array};
use itertools::Itertools;

use super::context::StatementContext;
use super::namespace::ResolvedNamespace;
use super::outcome::Outcome;
use super::permission::Write;
use super::rows::{batch, optional_texts, texts};
use crate::error::{Error, Result};
use crate::evolve::model::{Name, Target};
use crate::evolve::syntax::{Browse, render};
use crate::table::catalog::spell;
use crate::workflow::views;

pub(super) async fn run(cx: &StatementContext<'_>, statement: Browse) -> Result<Outcome> {
    match statement {
        Browse::Use(schema) => use_schema(cx, &schema).await,
        Browse::Catalogs => {
            cx.show_rows(batch([texts("catalog_name", cx.session.context.catalog_names().iter().sorted())]))
        }
        Browse::Schemas(catalog) => show_schemas(cx, catalog).await,
        Browse::Tables(schema) => show_tables(cx, &schema).await,
        Browse::Views(schema) => show_views(cx, &schema).await,
        Browse::Describe(table) => describe(cx, &table).await,
        Browse::Properties(table) => show_properties(cx, &table).await,
        Browse::CreateTable(table) => show_create_table(cx, &table).await,
    }
}

async fn use_schema(cx: &StatementContext<'_>, name: &[Name]) -> Result<Outcome> {
    cx.permit(Write::Setting)?;
    let resolved = existing_schema(cx, name).await?;
    cx.session.use_namespace(&resolved.catalog.name, &resolved.levels.join("."));
    cx.done()
}

async fn show_schemas(cx: &StatementContext<'_>, catalog: Option<Name>) -> Result<Outcome> {
    let catalog = match catalog {
        Some(name) => cx.resolver().catalog(&name)?,
        None => cx.resolver().own_catalog()?,
    };
    let schemas = catalog.ops.list_namespaces().await?;
    cx.show_rows(batch([
        texts("catalog_name", schemas.iter().map(|_| &catalog.name)),
        texts("schema_name", schemas.iter().map(|levels| levels.join(".")).sorted()),
    ]))
}

async fn show_tables(cx: &StatementContext<'_>, schema: &[Name]) -> Result<Outcome> {
    let resolved = existing_schema(cx, schema).await?;
    let schema = resolved.levels.join(".");
    let stored = resolved.catalog.ops.list_tables(&resolved.levels).await?;
    let tables = stored.into_iter().chain(resolved.catalog.session_table_names(&schema)).sorted().dedup().collect_vec();
    cx.show_rows(batch([
        texts("table_catalog", tables.iter().map(|_| &resolved.catalog.name)),
        texts("table_schema", tables.iter().map(|_| &schema)),
        texts("table_name", &tables),
    ]))
}

async fn show_views(cx: &StatementContext<'_>, schema: &[Name]) -> Result<Outcome> {
    let (catalog, namespaces) = match schema {
        [] => {
            let catalog = cx.resolver().own_catalog()?;
            let all = if catalog.ops.capabilities().views { catalog.ops.list_namespaces().await? } else { vec![] };
            (catalog, all)
        }
        _ => existing_schema(cx, schema).await.map(|resolved| (resolved.catalog, vec![resolved.levels]))?,
    };
    let views = views::list(&*catalog.ops, namespaces).await?;
    cx.show_rows(batch([
        texts("view_catalog", views.iter().map(|_| &catalog.name)),
        texts("view_schema", views.iter().map(|view| view.namespace.join("."))),
        texts("view_name", views.iter().map(|view| &view.name)),
    ]))
}

async fn describe(cx: &StatementContext<'_>, name: &[Name]) -> Result<Outcome> {
    let table = cx.resolver().table(name)?.require().await?;
    let columns = || table.metadata.definition().schema.columns.iter();
    cx.show_rows(batch([
        texts("column_name", columns().map(|column| &column.name)),
        texts("data_type", columns().map(|column| column.ty.to_string())),
        texts("is_nullable", columns().map(|column| if column.required { "NO" } else { "YES" })),
        optional_texts("default", columns().map(|column| column.default().map(|default| default.to_string()))),
        optional_texts("comment", columns().map(|column| column.comment.as_ref())),
        ("field_id", Arc::new(Int32Array::from_iter_values(columns().map(|column| column.id))) as ArrayRef, false),
    ]))
}

async fn show_properties(cx: &StatementContext<'_>, name: &[Name]) -> Result<Outcome> {
    let table = cx.resolver().table(name)?.require().await?;
    let properties = &table.metadata.definition().properties;
    cx.show_rows(batch([texts("key", properties.keys()), texts("value", properties.values())]))
}

async fn show_create_table(cx: &StatementContext<'_>, name: &[Name]) -> Result<Outcome> {
    let resolved = cx.resolver().table(name)?;
    let target = Target::from(resolved.require().await?.metadata.definition());
    cx.show_rows(batch([
        texts("table_catalog", [&resolved.catalog.name]),
        texts("table_schema", [resolved.name.namespace.join(".")]),
        texts("table_name", [&resolved.name.name]),
        texts("definition", [render::create_or_evolve(&render::table(name), &target)]),
    ]))
}

async fn existing_schema(cx: &StatementContext<'_>, name: &[Name]) -> Result<ResolvedNamespace> {
    let resolved = cx.resolver().namespace(name)?;
    if resolved.exists().await? {
        return Ok(resolved);
    }
    let advice = match name {
        [catalog] if cx.resolver().catalog(catalog).is_ok() => {
            format!(" For that catalog, write {catalog}.schema.")
        }
        _ => resolved.suggest_similar().await,
    };
    Err(Error::NotFound(format!("Schema {} does not exist.{advice}", spell(&resolved.levels))))
}
