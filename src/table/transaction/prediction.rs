//! The schema and spec IDs that a commit's snapshots were written with.
//!
//! A REST server numbers a new schema or spec itself, from the version that it has then. No requirement can hold it to
//! ours: another engine may have added one and gone back, or removed those that were unused.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::evolve::model::{History, Schema, Spec};

#[derive(Clone, Default)]
pub(super) struct Prediction {
    /// The commit's snapshots, in the order in which they were added.
    pub snapshots: Vec<PredictedSnapshot>,
}

#[derive(Clone)]
pub(super) struct PredictedSnapshot {
    pub snapshot_id: i64,
    pub schema_id: i32,
    pub schema: Arc<Schema>,
    /// The specs of the manifests that were written for it, by ID.
    pub specs: BTreeMap<i32, Spec>,
}

impl PredictedSnapshot {
    pub fn holds_in(&self, now: &History) -> bool {
        now.names(self.schema_id, &self.schema) && self.specs.values().all(|spec| now.specs.contains(spec))
    }
}
