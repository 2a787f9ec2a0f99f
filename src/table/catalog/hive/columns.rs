//! A table's columns in the metastore, and the guard that compares them by position with those before.

use std::collections::HashMap;

use hive_metastore::FieldSchema;
use itertools::Itertools;
use pilota::FastStr;

use super::super::hive_style::{hive_type, listed_comment, predecessors};
use crate::evolve::model::Definition;

pub(super) const GUARD: &str = "hive.metastore.disallow.incompatible.col.type.changes";

/// The columns of `after`. Those that have not changed since `before` keep their type as `stored` spells it,
/// for writers differ in that, and the guard would take another spelling for a change.
pub(super) fn of(after: &Definition, before: Option<&Definition>, stored: &[FieldSchema]) -> Vec<FieldSchema> {
    let stored: HashMap<_, _> =
        stored.iter().filter_map(|column| Some((column.name.as_ref()?.to_lowercase(), column))).collect();
    let predecessors = predecessors(before, after);
    let columns = after.schema.columns.iter().map(|column| {
        let ty = hive_type(&column.ty);
        let old = predecessors.get(&column.id).copied();
        let listed = old.and_then(|old| stored.get(&old.name.to_lowercase()));
        let unchanged = listed.filter(|_| old.is_some_and(|old| hive_type(&old.ty) == ty));
        FieldSchema {
            name: Some(FastStr::new(&column.name)),
            r#type: unchanged.and_then(|listed| listed.r#type.clone()).or(Some(ty.into())),
            comment: listed_comment(column, old, listed.and_then(|listed| listed.comment.as_deref())).map(Into::into),
        }
    });
    columns.collect()
}

/// Why the guard would refuse `new` in the place of `old`. `None` if it passes, or does in some version of Hive.
///
/// Hive 2 also looks inside a struct, a list or a map.
pub(super) fn incompatibility(old: &[FieldSchema], new: &[FieldSchema], is_hive_2: bool) -> Option<String> {
    let ty = |column: &FieldSchema| column.r#type.as_deref().unwrap_or_default().to_lowercase();
    let clashes = old.iter().zip(new).filter(|(old, new)| !is_compatible(&ty(old), &ty(new), is_hive_2));
    let names = clashes.filter_map(|(_, new)| new.name.as_deref()).join(", ");
    (!names.is_empty()).then(|| refusal(&names))
}

fn is_compatible(old: &str, new: &str, is_hive_2: bool) -> bool {
    const WIDENING: [&str; 6] = ["int", "bigint", "decimal", "float", "double", "string"];
    let [from, to] = [old, new].map(|ty| ty.split(['(', '<', ' ']).next().unwrap_or_default());
    let rank = |name| WIDENING.iter().position(|other| *other == name);
    match (from, to) {
        _ if old == new => true,
        ("struct" | "array" | "map", _) | (_, "struct" | "array" | "map") => from == to && !is_hive_2,
        ("void", _) | ("string", "double" | "decimal") | ("date" | "timestamp", "string") => true,
        _ => from == to || rank(from).zip(rank(to)).is_some_and(|(from, to)| from < to),
    }
}

/// Our words for the metastore's `complaint`, if it is the guard's.
pub(super) fn explain(complaint: &str) -> Option<String> {
    let (_, names) = complaint.split_once("incompatible with the existing columns in their respective positions")?;
    Some(refusal(&names.trim_start_matches([' ', ':', '\n']).replace(',', ", ")))
}

fn refusal(names: &str) -> String {
    format!(
        "The Hive metastore compares columns by position, and refuses the type that these would have in theirs: {names}. \
         The change is safe for an Iceberg table. The metastore's owner can allow it with {GUARD}=false."
    )
}
