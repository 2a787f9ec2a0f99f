//! The migration module.
