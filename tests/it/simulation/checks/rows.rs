//! Whether every branch has the rows and values that it should.

use itertools::Itertools;

use super::Aftermath;
use super::metadata::has_excused_spec;
use crate::simulation::history::{Outcome, Run};
use crate::simulation::other_engine::files::{data_files, entries};
use crate::simulation::other_engine::{Branch, Written};
use crate::simulation::rewrites::{PURGE, added_by, has_reached, stems_from};
use crate::simulation::setup::{CatalogKind, FIELD_ID_OF_X};
use crate::simulation::tables::{Row, Tables};

pub fn read_failure(after: &Aftermath) -> Vec<String> {
    match &after.tables {
        Err(error) if !has_excused_spec(after) => vec![error.to_string()],
        _ => vec![],
    }
}

pub fn lost_or_extra_rows(after: &Aftermath, tables: &Tables) -> Vec<String> {
    let mut wrong = vec![];
    for (name, rows) in tables.branches.iter().chain(&tables.caught_up) {
        let found = rows.iter().map(Row::id).sorted().collect_vec();
        let expected = match after.other_engine.branches.get(name) {
            Some(branch) => branch.row_ids.clone(),
            None => row_ids_of_main(after, tables),
        };
        if found != expected {
            wrong.push(format!("{name} has {found:?}, not {expected:?}"));
        }
    }
    wrong
}

/// The rows that the other engine has left on `main`, and those of the inserts that took effect.
fn row_ids_of_main(after: &Aftermath, tables: &Tables) -> Vec<i32> {
    let mut ids = after.other_engine.rows.keys().copied().collect_vec();
    for insert in after.runs.iter().filter(|run| run.statement.sql.starts_with("INSERT")) {
        let id = insert.number as i32;
        ids.extend(std::iter::repeat_n(id, insert.statement.effects.unwrap()(tables, id)));
    }
    ids.into_iter().sorted().collect()
}

pub fn wrong_values(after: &Aftermath, tables: &Tables) -> Vec<String> {
    let mut wrong = vec![];
    for (name, rows) in tables.branches.iter().chain(&tables.caught_up) {
        let is_right = |row: &&Row| has_own_values(after, row, after.other_engine.rows_of(name).get(&row.id()));
        wrong.extend(rows.iter().filter(|row| !is_right(row)).map(|row| format!("{name} has {row:?}")));
    }
    wrong
}

/// Whether each value that the row has is the last that it was given. A writer's own row was given its `id`.
fn has_own_values(after: &Aftermath, row: &Row, written: Option<&Written>) -> bool {
    let is_own_q = |q: i32| match written {
        Some(written) if after.schedule.setup.catalog == CatalogKind::Rest => {
            let later = after.history.conversions.range(written.q_field + 1..);
            q == written.q + later.map(|(_, writer)| added_by(*writer)).sum::<i32>()
        }
        _ => stems_from(q, row.id()),
    };
    let has_own_v = written.map_or(row.get("v").is_none_or(|v| v == row.id()), |it| row.get("v") == Some(it.v));
    has_own_v && row.get("q").is_none_or(is_own_q) && row.get("f").is_none_or(|f| f == row.id())
}

/// Whether no client can tell what became of some late rows.
fn has_untraceable_rows(after: &Aftermath) -> bool {
    let other = &after.other_engine;
    other.has_changed_unknown_row || other.has_expired_snapshots || after.world.rest.shows_head_only
}

/// Whether the other engine has written the row again without its `q`, beyond tracing, and somebody was told.
fn may_lack_q(after: &Aftermath, tables: &Tables, row: &Row) -> bool {
    let mut notices = after.runs.iter().flat_map(|run| run.result.iter().flatten()).chain(&tables.notices);
    let has_told = tables.has_counted_loss
        || notices.any(|notice| notice.contains("Expired snapshots hide"))
        || after.runs.iter().any(Run::is_in_doubt);
    after.other_engine.nulled_rows.contains(&row.id()) && has_untraceable_rows(after) && has_told
}

pub fn needless_loss(after: &Aftermath, tables: &Tables) -> Vec<String> {
    Vec::from_iter((tables.has_counted_loss && !has_untraceable_rows(after)).then(|| "the last CATCH UP".into()))
}

