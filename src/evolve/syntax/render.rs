//! Spells steps and targets as SQL that parses back to them. No name or value ever spans lines.

use itertools::Itertools;

use crate::evolve::model::{
    Allowance, Column, Expiry, Expression, Name, Origin, PartitionRef, PartitionTerm, Path, Position, Step, Target,
    Transform, Type, quote,
};

/// The widest that a struct's fields may be on one line. Past it, each gets its own.
const STRUCT_WIDTH: usize = 60;

/// The step as a clause of `ALTER TABLE`. Creating and dropping the table are no clauses, and only named.
pub(crate) fn step(step: &Step) -> String {
    let place =
        |position: &Option<Position>| position.as_ref().map(|position| format!(" {position}")).unwrap_or_default();
    match step {
        Step::CreateTable(_) => "CREATE TABLE".into(),
        Step::DropTable => "DROP TABLE".into(),
        Step::RenameTable { to, .. } => format!("RENAME TO {}", table(to)),
        Step::UpgradeFormat(version) => format!("SET TBLPROPERTIES ('format-version' = '{version}')"),
        Step::RemovePartitionField(PartitionRef::Name(name)) => format!("DROP PARTITION FIELD {name}"),
        // A bare column would be read as a partition field's name.
        Step::RemovePartitionField(PartitionRef::Term(term)) if term.transform == Transform::Identity => {
            format!("DROP PARTITION FIELD identity({term})")
        }
        Step::RemovePartitionField(PartitionRef::Term(term)) => format!("DROP PARTITION FIELD {term}"),
        Step::DeleteColumn(path) => format!("DROP COLUMN {path}"),
        Step::RenameColumn { path, to } => format!("RENAME COLUMN {path} TO {to}"),
        Step::ChangeType { path, to } => format!("ALTER COLUMN {path} TYPE {to}"),
        Step::AddColumn { parent, column, position } => {
            format!("ADD COLUMN {} {}{}", parent.child(&column.name), column.declaration(), place(position))
        }
        Step::RestoreColumn { path, field_id, position } => {
            let field = field_id.map(|id| format!(" FIELD ID {id}")).unwrap_or_default();
            format!("RESTORE COLUMN {path}{field}{}", place(position))
        }
        Step::SetNullability { path, required: true } => format!("ALTER COLUMN {path} SET NOT NULL"),
        Step::SetNullability { path, required: false } => format!("ALTER COLUMN {path} DROP NOT NULL"),
        Step::SetDefault { path, value: Some(value) } => format!("ALTER COLUMN {path} SET DEFAULT {value}"),
        Step::SetDefault { path, value: None } => format!("ALTER COLUMN {path} DROP DEFAULT"),
        Step::SetComment { path, comment: Some(text) } => format!("ALTER COLUMN {path} COMMENT {}", quote(text)),
        Step::SetComment { path, comment: None } => format!("ALTER COLUMN {path} DROP COMMENT"),
        Step::MoveColumn { path, position } => format!("ALTER COLUMN {path} {position}"),
        Step::SetIdentifierFields(paths) => format!("SET IDENTIFIER FIELDS ({})", paths.iter().format(", ")),
        Step::RenamePartitionField { from, to } => format!("RENAME PARTITION FIELD {from} TO {to}"),
        Step::AddPartitionField(term) => format!("ADD PARTITION FIELD {term}"),
        Step::SetSortOrder(terms) if terms.is_empty() => "WRITE UNORDERED".into(),
        Step::SetSortOrder(terms) => format!("WRITE ORDERED BY ({})", terms.iter().format(", ")),
        Step::RemoveProperty(key) => format!("UNSET TBLPROPERTIES ({})", quote(key)),
        Step::SetProperty { key, value } => format!("SET TBLPROPERTIES ({} = {})", quote(key), quote(value)),
        Step::ConvertColumn { path, to, using, undo } => {
            format!("ALTER COLUMN {path} TYPE {to} USING {using}{}", undo_using(undo.as_ref()))
        }
        Step::FillColumn { path, using } => format!("FILL COLUMN {path} USING {using}"),
        Step::PurgeColumn { path, drop: true } => format!("DROP COLUMN {path} PURGE"),
        Step::PurgeColumn { path, drop: false } => format!("PURGE COLUMN {path}"),
        Step::CatchUp { using } => ["CATCH UP".to_owned()].into_iter().chain(using_clause(using, &[])).join(" "),
        Step::RewriteData { filter: None } => "REWRITE DATA".into(),
        Step::RewriteData { filter: Some(filter) } => format!("REWRITE DATA WHERE {filter}"),
        Step::DropRef { kind, name, snapshot_id } => {
            let guard = snapshot_id.map(|id| format!(" EXPECT SNAPSHOT {id}")).unwrap_or_default();
            format!("DROP {} {name}{guard}", kind.noun().to_uppercase())
        }
        Step::ExpireSnapshots(Expiry::Due) => "EXPIRE SNAPSHOTS".into(),
        Step::ExpireSnapshots(Expiry::OlderThan(time)) => format!("EXPIRE SNAPSHOTS OLDER THAN {time}"),
        Step::ExpireSnapshots(Expiry::HoldingColumn(path)) => format!("EXPIRE SNAPSHOTS HOLDING COLUMN {path}"),
        Step::IfNeeded(inner) => match **inner {
            Step::DropRef { kind, .. } => {
                let noun = kind.noun().to_uppercase();
                self::step(inner).replacen(&noun, &format!("{noun} IF EXISTS"), 1)
            }
            Step::AddColumn { .. } => self::step(inner).replacen("COLUMN", "COLUMN IF NOT EXISTS", 1),
            Step::DeleteColumn(ref path) => format!("DROP COLUMN IF EXISTS {path}"),
            Step::PurgeColumn { ref path, drop: true } => format!("DROP COLUMN IF EXISTS {path} PURGE"),
            _ => self::step(inner),
        },
    }
}

