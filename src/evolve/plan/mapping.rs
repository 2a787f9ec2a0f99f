//! Keeps the name mapping in step with renamed and new columns.

use std::collections::{HashMap, HashSet};

use super::draft::Draft;
use super::tree::{Node, ROOT, Tree};
use crate::evolve::model::MappedField;
use crate::evolve::model::{Hazard, NAME_MAPPING, Name, Question};

impl Draft<'_> {
    /// Updates the mapping property. A renamed field keeps its old names, a new one gets an entry, and a dropped one's
    /// entry stays.
    pub(super) fn update_name_mapping(&mut self) {
        let Some(json) = self.properties.get(NAME_MAPPING) else { return };
        let rows = self.rows.iter_mut().filter(|row| row.names_a_column() || row.replaced.is_some());
        let rows: HashMap<Node, _> = rows.filter_map(|row| Some((row.node?, row))).collect();
        if rows.is_empty() {
            return;
        }
        let mut entries = match MappedField::parse(json) {
            Ok(entries) => entries,
            Err(fault) => {
                let why = format!(
                    "The property {NAME_MAPPING} cannot follow, as it is not valid: {fault}. Mend or unset it."
                );
                for row in rows.into_values() {
                    row.block(&why);
                }
                return;
            }
        };
        if self.is_new {
            adopt(&self.tree, &mut entries, ROOT);
        }
        let mut update = Update { tree: &self.tree, named: rows.keys().copied().collect(), reused: HashSet::new() };
        update.level(&mut entries, ROOT, false);
        for (_, row) in rows.into_iter().filter(|(node, _)| update.reused.contains(node)) {
            // The rewrite leaves no live file that goes by the name's old meaning.
            if row.replaced.is_some() || !row.way_back.is_empty() {
                if !self.facts.estimate(Question::FilesWithoutIds).is_zero() {
                    row.remark("In older snapshots, other engines will read it as NULL in the imported files.");
                }
                continue;
            }
            let files = self.facts.prove(Question::FilesWithoutIds);
            if !files.is_zero() {
                let files = files.of("file");
                row.warn(
                    Hazard::RevivesData,
                    format!("In {files} without field IDs, an older column's values would show under this name."),
                );
            }
        }
        let json = serde_json::to_string(&entries).expect("a mapping has only string keys");
        self.properties.insert(NAME_MAPPING.into(), json);
    }
}

/// Renumbers the mapping of a new table, which has another table's IDs. Each entry goes to the column that has one of
/// its names.
fn adopt(tree: &Tree, entries: &mut Vec<MappedField>, parent: Node) {
    let mut taken = HashSet::new();
    entries.retain_mut(|entry| {
        let found = entry.names.iter().rev().find_map(|name| tree.child(parent, &Name::exact(name)).ok());
        let Some(node) = found.filter(|node| taken.insert(*node)) else { return false };
        entry.field_id = Some(tree.field(node).id);
        adopt(tree, entry.fields.as_mut().unwrap_or(&mut vec![]), node);
        true
    });
}

struct Update<'a> {
    tree: &'a Tree<'a>,
    /// The fields that a step has given a name.
    named: HashSet<Node>,
    /// The named fields that took their name from another entry.
    reused: HashSet<Node>,
}

impl Update<'_> {
    /// Updates the entries of the children of `parent`. If it `is_new`, it had no entry, so all its children need one.
    fn level(&mut self, entries: &mut Vec<MappedField>, parent: Node, is_new: bool) {
        let by_id: HashMap<_, _> = entries.iter().enumerate().map(|(index, entry)| (entry.field_id, index)).collect();
        let names = entries
            .iter()
            .enumerate()
            .flat_map(|(index, entry)| entry.names.iter().map(move |name| (name.clone(), index)));
        let by_name: HashMap<_, _> = names.collect();
        for node in self.tree.children(parent) {
            let field = self.tree.field(node);
            let is_named = is_new || self.named.contains(&node);
            let stored = by_id.get(&Some(field.id)).copied();
            if stored.is_none() && !is_named {
                continue;
            }
            let index = stored.unwrap_or_else(|| {
                entries.push(MappedField { field_id: Some(field.id), names: vec![], fields: None });
                entries.len() - 1
            });
            let holder = by_name.get(&field.name).copied();
            if is_named && holder != Some(index) {
                if let Some(holder) = holder {
                    entries[holder].names.retain(|name| *name != field.name);
                    self.reused.insert(node);
                }
                entries[index].names.push(field.name.clone());
            }
            if self.tree.children(node).next().is_some() {
                self.level(entries[index].fields.get_or_insert_default(), node, stored.is_none());
            }
        }
    }
}
