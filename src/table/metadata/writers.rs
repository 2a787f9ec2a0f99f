//! What a table's snapshots tell of those who write to it.

use std::collections::HashSet;

use chrono::{TimeDelta, Utc};

use super::{Snapshot, TableMetadata};
use crate::error::Result;
use crate::evolve::model::{Stream, Writers};

impl TableMetadata {
    pub fn writers(&self) -> Result<Writers> {
        let snapshots = self.snapshots()?;
        let yesterday = (Utc::now() - TimeDelta::days(1)).timestamp_millis();
        let recent = snapshots.values().filter(|snapshot| snapshot.timestamp_ms >= yesterday);

        // A staged snapshot is published by a copy that names it, or by moving a branch onto it.
        let mut published = HashSet::new();
        for head in self.refs()?.into_values() {
            let mut next = snapshots.get(&head.snapshot_id);
            while let Some(snapshot) = next.filter(|snapshot| published.insert(snapshot.snapshot_id)) {
                next = snapshot.parent_snapshot_id.and_then(|parent| snapshots.get(&parent));
            }
        }
        let copied: HashSet<_> = snapshots.values().filter_map(|it| it.property("published-wap-id")).collect();
        let is_staged = |snapshot: &&Snapshot| {
            snapshot.property("wap.id").is_some_and(|id| !copied.contains(id))
                && !published.contains(&snapshot.snapshot_id)
        };
        let has_lost_parent = |it: &Snapshot| it.parent_snapshot_id.is_some_and(|id| !snapshots.contains_key(&id));
        Ok(Writers {
            is_incomplete: recent.clone().any(has_lost_parent),
            streams: recent.filter_map(stream_of).collect(),
            staged: snapshots.values().filter(is_staged).count() as u64,
        })
    }
}

fn stream_of(snapshot: &Snapshot) -> Option<Stream> {
    let has = |key| snapshot.property(key).is_some();
    // A Flink job that has ended commits under the highest checkpoint ID.
    let has_ended = || snapshot.count("flink.max-committed-checkpoint-id") == i64::MAX as u64;
    if has("spark.sql.streaming.queryId") {
        Some(Stream::Spark)
    } else if has("flink.job-id") && !has_ended() {
        Some(Stream::Flink)
    } else {
        has("kafka.connect.commit-id").then_some(Stream::KafkaConnect)
    }
}
