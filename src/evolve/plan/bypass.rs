//! Streams that would write past a `USING`.
//!
//! A stream that reloads the table writes by name, and means the field that had the name when it started. So a computed
//! column is in danger if any field ever had its name and is not just a cast away, however many statements lie between.
//! That is judged from the table before and after, so that it holds for any step.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::draft::Draft;
use super::row::Row;
use crate::evolve::model::{BoundUsing, Column, Event, Stream, Type, Writers};

/// The ID of a field's parent, and its name in lower case.
type Place = (Option<i32>, String);

impl Draft<'_> {
    /// For each row, the words for a stream whose values its column would take for converted ones.
    pub(super) fn bypassing_writers(&self) -> Vec<Option<&'static str>> {
        let usings = self.usings();
        let former = LazyCell::new(|| self.former_fields());
        let before = LazyCell::new(|| {
            let fields = with_parents(self.before.schema.columns.iter().map(|column| (None, column)));
            fields.map(|(_, field)| (field.id, field)).collect::<HashMap<_, _>>()
        });
        let of_row = |row: &Row| {
            let node = row.node.filter(|node| self.tree.holds(*node))?;
            let casts = casts_of_computed(self.tree.field(node).id, &usings)?;
            let parent = self.tree.id_of_parent(self.tree.parent(node));
            let dangers = |field: &Column| {
                let namesakes = former.get(&(parent, field.name.to_lowercase())).into_iter().flatten();
                let others = namesakes.filter(|(id, _)| !casts.contains(id));
                others.filter_map(|old| Some((old, writer(&self.facts.writers, &old.1, &field.ty)?))).collect_vec()
            };
            let new = self.tree.column(node);
            let is_computed_now = row.assignment.is_some() || !row.way_back.is_empty();
            let known = before.get(&new.id).filter(|_| !is_computed_now).map(|old| dangers(old)).unwrap_or_default();
            dangers(&new).into_iter().find(|danger| !known.contains(danger)).map(|(_, writer)| writer)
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
        let mut fields = HashMap::<_, Vec<_>>::new();
        for (parent, field) in with_parents(columns.map(|it| (None, it)).chain(self.lineage.fields())) {
            let namesakes = fields.entry((parent, field.name.to_lowercase())).or_default();
            if !namesakes.iter().any(|(id, ty)| *id == field.id && *ty == field.ty) {
                namesakes.push((field.id, field.ty.clone()));
            }
        }
        fields
    }
}

/// These fields and all below them, each with the ID of its parent.
fn with_parents<'a>(
    fields: impl Iterator<Item = (Option<i32>, &'a Column)>,
) -> impl Iterator<Item = (Option<i32>, &'a Column)> {
    let below = |holder: &'a Column| holder.ty.children().iter().map(|child| (Some(holder.id), child));
    fields.flat_map(move |(parent, field)| [(parent, field)].into_iter().chain(field.walk().flat_map(below)))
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
