//! Declarative, previewable and reversible migrations for Apache Iceberg tables, in DataFusion SQL.
//!
//! - [`Session`] adds `EVOLVE TO`, `EXPLAIN MIGRATION` and `MIGRATE` to a DataFusion context, for the tables of a
//!   [`Catalog`].
//! - [`diff`] gives the [`Step`]s from a [`Definition`] to a [`Target`], with no session and no I/O.
//! - [`Changeset`] is the plan of whole files: to report, save, undo and [apply](Session::apply).
//! - [`Migration`] writes steps as a file.

// Helpers that only an optional feature uses stay in the build, which spares a `cfg` on each.
#![cfg_attr(
    not(all(feature = "aws", feature = "hive", feature = "schema-files", feature = "sql-catalog")),
    allow(dead_code)
)]

mod error;
mod evolve;
mod exec;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod progress;
mod session;
#[cfg(feature = "cli")]
pub mod shell;
mod sources;
mod table;
mod workflow;

pub use error::{Error, Result};
pub use evolve::diff::diff;
pub use evolve::model::{
    Column, Constant, Definition, Expiry, Expression, Hazard, Name, PartitionField, PartitionRef, PartitionTerm, Path,
    Plan, PlannedStep, Position, RefKind, Schema, SortField, SortTerm, Status, Step, Target, Term, Transform, Type,
};
pub use evolve::syntax::Statement;
pub use progress::Progress;
pub use session::engine::{Outcome, OutcomeKind, Session};
pub use table::catalog::{Catalog, CatalogBuilder};
pub use table::io::{Children, FileAccess};
pub use workflow::changeset::{Changeset, SqlFile};
pub use workflow::migration::Migration;
