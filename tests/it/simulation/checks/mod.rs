//! The rules that must hold after every schedule. Each check returns what breaks its rule.

mod metadata;
mod outcomes;
mod rows;

use datafusion_evolve::Result;
use iceberg::spec::TableMetadata;

use super::history::{History, Run};
use super::other_engine::OtherEngine;
use super::rewrites::EXPIRE;
use super::schedule::Schedule;
use super::tables::Tables;
use super::world::World;

/// All that is known once the last writer has returned.
pub struct Aftermath {
    pub schedule: Schedule,
    pub runs: Vec<Run>,
    pub history: History,
    pub other_engine: OtherEngine,
    pub world: World,
    /// The metadata of `t`.
    pub metadata: TableMetadata,
    pub tables: Result<Tables>,
    /// How one more commit ended, without faults.
    pub next_commit: Result<()>,
    /// One more expiry, if a writer's has failed to delete a file.
    pub last_expiry: Option<LastExpiry>,
}

pub struct LastExpiry {
    pub result: Result<()>,
    pub world: World,
    pub metadata: TableMetadata,
}

impl Aftermath {
    /// Whether snapshots may have been expired, by either side.
    fn has_expiry(&self) -> bool {
        self.other_engine.has_expired_snapshots || self.runs.iter().any(|run| run.statement.sql == EXPIRE)
    }
}

enum Check {
    Always(fn(&Aftermath) -> Vec<String>),
    /// It needs the tables to be readable.
    OnTables(fn(&Aftermath, &Tables) -> Vec<String>),
}

use Check::*;

const CHECKS: &[(&str, Check)] = &[
    ("every error has a cause", Always(outcomes::unexplained_errors)),
    ("only an expiry deletes a file that a sent commit names", Always(metadata::wrongly_deleted)),
    ("every file of every snapshot exists", Always(metadata::missing_files)),
    ("a later expiry deletes what an earlier one could not", Always(metadata::left_by_last_expiry)),
    ("a writer that knows its outcome leaves no lock", Always(outcomes::locks_left)),
    ("nothing keeps the next writer out", Always(outcomes::failed_next_commit)),
    ("every snapshot names the schema that it was written for", Always(metadata::misnamed_snapshot_schemas)),
    ("every manifest names the schema that it was written for", Always(metadata::misnamed_manifest_schemas)),
    ("every manifest names the spec that it was written for", Always(metadata::misnamed_specs)),
    ("no branch is lost", Always(metadata::lost_branches)),
    ("every table and branch can be read", Always(rows::read_failure)),
    ("a statement takes effect as its writer was told", OnTables(outcomes::wrong_effects)),
    ("a change is whole", OnTables(outcomes::partial_changes)),
    ("every branch has its rows", OnTables(rows::lost_or_extra_rows)),
    ("every value is its row's own", OnTables(rows::wrong_values)),
    ("a rewrite reaches every row of every branch", OnTables(rows::missed_by_rewrites)),
    ("a last CATCH UP reaches every row of every branch", OnTables(rows::missed_by_last_catch_up)),
    ("a loss is counted only where no client could prevent it", OnTables(rows::needless_loss)),
    ("no branch holds a purged value", OnTables(rows::purged_values)),
];

type HasOccurred = fn(&Aftermath) -> bool;

/// What must occur in some schedules, or some rules would hold for lack of cases.
pub const EVENTS: &[(&str, HasOccurred)] = &[
    ("a server reassigns IDs", |after| !after.world.reassigned_snapshots.is_empty()),
    ("an expiry fails to delete", |after| after.last_expiry.is_some()),
    ("a writer's commit is rolled back", |after| after.other_engine.undid_writer_at.is_some()),
    ("a nulled value comes back", |after| {
        let mut rows = after.tables.iter().flat_map(|tables| tables.caught_up.get("main")).flatten();
        rows.any(|row| after.other_engine.nulled_rows.contains(&row.id()) && row.get("q").is_some())
    }),
    ("a loss is counted", |after| after.tables.as_ref().is_ok_and(|tables| tables.has_counted_loss)),
];

/// Those that have occurred, and what the other engine has done.
pub fn events(after: &Aftermath) -> Vec<&'static str> {
    let occurred = EVENTS.iter().filter(|(_, has_occurred)| has_occurred(after)).map(|(name, _)| *name);
    occurred.chain(after.other_engine.performed.iter().copied()).collect()
}

/// Each broken rule, with what breaks it.
pub fn violations(after: &Aftermath) -> Vec<(&'static str, String)> {
    let mut violations = vec![];
    for (rule, check) in CHECKS {
        let details = match (check, &after.tables) {
            (Always(check), _) => check(after),
            (OnTables(check), Ok(tables)) => check(after, tables),
            (OnTables(_), Err(_)) => vec![],
        };
        violations.extend(details.into_iter().map(|detail| (*rule, detail)));
    }
    violations
}
