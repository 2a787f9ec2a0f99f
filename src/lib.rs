//! Declarative, previewable and reversible migrations for Apache Iceberg tables, in DataFusion SQL.

mod catalog;
mod diff;
mod engine;
mod error;
mod io;
mod metadata;
mod migration;
mod model;
mod plan;
mod scan;
#[cfg(feature = "cli")]
pub mod shell;
mod syntax;
mod target;
mod write;

pub use catalog::*;
pub use diff::*;
pub use engine::*;
pub use error::{Error, Result};
pub use io::*;
pub use migration::*;
pub use model::{
    Column, Constant, Definition, Hazard, Name, PartitionField, PartitionRef, PartitionTerm, Path, Plan, PlannedStep,
    Position, Schema, SortField, SortTerm, Status, Step, Target, Term, Transform, Type,
};
pub use scan::*;
pub use syntax::*;
pub use target::*;
