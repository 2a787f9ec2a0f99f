//! The integration tests, in one binary so that DataFusion is linked once.

mod applying;
mod architecture;
mod catalogs;
#[cfg(all(unix, feature = "cluster"))]
mod cluster;
mod docs;
mod evolving;
mod lake;
mod migrations;
mod proxy;
mod public_api;
mod reading;
mod rewriting;
mod shell;
mod simulation;
mod support;
mod syntax;
mod targets;
mod values;
