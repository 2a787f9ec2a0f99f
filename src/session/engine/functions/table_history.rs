//! The rows of `table_history`: what changed from each metadata file in the log to the next.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, TimestampMillisecondArray};
use futures::{StreamExt, stream};

use crate::error::{Error, Result};
use crate::evolve::diff::{Difference, definition_differences};
use crate::session::engine::rows::{batch, optional_texts, texts};
use crate::table::catalog::Table;
use crate::table::metadata::TableMetadata;

/// How many metadata files are read at a time: few, since one may have many megabytes.
const CONCURRENT_READS: usize = 8;

pub(super) async fn changes(table: &Table) -> Result<Vec<(i64, Difference)>> {
    let reads: Vec<_> = table.metadata.previous_files()?.into_iter().map(|file| read(table, file)).collect();
    let current = std::future::ready(Ok(Some(table.metadata.clone())));
    let mut versions = stream::iter(reads).buffered(CONCURRENT_READS).chain(stream::once(current));
    let mut previous = None::<Arc<TableMetadata>>;
    let mut rows = vec![];
    while let Some(version) = versions.next().await {
        let Some(version) = version? else { continue };
        // The oldest file that is left shows a change only if it is the table's first.
        if previous.is_some() || version.previous_files()?.is_empty() {
            let time = version.get("last-updated-ms")?.unwrap_or_default();
            let found =
                definition_differences(previous.as_deref().map(TableMetadata::definition), version.definition());
            rows.extend(found.into_iter().map(|difference| (time, difference)));
        }
        previous = Some(version);
    }
    Ok(rows)
}

/// `None` if the file has been deleted.
async fn read(table: &Table, file: String) -> Result<Option<Arc<TableMetadata>>> {
    match table.files.read(&file).await {
        Err(Error::NotFound(_)) => Ok(None),
        bytes => Ok(Some(TableMetadata::parse(&file, bytes?)?.into())),
    }
}

pub(super) fn rows(changes: &[(i64, Difference)]) -> RecordBatch {
    let times =
        TimestampMillisecondArray::from_iter_values(changes.iter().map(|(time, _)| *time)).with_timezone("+00:00");
    let changes = || changes.iter().map(|(_, change)| change);
    batch([
        ("changed_at", Arc::new(times) as ArrayRef, false),
        texts("op", changes().map(|change| change.op)),
        optional_texts("name", changes().map(|change| change.name.as_ref())),
        optional_texts("old_value", changes().map(|change| change.old_value.as_ref())),
        optional_texts("new_value", changes().map(|change| change.new_value.as_ref())),
    ])
}
