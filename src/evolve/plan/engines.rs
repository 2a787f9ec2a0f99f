//! Checks for what Iceberg's specification allows, but its Java library or this crate could not read.

use std::cell::LazyCell;

use itertools::Itertools;

use super::draft::Draft;
use super::legality::names_partition_field;
use super::row::Row;
use super::tree::ROOT;
use crate::evolve::model::{Column, LONGEST_FIXED, LONGEST_TEXT, Name, Step, Type, is_too_long};

/// The limit of Java's JSON parser on a key.
const LONGEST_KEY: usize = 50_000;

const VECTORIZATION: &str = "read.parquet.vectorization.enabled";

impl Draft<'_> {
    pub(super) fn check_for_engines(&mut self) {
        self.check_sizes();
        self.check_avro_names_of_columns();
        self.check_avro_names_of_partition_fields();
        self.remark_on_types();
    }

    fn check_sizes(&mut self) {
        for row in &mut self.rows {
            match (&row.planned.step, row.node.filter(|node| self.tree.holds(*node))) {
                (Step::SetProperty { key, .. }, _) if key.len() > LONGEST_KEY => {
                    row.block(format!(
                        "Spark and Trino cannot load a table with a key of over {LONGEST_KEY} bytes. Shorten it."
                    ));
                }
                (Step::SetProperty { value, .. }, _) => check_text(row, is_too_long(value)),
                (Step::SetComment { comment, .. }, _) => check_text(row, comment.as_deref().is_some_and(is_too_long)),
                (Step::RenameColumn { to, .. } | Step::RenamePartitionField { to, .. }, _) => {
                    check_text(row, is_too_long(to.as_str()));
                }
                (
                    Step::AddColumn { .. }
                    | Step::SetDefault { .. }
                    | Step::ChangeType { .. }
                    | Step::ConvertColumn { .. },
                    Some(node),
                ) => {
                    for node in self.tree.subtree(node) {
                        check_field(row, self.tree.field(node));
                    }
                }
                _ => {}
            }
        }
    }

    fn check_avro_names_of_columns(&mut self) {
        let tree = &self.tree;
        let nodes = self.tree.subtree(ROOT);
        // Two names can only meet if one of them looks escaped already.
        if !nodes.iter().map(|node| &tree.field(*node).name).any(|name| name.contains("_x") || name.starts_with('_')) {
            return;
        }
        let by_name =
            nodes.into_iter().into_group_map_by(|node| (tree.parent(*node), avro_name(&tree.field(*node).name)));
        for clashing in by_name.into_values().filter(|clashing| clashing.len() > 1).sorted() {
            let is_cause = |row: &&mut Row| match (&row.planned.step, row.node) {
                (Step::AddColumn { .. } | Step::ConvertColumn { .. }, Some(node)) => {
                    clashing.iter().any(|field| tree.ancestry(*field).contains(&node))
                }
                (_, node) => row.names_a_column() && node.is_some_and(|node| clashing.contains(&node)),
            };
            if let Some(row) = self.rows.iter_mut().rev().find(is_cause) {
                let paths = clashing.iter().map(|node| tree.path(*node)).join(" and ");
                row.block(format!(
                    "Spark and Trino store {paths} under one name in their files, and then fail. Choose another name."
                ));
            }
        }
    }

    fn check_avro_names_of_partition_fields(&mut self) {
        let by_name = self.partitioning.iter().cloned().into_group_map_by(|field| avro_name(&field.name));
        for (_, clashing) in
            by_name.into_iter().filter(|(_, clashing)| clashing.len() > 1).sorted_by_key(|(name, _)| name.clone())
        {
            let names = clashing.iter().map(|field| Name::exact(&field.name)).join(" and ");
            if let Some(row) = self.last_row(|row| clashing.iter().any(|field| names_partition_field(row, field))) {
                row.block(format!(
                    "Spark and Trino store {names} under one name in their manifests, and then fail. Choose another with AS."
                ));
            }
        }
    }

    fn remark_on_types(&mut self) {
        let has_zones = LazyCell::new(|| self.before.schema.fields().any(|field| field.ty == Type::Timestamptz));
        let is_vectorized = self.properties.get(VECTORIZATION).is_none_or(|value| value.eq_ignore_ascii_case("true"));
        for row in &mut self.rows {
            let Some(node) = row.node.filter(|node| self.tree.holds(*node)) else { continue };
            if let Step::AddColumn { column, .. } = &row.planned.step
                && column.walk().any(|field| field.ty == Type::Timestamp)
                && *has_zones
            {
                row.remark(
                    "TIMESTAMP has no zone: it is Spark's timestamp_ntz. For Spark's timestamp, write TIMESTAMPTZ.",
                );
            }
            let field = self.tree.field(node);
            // Its vectorized reader, which serves flat columns only, casts the default to the type in the file.
            if matches!(row.planned.step, Step::AddColumn { .. } | Step::RestoreColumn { .. })
                && matches!(field.ty, Type::Decimal { .. })
                && field.initial_default.is_some()
                && self.tree.parent(node) == ROOT
                && is_vectorized
            {
                row.remark(format!(
                    "Spark with Iceberg 1.10 cannot read a DECIMAL added with a default, unless '{VECTORIZATION}' is 'false'."
                ));
            }
        }
    }
}

fn check_field(row: &mut Row, field: &Column) {
    let default = field.write_default.as_ref().and_then(|default| default.as_str());
    check_text(row, [Some(&*field.name), field.comment.as_deref(), default].into_iter().flatten().any(is_too_long));
    if matches!(field.ty, Type::Fixed(length) if !(1..=LONGEST_FIXED).contains(&length)) {
        row.block(format!("A FIXED has 1 to {LONGEST_FIXED} bytes. Use BINARY."));
    }
}

fn check_text(row: &mut Row, is_too_long: bool) {
    if is_too_long {
        row.block(format!(
            "Spark and Trino cannot load a table with a text of over {LONGEST_TEXT} characters. Shorten it."
        ));
    }
}

/// The name that Java gives a field in Avro and Parquet files.
fn avro_name(name: &str) -> String {
    let escape = |(position, unit): (usize, u16)| match char::from_u32(unit.into()) {
        Some(digit) if position == 0 && digit.is_ascii_digit() => format!("_{digit}"),
        Some(letter) if letter.is_alphanumeric() || letter == '_' => letter.into(),
        _ => format!("_x{unit:X}"),
    };
    name.encode_utf16().enumerate().map(escape).collect()
}
