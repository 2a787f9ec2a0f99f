//! Where a table's columns got their values, which it stores for the files of late writers and for the way back.

mod family;
mod naming;
mod standing;
mod stored;

use std::collections::HashMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub(crate) use self::family::{Link, Relatives};
pub(crate) use self::standing::Standing;
pub(crate) use self::stored::{LINEAGE, REWRITES};
use super::{BoundUsing, Column, Expression};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Lineage {
    /// Oldest first.
    pub records: Vec<Record>,
    /// What is left of the records that were let go, so that a purge still finds their fields.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    forgotten: Vec<Forgotten>,
    /// The snapshots that are known to owe no late value, newest last. A branch's history counts from the last one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caught_up: Vec<i64>,
    /// The fields that our own statements named like a dropped source, and that so are no late writer's doing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub own_namesakes: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Record {
    /// Counts up, and stays when older records are let go.
    pub number: u32,
    /// The table's history just before it took effect. The first format of the lineage has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Point>,
    /// The struct that holds the field, unless it is a top-level column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<i32>,
    pub event: Event,
}

/// A point in a table's history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Point {
    /// `None` in format 1, which has only times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence_number: Option<i64>,
    pub timestamp_ms: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub(crate) enum Event {
    /// A new field got all its values from a `USING`: it was added with one, or it is a conversion of `replaced`.
    Derivation {
        bound: BoundUsing,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replaced: Option<Column>,
        /// The `UNDO USING`, which gives `replaced` its values.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        undo: Option<Box<BoundUsing>>,
    },
    /// A dropped field came back. With `bound`, rows that were written without it get their values from that.
    Restore {
        field_id: i32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bound: Option<BoundUsing>,
    },
    /// A field's nulls were filled once, or it was created beside a `USING`. Later files owe it nothing.
    Fill {
        bound: BoundUsing,
    },
    Purge {
        name: String,
        field_ids: Vec<i32>,
    },
}

/// Fields that were one column, under these names, before the records that are kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Forgotten {
    names: Vec<String>,
    /// The last of them may still have records.
    field_ids: Vec<i32>,
}

/// The `USING`s that each field has been through.
#[derive(Default)]
pub(crate) struct Spent {
    usings: HashMap<i32, Vec<Expression>>,
    predecessors: HashMap<i32, i32>,
}

impl Spent {
    /// Whether the column that this field is has been through `using` already.
    pub fn has(&self, field_id: i32, using: &Expression) -> bool {
        let ancestry = std::iter::successors(Some(field_id), |id| self.predecessors.get(id).copied());
        ancestry.filter_map(|id| self.usings.get(&id)).flatten().any(|spent| spent.is_same_as(using))
    }
}

impl Point {
    /// Whether something with this sequence number and time was committed at or before the point.
    pub fn includes(&self, sequence_number: i64, timestamp_ms: Option<i64>) -> bool {
        match self.sequence_number {
            Some(last) => sequence_number <= last,
            None => sequence_number == 0 && timestamp_ms.is_some_and(|time| time <= self.timestamp_ms),
        }
    }
}

impl Record {
    /// The field that the record is about. A purge has none.
    pub fn field_id(&self) -> Option<i32> {
        match &self.event {
            Event::Derivation { bound, .. } | Event::Fill { bound } => Some(bound.field.id),
            Event::Restore { field_id, .. } => Some(*field_id),
            Event::Purge { .. } => None,
        }
    }

    /// The `USING` that gives the field its values in a late file.
    pub fn for_late_files(&self) -> Option<&BoundUsing> {
        match &self.event {
            Event::Derivation { bound, .. } => Some(bound),
            Event::Restore { bound, .. } => bound.as_ref(),
            Event::Fill { .. } | Event::Purge { .. } => None,
        }
    }

    pub fn for_late_files_mut(&mut self) -> Option<&mut BoundUsing> {
        match &mut self.event {
            Event::Derivation { bound, .. } => Some(bound),
            Event::Restore { bound, .. } => bound.as_mut(),
            Event::Fill { .. } | Event::Purge { .. } => None,
        }
    }
}

impl Lineage {
    pub fn next_number(&self) -> u32 {
        self.records.last().map_or(1, |last| last.number.saturating_add(1))
    }

    pub fn push(&mut self, after: Option<Point>, parent_id: Option<i32>, event: Event) {
        self.records.push(Record { number: self.next_number(), after, parent_id, event });
    }

    pub fn spent(&self) -> Spent {
        let usings = self.records.iter().filter_map(|record| match &record.event {
            Event::Derivation { bound, .. } | Event::Fill { bound } => Some((bound.field.id, bound.expression.clone())),
            Event::Restore { .. } | Event::Purge { .. } => None,
        });
        Spent { usings: usings.into_group_map(), predecessors: self.predecessors() }
    }

    /// The fields that the records describe, each with its parent's ID, newest first. Old schemas may have expired.
    pub fn fields(&self) -> impl Iterator<Item = (Option<i32>, &Column)> {
        self.records.iter().rev().flat_map(|record| {
            let Event::Derivation { bound, replaced, .. } = &record.event else { return vec![] };
            let own = [&bound.field].into_iter().chain(replaced).map(|field| (record.parent_id, field));
            own.chain(bound.reads.iter().map(|column| (None, column))).collect()
        })
    }
}
