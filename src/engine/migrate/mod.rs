//! `MIGRATE`, `SHOW MIGRATIONS` and `EXPLAIN MIGRATION .. INTO`.

mod generate;
mod route;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryStreamExt, stream};

use super::CONCURRENT_LOADS;
use super::catalogs::Place;
use super::rows::{batch, optional_texts, texts};
use super::run::Run;
use crate::catalog::{Overlay, Table};
use crate::error::{Error, Result};
use crate::migration::{Folder, Ledger, Records};
use crate::model::Definition;

/// A folder's tables, by title.
type Places = BTreeMap<String, Place>;

impl Run<'_> {
    pub async fn show_migrations(&self, folder: &str) -> Result<DataFrame> {
        let (Ledger(entries), _) = self.ledger(folder).await?;
        self.frame(batch([
            texts("version", entries.iter().map(|entry| entry.version.to_string())),
            optional_texts("description", entries.iter().map(|entry| Some(&entry.file.as_ref()?.description))),
            optional_texts("table_name", entries.iter().map(|entry| entry.table.as_ref())),
            texts("status", entries.iter().map(|entry| entry.state.name())),
        ]))
    }

    /// Reads the folder, and asks the tables that its files name.
    async fn ledger(&self, folder: &str) -> Result<(Ledger, Places)> {
        let folder = Folder::open(&self.files(), folder).await?;
        let (mut files, mut places) = (vec![], Places::new());
        for file in self.with_parse_options(|options| folder.migrations(options))? {
            let place = file.table.as_ref().map(|table| self.locate(table)).transpose();
            let place = place.map_err(|error| reword(error, |text| format!("{}: {text}", file.name)))?;
            files.push((file, place.as_ref().map(|place| place.title.clone())));
            places.extend(place.map(|place| (place.title.clone(), place)));
        }
        let loads: Vec<_> = places.values().map(records).collect();
        let records = stream::iter(loads).buffered(CONCURRENT_LOADS).try_collect().await?;
        Ok((Ledger::new(files, &records), places))
    }
}

async fn records(place: &Place) -> Result<(String, Records)> {
    Ok((place.title.clone(), Records::of(definition(&place.load().await?))))
}

fn definition(table: &Option<Table>) -> Option<&Definition> {
    table.as_ref().map(|table| table.document.definition())
}

/// The table as it is first found, with changes that nobody else sees.
fn scratch(place: &Place) -> Place {
    Place { backend: Arc::new(Overlay::new(place.backend.clone())), ..place.clone() }
}

/// An error of the same kind, with its text edited.
fn reword(mut error: Error, edit: impl FnOnce(&str) -> String) -> Error {
    match &mut error {
        Error::Invalid(text)
        | Error::NotFound(text)
        | Error::AlreadyExists(text)
        | Error::Conflict(text)
        | Error::UnknownOutcome(text)
        | Error::Unsupported(text)
        | Error::Storage { message: text, .. }
        | Error::Damaged { message: text, .. } => *text = edit(text),
        // Its own text says that nothing was changed, which need not hold for a whole run.
        Error::Blocked(plan) => return Error::Invalid(edit(&plan.refusal().replacen(" Nothing was changed.", "", 1))),
        _ => {}
    }
    error
}
