//! `\dump`: tables as a schema file.

use datafusion::logical_expr::TableType;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::syntax::{render, table_name};
use crate::{Error, Name, Result, Session, Target};

const CONCURRENT_LOADS: usize = 32;

/// The statements for the namespace `wanted` and those in it, else for the table of that name.
/// An empty name stands for the session's whole catalog.
pub(super) async fn schema_file(session: &Session, wanted: &str) -> Result<String> {
    let wanted = if wanted.is_empty() { vec![] } else { table_name(wanted)? };
    let context = session.context();
    let own = context.copied_config().options().catalog.default_catalog.clone();
    let catalog = context.catalog(&own).ok_or_else(|| Error::NotFound(format!("There is no catalog {own}.")))?;

    let (mut statements, mut tables) = (Vec::new(), Vec::new());
    for dotted in catalog.schema_names() {
        let mut namespace = dotted.split('.').map(Name::exact).collect_vec();
        let Some(schema) = catalog.schema(&dotted).filter(|_| namespace.starts_with(&wanted)) else { continue };
        if namespace.len() > 1 && context.catalog(namespace[0].as_str()).is_some() {
            namespace.insert(0, Name::exact(&own));
        }
        statements.push(format!("CREATE SCHEMA IF NOT EXISTS {};\n", render::table(&namespace)));
        for table in schema.table_names() {
            if schema.table_type(&table).await? == Some(TableType::Base) {
                tables.push([&namespace[..], &[Name::exact(table)]].concat());
            }
        }
    }
    if statements.is_empty() && !wanted.is_empty() {
        return statement(session, &wanted).await;
    }
    let loads = tables.iter().map(async |table| match statement(session, table).await {
        // An external table of this session, or one that was dropped just now.
        Err(Error::NotFound(why)) => {
            say!("Left out: {why}");
            Ok(None)
        }
        other => other.map(Some),
    });
    let definitions: Vec<_> = stream::iter(loads).buffered(CONCURRENT_LOADS).try_collect().await?;
    Ok([statements.concat()].into_iter().chain(definitions.into_iter().flatten()).join("\n"))
}

async fn statement(session: &Session, table: &[Name]) -> Result<String> {
    let name = render::table(table);
    Ok(render::create_or_evolve(&name, &Target::from(&session.definition(&name).await?)) + ";\n")
}
