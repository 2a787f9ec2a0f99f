//! `EXPECT VERSION` and its kin: what a table must be like, and what has become of it if it is not.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::resolved::ResolvedTable;
use crate::error::{Error, Result};
use crate::evolve::diff::differences;
use crate::evolve::model::{CREATION, Definition, REWRITES, is_versioned, quote};
use crate::evolve::syntax::Expected;
use crate::table::catalog::Table;
use crate::table::metadata::TableMetadata;

/// How many changes an error names.
const NAMED_CHANGES: usize = 10;
/// How many metadata files are read at a time: few, since one may have many megabytes.
const CONCURRENT_READS: usize = 4;

impl ResolvedTable {
    pub async fn check_version(&self, found: Option<&Table>, expected: Option<&str>) -> Result<()> {
        let Some(expected) = expected else { return Ok(()) };
        let (found, changes) = match found {
            Some(table) if table.metadata.version().eq_ignore_ascii_case(expected) => return Ok(()),
            Some(table) => {
                (format!("has version {}", quote(&table.metadata.version())), changes_since(table, expected).await)
            }
            None => ("does not exist".into(), String::new()),
        };
        Err(Error::Conflict(format!(
            "Expected version {}, but {} {found}. Nothing was changed. Make a new plan, and review it.{changes}",
            quote(expected),
            self.title
        )))
    }

    /// Fails unless the table is as a `DROP TABLE` expects.
    pub async fn check_droppable(&self, found: &Table, expected: &Expected) -> Result<()> {
        self.check_version(Some(found), expected.version.as_deref()).await?;
        let title = &self.title;
        if expected.creation.is_some()
            && found.metadata.definition().properties.get(CREATION) != expected.creation.as_ref()
        {
            return Err(Error::Conflict(format!(
                "{title} is not the table that this run created, so it was not dropped. Check the catalog. \
                 To keep the table, remove the statement."
            )));
        }
        if expected.is_empty && found.metadata.snapshots_json().next().is_some() {
            return Err(Error::Conflict(format!(
                "Rows have been written to {title}, so it was not dropped. To drop it with them, leave out EXPECT EMPTY. \
                 To keep it, remove the statement."
            )));
        }
        Ok(())
    }
}

/// A space and a sentence on what has changed since the table had `version`, found in its metadata log.
pub(super) async fn changes_since(table: &Table, version: &str) -> String {
    let read = |file: String| async move { TableMetadata::parse(&file, table.files.read(&file).await?) };
    let newest_first = table.metadata.previous_files().unwrap_or_default().into_iter().rev();
    let mut log = stream::iter(newest_first).map(read).buffered(CONCURRENT_READS);
    while let Some(Ok(earlier)) = log.next().await {
        if earlier.version().eq_ignore_ascii_case(version) {
            return format!(" Changed since: {}.", changes(earlier.definition(), table.metadata.definition()).0);
        }
    }
    " Its metadata log has no such version: it may be another table's.".into()
}

/// What another writer did, in a plan's words, and the IDs of the fields that it did it to.
pub(super) fn changes(before: &Definition, now: &Definition) -> (String, HashSet<i32>) {
    let in_schema = differences(&before.schema, &now.schema, &|id| id <= before.history.last_column_id);
    let mut changes =
        in_schema.iter().map(|found| [Some(found.op), found.name.as_deref()].iter().flatten().join(" ")).collect_vec();
    let parts = [
        (before.format_version != now.format_version, "upgrade_format"),
        (before.partitioning != now.partitioning, "the partitioning"),
        (before.sort_order != now.sort_order, "the sort order"),
    ];
    changes.extend(parts.iter().filter(|(differs, _)| *differs).map(|(_, part)| part.to_string()));
    let keys = before.properties.keys().merge(now.properties.keys()).dedup();
    let keys = keys.filter(|key| is_versioned(key) && before.properties.get(*key) != now.properties.get(*key));
    changes
        .extend(keys.map(|key| if key == REWRITES { "its data files".into() } else { format!("the property {key}") }));
    if changes.len() > NAMED_CHANGES {
        let more = changes.split_off(NAMED_CHANGES).len();
        changes.push(format!("and {more} more"));
    }
    (changes.join(", "), in_schema.iter().filter_map(|found| found.field_id).collect())
}
