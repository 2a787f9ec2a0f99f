//! A plan's rewrite of data files, and the result of its trial. The planner asks; the rewrite answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Column, Expression};

/// The place of a step in its plan.
pub(crate) type StepIndex = usize;

/// The part of a plan that rewrites data files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RewriteSpec {
    /// The assignments of earlier statements that some files still lack. Each reads the results of those before it.
    pub catch_ups: Vec<Assignment>,
    /// The statement's own assignments. They all read the row as it was.
    pub assignments: Vec<Assignment>,
    /// The fields that no file may keep.
    pub purged: BTreeMap<i32, StepIndex>,
    /// The steps that are allowed to turn a value into NULL.
    pub may_lose: BTreeSet<StepIndex>,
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
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Rows {
    All,
    WithoutValue,
    InFilesWithoutField,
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
    /// The numbers of snapshots and of tags that may still hold purged values.
    pub holders: (u64, u64),
}

/// The counts, and the first failure, of a rewrite of some files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RewriteStats {
    /// The counts of each step that rewrites any of the files.
    pub steps: BTreeMap<StepIndex, StepStats>,
    pub failure: Option<Failure>,
}

/// The counts of the files that one step rewrites.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StepStats {
    pub files: u64,
    pub rows: u64,
    pub bytes: u64,
    /// The rows that get a value.
    pub values: u64,
    /// The rows that had a value, and get none.
    pub lost: u64,
}

/// A row that a step cannot give a value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub step: Option<StepIndex>,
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
}

impl RewriteSpec {
    /// The catch-ups and the statement's own assignments, in the order in which they are made.
    pub fn all_assignments(&self) -> impl DoubleEndedIterator<Item = &Assignment> {
        self.catch_ups.iter().chain(&self.assignments)
    }

    /// Whether the plan cannot run, whatever the other files hold.
    pub fn blocks_commit(&self, stats: &RewriteStats) -> bool {
        let loses = |(step, stats): (&StepIndex, &StepStats)| stats.lost > 0 && !self.may_lose.contains(step);
        stats.failure.is_some() || stats.steps.iter().any(loses)
    }

    /// The assignments that a dry run carries on to its later statements, in place of the files that it does not write.
    pub fn for_dry_run(&self) -> Arc<[Assignment]> {
        let pretend = |done: &Assignment| Assignment {
            step: None,
            rows: if done.rows == Rows::All { Rows::InFilesWithoutField } else { done.rows },
            bound: done.bound.clone(),
        };
        self.all_assignments().map(pretend).collect()
    }
}

impl BoundUsing {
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
            own.lost += more.lost;
        }
        if self.failure.is_none() {
            self.failure = other.failure.clone();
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
