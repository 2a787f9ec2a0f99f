//! Checking a commit against its [prediction](super::prediction), and correcting it at once if the two differ.
//!
//! Snapshots cannot be edited. So each wrong one is issued again with the right IDs, and removed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;

use super::prediction::{PredictedSnapshot, Prediction};
use super::prepare::PreparedUpdate;
use super::producer::{Reissue, SnapshotProducer};
use super::{Cancellation, Committer, Operation, Transaction, UncommittedFiles};
use crate::error::{Error, Result};
use crate::evolve::model::{Definition, Spec};
use crate::table::catalog::Table;
use crate::table::metadata::{Commit, Update};

/// Repairs what a committed `update` got wrong. Gives the table as it was found, if there was a reason to look.
pub(super) async fn check(committer: &Committer<'_>, update: &PreparedUpdate) -> Result<Option<Table>> {
    if !committer.ops.capabilities().assigns_ids || update.base.is_staged || !may_be_mistaken(update) {
        return Ok(None);
    }
    let mut repair = RepairOperation { predicted: update.result()?, update, found: None };
    // The commit has been made, so this is not to be interrupted.
    let cancellation = Cancellation::default();
    let committer = Committer { cancellation: &cancellation, uncommitted: UncommittedFiles::default(), ..*committer };
    Box::pin(committer.commit(&mut repair)).await.map_err(|error| {
        Error::UnknownOutcome(format!(
            "The change to {} was committed, but the IDs that the catalog gave its schema and spec could not be \
             checked or corrected. If other engines cannot read the table, roll it back to the snapshot before. {error}",
            committer.name
        ))
    })?;
    Ok(repair.found)
}

/// Whether the commit took more for granted than its requirements hold the server to. None covers a new branch.
fn may_be_mistaken(PreparedUpdate { base, commit, prediction, is_costly, .. }: &PreparedUpdate) -> bool {
    let history = &base.metadata.definition().history;
    let is_plain_append = |snapshot: &PredictedSnapshot| {
        snapshot.schema_id == history.current_schema_id
            && snapshot.specs.keys().all(|id| *id == history.current_spec_id)
    };
    let returns_to_stored = |update: &Update| {
        matches!(update, Update::SetCurrentSchema { schema_id: 0.. } | Update::SetDefaultSpec { spec_id: 0.. })
    };
    *is_costly || !prediction.snapshots.iter().all(is_plain_append) || commit.updates.iter().any(returns_to_stored)
}

struct RepairOperation<'a> {
    update: &'a PreparedUpdate,
    /// The table as the update should have left it.
    predicted: Table,
    found: Option<Table>,
}

#[async_trait]
impl Operation for RepairOperation<'_> {
    async fn plan(&mut self, now: Option<Table>) -> Result<Option<Transaction>> {
        self.found = now.filter(|now| self.predicted.is_same_table(now));
        let Some(now) = self.found.clone() else { return Ok(None) };
        let history = &now.metadata.definition().history;
        let mut snapshots = self.update.prediction.snapshots.clone();
        snapshots.retain(|snapshot| now.metadata.snapshot(snapshot.snapshot_id).is_ok());
        if snapshots.iter().all(|snapshot| snapshot.holds_in(history)) {
            snapshots.clear();
        }
        let definition = self.intended(now.metadata.definition());
        if snapshots.is_empty() && definition == *now.metadata.definition() {
            return Ok(None);
        }
        Ok(Some(Transaction::Repair(Box::new(Repair { now, definition, wrong: Prediction { snapshots } }))))
    }

    fn retries_exhausted(&self) -> Error {
        Error::Conflict("Other writers kept committing first.".into())
    }
}

impl RepairOperation<'_> {
    /// The definition `now`, but with the predicted schema or spec if the ID that was chosen for it names another.
    fn intended(&self, now: &Definition) -> Definition {
        let predicted = self.predicted.metadata.definition();
        let mut intended = now.clone();
        for update in &self.update.commit.updates {
            match *update {
                Update::SetCurrentSchema { schema_id }
                    if [now, predicted].iter().all(|it| it.history.current_schema_id == schema_id) =>
                {
                    intended.schema = predicted.schema.clone();
                }
                Update::SetDefaultSpec { spec_id }
                    if [now, predicted].iter().all(|it| it.history.current_spec_id == spec_id) =>
                {
                    intended.partitioning = predicted.partitioning.clone();
                }
                _ => {}
            }
        }
        intended
    }
}

