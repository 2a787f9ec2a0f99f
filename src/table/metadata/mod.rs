//! A table's metadata file, edited in place.
//!
//! Only the parts of the definition are parsed. Snapshots, logs, old schemas and unknown keys are
//! carried through as the bytes they were, which loses nothing and costs little more than a copy.

mod apply;
mod commit;
mod data_location;
mod entries;
mod outline;

mod retention;
mod slicer;
mod snapshot;
mod table_metadata;
mod travel;
mod writers;

pub(crate) use commit::{Commit, Update};

pub(crate) use commit::Removal;
pub(crate) use retention::Refs;
pub(crate) use snapshot::Snapshot;
pub(crate) use table_metadata::TableMetadata;
pub(crate) use travel::AsOf;
pub(crate) use travel::SnapshotRef;
