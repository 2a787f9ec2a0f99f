//! What an expiry removes, and which files it would then delete. Nothing here writes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use itertools::Itertools;
use roaring::RoaringBitmap;

use super::deletion::Deletion;
use super::folders::Folders;
use super::reach::{Content, Reach};
use super::residue::Residue;
use crate::error::{Result, invalid};
use crate::evolve::model::{
    Erasure, Event, Expiry, ExpiryReport, ExpirySpec, Expression, Lineage, RefKind, RewriteSpec,
};
use crate::exec::bind::bind;
use crate::exec::rewrite::owed_by_branch;
use crate::progress::Reporter;
use crate::table::catalog::Table;
use crate::table::format::refuse_encrypted;
use crate::table::io::{ListedFile, found, redact};
use crate::table::metadata::{Refs, Removal, TableMetadata};
use crate::table::transaction::{ManifestEdit, SnapshotUpdate};

pub(crate) struct ExpiryRequest<'a> {
    pub table: &'a Table,
    pub spec: &'a ExpirySpec,
    /// The branches and tags that the statement drops.
    pub dropped_refs: &'a [String],
    /// The rewrite of a `CATCH UP`, if the table can have late rows.
    pub catch_up: Option<RewriteSpec>,
    pub session: &'a SessionState,
    pub progress: &'a Reporter,
}

/// An expiry of one version of a table.
#[derive(Default)]
pub(crate) struct Expiration {
    pub report: ExpiryReport,
    pub removal: Removal,
    /// Snapshots with the rows of branches' heads. Their manifests tell of no removed file, and they fail the commit of
    /// any statement whose files are swept.
    pub renewals: Vec<SnapshotUpdate>,
    /// The heads, once those are committed, whose history no `CATCH UP` needs.
    pub settled_heads: Vec<i64>,
    pub deletion: Deletion,
}

/// The state of a choice that is being made.
struct Choice<'a> {
    request: &'a ExpiryRequest<'a>,
    reach: Reach,
    /// The references and the snapshots that stay.
    refs: Refs,
    kept: HashSet<i64>,
    /// The files that must go.
    holders: RoaringBitmap,
    /// The heads that get a successor.
    renewed: HashSet<i64>,
    expiration: Expiration,
}

impl ExpiryRequest<'_> {
    pub async fn choose(&self) -> Result<Expiration> {
        let table = self.table;
        refuse_encrypted(table)?;
        if let refusal @ Some(_) = self.refusal().await? {
            return Ok(Expiration { report: ExpiryReport { refusal, ..Default::default() }, ..Default::default() });
        }
        let mut reach = Reach::read(table, self.spec.erasure.is_some(), self.progress).await?;
        let folders = Folders::of(table)?;
        let unreached = folders.unreached(&mut reach).await?;
        let mut refs = table.metadata.refs()?;
        refs.retain(|name, _| !self.dropped_refs.contains(name));
        let mut choice = Choice {
            request: self,
            kept: reach.roots().keys().copied().collect(),
            holders: RoaringBitmap::new(),
            renewed: HashSet::new(),
            expiration: Expiration { deletion: Deletion::resuming(table, &unreached).await?, ..Default::default() },
            reach,
            refs,
        };
        let orphans = match &self.spec.erasure {
            Some(erasure) => choice
                .by_residue(Box::pin(Residue::find(table, &choice.reach, &unreached, erasure, self.progress)).await?)?,
            None => choice.by_retention(unreached)?,
        };
        choice.take_orphans(orphans);
        choice.take_files(&folders)?;
        choice.renew();
        Box::pin(choice.check_late_rows()).await?;
        Ok(choice.expiration)
    }

    async fn refusal(&self) -> Result<Option<String>> {
        let metadata = &self.table.metadata;
        let is_on_s3_tables =
            metadata.location().split('/').nth(2).is_some_and(|bucket| bucket.ends_with("--table-s3"));
        Ok(if is_on_s3_tables {
            Some("S3 Tables lets no client delete a file. Its own maintenance expires snapshots.".into())
        } else if self.hides_snapshots().await? {
            Some("The table has snapshots that its catalog does not show, and which may use any file.".into())
        } else {
            None
        })
    }

    /// Whether the table's log, or its metadata file, has snapshots that the catalog's reply lacks.
    async fn hides_snapshots(&self) -> Result<bool> {
        let Table { metadata, metadata_location, files, .. } = self.table;
        let shown = metadata.snapshots()?;
        if metadata.snapshot_log()?.iter().any(|entry| !shown.contains_key(&entry.snapshot_id)) {
            return Ok(true);
        } else if metadata_location.is_empty() || self.table.is_only_planned() {
            return Ok(false);
        }
        let Some(file) = found(files.read(metadata_location).await)? else { return Ok(false) };
        let stored = TableMetadata::parse(metadata_location, file)?;
        Ok(stored.snapshots()?.keys().any(|id| !shown.contains_key(id) && !metadata.has_removed(*id)))
    }
}

