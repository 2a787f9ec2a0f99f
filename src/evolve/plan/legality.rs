//! Checks the state that the last step leaves, and blocks the steps to blame.
//!
//! A fault that the table already had is nobody's to blame, and so stops nothing.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::attributes::UPGRADE_TO_3;
use super::draft::Draft;
use super::row::Row;
use super::tree::{Node, ROOT, Shape, Tree};
use crate::evolve::model::{Name, PartitionField, Step, Transform, Type};

/// The columns that engines offer beside a table's own.
const METADATA_COLUMNS: [&str; 7] =
    ["_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number"];

impl Draft<'_> {
    pub(super) fn check_legality(&mut self) {
        self.check_columns();
        self.check_dotted_names();
        self.check_users_of_dropped_columns();
        self.check_roles_of_converted();
        self.check_key();
        self.check_partition_names();
        self.check_partition_values();
        self.check_time_transforms();
        self.check_metrics_keys();
        self.check_record_counts();
    }

    /// For each field that is gone, the index of the row that dropped it.
    pub(super) fn drops_by_field_id(&self) -> HashMap<i32, usize> {
        let drops = self.rows.iter().enumerate().filter_map(|(index, row)| Some((index, row.dropped()?)));
        let nodes = drops.filter(|(_, node)| !self.tree.holds(*node));
        nodes
            .flat_map(|(index, node)| self.tree.subtree(node).into_iter().map(move |node| (node, index)))
            .map(|(node, index)| (self.tree.field(node).id, index))
            .filter(|(id, _)| self.tree.by_id(*id).is_none())
            .collect()
    }

    fn check_columns(&mut self) {
        let tree = &self.tree;
        for row in &mut self.rows {
            let Some(node) = row.node else { continue };
            let parent = tree.parent(node);
            match row.planned.step {
                Step::DeleteColumn(_) | Step::PurgeColumn { .. }
                    if tree.holds(parent) && tree.children(parent).next().is_none() =>
                {
                    match parent {
                        ROOT => row.block("A table needs at least one column."),
                        _ => row
                            .block(format!("{} would have no field left. Drop the struct itself.", tree.path(parent))),
                    }
                }
                _ if !tree.holds(node) => {}
                Step::AddColumn { .. } | Step::ConvertColumn { .. } => {
                    for node in tree.subtree(node) {
                        check_name(tree, row, node);
                        check_new_field(tree, row, node, self.final_format);
                    }
                }
                Step::RenameColumn { .. } | Step::RestoreColumn { .. } => check_name(tree, row, node),
                Step::SetNullability { required: true, .. } if tree.field(node).ty == Type::Unknown => {
                    row.block("An UNKNOWN column is always null, so it cannot be NOT NULL.");
                }
                _ => {}
            }
        }
    }

    /// Blocks two fields with one dotted name. Java indexes fields by their dotted names, and cannot load a schema that
    /// has one twice.
    fn check_dotted_names(&mut self) {
        let nodes = self.tree.subtree(ROOT);
        if !nodes.iter().any(|node| self.tree.field(*node).name.contains('.')) {
            return;
        }
        let by_name = nodes.into_iter().into_group_map_by(|node| self.tree.path(*node).dotted());
        for clashing in by_name.into_values().filter(|clashing| clashing.len() > 1).sorted() {
            let paths = clashing.iter().map(|node| self.tree.path(*node)).join(" and ");
            if let Some(row) = self.row_that_named(&clashing) {
                row.block(format!("Other engines cannot tell {paths} apart. Choose another name."));
            }
        }
    }

    fn check_users_of_dropped_columns(&mut self) {
        let partition_fields = self.partitioning.iter().filter(|field| field.transform != Transform::Void);
        let users = partition_fields
            .map(|field| (field.source_id, format!("partition field {}", Name::exact(&field.name))))
            .chain(self.sort_order.iter().map(|field| (field.source_id, "the sort order".into())))
            .chain(self.key.iter().map(|id| (*id, "the key".into())));
        let drops = self.drops_by_field_id();
        let mut users_by_row = BTreeMap::<usize, Vec<String>>::new();
        for (id, user) in users {
            if let Some(row) = drops.get(&id) {
                users_by_row.entry(*row).or_default().push(user.clone());
            }
        }
        for (row, users) in users_by_row {
            let users = users.into_iter().unique().collect_vec();
            let pronoun = if users.len() == 1 { "that" } else { "those" };
            self.rows[row]
                .block(format!("It is used by {}. Change {pronoun} in the same statement.", users.join(" and ")));
        }
    }

    fn check_key(&mut self) {
        for node in self.key.iter().filter_map(|id| self.tree.by_id(*id)).collect_vec() {
            let path = self.tree.path(node);
            let ancestry = self.tree.ancestry(node).collect_vec();
            let ty = &self.tree.field(node).ty;
            let why = if ty.is_nested() || matches!(ty, Type::Float | Type::Double | Type::Variant) {
                format!("{path} cannot be in the key, as it is {}. Choose another column.", self.tree.column(node).ty)
            } else if self.tree.is_in_collection(node) {
                format!("{path} cannot be in the key, as it is inside a list or map. Choose another column.")
            } else if let Some(optional) = ancestry.iter().find(|node| !self.tree.field(**node).required) {
                format!(
                    "The key holds {path}, so {} must be NOT NULL. Change one or the other.",
                    self.tree.path(*optional)
                )
            } else {
                continue;
            };
            let is_cause = |row: &Row| match row.planned.step {
                Step::SetIdentifierFields(_) => true,
                Step::ConvertColumn { .. } => row.node.is_some_and(|node| ancestry.contains(&node)),
                Step::SetNullability { required, .. } => {
                    !required && row.node.is_some_and(|node| ancestry.contains(&node))
                }
                _ => false,
            };
            if let Some(row) = self.last_row(is_cause) {
                row.block(&why);
            }
        }
    }

    /// Blocks a partition field and a column with one name. Java binds every stored spec to the current schema on load,
    /// and fails if a partition field is named like any column but its own source.
    fn check_partition_names(&mut self) {
        let stored = self.before.history.specs.iter().flat_map(|spec| &spec.fields).map(|field| (field.clone(), false));
        let fields = self.partitioning.iter().map(|field| (field.clone(), true)).chain(stored).collect_vec();
        for (field, is_current) in fields.into_iter().unique_by(|(field, _)| (field.name.clone(), field.source_id)) {
            let may_share_name = !is_current || matches!(field.transform, Transform::Identity | Transform::Void);
            let mut clashes = self.tree.by_dotted_name(ROOT, &field.name);
            clashes.retain(|node| !(may_share_name && self.tree.field(*node).id == field.source_id));
            if clashes.is_empty() {
                continue;
            }
            let name = Name::exact(&field.name);
            if let Some(row) = self.last_row(|row| is_current && names_partition_field(row, &field)) {
                row.block(format!("The table has a column {name}. Give the partition field another name with AS."));
            } else if let Some(row) = self.row_that_named(&clashes) {
                if row.replaced.is_some() {
                    row.block(format!(
                        "Older files are partitioned by {name}, and other engines could not load the table if a new \
                         column had that name. Choose another, with RENAMED FROM or RENAME COLUMN."
                    ));
                    continue;
                }
                let spec = if is_current { "The partition spec" } else { "An older partition spec" };
                row.block(format!(
                    "{spec} has a field {name}, so other engines could not load the table. Choose another name."
                ));
            }
        }
    }

    /// Blocks the widening of a date whose partition values would change. A date and the timestamp at its start fall in
    /// the same year, month and day, but are not equal.
    fn check_partition_values(&mut self) {
        let stored = self.before.history.specs.iter().flat_map(|spec| &spec.fields).chain(&self.before.partitioning);
        let by_value = stored.filter(|field| !field.transform.is_time() && field.transform != Transform::Void);
        let by_source: HashMap<_, _> = by_value.map(|field| (field.source_id, field)).collect();
        for row in &mut self.rows {
            if let Step::ChangeType { to: Type::Timestamp | Type::TimestampNs, .. } = row.planned.step
                && let Some(field) = row.planned.field_id.and_then(|id| by_source.get(&id))
                && !row.is_blocked()
            {
                let name = Name::exact(&field.name);
                row.block(format!(
                    "It would change the values of partition field {name}. Convert the column, with USING."
                ));
            }
        }
    }

    fn check_time_transforms(&mut self) {
        let is_added = |field: &&PartitionField| field.transform.is_time() && !self.before.partitioning.contains(field);
        if self.before.history.specs.iter().any(|spec| spec.fields == self.partitioning) {
            return;
        }
        let added = self.partitioning.iter().filter(is_added);
        for field in added.duplicates_by(|field| field.source_id).cloned().collect_vec() {
            let source = self.last_path(field.source_id);
            if let Some(row) = self.last_row(|row| names_partition_field(row, &field)) {
                row.block(format!("Two time transforms of {source} are redundant. Keep only the finer one."));
            }
        }
    }

    /// The last row that gave one of `nodes` its path.
    fn row_that_named(&mut self, nodes: &[Node]) -> Option<&mut Row> {
        let ancestors = nodes.iter().flat_map(|node| self.tree.ancestry(*node)).collect_vec();
        self.last_row(|row| {
            (row.names_a_column() || row.replaced.is_some()) && row.node.is_some_and(|node| ancestors.contains(&node))
        })
    }
}

