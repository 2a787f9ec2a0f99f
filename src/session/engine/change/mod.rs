//! `ALTER TABLE`, `CREATE TABLE` and `CREATE OR EVOLVE TABLE`: statements that change one table in one commit.

mod catalog_limits;
mod create_as;
mod job;
mod operation;
mod planner;
mod race;
pub(super) mod rename;
mod statement;
mod target;

pub(super) use job::{Job, Mode};
pub(super) use operation::{operation, run};
pub(super) use statement::{commit, preview, to_target};
