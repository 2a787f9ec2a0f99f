//! Runs statements: a resolver for their names, a dispatcher, and a file or folder for each kind.

mod amend;
mod apply;
mod browse;
mod catalogs;
mod change;
mod cluster;
mod context;
mod ddl;
mod dispatch;
mod dump;
mod functions;
mod guards;
mod information_schema;
mod inserts;
mod install;
mod load;
mod migrate;
#[cfg(feature = "cli")]
mod names;
mod namespace;
mod outcome;
mod permission;
mod policy;
mod prepared;
mod query;
mod quoted_files;
mod resolved;
mod resolver;
mod rows;
mod session;
mod stores;

pub use outcome::{Outcome, OutcomeKind};
#[cfg(feature = "cli")]
pub(crate) use rows::plan_rows;
pub use session::Session;
#[cfg(feature = "cli")]
pub(crate) use stores::StoreDecorator;
