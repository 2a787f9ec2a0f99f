//! A plan's rewrite of data files, and the result of its trial. The planner asks; the rewrite answers.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::{Column, Expression, Hazard, Lineage, Name, Path, Schema, Type};

/// The place of a step in its plan.
pub(crate) type StepIndex = usize;

/// The part of a plan that rewrites data files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RewriteSpec {
    /// The table's lineage, and after it the plan's restores.
    pub lineage: Lineage,
    /// The place of the first of those restores among its records.
    pub first_own_record: usize,
    /// What some files are owed by the lineage. Each reads what those before it gave.
    pub catch_ups: Vec<Assignment>,
    /// The step that catches up. `None` if an earlier statement of a dry run has.
    pub catch_up_step: Option<StepIndex>,
    /// The statement's own assignments. They all read the row as it was.
    pub assignments: Vec<Assignment>,
    /// The expressions that are stored for later, and only have to be valid now.
    pub checks: Vec<BoundUsing>,
    /// The fields that no file may keep.
    pub purged: BTreeMap<i32, StepIndex>,
    /// The most rows that each step is allowed in any of its columns, for each of [`Hazard::COUNTING`].
    pub limits: BTreeMap<StepIndex, [u64; 3]>,
    pub relayout: Option<Relayout>,
}

/// A plan's `REWRITE DATA`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Relayout {
    pub step: StepIndex,
    /// Only the client picks files, so an executor is not sent it.
    #[serde(skip)]
    pub filter: Option<Expression>,
    /// Whether it acts only if files of an older partitioning remain.
    pub is_conditional: bool,
}

/// One field, and the `USING` that gives it values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Assignment {
    /// The step that asks for it. `None` for that of an earlier statement of a dry run, which is no reason to rewrite a
    /// file.
    pub step: Option<StepIndex>,
    pub rows: Rows,
    pub bound: BoundUsing,
}

/// The rows that an assignment is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Rows {
    All,
    WithoutValue,
    /// Those without a value that have one in any of these fields: sources that a late writer has added again.
    WithoutValueBeside(Vec<i32>),
    /// All rows of the files that are late for the lineage's record at this place.
    Late(usize),
}

/// A `USING`, bound to field IDs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BoundUsing {
    /// The field, as it was when it got its values.
    pub field: Column,
    #[serde(rename = "using", with = "sql")]
    pub expression: Expression,
    /// The top-level columns that the expression may read, as they were.
    pub reads: Vec<Column>,
    /// The field that a conversion took the place of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<i32>,
}

/// The result of running a rewrite's `USING`s over the table's files.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trial {
    pub stats: RewriteStats,
    /// Whether rows move out of an older partitioning.
    pub leaves_a_spec: bool,
    /// The time up to which expired snapshots hide what became of late rows, if they do.
    pub hidden_until_ms: Option<i64>,
}

/// The most values of one kind that a note shows.
pub(crate) const MOST_EXAMPLES: usize = 3;

/// The counts, and the failures, of a rewrite of some files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RewriteStats {
    /// The counts of each step that rewrites any of the files. Boxed, or the map of each file would take room for eleven.
    pub steps: BTreeMap<StepIndex, Box<StepStats>>,
    /// The first of each step.
    pub failures: Vec<Failure>,
}

/// The counts of the files that one step rewrites.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StepStats {
    pub files: u64,
    pub rows: u64,
    pub bytes: u64,
    /// The rows that get a value.
    pub values: u64,
    /// The rows that had a value in a field that goes, and get none.
    pub lost: Tally,
    /// The fields that lack those values.
    pub losing_fields: BTreeSet<i32>,
    /// The other rows whose value, or a part of it, becomes NULL.
    pub nulled: Tally,
    pub rounded: Tally,
    /// The fields that get rounded values from one that is converted or dropped.
    pub rounding_fields: BTreeSet<i32>,
    pub failed: Tally,
    /// The rows whose key becomes the same as another row's.
    pub repeated: Tally,
    /// Of the rows that get a value, those that another engine had written again without it.
    pub recovered: u64,
    /// The late values that cannot be given to their rows.
    pub unplaced: u64,
}

/// A number of rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub rows: u64,
    /// The inputs of the first few that differ, as in `qty = 'abc'`.
    pub examples: Vec<String>,
}

/// A row that a step cannot give a value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub step: Option<StepIndex>,
    pub field_id: i32,
    /// The row's inputs, as in `qty = 'abc'`. Empty if the expression has none.
    pub inputs: String,
    pub cause: Cause,
    pub branch: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Cause {
    /// The expression or the cast failed with this error.
    Error(String),
    /// The field at this path is `NOT NULL`, and got a null.
    Null(String),
    /// The expression was stored by an earlier release, and is refused with this error.
    Refused(String),
}

impl RewriteSpec {
    /// The catch-ups and the statement's own assignments, in the order in which they are made.
    pub fn all_assignments(&self) -> impl DoubleEndedIterator<Item = &Assignment> {
        self.catch_ups.iter().chain(&self.assignments)
    }

    /// Whether the plan cannot run, whatever the other files hold.
    pub fn blocks_commit(&self, stats: &RewriteStats) -> bool {
        let exceeds = |step: &StepIndex, stats: &StepStats| {
            let limits = self.limits.get(step).copied().unwrap_or_default();
            Hazard::COUNTING.into_iter().zip(limits).any(|(hazard, limit)| stats.rows_to_allow(hazard) > limit)
        };
        stats.has_failed() || stats.steps.iter().any(|(step, stats)| exceeds(step, stats))
    }
}

