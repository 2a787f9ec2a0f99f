//! Plain data: what a table is, what it should become, and the steps between.

mod column;
mod constant;
mod deep_json;
mod definition;
mod dropped;
mod expiry;
mod expression;
mod facts;
mod hazard;
mod history;
mod layout;
mod lineage;
mod moment;
mod name;
mod name_index;
mod name_mapping;
mod numeral;
mod plan;
mod property_values;
mod rewrite;
mod schema_json;
pub(crate) mod secret;
mod sql;
mod step;
mod target;
mod type_json;
mod types;
mod unstated;
mod yaml;

pub use column::{Column, Schema};
pub(crate) use column::{HIGHEST_FIELD_ID, LONGEST_TEXT, MAX_DEPTH, MAX_FIELDS, Origin, check_size, is_too_long};
pub use constant::Constant;
pub(crate) use constant::ticks;
pub(crate) use deep_json::from_deep_json;
pub use definition::Definition;
pub(crate) use definition::{
    CREATION, ENCRYPTION_KEY, FORMAT_VERSION, HASHED_PATHS, NAME_MAPPING, OWN_PREFIX, STAND_IN, SWEEP, is_versioned,
};
pub(crate) use dropped::Dropped;
pub use expiry::RefKind;
pub(crate) use expiry::{Erasure, ExpiryReport, ExpirySpec, Strays, snapshot_age_ms};
pub use expression::Expression;
pub(crate) use expression::Mentions;
pub(crate) use facts::{Answer, Count, Facts, Question, Stream, Writers};
pub(crate) use hazard::Allowance;
pub use hazard::Hazard;
pub(crate) use history::{History, NO_PARTITION_ID, Spec, StoredSchema, next_id};
pub use layout::{PartitionField, PartitionTerm, SortField, SortTerm, Term, Transform};
pub(crate) use lineage::{Event, LINEAGE, Lineage, Link, Point, REWRITES, Record, Relatives, Spent, Standing};
pub(crate) use moment::{DAY_SECONDS, Moment, Zone};
pub use name::{Name, Path};
pub(crate) use name_index::NameIndex;
pub(crate) use name_mapping::{MappedField, NameMapping};
pub(crate) use numeral::{Numeral, parse_boolean, plain_number, without_blanks};
pub use plan::{Plan, PlannedStep, Status};
pub(crate) use property_values::why_invalid;
pub(crate) use rewrite::{
    Assignment, BoundUsing, Cause, Failure, MOST_EXAMPLES, Relayout, RewriteSpec, RewriteStats, Rows, StepIndex,
    StepStats, Tally, Trial,
};
pub(crate) use sql::quote;
pub use step::{Expiry, PartitionRef, Position, Step};
pub(crate) use target::Fit;
pub use target::Target;
pub(crate) use types::LONGEST_FIXED;
pub use types::Type;
pub(crate) use unstated::{Engine, REDACTED, Unstated};
pub(crate) use yaml::from_yaml;
