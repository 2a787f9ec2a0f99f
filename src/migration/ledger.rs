//! Holds a folder's files against its tables' records, and decides which files a run takes.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound::{Excluded, Unbounded};

use itertools::Itertools;

use super::{Action, MigrationFile, Version};
use crate::error::{Error, Result, invalid};
use crate::model::{Allowance, Definition, Hazard, Path, Step};
use crate::syntax::{Direction, Request, render};

/// The migrations that one table has had, with their checksums.
#[derive(Clone, Debug, Default)]
pub(crate) struct Records(BTreeMap<Version, String>);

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
pub(crate) struct Entry {
    pub version: Version,
    pub table: Option<String>,
    pub state: State,
    pub file: Option<MigrationFile>,
    /// The table's file before this one.
    pub previous: Option<Version>,
    /// The table's first record after this one.
    overtaken_by: Option<Version>,
}

/// Every migration that a folder or its tables know of, in order.
#[derive(Debug)]
pub(crate) struct Ledger(pub Vec<Entry>);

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

impl Records {
    /// A table that does not exist has none.
    pub fn of(table: Option<&Definition>) -> Self {
        let properties = table.into_iter().flat_map(|table| &table.properties);
        Self(properties.filter_map(|(key, checksum)| Some((Version::of_record(key)?, checksum.clone()))).collect())
    }

    pub fn last(&self) -> Option<Version> {
        self.0.keys().next_back().copied()
    }

    pub fn state(&self, file: &MigrationFile) -> State {
        match self.0.get(&file.version) {
            None => State::Pending,
            Some(checksum) if *checksum == file.checksum => State::Applied,
            Some(_) => State::Changed,
        }
    }

    fn after(&self, version: Version) -> Option<Version> {
        self.0.range((Excluded(version), Unbounded)).next().map(|(version, _)| *version)
    }

    /// Whether `file` is still to be run, on the very version of the table that its commit would replace.
    /// It is not if another runner got there first.
    pub fn is_due(&self, file: &MigrationFile, previous: Option<Version>, direction: Direction) -> Result<bool> {
        let in_order =
            self.after(file.version).is_none() && previous.is_none_or(|version| self.0.contains_key(&version));
        match (self.state(file), direction) {
            (State::Applied, Direction::Up) | (State::Pending, Direction::Down) => Ok(false),
            (State::Applied | State::Pending, _) if in_order => Ok(true),
            _ => Err(Error::Conflict(
                "Another run, in the other direction or from other files, is migrating the table. \
                 Let it end, and look at SHOW MIGRATIONS."
                    .into(),
            )),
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
            let (version, state) = (file.version, own.state(&file));
            let previous = previous.insert(table.clone(), version);
            entries.push(Entry { version, table, state, file: Some(file), previous, overtaken_by: own.after(version) });
        }
        let filed: HashSet<_> = entries.iter().map(|entry| (entry.table.clone(), entry.version)).collect();
        for (table, own) in records {
            let missing = own.0.keys().filter(|version| !filed.contains(&(Some(table.clone()), **version)));
            entries.extend(missing.map(|&version| Entry {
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

    /// The files that `MIGRATE UP` runs, in order, if none on its way has a fault.
    pub fn up(&self, to: Option<Version>) -> Result<Vec<&Entry>> {
        let last = to.map(|to| self.known(to)).transpose()?.unwrap_or(Version::LAST);
        let way = self.0.iter().filter(|entry| entry.version <= last).collect_vec();
        refuse(Direction::Up, way.iter().filter_map(|entry| entry.fault(Direction::Up)).collect())?;
        Ok(way.into_iter().filter(|entry| entry.state == State::Pending).collect())
    }

    /// The files that `MIGRATE DOWN` undoes, in order, if none on its way has a fault.
    pub fn down(&self, to: Version) -> Result<Vec<&Entry>> {
        let kept = self.known(to)?;
        let way = self.0.iter().rev().filter(|entry| entry.version > kept).collect_vec();
        refuse(Direction::Down, way.iter().filter_map(|entry| entry.fault(Direction::Down)).collect())?;
        Ok(way.into_iter().filter(|entry| entry.state == State::Applied).collect())
    }

    /// A mistyped version must not run more files than were meant.
    fn known(&self, version: Version) -> Result<Version> {
        if version != Version::default() && !self.0.iter().any(|entry| entry.version == version) {
            return Err(Error::NotFound(format!(
                "There is no migration {version}. SHOW MIGRATIONS lists the versions."
            )));
        }
        Ok(version)
    }
}

fn refuse(direction: Direction, faults: Vec<String>) -> Result<()> {
    if !faults.is_empty() {
        invalid!("Cannot migrate {}. Nothing was changed.\n  {}", direction.name(), faults.join("\n  "));
    }
    Ok(())
}

/// Fails unless `allow` covers all that undoing these files drops. A typed `DROP COLUMN` is its own consent,
/// but whoever goes down has typed none.
pub(crate) fn check_drops(entries: &[&Entry], allow: &[Allowance]) -> Result<()> {
    let folded = |path: &Path| path.names().iter().map(|name| name.as_str().to_lowercase()).collect_vec();
    let mut allowed = HashSet::new();
    for Allowance { hazard, paths } in allow {
        allowed.extend(paths.iter().map(folded).chain(paths.is_empty().then(Vec::new)).map(|path| (*hazard, path)));
    }
    let covers = |hazard, path: &Path| allowed.contains(&(hazard, vec![])) || allowed.contains(&(hazard, folded(path)));
    let mut faults = Vec::new();
    let mut lacking = [Hazard::DropColumn, Hazard::DropTable].map(Allowance::everywhere);
    let mut drops_table = false;
    for file in entries.iter().filter_map(|entry| entry.file.as_ref()) {
        let table = Path(file.table.clone().unwrap_or_default());
        match &file.down {
            Action::DropTable if !covers(Hazard::DropTable, &table) => {
                faults.push(format!("{} would drop the table {table}.", file.name));
                drops_table = true;
            }
            Action::Change(change) => {
                let Request::Steps(steps) = &change.request else { continue };
                for step in steps {
                    if let Step::DeleteColumn(path) = step
                        && !covers(Hazard::DropColumn, path)
                    {
                        faults.push(format!("{} would drop the column {path} of {table}.", file.name));
                        lacking[0].paths.push(path.clone());
                    }
                }
            }
            _ => {}
        }
    }
    if !faults.is_empty() {
        let range = usize::from(lacking[0].paths.is_empty())..1 + usize::from(drops_table);
        faults.push(format!("Add {}.", render::allow(&lacking[range])));
    }
    refuse(Direction::Down, faults)
}

impl Entry {
    /// Why a run cannot pass this migration, with the fix.
    fn fault(&self, direction: Direction) -> Option<String> {
        let (version, table) = (self.version, self.table.as_deref().unwrap_or_default());
        let Some(file) = &self.file else {
            let fault = format!("{version} was applied to {table}, but its file is missing. Put the file back.");
            return (direction == Direction::Down).then_some(fault);
        };
        let name = &file.name;
        let runs = (self.state == State::Pending) == (direction == Direction::Up);
        Some(match (self.state, self.overtaken_by, file.action(direction)) {
            (State::Changed, ..) => format!(
                "{name} has changed since it was applied to {table}: its checksum differs. \
                 Put its up steps back, and make the change in a new file."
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
