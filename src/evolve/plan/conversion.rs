//! Converting a column: a new field takes the old one's name, place, properties and roles.

use std::collections::HashMap;

use super::draft::Draft;
use super::orphans::Part;
use super::properties::COLUMN_PREFIXES;
use super::restore;
use super::row::Row;
use super::tree::{Node, ROOT};
use crate::error::Result;
use crate::evolve::model::{Column, Expression, Hazard, Name, PartitionField, Path, Step, Transform, Type, check_size};

impl Draft<'_> {
    pub(super) fn convert_column(
        &mut self,
        path: &Path,
        to: &Type,
        using: &Expression,
        undo: Option<&Expression>,
    ) -> Result<Row> {
        let old = self.column_at(path)?;
        let path = self.tree.path(old);
        let column = self.tree.column(old);
        let mut converted = column.converted(to);
        check_size(std::slice::from_ref(&converted))?;
        let step =
            Step::ConvertColumn { path: path.clone(), to: to.clone(), using: using.clone(), undo: undo.cloned() };
        let type_of = |column: &Column| Some(column.as_declared().ty.to_string());
        let mut row = self.column_row(step, old).values(type_of(&column), type_of(&converted));
        if self.refuse_field_of_collection(&mut row, old) {
            return Ok(row);
        }
        converted.id = self.next_column_id()?;
        self.number(converted.ty.children_mut())?;

        let parent = self.tree.parent(old);
        let previous = self.tree.previous(old);
        let is_source = |field: &PartitionField| column.walk().any(|source| source.id == field.source_id);
        // Format 1 would keep the old field as a void, and Java writes no row under a spec that lacks a source.
        if self.final_format == 1 && self.partitioning.iter().any(is_source) {
            row.block(
                "In format 1, Spark could not write to the table once a partition's source is converted. \
                 Set 'format-version' = '2', which the same statement may do.",
            );
        }
        self.partitioning.retain(|field| field.transform != Transform::Void || !is_source(field));
        let restore = self.take_out(old);
        let new = self.tree.append(parent, &converted);
        self.tree.place(new, previous);
        row.node = Some(new);
        row.replaced = Some(old);
        self.keep_column_properties(&restore);
        let (leave_roles, resume_roles) = self.hand_over_roles(old, new)?;

        row.warn(Hazard::BreaksWriters, "Writers must reload the table.");
        if matches!(
            (&column.ty, to),
            (Type::Float | Type::Double | Type::Decimal { scale: 1.., .. }, Type::Int | Type::Long)
        ) {
            row.remark("Any digits after the point that the USING leaves are cut off, not rounded.");
        }
        match (column.default(), converted.default()) {
            (Some(_), Some(default)) => row.remark(format!("Its default stays {default}: USING is not applied to it.")),
            (Some(default), None) => row.remark(format!("Its default {default} is not a valid {to}, and is dropped.")),
            _ => {}
        }
        if using.only_casts().is_none() && self.spent.get_or_init(|| self.lineage.spent()).has(column.id, using) {
            row.remark("This USING made the column what it is now, and would be applied again.");
        }
        let replaces = self.original_of(column.id);
        self.assign(&mut row, new, using, replaces);
        Ok(row.undone_by([leave_roles, vec![Step::DeleteColumn(path)], restore, resume_roles].concat()))
    }

    /// The field that the table had before this plan, of which the one with this ID is a conversion.
    fn original_of(&self, id: i32) -> Option<i32> {
        if id <= self.before.history.last_column_id {
            return Some(id);
        }
        self.successors.iter().find(|(_, new)| **new == id).map(|(old, _)| *old)
    }

    /// Sets those properties again that a drop took, and whose fields the new type has too.
    fn keep_column_properties(&mut self, restore: &[Step]) {
        for step in restore {
            if let Step::SetProperty { key, value } = step
                && let Some(field) = COLUMN_PREFIXES.iter().find_map(|prefix| key.strip_prefix(prefix))
                && !self.tree.by_dotted_name(ROOT, field).is_empty()
            {
                self.properties.insert(key.clone(), value.clone());
            }
        }
    }

    /// Moves the key, spec and sort order to the new fields. Gives what an undo does before and after its restore.
    fn hand_over_roles(&mut self, old: Node, new: Node) -> Result<(Vec<Step>, Vec<Step>)> {
        let mut new_ids = HashMap::new();
        self.pair_by_name(old, new, &mut new_ids);
        let renumber = |id: &mut i32| *id = new_ids.get(id).copied().unwrap_or(*id);
        self.key.iter_mut().for_each(renumber);
        self.key.sort_unstable();
        for field in &mut self.sort_order {
            renumber(&mut field.source_id);
        }
        if new_ids.keys().any(|old| *old > self.before.history.last_column_id) {
            self.successors.values_mut().for_each(renumber);
        }

        let is_there = |id: i32| self.tree.by_id(id).is_some();
        let mut moved = vec![];
        if self.key.iter().all(|id| is_there(*id)) {
            moved.push(Part::Key);
        }
        if self.sort_order.iter().all(|field| is_there(field.source_id)) {
            moved.push(Part::SortOrder);
        }
        let mut leave = vec![];
        for index in 0..self.partitioning.len() {
            let field = self.partitioning[index].clone();
            if let Some(source_id) = new_ids.get(&field.source_id)
                && field.transform != Transform::Void
            {
                let new_field = self.replace_partition_field(index, *source_id)?;
                leave.push(Step::RemovePartitionField(self.reference(&new_field)));
                moved.push(Part::PartitionField(field.field_id));
            }
        }
        new_ids.retain(|old, _| *old <= self.before.history.last_column_id);
        self.successors.extend(new_ids);
        Ok((leave, moved.into_iter().filter_map(|part| self.take_own_orphan(part)).collect()))
    }

    fn pair_by_name(&self, old: Node, new: Node, new_ids: &mut HashMap<i32, i32>) {
        new_ids.insert(self.tree.field(old).id, self.tree.field(new).id);
        for child in self.tree.children(old) {
            if let Ok(new_child) = self.tree.child(new, &Name::any_case(&self.tree.field(child).name)) {
                self.pair_by_name(child, new_child, new_ids);
            }
        }
    }

    /// Replaces a partition field with one on `source_id`. Another source gives other values, so it needs an ID of its
    /// own.
    fn replace_partition_field(&mut self, index: usize, source_id: i32) -> Result<PartitionField> {
        let old = self.partitioning[index].clone();
        let is_named_after_source = self.before.schema.path(old.source_id).is_some_and(|it| it.dotted() == old.name);
        let name = if is_named_after_source { self.last_path(source_id).dotted() } else { old.name.clone() };
        let field = PartitionField { name, source_id, field_id: self.next_partition_id(), ..old };
        self.partitioning[index].transform = Transform::Void;
        self.claim_name(&field.name)?;
        self.partitioning[index] = field.clone();
        Ok(field)
    }

    /// Gives the new name of a column that this plan has converted to the partition field that is named after it. Java
    /// would not load the table if the old column came back under the name of that field.
    pub(super) fn rename_converted_partition_field(&mut self, node: Node, old: &Path) -> Result<()> {
        let id = self.tree.field(node).id;
        let is_its = |field: &PartitionField| field.source_id == id && field.name == old.dotted();
        if let Some(index) = self.partitioning.iter().position(is_its)
            && self.successors.values().any(|new| *new == id)
        {
            let name = self.tree.path(node).dotted();
            self.claim_name(&name)?;
            self.partitioning[index].name = name;
        }
        Ok(())
    }

    /// Blocks a conversion to a type that the column's partition or sort transforms do not take.
    pub(super) fn check_roles_of_converted(&mut self) {
        let partition_fields =
            self.partitioning.iter().map(|field| (&field.transform, field.source_id, "partitioning"));
        let sort_fields = self.sort_order.iter().map(|field| (&field.transform, field.source_id, "sort order"));
        for (transform, source_id, part) in partition_fields.chain(sort_fields) {
            let Some(source) = self.tree.by_id(source_id) else { continue };
            let holds_source = |row: &Row| self.tree.ancestry(source).any(|node| row.node == Some(node));
            let Some(row) = self.rows.iter().position(|row| row.replaced.is_some() && holds_source(row)) else {
                continue;
            };
            let term = self.spell(transform, source_id);
            let ty = self.tree.column(source).ty;
            if !transform.accepts(&ty) {
                self.rows[row]
                    .block(format!("{term} is not defined for {ty}. Change the {part} in the same statement."));
            }
        }
    }

    /// The fix for a change of type that needs a rewrite.
    pub(super) fn how_to_convert(&self, node: Node, from: &Type, to: &Type) -> String {
        self.suggest_using(node, "convert it", |old| restore::cast(old, from, to))
    }

    /// Advice such as `Add USING .. to convert it.`
    pub(super) fn suggest_using(&self, node: Node, purpose: &str, expression: impl Fn(&Path) -> String) -> String {
        let path = self.tree.path(node);
        let holder = self.holder_of(node);
        let old = |node| self.before.schema.path(self.tree.field(node).id).unwrap_or_else(|| self.tree.path(node));
        if holder != node {
            let column = self.tree.path(holder);
            return format!("To {purpose}, give {column} its new type and a USING, such as USING {}.", old(holder));
        }
        let using = expression(&old(node));
        match self.tree.parent(node) {
            ROOT => format!("Add USING {using} to {purpose}."),
            _ => format!("To {purpose}, add USING {using} to the step, or USING ({path} = {using}) after the columns."),
        }
    }
}
