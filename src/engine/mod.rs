//! Joins the parts to DataFusion: the session, its catalogs and functions, and the loop that plans and commits.

mod browse;
mod catalogs;
mod change;
mod ddl;
mod dump;
mod functions;
mod locate;
mod migrate;
mod permission;
mod provider;
mod query;
mod race;
mod rows;
mod run;
mod session;
mod source;
mod views;

pub use session::{Outcome, Session};

/// How many tables are loaded at a time.
const CONCURRENT_LOADS: usize = 32;
