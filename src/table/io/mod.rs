//! Locations to bytes: local disks, object stores and web servers.

mod access;
mod aws;
mod cloud;
mod create;
mod disk;
mod expiring;
mod file_io;
pub(crate) mod google;
mod host_store;
mod http;
mod location;
mod output;
mod part_copy;
mod patience;
mod properties;
mod routes;
mod runtime;
mod s3_writes;
mod tls;
mod unfinished;
mod uplink;
mod upload;
mod vended;

pub(crate) use access::ListedFile;
pub(crate) use access::found;
pub use access::{Children, FileAccess};
pub(crate) use aws::Aws;
pub(crate) use cloud::endpoint;
pub(crate) use create::Race;
pub(crate) use expiring::Expiring;
#[cfg(any(feature = "hive", feature = "sql-catalog"))]
pub(crate) use http::Timeouts;
pub(crate) use http::{Redirects, RequestSigner, Transport, causes, http_client, may_have_arrived};
pub(crate) use location::{is_relative, redact};
pub(crate) use output::{Original, Output, PIECE_BYTES};
pub(crate) use properties::Properties;
pub(crate) use runtime::{detach, in_parallel, runtime, spawn};
pub(crate) use s3_writes::WriteSettings;
pub(crate) use tls::Tls;
pub(crate) use unfinished::{CLEANUP_TIME, LaterFiles, Unfinished};
pub(crate) use vended::{StorageCredential, Vendor};
