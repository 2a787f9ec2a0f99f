//! Adds the result of a trial to the steps of a plan.

use std::collections::HashSet;

use datafusion::common::human_readable_size;
use itertools::Itertools;

use super::draft::Draft;
use super::restore::has_way_back;
use super::row::Row;
use crate::evolve::model::{Cause, Count, Failure, Hazard, Step, StepStats, Tally, Trial};

impl Draft<'_> {
    /// Notes the trial's counts and failures, and takes out the steps that have no file to work on.
    pub(super) fn note_trial(&mut self) {
        let untried = Trial::default();
        let Trial { stats, .. } = self.facts.trial.as_ref().unwrap_or(&untried);
        self.name_concerned_columns(stats);
        let purged: HashSet<i32> = self.rows.iter().flat_map(|row| &row.purged).copied().collect();
        for (index, row) in self.rows.iter_mut().enumerate().filter(|(_, row)| row.rewrites()) {
            let failure = stats.failures.iter().find(|failure| failure.step.is_none_or(|step| step == index));
            match (failure, stats.steps.get(&index).map(Box::as_ref)) {
                (Some(failure), stats) => block(row, failure, stats.unwrap_or(&StepStats::default())),
                (None, Some(stats)) => {
                    count(row, stats);
                    warn_of_old_values(row, &purged);
                }
                (None, None) if self.facts.trial.is_some() && !stats.has_failed() && row.way_back.is_empty() => {
                    row.lead_with("No file is rewritten.")
                }
                (None, None) => {}
            }
            if let (Step::PurgeColumn { path, .. }, true) = (&row.planned.step, self.facts.trial.is_some()) {
                row.remark(format!("Older snapshots keep the values until EXPIRE SNAPSHOTS HOLDING COLUMN {path}."));
            }
        }
        let is_tried = self.facts.trial.is_some();
        // Another table may have files for it, so it belongs in a migration file.
        let changes_layout = self.rows.iter().any(|row| row.planned.step.changes_layout());
        let is_idle = |row: &Row| match &row.planned.step {
            _ if row.is_blocked() => false,
            Step::CatchUp { using } => using.is_empty() && row.planned.hazards.is_empty(),
            Step::RewriteData { .. } => row.planned.hazards.is_empty() && !changes_layout,
            Step::PurgeColumn { drop: false, .. } => {
                let follows_drop = self.rows.iter().any(|other| other.dropped().is_some());
                is_tried && !stats.has_failed() && !follows_drop && !row.planned.hazards.contains(&Hazard::RewritesData)
            }
            _ => false,
        };
        let mut idle = self.rows.iter().map(is_idle).collect::<Vec<_>>().into_iter();
        self.rows.retain(|_| idle.next() == Some(false));
    }
}

fn count(row: &mut Row, stats: &StepStats) {
    let work = format!("{} in {} ({})", number(stats.rows, "row"), number(stats.files, "file"), size(stats.bytes));
    let values = number(stats.values, "value");
    if stats.files > 0 {
        row.flag(Hazard::RewritesData);
        match &row.planned.step {
            Step::FillColumn { .. } => row.lead_with(format!("Gives {values}, and rewrites {work}.")),
            Step::CatchUp { .. } if stats.recovered > 0 => row.lead_with(format!(
                "Rewrites {work}. Recovers {} that another engine had written again without their values.",
                number(stats.recovered, "late row")
            )),
            Step::CatchUp { .. } => row.lead_with(format!("Rewrites {work} from writers that had an older schema.")),
            Step::RestoreColumn { .. } if let Some(last) = row.way_back.last().filter(|last| has_way_back(last)) => {
                row.remark(format!("Rewrites {work} written without it, with {}.", last.expression));
            }
            _ => row.lead_with(format!("Rewrites {work}.")),
        }
    }
    for (hazard, sentence) in outcomes(row, stats) {
        row.remark(sentence);
        hazard.into_iter().for_each(|hazard| row.flag_rows(hazard, stats.rows_to_allow(hazard)));
    }
    if stats.unplaced > 0 {
        let unplaced = Count::AtMost(stats.unplaced).of("late row");
        if stats.lost.rows == 0 {
            row.flag_rows(Hazard::LosesValues, stats.unplaced);
        }
        row.remark(format!(
            "Cannot give values to {unplaced}: their files have expired, or another engine changed them and no unchanged \
             key tells which row is which. If the table has an undeclared key, SET IDENTIFIER FIELDS (..) in this statement names it."
        ));
    }
}

