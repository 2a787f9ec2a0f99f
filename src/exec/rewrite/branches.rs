//! The files of each branch, and the snapshot that replaces them. A manifest is read once, whoever else commits.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::ManifestFile;
use indexmap::IndexMap;
use itertools::Itertools;

use super::late::{LateRows, Owed};
use super::relayout::Selection;
use super::setup::Setup;
use super::task::{self, RewriteTask, TaskResult};
use crate::error::Result;
use crate::evolve::model::StepIndex;
use crate::exec::scan::{DeleteIndex, FileScanTask, by_content, check_readable, list_deletes, open, stored_ids};
use crate::progress::Reporter;
use crate::table::format::{CONCURRENT_READS, ContentFile, FileKey, Manifest, manifests};
use crate::table::io::in_parallel;
use crate::table::transaction::{ManifestEdit, SnapshotUpdate};

/// The result of each task, by its key.
pub(super) type Results = HashMap<String, TaskResult>;
/// A data manifest's location, those of the delete manifests, and whether its files may move.
type ListingKey = (String, Arc<[String]>, bool);

/// What is known of a table's files, which serves every attempt.
#[derive(Default)]
pub(super) struct Known {
    listings: HashMap<ListingKey, Arc<Listing>>,
    /// For each delete file, the purge whose values it holds.
    purging: HashMap<String, Option<StepIndex>>,
    late_rows: LateRows,
}

/// Branches that have one head.
pub(super) struct BranchHead {
    pub branches: Vec<String>,
    pub snapshot_id: i64,
    pub owed: Arc<Owed>,
    data: Vec<Arc<Listing>>,
    deletes: Vec<(ManifestFile, Vec<FileKey>)>,
    /// The delete files that hold purged values, each with that step.
    pub purged_deletes: HashMap<String, StepIndex>,
}

/// What decides the tasks of a head's files.
#[derive(Clone)]
struct Context {
    setup: Arc<Setup>,
    index: Arc<DeleteIndex>,
    purged_deletes: Arc<HashMap<String, StepIndex>>,
    selection: Option<Arc<Selection>>,
    owed: Arc<Owed>,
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
        // Only `main` changes its layout, so it then parts from the branches that have its head.
        let is_apart = |name: &str| name == "main" && setup.rewrite.relayout.is_some();
        let mut by_head = IndexMap::<_, Vec<_>>::new();
        for (name, head) in names {
            by_head.entry((head, is_apart(&name))).or_default().push(name);
        }
        let mut heads = vec![];
        for ((head, _), branches) in by_head {
            let Some(id) = head else { continue };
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
        let head = table.metadata.snapshot(id)?;
        let (data, delete_manifests) = by_content(manifests(table, &head).await?);
        let selection =
            if branches[0] == "main" { Selection::of(setup, &head, &data).await?.map(Arc::new) } else { None };
        let may_move = selection.is_some();
        let delete_paths: Arc<[String]> = delete_manifests.iter().map(|listed| listed.manifest_path.clone()).collect();
        let reader = setup.reader.clone();
        let key = |listed: &ManifestFile| (listed.manifest_path.clone(), delete_paths.clone(), may_move);
        let read = move |listed: ManifestFile| {
            let reader = reader.clone();
            async move { list_deletes(&reader, vec![listed.clone()]).await.map(|files| (listed, files)) }
        };
        let listed: Vec<_> =
            stream::iter(delete_manifests).map(read).buffered(CONCURRENT_READS).boxed().try_collect().await?;
        let deletes =
            listed.iter().map(|(it, files)| (it.clone(), files.iter().map(ContentFile::key).collect())).collect();
        let delete_files = listed.into_iter().flat_map(|(_, files)| files).collect_vec();
        let purged_deletes = purged_deletes(setup, &delete_files, &mut known.purging).await?;
        let context = Context {
            setup: setup.clone(),
            index: DeleteIndex::new(&setup.reader, delete_files).into(),
            purged_deletes: purged_deletes.clone().into(),
            selection,
            owed: Arc::default(),
        };
        let owed = known.late_rows.owed_at(setup, id, progress).await?;

        let new = data.iter().filter(|listed| !known.listings.contains_key(&key(listed))).cloned().collect_vec();
        let task = progress.start("Reading manifests", new.len());
        let shared = context.clone();
        let read = move |listed| in_parallel(Listing::read(listed, shared.clone()));
        let mut listings = stream::iter(new).map(read).buffer_unordered(CONCURRENT_READS).boxed();
        while let Some(listing) = listings.try_next().await? {
            known.listings.insert(key(&listing.listed), listing.into());
            task.finish_file();
        }

        // The few manifests with patched files are read again, for tasks that have the patches.
        let mut listings = data.iter().map(|listed| known.listings[&key(listed)].clone()).collect_vec();
        let patched: HashSet<u64> = owed.patches.keys().map(|location| hash(location)).collect();
        for listing in listings.iter_mut().filter(|listing| !listing.locations.is_disjoint(&patched)) {
            *listing =
                Listing::read(listing.listed.clone(), Context { owed: owed.clone(), ..context.clone() }).await?.into();
        }
        Ok(Self { branches, snapshot_id: id, owed, data: listings, deletes, purged_deletes })
    }

