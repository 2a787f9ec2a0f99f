//! Finding late rows that another engine has written again, by replaying a branch's snapshots.
//!
//! An engine with the new schema reads a late file's converted column as NULL, and a compaction, `UPDATE`, `MERGE` or
//! `DELETE` then stores that NULL. The late file stays on disk for as long as a snapshot has it.

mod changes;
mod columns;
mod digests;
mod matching;
mod past_file;
mod replay;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::execution::SessionState;
use futures::future::BoxFuture;

use self::changes::{ChangeReader, may_move_rows};
use self::columns::LateColumns;
use self::replay::Replay;
use super::patch::Patch;
use super::setup::Setup;
use crate::error::Result;
use crate::evolve::model::RewriteSpec;
use crate::progress::Reporter;
use crate::table::catalog::Table;

/// What a branch owes to late rows that are no longer in their own files.
#[derive(Default)]
pub(super) struct Owed {
    /// By the location of the file that has the rows now.
    pub patches: HashMap<String, Arc<Patch>>,
    /// At most this many rows have lost their values for good.
    pub unplaced: u64,
    /// The time of the oldest snapshot, if others that may matter have expired.
    pub hidden_until_ms: Option<i64>,
    /// The snapshots that the replay has needed.
    history: Vec<i64>,
}

/// The late rows of one branch that are no longer in their own files.
pub(crate) struct Debt {
    /// Their number, and the snapshots that tell what became of them.
    pub rows: u64,
    pub history: Vec<i64>,
    /// Whether a later `CATCH UP` would learn nothing from the branch's history.
    pub is_settled: bool,
}

/// The debt of each branch's head, by its ID, under the rewrite of a `CATCH UP`.
pub(crate) async fn owed_by_branch(
    table: &Table,
    catch_up: &RewriteSpec,
    session: &SessionState,
    progress: &Reporter,
) -> Result<HashMap<i64, Debt>> {
    let setup = Arc::new(Setup::new(table, table.metadata.definition(), catch_up, session)?);
    let mut debts = HashMap::new();
    for head in table.metadata.branches()?.into_values().flatten() {
        let owed = LateRows::default().owed_at(&setup, head, progress).await?;
        let rows = owed.unplaced + owed.patches.values().map(|patch| patch.placements.len() as u64).sum::<u64>();
        let is_settled = rows == 0 && owed.hidden_until_ms.is_none();
        debts.insert(head, Debt { rows, history: owed.history.clone(), is_settled });
    }
    Ok(debts)
}

/// The replays so far, by the snapshot at which each ended. After a lost race, only the new snapshots are read.
#[derive(Default)]
pub(super) struct LateRows(HashMap<i64, Replay>);

impl LateRows {
    pub fn owed_at<'a>(
        &'a mut self,
        setup: &'a Arc<Setup>,
        head: i64,
        progress: &'a Reporter,
    ) -> BoxFuture<'a, Result<Arc<Owed>>> {
        Box::pin(async move {
            let Some(columns) = LateColumns::of(setup).map(Arc::new) else { return Ok(Arc::default()) };
            let snapshots = setup.table().metadata.snapshots()?;
            let is_settled = |id: &i64| setup.rewrite.lineage.caught_up.contains(id) || self.0.contains_key(id);

            let mut unsettled = vec![];
            let mut next = Some(head);
            while let Some(snapshot) = next.filter(|id| !is_settled(id)).and_then(|id| snapshots.get(&id))
                && !columns.came_after(snapshot)
                && unsettled.len() < snapshots.len()
            {
                unsettled.push(snapshot);
                next = snapshot.parent_snapshot_id;
            }
            let mut replay = next.and_then(|id| self.0.get(&id)).cloned().unwrap_or_else(|| Replay::new(&columns));
            if let (Some(parent), Some(oldest)) = (next, unsettled.last())
            // Without the parent, nothing tells which rows of a late file were deleted in order to be written again.
            && (!is_settled(&parent) || oldest.count("added-position-deletes") > 0 && !oldest.is_ours())
            && !snapshots.contains_key(&parent)
            && !columns.came_with(oldest)
            {
                replay.hidden_until_ms = Some(oldest.timestamp_ms);
            }

            // A catalog that shows only the head may leave out that it has a parent.
            if let (None, Some(oldest)) = (next, unsettled.last())
                && (oldest.count("deleted-data-files") > 0
                    || oldest.count("total-data-files") > oldest.count("added-data-files"))
                && !columns.came_with(oldest)
            {
                replay.hidden_until_ms = Some(oldest.timestamp_ms);
            }

            let history = unsettled
                .iter()
                .map(|snapshot| snapshot.snapshot_id)
                .chain(next.filter(|_| unsettled.last().is_some_and(|oldest| may_move_rows(oldest))))
                .collect();
            unsettled.retain(|snapshot| may_move_rows(snapshot));
            let task = progress.start("Reading the history", unsettled.len());
            let mut reader = ChangeReader::new(setup);
            for snapshot in unsettled.into_iter().rev() {
                match snapshot.parent_snapshot_id.map(|id| snapshots.get(&id)) {
                    Some(Some(parent)) => replay.follow(&mut reader.change(parent, snapshot).await?).await?,
                    Some(None) => replay.count_expired(snapshot, &reader.entries(snapshot).await?),
                    None => {}
                }
                task.finish_file();
            }
            let owed = Owed { history, ..replay.finish().await? };
            self.0.insert(head, replay);
            Ok(Arc::new(owed))
        })
    }
}
