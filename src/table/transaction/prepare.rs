//! A change to one table, and making it ready to send. The two are apart, so that tables can share a commit.

use std::sync::Arc;

use super::producer::SnapshotProducer;
use super::snapshot::SnapshotUpdate;
use super::uncommitted::UncommittedFiles;
use crate::error::Result;
use crate::evolve::model::Definition;
use crate::table::catalog::{CatalogOps, Table, TableName};
use crate::table::metadata::Commit;

/// All that one commit does to one table.
#[derive(Debug)]
pub(crate) enum Transaction {
    /// Creates a table without rows.
    Create { definition: Definition, location: Option<String> },
    /// Changes a table, or creates one that is [staged](CatalogOps::stage).
    Update {
        base: Table,
        /// `None` leaves the definition as it is.
        definition: Option<Definition>,
        snapshots: Vec<SnapshotUpdate>,
        /// It was proved on the data, and so holds only if no branch has moved.
        pins_branches: bool,
    },
}

/// A transaction whose files are all written.
pub(crate) enum Prepared {
    Create { definition: Definition, location: Option<String> },
    Update { base: Table, commit: Commit },
}

impl Transaction {
    /// Writes the manifests. `None` if the transaction changes nothing.
    pub async fn prepare(self, uncommitted: &UncommittedFiles) -> Result<Option<Prepared>> {
        let (base, definition, snapshots, pins_branches) = match self {
            Self::Create { definition, location } => return Ok(Some(Prepared::Create { definition, location })),
            Self::Update { base, definition, snapshots, pins_branches } => (base, definition, snapshots, pins_branches),
        };
        let metadata = &base.metadata;
        let mut commit = Commit::evolve(metadata, definition.as_ref().unwrap_or(metadata.definition()))?;
        if pins_branches {
            commit.pin_branches(metadata)?;
        }
        if !snapshots.is_empty() {
            let next =
                if commit.updates.is_empty() { metadata.clone() } else { Arc::new(metadata.apply(&commit, "")?) };
            let mut producer = SnapshotProducer::new(&base, next, uncommitted)?;
            for update in &snapshots {
                commit.add_snapshot(metadata, &update.branches, producer.produce(update).await?)?;
            }
        }
        Ok((base.is_staged || !commit.updates.is_empty()).then_some(Prepared::Update { base, commit }))
    }
}

impl Prepared {
    /// Fails as [`CatalogOps::commit`] or [`CatalogOps::create`] does.
    pub async fn send(&self, ops: &dyn CatalogOps, name: &TableName) -> Result<()> {
        match self {
            Self::Create { definition, location } => ops.create(name, definition, location.as_deref()).await.map(drop),
            Self::Update { base, commit } if base.is_staged => ops.create_staged(base, commit).await,
            Self::Update { base, commit } => ops.commit(base, commit).await,
        }
    }
}
