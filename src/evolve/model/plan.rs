//! Steps with the verdict on each.

use std::cmp::Reverse;
use std::fmt::Write;

use itertools::Itertools;

use super::{Allowance, Hazard, Step};

/// What one statement does, or would do, to one table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The table, as `namespace.table`.
    pub table: String,
    /// The table's version before the steps; `None` if it did not exist.
    pub base_version: Option<String>,
    /// The steps, in the order they run. None means no difference.
    pub steps: Vec<PlannedStep>,
    /// The error text, if the plan is one part of a statement that cannot run.
    pub(crate) refusal: Option<String>,
}

/// One row of a plan.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PlannedStep {
    /// The step, with every name in its stored spelling.
    pub step: Step,
    /// The column's path when the step runs, the partition field's name, or the property key.
    pub name: Option<String>,
    /// What the step replaces.
    pub old_value: Option<String>,
    /// What it puts there.
    pub new_value: Option<String>,
    /// Whether it can run.
    pub status: Status,
    /// The consequence and the fix.
    pub note: Option<String>,
    /// The ID of the column or partition field.
    pub field_id: Option<i32>,
    /// What the step's author should know of.
    pub hazards: Vec<Hazard>,
    /// The steps that undo it; `None` if none can.
    pub undo: Option<Vec<Step>>,
    /// For each hazard that has counted rows, the consent to no more than those, or than the statement's own `MAX`.
    pub(crate) counted: Vec<Allowance>,
    /// The parts of the note that show values of rows.
    pub(crate) row_values: Vec<String>,
}

/// Whether a step can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Status {
    /// It has been committed.
    Applied,
    /// It can run.
    Ok,
    /// It runs only with an `ALLOW` that the statement lacks.
    NeedsAllow,
    /// It cannot run, whatever is allowed.
    Blocked,
}

impl Status {
    /// The text in a plan's `status` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Ok => "ok",
            Self::NeedsAllow => "needs_allow",
            Self::Blocked => "blocked",
        }
    }
}

impl PlannedStep {
    /// Whether the step is neither blocked nor short of an `ALLOW`.
    pub fn can_run(&self) -> bool {
        self.status <= Status::Ok
    }

    /// Text that quotes the note, without any value of a row, for those who may not read the table.
    pub(crate) fn without_row_values(&self, text: &str) -> String {
        // One part may be the start of another.
        let parts = self.row_values.iter().sorted_by_key(|part| Reverse(part.len()));
        parts.fold(text.to_owned(), |text, part| text.replace(part, ""))
    }

    pub(crate) fn add_note(&mut self, sentence: &str) {
        self.note = Some(self.note.take().map_or_else(|| sentence.into(), |note| format!("{note} {sentence}")));
    }
}

impl Plan {
    /// The plan for a definition that is no catalog's table.
    pub(crate) fn unnamed(steps: Vec<PlannedStep>) -> Self {
        Self { table: "the definition".into(), base_version: None, steps, refusal: None }
    }

    pub(crate) fn mark_applied(&mut self) {
        for step in self.steps.iter_mut() {
            step.status = Status::Applied;
        }
    }

    /// Whether every step can run.
    pub fn can_run(&self) -> bool {
        self.steps.iter().all(PlannedStep::can_run)
    }

    /// The error text for a plan that cannot run: each step in the way, with its fix.
    pub(crate) fn refusal(&self) -> String {
        self.refusal.clone().unwrap_or_else(|| self.obstacles(" Nothing was changed."))
    }

    /// `outcome` is a sentence on what became of the table.
    pub(crate) fn obstacles(&self, outcome: &str) -> String {
        if let [PlannedStep { step: Step::CreateTable(_), note: Some(why), .. }] = &self.steps[..] {
            return format!("Cannot create {}. {why}", self.table);
        }
        let refused: Vec<_> = (1..).zip(&self.steps).filter(|(_, step)| !step.can_run()).collect();
        let mut text = format!(
            "Cannot evolve {}: {} of {} step{} cannot run.{outcome}",
            self.table,
            refused.len(),
            self.steps.len(),
            if self.steps.len() == 1 { "" } else { "s" },
        );
        for (number, step) in refused {
            let name = step.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            let note = step.note.as_deref().unwrap_or_default();
            let _ = write!(text, "\n  {number}. {}{name}: {note}", step.step.op());
        }
        text
    }
}
