//! Which of a folder's migrations its tables have had.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};

use crate::error::Result;
use crate::evolve::model::Definition;
use crate::session::engine::context::StatementContext;
use crate::session::engine::outcome::Outcome;
use crate::session::engine::resolved::ResolvedTable;
use crate::session::engine::rows::{batch, optional_texts, texts};
use crate::table::catalog::Table;
use crate::workflow::migration::{Folder, Ledger, Records};

/// A folder's tables, by title.
pub(super) type Tables = BTreeMap<String, ResolvedTable>;

pub(in crate::session::engine) async fn show(cx: &StatementContext<'_>, folder: &str) -> Result<Outcome> {
    let (Ledger(entries), _) = ledger(cx, folder).await?;
    cx.show_rows(batch([
        texts("version", entries.iter().map(|entry| entry.version.to_string())),
        optional_texts("description", entries.iter().map(|entry| Some(&entry.file.as_ref()?.description))),
        optional_texts("table_name", entries.iter().map(|entry| entry.table.as_ref())),
        texts("status", entries.iter().map(|entry| entry.state.name())),
    ]))
}

/// Reads the folder, and asks the tables that its files name.
pub(super) async fn ledger(cx: &StatementContext<'_>, folder: &str) -> Result<(Ledger, Tables)> {
    let folder = Folder::open(&cx.files(), folder).await?;
    let mut files = vec![];
    let mut tables = Tables::new();
    for file in cx.with_parse_options(|options| folder.migrations(options))? {
        let table = file.table.as_ref().map(|table| cx.resolver().table(table)).transpose();
        let table = table.map_err(|error| error.in_context(|text| format!("{}: {text}", file.name)))?;
        files.push((file, table.as_ref().map(|table| table.title.clone())));
        tables.extend(table.map(|table| (table.title.clone(), table)));
    }
    let loads: Vec<_> = tables.values().map(records).collect();
    let records = stream::iter(loads).buffered(cx.session.catalogs.concurrency()).try_collect().await?;
    Ok((Ledger::new(files, &records), tables))
}

async fn records(table: &ResolvedTable) -> Result<(String, Records)> {
    Ok((table.title.clone(), Records::of(definition(&table.load().await?))))
}

pub(super) fn definition(table: &Option<Table>) -> Option<&Definition> {
    table.as_ref().map(|table| table.metadata.definition())
}
