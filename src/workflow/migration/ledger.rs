//! Compares a folder's files with its tables' records, and decides which files a run takes.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::{Action, MigrationFile, Record, Records, Version};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::quote;
use crate::evolve::syntax::Direction;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Applied,
    Pending,
    /// Applied, but the file's up steps have changed since.
    Changed,
    /// Applied, but the folder has no such file.
    Missing,
}

/// One row of `SHOW MIGRATIONS`.
#[derive(Debug)]
pub(crate) struct LedgerRow {
    pub version: Version,
    pub table: Option<String>,
    pub state: State,
    pub file: Option<MigrationFile>,
    /// The table's file before this one.
    previous: Option<Version>,
    /// The table's first record after this one.
    overtaken_by: Option<Version>,
}

/// Every migration that a folder or its tables know of, in order.
#[derive(Debug)]
pub(crate) struct Ledger(pub Vec<LedgerRow>);

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Pending => "pending",
            Self::Changed => "changed",
            Self::Missing => "missing",
        }
    }
}

impl Ledger {
    /// Takes the files in order, each with the name under which `records` has its table.
    pub fn new(files: Vec<(MigrationFile, Option<String>)>, records: &BTreeMap<String, Records>) -> Self {
        let none = Records::default();
        let mut previous = BTreeMap::new();
        let mut entries = Vec::new();
        for (file, table) in files {
            let own = table.as_ref().and_then(|table| records.get(table)).unwrap_or(&none);
            let version = file.version;
            let state = own.state(&file);
            let previous = previous.insert(table.clone(), version);
            entries.push(LedgerRow {
                version,
                table,
                state,
                file: Some(file),
                previous,
                overtaken_by: own.after(version),
            });
        }
        let filed: HashSet<_> = entries.iter().map(|entry| (entry.table.clone(), entry.version)).collect();
        for (table, own) in records {
            let missing = own.versions().filter(|version| !filed.contains(&(Some(table.clone()), *version)));
            entries.extend(missing.map(|version| LedgerRow {
                version,
                table: Some(table.clone()),
                state: State::Missing,
                file: None,
                previous: None,
                overtaken_by: None,
            }));
        }
        entries.sort_by_key(|entry| entry.version);
        Self(entries)
    }

    /// The files that `MIGRATE UP` runs.
    pub fn up(&self, to: Option<Version>) -> Result<Vec<(Record<'_>, &str)>> {
        let last = to.map(|to| self.known(to)).transpose()?.unwrap_or(Version::LAST);
        due_files(Direction::Up, self.0.iter().filter(|entry| entry.version <= last).collect_vec())
    }

    /// The files that `MIGRATE DOWN` undoes.
    pub fn down(&self, to: Version) -> Result<Vec<(Record<'_>, &str)>> {
        let kept = self.known(to)?;
        due_files(Direction::Down, self.0.iter().rev().filter(|entry| entry.version > kept).collect_vec())
    }

    /// Checks that `version` exists, since a mistyped one must not run more files than were meant.
    fn known(&self, version: Version) -> Result<Version> {
        if version != Version::default() && !self.0.iter().any(|entry| entry.version == version) {
            return Err(Error::NotFound(format!(
                "There is no migration {version}. SHOW MIGRATIONS lists the versions."
            )));
        }
        Ok(version)
    }
}

/// The files among `rows` that are to run, in order and each with its table, if none has a fault.
fn due_files(direction: Direction, rows: Vec<&LedgerRow>) -> Result<Vec<(Record<'_>, &str)>> {
    refuse(direction, rows.iter().filter_map(|entry| entry.fault(direction)).collect())?;
    let due_files = rows.into_iter().filter(|entry| entry.runs(direction)).filter_map(|entry| {
        let previous = if direction == Direction::Up { entry.previous } else { None };
        Some((Record { file: entry.file.as_ref()?, direction, previous }, entry.table.as_deref()?))
    });
    Ok(due_files.collect())
}

pub(crate) fn refuse(direction: Direction, faults: Vec<String>) -> Result<()> {
    if !faults.is_empty() {
        invalid!("Cannot migrate {}. Nothing was changed.\n  {}", direction.name(), faults.join("\n  "));
    }
    Ok(())
}

impl LedgerRow {
    fn runs(&self, direction: Direction) -> bool {
        (self.state == State::Pending) == (direction == Direction::Up)
    }

    /// The reason why a run cannot pass this migration, with the fix.
    fn fault(&self, direction: Direction) -> Option<String> {
        let version = self.version;
        let table = self.table.as_deref().unwrap_or_default();
        let Some(file) = &self.file else {
            let fault = format!("{version} was applied to {table}, but its file is missing. Put the file back.");
            return (direction == Direction::Down).then_some(fault);
        };
        let name = &file.name;
        let runs = self.runs(direction);
        Some(match (self.state, self.overtaken_by, file.action(direction)) {
            (State::Changed, ..) => format!(
                "{name} has changed since it was applied to {table}: its checksum differs. \
                 Put its up steps back, and make the change in a new file. \
                 To accept the edit without running it: ALTER TABLE {table} SET TBLPROPERTIES ({} = {})",
                quote(&version.record()),
                quote(&file.checksum)
            ),
            (State::Pending, Some(later), _) => format!(
                "{name} is pending, but {table} has had the later migration {later}. \
                 Give the file a higher version, or first MIGRATE DOWN to '{version}'."
            ),
            (_, _, Action::Raise { line, reason }) if runs => format!("{name}, line {line}, raises: {reason}"),
            (_, _, Action::Nothing) if runs => format!("{name} has no statement under `-- migrate:down`. Write one."),
            _ => return None,
        })
    }
}
