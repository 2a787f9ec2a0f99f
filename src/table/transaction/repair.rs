//! Checking a commit against its [prediction](super::prediction), and correcting it at once if the two differ.
//!
//! Snapshots cannot be edited. So each wrong one that a branch or tag needs is issued again with the right IDs. A
//! later commit removes the wrong ones: a server drops a reference with its snapshot, and until then another engine
//! may still be creating one at the old head.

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
use crate::table::format::manifests;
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
    let unknown = |error: Error| {
        Error::UnknownOutcome(format!(
            "The change to {} was committed, but the IDs that the catalog gave its schema and spec could not be \
             checked or corrected. If other engines cannot read the table, roll it back to the snapshot before. {error}",
            committer.name
        ))
    };
    // It ends with a load that shows nothing left to repair.
    while Box::pin(committer.commit(&mut repair)).await.map_err(unknown)? {}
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
        let wrong = self.wrong_snapshots(&now).await?;
        let definition = self.intended(now.metadata.definition());
        if wrong.is_empty() && definition == *now.metadata.definition() {
            return Ok(None);
        }
        let prediction = self.update.prediction.clone();
        Ok(Some(Transaction::Repair(Box::new(Repair { now, definition, prediction, wrong }))))
    }

    fn retries_exhausted(&self) -> Error {
        Error::Conflict("Other writers kept committing first.".into())
    }
}

impl RepairOperation<'_> {
    /// The update's own snapshots if any of them is wrong, and the later ones that list a manifest of theirs under the
    /// wrong spec. Those are known by their manifests, since ours may have expired, or the server may show only heads.
    async fn wrong_snapshots(&self, now: &Table) -> Result<BTreeSet<i64>> {
        let history = &now.metadata.definition().history;
        let predicted = &self.update.prediction.snapshots;
        let exists = |snapshot: &&PredictedSnapshot| now.metadata.snapshot(snapshot.snapshot_id).is_ok();
        let mut wrong = BTreeSet::new();
        if predicted.iter().filter(exists).any(|snapshot| !snapshot.holds_in(history)) {
            wrong.extend(predicted.iter().filter(exists).map(|snapshot| snapshot.snapshot_id));
        }

        // Each as the snapshot that added the manifest, and the spec ID that it names.
        let mut wrong_manifests = BTreeSet::new();
        for snapshot in predicted {
            let wrong_specs = snapshot.specs.values().filter(|spec| !history.specs.contains(spec));
            wrong_manifests.extend(wrong_specs.map(|spec| (snapshot.snapshot_id, spec.id)));
        }
        if wrong_manifests.is_empty() {
            return Ok(wrong);
        }
        let earlier = self.update.base.metadata.snapshot_parents()?;
        for id in now.metadata.snapshot_parents()?.into_keys().filter(|id| !earlier.contains_key(id)) {
            let listed = manifests(now, &now.metadata.snapshot(id)?).await?;
            if listed.iter().any(|it| wrong_manifests.contains(&(it.added_snapshot_id, it.partition_spec_id))) {
                wrong.insert(id);
            }
        }
        Ok(wrong)
    }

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

/// One attempt at one commit of a repair.
pub(crate) struct Repair {
    now: Table,
    definition: Definition,
    /// What the mistaken commit predicted.
    prediction: Prediction,
    /// The IDs of the snapshots that must go.
    wrong: BTreeSet<i64>,
}

impl Repair {
    /// Moves the references off the wrong snapshots, or removes those if none has a reference.
    pub(super) async fn prepare(self, uncommitted: &UncommittedFiles) -> Result<PreparedUpdate> {
        let Self { now, definition, prediction, wrong } = self;
        let metadata = &now.metadata;
        let mut commit = Commit::evolve(metadata, &definition)?;
        commit.pin_branches(metadata)?;
        let refs = metadata.refs()?.into_iter().filter(|(_, reference)| wrong.contains(&reference.snapshot_id));
        let refs = refs.map(|(name, reference)| (reference.snapshot_id, name)).into_group_map();
        if refs.is_empty() {
            commit.remove_snapshots(wrong.into_iter().collect());
            return Ok(PreparedUpdate { commit, is_costly: true, ..PreparedUpdate::empty(now) });
        }

        let spec_ids = store_specs(&prediction, &now, &mut commit)?;
        let ours: BTreeSet<i64> = prediction.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect();
        let parents = metadata.snapshot_parents()?;
        let ancestry = |id: i64| std::iter::successors(Some(id), |id| parents.get(id).copied().flatten());
        let is_needed = |id: &i64| {
            wrong.contains(id)
                && refs.keys().any(|head| ancestry(*head).take_while(|it| ours.contains(it)).contains(id))
        };
        let own = prediction.snapshots.iter().map(|snapshot| snapshot.snapshot_id).filter(is_needed);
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
fn store_specs(prediction: &Prediction, now: &Table, commit: &mut Commit) -> Result<BTreeMap<i32, i32>> {
    let mut history = now.metadata.apply(commit, "")?.definition().history.clone();
    let mut spec_ids = BTreeMap::new();
    for predicted in prediction.snapshots.iter().flat_map(|snapshot| snapshot.specs.values()) {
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
