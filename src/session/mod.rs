//! What DataFusion sees: the session, its statements, and the tables that it reads and writes.

pub(crate) mod engine;
mod load;
pub(crate) mod provider;
mod rules;
