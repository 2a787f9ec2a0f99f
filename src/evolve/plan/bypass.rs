//! Streams that would write past a `USING`.
//!
//! A stream that reloads the table writes by name, and means the field that had the path when it started. So a computed
//! field is in danger if any other ever had its path and is not just a cast away, however many statements lie between.
//! That is judged from the table before and after, so that it holds for any step.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::draft::Draft;
use super::row::Row;
use crate::evolve::model::{Column, Event, Stream, Type, Writers};

/// The names on the way down to a field, in lower case.
type Place = Vec<String>;
/// For each field that a `USING` has given values, the fields that they were cast from. `None` stands for an expression
/// that does more.
type Origins = HashMap<i32, Vec<Option<i32>>>;

impl Draft<'_> {
    /// For each row, the words for a stream whose values its column, or a field below it, would take for converted ones.
    pub(super) fn bypassing_writers(&self) -> Vec<Option<&'static str>> {
        let origins = self.origins();
        let former = LazyCell::new(|| self.former_fields());
        let before = LazyCell::new(|| {
            let fields = self.before.schema.columns.iter().flat_map(|column| placed(column, &[]));
            fields.map(|(place, field)| (field.id, (place, &field.ty))).collect::<HashMap<_, _>>()
        });
        let of_field = |row: &Row, node| {
            let id = self.tree.field(node).id;
            let casts = casts_of_computed(id, &origins)?;
            let place = self.tree.path(node).folded();
            let is_computed_now = row.assignment.is_some() || !row.way_back.is_empty();
            let as_it_was = before.get(&id).filter(|(old_place, _)| *old_place == place && !is_computed_now);
            let new = self.tree.column(node).ty;
            let is_known = |old: &Type| as_it_was.is_some_and(|(_, ty)| **ty == new || spark_writes(old, ty));
            let mut others = former.get(&place)?.iter().filter(|(id, old)| !casts.contains(id) && !is_known(old));
            others.find_map(|(_, old)| writer(&self.facts.writers, old, &new))
        };
        let of_row = |row: &Row| {
            let node = row.node.filter(|node| self.tree.holds(*node))?;
            self.tree.subtree(node).into_iter().find_map(|node| of_field(row, node))
        };
        self.rows.iter().map(of_row).collect()
    }

    /// Those of the table's history and of this plan.
    fn origins(&self) -> Origins {
        let stored = self.lineage.records.iter().filter_map(|record| match &record.event {
            Event::Fill { bound } => Some(bound),
            _ => record.for_late_files(),
        });
        let own = self.rows.iter().flat_map(|row| row.assignment.iter().map(|it| &it.bound).chain(&row.way_back));
        let mut origins = Origins::new();
        for bound in stored.chain(own) {
            let mut pairs = bound.cast_pairs();
            // Nobody casts a column to its own type, but to trim it or to tidy its values.
            if pairs.first().is_none_or(|(new, old)| new.ty == old.ty) {
                origins.entry(bound.field.id).or_default().push(None);
                pairs.retain(|(new, _)| new.id != bound.field.id);
            }
            for (new, old) in pairs {
                // On the way to or from JSON text, any field may take the values of any other.
                let count = if old.ty.nests_like(&new.ty) { 1 } else { usize::MAX };
                for field in new.walk().take(count) {
                    origins.entry(field.id).or_default().extend(old.walk().take(count).map(|field| Some(field.id)));
                }
            }
        }
        origins
    }

    /// The ID and type of every field that the table is known to have had.
    fn former_fields(&self) -> HashMap<Place, Vec<(i32, Type)>> {
        let schemas = self.before.history.schemas.iter().filter_map(|stored| stored.schema().ok()).collect_vec();
        let columns = schemas.iter().flat_map(|schema| &schema.columns).chain(&self.before.schema.columns);
        // A parent is older than its fields, so its places are known by the time that they come.
        let described = self.lineage.fields().sorted_by_key(|(parent, _)| *parent);
        let mut fields = HashMap::<_, Vec<_>>::new();
        let mut places = HashMap::from([(None, HashSet::from([vec![]]))]);
        for (parent, column) in columns.map(|it| (None, it)).chain(described) {
            let above = places.get(&parent).cloned().unwrap_or_default();
            for (place, field) in above.iter().flat_map(|above| placed(column, above)) {
                if field.ty.is_nested() {
                    places.entry(Some(field.id)).or_default().insert(place.clone());
                }
                let namesakes = fields.entry(place).or_default();
                if !namesakes.iter().any(|(id, ty)| *id == field.id && *ty == field.ty) {
                    namesakes.push((field.id, field.ty.clone()));
                }
            }
        }
        fields
    }
}

/// A field and all below it, if its parent has this place.
fn placed<'a>(field: &'a Column, above: &[String]) -> Vec<(Place, &'a Column)> {
    let place = [above, &[field.name.to_lowercase()]].concat();
    let mut all = field.ty.children().iter().flat_map(|child| placed(child, &place)).collect_vec();
    all.push((place, field));
    all
}

/// The field and those that it is a mere cast of, if an expression that does more has given values to one of them.
fn casts_of_computed(id: i32, origins: &Origins) -> Option<HashSet<i32>> {
    let (mut casts, mut open, mut is_computed) = (HashSet::from([id]), vec![id], false);
    while let Some(id) = open.pop() {
        for origin in origins.get(&id).into_iter().flatten() {
            match *origin {
                Some(source) => open.extend(casts.insert(source).then_some(source)),
                None => is_computed = true,
            }
        }
    }
    is_computed.then_some(casts)
}

/// The words for a stream that wrote a column of the type `from`, if it could write `to`. Its own type may be narrower.
fn writer(Writers { streams, is_incomplete, .. }: &Writers, from: &Type, to: &Type) -> Option<&'static str> {
    if streams.contains(&Stream::KafkaConnect) {
        Some("If Kafka Connect goes on running")
    } else if !spark_writes(from, to) && !to.promotes_to(from) {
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
