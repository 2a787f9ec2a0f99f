//! The one error type of the crate.

use std::error::Error as StdError;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use parquet::errors::ParquetError;

use crate::evolve::model::{Name, Plan};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

const DAMAGE_REMEDY: &str = "Put back a good copy of it, or roll the table back with the engine that wrote it.";

/// Why a call failed. After any variant but [`Error::UnknownOutcome`] and [`Error::Unfinished`], the table is as it was.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The SQL text does not parse.
    #[error("Syntax error at line {line}, column {column}: {message}")]
    Syntax {
        /// The line, counted from 1.
        line: u64,
        /// The column, counted from 1.
        column: u64,
        /// What was expected and what was found.
        message: String,
    },
    /// The statement, a setting or an input file makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// A catalog, namespace, table, column or file does not exist.
    #[error("{0}")]
    NotFound(String),
    /// What was to be created exists already.
    #[error("{0}")]
    AlreadyExists(String),
    /// The plan has steps that are blocked or lack their `ALLOW`.
    #[error("{}", .0.refusal())]
    Blocked(Box<Plan>),
    /// Another writer changed the table first, or `EXPECT VERSION` no longer holds.
    #[error("{0}")]
    Conflict(String),
    /// A commit was sent, and reading back could not settle whether it landed.
    #[error("{0}")]
    UnknownOutcome(String),
    /// An expiry was committed, and some of its files are still to be deleted.
    #[error("{0}")]
    Unfinished(String),
    /// A file store or catalog server refused a request or did not answer.
    #[error("Cannot access {location}: {message}")]
    Storage {
        /// The file or URL, without credentials.
        location: String,
        /// The cause.
        message: String,
    },
    /// One of a table's files is not what Iceberg specifies.
    #[error("{location} is damaged: {}. {DAMAGE_REMEDY}", .message.trim_end_matches('.'))]
    Damaged {
        /// The file.
        location: String,
        /// The fault.
        message: String,
    },
    /// The table or catalog needs a feature that this crate lacks.
    #[error("{0}")]
    Unsupported(String),
    /// The caller stopped the statement before it committed.
    #[error("Interrupted before the commit.")]
    Interrupted,
    /// DataFusion could not plan or run a query.
    #[error(transparent)]
    DataFusion(std::sync::Arc<DataFusionError>),
}

impl Error {
    /// The same kind of error, with its text put into the words of the statement that it is part of.
    pub(crate) fn in_context(mut self, wrap: impl FnOnce(&str) -> String) -> Self {
        match &mut self {
            Self::Invalid(text)
            | Self::NotFound(text)
            | Self::AlreadyExists(text)
            | Self::Conflict(text)
            | Self::UnknownOutcome(text)
            | Self::Unfinished(text)
            | Self::Unsupported(text)
            | Self::Storage { message: text, .. }
            | Self::Damaged { message: text, .. } => *text = wrap(text),
            // That nothing was changed need not hold for the whole statement.
            Self::Blocked(plan) => {
                plan.refusal = Some(wrap(&plan.refusal.take().unwrap_or_else(|| plan.obstacles(""))))
            }
            _ => {}
        }
        self
    }

    /// With a sentence after it, on what became of the run. One that has no text of its own becomes `Invalid`.
    pub(crate) fn after(self, sentence: &str) -> Self {
        match self {
            Self::Syntax { .. } | Self::Interrupted | Self::DataFusion(_) => {
                Self::Invalid(format!("{self}\n{sentence}"))
            }
            _ => self.in_context(|text| format!("{text}\n{sentence}")),
        }
    }

    /// One of our errors, if it is what `error` carries through another crate's types.
    pub(crate) fn within(error: &(dyn StdError + 'static)) -> Option<Self> {
        chain(error).find_map(|error| error.downcast_ref::<Self>()).cloned()
    }
}

/// The error, its cause, the cause of that, and so on.
pub(crate) fn chain<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::within(&error).unwrap_or_else(|| Self::DataFusion(error.into()))
    }
}

impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Self {
        DataFusionError::External(error.into()).into()
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::DataFusion(error) => Self::Shared(error),
            error => Self::External(Box::new(error)),
        }
    }
}

/// Returns early with [`Error::Invalid`].
macro_rules! invalid {
    ($($message:tt)*) => {
        return Err($crate::error::Error::Invalid(format!($($message)*)))
    };
}
pub(crate) use invalid;

/// The error for something that this build leaves out.
#[cfg(not(all(feature = "aws", feature = "hive", feature = "schema-files", feature = "sql-catalog")))]
pub(crate) fn missing_feature(what: &str, feature: &str) -> Error {
    Error::Unsupported(format!("{what} needs the cargo feature {feature}. Build datafusion-evolve with it."))
}

/// ` Did you mean x?` for the candidate nearest to a mistyped name, or nothing.
pub(crate) fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, candidates).map(|name| format!(" Did you mean {name}?")).unwrap_or_default()
}

pub(crate) fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<Name> {
    let typed = typed.to_lowercase();
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase());
    candidates
        .into_iter()
        .map(|name| (likeness(name), name))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))
        .map(|(_, name)| Name::exact(name))
}
