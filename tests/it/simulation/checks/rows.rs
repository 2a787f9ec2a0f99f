//! Whether every branch has the rows and values that it should.

use itertools::Itertools;

use super::Aftermath;
use super::metadata::has_excused_spec;
use crate::simulation::history::{Outcome, Run};
use crate::simulation::other_engine::Branch;
use crate::simulation::other_engine::files::{column, data_files};
use crate::simulation::rewrites::{CATCH_UP, FILL, PURGE, has_reached, is_sound};
use crate::simulation::setup::{DELETED_ROW, FIELD_ID_OF_X, FIRST_ROWS, LATE_ROW};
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

/// The rows that `main` started with and still has, and those of the inserts that took effect.
fn row_ids_of_main(after: &Aftermath, tables: &Tables) -> Vec<i32> {
    let mut ids = vec![];
    if after.schedule.setup.has_rows {
        ids.extend(FIRST_ROWS.into_iter().filter(|id| *id != DELETED_ROW || !after.other_engine.has_deleted));
    }
    if after.schedule.setup.has_late_row {
        ids.push(LATE_ROW);
    }
    for insert in after.runs.iter().filter(|run| run.statement.sql.starts_with("INSERT")) {
        let id = insert.number as i32;
        ids.extend(std::iter::repeat_n(id, insert.statement.effects.unwrap()(tables, id)));
    }
    ids.into_iter().sorted().collect()
}

pub fn wrong_values(_: &Aftermath, tables: &Tables) -> Vec<String> {
    let has_own_v = |row: &Row| row.get("v").map_or(row.id() < DELETED_ROW, |v| v == row.id());
    let mut wrong = vec![];
    for (name, rows) in tables.branches.iter().chain(&tables.caught_up) {
        wrong.extend(
            rows.iter().filter(|row| !is_sound(row) || !has_own_v(row)).map(|row| format!("{name} has {row:?}")),
        );
    }
    wrong
}

/// Whether the other engine may have lost this row's `q`, by compacting it in a history that is expired or hidden.
fn may_lack_q(after: &Aftermath, row: &Row) -> bool {
    let other = &after.other_engine;
    let is_hidden = after.has_expiry() || after.world.rest.shows_head_only;
    other.has_compacted_late_file && is_hidden && !FIRST_ROWS.contains(&row.id())
}

/// Whether a statement must have rewritten the branch.
///
/// One that succeeded answers for every branch that was created before it returned. If it could not look at the table
/// after its commit, it answers only for those that its last load before showed.
fn answers_for(after: &Aftermath, run: &Run, branch: &str) -> bool {
    let Some(Branch { created_at, .. }) = after.other_engine.branches.get(branch) else {
        return run.outcome() == Outcome::Committed
            || run.writer.commit.as_ref().is_some_and(|commit| commit.has_landed);
    };
    let has_warned = run.result.iter().flatten().any(|notice| notice.contains("could not be rewritten"));
    let has_warned_of_fault = has_warned && after.schedule.fault_rate > 0.0;
    // A known gap: a branch that appears after the last load is caught up, and CATCH UP does not repeat a fill.
    let covers_new_branches = run.outcome() == Outcome::Committed && !has_warned_of_fault && run.statement.sql != FILL;
    match &run.writer.commit {
        _ if covers_new_branches => *created_at < run.writer.finished_at.unwrap(),
        Some(commit) if commit.has_landed || run.outcome() == Outcome::Committed => *created_at < commit.loaded_at,
        None if run.outcome() == Outcome::Committed => *created_at < run.writer.loaded_at,
        _ => false,
    }
}

/// Whether the row was in the table for certain when the statement sent its commit.
fn was_there(after: &Aftermath, run: &Run, row: &Row) -> bool {
    let Some(insert) = after.runs.iter().find(|insert| insert.number as i32 == row.id()) else { return true };
    let is_later = |sent_at| insert.outcome() == Outcome::Committed && insert.writer.finished_at.unwrap() <= sent_at;
    run.writer.commit.as_ref().is_some_and(|commit| is_later(commit.sent_at))
}

pub fn missed_by_rewrites(after: &Aftermath, tables: &Tables) -> Vec<String> {
    let mut missed = vec![];
    for (run, (name, rows)) in after.runs.iter().cartesian_product(&tables.branches) {
        for row in rows.iter().filter(|row| answers_for(after, run, name) && was_there(after, run, row)) {
            if !has_reached(run.statement.sql, run.number, row, may_lack_q(after, row)) {
                missed.push(format!("{} has missed {row:?} on {name}", run.sql()));
            }
        }
    }
    missed
}

/// This rule excuses no branch: the rows that a table starts with end with the same `q` on all.
pub fn missed_by_last_catch_up(after: &Aftermath, tables: &Tables) -> Vec<String> {
    let mut missed = vec![];
    for (name, rows) in &tables.caught_up {
        for row in rows {
            let on_main = tables.main().iter().find(|main| main.id() == row.id() && FIRST_ROWS.contains(&row.id()));
            if !has_reached(CATCH_UP, 0, row, may_lack_q(after, row))
                || on_main.is_some_and(|main| main.get("q") != row.get("q"))
            {
                missed.push(format!("{name} has {row:?}"));
            }
        }
    }
    missed
}

pub fn purged_values(after: &Aftermath, tables: &Tables) -> Vec<String> {
    if tables.count_columns("x") > 0 {
        return vec![];
    }
    let purges = after.runs.iter().filter(|run| run.statement.sql == PURGE).collect_vec();
    let is_purged = |name: &&String| *name == "main" || purges.iter().any(|run| answers_for(after, run, name));
    let mut holders = vec![];
    for name in tables.branches.keys().filter(is_purged) {
        let head = after.metadata.snapshot_for_ref(name).unwrap();
        for file in data_files(&after.world, head).unwrap() {
            if column(&file.rows, FIELD_ID_OF_X).is_some_and(|values| values.null_count() < values.len()) {
                holders.push(format!("{} on {name}", file.location));
            }
        }
    }
    holders
}
