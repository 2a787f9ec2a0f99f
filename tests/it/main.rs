//! The integration tests, in one binary so that DataFusion is linked once.

mod catalogs;
mod migrations;
mod reading;
mod shell;
mod slt;
mod support;
mod syntax;
mod targets;
