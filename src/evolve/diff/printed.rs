//! Completes a target that another engine's `SHOW CREATE TABLE` printed, so that what it omits is no difference.

use std::borrow::Cow;

use itertools::Itertools;

use crate::evolve::model::{Definition, Engine, PartitionTerm, REDACTED, Target, Term, Transform};

/// The target, with what its engine cannot print taken from the table.
pub(super) fn complete<'a>(table: &Definition, target: &'a Target) -> Cow<'a, Target> {
    let Some(engine) = target.printed_by else { return Cow::Borrowed(target) };
    let mut target = target.clone();
    if let Some(printed) = &mut target.partitioning {
        let hidden = hidden_partitioning(engine, table, printed);
        printed.extend(hidden.into_iter().map(|term| PartitionTerm { term, name: None }));
    }
    if target.properties.get("identifier-fields").is_some_and(|printed| printed == REDACTED) {
        target.key.get_or_insert_with(|| table.key());
    }
    // Trino prints at most the sort fields that are plain columns.
    if let (Engine::Trino, Some(printed)) = (engine, &target.sort_order) {
        let stored = table.sort_terms();
        let shown = stored.iter().filter(|field| field.term.transform == Transform::Identity);
        let [shown, printed] = [shown.collect_vec(), printed.iter().collect()].map(|fields| {
            fields.iter().map(|field| (field.term.source.folded(), field.descending, field.nulls_first)).collect_vec()
        });
        if shown == printed {
            target.sort_order = None;
        }
    }
    target.properties.retain(|key, printed| {
        let stored = table.properties.get(key);
        let is_same = match key.as_str() {
            _ if engine == Engine::Spark => printed == REDACTED,
            "write.format.default" => printed.eq_ignore_ascii_case(stored.map_or("parquet", String::as_str)),
            // Older Trinos store it under a name of their own.
            "write.orc.bloom.filter.columns" => table.properties.get("orc.bloom.filter.columns") == Some(&*printed),
            key => key.ends_with(".compression-codec") && stored.is_some_and(|it| it.eq_ignore_ascii_case(printed)),
        };
        if is_same && let Some(stored) = stored {
            printed.clone_from(stored);
        }
        !is_same || stored.is_some()
    });
    Cow::Owned(target)
}

fn hidden_partitioning(engine: Engine, table: &Definition, printed: &[PartitionTerm]) -> Vec<Term> {
    let fields = table.live_partitioning().filter(|field| table.schema.field(field.source_id).is_some());
    let stored = fields.map(|field| table.term(&field.transform, field.source_id));
    let is_printed = |term: &Term| {
        printed.iter().any(|it| it.term.transform == term.transform && it.term.source.folded() == term.source.folded())
    };
    let is_bucket = |term: &Term| matches!(term.transform, Transform::Bucket(_));
    match engine {
        // Of several buckets, Spark prints the last.
        Engine::Spark if printed.iter().filter(|field| is_bucket(&field.term)).count() == 1 => {
            let mut buckets = stored.filter(is_bucket).collect_vec();
            buckets.truncate(buckets.iter().position(is_printed).unwrap_or(buckets.len().saturating_sub(1)));
            buckets
        }
        Engine::Flink => stored.filter(|term| term.transform != Transform::Identity).collect(),
        _ => vec![],
    }
}
