//! One step, what planning found out about it, and the verdict.

use std::collections::HashMap;
use std::slice;

use itertools::Itertools;

use super::tree::Node;
use crate::evolve::model::{Allowance, Assignment, BoundUsing, Hazard, Path, PlannedStep, Status, Step};

pub(super) struct Row {
    pub planned: PlannedStep,
    /// The column that the step is about.
    pub node: Option<Node>,
    /// For a conversion, the field that `node` takes the place of.
    pub replaced: Option<Node>,
    /// Whether it drops a column whose name another takes, so that keeping it is no way out.
    pub is_displaced: bool,
    pub assignment: Option<Box<Assignment>>,
    /// For a restore, how rows that were written without the field get their values, link by link.
    pub way_back: Vec<BoundUsing>,
    /// The IDs of the fields that it erases.
    pub purged: Vec<i32>,
    /// The columns that it is about, if the step does not name them.
    pub columns: Vec<Path>,
    /// For a hazard that is known to concern some of those columns, the ones that each need consent.
    pub concerned: Vec<(Hazard, Path)>,
    /// For each hazard that has counted rows, how many of them need consent.
    counts: Vec<(Hazard, u64)>,
    /// Why the step cannot run.
    obstacles: Vec<String>,
    /// What it does if it runs.
    consequences: Vec<String>,
}

impl Row {
    pub fn new(step: Step) -> Self {
        let planned = PlannedStep {
            step,
            name: None,
            old_value: None,
            new_value: None,
            status: Status::Ok,
            note: None,
            field_id: None,
            hazards: vec![],
            undo: None,
            counted: vec![],
            row_values: vec![],
        };

        Self {
            planned,
            node: None,
            replaced: None,
            is_displaced: false,
            assignment: None,
            way_back: vec![],
            purged: vec![],
            columns: vec![],
            concerned: vec![],
            counts: vec![],
            obstacles: vec![],
            consequences: vec![],
        }
    }

    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.planned.name = Some(name.into());
        self
    }

    pub fn values(mut self, old: Option<String>, new: Option<String>) -> Self {
        self.planned.old_value = old;
        self.planned.new_value = new;
        self
    }

    pub fn undone_by(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.planned.undo = Some(steps.into_iter().collect());
        self
    }

    /// Whether the step gives a column its name.
    pub fn names_a_column(&self) -> bool {
        matches!(self.planned.step, Step::AddColumn { .. } | Step::RestoreColumn { .. } | Step::RenameColumn { .. })
    }

    /// The field that the step takes out of the schema.
    pub fn dropped(&self) -> Option<Node> {
        let is_drop = matches!(self.planned.step, Step::DeleteColumn(_) | Step::PurgeColumn { drop: true, .. });
        if is_drop { self.node } else { self.replaced }
    }

    /// Whether the step can run, and may rewrite data files.
    pub fn rewrites(&self) -> bool {
        let is_for_files =
            matches!(self.planned.step, Step::PurgeColumn { .. } | Step::CatchUp { .. } | Step::RewriteData { .. });
        !self.is_blocked() && (self.assignment.is_some() || !self.way_back.is_empty() || is_for_files)
    }

    pub fn is_allowed(&self, hazard: Hazard, consent: &Consent) -> bool {
        let rows = self.counts.iter().find(|(counted, _)| *counted == hazard).map(|(_, rows)| *rows);
        rows == Some(0) || self.limit(hazard, consent).is_some_and(|limit| rows.unwrap_or(u64::MAX) <= limit)
    }

    /// The most rows for which the step is allowed the hazard, if it is allowed at all.
    pub fn limit(&self, hazard: Hazard, consent: &Consent) -> Option<u64> {
        let of_each = self.concerned(hazard).map(|path| consent.limit(hazard, slice::from_ref(path)));
        of_each.min().unwrap_or_else(|| consent.limit(hazard, &self.paths()))
    }

    fn concerned(&self, hazard: Hazard) -> impl Iterator<Item = &Path> {
        self.concerned.iter().filter(move |(own, _)| *own == hazard).map(|(_, path)| path)
    }

    /// Flags a hazard that needs consent to so many rows. With none, it only informs.
    pub fn flag_rows(&mut self, hazard: Hazard, rows: u64) {
        self.flag(hazard);
        self.counts.push((hazard, rows));
    }

    /// Marks a part of the note as one that shows values of rows.
    pub fn row_values(&mut self, part: String) -> String {
        self.planned.row_values.extend(Some(part.clone()).filter(|part| !part.is_empty()));
        part
    }

    /// The entry of `ALLOW` for this step alone.
    fn allowance(&self, hazard: Hazard, max: Option<u64>) -> Allowance {
        let mut paths = self.concerned(hazard).cloned().collect_vec();
        if paths.is_empty() {
            paths.extend(self.paths().into_iter().take(1));
        }
        Allowance { hazard, paths, max }
    }

    pub fn lead_with(&mut self, consequence: impl Into<String>) {
        self.consequences.insert(0, consequence.into());
    }

    pub fn block(&mut self, why: impl Into<String>) {
        self.obstacles.push(why.into());
    }

    pub fn is_blocked(&self) -> bool {
        !self.obstacles.is_empty()
    }

    pub fn flag(&mut self, hazard: Hazard) {
        if !self.planned.hazards.contains(&hazard) {
            self.planned.hazards.push(hazard);
        }
    }

    pub fn remark(&mut self, consequence: impl Into<String>) {
        // Nearly every row has one, and a plan may have 100,000 rows.
        self.consequences.reserve_exact(1);
        self.consequences.push(consequence.into());
    }

    pub fn warn(&mut self, hazard: Hazard, consequence: impl Into<String>) {
        self.flag(hazard);
        self.remark(consequence);
    }

    /// The paths by which `ALLOW` can name the step; the first is the one to suggest.
    fn paths(&self) -> Vec<Path> {
        match &self.planned.step {
            Step::DeleteColumn(path)
            | Step::ChangeType { path, .. }
            | Step::RestoreColumn { path, .. }
            | Step::ConvertColumn { path, .. }
            | Step::FillColumn { path, .. }
            | Step::PurgeColumn { path, .. } => {
                vec![path.clone()]
            }
            Step::AddColumn { parent, column, .. } => vec![parent.child(&column.name)],
            Step::RenameColumn { path, to } => vec![path.parent().child(to.as_str()), path.clone()],
            _ => self.columns.clone(),
        }
    }

    pub fn verdict(mut self, consent: &Consent) -> PlannedStep {
        self.planned.hazards.sort();
        let hazards = self.planned.hazards.iter().copied();
        let lacking: Vec<_> =
            hazards.filter(|hazard| hazard.needs_allow() && !self.is_allowed(*hazard, consent)).collect();
        let mut entries = lacking.iter().map(|hazard| self.allowance(*hazard, None)).collect_vec();
        for (hazard, rows) in self.counts.clone().into_iter().filter(|(_, rows)| *rows > 0) {
            let max = self.limit(hazard, consent).filter(|limit| *limit < u64::MAX);
            self.planned.counted.push(self.allowance(hazard, max.or(Some(rows))));
            if let (Some(max), Some(entry)) = (max, entries.iter_mut().find(|entry| entry.hazard == hazard)) {
                self.remark(format!("That is more than the MAX {max} of {}.", hazard.name()));
                entry.max = Some(rows);
            }
        }
        let (status, sentences) = if self.is_blocked() {
            (Status::Blocked, self.obstacles)
        } else if lacking.is_empty() || self.planned.hazards.iter().any(|hazard| consent.denies(*hazard)) {
            (Status::Ok, self.consequences)
        } else {
            let entries = entries.iter().join(", ");
            let can_keep = consent.has_target && !self.is_displaced && lacking.contains(&Hazard::DropColumn);
            self.consequences
                .push(format!("Add ALLOW ({entries}){}.", if can_keep { ", or KEEP OTHER COLUMNS" } else { "" }));
            (Status::NeedsAllow, self.consequences)
        };
        let note = match sentences.len() {
            0 | 1 => sentences.into_iter().next(),
            _ => Some(sentences.iter().unique().join(" ")),
        };
        let mut planned = PlannedStep { status, note, ..self.planned };
        consent.block_denied(&mut planned);
        planned
    }
}

