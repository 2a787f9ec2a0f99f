//! Adds the result of a trial to the steps of a plan.

use datafusion::common::human_readable_size;

use super::draft::Draft;
use super::restore::has_way_back;
use super::row::Row;
use crate::evolve::model::{Cause, Count, Failure, Hazard, Step, StepStats, Trial};

impl Draft<'_> {
    /// Notes the trial's counts and failure, and takes out the steps that have no file to work on.
    pub(super) fn note_trial(&mut self) {
        let untried = Trial::default();
        let Trial { stats, .. } = self.facts.trial.as_ref().unwrap_or(&untried);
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
                is_tried
                    && stats.failure.is_none()
                    && !follows_drop
                    && !row.planned.hazards.contains(&Hazard::RewritesData)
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
            "Cannot give values to {unplaced}: their files have expired, or another engine changed them and no unchanged \
             key tells which row is which. If the table has an undeclared key, SET IDENTIFIER FIELDS (..) in this statement names it."
        ));
    }
}

fn block(row: &mut Row, Failure { inputs, cause, branch, .. }: &Failure) {
    let place = if branch == "main" { String::new() } else { format!(" on the branch {branch}") };
    let subject = if inputs.is_empty() { place } else { format!(" for {inputs}{place}") };
    row.block(match cause {
        // An error of two sentences has its own fix.
        Cause::Error(error) if error.rsplit('\'').next().is_some_and(|end| end.contains(". ")) => {
            format!("The USING fails{subject}: {error}.")
        }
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

pub(super) fn number(count: u64, noun: &str) -> String {
    Count::Exactly(count).of(noun)
}

pub(super) fn size(bytes: u64) -> String {
    if bytes < 2048 { number(bytes, "byte") } else { human_readable_size(bytes as usize) }
}
