//! Adds the result of a trial to the steps of a plan.

use datafusion::common::human_readable_size;

use super::draft::Draft;
use super::restore::has_way_back;
use super::row::Row;
use crate::evolve::model::{Cause, Count, Failure, Hazard, Step, StepStats, Trial};

impl Draft<'_> {
    /// Notes the trial's counts and failure, and takes out a `catch_up` that has nothing to do.
    pub(super) fn note_trial(&mut self) {
        let untried = Trial::default();
        let Trial { stats, holders, .. } = self.facts.trial.as_ref().unwrap_or(&untried);
        for (index, row) in self.rows.iter_mut().enumerate().filter(|(_, row)| row.rewrites()) {
            match (&stats.failure, stats.steps.get(&index)) {
                (Some(failure), _) if failure.step.is_none_or(|step| step == index) => block(row, failure),
                // The files after the one that failed were not counted.
                (Some(_), _) => {}
                (None, Some(stats)) => count(row, stats),
                (None, None) if self.facts.trial.is_some() && row.way_back.is_empty() => {
                    row.lead_with("No file is rewritten.")
                }
                (None, None) => {}
            }
            if let (Step::PurgeColumn { .. }, (snapshots @ 1.., tags)) = (&row.planned.step, *holders) {
                let tags = if tags > 0 { format!(" and {}", number(tags, "tag")) } else { String::new() };
                let snapshots = number(snapshots, "older snapshot");
                row.remark(format!("{snapshots}{tags} may still hold the values: expiring them is the last step."));
            }
        }
        self.rows.retain(|row| match &row.planned.step {
            Step::CatchUp { using } => !using.is_empty() || row.is_blocked() || !row.planned.hazards.is_empty(),
            _ => true,
        });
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
    match (&row.planned.step, stats.lost) {
        (_, 0) => {}
        (Step::RestoreColumn { path, .. }, lost) => {
            let lost = number(lost, "row");
            let fix = format!("FILL COLUMN {path} USING .. in the same statement gives them values");
            row.warn(Hazard::LosesValues, format!("It would be NULL in {lost} written since the conversion. {fix}."));
        }
        (_, lost) => row.warn(Hazard::LosesValues, format!("Turns {} into NULL.", number(lost, "value"))),
    }
    if stats.unplaced > 0 {
        let unplaced = Count::AtMost(stats.unplaced).of("late row");
        row.warn(Hazard::LosesValues, format!(
            "Cannot give values to {unplaced}: their files have expired, or another engine changed them and no key tells \
             which row is which. If the table has a key, SET IDENTIFIER FIELDS (..) in this statement names it."
        ));
    }
}

fn block(row: &mut Row, Failure { inputs, cause, branch, .. }: &Failure) {
    let place = if branch == "main" { String::new() } else { format!(" on the branch {branch}") };
    let subject = if inputs.is_empty() { place } else { format!(" for {inputs}{place}") };
    row.block(match cause {
        Cause::Error(error) => {
            format!("The USING fails{subject}: {error}. Mend the row, or handle such values with CASE or TRY_CAST.")
        }
        Cause::Refused(error) => error.clone(),
        Cause::Null(path) => format!(
            "The USING gives NULL{subject}, but {path} is NOT NULL. Mend the row, or give it a value with coalesce(..)."
        ),
    });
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

fn number(count: u64, noun: &str) -> String {
    Count::Exactly(count).of(noun)
}

fn size(bytes: u64) -> String {
    if bytes < 2048 { number(bytes, "byte") } else { human_readable_size(bytes as usize) }
}
