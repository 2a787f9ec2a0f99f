//! A table's columns in the metastore, and the guard that compares them by position with those before.

use std::collections::HashMap;

use hive_metastore::FieldSchema;
use itertools::Itertools;
use pilota::FastStr;

use super::super::hive_style::{hive_type, short_comment};
use crate::evolve::model::Schema;

pub(super) const GUARD: &str = "hive.metastore.disallow.incompatible.col.type.changes";

/// The columns of `schema`. Those that have not changed since `before` keep their type as `stored` spells it,
/// for writers differ in that, and the guard would take another spelling for a change.
pub(super) fn of(schema: &Schema, before: Option<&Schema>, stored: &[FieldSchema]) -> Vec<FieldSchema> {
    let stored: HashMap<_, _> = stored
        .iter()
        .filter_map(|column| Some((column.name.as_ref()?.to_lowercase(), column.r#type.as_ref()?)))
        .collect();
    let before: HashMap<_, _> =
        before.iter().flat_map(|schema| &schema.columns).map(|column| (column.id, column)).collect();
    let columns = schema.columns.iter().map(|column| {
        let ty = hive_type(&column.ty);
        let unchanged = before.get(&column.id).filter(|old| hive_type(&old.ty) == ty);
        let kept = unchanged.and_then(|old| stored.get(&old.name.to_lowercase()));
        FieldSchema {
            name: Some(FastStr::new(&column.name)),
            r#type: Some(kept.map_or(ty.into(), |kept| (*kept).clone())),
            comment: column.comment.as_deref().map(|comment| short_comment(comment).into()),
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
