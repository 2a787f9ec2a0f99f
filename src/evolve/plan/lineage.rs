//! What a plan adds to the table's lineage.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::catch_up::with_namesakes;
use super::draft::Draft;
use super::row::Row;
use super::tree::ROOT;
use crate::evolve::model::{BoundUsing, Definition, Event, Expression, Lineage, Path, REWRITES, Rows, Schema, Step};

impl Draft<'_> {
    pub(super) fn store_lineage(&mut self) {
        let history = &self.before.history;
        let mut lineage = self.lineage.clone();
        let rows = || self.rows.iter().filter(|row| !row.is_blocked());
        let restores = rows().flat_map(|row| self.restore_events(row).into_iter().map(move |event| (row, event)));
        for (row, event) in restores.chain(rows().filter_map(|row| Some((row, self.rewrite_event(row)?)))) {
            let parent_id = row.node.and_then(|node| self.tree.id_of_parent(self.tree.parent(node)));
            // Nobody looked for the late values of a column while it was dropped.
            if matches!(event, Event::Restore { bound: None, .. }) {
                lineage.caught_up.clear();
            }
            lineage.push(Some(history.point), parent_id, event);
        }
        lineage.own_namesakes.extend(self.new_namesakes());
        let replaces_using = |row: &Row| matches!(&row.planned.step, Step::CatchUp { using } if !using.is_empty());
        if lineage == self.lineage && !rows().any(replaces_using) {
            return;
        }
        lineage.prune(|id| self.tree.by_id(id).is_some());
        lineage.store(&mut self.properties, history.table_uuid.as_deref());

        // Whether a statement catches up depends on the data, so that must not change the version that it ends at.
        let typed =
            self.rows.iter().filter(|row| row.rewrites() && (row.assignment.is_some() || !row.purged.is_empty()));
        let work: Vec<_> =
            typed.map(|row| (row.planned.step.op(), row.planned.field_id, &row.planned.new_value)).collect();
        if !work.is_empty() {
            let digest = Sha256::digest(json!([self.properties.get(REWRITES), work]).to_string());
            self.properties.insert(REWRITES.into(), hex::encode(&digest[..8]));
            Lineage::remove_first_format(&mut self.properties);
        }
    }

    fn rewrite_event(&self, row: &Row) -> Option<Event> {
        if let Step::PurgeColumn { path, .. } = &row.planned.step {
            return Some(Event::Purge { name: path.names().last()?.as_str().into(), field_ids: row.purged.clone() });
        }
        let assignment = row.assignment.as_ref().filter(|_| row.node.is_some_and(|node| self.tree.holds(node)))?;
        let bound = assignment.bound.clone();
        if assignment.rows != Rows::All {
            return Some(Event::Fill { bound });
        }
        let replaced = bound.replaces.and_then(|id| self.before.schema.field(id)).cloned();
        Some(Event::Derivation { bound, replaced, undo: self.bind_undo(row).map(Box::new) })
    }

    /// The fields that this plan names like the dropped source of a `USING`.
    fn new_namesakes(&self) -> Vec<i32> {
        if self.lineage.records.is_empty() || !self.rows.iter().any(Row::names_a_column) {
            return vec![];
        }
        let after = Schema { columns: self.tree.column(ROOT).ty.children().to_vec(), identifier_ids: vec![] };
        let namesakes = self.lineage.records.iter().filter_map(|record| with_namesakes(record, &after));
        let is_named = |id: &i32| self.rows.iter().any(|row| row.names_a_column() && row.planned.field_id == Some(*id));
        let mut ids: Vec<_> = namesakes.flat_map(|(_, ids)| ids).filter(is_named).collect();
        ids.retain(|id| !self.lineage.own_namesakes.contains(id));
        ids
    }
}

/// Notes that a new table's columns are as their `USING`s would make them, so that a file which keeps those never runs
/// them on its values. Gives the ones that name a column.
pub(super) fn spend_on_creation(table: &mut Definition, usings: &[(Path, Expression)]) -> Vec<(Path, Expression)> {
    let mut lineage = Lineage::default();
    let mut spent = vec![];
    for (path, using) in usings {
        let Some(field) = table.schema.find(path) else { continue };
        let bound = BoundUsing { field: field.clone(), expression: using.clone(), reads: vec![], replaces: None };
        lineage.push(None, None, Event::Fill { bound });
        spent.push((path.clone(), using.clone()));
    }
    if !spent.is_empty() {
        lineage.store(&mut table.properties, None);
    }
    spent
}
