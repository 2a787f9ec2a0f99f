//! Warnings about the table's layout, and about steps that look like a rename.

use std::collections::{HashMap, HashSet, VecDeque};

use itertools::Itertools;

use super::draft::Draft;
use super::row::{Consent, Row};
use super::tree::Node;
use crate::evolve::model::{Count, Hazard, Name, Question, Step, Transform};

impl Draft<'_> {
    pub(super) fn note_consequences(&mut self, consent: &Consent) {
        self.check_data();
        self.warn_of_old_specs();
        self.count_files_in_old_layout();
        self.pair_likely_renames(consent);
    }

    fn warn_of_old_specs(&mut self) {
        let drops = self.drops_by_field_id();
        for spec in &self.before.history.specs {
            for (field, index) in spec.fields.iter().filter_map(|field| Some((field, *drops.get(&field.source_id)?))) {
                let row = &mut self.rows[index];
                if !row.is_blocked() && field.transform != Transform::Void {
                    let name = Name::exact(&field.name);
                    let files = self.facts.estimate(Question::FilesInSpec(spec.id)).of("file");
                    let cause =
                        format!("The older partition field {name} (spec {}, {files}) loses its column", spec.id);
                    row.warn(Hazard::BreaksReaders, format!("{cause}, on which some engines fail."));
                    if row.replaced.is_some() {
                        row.remark(
                            "Spark's merge-on-read DELETE and UPDATE fail until expire_snapshots with \
                             clean_expired_metadata has removed that spec.",
                        );
                    }
                }
            }
        }
    }

    fn count_files_in_old_layout(&mut self) {
        if self.relayout.as_ref().is_some_and(|relayout| relayout.filter.is_none()) {
            return;
        }
        for row in self.rows.iter_mut().filter(|row| !row.is_blocked()) {
            match &row.planned.step {
                Step::SetSortOrder(terms) if terms.is_empty() => {
                    row.warn(Hazard::OldLayout, "Existing files keep their order.")
                }
                Step::SetSortOrder(_) => {
                    row.warn(Hazard::OldLayout, "Existing files keep their order, until REWRITE DATA.")
                }
                _ => {}
            }
        }
        let changes_layout = |row: &&mut Row| {
            !row.is_blocked() && matches!(row.planned.step, Step::AddPartitionField(_) | Step::RemovePartitionField(_))
        };
        let mut rows = self.rows.iter_mut().filter(changes_layout).collect_vec();
        let Some(last) = rows.last_mut() else { return };
        let stored = self.before.history.specs.iter().find(|spec| spec.fields == self.partitioning);
        let up_to_date = stored.map_or(Count::Exactly(0), |spec| self.facts.estimate(Question::FilesInSpec(spec.id)));
        let old = match (self.facts.estimate(Question::DataFiles), up_to_date) {
            (Count::Exactly(all), Count::Exactly(new)) => Count::Exactly(all.saturating_sub(new)),
            (Count::Exactly(all), _) => Count::AtMost(all),
            (all, _) => all,
        };
        if !old.is_zero() {
            last.remark(format!("The old partitioning stays in {}, until REWRITE DATA.", old.of("file")));
            for row in rows.iter_mut() {
                row.flag(Hazard::OldLayout);
            }
        }
    }

    fn pair_likely_renames(&mut self, consent: &Consent) {
        let kind = |node: Node| (self.tree.parent(node), self.tree.column(node).ty.to_string());
        let of_step = |is_it: fn(&Step) -> bool| {
            let rows = self.rows.iter().enumerate().filter(move |(_, row)| is_it(&row.planned.step));
            rows.filter_map(|(index, row)| Some((index, row.node?))).collect_vec()
        };
        let mut drops = HashMap::<_, VecDeque<_>>::new();
        for (index, node) in of_step(|step| matches!(step, Step::DeleteColumn(_))) {
            drops.entry(kind(node)).or_default().push_back((index, Name::exact(&self.tree.field(node).name)));
        }
        if drops.is_empty() {
            return;
        }
        let mut unpaired = of_step(|step| matches!(step, Step::AddColumn { .. }));
        // A column with a `USING` says where its values come from.
        let filled: HashSet<_> =
            self.rows.iter().filter_map(|row| Some(row.assignment.as_ref()?.bound.field.id)).collect();
        unpaired.retain(|(_, node)| !filled.contains(&self.tree.field(*node).id));
        let mut pairs = vec![];
        for same_type in [true, false] {
            unpaired.retain(|&(add, node)| {
                let parent = self.tree.parent(node);
                let ty = self.tree.column(node).ty;
                let old_types = if same_type { vec![ty] } else { ty.narrower() };
                let drop = old_types.iter().find_map(|ty| drops.get_mut(&(parent, ty.to_string()))?.pop_front());
                let Some(drop) = drop else { return true };
                pairs.push((add, node, drop, same_type));
                false
            });
        }
        for (add, node, (drop, old), same_type) in pairs {
            let new = Name::exact(&self.tree.field(node).name);
            if old == new {
                continue;
            }
            let (on_add, on_drop) = match &self.rows[drop].planned.step {
                Step::DeleteColumn(path) if consent.has_source => {
                    (format!("add RENAME ({path} TO {new})"), format!("add RENAME ({path} TO {new})"))
                }
                _ => (format!("write RENAMED FROM {old}"), format!("give {new} RENAMED FROM {old}")),
            };
            let on_add = format!("If this is {old} renamed, {on_add}.");
            let on_drop = format!("If it became {new}, {on_drop}.");
            for (row, hint) in [(add, on_add), (drop, on_drop)] {
                self.rows[row].remark(hint);
                if same_type {
                    self.rows[row].flag(Hazard::LikelyRename);
                }
            }
        }
    }
}
