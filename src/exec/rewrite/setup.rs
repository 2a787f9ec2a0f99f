//! The state that all the tasks of one rewrite share.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use datafusion::execution::SessionState;
use itertools::Itertools;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::compiled::{CompiledUsing, neutral_state};
use super::union::merge;
use crate::error::{Error, Result};
use crate::evolve::model::{Assignment, Column, Definition, REWRITES, RewriteSpec, Schema};
use crate::exec::scan::TableReader;
use crate::table::catalog::Table;

/// The memory that the files being rewritten may hold together, in MiB.
const MEMORY: u32 = 600;

pub(super) struct Setup {
    /// Reads the table as it is, since the plan may give a name in the mapping to another field.
    pub reader: Arc<TableReader>,
    pub after: Definition,
    pub rewrite: RewriteSpec,
    /// The compiled `USING` of each of the rewrite's assignments.
    compiled: Vec<CompiledUsing>,
    /// The fields of `after`, and all that were dropped.
    pub union: Schema,
    /// The IDs of the fields of `after`.
    pub live: HashSet<i32>,
    /// A hash that two rewrites share only if they make the same of any file.
    pub hash: String,
    pub state: SessionState,
    memory: Semaphore,
}

impl Setup {
    pub fn new(base: &Table, after: &Definition, rewrite: &RewriteSpec, session: &SessionState) -> Result<Self> {
        let state = neutral_state(session)?;
        let after = after.clone().stored();
        let compiled = rewrite.all_assignments().map(|each| CompiledUsing::new(&each.bound, &state)).try_collect()?;
        let mut columns = after.schema.columns.clone();
        for stored in after.history.schemas.iter().rev() {
            merge(&mut columns, &stored.schema()?.columns);
        }
        // Expiring snapshots can remove the schemas that had them.
        for each in rewrite.all_assignments() {
            merge(&mut columns, &each.bound.reads);
        }
        Ok(Self {
            reader: TableReader::new(base)?,
            union: Schema { columns, identifier_ids: vec![] },
            live: after.schema.fields().map(|field| field.id).collect(),
            hash: hash(base, &after, rewrite),
            rewrite: rewrite.clone(),
            memory: Semaphore::new(MEMORY as usize),
            compiled,
            after,
            state,
        })
    }

    pub fn table(&self) -> &Table {
        &self.reader.table
    }

    /// The assignment with this index among all of the rewrite's.
    pub fn assignment(&self, index: usize) -> (&Assignment, &CompiledUsing) {
        let RewriteSpec { catch_ups, assignments, .. } = &self.rewrite;
        (catch_ups.get(index).unwrap_or_else(|| &assignments[index - catch_ups.len()]), &self.compiled[index])
    }

    pub fn assignments(&self) -> impl DoubleEndedIterator<Item = (usize, &Assignment)> {
        (0..self.compiled.len()).map(|index| (index, self.assignment(index).0))
    }

    /// The fields that the assignment with this index reads.
    pub fn inputs(&self, index: usize) -> impl Iterator<Item = i32> {
        let (assignment, compiled) = self.assignment(index);
        compiled.inputs.iter().flat_map(Column::walk).map(|field| field.id).chain(assignment.bound.replaces)
    }

    /// Whether files sorted in the table's order are still so when these fields have other values.
    pub fn keeps_order(&self, assigned: &BTreeSet<i32>) -> bool {
        self.after.sort_order == self.table().metadata.definition().sort_order
            && !self.after.sort_order.iter().any(|field| assigned.contains(&field.source_id))
    }

    /// Waits until other files leave room for this many bytes.
    pub async fn reserve(&self, bytes: u64) -> Result<SemaphorePermit<'_>> {
        self.memory.acquire_many((bytes >> 20).min(MEMORY.into()) as u32).await.map_err(|_| Error::Interrupted)
    }
}

fn hash(base: &Table, after: &Definition, rewrite: &RewriteSpec) -> String {
    // Names and comments are left out, so that a rename by another writer costs no finished file.
    let fields = after.schema.fields().map(|it| (it.id, it.required, (!it.ty.is_nested()).then_some(&it.ty)));
    let assignments = rewrite.all_assignments().map(|each| (each.step, each.rows, &each.bound));
    short_hash(&json!([
        env!("CARGO_PKG_VERSION"),
        base.metadata.uuid(),
        base.metadata.definition().properties.get(REWRITES),
        after.format_version,
        fields.collect_vec(),
        after.history.current_spec_id,
        after.partitioning,
        after.sort_order,
        assignments.collect_vec(),
        rewrite.purged,
    ]))
}

pub(super) fn short_hash(value: &serde_json::Value) -> String {
    hex::encode(&Sha256::digest(value.to_string())[..16])
}
