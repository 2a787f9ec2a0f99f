//! The differ, the planner and the commit loop. Their behaviour in SQL is in tests/slt.

mod embedding;
mod golden;
mod iceberg_host;
mod java;
mod laws;
mod metadata;
mod races;
pub mod random;
mod sizes;
mod stopping;
