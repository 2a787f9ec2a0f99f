//! What a rewrite means for the streams that write to the table, and for snapshots that wait to be published.

use std::collections::HashSet;

use itertools::Itertools;

use super::draft::Draft;
use super::restore::cast_source;
use super::row::Row;
use crate::evolve::model::{Count, Hazard, Rows, Step, Stream, Type, snapshot_age_ms};

const HOUR_MS: u64 = 3_600_000;

impl Draft<'_> {
    pub(super) fn note_writers(&mut self) {
        let writers = &self.facts.writers;
        if writers.streams.is_empty() && writers.staged == 0 {
            return;
        }
        let added = self.rows.iter().filter(|row| row.replaced.is_none()).filter_map(|row| row.assignment.as_ref());
        let sources: HashSet<i32> = added.filter(|it| it.rows == Rows::All).flat_map(|it| it.bound.inputs()).collect();
        let deadline = self.deadline();
        // Spark's streams write no equality deletes.
        let may_miss_upserts = self.facts.trial.as_ref().is_some_and(|trial| trial.leaves_a_spec)
            && writers.streams.iter().any(|stream| *stream != Stream::Spark);
        let has_catch_up = |row: &Row| row.assignment.as_ref().is_some_and(|it| it.rows == Rows::All);
        let bypassing = self.rows.iter().map(|row| self.bypassing_stream(row)).collect_vec();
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
            if let Some(stream) = bypassing {
                row.warn(
                    Hazard::BypassesUsing,
                    format!(
                        "If {stream} goes on running, it will soon write its values to the new column by name, without \
                         the USING, and CATCH UP cannot find them. Stop it first, or give the column a new name."
                    ),
                );
            }
            if writers.staged > 0 && (is_purge || has_catch_up(row) || !row.way_back.is_empty()) {
                let staged = Count::Exactly(writers.staged).of("staged snapshot");
                let fix = if is_purge { "purge again" } else { "run CATCH UP" };
                row.remark(format!("The rewrite leaves out {staged}: {fix} after publishing."));
            }
        }
    }

    /// A stream that reloads the table, and whose values the row's column would then take for those of its `USING`.
    fn bypassing_stream(&self, row: &Row) -> Option<&'static str> {
        let node = row.node.filter(|node| self.tree.holds(*node))?;
        let new = self.tree.column(node);
        let old = self.before.schema.find(&self.tree.path(node)).filter(|old| old.id != new.id)?;
        let mut usings = row.assignment.iter().map(|it| &it.bound).chain(&row.way_back);
        if usings.all(|it| cast_source(it) == Some(it.replaces.unwrap_or(old.id))) {
            return None;
        }
        self.facts.writers.streams.iter().find_map(|stream| match stream {
            Stream::Spark => spark_writes(&old.ty, &new.ty).then_some("Spark's stream"),
            Stream::KafkaConnect => Some("Kafka Connect"),
            Stream::Flink => None,
        })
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

/// Whether Spark may write values of one type to a column of another. Its streams do not cast.
fn spark_writes(from: &Type, to: &Type) -> bool {
    from == to
        || from.promotes_to(to)
        || (from.is_nested() && from.nests_like(to))
        || matches!(
            (from, to),
            (Type::String, Type::Uuid)
                | (Type::Uuid, Type::String)
                | (Type::Binary | Type::Fixed(_), Type::Binary | Type::Fixed(_))
        )
}

fn behaviour(stream: Stream) -> &'static str {
    match stream {
        Stream::Spark => {
            "A Spark stream writes to the table. It will write the old column in one or more batches, and then fail if the type does not fit."
        }
        Stream::Flink => "A Flink job writes to the table. It will write the old column until it is restarted.",
        Stream::KafkaConnect => {
            "Kafka Connect writes to the table. It will write the old column until it reloads the table."
        }
    }
}
