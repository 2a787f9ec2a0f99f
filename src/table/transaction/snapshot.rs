//! What a transaction does to the data of a branch.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use iceberg::spec::ManifestFile;

use super::summary::Changes;
use crate::evolve::model::{Definition, Schema};
use crate::table::format::{ContentFile, FileKey};

/// One new snapshot.
#[derive(Clone, Debug)]
pub(crate) struct SnapshotUpdate {
    /// The ID, which is the same in every attempt, so that the table itself can show whether an earlier one landed.
    pub snapshot_id: i64,
    /// The branches that move to the snapshot. They have one head.
    pub branches: Vec<String>,
    pub edits: Vec<Arc<ManifestEdit>>,
    /// Whether no row changes, so that streams and running writes may pass over it.
    pub keeps_rows: bool,
}

/// Files that come, and files of one manifest that go.
#[derive(Debug)]
pub(crate) struct ManifestEdit {
    pub(super) added: Vec<ContentFile>,
    /// The definition that `added` were written under.
    pub(super) definition: Definition,
    /// The manifest, and the files that leave it.
    pub(super) removed: Option<(ManifestFile, HashSet<FileKey>)>,
    /// The Puffin files that lose some vectors and keep others.
    pub(super) still_used: Arc<HashSet<String>>,
    /// The manifests that earlier attempts wrote for it, by snapshot, format version and schema ID. Each has the
    /// schema that this ID stood for, which may be another in the next attempt.
    pub(super) written: Mutex<HashMap<Attempt, (Arc<Schema>, Written)>>,
}

type Attempt = (i64, u8, i32);

/// The manifests that stand for an edit, and what they change.
pub(super) type Written = (Vec<ManifestFile>, Changes);

impl SnapshotUpdate {
    /// Adds `files`, which were written under `definition`, to `main`.
    pub fn append(definition: &Definition, files: Vec<ContentFile>) -> Self {
        let edits = vec![Arc::new(ManifestEdit::adding(definition, files))];
        Self { snapshot_id: Self::new_id(), branches: vec!["main".into()], edits, keeps_rows: false }
    }

    pub fn new_id() -> i64 {
        rand::random_range(1..=i64::MAX)
    }

    pub(super) fn removes_files(&self) -> bool {
        self.edits.iter().any(|edit| edit.removed.is_some())
    }
}

impl ManifestEdit {
    pub fn adding(definition: &Definition, added: Vec<ContentFile>) -> Self {
        Self {
            added,
            definition: definition.clone(),
            removed: None,
            still_used: Arc::default(),
            written: Mutex::default(),
        }
    }

    pub fn replacing(
        definition: &Definition,
        listed: &ManifestFile,
        removed: HashSet<FileKey>,
        added: Vec<ContentFile>,
    ) -> Self {
        Self { removed: Some((listed.clone(), removed)), ..Self::adding(definition, added) }
    }

    /// Tells it of the Puffin files of the vectors that stay, in any manifest.
    pub fn beside(self, still_used: Arc<HashSet<String>>) -> Self {
        Self { still_used, ..self }
    }
}
