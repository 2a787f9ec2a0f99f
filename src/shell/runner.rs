//! Runs scripts, up to the first failure.

use std::collections::BTreeSet;
use std::time::Instant;

use super::interrupt::Interrupts;
use super::output::Output;
use super::progress::ProgressLine;
use super::script::{Part, PartKind, Script};
use super::{commands, stores};
use crate::workflow::changeset::Effect;
use crate::{Changeset, Error, OutcomeKind, Plan, Result, Session, Statement};

/// The deepest nesting of `\i`.
const MAX_INCLUDES: usize = 16;

pub(super) struct Shell {
    pub session: Session,
    pub output: Output,
    pub progress: ProgressLine,
    pub interrupts: Interrupts,
    dry_run: bool,
    /// The tables that have had a plan with steps.
    pub changed: BTreeSet<String>,
    /// The changes of the statements so far.
    pub run: Changeset,
    /// Whether a flag needs the statements' plans at the end. Those of a wide table take much memory.
    pub records: bool,
    depth: usize,
}

/// The reason why a script did not reach its end.
pub(super) enum Stop {
    Quit,
    Failed(String),
    Interrupted(String),
}

/// The fate of the rows of a statement without an error.
enum Rows {
    Printed,
    Cut,
}

impl Stop {
    pub fn interrupted() -> Self {
        Self::Interrupted("Interrupted.".into())
    }

    pub fn report(&self) {
        match self {
            Self::Quit => {}
            Self::Failed(message) => say!("Error: {message}"),
            Self::Interrupted(message) => say!("{message}"),
        }
    }

    fn at(self, script: &Script, line: u64) -> Self {
        match (self, &script.name) {
            (Self::Failed(message), Some(name)) => Self::Failed(format!("{name}:{line}: {message}")),
            (Self::Interrupted(message), Some(name)) => Self::Interrupted(format!("{name}:{line}: {message}")),
            (stop, _) => stop,
        }
    }

    /// The stop for an error in the statement at `line` of `part`.
    fn in_part(mut error: Error, script: &Script, part: &Part, line: u64) -> Self {
        let mut line = part.lines_before + line;
        if let Error::Syntax { line: in_part, .. } = &mut error {
            *in_part += part.lines_before;
            line = line.max(*in_part);
        }
        Self::from(error).at(script, line)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted => Self::Interrupted(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Shell {
    pub fn new(session: Session, output: Output, progress: ProgressLine, dry_run: bool) -> Self {
        Self {
            run: session.changeset(),
            records: false,
            session,
            output,
            progress,
            interrupts: Interrupts::listen(),
            dry_run,
            changed: BTreeSet::new(),
            depth: 0,
        }
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub fn note_changes(&mut self, plans: &[Plan]) {
        self.changed.extend(plans.iter().filter(|plan| !plan.steps.is_empty()).map(|plan| plan.table.clone()));
    }

    /// Reports a table that could not be read. The run will fail once it has seen the others.
    pub fn go_on_after(&mut self, failure: Stop) {
        failure.report();
        if let Stop::Failed(message) = failure {
            self.run.failures.push(message);
        }
    }

    pub async fn run(&mut self, scripts: &[Script]) -> Result<(), Stop> {
        let _busy = self.interrupts.busy();
        self.run_nested(scripts).await
    }

    /// Runs what a backslash command stands for.
    pub async fn include(&mut self, script: Script) -> Result<(), Stop> {
        if self.depth == MAX_INCLUDES {
            return Err(Stop::Failed(format!("\\i is nested over {MAX_INCLUDES} deep. Does a file include itself?")));
        }
        self.depth += 1;
        let result = Box::pin(self.run_nested(&[script])).await;
        self.depth -= 1;
        result
    }

    async fn run_nested(&mut self, scripts: &[Script]) -> Result<(), Stop> {
        let mut parts = Vec::new();
        for script in scripts {
            for part in &script.parts {
                let statements = if part.kind == PartKind::Sql { Statement::split(&part.text) } else { Ok(vec![]) };
                let statements = statements.map_err(|error| Stop::in_part(error, script, part, 1))?;
                for statement in statements.iter().filter(|_| script.is_in_schema_folder) {
                    statement.refuse_view().map_err(|error| Stop::in_part(error, script, part, statement.line()))?;
                }
                parts.push((script, part, statements));
            }
        }
        if self.dry_run {
            let all: Vec<Statement> = parts.iter().flat_map(|(_, _, statements)| statements).cloned().collect();
            self.interrupts.cut_short(self.session.prefetch(&all)).await;
        }
        for (script, part, statements) in parts {
            if part.kind == PartKind::Command {
                commands::execute(self, &part.text).await.map_err(|stop| stop.at(script, part.lines_before + 1))?;
            }
            for statement in statements {
                let line = part.lines_before + statement.line();
                if self.interrupts.was_pressed() {
                    return Err(Stop::Interrupted("Interrupted. Later statements did not run.".into()).at(script, line));
                }
                match self.execute(&statement).await {
                    Ok(Rows::Cut) => return Err(Stop::interrupted().at(script, line)),
                    Ok(Rows::Printed) => {}
                    Err(error) => {
                        let table =
                            if self.dry_run { self.session.unreadable_table(&statement, &error).await } else { None };
                        self.run.note_refusal(&error);
                        let stop = Stop::in_part(error, script, part, statement.line());
                        // One table that is out of reach must not hide the drift of the others.
                        let Some(table) = table else { return Err(stop) };
                        self.run.effects.push(Effect::Stated(table));
                        self.go_on_after(stop);
                    }
                }
            }
        }
        Ok(())
    }

    async fn execute(&mut self, statement: &Statement) -> Result<Rows> {
        let started = Instant::now();
        let progress = self.progress.start();
        let registered = self.interrupts.cut_short(stores::register_for(&self.session, statement));
        if registered.await.transpose()?.is_none() {
            return Ok(Rows::Cut);
        }
        let outcome = self.session.execute_until(statement, self.interrupts.pressed()).await?;
        drop(progress);

        for notice in &outcome.notices {
            say!("{notice}");
        }
        self.note_changes(&outcome.plans);
        self.changed.extend(outcome.effects.iter().filter_map(|effect| match effect {
            Effect::Drop { plan, .. } => Some(plan.table.clone()),
            _ => None,
        }));
        if self.records {
            self.run.record(&outcome);
        }
        let count = if !outcome.plans.is_empty() {
            // It may be committed, so it is shown even after Ctrl-C.
            self.output.print_plans(&outcome.plans, outcome.frame, self.dry_run).await?
        } else if outcome.kind != OutcomeKind::Query {
            self.output.print_query(outcome.frame, statement.text()).await?
        } else {
            match self.interrupts.cut_short(self.output.print_query(outcome.frame, statement.text())).await {
                Some(count) => count?,
                None => return Ok(Rows::Cut),
            }
        };
        if !(self.dry_run && count.is_empty()) {
            self.output.print_footer(count, started);
        }
        Ok(Rows::Printed)
    }
}