pub(super) fn names_partition_field(row: &Row, field: &PartitionField) -> bool {
    matches!(row.planned.step, Step::AddPartitionField(_) | Step::RenamePartitionField { .. })
        && row.planned.field_id == Some(field.field_id)
}

fn check_name(tree: &Tree, row: &mut Row, node: Node) {
    let parent = tree.parent(node);
    let name = &tree.field(node).name;
    if name.is_empty() {
        row.block("A column's name cannot be empty.");
    } else if parent == ROOT && METADATA_COLUMNS.iter().any(|reserved| reserved.eq_ignore_ascii_case(name)) {
        row.block(format!("Iceberg has a metadata column {name}. Choose another name."));
    } else if tree.find_any_case(parent, name).len() > 1 {
        row.block(format!(
            "{} has two fields named {}, letter case aside. Rename one.",
            tree.path(parent),
            Name::exact(name.to_lowercase())
        ));
    }
}

fn check_new_field(tree: &Tree, row: &mut Row, node: Node, format: u8) {
    let field = tree.field(node);
    if format < 3 && field.ty == Type::Unknown {
        row.block(format!("UNKNOWN needs format 3. {UPGRADE_TO_3} Or give the nulls a type, as with a CAST."));
    } else if format < 3 && field.ty.needs_format_3() {
        row.block(format!("{} needs format 3. {UPGRADE_TO_3}", field.ty));
    } else if format < 3 && field.initial_default.is_some() {
        row.block(format!("A default needs format 3. {UPGRADE_TO_3}"));
    }
    match field.ty {
        Type::Unknown if field.required => row.block("An UNKNOWN column is always null, so it cannot be NOT NULL."),
        Type::Decimal { precision, scale } if !(1..=38).contains(&precision) || scale > precision => {
            row.block(format!("{} needs 1 to 38 digits, and no more than that after the point.", field.ty));
        }
        _ if tree.shape(node) == Shape::Struct && tree.children(node).next().is_none() => {
            row.block(format!(
                "{} is a struct without fields, which Parquet cannot store. Give it one.",
                tree.path(node)
            ));
        }
        _ => {}
    }
}
