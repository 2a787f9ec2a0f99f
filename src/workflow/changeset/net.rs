//! The sum of a run's statements, table by table.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::effect::{Effect, Evolution, TableIdentifier};
use super::{Claim, NamespaceIdentifier};
use crate::error::{Result, invalid};
use crate::evolve::model::{Allowance, Hazard, NAME_MAPPING, PlannedStep, Step, Target};
use crate::evolve::syntax::Expected;
use crate::table::metadata::TableMetadata;

/// What a run does in all. Its parts can run in the order of these fields, and the alterations also first of all.
#[derive(Debug, Default)]
pub(crate) struct NetChange {
    pub new_schemas: Vec<NamespaceIdentifier>,
    /// The dropped tables, each under its first name, with what it must be like.
    pub drops: Vec<(TableIdentifier, Expected)>,
    pub renames: Vec<Rename>,
    /// The new tables, each under its last name.
    pub creations: Vec<(TableIdentifier, Box<Target>)>,
    pub alterations: Vec<Alteration>,
    pub dropped_schemas: Vec<NamespaceIdentifier>,
}

#[derive(Debug)]
pub(crate) struct Rename {
    pub from: TableIdentifier,
    pub to: TableIdentifier,
    /// The table's place among the alterations.
    pub table: usize,
}

/// A table that exists before and after, and is changed or renamed.
#[derive(Debug)]
pub(crate) struct Alteration {
    pub old_name: TableIdentifier,
    pub new_name: TableIdentifier,
    pub before: Arc<TableMetadata>,
    pub after: Arc<TableMetadata>,
    pub statements: Vec<Alter>,
    /// The versions at which its statements count as done.
    pub ends: Vec<String>,
    /// What the saved plan that it comes from says of that.
    pub claims: Vec<Claim>,
}

/// One `ALTER TABLE`.
#[derive(Debug)]
pub(crate) struct Alter {
    pub rows: Vec<PlannedStep>,
    pub allow: Vec<Allowance>,
}

/// One table, followed through its names.
#[derive(Default)]
struct TrackedTable {
    old_name: Option<TableIdentifier>,
    /// `None` once it is dropped.
    name: Option<TableIdentifier>,
    /// What a drop expects of it, with the version that it had before the run.
    expected: Expected,
    before: Option<Arc<TableMetadata>>,
    after: Option<Arc<TableMetadata>>,
    /// The statement that created it, if one of the run did.
    creation: Option<Box<Target>>,
    statements: Vec<Alter>,
    claims: Vec<Claim>,
}

#[derive(Default)]
struct TrackedTables {
    all: Vec<TrackedTable>,
    by_name: HashMap<TableIdentifier, usize>,
}

impl NetChange {
    /// The effects must be those of plans that can run.
    pub fn of(effects: &[Effect]) -> Result<Self> {
        let mut net = Self::default();
        let mut tables = TrackedTables::default();
        for effect in effects {
            match effect {
                Effect::Stated(_) | Effect::StatedNamespace(_) => {}
                Effect::Unsavable(why) => invalid!("{why}"),
                Effect::CreateSchema(schema) => offset(schema, &mut net.new_schemas, &mut net.dropped_schemas),
                Effect::DropSchema(schema) => offset(schema, &mut net.dropped_schemas, &mut net.new_schemas),
                Effect::Evolve(evolution) => tables.evolve(evolution),
                Effect::Claim(table, claim) => {
                    if let Some(table) = tables.by_name.get(table) {
                        tables.all[*table].claims.push(claim.clone());
                    }
                }
                Effect::Rename { from, to, metadata } => {
                    let table = tables.find(from, Some(metadata.version()), Some(metadata));
                    tables.rename(table, Some(to));
                    net.renames.push(Rename { from: from.clone(), to: to.clone(), table });
                }
                Effect::Drop { table, plan, expected } => {
                    let table = tables.find(table, plan.base_version.clone(), None);
                    let tracked = &mut tables.all[table];
                    tracked.expected = Expected { version: tracked.expected.version.take(), ..expected.clone() };
                    tables.rename(table, None);
                }
            }
        }
        let places = tables.all.into_iter().map(|tracked| net.add(tracked)).collect_vec();
        // A table that is created or dropped has only one name that matters.
        let renames = std::mem::take(&mut net.renames).into_iter();
        net.renames = renames.filter_map(|rename| Some(Rename { table: places[rename.table]?, ..rename })).collect();
        Ok(net)
    }

