//! A loaded table, and where its files are.

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;

use super::TableName;
use crate::error::{Error, Result};
use crate::table::io::{FileAccess, redact};
use crate::table::metadata::TableMetadata;

pub(super) const PLANNED_LOCATION: &str = "dry-run://table";

/// A table as it was at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub name: TableName,
    pub metadata: Arc<TableMetadata>,
    /// Where `metadata` is stored, as the table's own metadata log would spell it.
    pub metadata_location: String,
    /// Reaches the table's files: with its credentials, and relative locations resolved.
    pub files: FileAccess,
    /// The folder that it was found in, if its catalog keeps tables by folder.
    pub folder: Option<String>,
    /// Whether it is not in its catalog yet, so that its first commit creates it.
    pub is_staged: bool,
    /// In a dry run, the number of the first record of its lineage whose values are in no file.
    pub dry_run_since: Option<u32>,
}

impl Table {
    pub(crate) fn new(
        name: &TableName,
        metadata: TableMetadata,
        metadata_location: String,
        files: &FileAccess,
    ) -> Self {
        let files = files.clone().with_table_location(metadata.location());
        Self {
            name: name.clone(),
            metadata: Arc::new(metadata),
            metadata_location,
            files,
            folder: None,
            is_staged: false,
            dry_run_since: None,
        }
    }

    pub(super) fn staged(name: &TableName, metadata: TableMetadata, files: &FileAccess) -> Self {
        Self { is_staged: true, ..Self::new(name, metadata, String::new(), files) }
    }

    /// The table as its catalog found it in `folder`. A copy names the original's folder, where it must write nothing.
    pub(super) fn found_in(self, folder: String) -> Self {
        let table = Self { folder: Some(folder), ..self };
        let Some(rebase) = table.rebase() else { return table };
        let refusal = Error::Invalid(format!(
            "{} was copied or moved, and its new files would go to where it was: {}. \
             To work on the copy, redirect its stored locations: --rebase {rebase}",
            table.name,
            redact(table.metadata.location())
        ));
        Self { files: table.files.refusing_writes(refusal), ..table }
    }

    /// Whether `later` is this table, and not a new one under its name. One of format 1 may have gained its UUID since.
    pub(crate) fn is_same_table(&self, later: &Self) -> bool {
        self.metadata.uuid().is_none_or(|uuid| Some(uuid) == later.metadata.uuid())
    }

    /// Whether a dry run has created it without a location, so that it has no folder.
    pub(crate) fn is_only_planned(&self) -> bool {
        self.metadata.location() == PLANNED_LOCATION
    }

    /// Whether nothing was committed between the two. Not every catalog tells where the metadata is.
    pub(crate) fn is_same_version(&self, later: &Self) -> bool {
        let updated = |table: &Self| table.metadata.get::<i64>("last-updated-ms").ok();
        self.is_same_table(later)
            && self.metadata_location == later.metadata_location
            && updated(self) == updated(later)
    }

    /// The `OLD=NEW` that leads from the stored location to the table's folder, and serves its neighbours too.
    pub(crate) fn rebase(&self) -> Option<String> {
        let mut old = self.metadata.location();
        let mut new = self.folder.as_deref()?;
        if is_same_folder(&self.files.absolute(old).ok()?, new) {
            return None;
        }
        for _ in 0..=self.name.namespace.len() {
            let ((above_old, old_name), (above_new, new_name)) = old.rsplit_once('/').zip(new.rsplit_once('/'))?;
            // Neither may shrink to a bare scheme, or to nothing.
            if old_name != new_name
                || [above_old, above_new].iter().any(|above| above.is_empty() || above.ends_with('/'))
            {
                break;
            }
            old = above_old;
            new = above_new;
        }
        Some(format!("{}={}", redact(old), redact(new)))
    }

    /// The metadata files that a commit of `next` pushes out of the log, if the table wants them deleted.
    pub(super) fn expired_by(&self, next: &TableMetadata) -> Vec<String> {
        if !deletes_old_versions(next) {
            return vec![];
        }
        let (Ok(mut before), Ok(kept)) = (self.metadata.previous_files(), next.previous_files()) else { return vec![] };
        let kept: HashSet<_> = kept.iter().collect();
        before.retain(|file| !kept.contains(file) && file.contains(".metadata.json"));
        before
    }
}

pub(super) fn deletes_old_versions(metadata: &TableMetadata) -> bool {
    metadata.property("write.metadata.delete-after-commit.enabled") == Some(true)
}

/// A location as it is stored in a table: a URL without a trailing slash, whatever the working directory is later.
pub(super) fn stored_form(location: &str) -> Result<String> {
    let unmoved = FileAccess::default();
    let absolute = unmoved.absolute(location)?;
    let scheme = if unmoved.is_local(location)? { "file://" } else { "" };
    Ok(format!("{scheme}{}", absolute.trim_end_matches('/')))
}

/// Whether two paths are one folder, as they may be through a link.
fn is_same_folder(a: &str, b: &str) -> bool {
    a == b || fs::canonicalize(a).is_ok_and(|a| fs::canonicalize(b).is_ok_and(|b| a == b))
}
