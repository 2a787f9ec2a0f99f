//! Whether the tables agree with what the writers were told.

use datafusion_evolve::{Definition, Error};
use itertools::Itertools;

use super::Aftermath;
use crate::catalogs::fake::catalog::Staging;
use crate::simulation::faults::Fault;
use crate::simulation::history::{Outcome, Run};
use crate::simulation::rewrites::{CONVERT, FILL, PURGE};
use crate::simulation::tables::Tables;

pub fn unexplained_errors(after: &Aftermath) -> Vec<String> {
    let Aftermath { schedule, runs, world, .. } = after;
    let has_faults = schedule.fault_rate > 0.0;
    let hides_evidence = schedule.setup.is_forgetful || world.rest.shows_head_only || after.has_expiry();
    let is_explained = |run: &Run, error: &Error| match error {
        Error::Conflict(_) | Error::Blocked(_) | Error::AlreadyExists(_) => true,
        Error::Invalid(why) if why.contains("v is NOT NULL") => true,
        Error::NotFound(_) => {
            run.statement.sql == PURGE && runs.iter().filter(|run| run.statement.sql == PURGE).count() > 1
        }
        Error::Storage { .. } | Error::Invalid(_) => has_faults,
        Error::Unfinished(_) => has_faults || runs.len() > 1,
        Error::UnknownOutcome(_) => has_faults || hides_evidence || world.metastore.has_expired_a_lock,
        // Between a commit whose spec got another ID and its repair, nobody can read the table.
        Error::Damaged { message, .. } => message.contains("partition spec") && !world.reassigned_snapshots.is_empty(),
        _ => false,
    };
    let errors = runs.iter().filter_map(|run| Some((run, run.result.as_ref().err()?)));
    errors.filter(|(run, error)| !is_explained(run, error)).map(|(_, error)| format!("{error:?}")).collect()
}

pub fn locks_left(after: &Aftermath) -> Vec<String> {
    // A late commit may be found in the manifests only after its lock was left to expire. Without `set_ugi` there is
    // no new connection to unlock on.
    let strands_lock = |(fault, subject): &(Fault, String)| {
        matches!(fault, Fault::Late(_)) || ["/lock", "/unlock", "/set_ugi"].iter().any(|call| subject.ends_with(call))
    };
    let may_leave_lock = |run: &Run| run.is_in_doubt() || run.writer.faults.iter().any(strands_lock);
    after.runs.iter().filter(|run| run.writer.locks_left > 0 && !may_leave_lock(run)).map(Run::sql).collect()
}

pub fn failed_next_commit(after: &Aftermath) -> Vec<String> {
    after.next_commit.as_ref().err().map(Error::to_string).into_iter().collect()
}

pub fn wrong_effects(after: &Aftermath, tables: &Tables) -> Vec<String> {
    let mut wrong = vec![];
    let other = &after.other_engine;
    // Writers of the same text share its effect.
    for (sql, runs) in after.runs.iter().into_group_map_by(|run| run.sql()) {
        let Some(count_effects) = runs[0].statement.effects else { continue };
        // After a rollback, the rows no longer show these.
        if other.undid_writer_at.is_some() && [CONVERT, FILL].contains(&runs[0].statement.sql) {
            continue;
        }
        let number = runs[0].number as i32;
        let undone = other.undone_inserts.iter().filter(|id| **id == number).count();
        let effects = count_effects(tables, number) + undone;
        let least = runs.iter().any(|run| run.outcome() == Outcome::Committed).into();
        let most = runs.iter().any(|run| run.outcome() != Outcome::Failed).into();
        if !(least..=most).contains(&effects) {
            wrong.push(format!("{sql} took effect {effects} times"));
        }
    }
    wrong
}

/// What must hold whoever won.
pub fn partial_changes(after: &Aftermath, tables: &Tables) -> Vec<String> {
    let Tables { definition, second_definition, branches, created, .. } = tables;
    let applied_columns = |table: &Definition| {
        table.schema.columns.iter().map(|column| column.name.clone()).filter(|name| name.starts_with('p')).collect_vec()
    };
    let has_null = branches.values().flatten().any(|row| row.get("v").is_none());
    let (first_migration, second_migration) = (tables.count_columns("m1"), tables.count_columns("m2"));
    let migration_records = definition.properties.keys().filter(|key| key.contains("migration")).count();
    // A writer that cannot get a table staged does without.
    let has_staged = after.world.rest.staging == Staging::Honoured
        && !(after.world.has_created_empty && after.schedule.fault_rate > 0.0);
    let lacks_rows = created.iter().any(|(name, rows)| !name.starts_with("empty") && rows.len() != 1);
    let rules = [
        ("an apply changes all its tables or none", applied_columns(definition) == applied_columns(second_definition)),
        ("no two columns share an ID", definition.schema.columns.iter().map(|column| column.id).all_unique()),
        ("a NOT NULL column has no null", !(tables.is_required("v") && has_null)),
        ("a migration and its record land together", migration_records == first_migration + second_migration),
        ("migrations land in order", first_migration >= second_migration),
        ("a new table has its rows", !(has_staged && lacks_rows)),
    ];
    rules.into_iter().filter(|(_, holds)| !holds).map(|(rule, _)| rule.into()).collect()
}
