//! The state that all the tasks of one rewrite share.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use datafusion::execution::SessionState;
use datafusion::logical_expr::Volatility;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::compiled::{CompiledUsing, neutral_state};
use super::union::{merge, merge_under};
use crate::error::{Error, Result};
use crate::evolve::model::{Assignment, Column, Definition, NAME_MAPPING, REWRITES, RewriteSpec, Rows, SWEEP, Schema};
use crate::exec::scan::TableReader;
use crate::table::catalog::Table;

/// The memory that the files being rewritten may hold together, in MiB.
const MEMORY: u32 = 600;

pub(super) struct Setup {
    /// Reads the table as it is, since the plan may give a name in the mapping to another field.
    pub reader: Arc<TableReader>,
    pub after: Definition,
    pub rewrite: RewriteSpec,
    /// The `USING` of each of the rewrite's assignments. A stored one is compiled only if a file needs it.
    compiled: Vec<OnceLock<Result<Arc<CompiledUsing>, String>>>,
    /// For each converted field, the first field of its column.
    families: HashMap<i32, i32>,
    /// The fields of `after`, and all that were dropped.
    pub union: Schema,
    /// For each nested field of the union, the one that holds it.
    parents: HashMap<i32, i32>,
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
        let stored = rewrite.catch_ups.iter().map(|_| Ok(OnceLock::new()));
        let typed = rewrite.assignments.iter().map(|own| CompiledUsing::new(&own.bound, &state));
        let compiled = stored.chain(typed.map_ok(|using| Ok(Arc::new(using)).into())).try_collect()?;
        rewrite.checks.iter().try_for_each(|bound| CompiledUsing::new(bound, &state).map(drop))?;

        let union = union(&after, rewrite)?;
        let children = |parent: &Column| parent.ty.children().iter().map(|child| (child.id, parent.id)).collect_vec();
        Ok(Self {
            reader: TableReader::new(base)?,
            parents: union.fields().flat_map(children).collect(),
            union,
            live: after.schema.fields().map(|field| field.id).collect(),
            hash: hash(base, &after, rewrite, &state),
            families: rewrite.lineage.families(),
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
    pub fn assignment(&self, index: usize) -> &Assignment {
        let RewriteSpec { catch_ups, assignments, .. } = &self.rewrite;
        catch_ups.get(index).unwrap_or_else(|| &assignments[index - catch_ups.len()])
    }

    /// Its `USING`. One that an earlier release stored may be refused now.
    pub fn compiled(&self, index: usize) -> Result<Arc<CompiledUsing>> {
        let compile = || CompiledUsing::new(&self.assignment(index).bound, &self.state);
        let compiled = self.compiled[index].get_or_init(|| compile().map(Arc::new).map_err(|error| error.to_string()));
        compiled.clone().map_err(Error::Invalid)
    }

    pub fn parent(&self, id: i32) -> Option<i32> {
        self.parents.get(&id).copied()
    }

    /// The ID that stands for the column which this field is or was.
    pub fn family(&self, id: i32) -> i32 {
        self.families.get(&id).copied().unwrap_or(id)
    }

    pub fn assignments(&self) -> impl DoubleEndedIterator<Item = (usize, &Assignment)> {
        (0..self.compiled.len()).map(|index| (index, self.assignment(index)))
    }

    /// The fields that the assignment with this index reads.
    pub fn inputs(&self, index: usize) -> Vec<i32> {
        let Assignment { rows, bound, .. } = self.assignment(index);
        let compiled = self.compiled(index);
        let read = compiled.iter().flat_map(|using| &using.inputs).flat_map(Column::walk).map(|field| field.id);
        let namesakes = if let Rows::WithoutValueBeside(ids) = rows { &ids[..] } else { &[] };
        read.chain(bound.replaces).chain(namesakes.iter().copied()).collect()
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

fn union(after: &Definition, rewrite: &RewriteSpec) -> Result<Schema> {
    let mut columns = after.schema.columns.clone();
    let stored: Vec<_> = after.history.schemas.iter().rev().map(|stored| stored.schema()).try_collect()?;
    merge(&mut columns, &stored.iter().flat_map(|schema| &schema.columns).collect_vec());
    let known: HashSet<i32> = columns.iter().flat_map(Column::walk).map(|field| field.id).collect();
    // Expiring snapshots can remove the schemas that had them.
    let with_unknown = rewrite.all_assignments().filter(|each| each.bound.inputs().any(|id| !known.contains(&id)));
    merge(&mut columns, &with_unknown.flat_map(|each| &each.bound.reads).collect_vec());
    let unknown = rewrite.lineage.fields().filter(|(_, field)| !known.contains(&field.id));
    for (parent, fields) in &unknown.chunk_by(|(parent, _)| *parent) {
        merge_under(&mut columns, parent, &fields.map(|(_, field)| field).collect_vec());
    }
    Ok(Schema { columns, identifier_ids: vec![] })
}

fn hash(base: &Table, after: &Definition, rewrite: &RewriteSpec, state: &SessionState) -> String {
    // Names and comments are left out, so that a rename by another writer costs no finished file.
    let fields = after
        .schema
        .fields()
        .map(|field| (field.id, field.required, &field.initial_default, (!field.ty.is_nested()).then_some(&field.ty)));
    let before = base.metadata.definition();
    let writing = after.properties.iter().filter(|(key, _)| key.starts_with("write."));
    let is_stable = |name: &String| {
        state.scalar_functions().get(name).is_some_and(|it| it.signature().volatility == Volatility::Stable)
    };
    let mut functions =
        rewrite.all_assignments().flat_map(|each| each.bound.expression.functions().unwrap_or_default());
    let reads_clock = functions.any(|name| is_stable(&name));
    short_hash(&json!([
        env!("CARGO_PKG_VERSION"),
        base.metadata.uuid(),
        before.properties.get(REWRITES),
        before.properties.get(NAME_MAPPING),
        before.properties.get(SWEEP),
        rewrite.relayout.as_ref().map(|it| (it, it.filter.as_ref().map(|filter| filter.to_string()))),
        after.format_version,
        fields.collect_vec(),
        after.history.current_spec_id,
        after.partitioning,
        after.sort_order,
        writing.collect_vec(),
        rewrite.all_assignments().collect_vec(),
        rewrite.lineage.caught_up,
        rewrite.purged,
        state.execution_props().query_execution_start_time.filter(|_| reads_clock).map(|time| time.to_rfc3339()),
    ]))
}

pub(super) fn short_hash(value: &impl Serialize) -> String {
    hex::encode(&Sha256::digest(serde_json::to_vec(value).expect("it has only strings and numbers as keys"))[..16])
}
