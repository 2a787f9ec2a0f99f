//! Statements on whole schemas and catalogs.

use std::collections::BTreeMap;

use super::context::StatementContext;
use super::namespace::ResolvedNamespace;
use super::outcome::Outcome;
use super::permission::Write;
use crate::error::{Error, Result};
use crate::evolve::model::Name;
use crate::table::catalog::Catalog;
use crate::workflow::changeset::Effect;

pub(super) async fn create_schema(cx: &StatementContext<'_>, name: &[Name], if_not_exists: bool) -> Result<Outcome> {
    let resolved = schema_to_write(cx, name)?;
    cx.record(Effect::StatedNamespace(resolved.identifier()));
    let created = resolved.catalog.ops.create_namespace(&resolved.levels).await;
    match created.inspect(|()| cx.record(Effect::CreateSchema(resolved.identifier()))) {
        Err(Error::AlreadyExists(_)) if if_not_exists => cx.done(),
        outcome => outcome.and_then(|()| cx.done()),
    }
}

pub(super) async fn drop_schema(cx: &StatementContext<'_>, name: &[Name], if_exists: bool) -> Result<Outcome> {
    let resolved = schema_to_write(cx, name)?;
    let dropped = resolved.catalog.ops.drop_namespace(&resolved.levels).await;
    match dropped.inspect(|()| cx.record(Effect::DropSchema(resolved.identifier()))) {
        Err(Error::NotFound(_)) if if_exists => cx.done(),
        outcome => outcome.and_then(|()| cx.done()),
    }
}

fn schema_to_write(cx: &StatementContext<'_>, name: &[Name]) -> Result<ResolvedNamespace> {
    cx.permit(Write::Definition)?;
    cx.cancellation.defer()?;
    cx.resolver().namespace(name)
}

pub(super) async fn create_catalog(
    cx: &StatementContext<'_>,
    name: &Name,
    properties: BTreeMap<String, String>,
    rebases: Vec<(String, String)>,
) -> Result<Outcome> {
    cx.permit(Write::Definition)?;
    if cx.session.context.catalog_names().iter().any(|known| known == name.as_str()) {
        return Err(Error::AlreadyExists(format!("Catalog {name} exists already. Choose another name.")));
    }
    let builder = Catalog::builder(name.as_str());
    // Never both, or a stored token would go to whatever address the statement gives.
    let builder = if properties.is_empty() { builder.user_config() } else { builder.properties(properties) };
    let builder = rebases.into_iter().fold(builder, |builder, (old, new)| builder.rebase(old, new));
    cx.session.register_catalog(builder.open().await?);
    cx.done()
}
