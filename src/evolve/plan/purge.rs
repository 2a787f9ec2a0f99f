//! Erasing a column from the table's files, with every dropped field that held its values before.

use itertools::Itertools;

use super::draft::Draft;
use super::row::Row;
use super::tree::ROOT;
use crate::error::{Error, Result};
use crate::evolve::model::{Hazard, Name, Path, Step};

impl Draft<'_> {
    pub(super) fn purge_column(&mut self, path: &Path, drop: bool) -> Result<Row> {
        let mut row = if drop {
            self.delete_column(path)?
        } else {
            Row::new(Step::DeleteColumn(path.clone())).named(path.plain())
        };
        let Step::DeleteColumn(path) = row.planned.step.clone() else { return Ok(row) };
        let just_dropped = row.node.into_iter().flat_map(|node| self.tree.subtree(node));
        row.purged = self.fields_ever_at(&path, just_dropped.collect())?;
        row.purged.retain(|id| self.tree.by_id(*id).is_none());
        if row.purged.is_empty() && !drop {
            let advice = match self.tree.find(&path) {
                Ok(_) => format!(" To erase the one that it has now, write DROP COLUMN {path} PURGE."),
                Err(_) => String::new(),
            };
            return Err(Error::NotFound(format!("Cannot purge {path}: the table has dropped no such column.{advice}")));
        }
        row.planned.field_id = row.planned.field_id.or(row.purged.iter().max().copied());
        row.planned.step = Step::PurgeColumn { path, drop };
        row.planned.undo = None;
        row.warn(Hazard::Irreversible, "Cannot be undone.");
        Ok(row)
    }

    /// The fields that have this path, had it when they were dropped, or were converted to one that did.
    fn fields_ever_at(&self, path: &Path, mut removed: Vec<usize>) -> Result<Vec<i32>> {
        removed.extend(self.rows.iter().filter_map(Row::dropped).flat_map(|node| self.tree.subtree(node)));
        let ancestry = |id: i32| {
            let original = self.successors.iter().find(|(_, new)| **new == id).map_or(id, |(old, _)| *old);
            [vec![id], self.lineage.ancestry(original)].concat()
        };
        let children = |parent: Option<i32>, name: &Name| {
            let live =
                parent.map_or(Some(ROOT), |id| self.tree.by_id(id)).and_then(|it| self.tree.child(it, name).ok());
            let has_same_name = |node: &usize| {
                self.tree.id_of_parent(self.tree.parent(*node)) == parent
                    && name.pick(&[self.tree.field(*node)], |field| &field.name).is_some()
            };
            let nodes = live.into_iter().chain(removed.iter().copied().filter(has_same_name));
            let dropped = self.dropped.all_named(parent, name).map(|field| field.id);
            let named = nodes.map(|node| self.tree.field(node).id).chain(dropped);
            named.flat_map(ancestry).map(Some).collect_vec()
        };
        let step_down =
            |parents: Vec<_>, name| parents.into_iter().flat_map(|id| children(id, name)).unique().collect();
        Ok(path.names().iter().fold(vec![None], step_down).into_iter().flatten().collect())
    }
}
