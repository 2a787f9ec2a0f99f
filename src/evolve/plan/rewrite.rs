//! The steps that give fields values, and the rewrite that carries them out.

use std::collections::BTreeSet;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::draft::Draft;
use super::row::{Consent, Row};
use super::tree::Node;
use crate::error::{Error, Result, suggestion};
use crate::evolve::model::{
    Assignment, BoundUsing, Column, Expression, Hazard, Lineage, Path, REWRITES, RewriteSpec, Rows, Step, StepIndex,
    Type,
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

    /// Plans `CATCH UP`. `using` replaces the expressions of those columns in the table's lineage.
    pub(super) fn catch_up(&mut self, using: &[(Path, Expression)]) -> Result<Row> {
        let mut lineage = self.lineage()?;
        for (path, using) in using {
            let id = self.tree.field(self.column_at(path)?).id;
            let Some(bound) = lineage.0.get_mut(&id) else {
                let names: Vec<_> = lineage.0.values().map(|bound| bound.field.name.as_str()).collect();
                let advice = suggestion(&path.dotted(), names);
                return Err(Error::NotFound(format!("The table remembers no USING for {path}.{advice}")));
            };
            bound.expression = using.clone();
        }
        lineage.store(&mut self.properties);
        Ok(Row::new(Step::CatchUp { using: using.to_vec() }).undone_by([]))
    }

    pub(super) fn lineage(&self) -> Result<Lineage> {
        Lineage::of(&self.properties)
    }

    pub(super) fn assign(&self, row: &mut Row, node: Node, using: &Expression, replaces: Option<i32>) {
        let field = self.tree.column(node);
        let is_unwritable = |field: &&Column| {
            matches!(field.ty, Type::Unknown | Type::Variant | Type::Geometry { .. } | Type::Geography { .. })
        };
        if let Some(unwritable) = field.walk().find(is_unwritable) {
            row.block(format!("{} values cannot be written.", unwritable.ty));
        }
        let is_empty = field.id > self.before.history.last_column_id && !self.is_assigned(node);
        let rows = if is_empty || row.replaced.is_some() { Rows::All } else { Rows::WithoutValue };
        let bound = BoundUsing {
            field,
            expression: using.clone(),
            reads: using.mentioned(&self.before.schema.columns),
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
    pub(super) fn rewrite(&mut self, consent: &Consent) -> Result<Option<RewriteSpec>> {
        if !self.rows.iter().any(Row::rewrites) {
            return Ok(None);
        }
        let mut rewrite = RewriteSpec::default();
        for (index, row) in self.rows.iter().enumerate() {
            if row.node.is_some_and(|node| self.tree.holds(node)) {
                rewrite.assignments.extend(row.assignment.as_deref().cloned());
            }
            rewrite.purged.extend(row.purged.iter().map(|id| (*id, index)));
        }
        rewrite.catch_ups = self.plan_catch_ups(&rewrite.assignments)?;
        let may_lose = |(_, row): &(StepIndex, &Row)| row.rewrites() && row.is_allowed(Hazard::LosesValues, consent);
        rewrite.may_lose = self.rows.iter().enumerate().filter(may_lose).map(|(index, _)| index).collect();
        Ok(Some(rewrite))
    }

    fn plan_catch_ups(&mut self, assignments: &[Assignment]) -> Result<Vec<Assignment>> {
        let dry_run_assignments = &self.facts.dry_run_assignments;
        let inputs: BTreeSet<_> =
            dry_run_assignments.iter().chain(assignments).flat_map(|own| own.bound.inputs()).collect();
        let mut lineage = self.lineage()?.needed_for(|id| self.tree.by_id(id).is_some() || inputs.contains(&id));
        let is_from_dry_run = |id: i32| {
            dry_run_assignments.iter().any(|done| done.rows == Rows::InFilesWithoutField && done.bound.field.id == id)
        };
        lineage.0.retain(|id, _| !is_from_dry_run(*id));

        let step = if lineage.0.is_empty() {
            None
        } else {
            let typed = self.rows.iter().position(|row| matches!(row.planned.step, Step::CatchUp { .. }));
            let step = typed.unwrap_or(self.rows.len());
            if typed.is_none() {
                self.rows.push(Row::new(Step::CatchUp { using: vec![] }).undone_by([]));
            }
            self.rows[step].columns = lineage.0.keys().map(|id| self.last_path(*id)).collect();
            Some(step)
        };
        let late = lineage.0.into_values().map(|bound| Assignment { step, rows: Rows::InFilesWithoutField, bound });
        Ok(late.chain(dry_run_assignments.iter().cloned()).collect())
    }

    /// Stores the `USING`s of the new fields, and removes those that no field needs any more.
    pub(super) fn store_lineage(&mut self) -> Result<()> {
        let rewrites = self.rows.iter().any(Row::rewrites);
        if rewrites {
            let steps = self.rows.iter().filter(|row| row.rewrites());
            // Whether a statement has to catch up depends on the data, so that must not change the version it ends at.
            let typed = steps.filter(|row| !matches!(&row.planned.step, Step::CatchUp { using } if using.is_empty()));
            let work = typed.map(|row| (row.planned.step.op(), row.planned.field_id, &row.planned.new_value));
            let digest = Sha256::digest(json!([self.properties.get(REWRITES), work.collect::<Vec<_>>()]).to_string());
            self.properties.insert(REWRITES.into(), hex::encode(&digest[..8]));
        }
        if rewrites || !Lineage::is_empty(&self.properties) && !self.drops_by_field_id().is_empty() {
            let mut lineage = self.lineage()?;
            let new = self.rows.iter().filter_map(|row| row.assignment.as_ref()).filter(|new| new.rows == Rows::All);
            lineage.0.extend(new.map(|new| (new.bound.field.id, new.bound.clone())));
            lineage.needed_for(|id| self.tree.by_id(id).is_some()).store(&mut self.properties);
        }
        Ok(())
    }
}
