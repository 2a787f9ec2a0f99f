//! The files of each branch, and the snapshot that replaces them. A manifest is read once, whoever else commits.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::ManifestFile;
use itertools::Itertools;

use super::setup::Setup;
use super::task::{self, TaskResult};
use crate::error::Result;
use crate::exec::scan::{DeleteIndex, FileScanTask, by_content, check_readable, list_deletes};
use crate::progress::Reporter;
use crate::table::format::{CONCURRENT_READS, ContentFile, FileKey, Manifest, manifests};
use crate::table::io::in_parallel;
use crate::table::transaction::{ManifestEdit, SnapshotUpdate};

/// The result of each task, by its key.
pub(super) type Results = HashMap<String, TaskResult>;
/// The listing of a data manifest, by its location and those of the delete manifests beside it.
pub(super) type Listings = HashMap<(String, Arc<[String]>), Arc<Listing>>;

/// Branches that have one head.
pub(super) struct BranchHead {
    pub branches: Vec<String>,
    data: Vec<Arc<Listing>>,
    deletes: Vec<(ManifestFile, Vec<FileKey>)>,
}

/// One data manifest, with the tasks for its files.
pub(super) struct Listing {
    listed: ManifestFile,
    /// The files that may change, each with its key.
    tasks: Vec<(String, Arc<FileScanTask>)>,
    /// The delete files that its other files need.
    needed: HashSet<FileKey>,
    /// The edit of this manifest. It is kept, with the manifests that were written for it, for the next attempt.
    edit: OnceLock<Option<Arc<ManifestEdit>>>,
}

impl BranchHead {
    /// The branch heads that have data, with `main` first.
    pub async fn all(setup: &Arc<Setup>, known: &mut Listings, progress: &Reporter) -> Result<Vec<Self>> {
        let mut names = setup.table().metadata.branches()?.into_iter().collect_vec();
        names.sort_by_key(|(name, _)| name != "main");
        let mut heads = vec![];
        for id in names.iter().filter_map(|(_, head)| *head).unique().collect_vec() {
            let branches = names.iter().filter(|(_, head)| *head == Some(id)).map(|(name, _)| name.clone()).collect();
            heads.push(Self::read(setup, id, branches, known, progress).await?);
        }
        Ok(heads)
    }

    async fn read(
        setup: &Arc<Setup>,
        id: i64,
        branches: Vec<String>,
        known: &mut Listings,
        progress: &Reporter,
    ) -> Result<Self> {
        let table = setup.table();
        let (data, delete_manifests) = by_content(manifests(table, &table.metadata.snapshot(id)?).await?);
        let delete_paths: Arc<[String]> = delete_manifests.iter().map(|listed| listed.manifest_path.clone()).collect();
        let reader = setup.reader.clone();
        let key = |listed: &ManifestFile| (listed.manifest_path.clone(), delete_paths.clone());
        let read = move |listed: ManifestFile| {
            let reader = reader.clone();
            async move { list_deletes(&reader, vec![listed.clone()]).await.map(|files| (listed, files)) }
        };
        let listed: Vec<_> =
            stream::iter(delete_manifests).map(read).buffered(CONCURRENT_READS).boxed().try_collect().await?;
        let deletes =
            listed.iter().map(|(it, files)| (it.clone(), files.iter().map(ContentFile::key).collect())).collect();
        let index =
            Arc::new(DeleteIndex::new(&setup.reader, listed.into_iter().flat_map(|(_, files)| files).collect()));

        let new = data.iter().filter(|listed| !known.contains_key(&key(listed))).cloned().collect_vec();
        let task = progress.start("Reading manifests", new.len());
        let shared = setup.clone();
        let read = move |listed| in_parallel(Listing::read(shared.clone(), listed, index.clone()));
        let mut listings = stream::iter(new).map(read).buffer_unordered(CONCURRENT_READS).boxed();
        while let Some(listing) = listings.try_next().await? {
            known.insert(key(&listing.listed), listing.into());
            task.finish_file();
        }
        Ok(Self { branches, data: data.iter().map(|listed| known[&key(listed)].clone()).collect(), deletes })
    }

    pub fn tasks(&self) -> impl Iterator<Item = &(String, Arc<FileScanTask>)> {
        self.data.iter().flat_map(|listing| &listing.tasks)
    }

    /// The snapshot that replaces this head's rewritten files, or `None` if there are none.
    pub fn snapshot(&self, snapshot_id: i64, setup: &Setup, results: &Results) -> Option<SnapshotUpdate> {
        let edit = |listing: &Arc<Listing>| listing.edit.get_or_init(|| listing.to_edit(setup, results)).clone();
        let mut edits = self.data.iter().filter_map(edit).collect_vec();
        if edits.is_empty() {
            return None;
        }

        let staying = self.tasks().filter(|(key, _)| results[key].files.is_none());
        let mut needed: HashSet<_> =
            staying.flat_map(|(_, scan)| scan.deletes.files(&scan.file)).map(ContentFile::key).collect();
        needed.extend(self.data.iter().flat_map(|listing| &listing.needed).cloned());
        for (listed, files) in &self.deletes {
            let unneeded: HashSet<_> = files.iter().filter(|file| !needed.contains(file)).cloned().collect();
            if !unneeded.is_empty() {
                edits.push(ManifestEdit::replacing(&setup.after, listed, unneeded, vec![]).into());
            }
        }
        Some(SnapshotUpdate { snapshot_id, branches: self.branches.clone(), edits })
    }
}

impl Listing {
    async fn read(setup: Arc<Setup>, listed: ManifestFile, index: Arc<DeleteIndex>) -> Result<Self> {
        let manifest = Manifest::read_whole(setup.table(), &listed).await?;
        setup.reader.check_spec(&listed, &manifest)?;
        let mut tasks = vec![];
        let mut needed = HashSet::new();
        for file in manifest.files {
            let deletes = index.for_file(&file);
            if !task::may_change(&setup, &file) {
                needed.extend(deletes.files(&file).map(ContentFile::key));
                continue;
            }
            let parquet_deletes = deletes.files(&file).filter(|deletes| deletes.content_offset.is_none());
            [&file].into_iter().chain(parquet_deletes).try_for_each(|file| check_readable(&setup.reader, file))?;
            let scan = FileScanTask { file, deletes };
            tasks.push((task::key(&scan), scan.into()));
        }
        Ok(Self { listed, tasks, needed, edit: OnceLock::new() })
    }

    fn to_edit(&self, setup: &Setup, results: &Results) -> Option<Arc<ManifestEdit>> {
        let rewritten =
            self.tasks.iter().filter_map(|(key, scan)| Some((scan.file.key(), results[key].files.clone()?)));
        let (removed, added): (HashSet<_>, Vec<_>) = rewritten.unzip();
        (!removed.is_empty())
            .then(|| ManifestEdit::replacing(&setup.after, &self.listed, removed, added.concat()).into())
    }
}