/// What becomes of the values that are neither exact nor fail, each with its hazard.
fn outcomes(row: &mut Row, stats: &StepStats) -> Vec<(Option<Hazard>, String)> {
    let StepStats { lost, nulled, rounded, repeated, .. } = stats;
    let values = |tally: &Tally| number(tally.rows, "value");
    let loss = match &row.planned.step {
        Step::RestoreColumn { path, .. } => format!(
            "It would be NULL in {} whose old value no file has. \
             FILL COLUMN {path} USING .. in the same statement gives them values.",
            number(lost.rows, "row")
        ),
        _ => format!("Turns {} into NULL.", values(lost)),
    };
    let all = [
        (lost, Some(Hazard::LosesValues), loss),
        (nulled, None, format!("Gives NULL for {} that it cannot convert.", values(nulled))),
        (rounded, Some(Hazard::RoundsValues), format!("Rounds {}.", values(rounded))),
        (
            repeated,
            Some(Hazard::RepeatsKeys),
            format!("Gives {} a key that another has.", number(repeated.rows, "row")),
        ),
    ];
    let found = all.into_iter().filter(|(tally, ..)| tally.rows > 0);
    found.map(|(tally, hazard, sentence)| (hazard, sentence + &row.row_values(examples(&tally.examples)))).collect()
}

fn examples(inputs: &[String]) -> String {
    if inputs.is_empty() { String::new() } else { format!(" For example: {}.", inputs.iter().join("; ")) }
}

/// A conversion to the same type may be meant to hide the old values.
fn warn_of_old_values(row: &mut Row, purged: &HashSet<i32>) {
    let replaced = row.assignment.as_ref().and_then(|assignment| assignment.bound.replaces);
    if let Step::ConvertColumn { path, .. } = &row.planned.step
        && row.planned.old_value == row.planned.new_value
        && replaced.is_some_and(|id| !purged.contains(&id))
    {
        row.warn(Hazard::KeepsOldValues, format!("The old values stay in the files until PURGE COLUMN {path}."));
    }
}

fn block(row: &mut Row, Failure { inputs, cause, branch, .. }: &Failure, stats: &StepStats) {
    let place = if branch == "main" { String::new() } else { format!(" on the branch {branch}") };
    let subject = if inputs.is_empty() { place } else { format!(" for {inputs}{place}") };
    let why = match cause {
        Cause::Error(error) => {
            // An error of two sentences has its own fix.
            let has_fix = error.rsplit('\'').next().is_some_and(|end| end.contains(". "));
            let fix = if has_fix { "" } else { " Mend the row, or handle such values with CASE or TRY_CAST." };
            format!("The USING fails{}.{fix}", row.row_values(format!("{subject}: {error}")))
        }
        Cause::Refused(error) => error.clone(),
        Cause::Null(path) => {
            let subject = row.row_values(subject);
            format!(
                "The USING gives NULL{subject}, but {path} is NOT NULL. Mend the row, or give it a value with coalesce(..)."
            )
        }
    };
    row.block(why);
    if stats.failed.rows > 0 {
        let others = stats.failed.examples.iter().filter(|other| *other != inputs).cloned().collect_vec();
        let others = row.row_values(examples(&others));
        row.block(format!("It fails for {} in all.{others}", number(stats.failed.rows, "row")));
    }
    outcomes(row, stats).into_iter().for_each(|(_, sentence)| row.block(sentence));
    match &row.planned.step {
        Step::CatchUp { .. } => {
            row.block("CATCH UP USING (column = expression) replaces the expression that the table remembers.")
        }
        Step::RestoreColumn { path, .. } => {
            row.block(format!("FILL COLUMN {path} USING .. in the same statement takes the place of that expression."))
        }
        _ => {}
    }
}

pub(super) fn number(count: u64, noun: &str) -> String {
    Count::Exactly(count).of(noun)
}

pub(super) fn size(bytes: u64) -> String {
    if bytes < 2048 { number(bytes, "byte") } else { human_readable_size(bytes as usize) }
}
