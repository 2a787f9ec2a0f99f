//! The rewrite of one statement, which keeps what each attempt has done for the next.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::execution::SessionState;
use futures::future::BoxFuture;
use itertools::Itertools;

use super::attempt::Attempt;
use super::branches::{BranchHead, Known, Results};
use super::checkpoints::Checkpoints;
use super::setup::Setup;
use crate::error::Result;
use crate::evolve::model::{Definition, RewriteSpec, Tally, Trial};
use crate::exec::workers::Workers;
use crate::table::catalog::Table;
use crate::table::transaction::SnapshotUpdate;

#[derive(Default)]
pub(crate) struct Rewriter {
    /// Hash of the rewrite that the cached results belong to.
    hash: String,
    known: Known,
    done: Done,
    /// The ID of each head's new snapshot, by the first of its branches.
    snapshot_ids: HashMap<String, i64>,
}

/// The work on files that the attempts so far have done.
#[derive(Default)]
pub(super) struct Done {
    pub results: Results,
    /// The keys of the files that have moved together. The result of the first has the counts and the files of all.
    pub groups: Vec<Vec<String>>,
    /// The rows whose keys would repeat, by the ID of a head.
    pub repeats: HashMap<i64, Tally>,
    pub checkpoints: Option<Checkpoints>,
}

pub(crate) struct Rewritten {
    pub trial: Trial,
    /// The new snapshots. Empty unless the files were written, and the trial leaves nothing against committing them.
    pub snapshots: Vec<SnapshotUpdate>,
    /// The IDs of the branches' heads, once those are committed.
    pub heads: Vec<i64>,
}

impl Rewriter {
    /// Runs the trial of `rewrite` on every branch of `base`. If it `writes`, it also makes the files for `after`.
    pub fn run<'a>(
        &'a mut self,
        base: &'a Table,
        after: &'a Definition,
        rewrite: &'a RewriteSpec,
        writes: bool,
        session: &'a SessionState,
        workers: &'a Workers,
    ) -> BoxFuture<'a, Result<Rewritten>> {
        Box::pin(async move {
            let setup = Arc::new(Setup::new(base, after, rewrite, session)?);
            if self.hash != setup.hash {
                *self = Self { hash: setup.hash.clone(), ..Self::default() };
            }
            let mut heads = BranchHead::all(&setup, &mut self.known, &workers.progress).await?;
            if self.forget_broken_groups(&heads) {
                heads = BranchHead::all(&setup, &mut self.known, &workers.progress).await?;
            }
            let trial = Attempt::new(&setup, &heads, &mut self.done, workers).run(writes).await?;
            let mut rewritten = Rewritten { trial, snapshots: vec![], heads: vec![] };
            if writes && !rewrite.blocks_commit(&rewritten.trial.stats) {
                self.add_snapshots(&setup, &heads, &mut rewritten);
            }
            Ok(rewritten)
        })
    }

    /// Deletes the checkpoints. Call it when no run has a use for the finished files any more, as after the commit.
    pub async fn finish(&mut self) {
        if let Some(checkpoints) = self.done.checkpoints.take() {
            checkpoints.remove().await;
        }
    }

    fn add_snapshots(&mut self, setup: &Setup, heads: &[BranchHead], rewritten: &mut Rewritten) {
        for head in heads {
            let id = self.snapshot_ids.entry(head.branches[0].clone()).or_insert_with(SnapshotUpdate::new_id);
            let snapshot = head.snapshot(*id, setup, &self.done.results);
            rewritten.heads.push(if snapshot.is_some() { *id } else { head.snapshot_id });
            rewritten.snapshots.extend(snapshot);
        }
    }

    /// Forgets the groups of which another writer has changed a file, and gives whether there were any.
    fn forget_broken_groups(&mut self, heads: &[BranchHead]) -> bool {
        let present: HashSet<_> = heads.iter().flat_map(BranchHead::tasks).map(|(key, _)| key).collect();
        let broken = self.done.groups.extract_if(.., |keys| !keys.iter().all(|key| present.contains(key))).concat();
        for key in &broken {
            self.done.results.remove(key);
        }
        // The edits of manifests name their files.
        if !broken.is_empty() {
            self.known = Known::default();
        }
        !broken.is_empty()
    }
}