/// One attempt at a repair.
pub(crate) struct Repair {
    now: Table,
    definition: Definition,
    /// The snapshots of a commit in which any is wrong.
    wrong: Prediction,
}

impl Repair {
    pub(super) async fn prepare(self, uncommitted: &UncommittedFiles) -> Result<PreparedUpdate> {
        let Self { now, definition, wrong } = self;
        let metadata = &now.metadata;
        let mut commit = Commit::evolve(metadata, &definition)?;
        let spec_ids = store_specs(&wrong, &now, &mut commit)?;
        let ours: BTreeSet<i64> = wrong.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect();
        let has_wrong_manifests = spec_ids.iter().any(|(predicted, assigned)| predicted != assigned);

        // Later snapshots list our manifests too, and so are wrong if those are.
        let parents = metadata.snapshot_parents()?;
        let ancestry = |id: i64| std::iter::successors(Some(id), |id| parents.get(id).copied().flatten());
        let is_wrong =
            |id: &i64| ours.contains(id) || has_wrong_manifests && ancestry(*id).any(|id| ours.contains(&id));
        let removed: Vec<i64> = parents.keys().copied().filter(is_wrong).sorted().collect();

        let refs = metadata.refs()?.into_iter().filter(|(_, reference)| removed.contains(&reference.snapshot_id));
        let refs = refs.map(|(name, reference)| (reference.snapshot_id, name)).into_group_map();
        let is_needed =
            |id: &i64| refs.keys().any(|head| ancestry(*head).take_while(|it| ours.contains(it)).contains(id));
        let own = wrong.snapshots.iter().map(|snapshot| snapshot.snapshot_id).filter(is_needed);
        let later = refs.keys().copied().filter(|head| !ours.contains(head)).sorted();

        let mut producer = SnapshotProducer::new(&now, Arc::new(metadata.apply(&commit, "")?), uncommitted)?;
        let mut successors = HashMap::new();
        for id in own.chain(later).collect_vec() {
            // Ours takes the place of its original. Another's keeps its rows, which a copy would seem to add again.
            let parent_id = if ours.contains(&id) {
                parents[&id].map(|parent| successors.get(&parent).copied().unwrap_or(parent))
            } else {
                Some(id)
            };
            let snapshot =
                producer.reissue(&Reissue { snapshot_id: id, parent_id, ours: &ours, spec_ids: &spec_ids }).await?;
            successors.extend(snapshot["snapshot-id"].as_i64().map(|successor| (id, successor)));
            commit.add_snapshot(metadata, refs.get(&id).map_or(&[], Vec::as_slice), snapshot)?;
        }
        commit.pin_branches(metadata)?;
        commit.remove_snapshots(removed);
        Ok(PreparedUpdate {
            commit,
            rests_on_data: false,
            is_costly: true,
            prediction: producer.into_prediction(),
            base: now,
        })
    }
}

/// Gives the ID that the table has for each predicted spec, and adds to `commit` those that it has removed as unused.
fn store_specs(wrong: &Prediction, now: &Table, commit: &mut Commit) -> Result<BTreeMap<i32, i32>> {
    let mut history = now.metadata.apply(commit, "")?.definition().history.clone();
    let mut spec_ids = BTreeMap::new();
    for predicted in wrong.snapshots.iter().flat_map(|snapshot| snapshot.specs.values()) {
        let id = history.find_spec(&predicted.fields).unwrap_or_else(|| {
            let spec = Spec { id: history.next_spec_id(), fields: predicted.fields.clone() };
            commit.updates.push(Update::AddSpec { spec: spec.clone() });
            history.specs.push(spec.clone());
            spec.id
        });
        spec_ids.insert(predicted.id, id);
    }
    Ok(spec_ids)
}