/// Whether a rollback may have taken a writer's snapshot from the branch.
fn is_rolled_back(after: &Aftermath, branch: &str) -> bool {
    let other = &after.other_engine;
    other.undid_writer_at.is_some_and(|at| other.branches.get(branch).is_none_or(|branch| at < branch.created_at))
}

/// Whether a statement must have rewritten the branch.
///
/// One that succeeded answers for every branch that was created before it returned. If it could not look at the table
/// after its commit, it answers only for those that its last load before showed.
fn answers_for(after: &Aftermath, run: &Run, branch: &str) -> bool {
    if is_rolled_back(after, branch) {
        return false;
    }
    let Some(Branch { created_at, .. }) = after.other_engine.branches.get(branch) else {
        return run.outcome() == Outcome::Committed
            || run.writer.commit.as_ref().is_some_and(|commit| commit.has_landed);
    };
    let has_warned = run.result.iter().flatten().any(|notice| notice.contains("could not be rewritten"));
    let has_warned_with_cause = has_warned && (after.schedule.fault_rate > 0.0 || has_untraceable_rows(after));
    let covers_new_branches = run.outcome() == Outcome::Committed && !has_warned_with_cause;
    match &run.writer.commit {
        _ if covers_new_branches => *created_at < run.writer.finished_at.unwrap(),
        Some(commit) if commit.has_landed || run.outcome() == Outcome::Committed => *created_at < commit.loaded_at,
        None if run.outcome() == Outcome::Committed => *created_at < run.writer.loaded_at,
        _ => false,
    }
}

/// Whether the row was in the table for certain when the statement sent its commit.
fn was_there(after: &Aftermath, run: &Run, branch: &str, row: &Row) -> bool {
    if let Some(written) = after.other_engine.rows_of(branch).get(&row.id()) {
        return written.at == 0 || run.writer.commit.as_ref().is_some_and(|commit| written.at < commit.loaded_at);
    }
    let Some(insert) = after.runs.iter().find(|insert| insert.number as i32 == row.id()) else { return true };
    let is_later = |sent_at| insert.outcome() == Outcome::Committed && insert.writer.finished_at.unwrap() <= sent_at;
    run.writer.commit.as_ref().is_some_and(|commit| is_later(commit.sent_at))
}

pub fn missed_by_rewrites(after: &Aftermath, tables: &Tables) -> Vec<String> {
    let mut missed = vec![];
    for (run, (name, rows)) in after.runs.iter().cartesian_product(&tables.branches) {
        for row in rows.iter().filter(|row| answers_for(after, run, name) && was_there(after, run, name, row)) {
            if !has_reached(run.statement.sql, run.number, row, may_lack_q(after, tables, row)) {
                missed.push(format!("{} has missed {row:?} on {name}", run.sql()));
            }
        }
    }
    missed
}

/// This rule excuses no branch. If `q` was never converted, no row may lack it to begin with.
pub fn missed_by_last_catch_up(after: &Aftermath, tables: &Tables) -> Vec<String> {
    let mut missed = vec![];
    for (name, rows) in if tables.caught_up.is_empty() { &tables.branches } else { &tables.caught_up } {
        let lacking = rows.iter().filter(|row| row.get("q").is_none() && !may_lack_q(after, tables, row));
        missed.extend(lacking.map(|row| format!("{name} has {row:?}")));
    }
    missed
}

pub fn purged_values(after: &Aftermath, tables: &Tables) -> Vec<String> {
    if tables.count_columns("x") > 0 {
        return vec![];
    }
    let purges = after.runs.iter().filter(|run| run.statement.sql == PURGE).collect_vec();
    let is_purged = |name: &&String| {
        *name == "main" && !is_rolled_back(after, name) || purges.iter().any(|run| answers_for(after, run, name))
    };
    let mut holders = vec![];
    for name in tables.branches.keys().filter(is_purged) {
        let head = after.metadata.snapshot_for_ref(name).unwrap();
        for file in data_files(&after.world, &entries(&after.world, head).unwrap()).unwrap() {
            if file.records.iter().any(|record| record.contains_key(&FIELD_ID_OF_X)) {
                holders.push(format!("{} on {name}", file.entry.file.file_path()));
            }
        }
    }
    holders
}
