//! What another engine does to the table meanwhile. It commits through the REST server, with the `iceberg` crate.
//!
//! Each operation happens at one moment, so it never loses a race. One that has nothing to work on does nothing.

mod data;
pub mod files;
mod metadata;

use std::collections::BTreeMap;

use iceberg::spec::{SchemaRef, TableMetadata};
use serde_json::Value;

use super::history::Time;
use super::world::World;

pub struct Operation {
    pub name: &'static str,
    /// How often it is drawn.
    pub weight: u32,
    /// Returns `None` if it does nothing.
    run: fn(&mut Context) -> Option<()>,
}

pub const OPERATIONS: &[Operation] = &[
    Operation { name: "commits to a branch", weight: 2, run: metadata::commit_to_branch },
    Operation { name: "creates a branch at main", weight: 3, run: metadata::branch_from_head },
    Operation { name: "creates a branch at main's parent", weight: 1, run: metadata::branch_from_parent },
    Operation { name: "tags main's parent", weight: 1, run: metadata::tag_parent },
    Operation { name: "expires snapshots", weight: 1, run: metadata::expire_snapshots },
    Operation { name: "expires snapshots, and removes unused metadata", weight: 1, run: metadata::expire_and_clean },
    Operation { name: "removes unused metadata", weight: 3, run: metadata::remove_unused },
    Operation { name: "comments on a column, and back", weight: 2, run: metadata::comment_and_back },
    Operation { name: "drops a column, and back", weight: 1, run: metadata::drop_column_and_back },
    Operation { name: "changes the spec, and back", weight: 2, run: metadata::change_spec_and_back },
    Operation { name: "compacts", weight: 2, run: data::compact },
    Operation { name: "deletes a row by key", weight: 2, run: data::delete_by_key },
    Operation { name: "deletes a row by position", weight: 2, run: data::delete_by_position },
];

/// What the other engine has done, as far as the checks need to know.
#[derive(Default)]
pub struct OtherEngine {
    /// Its branches, by name.
    pub branches: BTreeMap<String, Branch>,
    /// Whether it has deleted its row from `main`.
    pub has_deleted: bool,
    /// Whether it has compacted a file that was still to be caught up.
    pub has_compacted_late_file: bool,
    pub has_expired_snapshots: bool,
    pub removed_schemas: Vec<SchemaRef>,
}

pub struct Branch {
    /// When the other engine last set its head.
    pub created_at: Time,
    /// Whether that snapshot was the head of `main` then.
    pub started_at_head: bool,
    /// The `id` of each row that it had then, sorted.
    pub row_ids: Vec<i32>,
}

/// What an operation works with.
struct Context<'a> {
    done: &'a mut OtherEngine,
    world: &'a mut World,
    now: Time,
}

impl OtherEngine {
    pub fn run(&mut self, operation: &Operation, world: &mut World, now: Time) {
        (operation.run)(&mut Context { done: self, world, now });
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
