//! One table's part of the report.

use indexmap::IndexMap;
use itertools::Itertools;

use super::{NAME_LENGTH, count};
use crate::evolve::model::{Plan, PlannedStep, Status, Step, secret};
use crate::evolve::syntax::render;
use crate::workflow::changeset::text::{block, cell, code, prose};

/// The most characters for one table, so that a wide one cannot crowd out the others.
const SECTION_LENGTH: usize = 16_000;
const VALUE_LENGTH: usize = 200;
const NOTE_LENGTH: usize = 1_000;
const CREATE_LINES: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    CannotRun,
    /// The step has a hazard that takes an `ALLOW`.
    Consented,
    Hazard,
    Plain,
}

pub(super) struct Section<'a> {
    table: &'a str,
    pub rows: Vec<&'a PlannedStep>,
    pub severity: Severity,
}

impl Severity {
    fn of(row: &PlannedStep) -> Self {
        match &row.hazards[..] {
            _ if !row.can_run() => Self::CannotRun,
            [] => Self::Plain,
            hazards if hazards.iter().any(|hazard| hazard.needs_allow()) => Self::Consented,
            _ => Self::Hazard,
        }
    }

    fn sign(self) -> &'static str {
        match self {
            Self::CannotRun => "⛔ ",
            Self::Consented | Self::Hazard => "⚠️ ",
            Self::Plain => "",
        }
    }
}

impl<'a> Section<'a> {
    /// A section for each table that has a step, in the order of the run.
    pub fn of(plans: &'a [Plan]) -> Vec<Self> {
        let mut tables = IndexMap::<&str, Vec<_>>::new();
        for plan in plans.iter().filter(|plan| !plan.steps.is_empty()) {
            tables.entry(&plan.table).or_default().extend(&plan.steps);
        }
        let section = |(table, rows): (&'a str, Vec<&'a PlannedStep>)| Self {
            table,
            severity: rows.iter().map(|row| Severity::of(row)).min().unwrap_or(Severity::Plain),
            rows,
        };
        tables.into_iter().map(section).collect()
    }

    /// The table in one line of a list.
    pub fn line(&self) -> String {
        let hazards = self.rows.iter().flat_map(|row| &row.hazards).sorted().dedup();
        let hazards = hazards.map(|hazard| format!(", `{}`", hazard.name())).join("");
        format!(
            "- {}{}: {}{hazards}\n",
            self.severity.sign(),
            code(self.table, NAME_LENGTH),
            count(self.rows.len(), "step")
        )
    }

    pub fn whole(&self) -> String {
        let mut text = format!("\n### {}{}\n", self.severity.sign(), code(self.table, NAME_LENGTH));
        let mut rows = (1..).zip(self.rows.iter().copied()).collect_vec();
        let mut shown = 0;
        if let [(_, PlannedStep { step: Step::CreateTable(target), status: Status::Ok | Status::Applied, .. }), ..] =
            rows[..]
        {
            let mut shown = target.clone();
            shown.properties.iter_mut().for_each(|(key, value)| *value = secret::masked(key, value));
            let sql = render::statement(self.table, &[Step::CreateTable(shown)]);
            text += &format!("\n{}", block(&sql, CREATE_LINES, VALUE_LENGTH));
            rows.remove(0);
        }
        if !rows.is_empty() {
            text += "\n| step | op | name | change | note |\n|--:|---|---|---|---|\n";
        }
        rows.sort_by_key(|(_, row)| Severity::of(row));
        while shown < rows.len() && (shown == 0 || text.len() < SECTION_LENGTH) {
            let (number, row) = rows[shown];
            let name = row.name.as_deref().map(|name| code(name, NAME_LENGTH)).unwrap_or_default();
            let cells = [number.to_string(), row.step.op().replace('_', " "), name, change(row), note(row)];
            text += &format!("| {} |\n", cells.iter().map(|text| cell(text)).join(" | "));
            shown += 1;
        }
        if shown < rows.len() {
            text += &format!("\n*{} left out.*\n", count(rows.len() - shown, "more step"));
        }
        text
    }
}

fn change(row: &PlannedStep) -> String {
    let value = |value: &Option<String>| value.as_deref().map(|value| code(value, VALUE_LENGTH));
    let op = row.step.op();
    let values = match (value(&row.old_value), value(&row.new_value)) {
        // The old name stands beside it.
        (_, Some(new)) if op.starts_with("rename_") => format!("→ {new}"),
        (Some(old), Some(new)) => format!("{old} → {new}"),
        (Some(old), None) => format!("was {old}"),
        (None, new) => new.unwrap_or_default(),
    };
    match &row.step {
        Step::ConvertColumn { using, .. } => format!("{values}<br>using {}", code(&using.to_string(), NOTE_LENGTH)),
        Step::FillColumn { using, .. } => format!("using {}", code(&using.to_string(), NOTE_LENGTH)),
        _ => values,
    }
}

/// The verdict and the hazards, and under them the plan's own words.
fn note(row: &PlannedStep) -> String {
    let verdict = match row.status {
        Status::Blocked => Some("⛔ **Blocked**"),
        Status::NeedsAllow => Some("⛔ **Needs ALLOW**"),
        Status::Ok | Status::Applied => None,
    };
    let hazards = row.hazards.iter().map(|hazard| format!("**`{}`**", hazard.name()));
    let head = verdict.map(String::from).into_iter().chain(hazards).join(" ");
    let words = row.note.as_deref().map(|note| prose(&row.without_row_values(note), NOTE_LENGTH));
    (!head.is_empty()).then_some(head).into_iter().chain(words).join("<br>")
}
