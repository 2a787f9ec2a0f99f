//! Rows and data files: computing, reading, writing and rewriting them, here or on a cluster.

mod bind;
#[cfg(feature = "cluster")]
pub(crate) mod cluster;
pub(crate) mod expiry;
pub(crate) mod rewrite;
pub(crate) mod scan;
pub(crate) mod values;
pub(crate) mod workers;
pub(crate) mod write;
