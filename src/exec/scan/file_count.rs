//! Counting the data files that are live on any branch, each once.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::TryStreamExt;
use iceberg::spec::{ManifestContentType, ManifestFile};
use itertools::Itertools;

use super::reader::TableReader;
use crate::error::Result;
use crate::table::format::{Manifest, live_files};

/// The number of files under each partition spec. `branches` holds the manifests of each branch.
pub(super) async fn files_by_spec(
    reader: &Arc<TableReader>,
    branches: &[Vec<ManifestFile>],
) -> Result<HashMap<i32, u64>> {
    let data = branches.iter().flatten().filter(|manifest| manifest.content == ManifestContentType::Data);
    let listings = data.clone().counts_by(|manifest| &manifest.manifest_path);
    let mut counts = HashMap::new();
    let mut unread = vec![];
    for manifest in data.unique_by(|manifest| &manifest.manifest_path) {
        // A branch that lacks a manifest may have its files all the same, merged into another.
        let is_on_all_branches = listings[&manifest.manifest_path] == branches.len();
        match live_files(manifest) {
            Some(files) if is_on_all_branches => *counts.entry(manifest.partition_spec_id).or_default() += files,
            _ => unread.push(manifest.clone()),
        }
    }
    let list = |manifest: Manifest| Ok(manifest.files.into_iter().map(|file| (file.file_path, file.spec_id)).collect());
    let files: Vec<(String, i32)> = reader.map_manifests(unread, BTreeSet::new(), list).try_concat().await?;
    for (_, spec_id) in files.iter().unique() {
        *counts.entry(*spec_id).or_default() += 1;
    }
    Ok(counts)
}
