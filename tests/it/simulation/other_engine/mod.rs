//! What another engine does to the table meanwhile. It commits through the REST server, with the `iceberg` crate.
//!
//! Each operation happens at one moment, so it never loses a race. One that has nothing to work on does nothing.

mod data;
pub mod files;
mod metadata;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use iceberg::spec::{SchemaRef, TableMetadata};
use rand::rngs::StdRng;
use serde_json::Value;

use self::data::Mode::*;
use super::history::Time;
use super::setup::{FIELD_ID_OF_FIRST_Q, Setup};
use super::world::World;

pub struct Operation {
    pub name: &'static str,
    /// How often it is drawn for an engine that mostly keeps house, and for one that mostly writes rows.
    pub weights: [u32; 2],
    /// Returns `None` if it does nothing.
    run: fn(&mut Context) -> Option<()>,
}

pub const OPERATIONS: &[Operation] = &[
    Operation { name: "commits to a branch", weights: [2, 0], run: metadata::commit_to_branch },
    Operation { name: "creates a branch at main", weights: [3, 1], run: metadata::branch_from_head },
    Operation { name: "creates a branch at main's parent", weights: [1, 0], run: metadata::branch_from_parent },
    Operation { name: "tags main's parent", weights: [1, 1], run: metadata::tag_parent },
    Operation { name: "expires snapshots", weights: [1, 0], run: metadata::expire_snapshots },
    Operation {
        name: "expires snapshots, and removes unused metadata",
        weights: [1, 0],
        run: metadata::expire_and_clean,
    },
    Operation { name: "removes unused metadata", weights: [3, 0], run: metadata::remove_unused },
    Operation { name: "comments on a column, and back", weights: [2, 0], run: metadata::comment_and_back },
    Operation { name: "drops a column, and back", weights: [1, 0], run: metadata::drop_column_and_back },
    Operation { name: "changes the spec, and back", weights: [2, 0], run: metadata::change_spec_and_back },
    Operation { name: "compacts", weights: [2, 4], run: data::compact },
    Operation { name: "rolls back", weights: [1, 2], run: data::roll_back },
    Operation { name: "appends", weights: [0, 1], run: data::append },
    Operation { name: "appends with its oldest schema", weights: [1, 9], run: data::append_late },
    Operation { name: "upserts", weights: [0, 3], run: data::upsert },
    Operation { name: "updates by copying", weights: [0, 3], run: |cx| data::update(cx, CopyOnWrite) },
    Operation { name: "updates by position", weights: [0, 3], run: |cx| data::update(cx, ByPosition) },
    Operation { name: "merges by copying", weights: [0, 1], run: |cx| data::merge(cx, CopyOnWrite) },
    Operation { name: "merges by position", weights: [0, 1], run: |cx| data::merge(cx, ByPosition) },
    Operation { name: "deletes by copying", weights: [0, 2], run: |cx| data::delete(cx, CopyOnWrite) },
    Operation { name: "deletes by position", weights: [1, 1], run: |cx| data::delete(cx, ByPosition) },
    Operation { name: "deletes by key", weights: [1, 1], run: |cx| data::delete(cx, ByKey) },
];

/// The values that a row was last given.
#[derive(Clone, Copy)]
pub struct Written {
    pub v: i32,
    pub q: i32,
    /// The field ID that `q` was written under. Every conversion to a higher one must reach it.
    pub q_field: i32,
    pub at: Time,
}

/// The rows of a branch by `id`, but for those that the writers insert.
pub type Rows = BTreeMap<i32, Written>;

/// What the other engine has done, as far as the checks need to know.
#[derive(Default)]
pub struct OtherEngine {
    /// Its branches, by name.
    pub branches: BTreeMap<String, Branch>,
    /// The rows of `main`.
    pub rows: Rows,
    /// Those before each of its own snapshots. A writer's snapshot must change none.
    rows_before: HashMap<i64, Rows>,
    /// The rows that it has written again while they were late, and so without their `q`.
    pub nulled_rows: BTreeSet<i32>,
    /// Whether it has changed such a row that has neither a row ID nor a key.
    pub has_changed_unknown_row: bool,
    /// When it first rolled back a writer's snapshot.
    pub undid_writer_at: Option<Time>,
    /// The `id` of each insert that it has rolled back.
    pub undone_inserts: Vec<i32>,
    pub has_expired_snapshots: bool,
    pub removed_schemas: Vec<SchemaRef>,
    /// The names of the operations that have done something.
    pub performed: BTreeSet<&'static str>,
    numbers: i32,
}

pub struct Branch {
    /// When the other engine last set its head.
    pub created_at: Time,
    /// Whether that snapshot was the head of `main` then.
    pub started_at_head: bool,
    /// The `id` of each row that it had then, sorted.
    pub row_ids: Vec<i32>,
    pub rows: Rows,
}

/// What an operation works with.
struct Context<'a> {
    done: &'a mut OtherEngine,
    world: &'a mut World,
    now: Time,
    random: &'a mut StdRng,
}

impl OtherEngine {
    pub fn new(setup: Setup) -> Self {
        let row = |id| (id, Written { v: id, q: id, q_field: FIELD_ID_OF_FIRST_Q, at: 0 });
        Self { rows: setup.row_ids().map(row).collect(), ..Self::default() }
    }

    /// Returns whether it has done something.
    pub fn run(&mut self, operation: &Operation, world: &mut World, now: Time, random: &mut StdRng) -> bool {
        let is_done = (operation.run)(&mut Context { done: self, world, now, random }).is_some();
        self.performed.extend(is_done.then_some(operation.name));
        is_done
    }

    pub fn rows_of(&self, branch: &str) -> &Rows {
        self.branches.get(branch).map_or(&self.rows, |branch| &branch.rows)
    }

    /// A value for any cell, which no other cell has. It leaves the digits from the fourth on to the conversions.
    fn new_number(&mut self) -> i32 {
        self.numbers += 1;
        200 + self.numbers
    }
}

impl Context<'_> {
    fn table(&self) -> TableMetadata {
        self.world.rest.metadata("db", "t").clone()
    }

    /// Commits a list of REST's updates.
    fn commit(&mut self, updates: Value) {
        self.world.rest.update("db", "t", updates);
        self.world.store_metadata();
    }
}
