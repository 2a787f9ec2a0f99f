//! The name mapping, which gives field IDs to the columns of imported files.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Column, Definition, NAME_MAPPING, from_deep_json};

/// One entry of the mapping, as the table's property spells it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MappedField {
    #[serde(rename = "field-id", skip_serializing_if = "Option::is_none")]
    pub field_id: Option<i32>,
    #[serde(default)]
    pub names: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<MappedField>>,
}

impl MappedField {
    pub fn parse(json: &str) -> Result<Vec<Self>, String> {
        from_deep_json(json.as_bytes())
    }

    /// Gives the names of one field to its sibling.
    pub fn move_names(siblings: &mut [Self], from: i32, to: i32) {
        let place = |id| siblings.iter().position(|entry| entry.field_id == Some(id));
        if let Some((from, to)) = place(from).zip(place(to)) {
            let names = std::mem::take(&mut siblings[from].names);
            return siblings[to].names.extend(names);
        }
        for fields in siblings.iter_mut().filter_map(|entry| entry.fields.as_mut()) {
            Self::move_names(fields, from, to);
        }
    }
}

/// The mapping of one field and those below it, ready to be searched by name.
#[derive(Debug, Default)]
pub(crate) struct NameMapping {
    pub id: Option<i32>,
    children: Vec<NameMapping>,
    by_name: HashMap<String, usize>,
}

impl NameMapping {
    /// The entries of the table's mapping, or how to give it one.
    pub fn entries(definition: &Definition) -> Result<Vec<MappedField>, String> {
        let Some(json) = definition.properties.get(NAME_MAPPING) else {
            return Err(format!("Set the table property {NAME_MAPPING} to say which column is which."));
        };
        MappedField::parse(json).map_err(|fault| format!("Mend the table property {NAME_MAPPING}: {fault}."))
    }

    pub fn of(entries: Vec<MappedField>) -> Self {
        Self::new(None, entries)
    }

    fn new(id: Option<i32>, fields: Vec<MappedField>) -> Self {
        let mut mapping = Self { id, ..Self::default() };
        for MappedField { field_id, names, fields } in fields {
            mapping.by_name.extend(names.into_iter().map(|name| (name, mapping.children.len())));
            mapping.children.push(Self::new(field_id, fields.unwrap_or_default()));
        }
        mapping
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.by_name.get(name).map(|at| &self.children[*at])
    }

    /// Adds the fields that this mapping does not find by the names they have in `columns`.
    pub fn collect_unmapped(&self, columns: &[Column], unmapped: &mut HashSet<i32>) {
        for column in columns {
            match self.get(&column.name).filter(|entry| entry.id == Some(column.id)) {
                Some(entry) => entry.collect_unmapped(column.ty.children(), unmapped),
                None => unmapped.extend(column.walk().map(|field| field.id)),
            }
        }
    }
}
