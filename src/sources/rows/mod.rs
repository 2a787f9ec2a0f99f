//! Rows that a file has as text: the one reader of CSV and of JSON, and the columns that hold what they read.

pub(crate) mod csv;
pub(crate) mod json;
mod points;
mod survey;
mod texts;

pub(crate) use survey::{Purpose, Survey};

use crate::error::{Error, Result};

/// The most rows that are read at a time.
pub(crate) const BATCH_ROWS: usize = 8192;

/// Runs a step of a reader, which waits for its file.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let outcome = crate::table::io::runtime().spawn_blocking(work).await;
    outcome.unwrap_or_else(|_| {
        Err(Error::Invalid("Its reader gave up on it. It may be damaged: save or copy it again.".into()))
    })
}
