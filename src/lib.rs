//! Declarative, previewable and reversible migrations for Apache Iceberg tables, in DataFusion SQL.

mod error;
mod metadata;
mod model;
mod syntax;

pub use error::{Error, Result};
pub use model::{
    Column, Constant, Definition, Hazard, Name, PartitionField, PartitionRef, PartitionTerm, Path, Plan, PlannedStep,
    Position, Schema, SortField, SortTerm, Status, Step, Target, Term, Transform, Type,
};
