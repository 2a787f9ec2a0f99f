//! The steps that give fields values, and the rewrite that carries them out.

use super::draft::Draft;
use super::row::{Consent, Row};
use super::tree::Node;
use crate::error::Result;
use crate::evolve::model::{
    Assignment, BoundUsing, Column, Expression, Hazard, Mentions, Path, RewriteSpec, Rows, Step, Type,
};

impl Draft<'_> {
    pub(super) fn fill_column(&mut self, path: &Path, using: &Expression) -> Result<Row> {
        let node = self.column_at(path)?;
        let step = Step::FillColumn { path: self.tree.path(node), using: using.clone() };
        let mut row = self.column_row(step, node).values(None, Some(using.to_string()));
        if self.refuse_field_of_collection(&mut row, node) {
            return Ok(row);
        }
        let is_new = |node: Node| self.tree.field(node).id > self.before.history.last_column_id;
        let is_null = |parent: &Node| {
            is_new(*parent) && self.tree.field(*parent).initial_default.is_none() && !self.is_assigned(*parent)
        };
        if let Some(parent) = self.tree.ancestry(node).skip(1).filter(is_null).last() {
            let parent = self.tree.path(parent);
            row.block(format!("{parent} is new, and so NULL in every row. Give it a USING named_struct(..) instead."));
            return Ok(row);
        }
        if is_new(node) {
            row = row.undone_by([]);
        } else {
            row.warn(Hazard::Irreversible, "Cannot be undone.");
        }
        self.assign(&mut row, node, using, None);
        Ok(row)
    }

    pub(super) fn assign(&self, row: &mut Row, node: Node, using: &Expression, replaces: Option<i32>) {
        let field = self.tree.column(node);
        let is_unwritable =
            |field: &&Column| matches!(field.ty, Type::Unknown | Type::Geometry { .. } | Type::Geography { .. });
        if let Some(unwritable) = field.walk().find(is_unwritable) {
            row.block(format!("{} values cannot be written.", unwritable.ty));
        }
        let is_empty = field.id > self.before.history.last_column_id && !self.is_assigned(node);
        let rows = if is_empty || row.replaced.is_some() { Rows::All } else { Rows::WithoutValue };
        let bound = BoundUsing {
            field,
            expression: using.clone(),
            reads: self.mentions.get_or_init(|| Mentions::of(&self.before.schema.columns)).by(using),
            replaces,
        };
        row.assignment = Some(Box::new(Assignment { step: Some(self.rows.len()), rows, bound }));
    }

    /// Whether a step gives values to the field at `node`, or to a struct around it.
    pub(super) fn is_assigned(&self, node: Node) -> bool {
        self.tree.ancestry(node).any(|node| self.assigned.contains(&node))
    }

    /// Blocks `row` if a row of the table can have several values of the field at `node`.
    pub(super) fn refuse_field_of_collection(&self, row: &mut Row, node: Node) -> bool {
        let holder = self.holder_of(node);
        if holder != node && !row.is_blocked() {
            row.block(format!(
                "It is inside a list or map. Give the USING to {}, which holds it.",
                self.tree.path(holder)
            ));
        }
        holder != node
    }

    /// The outermost list or map around the field at `node`, or else that field.
    pub(super) fn holder_of(&self, node: Node) -> Node {
        self.tree.ancestry(node).find(|node| !self.tree.is_in_collection(*node)).unwrap_or(node)
    }

    /// The plan's rewrite, or `None` if no file need be touched. Adds a `catch_up`, since a rewrite must not hide that
    /// a file is behind.
    pub(super) fn rewrite(&mut self, consent: &Consent) -> Option<RewriteSpec> {
        if !self.rows.iter().any(Row::rewrites) && !self.drops_a_namesake() {
            return None;
        }
        let mut rewrite = RewriteSpec { relayout: self.relayout.clone(), ..RewriteSpec::default() };
        for (index, row) in self.rows.iter().enumerate() {
            if row.node.is_some_and(|node| self.tree.holds(node)) {
                rewrite.assignments.extend(row.assignment.as_deref().cloned());
            }
            rewrite.purged.extend(row.purged.iter().map(|id| (*id, index)));
        }
        rewrite.checks = self.rows.iter().filter(|row| row.rewrites()).filter_map(|row| self.bind_undo(row)).collect();
        self.plan_catch_ups(&mut rewrite);
        let limits = |row: &Row| Hazard::COUNTING.map(|hazard| row.limit(hazard, consent).unwrap_or(0));
        let rows = self.rows.iter().enumerate().filter(|(_, row)| row.rewrites());
        rewrite.limits = rows.map(|(index, row)| (index, limits(row))).collect();
        Some(rewrite)
    }
}
