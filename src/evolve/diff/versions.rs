//! The changes between two definitions of one table, with a plan's op names.

use itertools::Itertools;

use super::changes::{Difference, differences};
use crate::evolve::model::{Definition, FORMAT_VERSION, Lineage, PartitionField, Record, STAND_IN};

/// The changes from `old` to `new`, in a plan's order. Without `old`, the table was created.
pub(crate) fn definition_differences(old: Option<&Definition>, new: &Definition) -> Vec<Difference> {
    let blank = Definition::blank(new.format_version);
    let mut found = match old {
        None => vec![difference("create_table", None, None, Some(new.schema.columns.iter().join(", ")))],
        Some(old) => {
            let format = |definition: &Definition| Some(definition.format_version.to_string());
            let upgrade = difference("upgrade_format", Some(FORMAT_VERSION), format(old), format(new));
            let in_schema = differences(&old.schema, &new.schema, &|id| id <= old.history.last_column_id);
            [vec![upgrade], with_conversions(in_schema, old, new)].concat()
        }
    };
    let old = old.unwrap_or(&blank);
    found.extend(partitioning(old, new));
    if old.sort_order != new.sort_order {
        let order = |definition: &Definition| {
            let terms = definition.sort_terms();
            (!terms.is_empty()).then(|| terms.iter().join(", "))
        };
        found.push(difference("set_sort_order", None, order(old), order(new)));
    }
    for key in
        old.properties.keys().merge(new.properties.keys()).dedup().filter(|key| !Lineage::owns(key) && *key != STAND_IN)
    {
        let before = old.properties.get(key).cloned();
        let after = new.properties.get(key).cloned();
        found.push(difference(
            if after.is_some() { "set_property" } else { "remove_property" },
            Some(key),
            before,
            after,
        ));
    }
    found.retain(|change| change.field_id.is_some() || change.old_value != change.new_value);
    found
}

/// Merges the drop and the add that a conversion makes in the schema into one `convert_column`.
fn with_conversions(mut found: Vec<Difference>, old: &Definition, new: &Definition) -> Vec<Difference> {
    let lineage = Lineage::of(new).unwrap_or_default();
    for bound in lineage.records.iter().filter_map(Record::for_late_files) {
        let place = |op, id| found.iter().position(|change| change.op == op && change.field_id == id);
        let dropped = place("delete_column", bound.replaces);
        let added = place("add_column", Some(bound.field.id));
        if let Some((dropped, added)) = dropped.zip(added) {
            let before = bound.replaces.and_then(|id| old.schema.field(id));
            found[added].op = "convert_column";
            found[added].old_value = before.map(|field| field.ty.to_string());
            found[added].new_value = Some(format!("{} USING {}", bound.field.ty, bound.expression));
            found.remove(dropped);
        }
    }
    found
}

fn partitioning(old: &Definition, new: &Definition) -> Vec<Difference> {
    let term = |definition: &Definition, field: &PartitionField| {
        Some(definition.term(&field.transform, field.source_id).to_string())
    };
    let name_in = |definition: &Definition, field: &PartitionField| {
        let is_same =
            |other: &&PartitionField| (other.source_id, &other.transform) == (field.source_id, &field.transform);
        definition.live_partitioning().find(is_same).map(|other| other.name.clone())
    };
    let kept = old.live_partitioning().map(|field| match name_in(new, field) {
        None => difference("remove_partition_field", Some(&field.name), term(old, field), None),
        name => difference("rename_partition_field", Some(&field.name), Some(field.name.clone()), name),
    });
    let added = new.live_partitioning().filter(|field| name_in(old, field).is_none());
    kept.chain(added.map(|field| difference("add_partition_field", Some(&field.name), None, term(new, field))))
        .collect()
}

fn difference(
    op: &'static str,
    name: Option<&str>,
    old_value: Option<String>,
    new_value: Option<String>,
) -> Difference {
    Difference { op, name: name.map(String::from), old_value, new_value, field_id: None }
}
