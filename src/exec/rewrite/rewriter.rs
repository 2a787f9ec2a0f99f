//! Running the tasks of one statement, and keeping their results for its next attempt.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::execution::SessionState;
use futures::TryStreamExt;
use itertools::Itertools;

use super::branches::{BranchHead, Known, Results};
use super::checkpoints::Checkpoints;
use super::job::RewriteJob;
use super::keys::KeyChange;
use super::relayout::{RelayoutJob, groups};
use super::setup::Setup;
use super::task::{RewriteTask, TaskResult};
use crate::error::Result;
use crate::evolve::model::{Definition, RewriteSpec, RewriteStats, Tally, Trial};
use crate::exec::workers::Workers;
use crate::table::catalog::Table;
use crate::table::transaction::SnapshotUpdate;

/// The size below which a trial runs before any file is written. It costs little, and leaves nothing after a failure.
const SMALL_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(crate) struct Rewriter {
    /// Hash of the rewrite that the cached results belong to.
    hash: String,
    known: Known,
    results: Results,
    /// The keys of the files that have moved together. The result of the first has the counts and the files of all.
    groups: Vec<Vec<String>>,
    checkpoints: Option<Checkpoints>,
    /// The ID of each head's new snapshot, by the first of its branches.
    snapshot_ids: HashMap<String, i64>,
    /// The rows whose keys would repeat, by the ID of a head.
    repeats: HashMap<i64, Tally>,
}

pub(crate) struct Rewritten {
    pub trial: Trial,
    /// The new snapshots. Empty unless the files were written, and the trial leaves nothing against committing them.
    pub snapshots: Vec<SnapshotUpdate>,
    /// The IDs of the branches' heads, once those are committed.
    pub heads: Vec<i64>,
}

/// A task's key, its file, and the first branch that has it.
type Task = (String, RewriteTask, String);

impl Rewriter {
    /// Runs the trial of `rewrite` on every branch of `base`. If it `writes`, it also makes the files for `after`.
    pub async fn run(
        &mut self,
        base: &Table,
        after: &Definition,
        rewrite: &RewriteSpec,
        writes: bool,
        session: &SessionState,
        workers: &Workers,
    ) -> Result<Rewritten> {
        let setup = Arc::new(Setup::new(base, after, rewrite, session)?);
        if self.hash != setup.hash {
            *self = Self { hash: setup.hash.clone(), ..Self::default() };
        }
        let mut heads = Box::pin(BranchHead::all(&setup, &mut self.known, &workers.progress)).await?;
        if self.forget_broken_groups(&heads) {
            heads = Box::pin(BranchHead::all(&setup, &mut self.known, &workers.progress)).await?;
        }
        let of_head = |head: &BranchHead| {
            head.tasks().map(|(key, task)| (key.clone(), task.clone(), head.branches[0].clone())).collect_vec()
        };
        let tasks: Vec<Task> = heads.iter().flat_map(of_head).unique_by(|(key, ..)| key.clone()).collect();

        let is_small = tasks.iter().map(|(_, task, _)| task.scan.file.file_size_in_bytes).sum::<u64>() < SMALL_BYTES;
        let unplaced = heads.iter().map(|head| head.owed.unplaced).max().unwrap_or(0);
        let key_change = KeyChange::of(&setup);
        let stats = |rewriter: &Self| {
            let mut stats = rewriter.stats(&tasks);
            let repeats = heads.iter().filter_map(|head| rewriter.repeats.get(&head.snapshot_id));
            if let (Some(change), Some(most)) = (&key_change, repeats.max_by_key(|tally| tally.rows)) {
                stats.steps.entry(change.step).and_modify(|stats| stats.repeated = most.clone());
            }
            if let (Some(step), 1..) = (rewrite.catch_up_step, unplaced) {
                stats.steps.entry(step).or_default().unplaced += unplaced;
            }
            for (_, step) in heads.iter().flat_map(|head| &head.purged_deletes).unique() {
                stats.steps.entry(*step).or_default().files += 1;
            }
            stats
        };
        if !writes || is_small || key_change.is_some() || rewrite.blocks_commit(&stats(self)) {
            self.run_tasks(&setup, &tasks, false, workers).await?;
        }
        if let Some(change) = key_change.as_ref().filter(|_| !stats(self).has_failed()) {
            for head in &heads {
                if let Entry::Vacant(unknown) = self.repeats.entry(head.snapshot_id) {
                    unknown.insert(Box::pin(change.repeats(head)).await?);
                }
            }
        }
        if writes && !rewrite.blocks_commit(&stats(self)) {
            self.run_tasks(&setup, &tasks, true, workers).await?;
        }
        if writes && !rewrite.blocks_commit(&stats(self)) {
            self.run_groups(&setup, &tasks, workers).await?;
        }
        // The notes also count the files that were still to move.
        if writes && rewrite.blocks_commit(&stats(self)) {
            self.run_tasks(&setup, &tasks, false, workers).await?;
        }

        let stats = stats(self);
        let mut snapshots = vec![];
        let mut new_heads = vec![];
        for head in heads.iter().filter(|_| writes && !rewrite.blocks_commit(&stats)) {
            let id = self.snapshot_ids.entry(head.branches[0].clone()).or_insert_with(SnapshotUpdate::new_id);
            let snapshot = head.snapshot(*id, &setup, &self.results);
            new_heads.push(if snapshot.is_some() { *id } else { head.snapshot_id });
            snapshots.extend(snapshot);
        }
        let hidden_until_ms = heads.iter().filter_map(|head| head.owed.hidden_until_ms).max();
        let spec_id = setup.after.history.current_spec_id;
        let leaves_a_spec = tasks.iter().any(|(_, task, _)| task.moves && task.scan.file.spec_id != spec_id);
        Ok(Rewritten { trial: Trial { stats, leaves_a_spec, hidden_until_ms }, snapshots, heads: new_heads })
    }

