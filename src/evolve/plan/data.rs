//! The effects of the column steps on the table's values, its readers and its writers.

use std::collections::{HashMap, HashSet};

use super::attributes::UPGRADE_TO_3;
use super::draft::Draft;
use super::row::Row;
use super::tree::Node;
use crate::evolve::model::{Count, Hazard, Question, Step, Type};

impl Draft<'_> {
    pub(super) fn check_data(&mut self) {
        let mut rows = std::mem::take(&mut self.rows);
        let restores = rows.iter().filter(|row| matches!(row.planned.step, Step::RestoreColumn { .. }));
        let converted_back: HashSet<_> =
            restores.clone().filter(|row| !row.way_back.is_empty()).filter_map(|row| row.node).collect();
        let restored: HashSet<Node> = restores.filter_map(|row| row.node).collect();
        let place = |node: Node| (self.tree.parent(node), self.tree.field(node).name.to_lowercase());
        let dropped: HashMap<_, _> = rows.iter().filter_map(Row::dropped).map(|node| (place(node), node)).collect();
        // A blocked step reads no manifest: nothing in them could unblock it.
        for row in rows.iter_mut().filter(|row| !row.is_blocked()) {
            let Some(node) = row.node else { continue };
            match row.planned.step {
                Step::DeleteColumn(_) | Step::PurgeColumn { .. } => {
                    self.drop(row, node, self.tree.ancestry(node).any(|node| restored.contains(&node)))
                }
                _ if !self.tree.holds(node) => {}
                Step::AddColumn { .. } => self.add(row, node, self.final_format),
                Step::RestoreColumn { .. } => self.restore(row, node),
                Step::RenameColumn { .. } if let Some(old) = dropped.get(&place(node)) => self.swap(row, *old, node),
                Step::ConvertColumn { .. } if let Some(old) = row.replaced => self.convert(row, old),
                Step::ChangeType { to: Type::Timestamp | Type::TimestampNs, .. } => self.widen_dates(row, node),
                Step::SetNullability { required: true, .. } if self.tree.field(node).required => {
                    self.require(row, node, converted_back.contains(&node))
                }
                _ => {}
            }
        }
        if !dropped.is_empty() {
            let renamed = rows.iter().filter(|row| matches!(row.planned.step, Step::RenameColumn { .. }));
            let taken: HashSet<_> = renamed.filter_map(|row| row.node).map(place).collect();
            for row in &mut rows {
                row.is_displaced = row.dropped().is_some_and(|node| taken.contains(&place(node)));
            }
        }
        self.rows = rows;
    }

    /// The table's highest field ID before this plan. No file has a higher one.
    fn last_old_id(&self) -> i32 {
        self.before.history.last_column_id
    }

    fn convert(&self, row: &mut Row, old: Node) {
        let id = self.tree.field(old).id;
        let is_in_key = |node: &Node| self.before.schema.identifier_ids.contains(&self.tree.field(*node).id);
        let has_deletes =
            || self.before.schema.field(id).is_some() && !self.facts.prove(Question::EqualityDeletes(id)).is_zero();
        if self.tree.subtree(old).iter().any(is_in_key) || has_deletes() {
            let harm = "an equality delete from a writer that still has the old schema makes Spark's reads fail";
            row.warn(Hazard::BreaksReaders, format!("It is a key for upserts, so stop their writers first: {harm}."));
        }
    }

    /// Compares the values of a renamed column with those of the dropped one whose name it takes, and which was likely
    /// copied into it by hand.
    fn swap(&self, row: &mut Row, old: Node, new: Node) {
        let ids = [old, new].map(|node| self.tree.field(node).id);
        if ids.iter().any(|id| *id > self.last_old_id()) {
            return;
        }
        let [old, new] = ids.map(Question::Values).map(|question| {
            self.facts.estimate(question);
            self.facts.by_branch(question)
        });
        for (branch, old) in old {
            let new = new.get(&branch).copied().unwrap_or(Count::Exactly(0));
            if let (Count::Exactly(had) | Count::AtMost(had), Count::Exactly(has) | Count::AtMost(has)) = (old, new)
                && has < had
            {
                let new = new.of("value");
                let old = old.of("value");
                row.remark(format!(
                    "On the branch {branch} it has fewer values than the column it replaces: {new}, against {old}."
                ));
            }
        }
    }

    fn drop(&self, row: &mut Row, node: Node, was_out_of_view: bool) {
        let id = self.tree.field(node).id;
        if id > self.last_old_id() || was_out_of_view {
            return;
        }
        row.flag(Hazard::BreaksQueries);
        match self.facts.estimate(Question::Values(id)) {
            none if none.is_zero() => row.warn(Hazard::DropColumn, "The column is empty."),
            values if !row.purged.is_empty() => {
                return row.warn(Hazard::DropColumn, format!("Erases {}.", values.of("value")));
            }
            values => row.warn(
                Hazard::DropColumn,
                format!("Hides {}, which RESTORE COLUMN can bring back.", values.of("value")),
            ),
        }
        let deletes = self.facts.prove(Question::EqualityDeletes(id));
        if !deletes.is_zero() {
            let files = deletes.of("equality delete file");
            row.warn(
                Hazard::BreaksReaders,
                format!("It is in the key of {files}, which many engines then cannot apply."),
            );
        }
    }

    fn add(&self, row: &mut Row, node: Node, format: u8) {
        let field = self.tree.field(node);
        let parent_is_new = self.tree.id_of_parent(self.tree.parent(node)).is_some_and(|id| id > self.last_old_id());
        if !field.required || field.initial_default.is_some() || parent_is_new || self.is_assigned(node) {
            return;
        }
        if self.facts.prove(Question::DataFiles).is_zero() {
            row.warn(Hazard::BreaksWriters, "Writers must now give it a value.");
        } else {
            let upgrade = if format < 3 { format!(" A default needs format 3. {UPGRADE_TO_3}") } else { String::new() };
            row.block(format!(
                "Existing rows have no value for it. Give it a USING or a DEFAULT, or leave out NOT NULL.{upgrade}"
            ));
        }
    }

    fn restore(&self, row: &mut Row, node: Node) {
        let field = self.tree.field(node);
        if field.required {
            row.warn(Hazard::BreaksWriters, "Writers must now give it a value.");
        }
        let value = if field.initial_default.is_some() { "its default" } else { "NULL" };
        let lacking = self.facts.estimate(Question::FilesLacking(field.id));
        let all = self.facts.estimate(Question::DataFiles);
        let values = self.facts.estimate(Question::Values(field.id));
        let is_gone = matches!(all, Count::Exactly(1..)) && (lacking == all || values.is_zero());
        let is_rewritten = !row.way_back.is_empty() || self.is_assigned(node);
        match lacking {
            _ if is_gone && is_rewritten => row.remark("None of its old values remains in the table's files."),
            _ if is_gone => {
                row.remark(format!("None of its values remains in the table's files, so it reads {value}."))
            }
            _ if self.is_assigned(node) => row.remark("Its data comes back, and then all its nulls are filled."),
            none if none.is_zero() => row.remark("Its data comes back."),
            _ if is_rewritten => row.remark("Its data comes back from the files that still have it."),
            files => {
                row.remark(format!(
                    "Its data comes back; it reads {value} in {} ({}) written without it.",
                    self.facts.estimate(Question::RowsLacking(field.id)).of("row"),
                    files.of("file")
                ));
            }
        }
    }

    /// Blocks the widening of dates that the timestamp cannot hold: a `DATE` reaches further than either timestamp.
    fn widen_dates(&self, row: &mut Row, node: Node) {
        let field = self.tree.field(node);
        if field.id > self.last_old_id() || row.planned.old_value != Some(Type::Date.to_string()) {
            return;
        }
        let question = Question::FilesOutOfRange(field.id);
        let ty = &field.ty;
        let fix = if *ty == Type::TimestampNs { "TIMESTAMP reaches further." } else { "Change those dates first." };
        match self.facts.prove(question) {
            none if none.is_zero() => {}
            Count::Unknown => row.block(format!(
                "Its files have no bounds, so nothing proves that its dates fit {ty}. Convert it with USING."
            )),
            files => {
                let files = files.of("file");
                let place = self.facts.on_branches(question);
                row.block(format!("It has dates that {ty} cannot hold, in {files}{place}. {fix}"));
            }
        }
    }

    fn require(&self, row: &mut Row, node: Node, is_converted_back: bool) {
        let field = self.tree.field(node);
        let is_from_dry_run = self.is_unwritten(field.id);
        // The step that gives it values fails on a null.
        if self.is_assigned(node) {
            return row.warn(Hazard::BreaksWriters, "Writers must now give it a value.");
        } else if is_from_dry_run {
            let note = "A dry run cannot look for nulls in the values that an earlier statement would write.";
            return row.warn(Hazard::BreaksWriters, note);
        }
        let fill = |purpose| self.suggest_using(node, purpose, |old| format!("coalesce({old}, ..)"));
        let nulls = self.facts.prove(Question::Nulls(field.id));
        let lacking = self.facts.prove(Question::FilesLacking(field.id));
        match nulls {
            _ if is_converted_back && !lacking.is_zero() && !nulls.is_zero() => row.block(
                "Some of its values come back only with this statement, so nothing proves yet that it has no null. \
                 Restore it first, and then set NOT NULL.",
            ),
            Count::Exactly(1..) => {
                let place = self.facts.on_branches(Question::Nulls(field.id));
                let fix = fill(if nulls == Count::Exactly(1) { "fill it" } else { "fill them" });
                row.block(format!("It has {}{place}. {fix}", nulls.of("null")));
            }
            _ if !nulls.is_zero() => row.block("Its files cannot be read here, so nothing proves that it has no null. Use Spark, or leave it optional."),
            // Java fails on a file that lacks a required column, even if all its rows are deleted.
            _ if !lacking.is_zero() && field.initial_default.is_none() => row.block(format!(
                "It is missing from {}{}, which other engines could then not read. {}",
                lacking.of("file"),
                self.facts.on_branches(Question::FilesLacking(field.id)),
                fill("rewrite them")
            )),
            _ => row.warn(Hazard::BreaksWriters, "It has no null; writers must now give it a value."),
        }
    }
}
