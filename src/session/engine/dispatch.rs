//! Hands each kind of statement to its file.

use futures::future::BoxFuture;

use super::context::StatementContext;
use super::outcome::Outcome;
use super::{browse, change, ddl, load, migrate, query};
use crate::error::Result;
use crate::evolve::syntax::{Command, Expected, Subject};

/// Boxed, or every crate that runs a statement would compile the whole engine again.
pub(super) fn dispatch<'a>(cx: &'a StatementContext, command: Command) -> BoxFuture<'a, Result<Outcome>> {
    Box::pin(async move {
        match command {
            Command::Change(change) => cx.show_plans(Vec::from_iter(change::commit(cx, &change).await?), false),
            Command::Migrate(statement) => migrate::run(cx, &statement).await,
            Command::ExplainMigration { verbose, subject, into } => match (subject, into) {
                (Subject::Change(change), None) => {
                    cx.show_plans(Vec::from_iter(change::preview(cx, &change).await?), verbose)
                }
                (Subject::Change(change), Some(into)) => migrate::write_file(cx, &change, &into, verbose).await,
                (Subject::Migrate(statement), _) => migrate::explain(cx, &statement, verbose).await,
            },
            Command::ShowMigrations { folder } => migrate::show(cx, &folder).await,
            Command::Browse(statement) => browse::run(cx, statement).await,
            Command::DropTable { table, if_exists, expected } => {
                change::drop::run(cx, &table, if_exists, expected, false).await
            }
            Command::PurgeTable { table, if_exists } => {
                change::drop::run(cx, &table, if_exists, Expected::default(), true).await
            }
            Command::CreateSchema { name, if_not_exists } => ddl::create_schema(cx, &name, if_not_exists).await,
            Command::DropSchema { name, if_exists } => ddl::drop_schema(cx, &name, if_exists).await,
            Command::CreateCatalog { name, properties, rebases } => {
                ddl::create_catalog(cx, &name, properties, rebases).await
            }
            Command::InsertByName { table, query } => load::insert_by_name(cx, &table, query).await,
            Command::CopyFrom { table, location } => load::copy_from(cx, &table, &location).await,
            Command::Other(statement) => query::run(cx, *statement).await,
        }
    })
}
