//! Every commit to a table: what it holds, its manifests, and the one loop that sends and retries it.

mod cancellation;
mod commit;
mod outcome;
mod prediction;
mod prepare;
mod producer;
mod repair;
mod retry;
mod snapshot;
mod summary;
mod table_commit;
mod uncommitted;

pub(crate) use cancellation::Cancellation;
pub(crate) use commit::{commit_all, prepare_all};
pub(crate) use prepare::Transaction;
pub(crate) use snapshot::{ManifestEdit, SnapshotUpdate};
pub(crate) use table_commit::{Committer, Operation, TableCommit};
pub(crate) use uncommitted::UncommittedFiles;
