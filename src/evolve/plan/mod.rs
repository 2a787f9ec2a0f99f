//! Applies steps to a definition, judges them, and finds their undo. Facts about data come in as values.

mod attributes;
mod bypass;
mod catch_up;
mod columns;
mod consequences;
mod conversion;
mod data;
mod draft;
mod engines;
mod expiry;
mod layout;
mod legality;
mod lineage;
mod mapping;
mod orphans;
mod properties;
mod purge;
mod relayout;
mod restore;
mod rewrite;
mod row;
mod tree;
mod trial;
mod writers;

use std::collections::HashMap;

pub(crate) use catch_up::unwritten_values;
use draft::Draft;
use itertools::Itertools;
pub(crate) use properties::COLUMN_PREFIXES;
pub(crate) use purge::erasure;
pub(crate) use row::Consent;
use row::Row;

use crate::error::{Error, Result};
use crate::evolve::model::{
    Definition, ExpirySpec, Facts, Hazard, Name, Plan, PlannedStep, RewriteSpec, Status, Step, Target,
};

/// Steps with their verdicts, and the definition that they lead to if all can run.
#[derive(Clone, Debug)]
pub(crate) struct Planned {
    pub steps: Vec<PlannedStep>,
    pub after: Definition,
    /// What they do to data files. The verdicts hold once it has been tried, and `facts` has the trial.
    pub rewrite: Option<RewriteSpec>,
    /// The branches and tags that they drop.
    pub dropped_refs: Vec<String>,
    /// Their expiry. Its verdict holds once `facts` has the report.
    pub expiry: Option<ExpirySpec>,
}

/// Plans `steps` on a table. Whatever it needs to know and `facts` lacks is left open in `facts`, and
/// counts against the step; learn the answers and plan again.
pub(crate) fn plan(before: &Definition, steps: &[Step], consent: &Consent, facts: &Facts) -> Result<Planned> {
    finish(Draft::new(before, steps, facts, false)?, consent)
}

/// Plans a new table, given the steps that lead to it from the blank definition.
pub(crate) fn plan_creation(blank: &Definition, steps: &[Step], stated: &Target) -> Result<Planned> {
    let facts = Facts::of_empty_table();
    let Planned { steps, mut after, .. } = finish(Draft::new(blank, steps, &facts, true)?, &Consent::to_everything())?;
    let using = lineage::spend_on_creation(&mut after, &stated.using);
    let target = Target { location: stated.location.clone(), using, ..Target::from(&after) };
    let columns = after.schema.columns.iter().join(", ");
    let mut row =
        Row::new(Step::CreateTable(Box::new(target))).values(None, Some(columns)).undone_by([Step::DropTable]);
    if after.schema.columns.is_empty() {
        row.block("A table needs at least one column.");
    }
    for step in steps.into_iter().filter(|step| step.status == Status::Blocked) {
        row.block([step.name, step.note].into_iter().flatten().join(": "));
    }
    Ok(Planned {
        steps: vec![row.verdict(&Consent::to_everything())],
        after,
        rewrite: None,
        dropped_refs: vec![],
        expiry: None,
    })
}

/// Plans the drop of a table.
pub(crate) fn plan_removal(before: &Definition, consent: &Consent) -> PlannedStep {
    let mut row = Row::new(Step::DropTable).values(Some(before.schema.columns.iter().join(", ")), None);
    row.warn(Hazard::DropTable, "The table leaves the catalog; its data files stay.");
    row.flag(Hazard::Irreversible);
    row.verdict(consent)
}

/// Plans a table's new name.
pub(crate) fn plan_rename(from: Vec<Name>, to: Vec<Name>, obstacle: Option<String>, consent: &Consent) -> PlannedStep {
    let old = from.iter().join(".");
    let new = to.iter().join(".");
    let undo = Step::RenameTable { from: to.clone(), to: from.clone() };
    let mut row = Row::new(Step::RenameTable { from, to }).named(&old).undone_by([undo]);
    row.warn(Hazard::BreaksQueries, format!("Queries and writers must now say {new}."));
    if let Some(why) = obstacle {
        row.block(why);
    }
    row.values(Some(old), Some(new)).verdict(consent)
}

/// The definition after `steps`, legal or not, and the new ID of each field that they convert.
pub(crate) fn reshape(before: &Definition, steps: &[Step]) -> Result<(Definition, HashMap<i32, i32>)> {
    let facts = Facts::of_empty_table();
    let mut draft = Draft::new(before, steps, &facts, false)?;
    let successors = std::mem::take(&mut draft.successors);
    Ok((draft.into_parts()?.0, successors))
}

fn finish(mut draft: Draft, consent: &Consent) -> Result<Planned> {
    draft.adopt_stored_spec();
    draft.check_legality();
    draft.check_for_engines();
    draft.plan_restores();
    draft.note_consequences(consent);
    draft.update_name_mapping();
    let rewrite = draft.rewrite(consent);
    draft.note_trial();
    draft.note_writers();
    let expiry = draft.expiry()?;
    let dropped_refs = draft.dropped_refs().collect();
    draft.store_lineage();
    let before = draft.before;
    let dropped = draft.drops_by_field_id().into_keys().collect();
    let (mut after, rows) = draft.into_parts()?;
    after.note_drops(before, &dropped)?;
    Ok(Planned {
        steps: rows.into_iter().map(|row| row.verdict(consent)).collect(),
        after,
        rewrite,
        dropped_refs,
        expiry,
    })
}

impl Definition {
    /// The plan of `steps` for a table that has this definition and no data. Every hazard is allowed.
    pub fn plan(&self, steps: &[Step]) -> Result<Plan> {
        Ok(self.plan_without_data(steps)?.0)
    }

    /// The definition after `steps`, for a table without data. Fails if one of them is blocked.
    pub fn apply(&self, steps: &[Step]) -> Result<Self> {
        match self.plan_without_data(steps)? {
            (plan, after) if plan.can_run() => Ok(after.stored()),
            (plan, _) => Err(Error::Blocked(Box::new(plan))),
        }
    }

    fn plan_without_data(&self, steps: &[Step]) -> Result<(Plan, Self)> {
        let Planned { steps, after, .. } = plan(self, steps, &Consent::to_everything(), &Facts::of_empty_table())?;
        Ok((Plan::unnamed(steps), after))
    }
}
