//! A migration's number, in file names and in table properties.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result, invalid};
use crate::evolve::model::quote;

/// The prefix of the key of a migration's record. Its value is the checksum of the file's up steps.
const RECORD_PREFIX: &str = "evolve.migration.";

/// A migration's number, of four digits. `0000` stands for the state before the first migration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Version(u16);

impl Version {
    pub const LAST: Self = Self(9999);

    /// The version that a file's name starts with, if it starts with a digit.
    pub fn of_file_name(name: &str) -> Result<Option<Self>> {
        match name.split(|c: char| !c.is_ascii_digit()).next() {
            None | Some("") => Ok(None),
            Some(digits) => Self::of_migration(digits).map(Some),
        }
    }

    /// Parses a version that a file may have.
    pub fn of_migration(text: &str) -> Result<Self> {
        match text.parse()? {
            Self(0) => invalid!("Versions start at 0001; 0000 is the state before the first."),
            version => Ok(version),
        }
    }

    pub fn of_record(key: &str) -> Option<Self> {
        key.strip_prefix(RECORD_PREFIX)?.parse().ok()
    }

    /// The key of the property that records this migration.
    pub fn record(self) -> String {
        format!("{RECORD_PREFIX}{self}")
    }

    /// The key of the property that holds the steps which restore the very fields that this migration dropped.
    pub fn restores(self) -> String {
        format!("evolve.restore.{self}")
    }

    pub fn next(self) -> Result<Self> {
        if self == Self::LAST {
            invalid!("There is no version after {self}. Give a free one with VERSION.");
        }
        Ok(Self(self.0 + 1))
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(number) if text.len() == 4 && !text.starts_with('+') => Ok(Self(number)),
            _ => invalid!("A version has four digits, such as 0007, and {} has not.", quote(text)),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:04}", self.0)
    }
}
