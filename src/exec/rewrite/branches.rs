//! The files of each branch, and the snapshot that replaces them. A manifest is read once, whoever else commits.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::ManifestFile;
use itertools::Itertools;

use super::late::{LateRows, Owed};
use super::setup::Setup;
use super::task::{self, RewriteTask, TaskResult};
use crate::error::Result;
use crate::exec::scan::{DeleteIndex, FileScanTask, by_content, check_readable, list_deletes};
use crate::progress::Reporter;
use crate::table::format::{CONCURRENT_READS, ContentFile, FileKey, Manifest, manifests};
use crate::table::io::in_parallel;
use crate::table::transaction::{ManifestEdit, SnapshotUpdate};

/// The result of each task, by its key.
pub(super) type Results = HashMap<String, TaskResult>;
/// What is known of a table's files, which serves every attempt.
#[derive(Default)]
pub(super) struct Known {
    /// The listing of a data manifest, by its location and the keys of all that applies to its files.
    listings: HashMap<(String, Arc<[String]>), Arc<Listing>>,
    late_rows: LateRows,
}

/// Branches that have one head.
pub(super) struct BranchHead {
    pub branches: Vec<String>,
    pub snapshot_id: i64,
    pub owed: Arc<Owed>,
    data: Vec<Arc<Listing>>,
    deletes: Vec<(ManifestFile, Vec<FileKey>)>,
}

/// One data manifest, with the tasks for its files.
pub(super) struct Listing {
    listed: ManifestFile,
    /// The files that may change, each with its key.
    tasks: Vec<(String, RewriteTask)>,
    /// The hashes of the locations of all its files.
    locations: HashSet<u64>,
    /// The delete files that its other files need.
    needed: HashSet<FileKey>,
    /// The edit of this manifest. It is kept, with the manifests that were written for it, for the next attempt.
    edit: OnceLock<Option<Arc<ManifestEdit>>>,
}

impl BranchHead {
    /// The branch heads that have data, with `main` first.
    pub async fn all(setup: &Arc<Setup>, known: &mut Known, progress: &Reporter) -> Result<Vec<Self>> {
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
        known: &mut Known,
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

        let owed = known.late_rows.owed_at(setup, id, progress).await?;

        let new = data.iter().filter(|listed| !known.listings.contains_key(&key(listed))).cloned().collect_vec();
        let task = progress.start("Reading manifests", new.len());
        let shared = (setup.clone(), index.clone());
        let read = move |listed| in_parallel(Listing::read(shared.0.clone(), listed, shared.1.clone(), Arc::default()));
        let mut listings = stream::iter(new).map(read).buffer_unordered(CONCURRENT_READS).boxed();
        while let Some(listing) = listings.try_next().await? {
            known.listings.insert(key(&listing.listed), listing.into());
            task.finish_file();
        }

        // The few manifests with patched files are read again, for tasks that have the patches.
        let mut listings = data.iter().map(|listed| known.listings[&key(listed)].clone()).collect_vec();
        let patched: HashSet<u64> = owed.patches.keys().map(|location| hash(location)).collect();
        for listing in listings.iter_mut().filter(|listing| !listing.locations.is_disjoint(&patched)) {
            *listing = Listing::read(setup.clone(), listing.listed.clone(), index.clone(), owed.clone()).await?.into();
        }
        Ok(Self { branches, snapshot_id: id, owed, data: listings, deletes })
    }

    pub fn tasks(&self) -> impl Iterator<Item = &(String, RewriteTask)> {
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
            staying.flat_map(|(_, task)| task.scan.deletes.files(&task.scan.file)).map(ContentFile::key).collect();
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
    async fn read(setup: Arc<Setup>, listed: ManifestFile, index: Arc<DeleteIndex>, owed: Arc<Owed>) -> Result<Self> {
        let manifest = Manifest::read_whole(setup.table(), &listed).await?;
        setup.reader.check_spec(&listed, &manifest)?;
        let locations = manifest.files.iter().map(|file| hash(&file.file_path)).collect();
        let mut tasks = vec![];
        let mut needed = HashSet::new();
        for file in manifest.files {
            let deletes = index.for_file(&file);
            let patch = owed.patches.get(&file.file_path).cloned();
            if patch.is_none() && !task::may_change(&setup, &file) {
                needed.extend(deletes.files(&file).map(ContentFile::key));
                continue;
            }
            let parquet_deletes = deletes.files(&file).filter(|deletes| deletes.content_offset.is_none());
            [&file].into_iter().chain(parquet_deletes).try_for_each(|file| check_readable(&setup.reader, file))?;
            let task = RewriteTask { scan: FileScanTask { file, deletes }.into(), patch };
            tasks.push((task::key(&task), task));
        }
        Ok(Self { listed, tasks, locations, needed, edit: OnceLock::new() })
    }

    fn to_edit(&self, setup: &Setup, results: &Results) -> Option<Arc<ManifestEdit>> {
        let rewritten =
            self.tasks.iter().filter_map(|(key, task)| Some((task.scan.file.key(), results[key].files.clone()?)));
        let (removed, added): (HashSet<_>, Vec<_>) = rewritten.unzip();
        (!removed.is_empty())
            .then(|| ManifestEdit::replacing(&setup.after, &self.listed, removed, added.concat()).into())
    }
}

fn hash(location: &str) -> u64 {
    FixedState::default().hash_one(location)
}
