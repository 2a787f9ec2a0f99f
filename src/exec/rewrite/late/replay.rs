//! Following late rows from file to file, one snapshot after the other.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexSet;
use itertools::Itertools;
use roaring::{MultiOps, RoaringTreemap};

use super::super::patch::{Donor, Patch, Placement};
use super::Owed;
use super::changes::{Change, DeleteChange};
use super::columns::{ColumnIndex, LateColumns};
use super::matching::{Matcher, Motion, count};
use super::past_file::{PastFile, Selection};
use crate::error::Result;
use crate::evolve::model::Column;
use crate::exec::scan::FileScanTask;
use crate::table::format::{CONCURRENT_READS, ContentFile, FieldPath};
use crate::table::metadata::Snapshot;

#[derive(Clone)]
pub(super) struct Replay {
    columns: Arc<LateColumns>,
    late_files: Vec<Arc<PastFile>>,
    /// The place of a late file, with the columns that some of its rows are still owed.
    donors: IndexSet<(usize, Vec<ColumnIndex>)>,
    /// The rows of live files that are owed values, by location.
    placed: HashMap<String, Arc<[Placement]>>,
    /// Compactions whose rows are not matched yet. A later one mostly takes their files, which then are never read.
    pending: Vec<Move>,
    unplaced: u64,
    pub hidden_until_ms: Option<i64>,
}

/// Rows that have left their files, and the files that may have them now.
#[derive(Clone, Default)]
struct Move {
    sources: Vec<Source>,
    targets: Vec<Arc<PastFile>>,
}

#[derive(Clone)]
struct Source {
    file: Arc<PastFile>,
    /// The rows that left, if the file stayed.
    only: Option<RoaringTreemap>,
    /// The file itself as a donor, if it is late.
    donor: Option<u32>,
    placed: Arc<[Placement]>,
}

impl Source {
    fn is_owed(&self) -> bool {
        self.donor.is_some() || !self.placed.is_empty()
    }

    /// The donors of a row, with its position in each.
    fn origins(&self, position: u32) -> impl Iterator<Item = (u32, u32)> {
        let first = self.placed.partition_point(|placement| placement.position < position);
        let placed = self.placed[first..].iter().take_while(move |placement| placement.position == position);
        let own = self.donor.map(|donor| (donor, position));
        own.into_iter().chain(placed.map(|placement| (placement.donor, placement.donor_position)))
    }
}

impl Replay {
    pub fn new(columns: &Arc<LateColumns>) -> Self {
        Self {
            columns: columns.clone(),
            late_files: vec![],
            donors: IndexSet::new(),
            placed: HashMap::new(),
            pending: vec![],
            unplaced: 0,
            hidden_until_ms: None,
        }
    }

    /// Counts what a snapshot may have lost, if its parent has expired, and with that the files that it removed.
    pub fn count_expired(&mut self, snapshot: &Snapshot, [removed, added]: &[Vec<ContentFile>; 2]) {
        let columns = &self.columns;
        let late = removed.iter().filter(|file| !snapshot.is_ours() && columns.may_be_late(file));
        let vacant = added.iter().map(|file| columns.most_vacancies(file)).sum();
        self.unplaced += late.map(|file| file.record_count).sum::<u64>().min(vacant);
    }

    pub async fn follow(&mut self, change: &mut Change<'_>) -> Result<()> {
        change.added.retain(|file| self.columns.most_vacancies(file) > 0);
        let thinned = change.thinned().await?;
        // Our own rewrites convert the late files that they remove.
        let finds_donors = !change.snapshot.is_ours() && !change.added.is_empty();
        let left: HashSet<_> = change.removed.iter().chain(&thinned).map(|file| file.file_path.clone()).collect();
        let is_touched = |pending: &mut Move| pending.targets.iter().any(|file| left.contains(file.location()));
        let touched = self.pending.extract_if(.., is_touched).collect_vec();
        let matters = |file| self.may_be_owed(file, finds_donors);
        if touched.is_empty() && !change.removed.iter().chain(&thinned).any(matters) {
            return Ok(());
        }

        let deletes = change.deletes().await?;
        let motion = match change.keeps_rows() {
            true if change.snapshot.is_ours() => Motion::Extended,
            true => Motion::Copied,
            false => Motion::Changed,
        };
        let mut moved = Move::default();
        for pending in touched {
            let has_no_deletes = |file: &Arc<PastFile>| deletes.before.for_file(&file.scan.file).is_empty();
            if motion == Motion::Copied && pending.targets.iter().all(has_no_deletes) {
                moved.sources.extend(pending.sources);
                moved.targets.extend(pending.targets.into_iter().filter(|file| !left.contains(file.location())));
            } else {
                self.resolve(pending, Motion::Copied).await?;
            }
        }

        let leaving = change.removed.iter().map(|file| (file, false)).chain(thinned.iter().map(|file| (file, true)));
        let (owed, others): (Vec<_>, _) = leaving.partition(|(file, _)| self.may_be_owed(file, finds_donors));
        moved.sources.extend(self.sources(owed, &deletes, finds_donors).await?);
        for file in &change.removed {
            self.placed.remove(&file.file_path);
        }
        if !moved.sources.iter().any(Source::is_owed) {
            return Ok(());
        }
        let may_have_them = |new: &&ContentFile| {
            motion != Motion::Copied
                || moved.sources.iter().any(|old| self.columns.may_share_rows(&old.file.scan.file, new))
        };
        let added = change.added.iter().filter(may_have_them);
        let added = added.map(|file| FileScanTask { file: file.clone(), deletes: deletes.after.for_file(file) });
        moved.targets.extend(self.open(added.collect()).await?);
        if motion == Motion::Copied {
            self.pending.push(moved);
            return Ok(());
        }
        // Rows that were NULL by right explain some of the NULLs that were written.
        let others = others.into_iter().filter(|(file, _)| self.columns.most_vacancies(file) > 0).collect();
        moved.sources.extend(self.sources(others, &deletes, false).await?);
        self.resolve(moved, motion).await
    }

