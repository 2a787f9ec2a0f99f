//! What one snapshot did to the data files of its parent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{DataContentType, ManifestFile};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::super::setup::Setup;
use crate::error::Result;
use crate::exec::scan::{DeleteIndex, FileScanTask, TableReader, by_content};
use crate::table::format::{CONCURRENT_READS, ContentFile, Manifest, manifests};
use crate::table::metadata::Snapshot;

/// `false` if the summary proves that the snapshot wrote no row of an earlier one again.
pub(super) fn may_move_rows(snapshot: &Snapshot) -> bool {
    let removes_no_file = snapshot.property("total-data-files").is_some() && snapshot.count("deleted-data-files") == 0;
    match snapshot.operation() {
        Some("append") => false,
        // Whoever deletes by equality writes whole rows, and has read none.
        _ if removes_no_file && snapshot.count("added-equality-deletes") > 0 => false,
        Some("replace" | "delete") => !removes_no_file,
        _ => true,
    }
}

pub(super) struct ChangeReader {
    reader: Arc<TableReader>,
    /// The live files of the manifests that were read last.
    manifests: HashMap<String, Arc<[ContentFile]>>,
}

pub(super) struct Change<'a> {
    reader: &'a mut ChangeReader,
    pub snapshot: &'a Snapshot,
    pub removed: Vec<ContentFile>,
    pub added: Vec<ContentFile>,
    /// The data manifests of the snapshot.
    data: Vec<ManifestFile>,
    /// The delete manifests of the parent, and of the snapshot.
    deletes: [Vec<ManifestFile>; 2],
}

/// The delete files before and after a snapshot.
pub(super) struct DeleteChange {
    reader: Arc<TableReader>,
    pub before: DeleteIndex,
    pub after: DeleteIndex,
}

impl ChangeReader {
    pub fn new(setup: &Setup) -> Self {
        Self { reader: setup.reader.clone(), manifests: HashMap::new() }
    }

    pub async fn change<'a>(&'a mut self, parent: &Snapshot, snapshot: &'a Snapshot) -> Result<Change<'a>> {
        let table = &self.reader.table;
        let (before, after) = futures::try_join!(manifests(table, parent), manifests(table, snapshot))?;
        let in_parent = locations(&before);
        let in_snapshot = locations(&after);
        self.manifests.retain(|location, _| in_parent.contains(location));

        let (old_data, old_deletes) = by_content(before);
        let (data, deletes) = by_content(after);
        let gone = self.files(old_data.iter().filter(|listed| !in_snapshot.contains(&listed.manifest_path))).await?;
        let new = self.files(data.iter().filter(|listed| !in_parent.contains(&listed.manifest_path))).await?;
        let (removed, added) = (except(&gone, &new), except(&new, &gone));
        Ok(Change { reader: self, snapshot, removed, added, data, deletes: [old_deletes, deletes] })
    }

    /// The data files that a snapshot says it removed, and those that it added. Its parent need not be there.
    pub async fn entries(&self, snapshot: &Snapshot) -> Result<[Vec<ContentFile>; 2]> {
        let table = &self.reader.table;
        let (mut removed, mut added) = (vec![], vec![]);
        for listed in manifests(table, snapshot).await?.iter().filter(|it| it.added_snapshot_id == snapshot.snapshot_id)
        {
            let manifest = Manifest::read_whole(table, listed).await?;
            removed.extend(manifest.deleted);
            added.extend(manifest.files.into_iter().filter(|file| file.is_added));
        }
        Ok([removed, added].map(|files| files.into_iter().filter(|it| it.content == DataContentType::Data).collect()))
    }

    async fn files(&mut self, listed: impl Iterator<Item = &ManifestFile>) -> Result<Vec<Arc<[ContentFile]>>> {
        let listed = listed.collect_vec();
        let table = &self.reader.table;
        let unread = listed.iter().filter(|listed| !self.manifests.contains_key(&listed.manifest_path));
        let reads = unread.map(async |listed| {
            Manifest::read_whole(table, listed)
                .await
                .map(|manifest| (listed.manifest_path.clone(), manifest.files.into()))
        });
        let read: Vec<_> = stream::iter(reads.collect_vec()).buffered(CONCURRENT_READS).try_collect().await?;
        self.manifests.extend(read);
        Ok(listed.iter().map(|listed| self.manifests[&listed.manifest_path].clone()).collect())
    }
}

impl Change<'_> {
    /// Whether every row that it wrote again is as it was. Our own rewrites only give values to new fields.
    pub fn keeps_rows(&self) -> bool {
        self.snapshot.operation() == Some("replace") || self.snapshot.is_ours()
    }

    /// The files that stay, and of which it may have deleted rows in order to write them again.
    pub async fn thinned(&mut self) -> Result<Vec<ContentFile>> {
        let [before, after] = &self.deletes;
        if self.keeps_rows() || self.added.is_empty() || locations(after).is_subset(&locations(before)) {
            return Ok(vec![]);
        }
        let deletes = self.deletes().await?;
        let added: HashSet<_> = self.added.iter().map(|file| &file.file_path).collect();
        let keys =
            |index: &DeleteIndex, file| index.for_file(file).files(file).map(ContentFile::key).collect::<HashSet<_>>();
        let manifests = self.reader.files(self.data.iter()).await?;
        let staying = manifests.iter().flat_map(|files| files.iter()).filter(|file| !added.contains(&file.file_path));
        Ok(staying
            .filter(|file| !keys(&deletes.after, file).is_subset(&keys(&deletes.before, file)))
            .cloned()
            .collect())
    }

    pub async fn deletes(&mut self) -> Result<DeleteChange> {
        let reader = self.reader.reader.clone();
        let before = DeleteIndex::new(
            &reader,
            self.reader.files(self.deletes[0].iter()).await?.iter().flat_map(|files| files.to_vec()).collect(),
        );
        let after = DeleteIndex::new(
            &reader,
            self.reader.files(self.deletes[1].iter()).await?.iter().flat_map(|files| files.to_vec()).collect(),
        );
        Ok(DeleteChange { reader, before, after })
    }
}

impl DeleteChange {
    /// The file as the parent had it.
    pub fn old(&self, file: &ContentFile) -> FileScanTask {
        FileScanTask { file: file.clone(), deletes: self.before.for_file(file) }
    }

    /// The positions in a file that stays which the snapshot deleted.
    pub async fn positions(&self, file: &ContentFile) -> Result<RoaringTreemap> {
        let before = self.before.for_file(file).positions(&self.reader, file).await?;
        Ok(self.after.for_file(file).positions(&self.reader, file).await? - before)
    }
}

fn locations(listed: &[ManifestFile]) -> HashSet<String> {
    listed.iter().map(|listed| listed.manifest_path.clone()).collect()
}

/// The files of some manifests that others do not have.
fn except(some: &[Arc<[ContentFile]>], others: &[Arc<[ContentFile]>]) -> Vec<ContentFile> {
    let others: HashSet<_> = others.iter().flat_map(|files| files.iter()).map(|file| &file.file_path).collect();
    some.iter().flat_map(|files| files.iter()).filter(|file| !others.contains(&file.file_path)).cloned().collect()
}
