//! The way back from a conversion: a restored column gets values for the rows that were written without it.

use std::collections::HashSet;
use std::slice::from_ref;

use super::draft::Draft;
use super::row::Row;
use super::tree::{Node, ROOT};
use crate::evolve::model::{
    BoundUsing, Column, Event, Expression, Link, Mentions, Path, Record, Rows, Schema, Step, StepIndex, Type,
};

/// The expression of a link that has no way back. Whatever it turns into NULL is counted.
const NO_WAY_BACK: &str = "NULL";

impl Draft<'_> {
    /// The `USING`s that lead to a dropped field from the one that its column was last. None if that is the same.
    pub(super) fn way_back(&self, restored: &Column, parent: Node) -> Vec<BoundUsing> {
        let latest = self.lineage.latest_relative(restored.id);
        let mut links: Vec<BoundUsing> = vec![];
        for link in self.lineage.way(latest, restored.id).unwrap_or_default() {
            let source = links.last().map(|link| &link.field);
            let bound = match link {
                Link::Forward(record) => self.redo_of(record, source),
                Link::Back(record) => self.undo_of(record, parent, source),
            };
            let earlier = links.iter().chain(self.rows.iter().flat_map(|row| &row.way_back)).map(|bound| &bound.field);
            let last_form = self.before.schema.field(latest).or(self.dropped.field(latest));
            let given = earlier.chain(last_form).flat_map(Column::walk).map(|field| field.id).chain([latest]).collect();
            match bound {
                Some(bound) if self.has_inputs(&bound, &given) => links.push(bound),
                _ => return vec![self.no_way_back(restored, latest)],
            }
        }
        if links.is_empty() && latest != restored.id {
            links.push(self.no_way_back(restored, latest));
        }
        links
    }

    /// Whether newer rows have all that `bound` reads, in the table or among the fields that are `given` first. One that
    /// has been converted or dropped since is NULL in them. Only a struct that is read whole may have lost a field.
    fn has_inputs(&self, bound: &BoundUsing, given: &HashSet<i32>) -> bool {
        let is_there = |id: i32| given.contains(&id) || self.before.schema.field(id).is_some();
        let is_named = |field: &Column| !Mentions::of(from_ref(field)).by(&bound.expression).is_empty();
        let is_converted = |field: &Column| self.lineage.family(field.id).into_iter().any(is_there);
        bound.fields_read().all(|field| is_there(field.id) || !(is_named(field) || is_converted(field)))
    }

    /// Whether these links give a value to every row that lacks one, or fail.
    pub(super) fn is_always_given(&self, way_back: &[BoundUsing]) -> bool {
        let source = way_back.first().filter(|first| has_way_back(first)).and_then(|first| first.replaces);
        source.and_then(|id| self.before.schema.field(id)).is_some_and(|source| source.required)
    }

    /// The `USING` of a conversion. If it only casts a struct, it takes the fields that this has now.
    fn redo_of(&self, record: &Record, given: Option<&Column>) -> Option<BoundUsing> {
        let mut bound = record.for_late_files()?.clone();
        if let Some(id) = bound.replaces.filter(|_| bound.is_mere_cast())
            && let Some(now) = given.or(self.before.schema.field(id)).or(self.dropped.field(id))
            && let Some(read) =
                bound.reads.iter_mut().find_map(|column| column.field_mut(id)).filter(|read| read.ty.is_nested())
        {
            let mut now = read.with_type(now.ty.clone());
            self.lineage.name_fields_as_in(read, &mut now)?;
            *read = now;
        }
        Some(bound)
    }

    /// The `UNDO USING` of a conversion or, if its `USING` only trims and casts, the cast back. `given` is the field
    /// that the link before it gives.
    fn undo_of(&self, record: &Record, parent: Node, given: Option<&Column>) -> Option<BoundUsing> {
        let Event::Derivation { bound, replaced: Some(replaced), undo } = &record.event else { return None };
        if let Some(undo) = undo {
            return Some(BoundUsing::clone(undo));
        }
        if !bound.is_mere_cast() {
            return None;
        }
        let mut holder = match self.before.schema.ancestry(bound.field.id) {
            Some(ancestry) => ancestry[0].clone(),
            None => {
                let field = given.or(self.dropped.field(bound.field.id)).unwrap_or(&bound.field).clone();
                let wrap = |field, node| self.tree.field(node).with_type(Type::Struct(vec![field]));
                self.tree.ancestry(parent).fold(field, wrap)
            }
        };
        self.lineage.name_fields_as_in(&bound.field, &mut holder)?;
        let reads = Schema { columns: vec![holder], identifier_ids: vec![] };
        let expression = Expression(cast(&reads.path(bound.field.id)?, &bound.field.ty, &replaced.ty));
        Some(BoundUsing { field: replaced.clone(), expression, reads: reads.columns, replaces: Some(bound.field.id) })
    }

    fn no_way_back(&self, restored: &Column, source_id: i32) -> BoundUsing {
        let holder = self.before.schema.ancestry(source_id).map(|ancestry| ancestry[0].clone());
        BoundUsing {
            field: restored.clone(),
            expression: Expression(NO_WAY_BACK.into()),
            reads: Vec::from_iter(holder),
            replaces: Some(source_id),
        }
    }

    /// Settles each restore's way back, now that all steps are known.
    pub(super) fn plan_restores(&mut self) {
        for index in 0..self.rows.len() {
            let row = &self.rows[index];
            let (Step::RestoreColumn { .. }, Some(node)) = (&row.planned.step, row.node) else { continue };
            let restored = self.tree.column(node);
            let mut way_back = if self.tree.holds(node) { row.way_back.clone() } else { vec![] };
            if self.tree.holds(node) && way_back.is_empty() {
                way_back.extend(self.dropped_reader_of(&restored).map(|id| self.no_way_back(&restored, id)));
            }
            // A FILL says how, whatever was stored. It also serves the writers that are late from now on.
            if let (Some(first), Some(fill)) = (way_back.first(), self.fill_of(row))
                && let Some(fill) = &self.rows[fill].assignment
            {
                way_back = vec![BoundUsing { replaces: first.replaces, ..fill.bound.clone() }];
            } else if let Some(last) = way_back.last_mut() {
                let mut field = self.as_given(node);
                match self.lineage.name_fields_as_in(&last.field, &mut field) {
                    Some(()) => last.field = field,
                    None => way_back = vec![self.no_way_back(&restored, self.lineage.latest_relative(restored.id))],
                }
            }
            way_back.iter_mut().for_each(BoundUsing::leave_out_spare_fields);
            self.rows[index].way_back = way_back;
        }
    }

    /// A restored field as its way back gives it. That is before the plan drops fields of it, or restores them from those.
    fn as_given(&self, node: Node) -> Column {
        let mut field = self.tree.column(node);
        let live = self.tree.children(node);
        if let Type::Struct(children) = &mut field.ty {
            let comes_later =
                |child: &Node| self.rows.iter().any(|it| it.node == Some(*child) && !it.way_back.is_empty());
            let dropped = self.rows.iter().filter_map(Row::dropped).filter(|child| self.tree.parent(*child) == node);
            *children = live.filter(|child| !comes_later(child)).chain(dropped).map(|it| self.as_given(it)).collect();
        } else {
            field.ty.children_mut().iter_mut().zip(live).for_each(|(child, node)| *child = self.as_given(node));
        }
        field
    }

    /// A column that the plan drops, and whose `USING` read this field. The struct around it has its own way back.
    fn dropped_reader_of(&self, restored: &Column) -> Option<i32> {
        let is_dropped = |id: i32| self.before.schema.field(id).is_some() && self.tree.by_id(id).is_none();
        let ids: HashSet<_> = restored.walk().map(|field| field.id).collect();
        let is_within = |holder: &Column| holder.walk().skip(1).any(|field| field.id == restored.id);
        self.lineage.records.iter().rev().find_map(|record| match &record.event {
            Event::Derivation { replaced: Some(replaced), .. } if is_within(replaced) => None,
            Event::Derivation { bound, .. } if bound.fields_read().any(|field| ids.contains(&field.id)) => {
                self.lineage.family(bound.field.id).into_iter().find(|id| is_dropped(*id))
            }
            _ => None,
        })
    }

    /// The step that fills the column which `row` restores.
    pub(super) fn fill_of(&self, row: &Row) -> Option<StepIndex> {
        let fills = |other: &Row| other.assignment.as_ref().is_some_and(|it| it.rows == Rows::WithoutValue);
        self.rows.iter().position(|other| other.node == row.node && fills(other))
    }

    /// What a restore adds to the lineage.
    pub(super) fn restore_events(&self, row: &Row) -> Vec<Event> {
        let (Step::RestoreColumn { .. }, Some(field_id)) = (&row.planned.step, row.planned.field_id) else {
            return vec![];
        };
        if row.way_back.is_empty() && self.lineage.records.iter().any(|record| record.field_id() == Some(field_id)) {
            return vec![Event::Restore { field_id, bound: None }];
        }
        row.way_back
            .iter()
            .map(|bound| Event::Restore { field_id: bound.field.id, bound: Some(bound.clone()) })
            .collect()
    }

    /// The `UNDO USING` of a conversion in this plan, bound to the columns as the plan leaves them.
    pub(super) fn bind_undo(&self, row: &Row) -> Option<BoundUsing> {
        let Step::ConvertColumn { undo: Some(undo), .. } = &row.planned.step else { return None };
        let converted = row.assignment.as_ref().filter(|_| row.node.is_some_and(|node| self.tree.holds(node)))?;
        Some(BoundUsing {
            field: self.before.schema.field(converted.bound.replaces?)?.clone(),
            expression: undo.clone(),
            reads: Mentions::of(self.tree.column(ROOT).ty.children()).by(undo),
            replaces: Some(converted.bound.field.id),
        })
    }
}

pub(super) fn has_way_back(bound: &BoundUsing) -> bool {
    bound.expression.0 != NO_WAY_BACK
}

/// The SQL that gives the column at `path`, of the type `from`, as a value of `to`.
pub(super) fn cast(path: &Path, from: &Type, to: &Type) -> String {
    use Type::{Boolean, Date, Decimal, Double, Float, Int, Long, Uuid};
    match to {
        Boolean | Int | Long | Float | Double | Decimal { .. } | Date | Type::String
            if *from != Uuid && !from.is_nested() =>
        {
            format!("CAST({path} AS {to})")
        }
        // The result is cast anyway, also to the types that DataFusion's CAST does not know.
        _ => path.to_string(),
    }
}
