//! The phases of a rewrite on one version of the table: trying the files, checking keys, writing and moving.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use futures::TryStreamExt;
use itertools::Itertools;

use super::branches::BranchHead;
use super::checkpoints::Checkpoints;
use super::job::RewriteJob;
use super::keys::KeyChange;
use super::relayout::{RelayoutJob, groups};
use super::rewriter::Done;
use super::setup::Setup;
use super::task::{RewriteTask, TaskResult};
use crate::error::Result;
use crate::evolve::model::{RewriteStats, Trial};
use crate::exec::workers::Workers;

/// The size below which a trial runs before any file is written. It costs little, and leaves nothing after a failure.
const SMALL_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
struct Task<'a> {
    key: &'a String,
    work: &'a RewriteTask,
    /// The first branch that has its file.
    branch: &'a String,
}

pub(super) struct Attempt<'a> {
    setup: &'a Arc<Setup>,
    heads: &'a [BranchHead],
    done: &'a mut Done,
    workers: &'a Workers,
    tasks: Vec<Task<'a>>,
    key_change: Option<KeyChange>,
    /// The sum of all that is known. A phase that has done any work sums it again.
    stats: RewriteStats,
}

impl<'a> Attempt<'a> {
    pub fn new(setup: &'a Arc<Setup>, heads: &'a [BranchHead], done: &'a mut Done, workers: &'a Workers) -> Self {
        let of_head =
            |head: &'a BranchHead| head.tasks().map(|(key, work)| Task { key, work, branch: &head.branches[0] });
        let tasks = heads.iter().flat_map(of_head).unique_by(|task| task.key).collect();
        let key_change = KeyChange::of(setup);
        let mut attempt = Self { setup, heads, done, workers, tasks, key_change, stats: RewriteStats::default() };
        attempt.sum();
        attempt
    }

    /// Does what is still to do: the trial and, if it `writes` and nothing speaks against it, the files.
    pub async fn run(mut self, writes: bool) -> Result<Trial> {
        let bytes: u64 = self.tasks.iter().map(|task| task.work.scan.file.file_size_in_bytes).sum();
        if !writes || bytes < SMALL_BYTES || self.key_change.is_some() || self.is_blocked() {
            self.run_tasks(false).await?;
        }
        if !self.stats.has_failed() {
            self.find_repeated_keys().await?;
        }
        if writes && !self.is_blocked() {
            self.run_tasks(true).await?;
        }
        if writes && !self.is_blocked() {
            self.run_groups().await?;
        }
        // The notes also count the files that were still to move.
        if writes && self.is_blocked() {
            self.run_tasks(false).await?;
        }
        let spec_id = self.setup.after.history.current_spec_id;
        Ok(Trial {
            leaves_a_spec: self.tasks.iter().any(|task| task.work.moves && task.work.scan.file.spec_id != spec_id),
            hidden_until_ms: self.heads.iter().filter_map(|head| head.owed.hidden_until_ms).max(),
            stats: self.stats,
        })
    }

    fn is_blocked(&self) -> bool {
        self.setup.rewrite.blocks_commit(&self.stats)
    }

    /// Sums in the order of the tasks, so that the examples do not depend on which file finished first.
    fn sum(&mut self) {
        let mut stats = RewriteStats::default();
        for result in self.tasks.iter().filter_map(|task| self.done.results.get(task.key)) {
            stats.add(&result.stats);
        }
        let repeats = self.heads.iter().filter_map(|head| self.done.repeats.get(&head.snapshot_id));
        if let (Some(change), Some(most)) = (&self.key_change, repeats.max_by_key(|tally| tally.rows)) {
            stats.steps.entry(change.step).and_modify(|stats| stats.repeated = most.clone());
        }
        let unplaced = self.heads.iter().map(|head| head.owed.unplaced).max().unwrap_or(0);
        if let (Some(step), 1..) = (self.setup.rewrite.catch_up_step, unplaced) {
            stats.steps.entry(step).or_default().unplaced += unplaced;
        }
        for (_, step) in self.heads.iter().flat_map(|head| &head.purged_deletes).unique() {
            stats.steps.entry(*step).or_default().files += 1;
        }
        self.stats = stats;
    }

    async fn find_repeated_keys(&mut self) -> Result<()> {
        let Some(change) = &self.key_change else { return Ok(()) };
        for head in self.heads {
            if let Entry::Vacant(unknown) = self.done.repeats.entry(head.snapshot_id) {
                unknown.insert(change.repeats(head).await?);
            }
        }
        self.sum();
        Ok(())
    }

    fn start_writing(&mut self) -> Result<()> {
        self.done.checkpoints = Some(Checkpoints::of(self.setup));
        let table = self.setup.table();
        table.files.check_writable(&table.metadata.data_folder())
    }

    /// Moves the files that are still to move, up to the first group that cannot be committed.
    async fn run_groups(&mut self) -> Result<()> {
        let is_due = |task: &Task| {
            task.work.moves && self.done.results.get(task.key).is_none_or(|result| result.files.is_none())
        };
        let due = self.tasks.iter().copied().filter(is_due).collect_vec();
        if due.is_empty() {
            return Ok(());
        }
        self.start_writing()?;
        let groups = groups(self.setup, due, |task| &task.work.scan.file)?;
        let files = groups.iter().map(|group| group.iter().map(|task| task.work.clone()).collect()).collect();
        let job = Arc::new(RelayoutJob::new(self.setup.clone()));
        let mut results = self.workers.run("Moving groups of data files", job, files);
        while let Some((place, mut result)) = results.try_next().await? {
            let keys = groups[place].iter().map(|task| task.key.clone()).collect_vec();
            let is_blocked = self.setup.rewrite.blocks_commit(&result.stats);
            for failure in &mut result.stats.failures {
                failure.branch = "main".into();
            }
            let merged = TaskResult { files: result.files.as_ref().map(|_| vec![]), ..TaskResult::default() };
            self.done.results.extend(keys.iter().map(|key| (key.clone(), merged.clone())));
            self.done.results.insert(keys[0].clone(), result);
            self.done.groups.push(keys);
            if is_blocked {
                break;
            }
        }
        self.sum();
        Ok(())
    }

    /// Runs the tasks that are not done.
    async fn run_tasks(&mut self, writes: bool) -> Result<()> {
        let is_due = |task: &Task| {
            !(writes && task.work.moves)
                && self.done.results.get(task.key).is_none_or(|result| writes && result.is_pending())
        };
        let due = self.tasks.iter().copied().filter(is_due).collect_vec();
        if writes && !due.is_empty() {
            self.start_writing()?;
        }
        let job = Arc::new(RewriteJob::new(self.setup.clone(), writes));
        let activity = if writes { "Rewriting data files" } else { "Checking data files" };
        let mut results = self.workers.run(activity, job.clone(), due.iter().map(|task| task.work.clone()).collect());
        let mut so_far = RewriteStats::default();
        while let Some((place, mut result)) = results.try_next().await? {
            let Task { key, branch, .. } = due[place];
            result.stats.failures.iter_mut().for_each(|failure| failure.branch = branch.clone());
            result.files.iter_mut().for_each(Vec::shrink_to_fit);
            so_far.add(&result.stats);
            // Once the plan cannot run, the remaining files are only counted for its notes.
            if self.setup.rewrite.blocks_commit(&so_far) {
                job.stop_writing();
            }
            self.done.results.insert(key.clone(), result);
        }
        if !due.is_empty() {
            self.sum();
        }
        Ok(())
    }
}
