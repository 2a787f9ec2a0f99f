//! Migration files and folders: writing them, reading them, and deciding which to run.

mod draft;
mod file;
mod folder;
mod ledger;
mod version;

pub use draft::Migration;
pub(crate) use draft::{Section, obstacle};
pub(crate) use file::{Action, MigrationFile};
pub(crate) use folder::Folder;
pub(crate) use ledger::{Entry, Ledger, Records, State, check_drops};
pub(crate) use version::Version;