/// What a statement allows, and what its session denies.
pub(crate) struct Consent {
    /// The most rows that are allowed. An empty path stands for every column.
    entries: HashMap<(Hazard, Vec<String>), u64>,
    denied: Vec<Hazard>,
    /// Whether the steps were worked out from a target, so that `KEEP OTHER COLUMNS` would avoid a drop.
    pub has_target: bool,
    /// Whether the target's columns come from elsewhere, so that it has no place for `RENAMED FROM`.
    pub has_source: bool,
}

impl Consent {
    pub fn new(allow: &[Allowance], denied: Vec<Hazard>) -> Self {
        let entries = allow.iter().flat_map(|Allowance { hazard, paths, max }| {
            let paths = paths.iter().map(Path::folded).chain(paths.is_empty().then(Vec::new));
            paths.map(|path| ((*hazard, path), max.unwrap_or(u64::MAX)))
        });
        Self { entries: entries.into_grouping_map().max(), denied, has_target: false, has_source: false }
    }

    pub fn to_everything_but(denied: Vec<Hazard>) -> Self {
        Self::new(&Hazard::ALL.map(Allowance::everywhere), denied)
    }

    pub fn to_everything() -> Self {
        Self::to_everything_but(vec![])
    }

    pub fn denies(&self, hazard: Hazard) -> bool {
        self.denied.contains(&hazard)
    }

    /// Gives a step that has its verdict one more hazard, which needs no `ALLOW`.
    pub fn warn(&self, step: &mut PlannedStep, hazard: Hazard, consequence: &str) {
        step.hazards.push(hazard);
        step.hazards.sort();
        step.add_note(consequence);
        self.block_denied(step);
    }

    fn block_denied(&self, step: &mut PlannedStep) {
        let denied =
            step.hazards.iter().filter(|hazard| self.denies(**hazard)).map(|hazard| hazard.name()).join(" and ");
        if !denied.is_empty() {
            step.status = Status::Blocked;
            step.add_note(&format!("This run denies {denied}, whatever the statement allows."));
        }
    }

    /// An entry that names the column overrules one for every column.
    fn limit(&self, hazard: Hazard, paths: &[Path]) -> Option<u64> {
        let limit = |path| self.entries.get(&(hazard, path)).copied();
        paths.iter().map(Path::folded).filter_map(limit).max().or_else(|| limit(vec![]))
    }
}
