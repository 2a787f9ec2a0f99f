//! A definition part-way through a list of steps.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use super::orphans::Part;
use super::row::Row;
use super::tree::{Node, Tree};
use crate::error::{Result, invalid};
use crate::evolve::model::{
    Definition, Dropped, Facts, Hazard, Lineage, Mentions, PartitionField, Relayout, Schema, SortField, Spent, Step,
    check_size,
};

pub(super) struct Draft<'a> {
    pub before: &'a Definition,
    pub facts: &'a Facts,
    /// Whether the table is being created, which changes how fields are numbered and partition fields named.
    pub is_new: bool,
    /// The format that the last step leaves. A commit upgrades first, wherever the statement does.
    pub final_format: u8,
    pub format_version: u8,
    pub tree: Tree<'a>,
    pub key: Vec<i32>,
    pub partitioning: Vec<PartitionField>,
    pub sort_order: Vec<SortField>,
    pub properties: BTreeMap<String, String>,
    pub last_column_id: i32,
    pub last_partition_id: i32,
    /// Dropped columns that the steps may restore, or whose names they may reuse.
    pub dropped: Dropped,
    /// The stored name of each field that a step has renamed.
    pub stored_names: HashMap<Node, String>,
    /// For each part that has lost a column, the row that dropped it and the step that states the part as it was.
    pub orphans: HashMap<Part, (usize, Step)>,
    /// The new ID of each of the table's fields that a step has converted.
    pub successors: HashMap<i32, i32>,
    /// The fields that a step gives values.
    pub assigned: HashSet<Node>,
    /// The table's lineage, and what the steps have added to it so far.
    pub lineage: Lineage,
    /// Indexes of the columns of `before` and of the lineage, made for the first step that has a `USING`.
    pub mentions: OnceLock<Mentions<'a>>,
    pub spent: OnceLock<Spent>,
    pub relayout: Option<Relayout>,
    pub rows: Vec<Row>,
}

impl<'a> Draft<'a> {
    /// Applies `steps` in order. A step that changes nothing gets no row. One that is illegal gets a
    /// blocked row; only one that names nothing is an error.
    pub fn new(before: &'a Definition, steps: &[Step], facts: &'a Facts, is_new: bool) -> Result<Self> {
        let upgrades = steps.iter().filter_map(|step| match step {
            Step::UpgradeFormat(version @ ..=3) => Some(*version),
            _ => None,
        });
        let added = steps.iter().filter(|step| matches!(step, Step::AddColumn { .. }));
        let mut draft = Self {
            before,
            facts,
            is_new,
            final_format: upgrades.fold(before.format_version, u8::max),
            format_version: before.format_version,
            tree: Tree::new(&before.schema.columns),
            key: before.schema.identifier_ids.clone(),
            partitioning: before.partitioning.clone(),
            sort_order: before.sort_order.clone(),
            properties: before.properties.clone(),
            last_column_id: if is_new { added.count() as i32 } else { before.history.last_column_id },
            last_partition_id: before.history.last_partition_id,
            dropped: dropped_of_interest(before, steps)?,
            stored_names: HashMap::new(),
            orphans: HashMap::new(),
            successors: HashMap::new(),
            assigned: HashSet::new(),
            lineage: if is_new { Lineage::default() } else { lineage_of_interest(before, steps)? },
            mentions: OnceLock::new(),
            spent: OnceLock::new(),
            relayout: None,
            rows: Vec::with_capacity(steps.len()),
        };
        for step in steps {
            let Some(row) = draft.apply(step)? else { continue };
            if row.assignment.is_some() {
                draft.assigned.extend(row.node);
            }
            draft.rows.push(row);
        }
        Ok(draft)
    }

