//! Adds the result of a trial to the steps of a plan.

use datafusion::common::human_readable_size;

use super::draft::Draft;
use super::row::Row;
use crate::evolve::model::{Cause, Count, Failure, Hazard, Step, StepStats, Trial};

impl Draft<'_> {
    /// Notes the trial's counts and failure, and takes out a `catch_up` that has nothing to do.
    pub(super) fn note_trial(&mut self) {
        let untried = Trial::default();
        let Trial { stats, holders } = self.facts.trial.as_ref().unwrap_or(&untried);
        for (index, row) in self.rows.iter_mut().enumerate().filter(|(_, row)| row.rewrites()) {
            match (&stats.failure, stats.steps.get(&index)) {
                (Some(failure), _) if failure.step.is_none_or(|step| step == index) => block(row, failure),
                // The files after the one that failed were not counted.
                (Some(_), _) => {}
                (None, Some(stats)) => count(row, stats),
                (None, None) if self.facts.trial.is_some() => row.lead_with("No file is rewritten."),
                (None, None) => {}
            }
            if let (Step::PurgeColumn { .. }, (snapshots @ 1.., tags)) = (&row.planned.step, *holders) {
                let tags = if tags > 0 { format!(" and {}", number(tags, "tag")) } else { String::new() };
                let snapshots = number(snapshots, "older snapshot");
                row.remark(format!("{snapshots}{tags} may still hold the values: expiring them is the last step."));
            }
        }
        self.rows.retain(|row| match &row.planned.step {
            Step::CatchUp { using } => {
                !using.is_empty() || row.is_blocked() || row.planned.hazards.contains(&Hazard::RewritesData)
            }
            _ => true,
        });
    }
}

fn count(row: &mut Row, stats: &StepStats) {
    let rows = number(stats.rows, "row");
    let files = number(stats.files, "file");
    let work = format!("{rows} in {files} ({})", size(stats.bytes));
    row.flag(Hazard::RewritesData);
    row.lead_with(match row.planned.step {
        Step::FillColumn { .. } => format!("Gives {}, and rewrites {work}.", number(stats.values, "value")),
        Step::CatchUp { .. } => format!("Rewrites {work} from writers that had an older schema."),
        _ => format!("Rewrites {work}."),
    });
    if stats.lost > 0 {
        row.warn(Hazard::LosesValues, format!("Turns {} into NULL.", number(stats.lost, "value")));
    }
}

fn block(row: &mut Row, Failure { inputs, cause, branch, .. }: &Failure) {
    let place = if branch == "main" { String::new() } else { format!(" on the branch {branch}") };
    let subject = if inputs.is_empty() { place } else { format!(" for {inputs}{place}") };
    row.block(match cause {
        Cause::Error(error) => {
            format!("The USING fails{subject}: {error}. Mend the row, or handle such values with CASE or TRY_CAST.")
        }
        Cause::Null(path) => format!(
            "The USING gives NULL{subject}, but {path} is NOT NULL. Mend the row, or give it a value with coalesce(..)."
        ),
    });
    if let Step::CatchUp { .. } = row.planned.step {
        row.block("CATCH UP USING (column = expression) replaces the expression that the table remembers.");
    }
}

fn number(count: u64, noun: &str) -> String {
    Count::Exactly(count).of(noun)
}

fn size(bytes: u64) -> String {
    if bytes < 2048 { number(bytes, "byte") } else { human_readable_size(bytes as usize) }
}