impl Choice<'_> {
    /// Keeps what the table's settings do, and gives our orphans that are as old as what expires.
    fn by_retention(&mut self, mut unreached: Vec<ListedFile>) -> Result<Vec<ListedFile>> {
        let ExpiryRequest { table, spec, session, .. } = self.request;
        let now =
            session.execution_props().query_execution_start_time.unwrap_or_else(chrono::Utc::now).timestamp_millis();
        let cutoff = match &spec.expiry {
            Expiry::OlderThan(time) => milliseconds(time, session)?,
            _ => table.metadata.retention_cutoff(now)?,
        };
        self.expiration.report.cutoff_ms = Some(cutoff);
        self.expiration.report.follows_rewrite = table.dry_run_since.is_some();
        let names = self.refs.keys().cloned().collect_vec();
        self.kept = table.metadata.retained(&mut self.refs, cutoff, now)?;
        self.expiration.report.aged_refs = names.into_iter().filter(|name| !self.refs.contains_key(name)).collect();
        let mark = table.metadata.own_mark();
        unreached.retain(|file| file.modified_ms < cutoff && file.location.contains(&mark));
        Ok(unreached)
    }

    /// Keeps the snapshots that reach none of the residue, and gives its orphans.
    fn by_residue(&mut self, residue: Residue) -> Result<Vec<ListedFile>> {
        let holding = residue.snapshots(&self.reach);
        self.kept.retain(|id| !holding.contains(id));
        let is_purge_planned = self.is_purge_planned(&residue)?;
        for (name, reference) in self.refs.iter().filter(|(_, it)| holding.contains(&it.snapshot_id)) {
            let mut held = (self.reach.reached([reference.snapshot_id]) & &residue.reached).into_iter();
            match (reference.kind(), held.any(|index| self.reach.node(index).content <= Content::Deletes)) {
                (RefKind::Branch, has_rows) if is_purge_planned || !has_rows => {
                    _ = self.renewed.insert(reference.snapshot_id)
                }
                (kind, _) => self.expiration.report.obstacles.push((kind, name.clone())),
            }
        }
        self.holders = residue.reached;
        self.expiration.report.strays = residue.strays;
        self.expiration.deletion.prunes_folders = residue.names_folders;
        Ok(residue.orphans.into_iter().map(|(file, _)| file).collect())
    }

    /// Whether an earlier statement of a dry run has purged the column, so that the branches would have other heads.
    fn is_purge_planned(&self, residue: &Residue) -> Result<bool> {
        let table = self.request.table;
        let Some(since) = table.dry_run_since else { return Ok(false) };
        let lineage = Lineage::of(table.metadata.definition())?;
        let mut purged =
            lineage.records.iter().filter(|it| it.number >= since).flat_map(|record| match &record.event {
                Event::Purge { field_ids, .. } => &field_ids[..],
                _ => &[],
            });
        Ok(purged.any(|id| {
            self.request
                .spec
                .erasure
                .iter()
                .flat_map(Erasure::all_ids)
                .chain(residue.strays.field_ids.clone())
                .contains(id)
        }))
    }

    fn take_orphans(&mut self, orphans: Vec<ListedFile>) {
        let Expiration { report, deletion, .. } = &mut self.expiration;
        let mark = self.request.table.metadata.own_mark();
        for ListedFile { location, size, .. } in orphans {
            if deletion.has(&location) {
                continue;
            } else if location.contains(&mark) {
                report.bytes += size;
                deletion.orphans.push(location);
            } else {
                report.foreign_orphans += 1;
            }
        }
    }

    /// Takes the files that only the removed snapshots reach.
    fn take_files(&mut self, folders: &Folders) -> Result<()> {
        let Self { reach, expiration, .. } = self;
        let (kept, removed): (Vec<_>, Vec<_>) = reach.roots().keys().partition(|id| self.kept.contains(id));
        reach.check_whole(&kept.iter().chain(&self.renewed).copied().collect_vec())?;
        let is_carried_over = |index: &u32| match reach.node(*index) {
            node if node.content == Content::Manifest => !node.children.is_empty() && !self.holders.contains(*index),
            node => node.content <= Content::Deletes && !self.holders.contains(*index),
        };
        let carried: RoaringBitmap =
            reach.reached(self.renewed.iter().copied()).iter().filter(is_carried_over).collect();
        let doomed = reach.reached(removed.iter().copied()) - reach.reached(kept) - carried;
        for node in doomed.iter().map(|index| reach.node(index)).sorted_by_key(|node| node.content) {
            if folders.contain(&node.location) {
                expiration.report.bytes += node.size;
                expiration.deletion.expired.push(node.location.clone());
            } else {
                // The names of partitions' folders have values, and a report goes onto pull requests.
                let start = node.location.split('=').next().unwrap_or_default();
                expiration
                    .report
                    .foreign_folders
                    .insert(redact(start.rsplit_once('/').map_or(start, |(folder, _)| folder)));
            }
        }
        expiration.report.snapshots = removed.len() as u64;
        expiration.report.files = expiration.deletion.count();
        expiration.report.bytes += expiration.deletion.unfinished_bytes();
        expiration.report.is_resumed = expiration.deletion.is_resumed();
        expiration.removal = Removal { refs: expiration.report.aged_refs.clone(), snapshot_ids: removed };
        Ok(())
    }

    fn renew(&mut self) {
        let definition = self.request.table.metadata.definition();
        let heads = self.refs.iter().filter(|(_, it)| it.is_branch() && self.renewed.contains(&it.snapshot_id));
        let mut by_head: HashMap<_, _> = heads.map(|(name, it)| (Some(it.snapshot_id), name.clone())).into_group_map();
        // No commit can require a property, but every one of ours requires the head of `main`.
        if self.expiration.deletion.sweeps() {
            by_head.entry(self.refs.get("main").map(|main| main.snapshot_id)).or_insert_with(|| vec!["main".into()]);
        }
        for (head, branches) in by_head.into_iter().sorted() {
            let held = self.reach.reached(head.filter(|head| self.renewed.contains(head))) & &self.holders;
            let listed = held.iter().filter_map(|index| self.reach.node(index).listed.as_deref());
            let edits =
                listed.map(|listed| Arc::new(ManifestEdit::replacing(definition, listed, HashSet::new(), vec![])));
            let snapshot_id = SnapshotUpdate::new_id();
            self.expiration.renewals.push(SnapshotUpdate {
                snapshot_id,
                branches,
                edits: edits.collect(),
                keeps_rows: true,
            });
        }
    }

    async fn check_late_rows(&mut self) -> Result<()> {
        let ExpiryRequest { table, catch_up, session, progress, .. } = self.request;
        let Some(catch_up) = catch_up.as_ref().filter(|_| self.expiration.report.snapshots > 0) else { return Ok(()) };
        let debts = Box::pin(owed_by_branch(table, catch_up, session, progress)).await?;
        let Expiration { report, renewals, settled_heads, .. } = &mut self.expiration;
        for (name, branch) in self.refs.iter().filter(|(_, it)| it.is_branch()) {
            let debt = &debts[&branch.snapshot_id];
            if debt.is_settled {
                let renewal = renewals.iter().find(|renewal| renewal.branches.contains(name));
                settled_heads.push(renewal.map_or(branch.snapshot_id, |renewal| renewal.snapshot_id));
            } else if !debt.history.iter().all(|id| self.kept.contains(id)) {
                report.late_rows = report.late_rows.max(debt.rows);
            }
        }
        Ok(())
    }
}

/// The value of `OLDER THAN`. A time without a zone is in UTC.
fn milliseconds(time: &Expression, session: &SessionState) -> Result<i64> {
    let (bound, ty) = bind(time, &[], session, "the time of OLDER THAN")?;
    let is_time = matches!(ty, DataType::Timestamp(..) | DataType::Date32 | DataType::Utf8 | DataType::Utf8View);
    let in_utc = DataType::Timestamp(TimeUnit::Millisecond, Some("+00:00".into()));
    match bound.as_literal().filter(|_| is_time).map(|value| value.cast_to(&in_utc)) {
        Some(Ok(ScalarValue::TimestampMillisecond(Some(milliseconds), _))) => Ok(milliseconds),
        _ => invalid!(
            "{time} is not a time. Write OLDER THAN '2026-01-31 12:00:00', or OLDER THAN now() - INTERVAL '7 days'."
        ),
    }
}
