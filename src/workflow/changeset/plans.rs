//! The plans of a whole run.

use std::io::Write;
use std::path::Path;

use itertools::Itertools;

use super::effect::{Effect, Spelling};
use super::net::NetChange;
use super::{markdown, saved, undo};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Plan, PlannedStep};

/// What a run of statements does, or would do, to all its tables.
///
/// [`Session::plan`](crate::Session::plan) makes one and [`Session::apply`](crate::Session::apply) commits it.
#[derive(Clone, Debug)]
pub struct Changeset {
    pub(crate) plans: Vec<Plan>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) names: Spelling,
    pub(crate) notices: Vec<String>,
    /// The errors of statements that have no plan for that reason.
    pub(crate) failures: Vec<String>,
    /// The steps whose notes those errors quote.
    pub(super) refused: Vec<PlannedStep>,
    pub(crate) unmanaged: Vec<String>,
    /// Whether its statements were committed, and not just planned.
    pub(crate) is_applied: bool,
}

impl Changeset {
    pub(crate) fn new(names: Spelling, is_applied: bool) -> Self {
        Self {
            plans: vec![],
            effects: vec![],
            names,
            notices: vec![],
            failures: vec![],
            refused: vec![],
            unmanaged: vec![],
            is_applied,
        }
    }

    /// Keeps the steps of a refusal, so that the report can leave their rows' values out of its text.
    #[cfg(feature = "cli")]
    pub(crate) fn note_refusal(&mut self, error: &Error) {
        if let Error::Blocked(plan) = error {
            self.refused.extend(plan.steps.iter().cloned());
        }
    }

    /// A plan for each statement on a table, in order. One without steps found no difference.
    pub fn plans(&self) -> &[Plan] {
        &self.plans
    }

    /// What its user should be told besides, such as that the tables were committed one by one.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Whether every step of every plan can run.
    pub fn can_run(&self) -> bool {
        self.plans.iter().all(Plan::can_run)
    }

    /// The saved plan: SQL with typed steps, resolved names and each table's version.
    ///
    /// Fails with [`Error::Blocked`] if a step cannot run.
    pub fn to_sql(&self) -> Result<String> {
        let statements = saved::statements(&self.net()?, &self.names);
        let remark = if statements.is_empty() {
            "No changes.".into()
        } else {
            format!("For the catalog {}. Run it with --apply.", self.names.own_catalog)
        };
        Ok(saved::file(&[remark], &statements))
    }

    /// A saved plan that takes every table back, once this is applied. Comments name what it cannot undo.
    pub fn undo_sql(&self) -> Result<String> {
        let (statements, lasting) = self.undo()?;
        let remark = format!("{} for the catalog {}. Run it with --apply.", saved::UNDO, self.names.own_catalog);
        Ok(saved::file(&[vec![remark], lasting].concat(), &statements))
    }

    /// One report in GitHub's Markdown, short enough for a comment on a pull request.
    pub fn to_markdown(&self) -> String {
        markdown::report(self)
    }

    /// Writes [`Changeset::to_sql`] to a file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), &self.to_sql()?)
    }

    /// Writes [`Changeset::undo_sql`] to a file, and returns a sentence on each thing that it cannot undo.
    ///
    /// A file that undoes all of this already is kept, so a rerun that finishes a failed apply keeps the whole undo.
    pub fn save_undo(&self, path: impl AsRef<Path>) -> Result<Vec<String>> {
        let (statements, lasting) = self.undo()?;
        let earlier = std::fs::read_to_string(&path).unwrap_or_default();
        let is_covered =
            saved::is_undo(&earlier) && statements.iter().chain(&lasting).all(|part| earlier.contains(part));
        if !is_covered {
            write(path.as_ref(), &self.undo_sql()?)?;
        }
        Ok(lasting)
    }

    fn undo(&self) -> Result<(Vec<String>, Vec<String>)> {
        let (net, lasting) = undo::invert(&self.net()?, &self.names)?;
        Ok((saved::statements(&net, &self.names), lasting))
    }

    /// Fails unless all of it can run.
    pub(crate) fn net(&self) -> Result<NetChange> {
        if let Some(failure) = self.failures.first() {
            invalid!("A statement failed, so the plan is not whole: {failure}");
        }
        if let Some(first) = self.plans.iter().find(|plan| !plan.can_run()) {
            let all = self.plans.iter().filter(|plan| !plan.can_run()).map(|plan| plan.obstacles("")).join("\n");
            let refusal = Some(format!("{all}\nNothing was changed."));
            return Err(Error::Blocked(Box::new(Plan { refusal, ..first.clone() })));
        }
        NetChange::of(&self.effects)
    }

    pub(crate) fn applied(self) -> Self {
        let mut applied = Self { is_applied: true, ..self };
        applied.plans.iter_mut().for_each(Plan::mark_applied);
        applied
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    let failed = |error: std::io::Error| Error::Storage {
        location: path.display().to_string(),
        message: error.kind().to_string(),
    };
    // A link, a pipe or a device such as /dev/stdout is written to, and not replaced.
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return std::fs::write(path, text).map_err(failed);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Not a plain temporary file, which only its owner could read.
    let create = |draft: &Path| std::fs::File::create_new(draft);
    let written = tempfile::Builder::new().make_in(folder, create).and_then(|mut draft| {
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(path).map(drop).map_err(|refused| refused.error)
    });
    written.map_err(failed)
}