    /// Forgets the groups of which another writer has changed a file, and gives whether there were any.
    fn forget_broken_groups(&mut self, heads: &[BranchHead]) -> bool {
        let present: HashSet<_> = heads.iter().flat_map(BranchHead::tasks).map(|(key, _)| key).collect();
        let broken = self.groups.extract_if(.., |keys| !keys.iter().all(|key| present.contains(key))).concat();
        for key in &broken {
            self.results.remove(key);
        }
        // The edits of manifests name their files.
        if !broken.is_empty() {
            self.known = Known::default();
        }
        !broken.is_empty()
    }

    /// Deletes the checkpoints. Call it when no run has a use for the finished files any more, as after the commit.
    pub async fn finish(&mut self) {
        if let Some(checkpoints) = self.checkpoints.take() {
            checkpoints.remove().await;
        }
    }

    fn stats(&self, tasks: &[Task]) -> RewriteStats {
        let mut stats = RewriteStats::default();
        for result in tasks.iter().filter_map(|(key, ..)| self.results.get(key)) {
            stats.add(&result.stats);
        }
        stats
    }

    fn start_writing(&mut self, setup: &Setup) -> Result<()> {
        self.checkpoints = Some(Checkpoints::of(setup));
        setup.table().files.check_writable(&setup.table().metadata.data_folder())
    }

    /// Moves the files that are still to move, up to the first group that cannot be committed.
    async fn run_groups(&mut self, setup: &Arc<Setup>, tasks: &[Task], workers: &Workers) -> Result<()> {
        let is_due =
            |(key, task, _): &&Task| task.moves && self.results.get(key).is_none_or(|result| result.files.is_none());
        let due = tasks.iter().filter(is_due).collect_vec();
        if due.is_empty() {
            return Ok(());
        }
        self.start_writing(setup)?;
        let groups = groups(setup, due, |(_, task, _)| &task.scan.file)?;
        let files = groups.iter().map(|group| group.iter().map(|(_, task, _)| task.clone()).collect()).collect();
        let mut results = workers.run("Moving groups of data files", Arc::new(RelayoutJob::new(setup.clone())), files);
        while let Some((place, mut result)) = results.try_next().await? {
            let keys = groups[place].iter().map(|(key, ..)| key.clone()).collect_vec();
            let is_blocked = setup.rewrite.blocks_commit(&result.stats);
            for failure in &mut result.stats.failures {
                failure.branch = "main".into();
            }
            let merged = TaskResult { files: result.files.as_ref().map(|_| vec![]), ..TaskResult::default() };
            self.results.extend(keys.iter().map(|key| (key.clone(), merged.clone())));
            self.results.insert(keys[0].clone(), result);
            self.groups.push(keys);
            if is_blocked {
                break;
            }
        }
        Ok(())
    }

    /// Runs the tasks that are not done.
    async fn run_tasks(&mut self, setup: &Arc<Setup>, tasks: &[Task], writes: bool, workers: &Workers) -> Result<()> {
        let is_due = |(key, ..): &&Task| self.results.get(key).is_none_or(|result| writes && result.is_pending());
        let due = tasks.iter().filter(|(_, task, _)| !(writes && task.moves)).filter(is_due).collect_vec();
        if writes && !due.is_empty() {
            self.start_writing(setup)?;
        }
        let job = Arc::new(RewriteJob::new(setup.clone(), writes));
        let files = due.iter().map(|task| task.1.clone());
        let activity = if writes { "Rewriting data files" } else { "Checking data files" };
        let mut results = workers.run(activity, job.clone(), files.collect());
        let mut so_far = RewriteStats::default();
        while let Some((place, mut result)) = results.try_next().await? {
            let (key, _, branch) = due[place];
            result.stats.failures.iter_mut().for_each(|failure| failure.branch = branch.clone());
            so_far.add(&result.stats);
            // Once the plan cannot run, the remaining files are only counted for its notes.
            if setup.rewrite.blocks_commit(&so_far) {
                job.stop_writing();
            }
            self.results.insert(key.clone(), result);
        }
        Ok(())
    }
}
