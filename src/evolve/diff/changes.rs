//! The changes between two schemas of one table, matched by field ID.

use std::collections::HashMap;

use itertools::Itertools;

use super::order::stay_in_place;
use crate::evolve::model::{Column, Name, Path, Position, Schema};

/// One change to one field, with a plan's op names and values.
#[derive(Clone, Debug)]
pub(crate) struct Difference {
    pub op: &'static str,
    pub name: Option<String>,
    pub old_value: Option<String>,
    pub new_value: Option<String>,
    pub field_id: Option<i32>,
}

/// Reads one attribute of a column, as a plan spells it.
type Attribute = fn(&Column) -> Option<String>;

const OPS: [&str; 10] = [
    "delete_column",
    "rename_column",
    "type_change",
    "add_column",
    "restore_column",
    "set_nullability",
    "set_default",
    "set_comment",
    "move_column",
    "set_identifier_fields",
];

/// The changes from `old` to `new`, in a plan's order. `existed` tells a restored field from a new one.
pub(crate) fn differences(old: &Schema, new: &Schema, existed: &dyn Fn(i32) -> bool) -> Vec<Difference> {
    let mut found = vec![];
    compare(&Path::default(), &old.columns, &new.columns, existed, &mut found);
    if old.identifier_ids != new.identifier_ids {
        let key = |schema: &Schema| {
            let key = schema.identifier_ids.iter().filter_map(|id| schema.path(*id)).join(", ");
            (!key.is_empty()).then_some(key)
        };
        found.push(Difference {
            op: "set_identifier_fields",
            name: None,
            old_value: key(old),
            new_value: key(new),
            field_id: None,
        });
    }
    found.sort_by_key(|difference| OPS.iter().position(|op| *op == difference.op));
    found
}

fn compare(parent: &Path, old: &[Column], new: &[Column], existed: &dyn Fn(i32) -> bool, found: &mut Vec<Difference>) {
    let mut unmatched: HashMap<i32, usize> = old.iter().map(|column| column.id).zip(0..).collect();
    let matches = new.iter().map(|column| unmatched.remove(&column.id)).collect_vec();
    let mut in_place = stay_in_place(&matches.iter().flatten().copied().collect_vec()).into_iter();
    let difference = |op, column: &Column, old_value, new_value| Difference {
        op,
        name: Some(parent.child(&column.name).plain()),
        old_value,
        new_value,
        field_id: Some(column.id),
    };
    let position = |columns: &[Column], index: usize| {
        let previous = index.checked_sub(1).map(|previous| Name::exact(&columns[previous].name));
        Some(previous.map_or(Position::First, Position::After).to_string())
    };
    for gone in unmatched.into_values().sorted().map(|index| &old[index]) {
        found.push(difference("delete_column", gone, Some(gone.declaration()), None));
    }
    for (index, after) in new.iter().enumerate() {
        let Some(old_index) = matches[index] else {
            let op = if existed(after.id) { "restore_column" } else { "add_column" };
            found.push(difference(op, after, None, Some(after.declaration())));
            continue;
        };
        let before = &old[old_index];
        if in_place.next() == Some(false) {
            found.push(difference("move_column", after, position(old, old_index), position(new, index)));
        }
        if before == after {
            continue;
        }
        let attributes: [(_, _, Attribute); 5] = [
            ("rename_column", before, |column| Some(column.name.clone())),
            ("type_change", after, |column| (!column.ty.is_nested()).then(|| column.ty.to_string())),
            ("set_nullability", after, |column| Some(if column.required { "NOT NULL" } else { "NULL" }.into())),
            ("set_default", after, |column| column.default().map(|default| default.to_string())),
            ("set_comment", after, |column| column.comment.clone()),
        ];
        for (op, named, value) in attributes.into_iter().filter(|(_, _, value)| value(before) != value(after)) {
            found.push(difference(op, named, value(before), value(after)));
        }
        compare(&parent.child(&after.name), before.ty.children(), after.ty.children(), existed, found);
    }
}
