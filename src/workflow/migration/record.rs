//! The records that a table stores of its migrations, in the commits that run them.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound::{Excluded, Unbounded};

use itertools::Itertools;

use super::{MigrationFile, State, Version};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Definition, Path, PlannedStep, Step, quote};
use crate::evolve::syntax::Direction;

/// The migrations that one table has had, with their checksums.
#[derive(Clone, Debug, Default)]
pub(crate) struct Records(BTreeMap<Version, String>);

/// One file, run in one direction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    pub file: &'a MigrationFile,
    pub direction: Direction,
    /// Going up, the table's file before this one.
    pub previous: Option<Version>,
}

impl Records {
    /// The table's records. One that does not exist has none.
    pub fn of(table: Option<&Definition>) -> Self {
        let properties = table.into_iter().flat_map(|table| &table.properties);
        Self(properties.filter_map(|(key, checksum)| Some((Version::of_record(key)?, checksum.clone()))).collect())
    }

    pub fn versions(&self) -> impl DoubleEndedIterator<Item = Version> {
        self.0.keys().copied()
    }

    pub fn state(&self, file: &MigrationFile) -> State {
        match self.0.get(&file.version) {
            None => State::Pending,
            Some(checksum) if *checksum == file.checksum => State::Applied,
            Some(_) => State::Changed,
        }
    }

    pub fn after(&self, version: Version) -> Option<Version> {
        self.0.range((Excluded(version), Unbounded)).next().map(|(version, _)| *version)
    }
}

impl Record<'_> {
    /// Whether the file is still to be run, on the very version of the table that its commit would replace.
    /// It is not if another runner got there first.
    pub fn is_due(&self, table: Option<&Definition>) -> Result<bool> {
        let records = Records::of(table);
        let in_order = records.after(self.file.version).is_none()
            && self.previous.is_none_or(|version| records.0.contains_key(&version));
        match (records.state(self.file), self.direction) {
            (State::Applied, Direction::Up) | (State::Pending, Direction::Down) => Ok(false),
            (State::Applied | State::Pending, _) if in_order => Ok(true),
            _ => Err(Error::Conflict(
                "Another run, in the other direction or from other files, is migrating the table. \
                 Let it end, and look at SHOW MIGRATIONS."
                    .into(),
            )),
        }
    }

    /// Binds a down's `RESTORE COLUMN` to the field that its up dropped. By name alone it would take the one dropped
    /// last, which may be a later column of that name.
    pub fn bind_restores<'s>(&self, table: &Definition, mut steps: Cow<'s, [Step]>) -> Result<Cow<'s, [Step]>> {
        let dropped = self.dropped(table)?;
        if dropped.is_empty() {
            return Ok(steps);
        }
        let mut by_path: HashMap<_, _> = dropped.into_iter().into_group_map_by(|(path, _)| path.folded());
        for step in steps.to_mut() {
            if let Step::RestoreColumn { path, field_id: field_id @ None, .. } = step
                && let Some((mut stored, id)) = by_path.get_mut(&path.folded()).and_then(Vec::pop)
            {
                path.0.pop();
                path.0.extend(stored.0.pop());
                *field_id = Some(id);
            }
        }
        Ok(steps)
    }

    /// Sets or, going down, removes the record in the definition that `rows` lead to.
    pub fn write(&self, rows: &[PlannedStep], after: &mut Definition) -> Result<()> {
        let version = self.file.version;
        if self.direction == Direction::Down {
            self.check_restores(rows, after)?;
            after.properties.remove(&version.record());
            after.properties.remove(&version.restores());
            return Ok(());
        }
        let restores = rows.iter().filter_map(|row| {
            row.undo.iter().flatten().find_map(|step| match step {
                Step::RestoreColumn { path, .. } => {
                    Some(Step::RestoreColumn { path: path.clone(), field_id: row.field_id, position: None })
                }
                _ => None,
            })
        });
        let restores = restores.format(", ").to_string();
        after.properties.insert(version.record(), self.file.checksum.clone());
        if !restores.is_empty() {
            after.properties.insert(version.restores(), restores);
        }
        Ok(())
    }

    /// Going down: the fields that the up dropped from this table, in the order it did.
    fn dropped(&self, table: &Definition) -> Result<Vec<(Path, i32)>> {
        if self.direction == Direction::Up {
            return Ok(vec![]);
        }
        let key = self.file.version.restores();
        let Some(text) = table.properties.get(&key) else {
            return Ok(vec![]);
        };
        let field = |step| match step {
            Step::RestoreColumn { path, field_id, .. } => Some((path, field_id?)),
            _ => None,
        };
        match Step::parse(text).ok().and_then(|steps| steps.into_iter().map(field).collect()) {
            Some(fields) => Ok(fields),
            None => invalid!("The table's property {} is damaged. Without it, down restores by name.", quote(&key)),
        }
    }

    /// Refuses a down that restores the wrong field. A down that reaches a field by another path than its up did is not
    /// bound, and so can miss.
    fn check_restores(&self, rows: &[PlannedStep], table: &Definition) -> Result<()> {
        let restores = rows.iter().filter_map(|row| match &row.step {
            Step::RestoreColumn { path, .. } => Some((row.field_id?, path)),
            _ => None,
        });
        let restored: BTreeMap<_, _> = restores.collect();
        let dropped = self.dropped(table)?;
        let meant: HashSet<_> = dropped.iter().map(|(_, id)| id).collect();
        for (_, path) in restored.iter().filter(|(id, _)| !meant.contains(id)) {
            let mut left_out = dropped.iter().filter(|(_, id)| !restored.contains_key(id));
            if let Some((stored, _)) = left_out.find(|(stored, _)| stored.folded().last() == path.folded().last()) {
                invalid!(
                    "The field last dropped as {path} is not the {stored} that the up dropped. \
                     Undo the up's steps in reverse order, so that the down says RESTORE COLUMN {stored}."
                );
            }
        }
        Ok(())
    }
}
