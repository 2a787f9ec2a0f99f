//! The io module.
