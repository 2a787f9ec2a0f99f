//! What a rewrite means for the streams that write to the table, and for snapshots that wait to be published.

use std::collections::HashSet;

use itertools::Itertools;

use super::draft::Draft;
use super::row::Row;
use crate::evolve::model::{BoundUsing, Count, Event, Hazard, Rows, Step, Stream, snapshot_age_ms};

const HOUR_MS: u64 = 3_600_000;

impl Draft<'_> {
    pub(super) fn note_writers(&mut self) {
        let writers = &self.facts.writers;
        if writers.streams.is_empty() && !writers.is_incomplete && writers.staged == 0 {
            return;
        }
        let sources = self.sources_of_added_columns();
        let deadline = self.deadline();
        // Spark's streams write no equality deletes.
        let may_miss_upserts = self.facts.trial.as_ref().is_some_and(|trial| trial.leaves_a_spec)
            && writers.streams.iter().any(|stream| *stream != Stream::Spark);
        let has_catch_up = |row: &Row| row.assignment.as_ref().is_some_and(|it| it.rows == Rows::All);
        let bypassing = self.bypassing_writers();
        for (row, bypassing) in self.rows.iter_mut().zip(bypassing).filter(|(row, _)| !row.is_blocked()) {
            let is_purge = matches!(row.planned.step, Step::PurgeColumn { .. });
            let is_replaced =
                row.replaced.is_some() || row.dropped().is_some_and(|node| sources.contains(&self.tree.field(node).id));
            let streams = writers.streams.iter().map(|stream| behaviour(*stream)).join(" ");
            if is_purge && !streams.is_empty() {
                let advice = "Stop it, or purge again once it no longer writes the column.";
                row.warn(Hazard::LateWriters, format!("{streams} {advice}"));
            } else if is_replaced && !streams.is_empty() {
                row.warn(Hazard::LateWriters, format!("{streams} {deadline}"));
            } else if matches!(row.planned.step, Step::RewriteData { .. }) && may_miss_upserts {
                row.warn(
                    Hazard::LateWriters,
                    "A stream writes to the table. If it upserts, and started under an older partitioning, its deletes \
                     would miss the rows that move. Restart it first.",
                );
            } else if !row.way_back.is_empty() && !streams.is_empty() {
                row.remark(format!("{streams} {deadline}"));
            }
            if let Some(writer) = bypassing {
                let harm =
                    "it may write its values to this column by name, without the USING, and CATCH UP cannot find them";
                row.warn(
                    Hazard::BypassesUsing,
                    format!("{writer}, {harm}. Stop it first, or give the column a new name."),
                );
            }
            if writers.staged > 0 && (is_purge || has_catch_up(row) || !row.way_back.is_empty()) {
                let staged = Count::Exactly(writers.staged).of("staged snapshot");
                let fix = if is_purge { "purge again" } else { "run CATCH UP" };
                row.remark(format!("The rewrite leaves out {staged}: {fix} after publishing."));
            }
        }
    }

    /// The fields that the `USING` of an added column reads, in this statement or an earlier one.
    fn sources_of_added_columns(&self) -> HashSet<i32> {
        let own = self.rows.iter().filter(|row| row.replaced.is_none()).filter_map(|row| row.assignment.as_ref());
        let stored = self.lineage.records.iter().filter_map(|record| match &record.event {
            Event::Derivation { bound, replaced: None, .. } => Some(bound),
            _ => None,
        });
        let is_live = |id| self.lineage.family(id).into_iter().any(|id| self.tree.by_id(id).is_some());
        let stored = stored.filter(|bound| is_live(bound.field.id));
        own.filter(|it| it.rows == Rows::All).map(|it| &it.bound).chain(stored).flat_map(BoundUsing::inputs).collect()
    }

    fn deadline(&self) -> String {
        let age = snapshot_age_ms(&self.properties).unsigned_abs();
        let time = match age / HOUR_MS {
            0 => Count::Exactly(age / 60_000).of("minute"),
            hours @ ..48 => Count::Exactly(hours).of("hour"),
            hours => Count::Exactly(hours / 24).of("day"),
        };
        format!("Restart it, and run CATCH UP within {time}, after which the table's snapshots may expire.")
    }
}

fn behaviour(stream: Stream) -> &'static str {
    match stream {
        Stream::Spark => {
            "A Spark stream writes to the table. It will write the old column in one or more batches, and then fail if its name or type is gone."
        }
        Stream::Flink => "A Flink job writes to the table. It will write the old column until it is restarted.",
        Stream::KafkaConnect => {
            "Kafka Connect writes to the table. It will write the old column until it reloads the table."
        }
    }
}
