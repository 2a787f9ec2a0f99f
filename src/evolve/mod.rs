//! The pure core: definitions, targets, steps and their verdicts. Nothing here does I/O.

pub(crate) mod diff;
pub(crate) mod model;
pub(crate) mod plan;
pub(crate) mod settings;
pub(crate) mod syntax;
