//! What a statement gives back.

use datafusion::prelude::DataFrame;

use crate::evolve::model::Plan;
use crate::workflow::changeset::Effect;

/// What one statement gave.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The statement's rows. Collecting them, however often, repeats no change.
    pub frame: DataFrame,
    /// What the rows are.
    pub kind: OutcomeKind,
    /// The plans that the rows show, if it planned any.
    pub plans: Vec<Plan>,
    /// What its user should be told besides, such as that a write was skipped.
    pub notices: Vec<String>,
    pub(crate) effects: Vec<Effect>,
}

/// What the rows of an [`Outcome`] are. Only a query has work left to do when they are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutcomeKind {
    /// The result of a query, or of a statement that shows something.
    Query,
    /// The number of rows that an `INSERT` added. A dry run has no row.
    Insert,
    /// The steps of plans.
    Plans,
    /// Nothing, or a count: the statement was run for its effect.
    Effect,
}