    pub fn tasks(&self) -> impl Iterator<Item = &(String, RewriteTask)> {
        self.data.iter().flat_map(|listing| &listing.tasks)
    }

    /// The snapshot that replaces this head's rewritten files, or `None` if there are none.
    pub fn snapshot(&self, snapshot_id: i64, setup: &Setup, results: &Results) -> Option<SnapshotUpdate> {
        let edit = |listing: &Arc<Listing>| listing.edit.get_or_init(|| listing.to_edit(setup, results)).clone();
        let mut edits = self.data.iter().filter_map(edit).collect_vec();
        if edits.is_empty() && self.purged_deletes.is_empty() {
            return None;
        }

        let staying = self.tasks().filter(|(key, _)| results[key].files.is_none());
        let mut needed: HashSet<_> =
            staying.flat_map(|(_, task)| task.scan.deletes.files(&task.scan.file)).map(ContentFile::key).collect();
        needed.extend(self.data.iter().flat_map(|listing| &listing.needed).cloned());
        let vectors = needed.iter().filter(|(_, offset)| offset.is_some());
        let still_used = Arc::new(vectors.map(|(location, _)| location.clone()).collect::<HashSet<_>>());
        for (listed, files) in &self.deletes {
            let unneeded: HashSet<_> = files.iter().filter(|file| !needed.contains(file)).cloned().collect();
            if !unneeded.is_empty() {
                edits.push(
                    ManifestEdit::replacing(&setup.after, listed, unneeded, vec![]).beside(still_used.clone()).into(),
                );
            }
        }
        let relayout = setup.rewrite.relayout.as_ref().map(|relayout| relayout.step);
        let mut steps = self.tasks().flat_map(|(key, _)| results[key].stats.steps.keys());
        let keeps_rows = self.purged_deletes.is_empty() && steps.all(|step| Some(*step) == relayout);
        Some(SnapshotUpdate { snapshot_id, branches: self.branches.clone(), edits, keeps_rows })
    }
}

impl Listing {
    async fn read(listed: ManifestFile, context: Context) -> Result<Self> {
        let Context { setup, index, purged_deletes, selection, owed } = context;
        let manifest = Manifest::read_whole(setup.table(), &listed).await?;
        setup.reader.check_spec(&listed, &manifest)?;
        let locations = manifest.files.iter().map(|file| hash(&file.file_path)).collect();
        let mut tasks = vec![];
        let mut needed = HashSet::new();
        for file in manifest.files {
            let deletes = index.for_file(&file);
            let patch = owed.patches.get(&file.file_path).cloned();
            let moves = selection.as_ref().is_some_and(|selection| selection.has(&file));
            if patch.is_none() && !moves && !task::may_change(&setup, &file) {
                needed.extend(deletes.files(&file).map(ContentFile::key));
                continue;
            }
            let parquet_deletes = deletes.files(&file).filter(|deletes| deletes.content_offset.is_none());
            [&file].into_iter().chain(parquet_deletes).try_for_each(|file| check_readable(&setup.reader, file))?;
            let freeing = deletes.files(&file).find_map(|deletes| purged_deletes.get(&deletes.file_path)).copied();
            let task = RewriteTask { scan: FileScanTask { file, deletes }.into(), patch, moves, freeing };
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

/// The delete files that hold purged values, as those with whole rows do. Each is opened once.
async fn purged_deletes(
    setup: &Setup,
    files: &[ContentFile],
    known: &mut HashMap<String, Option<StepIndex>>,
) -> Result<HashMap<String, StepIndex>> {
    let purged = &setup.rewrite.purged;
    let is_new = |file: &&ContentFile| {
        !purged.is_empty() && file.content_offset.is_none() && !known.contains_key(&file.file_path)
    };
    let look = async |file: &ContentFile| {
        check_readable(&setup.reader, file)?;
        let stored = stored_ids(&setup.reader, file, open(&setup.reader, file, Default::default()).await?.fields())?;
        let step = purged.iter().find(|(id, _)| stored.contains(id)).map(|(_, step)| *step);
        Result::<_>::Ok((file.file_path.clone(), step))
    };
    let looks = files.iter().filter(is_new).map(look).collect_vec();
    known.extend(stream::iter(looks).buffer_unordered(CONCURRENT_READS).try_collect::<Vec<_>>().await?);
    Ok(files.iter().filter_map(|file| Some((file.file_path.clone(), (*known.get(&file.file_path)?)?))).collect())
}

fn hash(location: &str) -> u64 {
    FixedState::default().hash_one(location)
}
