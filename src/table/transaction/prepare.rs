//! A change to one table, and making it ready to send. The two are apart, so that tables can share a commit.

use std::sync::Arc;

use super::prediction::Prediction;
use super::producer::SnapshotProducer;
use super::repair::Repair;
use super::{SnapshotUpdate, UncommittedFiles};
use crate::error::Result;
use crate::evolve::model::Definition;
use crate::table::catalog::{CatalogOps, Table, TableName};
use crate::table::metadata::{Commit, Removal};

/// All that one commit does to one table.
pub(crate) enum Transaction {
    /// Creates a table without rows.
    Create {
        definition: Definition,
        location: Option<String>,
    },
    /// Changes a table, or creates one that is [staged](crate::table::catalog::TableOps::stage).
    Update {
        base: Table,
        /// `None` leaves the definition as it is.
        definition: Option<Definition>,
        snapshots: Vec<SnapshotUpdate>,
        removal: Removal,
        /// Whether it was proved on the data, and so holds only if no branch has moved.
        rests_on_data: bool,
    },
    Rename {
        table: Table,
        to: TableName,
    },
    Drop {
        purge: bool,
    },
    /// Corrects an update whose IDs the catalog assigned otherwise than it predicted.
    Repair(Box<Repair>),
}

/// A transaction whose files are all written.
pub(super) enum Prepared {
    Create { definition: Definition, location: Option<String> },
    Update(PreparedUpdate),
    Rename { table: Table, to: TableName },
    Drop { purge: bool },
}

pub(super) struct PreparedUpdate {
    pub base: Table,
    pub commit: Commit,
    /// Whether planning it read or wrote the table's data, which may have taken hours.
    pub rests_on_data: bool,
    /// Whether it has much to lose by giving up, as a rewrite does.
    pub is_costly: bool,
    pub prediction: Prediction,
}

impl Transaction {
    /// Writes the manifests. `None` if the transaction changes nothing.
    pub(super) async fn prepare(self, uncommitted: &UncommittedFiles) -> Result<Option<Prepared>> {
        let update = match self {
            Self::Create { definition, location } => return Ok(Some(Prepared::Create { definition, location })),
            Self::Rename { table, to } => return Ok(Some(Prepared::Rename { table, to })),
            Self::Drop { purge } => return Ok(Some(Prepared::Drop { purge })),
            Self::Repair(repair) => repair.prepare(uncommitted).await?,
            Self::Update { base, definition, snapshots, removal, rests_on_data } => {
                let mut update = PreparedUpdate::new(base, definition, &snapshots, rests_on_data, uncommitted).await?;
                update.commit.remove(&update.base.metadata, removal)?;
                update
            }
        };
        // A dry run's table notes that it would have been rewritten.
        let is_news = update.base.is_staged || update.base.dry_run_since.is_some();
        Ok((is_news || !update.commit.updates.is_empty()).then_some(Prepared::Update(update)))
    }
}

impl PreparedUpdate {
    pub fn empty(base: Table) -> Self {
        Self {
            base,
            commit: Commit::default(),
            rests_on_data: false,
            is_costly: false,
            prediction: Prediction::default(),
        }
    }

    async fn new(
        base: Table,
        definition: Option<Definition>,
        snapshots: &[SnapshotUpdate],
        rests_on_data: bool,
        uncommitted: &UncommittedFiles,
    ) -> Result<Self> {
        let metadata = &base.metadata;
        let mut commit = Commit::evolve(metadata, definition.as_ref().unwrap_or(metadata.definition()))?;
        if rests_on_data {
            commit.pin_branches(metadata)?;
        }
        let mut prediction = Prediction::default();
        if !snapshots.is_empty() {
            let next =
                if commit.updates.is_empty() { metadata.clone() } else { Arc::new(metadata.apply(&commit, "")?) };
            let mut producer = SnapshotProducer::new(&base, next, uncommitted)?;
            for update in snapshots {
                commit.add_snapshot(metadata, &update.branches, producer.produce(update).await?)?;
            }
            prediction = producer.into_prediction();
        }
        let is_costly = snapshots.iter().any(SnapshotUpdate::removes_files);
        Ok(Self { base, commit, rests_on_data, is_costly, prediction })
    }

    /// The table as the commit would leave it, if nobody else commits first.
    pub fn result(&self) -> Result<Table> {
        Ok(Table { metadata: self.base.metadata.apply(&self.commit, "")?.into(), ..self.base.clone() })
    }

    /// Adds `next`, which was prepared for [`Self::result`].
    pub fn append(&mut self, next: Self) {
        self.commit.append(next.commit);
        self.rests_on_data |= next.rests_on_data;
        self.is_costly |= next.is_costly;
        self.prediction.snapshots.extend(next.prediction.snapshots);
    }
}

impl Prepared {
    pub fn creates(&self) -> bool {
        match self {
            Self::Create { .. } => true,
            Self::Update(update) => update.base.is_staged,
            Self::Rename { .. } | Self::Drop { .. } => false,
        }
    }

    pub async fn send(&self, ops: &dyn CatalogOps, name: &TableName) -> Result<()> {
        match self {
            Self::Create { definition, location } => ops.create(name, definition, location.as_deref()).await.map(drop),
            Self::Update(update) => ops.commit(&update.base, &update.commit).await,
            Self::Rename { table, to } => ops.rename(table, to).await,
            Self::Drop { purge } => ops.drop_table(name, *purge).await,
        }
    }
}