    /// Matches what is pending, and gives the patches.
    pub async fn finish(&mut self) -> Result<Owed> {
        for pending in std::mem::take(&mut self.pending) {
            self.resolve(pending, Motion::Copied).await?;
        }
        let patches = self.placed.iter().map(|(location, placed)| (location.clone(), Arc::new(self.patch(placed))));
        Ok(Owed {
            patches: patches.collect(),
            unplaced: self.unplaced,
            hidden_until_ms: self.hidden_until_ms,
            history: vec![],
        })
    }

    fn patch(&self, placed: &[Placement]) -> Patch {
        let mut used = IndexSet::new();
        let renumber = |old: &Placement| Placement { donor: used.insert_full(old.donor).0 as u32, ..*old };
        let placements = placed.iter().map(renumber).collect();
        let donors = used.into_iter().map(|donor| {
            let (file, columns) = &self.donors[donor as usize];
            let file = ContentFile { stats: Default::default(), ..self.late_files[*file].scan.file.clone() };
            Donor { file, field_ids: self.columns.wanted(columns) }
        });
        Patch { donors: donors.collect(), placements }
    }

    fn may_be_owed(&self, file: &ContentFile, finds_donors: bool) -> bool {
        self.placed.contains_key(&file.file_path) || finds_donors && self.columns.may_be_late(file)
    }

    async fn open(&self, files: Vec<FileScanTask>) -> Result<Vec<Arc<PastFile>>> {
        let opened = files.into_iter().map(|scan| PastFile::open(self.columns.setup.clone(), scan));
        stream::iter(opened.collect_vec()).buffered(CONCURRENT_READS).try_collect().await
    }

    /// The rows that left these files, each of which comes with whether it stays.
    async fn sources(
        &mut self,
        files: Vec<(&ContentFile, bool)>,
        deletes: &DeleteChange,
        finds_donors: bool,
    ) -> Result<Vec<Source>> {
        let mut scans = vec![];
        let mut selections = vec![];
        for (file, stays) in files {
            let only = if stays { Some(deletes.positions(file).await?) } else { None };
            if only.as_ref().is_none_or(|rows| !rows.is_empty()) {
                scans.push(deletes.old(file));
                selections.push(only);
            }
        }
        let mut sources = vec![];
        for (file, only) in self.open(scans).await?.into_iter().zip(selections) {
            let late = if finds_donors { self.columns.late_in(&file.stored) } else { vec![] };
            let donor = (!late.is_empty()).then(|| {
                self.late_files.push(file.clone());
                self.donors.insert_full((self.late_files.len() - 1, late)).0 as u32
            });
            let placed = self.placed.get(file.location()).cloned().unwrap_or_default();
            sources.push(Source { file, only, donor, placed });
        }
        Ok(sources)
    }

    /// Finds the rows of a move in its targets.
    fn resolve(&mut self, Move { mut sources, mut targets }: Move, motion: Motion) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            sources.retain(|source| motion == Motion::Changed || source.is_owed());
            let donors = sources.iter().flat_map(|source| source.placed.iter().map(|it| it.donor).chain(source.donor));
            let donors = donors.unique().map(|donor| &self.donors[donor as usize]).collect_vec();
            let owed = donors.iter().flat_map(|(_, columns)| columns).copied().unique().collect_vec();
            targets.retain(|target| {
                donors
                    .iter()
                    .any(|(file, columns)| self.hidden(&self.late_files[*file], columns, target).next().is_some())
            });