    fn apply(&mut self, step: &Step) -> Result<Option<Row>> {
        match step {
            Step::CreateTable(_) | Step::DropTable => invalid!("{} must be the only step of its plan.", step.op()),
            Step::RenameTable { .. } => {
                invalid!("RENAME TO is a statement of its own, which no migration file can hold.")
            }
            Step::UpgradeFormat(version) => Ok(self.upgrade_format(*version)),
            Step::AddColumn { parent, column, position } => self.add_column(parent, column, position).map(Some),
            Step::RestoreColumn { path, field_id, position } => {
                self.restore_column(path, *field_id, position).map(Some)
            }
            Step::DeleteColumn(path) => self.delete_column(path).map(Some),
            Step::RenameColumn { path, to } => self.rename_column(path, to),
            Step::MoveColumn { path, position } => self.move_column(path, position),
            Step::ChangeType { path, to } => self.change_type(path, to),
            Step::SetNullability { path, required } => self.set_nullability(path, *required),
            Step::SetDefault { path, value } => self.set_default(path, value),
            Step::SetComment { path, comment } => self.set_comment(path, comment),
            Step::SetIdentifierFields(paths) => self.set_key(paths),
            Step::AddPartitionField(term) => self.add_partition_field(term).map(Some),
            Step::RemovePartitionField(field) => self.remove_partition_field(field).map(Some),
            Step::RenamePartitionField { from, to } => self.rename_partition_field(from, to),
            Step::SetSortOrder(terms) => self.set_sort_order(terms),
            Step::SetProperty { key, value } => Ok(self.set_property(key, Some(value))),
            Step::RemoveProperty(key) => Ok(self.set_property(key, None)),
            Step::ConvertColumn { path, to, using, undo } => {
                self.convert_column(path, to, using, undo.as_ref()).map(Some)
            }
            Step::FillColumn { path, using } => self.fill_column(path, using).map(Some),
            Step::PurgeColumn { path, drop } => self.purge_column(path, *drop).map(Some),
            Step::CatchUp { using } => self.catch_up(using).map(Some),
            Step::RewriteData { filter } => self.rewrite_data(filter.as_ref(), false).map(Some),
            Step::DropRef { kind, name, snapshot_id } => self.drop_ref(*kind, name, *snapshot_id).map(Some),
            Step::ExpireSnapshots(expiry) => self.expire_snapshots(expiry).map(Some),
            Step::IfNeeded(step) if let Step::RewriteData { filter } = &**step => {
                self.rewrite_data(filter.as_ref(), true).map(Some)
            }
            Step::IfNeeded(step) if self.is_needed(step) => self.apply(step),
            Step::IfNeeded(_) => Ok(None),
        }
    }

    fn is_needed(&self, step: &Step) -> bool {
        match step {
            Step::AddColumn { parent, column, .. } => {
                !self.tree.find(parent).is_ok_and(|parent| self.tree.child(parent, &column.spelling()).is_ok())
            }
            Step::DeleteColumn(path) | Step::PurgeColumn { path, drop: true } => self.tree.find(path).is_ok(),
            Step::DropRef { name, .. } => self.find_ref(name).is_some(),
            // These follow an `ADD COLUMN IF NOT EXISTS .. USING`, and run if that did.
            Step::FillColumn { path, .. } | Step::SetNullability { path, .. } => {
                self.tree.find(path).is_ok_and(|node| self.tree.field(node).id > self.before.history.last_column_id)
            }
            _ => true,
        }
    }

    fn upgrade_format(&mut self, to: u8) -> Option<Row> {
        let from = self.format_version;
        let row = Row::new(Step::UpgradeFormat(to)).named("format-version");
        let mut row = row.values(Some(from.to_string()), Some(to.to_string()));
        if to == from {
            return None;
        } else if to > 3 {
            row.block("The highest supported format is 3.");
        } else if to < from {
            row.block(format!("A format cannot be lowered. Set 'format-version' = '{from}', or leave it out."));
        } else {
            self.format_version = to;
            row.warn(
                Hazard::Irreversible,
                format!("Cannot be undone. Every engine that uses the table must support format {to}."),
            );
        }
        Some(row)
    }

    /// The definition that the steps lead to, and their rows.
    pub fn into_parts(self) -> Result<(Definition, Vec<Row>)> {
        drop(self.stored_names);
        let columns = self.tree.into_columns();
        check_size(&columns)?;
        let mut history = self.before.history.clone();
        history.last_column_id = self.last_column_id;
        history.last_partition_id = self.last_partition_id;
        let Self { format_version, partitioning, sort_order, properties, .. } = self;
        let schema = Arc::new(Schema { columns, identifier_ids: self.key });
        Ok((Definition { format_version, schema, partitioning, sort_order, properties, history }, self.rows))
    }

    /// The last row that `is_it` accepts. The state at the end is that row's doing.
    pub fn last_row(&mut self, is_it: impl Fn(&Row) -> bool) -> Option<&mut Row> {
        self.rows.iter_mut().rev().find(|row| is_it(row))
    }
}

/// The table's dropped columns, if a step may concern one. Otherwise no old schema is parsed.
fn dropped_of_interest(before: &Definition, steps: &[Step]) -> Result<Dropped> {
    let plain = steps.iter().map(Step::unconditional);
    let added = plain.clone().filter_map(|step| match step {
        Step::AddColumn { column, .. } => Some(column.name.as_str()),
        _ => None,
    });
    let restores = plain
        .clone()
        .any(|step| matches!(step, Step::RestoreColumn { .. } | Step::PurgeColumn { .. } | Step::ExpireSnapshots(_)));
    if restores || before.may_have_dropped(&added.collect::<Vec<_>>()) {
        Dropped::of(before)
    } else {
        Ok(Dropped::default())
    }
}

/// The lineage, if a step may concern it. A damaged one stops only the steps that cannot do without.
fn lineage_of_interest(before: &Definition, steps: &[Step]) -> Result<Lineage> {
    let lineage = Lineage::of(before);
    if steps.iter().any(|step| step.may_rewrite() || matches!(step, Step::ExpireSnapshots(_))) {
        lineage
    } else {
        Ok(lineage.unwrap_or_default())
    }
}
