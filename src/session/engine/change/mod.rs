//! The statements that change one table: each has a planner, and all their plans have one ending.

mod catalog_limits;
mod create_as;
pub(super) mod drop;
pub(super) mod ending;
mod expiry;
mod job;
mod new_branches;
mod planner;
mod race;
pub(super) mod rename;
mod report;
mod statement;
mod target;
mod views;

pub(super) use ending::Mode;
pub(super) use job::Job;
pub(super) use planner::ChangePlanner;
pub(super) use report::report;
pub(super) use statement::{commit, preview, to_target};
