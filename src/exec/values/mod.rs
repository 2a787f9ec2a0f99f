//! Values that are right, or refused: one set of rules for every route into a table, and for queries.
//!
//! DataFusion plans a statement in our [`dialect`]. Then [`rules`] gives each expression its types, and replaces what
//! would give a wrong value, by the table of [`functions`]. A replacement is a [`kernel`], which says what became of
//! each row. Last, the store [`assignment`] casts the values to their columns.

mod arrays;
mod assignment;
mod cast;
mod clock;
mod dialect;
mod evaluator;
mod exact;
mod family;
pub(crate) mod faults;
mod functions;
mod kernel;
mod outcome;
mod rules;
mod typed;

pub(crate) use self::arrays::{in_form, longs};
pub(crate) use self::assignment::{assign, assign_by_name, assign_or_default};
pub(crate) use self::cast::CastKind;
pub(crate) use self::dialect::{Spelling, planning_state, rebuilt, unknown_function};
pub(crate) use self::evaluator::Evaluator;
pub(crate) use self::outcome::{Outcome, Outcomes};
pub(crate) use self::rules::{Purpose, Rules};

/// Returns early with [`crate::Error::Invalid`], inside DataFusion's error.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Error::Invalid(format!($($message)*)).into())
    };
}
use refuse;
