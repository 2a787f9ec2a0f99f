//! Work on data files as tasks of Apache DataFusion Ballista: its client, scheduler and executor, with our codec.

mod address;
mod client;
#[cfg(feature = "cli")]
pub(crate) mod executor;
mod plan;
#[cfg(feature = "cli")]
pub(crate) mod scheduler;

use std::time::Duration;

#[cfg(feature = "cli")]
pub(crate) use address::Address;
pub(crate) use client::Client;

/// The greatest size of a message. A request holds a table's schemas, and a reply the statistics of its new files.
const MESSAGE_BYTES: u32 = 256 << 20;

/// The silence after which an executor counts as lost. Tasks wait as long for a first or a new one.
const EXECUTOR_TIMEOUT: Duration = Duration::from_secs(15);
