//! The messages between a client and an executor: a line with the version, and then JSON.
//!
//! The JSON may change with any release. The first line never does.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::outline::Outline;
use crate::error::{Error, Result};
use crate::evolve::model::from_deep_json;

const VERSION: &str = concat!("datafusion-evolve ", env!("CARGO_PKG_VERSION"));

/// Some tasks of one job.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub kind: String,
    pub(super) table: Outline,
    pub(super) settings: Box<RawValue>,
    pub(super) tasks: Vec<Box<RawValue>>,
}

/// An output for each task, or why one has none.
type Reply<T> = std::result::Result<T, RemoteError>;

/// An [`Error`], so far as callers tell its kinds apart.
#[derive(Serialize, Deserialize)]
enum RemoteError {
    NotFound(String),
    Unsupported(String),
    Storage { location: String, message: String },
    Damaged { location: String, message: String },
    Other(String),
}

impl Request {
    pub(super) fn to_message(&self) -> String {
        format!("{VERSION}\n{}", to_json(self))
    }
}

/// Answers a message, on the executor. `work` gives the outputs of a request, which it sees only if that is of this
/// version.
#[cfg_attr(not(feature = "cluster"), allow(dead_code))]
pub(crate) async fn answer<F>(executor: &str, message: &str, work: impl FnOnce(Request) -> F) -> String
where
    F: Future<Output = Result<Box<RawValue>>>,
{
    let outputs = async { work(open(message, "client")?).await };
    format!("{VERSION}\n{}", to_json(outputs.await.map_err(|error| RemoteError::new(error, executor))))
}

/// Reads an executor's reply, on the client.
pub(super) fn read_reply<T: DeserializeOwned>(message: &str) -> Result<T> {
    Ok(open::<Reply<T>>(message, "executor")??)
}

fn open<T: DeserializeOwned>(message: &str, sender: &str) -> Result<T> {
    match message.split_once('\n').unwrap_or_default() {
        (VERSION, json) => from_json(json),
        (other, _) => Err(Error::Invalid(format!(
            "This is {VERSION}, and the cluster's {sender} is {other:.50}. Run one version on both."
        ))),
    }
}

pub(super) fn to_json(value: impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(&value).expect("a message has only strings and numbers as keys")
}

pub(super) fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    from_deep_json(json.as_bytes()).map_err(|fault| {
        Error::Invalid(format!("The client and an executor are different builds of {VERSION}: {fault}."))
    })
}

impl RemoteError {
    fn new(mut error: Error, executor: &str) -> Self {
        if matches!(error, Error::NotFound(_) | Error::Storage { .. }) {
            error = error.after(&format!(
                "The executor at {executor} found this. It reaches files with its own -P settings, not the client's."
            ));
        }
        match error {
            Error::NotFound(text) => Self::NotFound(text),
            Error::Unsupported(text) => Self::Unsupported(text),
            Error::Storage { location, message } => Self::Storage { location, message },
            Error::Damaged { location, message } => Self::Damaged { location, message },
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<RemoteError> for Error {
    fn from(fault: RemoteError) -> Self {
        match fault {
            RemoteError::NotFound(text) => Self::NotFound(text),
            RemoteError::Unsupported(text) => Self::Unsupported(text),
            RemoteError::Storage { location, message } => Self::Storage { location, message },
            RemoteError::Damaged { location, message } => Self::Damaged { location, message },
            RemoteError::Other(text) => Self::Invalid(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_client_and_an_executor_of_different_versions_refuse_each_other_by_name() {
        let other = "datafusion-evolve 0.0.9\n{\"a later\": \"format\"}";
        let refusal = |sender| format!("This is {VERSION}, and the cluster's {sender} is datafusion-evolve 0.0.9.");

        let reply = answer("a", other, async |_| panic!("the request was run")).await;
        assert!(reply.starts_with(&format!("{VERSION}\n")) && reply.contains(&refusal("client")), "{reply}");
        let error = read_reply::<Vec<u8>>(other).unwrap_err().to_string();
        assert!(error.starts_with(&refusal("executor")), "{error}");
    }
}