            let mut vacancies = vec![];
            let mut new = vec![];
            for file in targets {
                let by_column = self.vacancies(&file, &owed).await?;
                let rows = by_column.values().union();
                if !rows.is_empty() {
                    new.push(Selection { file, rows });
                    vacancies.push(by_column);
                }
            }
            if new.is_empty() {
                return Ok(());
            }
            let mut old = vec![];
            for source in &sources {
                old.push(Selection { file: source.file.clone(), rows: self.leaving(source, &owed, motion).await? });
            }

            let mut matcher = Matcher::new(&self.columns.setup, old, new);
            matcher.run(motion).await?;
            if count(&matcher.new) > 0 {
                let mut left = 0;
                for (source, old) in sources.iter().zip(&matcher.old) {
                    left += self.still_owed(source, &old.rows, &matcher.new).await?;
                }
                self.unplaced += count(&matcher.new).min(left);
            }

            matcher.pairs.sort_unstable_by_key(|(_, new)| *new);
            for pairs in matcher.pairs.chunk_by(|(_, one), (_, next)| one.0 == next.0) {
                let target = pairs[0].1.0 as usize;
                let mut placed = vec![];
                for ((source, old), (_, position)) in pairs {
                    for (donor, donor_position) in sources[*source as usize].origins(*old) {
                        let is_vacant = |column: &ColumnIndex| {
                            vacancies[target].get(column).is_some_and(|rows| rows.contains((*position).into()))
                        };
                        placed.extend(self.narrow(donor, is_vacant).map(|donor| Placement {
                            position: *position,
                            donor,
                            donor_position,
                        }));
                    }
                }
                if !placed.is_empty() {
                    self.placed.insert(matcher.new[target].file.location().clone(), placed.into());
                }
            }
            Ok(())
        })
    }

    /// The fields under which `target` has these columns, unless its writer had the donor's schema and so has copied them.
    fn hidden<'a>(
        &'a self,
        donor: &'a PastFile,
        columns: &'a [ColumnIndex],
        target: &'a PastFile,
    ) -> impl Iterator<Item = &'a FieldPath> {
        let is_new = |field: &Column| target.stored.contains(&field.id) && !donor.stored.contains(&field.id);
        let held = columns.iter().filter_map(|column| self.columns.held(*column, &target.stored));
        held.filter(move |path| path.field().walk().any(is_new))
    }

    /// How many of these rows of a source would be vacant in one of the targets, and are owed a value.
    async fn still_owed(&self, source: &Source, rows: &RoaringTreemap, targets: &[Selection]) -> Result<u64> {
        let mut owed: RoaringTreemap = source.placed.iter().map(|it| u64::from(it.position)).collect();
        if let Some(donor) = source.donor.filter(|_| !rows.is_empty()) {
            let columns = &self.donors[donor as usize].1;
            let paths = targets.iter().flat_map(|target| self.hidden(&source.file, columns, &target.file));
            for path in paths.unique_by(|path| path.field().id).collect_vec() {
                owed |= source.file.vacancies(path).await?;
            }
        }
        Ok(owed.intersection_len(rows))
    }

    /// The rows of a source that may be among the vacant rows of the targets.
    async fn leaving(&self, source: &Source, owed: &[ColumnIndex], motion: Motion) -> Result<RoaringTreemap> {
        let rows = match (source.donor, motion) {
            (Some(_), _) => source.file.live_rows().await?,
            (None, Motion::Changed) => self.vacancies(&source.file, owed).await?.values().union(),
            (None, _) => {
                source.file.live_rows().await?
                    & source.placed.iter().map(|it| u64::from(it.position)).collect::<RoaringTreemap>()
            }
        };
        Ok(source.only.iter().fold(rows, |rows, only| rows & only))
    }

    async fn vacancies(&self, file: &PastFile, owed: &[ColumnIndex]) -> Result<BTreeMap<ColumnIndex, RoaringTreemap>> {
        let mut by_column = BTreeMap::new();
        for column in owed {
            if let Some(path) = self.columns.held(*column, &file.stored) {
                by_column.insert(*column, file.vacancies(path).await?);
            }
        }
        Ok(by_column)
    }

    /// The donor, for those of its columns that no newer writer has set.
    fn narrow(&mut self, donor: u32, is_vacant: impl Fn(&ColumnIndex) -> bool) -> Option<u32> {
        let (file, columns) = &self.donors[donor as usize];
        if columns.iter().all(&is_vacant) {
            return Some(donor);
        }
        let narrowed = (*file, columns.iter().copied().filter(is_vacant).collect_vec());
        (!narrowed.1.is_empty()).then(|| self.donors.insert_full(narrowed).0 as u32)
    }
}
