//! Undoing a change to a part of the table whose column an earlier step has dropped.
//!
//! In reverse, that change comes before the column is back. So the drop's undo puts the part back too.

use std::collections::HashSet;

use super::draft::Draft;
use super::tree::Node;
use crate::evolve::model::{Name, PartitionTerm, Step, Transform};

/// A part of a definition that refers to columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Key,
    SortOrder,
    PartitionField(i32),
}

impl Draft<'_> {
    /// Records the parts that use the column at `node`. Call it before the next row drops that column.
    pub(super) fn note_orphans(&mut self, node: Node) {
        let ids: HashSet<i32> = self.tree.subtree(node).into_iter().map(|node| self.tree.field(node).id).collect();
        let mut parts = vec![];
        if self.key.iter().any(|id| ids.contains(id)) {
            parts.push((Part::Key, Step::SetIdentifierFields(self.key.iter().map(|id| self.last_path(*id)).collect())));
        }
        if self.sort_order.iter().any(|field| ids.contains(&field.source_id)) {
            parts.push((Part::SortOrder, Step::SetSortOrder(self.sort_terms())));
        }
        for field in &self.partitioning {
            if ids.contains(&field.source_id) && field.transform != Transform::Void {
                let term = self.spell(&field.transform, field.source_id);
                let name = Some(Name::exact(&field.name));
                parts.push((
                    Part::PartitionField(field.field_id),
                    Step::AddPartitionField(PartitionTerm { term, name }),
                ));
            }
        }
        for (part, step) in parts {
            self.orphans.entry(part).or_insert((self.rows.len(), step));
        }
    }

    /// The step that states `part` as it was, if the row that is being planned has orphaned it.
    pub(super) fn take_own_orphan(&mut self, part: Part) -> Option<Step> {
        if self.orphans.get(&part)?.0 != self.rows.len() {
            return None;
        }
        self.orphans.remove(&part).map(|(_, step)| step)
    }

    /// If a drop has orphaned `part`, makes that drop's undo put it back. Returns whether it did.
    pub(super) fn leave_to_drop(&mut self, part: Part) -> bool {
        let Some((row, step)) = self.orphans.remove(&part) else { return false };
        self.rows[row].planned.undo.get_or_insert_default().push(step);
        true
    }
}
