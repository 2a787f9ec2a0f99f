//! Hazards of legal steps, and the user's consent to them.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::Path;
use crate::error::{Error, suggestion};

/// A consequence of a step that its author should know of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Hazard {
    /// A column leaves the schema.
    DropColumn,
    /// A table leaves its catalog, when its creation is undone.
    DropTable,
    /// Legal, but known to break other engines.
    BreaksReaders,
    /// Files without field IDs would show old values under a reused name.
    RevivesData,
    /// Queries that name the column stop working.
    BreaksQueries,
    /// Writers that leave the column null stop working.
    BreaksWriters,
    /// A drop and an add that look like a rename.
    LikelyRename,
    /// An added name was dropped earlier.
    LikelyRestore,
    /// The step cannot be undone.
    Irreversible,
    /// Existing files keep their old partitioning or order.
    OldLayout,
    /// A `USING` gives NULL where a column that is converted or dropped had a value.
    LosesValues,
    /// Data files are rewritten. Streaming readers stop at such a snapshot, and a rollback alone does not undo it.
    RewritesData,
    /// Views of the catalog may use the column or the table.
    BreaksViews,
    /// A stream writes to the table, and will go on writing a column that the step replaces or erases.
    LateWriters,
    /// Files are deleted from storage.
    DeletesFiles,
    /// A cast changes a number or a time. It only informs if the columns that the `USING` reads stay as they are.
    RoundsValues,
    /// A conversion makes the identifier fields of two rows equal.
    RepeatsKeys,
    /// A conversion to the same type, as in masking, leaves the old values in the files.
    KeepsOldValues,
    /// A stream that goes on running would write its old values to the new column, where nothing tells them apart.
    BypassesUsing,
}

impl Hazard {
    pub(crate) const ALL: [Self; 19] = [
        Self::DropColumn,
        Self::DropTable,
        Self::BreaksReaders,
        Self::RevivesData,
        Self::BreaksQueries,
        Self::BreaksViews,
        Self::BreaksWriters,
        Self::LikelyRename,
        Self::LikelyRestore,
        Self::Irreversible,
        Self::OldLayout,
        Self::LosesValues,
        Self::RewritesData,
        Self::LateWriters,
        Self::DeletesFiles,
        Self::RoundsValues,
        Self::RepeatsKeys,
        Self::KeepsOldValues,
        Self::BypassesUsing,
    ];

    /// Those that count rows, and so take a `MAX`.
    pub(crate) const COUNTING: [Self; 3] = [Self::LosesValues, Self::RoundsValues, Self::RepeatsKeys];

    /// The name in `ALLOW (..)` and in a plan's `hazards` column.
    pub fn name(self) -> &'static str {
        match self {
            Self::DropColumn => "drop_column",
            Self::DropTable => "drop_table",
            Self::BreaksReaders => "breaks_readers",
            Self::RevivesData => "revives_data",
            Self::BreaksQueries => "breaks_queries",
            Self::BreaksViews => "breaks_views",
            Self::BreaksWriters => "breaks_writers",
            Self::LikelyRename => "likely_rename",
            Self::LikelyRestore => "likely_restore",
            Self::Irreversible => "irreversible",
            Self::OldLayout => "old_layout",
            Self::LosesValues => "loses_values",
            Self::RewritesData => "rewrites_data",
            Self::LateWriters => "late_writers",
            Self::DeletesFiles => "deletes_files",
            Self::RoundsValues => "rounds_values",
            Self::RepeatsKeys => "repeats_keys",
            Self::KeepsOldValues => "keeps_old_values",
            Self::BypassesUsing => "bypasses_using",
        }
    }

    /// Whether a step with this hazard runs only with `ALLOW`.
    pub fn needs_allow(self) -> bool {
        matches!(
            self,
            Self::DropColumn
                | Self::DropTable
                | Self::BreaksReaders
                | Self::RevivesData
                | Self::LosesValues
                | Self::LateWriters
                | Self::DeletesFiles
                | Self::RoundsValues
                | Self::RepeatsKeys
                | Self::BypassesUsing
        )
    }
}

/// From its [name](Hazard::name), in any letter case.
impl FromStr for Hazard {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let name = name.trim();
        let names = Self::ALL.map(Self::name);
        Self::ALL.into_iter().find(|hazard| hazard.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::Invalid(format!(
                "{name:?} is not a hazard.{} They are {}.",
                suggestion(name, names),
                names.join(", ")
            ))
        })
    }
}

/// One entry of `ALLOW (..)`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Allowance {
    pub hazard: Hazard,
    /// The columns it is for; none means all.
    pub paths: Vec<Path>,
    /// The most rows that it consents to, in each step.
    pub max: Option<u64>,
}

impl Allowance {
    pub fn everywhere(hazard: Hazard) -> Self {
        Self { hazard, paths: vec![], max: None }
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.hazard.name())?;
        if !self.paths.is_empty() {
            write!(f, "({})", self.paths.iter().format(", "))?;
        }
        self.max.map_or(Ok(()), |max| write!(f, " MAX {max}"))
    }
}
