//! Joins the parts to DataFusion: the session, its catalogs and functions, and the loop that plans and commits.

mod catalogs;
mod change;
mod ddl;
mod functions;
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
