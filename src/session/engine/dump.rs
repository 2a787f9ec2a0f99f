//! Tables as a schema file.

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::context::StatementContext;
use crate::error::{Error, Result};
use crate::evolve::model::{Name, Target};
use crate::evolve::syntax::render;
use crate::table::catalog::{CatalogOps, Table, TableName};

/// The statements for the namespace `wanted` and those in it, else for the table of that name, and the errors of the
/// tables that are left out. An empty name stands for the session's whole catalog.
pub(super) async fn dump(cx: &StatementContext<'_>, wanted: &[Name], exact: bool) -> Result<(String, Vec<Error>)> {
    let own = cx.resolver().own_catalog()?;
    let start = cx.session.catalogs.namespaces.resolve(wanted.iter().map(|level| level.as_str().into()).collect());
    let mut schemas = String::new();
    let mut tables = vec![];
    let mut failures = vec![];
    for namespace in own.ops.list_namespaces().await?.into_iter().filter(|levels| levels.starts_with(&start)).sorted() {
        let mut typed = namespace.iter().map(Name::exact).collect_vec();
        if typed.len() > 1 && cx.session.context.catalog(&namespace[0]).is_some() {
            typed.insert(0, Name::exact(&own.name));
        }
        schemas += &format!("CREATE SCHEMA IF NOT EXISTS {};\n", render::table(&typed));
        for name in own.ops.list_tables(&namespace).await?.into_iter().sorted() {
            let typed = [&typed[..], &[Name::exact(&name)]].concat();
            tables.push(listed(&*own.ops, TableName { namespace: namespace.clone(), name }, typed));
        }
    }
    if schemas.is_empty() && !wanted.is_empty() {
        let table = cx.resolver().table(wanted)?.require().await?;
        return Ok((statement(wanted, &table, exact), vec![]));
    }
    let mut tables = stream::iter(tables).buffered(own.ops.capabilities().concurrency);
    let mut file = schemas;
    while let Some((name, table)) = tables.next().await {
        match table {
            Ok(Some(table)) => file += &format!("\n{}", statement(&name, &table, exact)),
            // It has been dropped since it was listed.
            Ok(None) => {}
            Err(error) => {
                let name = render::table(&name);
                file += &format!("\n-- {name} could not be loaded, and is left out.\n");
                failures.push(error.after(&format!("{name} is left out of the dump.")));
            }
        }
    }
    Ok((file, failures))
}

async fn listed(ops: &dyn CatalogOps, name: TableName, typed: Vec<Name>) -> (Vec<Name>, Result<Option<Table>>) {
    (typed, ops.load(&name).await)
}

fn statement(name: &[Name], table: &Table, exact: bool) -> String {
    let target = Target::from(table.metadata.definition()).drop_other_properties(exact);
    render::create_or_evolve(&render::table(name), &target) + ";\n"
}