impl BoundUsing {
    /// The field that it gives, if it does nothing to it but trim and cast.
    pub fn cast_source(&self) -> Option<i32> {
        let reads = Schema { columns: self.reads.clone(), identifier_ids: vec![] };
        Some(reads.find(&Path(self.expression.only_casts()?))?.id)
    }

    /// Whether it does nothing but trim and cast the field that it replaces.
    pub fn is_mere_cast(&self) -> bool {
        self.replaces.is_some() && self.cast_source() == self.replaces
    }

    /// For such a cast, its field and then those below it, each with the field that it takes its values from.
    pub fn cast_pairs(&self) -> Vec<(&Column, &Column)> {
        let source = self.cast_source().and_then(|id| self.reads.iter().flat_map(Column::walk).find(|it| it.id == id));
        let mut pairs = Vec::from_iter(source.map(|source| (&self.field, source)));
        let mut next = 0;
        while let Some(&(new, old)) = pairs.get(next) {
            next += 1;
            let children = new.ty.children().iter().filter(|_| old.ty.nests_like(&new.ty));
            let source = |child: &Column| Name::any_case(&child.name).pick(old.ty.children(), |it| &it.name);
            pairs.extend(children.filter_map(|child| Some((child, source(child)?))));
        }
        pairs
    }

    /// Makes a mere cast read no field that its own lacks, which it would refuse. Those stay hidden with their struct.
    pub fn leave_out_spare_fields(&mut self) {
        fn keep(fields: &mut [Column], used: &HashSet<i32>) {
            for field in fields {
                if let Type::Struct(children) = &mut field.ty
                    && used.contains(&field.id)
                    && children.iter().any(|child| used.contains(&child.id))
                {
                    children.retain(|child| used.contains(&child.id));
                }
                keep(field.ty.children_mut(), used);
            }
        }
        let used = self.cast_pairs().iter().map(|(_, source)| source.id).collect();
        keep(&mut self.reads, &used);
    }

    /// The columns and fields that the expression names, with all below them.
    pub fn fields_read(&self) -> impl Iterator<Item = &Column> {
        let deepest = |names: Vec<Name>| {
            let mut fields = &self.reads[..];
            let descend = |name: &Name| name.pick(fields, |it| &it.name).inspect(|field| fields = field.ty.children());
            names.iter().map_while(descend).last()
        };
        self.expression.paths().into_iter().filter_map(deepest).flat_map(Column::walk)
    }

    /// The IDs of the fields that must have their values first.
    pub fn inputs(&self) -> impl Iterator<Item = i32> {
        self.reads.iter().flat_map(Column::walk).map(|field| field.id).chain(self.replaces)
    }
}

impl RewriteStats {
    pub fn add(&mut self, other: &Self) {
        for (step, more) in &other.steps {
            let own = self.steps.entry(*step).or_default();
            own.files += more.files;
            own.rows += more.rows;
            own.bytes += more.bytes;
            own.values += more.values;
            own.lost.add(&more.lost);
            own.losing_fields.extend(&more.losing_fields);
            own.nulled.add(&more.nulled);
            own.rounded.add(&more.rounded);
            own.rounding_fields.extend(&more.rounding_fields);
            own.failed.add(&more.failed);
            own.repeated.add(&more.repeated);
            own.recovered += more.recovered;
            own.unplaced += more.unplaced;
        }
        other.failures.iter().for_each(|failure| self.fail(failure.clone()));
    }

    pub fn fail(&mut self, failure: Failure) {
        if self.failures.iter().all(|known| known.step != failure.step) {
            self.failures.push(failure);
        }
    }

    pub fn has_failed(&self) -> bool {
        !self.failures.is_empty()
    }

    /// Leaves just the counts, which may be stored.
    pub fn forget_examples(&mut self) {
        for StepStats { lost, nulled, rounded, failed, repeated, .. } in self.steps.values_mut().map(Box::as_mut) {
            [lost, nulled, rounded, failed, repeated].into_iter().for_each(|tally| tally.examples.clear());
        }
    }
}

impl From<Failure> for RewriteStats {
    fn from(failure: Failure) -> Self {
        Self { failures: vec![failure], ..Self::default() }
    }
}

impl StepStats {
    /// The rows for which the step needs consent to this hazard.
    pub fn rows_to_allow(&self, hazard: Hazard) -> u64 {
        match hazard {
            Hazard::LosesValues => self.lost.rows + self.unplaced,
            Hazard::RoundsValues if !self.rounding_fields.is_empty() => self.rounded.rows,
            Hazard::RepeatsKeys => self.repeated.rows,
            _ => 0,
        }
    }
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.rows += other.rows;
        other.examples.iter().for_each(|example| self.show(example.clone()));
    }

    pub fn show(&mut self, example: String) {
        if self.examples.len() < MOST_EXAMPLES && !example.is_empty() && !self.examples.contains(&example) {
            self.examples.push(example);
        }
    }
}

mod sql {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Expression;

    pub fn serialize<S: Serializer>(using: &Expression, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(using)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Expression, D::Error> {
        String::deserialize(deserializer).map(Expression)
    }
}
