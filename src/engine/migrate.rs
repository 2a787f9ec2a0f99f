//! `MIGRATE`, `SHOW MIGRATIONS` and `EXPLAIN MIGRATION .. INTO`.

use datafusion::prelude::DataFrame;

use super::Outcome;
use super::run::Run;
use crate::error::{Error, Result};
use crate::syntax::{Change, Destination, Migrate};

fn unsupported<T>() -> Result<T> {
    Err(Error::Unsupported("Migration files are not supported yet.".into()))
}

impl Run<'_> {
    pub async fn migrate(&self, _: &Migrate) -> Result<Outcome> {
        unsupported()
    }

    pub async fn explain_migrate(&self, _: &Migrate, _verbose: bool) -> Result<Outcome> {
        unsupported()
    }

    pub async fn write_migration(&self, _: &Change, _: &Destination, _verbose: bool) -> Result<Outcome> {
        unsupported()
    }

    pub async fn show_migrations(&self, _folder: &str) -> Result<DataFrame> {
        unsupported()
    }
}
