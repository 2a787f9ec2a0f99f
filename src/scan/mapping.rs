//! The name mapping, which gives field IDs to the columns of imported files.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::model::{Column, Definition, NAME_MAPPING, from_deep_json};

/// The mapping of one struct's fields, one list's element, or one map's key and value.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Vec<Entry>")]
pub(super) struct Mapping {
    entries: Vec<Entry>,
    by_name: HashMap<String, usize>,
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct Entry {
    #[serde(rename = "field-id")]
    pub id: Option<i32>,
    #[serde(default)]
    names: Vec<String>,
    pub fields: Option<Mapping>,
}

impl From<Vec<Entry>> for Mapping {
    fn from(entries: Vec<Entry>) -> Self {
        let names = entries.iter().enumerate();
        let by_name = names.flat_map(|(at, entry)| entry.names.iter().map(move |name| (name.clone(), at))).collect();
        Self { entries, by_name }
    }
}

impl Mapping {
    /// The table's mapping, or how to give it one.
    pub fn of(definition: &Definition) -> Result<Self, String> {
        let Some(json) = definition.properties.get(NAME_MAPPING) else {
            return Err(format!("Set the table property {NAME_MAPPING} to say which column is which."));
        };
        from_deep_json(json.as_bytes()).map_err(|fault| format!("Mend the table property {NAME_MAPPING}: {fault}."))
    }

    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.by_name.get(name).map(|at| &self.entries[*at])
    }

    /// Follows a change of schema as its commit will: a column takes its new name from whichever had it.
    pub fn follow(&mut self, before: &[Column], after: &[Column]) {
        let before: HashMap<i32, &Column> = before.iter().map(|column| (column.id, column)).collect();
        let known: HashMap<_, _> = self.entries.iter().enumerate().map(|(at, entry)| (entry.id, at)).collect();
        for column in after {
            let at = known.get(&Some(column.id)).copied().unwrap_or_else(|| {
                self.entries.push(Entry { id: Some(column.id), ..Entry::default() });
                self.entries.len() - 1
            });
            let old = before.get(&column.id);
            if old.is_none_or(|old| old.name != column.name) {
                self.by_name.insert(column.name.clone(), at);
            }
            if column.ty.is_nested() {
                let old_children = old.map_or(&[][..], |old| old.ty.children());
                self.entries[at].fields.get_or_insert_default().follow(old_children, column.ty.children());
            }
        }
    }

    /// Adds the fields that this mapping does not find by the names they have in `columns`.
    pub fn collect_strays(mapping: Option<&Self>, columns: &[Column], strays: &mut HashSet<i32>) {
        for column in columns {
            match mapping.and_then(|mapping| mapping.get(&column.name)).filter(|entry| entry.id == Some(column.id)) {
                Some(entry) => Self::collect_strays(entry.fields.as_ref(), column.ty.children(), strays),
                None => strays.extend(column.walk().map(|field| field.id)),
            }
        }
    }
}
