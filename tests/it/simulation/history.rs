//! The record of what happened during a schedule, which the checks judge the tables by.

use std::collections::BTreeMap;

use bytes::Bytes;
use datafusion_evolve::{Error, Result};

use super::faults::Fault;
use super::requests::updates;
use super::statements::Statement;
use crate::catalogs::fake::Request;

/// A point in a schedule: the number of lines that its trace had by then.
pub type Time = usize;

#[derive(Default)]
pub struct History {
    /// By number, from 1.
    pub writers: BTreeMap<usize, Writer>,
    /// The files that were deleted although a sent commit names them, each with the writer who did it.
    pub deleted: Vec<(usize, String)>,
    /// The files whose deletion has failed, each with the writer who tried.
    pub failed_deletions: Vec<(usize, String)>,
    /// On REST, the writer who gave `q` each new field ID.
    pub conversions: BTreeMap<i32, usize>,
    /// A line for each request that reads or moves a version, and for each operation of the other engine.
    pub trace: Vec<String>,
}

/// What the network has seen of one writer.
#[derive(Default)]
pub struct Writer {
    /// Its faults, each with the subject of the request.
    pub faults: Vec<(Fault, String)>,
    /// The keys of the data files and manifests that it has written.
    pub files: Vec<String>,
    /// How many of those it had written when it last sent a commit.
    pub named_files: usize,
    /// When a catalog last answered a read of it.
    pub loaded_at: Time,
    /// Its first commit that a REST server accepted, or else the last that it sent.
    pub commit: Option<SentCommit>,
    /// When it last loaded before it first asked to remove snapshots.
    pub loaded_for_removal_at: Option<Time>,
    pub finished_at: Option<Time>,
    /// How many locks it still had on Hive when it finished.
    pub locks_left: usize,
}

pub struct SentCommit {
    pub body: Bytes,
    /// When the writer last loaded before it sent this.
    pub loaded_at: Time,
    /// When it first sent this.
    pub sent_at: Time,
    /// Whether a REST server has accepted it.
    pub has_landed: bool,
}

impl History {
    pub fn now(&self) -> Time {
        self.trace.len()
    }

    pub fn writer(&mut self, number: usize) -> &mut Writer {
        self.writers.get_mut(&number).unwrap()
    }

    /// The writers that have not finished.
    pub fn running(&self) -> impl Iterator<Item = usize> {
        self.writers.iter().filter(|(_, writer)| writer.finished_at.is_none()).map(|(number, _)| *number)
    }

    pub fn note_commit(&mut self, number: usize, request: &Request) {
        let body = request.body();
        let sent_at = self.now();
        let writer = self.writer(number);
        writer.named_files = writer.files.len();
        if updates(request).iter().any(|update| update["action"] == "remove-snapshots") {
            writer.loaded_for_removal_at.get_or_insert(writer.loaded_at);
        }
        if writer.commit.as_ref().is_none_or(|last| !last.has_landed && last.body != body) {
            let loaded_at = writer.loaded_at;
            writer.commit = Some(SentCommit { body: body.clone(), loaded_at, sent_at, has_landed: false });
        }
    }

    pub fn note_deletion(&mut self, writer: usize, key: String) {
        if self.writers.values().any(|writer| writer.files[..writer.named_files].contains(&key)) {
            self.deleted.push((writer, key));
        }
    }
}

impl Writer {
    pub fn has_written(&self, location: &str) -> bool {
        self.files.iter().any(|key| location.ends_with(key))
    }

    pub fn is_killed(&self) -> bool {
        self.faults.iter().any(|(fault, _)| *fault == Fault::Killed)
    }
}

/// What a writer was told of its statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Committed,
    Failed,
    Unknown,
    /// It died, and was told nothing.
    Killed,
}

/// A statement that has run.
pub struct Run {
    pub statement: &'static Statement,
    /// The writer's number.
    pub number: usize,
    pub writer: Writer,
    /// Its notices, or its error.
    pub result: Result<Vec<String>>,
}

impl Run {
    pub fn sql(&self) -> String {
        self.statement.sql_of(self.number)
    }

    pub fn outcome(&self) -> Outcome {
        match self.result {
            _ if self.writer.is_killed() => Outcome::Killed,
            Ok(_) => Outcome::Committed,
            Err(Error::UnknownOutcome(_)) => Outcome::Unknown,
            Err(_) => Outcome::Failed,
        }
    }

    /// Whether its writer cannot know what became of it.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.outcome(), Outcome::Unknown | Outcome::Killed)
    }
}
