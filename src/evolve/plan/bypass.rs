//! Streams that would write past a `USING`.
//!
//! A stream that reloads the table writes by name, and means the field that had the name when it started. So a computed
//! column is in danger if any field ever had its name and is not just a cast away, however many statements lie between.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::draft::Draft;
use super::row::Row;
use crate::evolve::model::{BoundUsing, Column, Event, Step, Stream, Type, Writers};

/// The ID of a field's parent, and its name in lower case.
type Place = (Option<i32>, String);

impl Draft<'_> {
    /// For each row, the words for a stream whose values its column would take for converted ones.
    pub(super) fn bypassing_writers(&self) -> Vec<Option<&'static str>> {
        let usings = self.usings();
        let former = LazyCell::new(|| self.former_fields());
        let names_a_column = |row: &Row| {
            row.assignment.is_some()
                || !row.way_back.is_empty()
                || matches!(row.planned.step, Step::RenameColumn { .. })
        };
        let of_row = |row: &Row| {
            let node = row.node.filter(|node| names_a_column(row) && self.tree.holds(*node))?;
            let casts = casts_of_computed(self.tree.field(node).id, &usings)?;
            let new = self.tree.column(node);
            let parent = self.tree.id_of_parent(self.tree.parent(node));
            let namesakes = former.get(&(parent, new.name.to_lowercase()))?.iter();
            let mut others = namesakes.filter(|(id, _)| !casts.contains(id));
            others.find_map(|(_, old)| writer(&self.facts.writers, old, &new.ty))
        };
        self.rows.iter().map(of_row).collect()
    }

    /// The expressions of the table's history and of this plan, by the field that they give values.
    fn usings(&self) -> HashMap<i32, Vec<&BoundUsing>> {
        let stored = self.lineage.records.iter().filter_map(|record| match &record.event {
            Event::Fill { bound } => Some(bound),
            _ => record.for_late_files(),
        });
        let own = self.rows.iter().flat_map(|row| row.assignment.iter().map(|it| &it.bound).chain(&row.way_back));
        stored.chain(own).into_group_map_by(|bound| bound.field.id)
    }

    /// The ID and type of every field that the table is known to have had.
    fn former_fields(&self) -> HashMap<Place, Vec<(i32, Type)>> {
        let schemas = self.before.history.schemas.iter().filter_map(|stored| stored.schema().ok()).collect_vec();
        let columns = schemas.iter().flat_map(|schema| &schema.columns).chain(&self.before.schema.columns);
        let mut open: Vec<(Option<i32>, &Column)> = columns.map(|it| (None, it)).chain(self.lineage.fields()).collect();
        let mut fields = HashMap::<_, Vec<_>>::new();
        while let Some((parent, field)) = open.pop() {
            open.extend(field.ty.children().iter().map(|child| (Some(field.id), child)));
            let namesakes = fields.entry((parent, field.name.to_lowercase())).or_default();
            if !namesakes.iter().any(|(id, ty)| *id == field.id && *ty == field.ty) {
                namesakes.push((field.id, field.ty.clone()));
            }
        }
        fields
    }
}

/// The field and those that it is a mere cast of, if an expression that does more has given values to one of them.
fn casts_of_computed(id: i32, usings: &HashMap<i32, Vec<&BoundUsing>>) -> Option<HashSet<i32>> {
    let (mut casts, mut open, mut is_computed) = (HashSet::from([id]), vec![id], false);
    while let Some(id) = open.pop() {
        for bound in usings.get(&id).into_iter().flatten() {
            // Nobody casts a column to its own type, but to trim it or to tidy its values.
            let has_other_type = |source: &i32| {
                bound.reads.iter().flat_map(Column::walk).any(|it| it.id == *source && it.ty != bound.field.ty)
            };
            match bound.cast_source().filter(has_other_type) {
                Some(source) => open.extend(casts.insert(source).then_some(source)),
                None => is_computed = true,
            }
        }
    }
    is_computed.then_some(casts)
}

fn writer(Writers { streams, is_incomplete, .. }: &Writers, from: &Type, to: &Type) -> Option<&'static str> {
    if streams.contains(&Stream::KafkaConnect) {
        Some("If Kafka Connect goes on running")
    } else if !spark_writes(from, to) {
        None
    } else if streams.contains(&Stream::Spark) {
        Some("If Spark's stream goes on running")
    } else {
        is_incomplete.then_some("Expired snapshots hide who wrote to the table in the last day. If a stream is running")
    }
}

/// Whether Spark may write values of one type to a column of another. Its streams do not cast.
fn spark_writes(from: &Type, to: &Type) -> bool {
    from == to
        || from.promotes_to(to)
        || (from.is_nested() && from.nests_like(to))
        || matches!(
            (from, to),
            (Type::String, Type::Uuid)
                | (Type::Uuid, Type::String)
                | (Type::Binary | Type::Fixed(_), Type::Binary | Type::Fixed(_))
        )
}