/// The statement that runs `steps`, without a `;`; empty if there are none. `table` is SQL text.
pub(crate) fn statement(table: &str, steps: &[Step]) -> String {
    match steps {
        [] => String::new(),
        [Step::DropTable] => format!("DROP TABLE {table}"),
        [Step::CreateTable(target)] => {
            // A new table has no layout to clear.
            let mut target = Target::clone(target);
            target.partitioning.take_if(|terms| terms.is_empty());
            target.sort_order.take_if(|terms| terms.is_empty());
            format!("CREATE TABLE {table} {}", body(&target))
        }
        _ => format!("ALTER TABLE {table}\n  {}", steps.iter().map(step).format(",\n  ")),
    }
}

/// The statement that makes `table` match `target`, without a `;`. `table` is SQL text.
pub(crate) fn create_or_evolve(table: &str, target: &Target) -> String {
    format!("CREATE OR EVOLVE TABLE {table} {}", body(target))
}

/// A table's name as it was typed.
pub(crate) fn table(name: &[Name]) -> String {
    name.iter().join(".")
}

/// `ALLOW (..)`.
pub(crate) fn allow(allowances: &[Allowance]) -> String {
    format!("ALLOW ({})", allowances.iter().format(", "))
}

/// The column list, and a clause on each line after it.
fn body(target: &Target) -> String {
    // A whole list without a key clears it anyway.
    let key = target.key.iter().filter(|key| !key.is_empty() || target.keep_other_columns);
    let key = key.map(|key| format!("PRIMARY KEY ({})", key.iter().format(", ")));
    let mut lines = vec![block("(", target.columns.iter().map(|field| column(field, 1)).chain(key), ")", 0)];
    if let Some(terms) = &target.partitioning {
        lines.push(format!("PARTITIONED BY ({})", terms.iter().map(partition_term).format(", ")));
    }
    if let Some(terms) = &target.sort_order {
        lines.push(format!("SORTED BY ({})", terms.iter().format(", ")));
    }
    if target.rewrites_data {
        lines.push("REWRITE DATA".into());
    }
    if !target.renames.is_empty() {
        let renames = target.renames.iter().map(|(path, name)| format!("{path} TO {name}"));
        lines.push(format!("RENAME ({})", renames.format(", ")));
    }
    lines.extend(using_clause(&target.using, &target.undo_using));
    if target.keep_other_columns {
        lines.push("KEEP OTHER COLUMNS".into());
    }
    if target.add_only {
        lines.push("ADD ONLY".into());
    }
    if let Some(location) = &target.location {
        lines.push(format!("LOCATION {}", quote(location)));
    }
    if !target.properties.is_empty() {
        let properties = target.properties.iter().map(|(key, value)| format!("{} = {}", quote(key), quote(value)));
        lines.push(block("TBLPROPERTIES (", properties, ")", 0));
    }
    if target.drop_other_properties {
        lines.push("DROP OTHER PROPERTIES".into());
    }
    if !target.allow.is_empty() {
        lines.push(allow(&target.allow));
    }
    if let Some(version) = &target.expect_version {
        lines.push(format!("EXPECT VERSION {}", quote(version)));
    }
    lines.join("\n")
}

fn undo_using(undo: Option<&Expression>) -> String {
    undo.map(|undo| format!(" UNDO USING {undo}")).unwrap_or_default()
}

fn using_clause(using: &[(Path, Expression)], undos: &[(Path, Expression)]) -> Option<String> {
    let undo = |path| undo_using(undos.iter().find(|(its, _)| its == path).map(|(_, undo)| undo));
    let entries = using.iter().map(|(path, using)| format!("{path} = {using}{}", undo(path)));
    (!using.is_empty()).then(|| format!("USING ({})", entries.format(", ")))
}

/// A partition term as SQL, without the name in `region AS region`.
fn partition_term(field: &PartitionTerm) -> String {
    let is_implied = field.term.transform == Transform::Identity && field.term.source.names() == field.name.as_slice();
    if is_implied { field.term.to_string() } else { field.to_string() }
}

fn block(open: &str, items: impl Iterator<Item = String>, close: &str, level: usize) -> String {
    let indent = "  ".repeat(level);
    format!("{open}\n{}\n{indent}{close}", items.map(|item| format!("{indent}  {item}")).format(",\n"))
}

/// A column on a line that is indented `level` times, with its hints.
fn column(column: &Column, level: usize) -> String {
    let hint = match &column.origin {
        Origin::RenamedFrom(name) => format!(" RENAMED FROM {name}"),
        Origin::Restored => " RESTORED".into(),
        Origin::SameName | Origin::Aliases(_) => String::new(),
    };
    format!("{} {}{}{hint}", column.spelling(), data_type(&column.ty, level), column.attributes())
}

fn data_type(ty: &Type, level: usize) -> String {
    let element = |field: &Column| data_type(&field.ty, level) + if field.required { " NOT NULL" } else { "" };
    match ty {
        Type::Struct(fields) => {
            let fields: Vec<_> = fields.iter().map(|field| column(field, level + 1)).collect();
            let width: usize = fields.iter().map(|field| field.len() + 2).sum();
            if width <= STRUCT_WIDTH {
                format!("STRUCT<{}>", fields.join(", "))
            } else {
                block("STRUCT<", fields.into_iter(), ">", level)
            }
        }
        Type::List(field) => format!("ARRAY<{}>", element(field)),
        Type::Map(entry) => format!("MAP<{}, {}>", data_type(&entry[0].ty, level), element(&entry[1])),
        primitive => primitive.to_string(),
    }
}
