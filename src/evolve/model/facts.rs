//! The facts about a table's data that a plan needs. The planner asks; the scan answers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::{ExpiryReport, RefKind, Strays, Trial};

/// Something to count in the table's live files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Question {
    /// Data files.
    DataFiles,
    /// Data files written under the partition spec with this ID.
    FilesInSpec(i32),
    /// Data files whose columns have no field IDs, and so are read through the name mapping.
    FilesWithoutIds,
    /// Non-null values of this field, or of any field below it, in the schema before the plan.
    Values(i32),
    /// Equality delete files whose key holds this field or one below it, in the schema before the plan.
    EqualityDeletes(i32),
    /// Nulls of this field where its parent is not null, in the schema after the plan, with deletes
    /// applied, on every branch. Exact whenever the files can be read.
    Nulls(i32),
    /// Data files from which no value of this field can be had: neither a column, by ID or name mapping,
    /// nor an identity partition value. A file that lacks the field's parent too does not count.
    FilesLacking(i32),
    /// The rows of the files that [`Question::FilesLacking`] counts.
    RowsLacking(i32),
    /// Data files with a date in this field that the timestamp type it has after the plan cannot hold.
    FilesOutOfRange(i32),
}

/// An answer, as exact as the statistics allow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Count {
    Exactly(u64),
    AtMost(u64),
    Unknown,
}

impl Count {
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Exactly(0) | Self::AtMost(0))
    }

    /// The count with its noun: `1 file`, `at most 3 files`, `an unknown number of files`.
    pub fn of(self, noun: &str) -> String {
        let counted = |count| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        match self {
            Self::Exactly(count) => counted(count),
            Self::AtMost(count) => format!("at most {}", counted(count)),
            Self::Unknown => format!("an unknown number of {noun}s"),
        }
    }
}

/// A count for the whole table, and for each branch on which it is not zero.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub count: Count,
    pub branches: BTreeMap<String, Count>,
}

/// The answers so far, and the questions that planning has asked and that are still open.
#[derive(Debug, Default)]
pub(crate) struct Facts {
    /// The result of running the plan's `USING`s over the data.
    pub trial: Option<Trial>,
    /// In a dry run, the number of the first record of the lineage whose values are in no file.
    pub dry_run_since: Option<u32>,
    pub writers: Writers,
    /// The fields whose stored `USING` has failed on a late value, and that so take the one of `CATCH UP USING`.
    pub failed_fields: BTreeSet<i32>,
    /// Whether the stored `USING`s are being tried as they are, to find those fields.
    pub is_probing: bool,
    /// The branches and tags, each with its snapshot. `None` unless a step drops one from a real table.
    pub refs: Option<BTreeMap<String, (RefKind, i64)>>,
    /// What the plan's expiry would do.
    pub expiry: Option<ExpiryReport>,
    /// For each path that a step purges.
    pub strays: HashMap<Vec<String>, Strays>,
    table_is_empty: bool,
    has_proof: AtomicBool,
    answers: BTreeMap<Question, Answer>,
    /// The estimates that could not be had.
    abandoned: BTreeSet<Question>,
    open: Mutex<OpenQuestions>,
}

#[derive(Debug, Default)]
pub(crate) struct OpenQuestions {
    pub all: BTreeSet<Question>,
    /// The open questions that decide whether a step can run.
    pub proofs: BTreeSet<Question>,
}

/// What a table's snapshots tell of those who write to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Writers {
    /// The streams that have committed within the last day.
    pub streams: BTreeSet<Stream>,
    /// Whether snapshots of that day may have expired, so that there may be others.
    pub is_incomplete: bool,
    /// The snapshots that are staged for write-audit-publish, and not yet published.
    pub staged: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stream {
    Spark,
    Flink,
    KafkaConnect,
}

impl Facts {
    /// The facts of a table without files: every count is zero.
    pub fn of_empty_table() -> Self {
        Self { table_is_empty: true, ..Self::default() }
    }

    /// A count that decides a verdict: it must be had, and must still hold at the commit.
    /// It is `Unknown` until [`Facts::learn`] is told it.
    pub fn prove(&self, question: Question) -> Count {
        self.has_proof.store(true, Ordering::Relaxed);
        self.answer(question, true)
    }

    /// A count that only goes into a note.
    pub fn estimate(&self, question: Question) -> Count {
        if self.abandoned.contains(&question) { Count::Unknown } else { self.answer(question, false) }
    }

    fn answer(&self, question: Question, is_proof: bool) -> Count {
        if self.table_is_empty {
            return Count::Exactly(0);
        }
        self.answers.get(&question).map(|answer| answer.count).unwrap_or_else(|| {
            let mut open = self.open.lock().expect("no panic holds the lock");
            open.all.insert(question);
            if is_proof {
                open.proofs.insert(question);
            }
            Count::Unknown
        })
    }

    /// The branches on which the count is not zero, as in `, on the branch audit`. Empty if that is only `main`.
    pub fn on_branches(&self, question: Question) -> String {
        match &self.by_branch(question).into_keys().collect::<Vec<_>>()[..] {
            [] => String::new(),
            [only] if only == "main" => String::new(),
            [only] => format!(", on the branch {only}"),
            [others @ .., last] => format!(", on the branches {} and {last}", others.join(", ")),
        }
    }

    /// The count on each branch where it is not zero.
    pub fn by_branch(&self, question: Question) -> BTreeMap<String, Count> {
        self.answers.get(&question).map(|answer| answer.branches.clone()).unwrap_or_default()
    }

    /// Whether the plan rests on the data.
    pub fn has_proof(&self) -> bool {
        self.has_proof.load(Ordering::Relaxed) || self.trial.is_some() || self.expiry.is_some()
    }

    pub fn take_open_questions(&mut self) -> OpenQuestions {
        std::mem::take(self.open.get_mut().expect("no panic holds the lock"))
    }

    pub fn learn(&mut self, answers: impl IntoIterator<Item = (Question, Answer)>) {
        self.answers.extend(answers);
    }

    /// Leaves these estimates unknown.
    pub fn abandon(&mut self, estimates: impl IntoIterator<Item = Question>) {
        self.abandoned.extend(estimates);
    }
}
