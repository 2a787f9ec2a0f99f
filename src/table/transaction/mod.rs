//! Every commit to a table: what it holds, its manifests, and the one loop that sends and retries it.

mod batch;
mod cancellation;
mod driver;
mod outcome;
mod prepare;
mod producer;
mod retry;
mod snapshot;
mod summary;
mod uncommitted;

pub(crate) use batch::{Member, commit_all, prepare_all};
pub(crate) use cancellation::Cancellation;
pub(crate) use driver::{Driver, Operation};
pub(crate) use prepare::Transaction;
pub(crate) use snapshot::{ManifestEdit, SnapshotUpdate};
pub(crate) use uncommitted::UncommittedFiles;
