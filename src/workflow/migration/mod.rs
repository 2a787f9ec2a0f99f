//! Migration files and folders: writing them, reading them, and deciding which to run.

mod draft;
mod file;
mod folder;
mod ledger;
mod record;
mod slot;
mod version;

pub use draft::Migration;
pub(crate) use draft::obstacle;
pub(crate) use file::{Action, MigrationFile};
pub(crate) use folder::Folder;
pub(crate) use ledger::{Ledger, State, refuse};
pub(crate) use record::{Record, Records};
pub(crate) use slot::{Owner, Slot};
pub(crate) use version::Version;