    /// Adds what happens to one table. Gives its place among the alterations, if it is one.
    fn add(
        &mut self,
        TrackedTable { old_name, name, expected, before, after, creation, statements, claims }: TrackedTable,
    ) -> Option<usize> {
        match (old_name, name, before, after) {
            (Some(old_name), None, ..) => self.drops.push((old_name, expected)),
            (None, Some(name), _, Some(after)) => {
                self.creations.push((name, stating(&after, creation.unwrap_or_default())))
            }
            (Some(old_name), Some(new_name), Some(before), Some(after)) => {
                let ends = vec![after.version()];
                self.alterations.push(Alteration { old_name, new_name, before, after, statements, ends, claims });
                return Some(self.alterations.len() - 1);
            }
            _ => {}
        }
        None
    }

    pub fn is_empty(&self) -> bool {
        let has_no_table = self.drops.is_empty() && self.creations.is_empty() && self.alterations.is_empty();
        has_no_table && self.new_schemas.is_empty() && self.dropped_schemas.is_empty()
    }

    /// Whether another table has the name until it is dropped or renamed.
    pub fn frees(&self, name: &TableIdentifier) -> bool {
        self.drops.iter().any(|(dropped, _)| dropped == name) || self.renames.iter().any(|rename| rename.from == *name)
    }
}

/// Adds `schema` to `list`, unless that only takes back what `opposite` does.
fn offset(schema: &NamespaceIdentifier, list: &mut Vec<NamespaceIdentifier>, opposite: &mut Vec<NamespaceIdentifier>) {
    match opposite.iter().position(|other| other == schema) {
        Some(index) => drop(opposite.remove(index)),
        None => list.push(schema.clone()),
    }
}

fn stating(table: &TableMetadata, creation: Box<Target>) -> Box<Target> {
    let Target { location, mut using, .. } = *creation;
    using.retain(|(path, _)| table.definition().schema.find(path).is_some());
    let mut target = Target { location, using, ..Target::from(table.definition()) };
    let mapping = table.definition().properties.get(NAME_MAPPING);
    target.properties.extend(mapping.map(|mapping| (NAME_MAPPING.into(), mapping.clone())));
    Box::new(target)
}

impl TrackedTables {
    /// The table of this name. If it is met for the first time, it is as `version` and `metadata` say.
    fn find(
        &mut self,
        name: &TableIdentifier,
        version: Option<String>,
        metadata: Option<&Arc<TableMetadata>>,
    ) -> usize {
        *self.by_name.entry(name.clone()).or_insert_with(|| {
            let old_name = version.is_some().then(|| name.clone());
            let name = Some(name.clone());
            let before = metadata.cloned();
            let after = metadata.cloned();
            let expected = Expected { version, ..Expected::default() };
            self.all.push(TrackedTable { old_name, name, expected, before, after, ..TrackedTable::default() });
            self.all.len() - 1
        })
    }

    fn evolve(&mut self, Evolution { table, plan, allow, before, after, .. }: &Evolution) {
        let table = self.find(table, plan.base_version.clone(), before.as_ref());
        let tracked = &mut self.all[table];
        tracked.after = after.clone();
        match &plan.steps[..] {
            [PlannedStep { step: Step::CreateTable(target), .. }] => tracked.creation = Some(target.clone()),
            rows => tracked.statements.push(Alter::new(rows.to_vec(), allow)),
        }
    }

    fn rename(&mut self, table: usize, to: Option<&TableIdentifier>) {
        if let Some(from) = std::mem::replace(&mut self.all[table].name, to.cloned()) {
            self.by_name.remove(&from);
        }
        self.by_name.extend(to.map(|to| (to.clone(), table)));
    }
}

impl Alter {
    /// Keeps only the consent that the reviewer saw a need for, so that a hazard which arises later stops the plan, and
    /// so does a larger count.
    pub(super) fn new(rows: Vec<PlannedStep>, allow: &[Allowance]) -> Self {
        let is_uncounted = |row: &PlannedStep, hazard: Hazard| {
            // Rounding that has no count only informs.
            hazard != Hazard::RoundsValues
                && row.hazards.contains(&hazard)
                && row.counted.iter().all(|entry| entry.hazard != hazard)
        };
        let is_needed = |hazard: Hazard| hazard.needs_allow() && rows.iter().any(|row| is_uncounted(row, hazard));
        let counted = rows.iter().flat_map(|row| &row.counted);
        Self { allow: allow.iter().filter(|entry| is_needed(entry.hazard)).chain(counted).cloned().collect(), rows }
    }

    /// The steps to save. A restore names its field, and the drop of a reference its snapshot: no version covers those.
    pub fn steps(&self) -> Vec<Step> {
        let mut steps = self.rows.iter().map(|row| row.step.clone()).collect_vec();
        for (step, row) in steps.iter_mut().zip(&self.rows) {
            if let Step::RestoreColumn { field_id, .. } = step {
                *field_id = row.field_id.or(*field_id);
            } else if let Step::DropRef { snapshot_id, .. } = step {
                *snapshot_id = row.old_value.as_ref().and_then(|id| id.parse().ok());
                *step = Step::IfNeeded(step.clone().into());
            }
        }
        steps
    }
}
