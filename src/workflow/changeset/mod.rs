//! What a whole run does to all its tables: as a plan to save, as its undo, and as a report.

mod effect;
mod file;
mod markdown;
mod net;
mod plans;
mod saved;
mod stand_in;
mod text;
mod undo;

pub(crate) use effect::{Effect, Evolution, NamespaceIdentifier, Spelling, TableIdentifier};
pub use file::SqlFile;
#[cfg(feature = "cli")]
pub(crate) use file::sql_files;
pub(crate) use net::NetChange;
pub use plans::Changeset;
pub(crate) use stand_in::{Claim, noting};
