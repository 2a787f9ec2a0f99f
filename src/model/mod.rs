//! Plain data: what a table is, what it should become, and the steps between.

mod column;
mod constant;
mod definition;
mod dropped;
mod facts;
mod hazard;
mod history;
mod json;
mod layout;
mod name;
mod namesakes;
mod plan;
mod sql;
mod step;
mod target;
mod types;

pub use column::{Column, Schema};
pub(crate) use column::{MAX_DEPTH, MAX_FIELDS, Origin, check_size};
pub use constant::Constant;
pub use definition::Definition;
pub(crate) use definition::{FORMAT_VERSION, NAME_MAPPING, OWN_PREFIX};
pub(crate) use dropped::Dropped;
pub(crate) use facts::{Count, Facts, Question};
pub(crate) use hazard::Allowance;
pub use hazard::Hazard;
pub(crate) use history::{History, NO_PARTITION_ID, Spec, StoredSchema, next_id};
pub(crate) use json::from_deep_json;
pub use layout::{PartitionField, PartitionTerm, SortField, SortTerm, Term, Transform};
pub use name::{Name, Path};
pub(crate) use namesakes::Namesakes;
pub use plan::{Plan, PlannedStep, Status};
pub(crate) use sql::quote;
pub use step::{PartitionRef, Position, Step};
pub(crate) use target::Fit;
pub use target::Target;
pub use types::Type;
