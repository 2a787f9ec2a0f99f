//! Creating a file that only one writer may create, and knowing afterwards who did.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutOptions, PutPayload};

use super::disk::{Staged, sync_folder_of};
use super::http::Delivery;
use super::routes::{StorePath, StoreType};
use super::{FileAccess, runtime};
use crate::error::{Error, Result};

/// The outcome of an attempt to create a file that other writers may create too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Race {
    Won,
    Lost,
    /// The file has our bytes, though we were refused. They came with another copy of our request, or from a writer
    /// who wanted the same.
    Tied,
}

impl FileAccess {
    /// Creates the file, or fails with [`Error::AlreadyExists`]. Of several writers, one succeeds.
    ///
    /// After a lost reply, the file is read back. If that fails too, the error is [`Error::UnknownOutcome`].
    pub async fn write_new(&self, location: &str, bytes: Bytes) -> Result<()> {
        match self.race(location, vec![bytes]).await? {
            Race::Won => Ok(()),
            _ => Err(Error::AlreadyExists(format!("{} exists already.", self.route(location)?.shown))),
        }
    }

    /// Creates a file of `parts`, one after another, unless it exists.
    pub(crate) async fn race(&self, location: &str, parts: Vec<Bytes>) -> Result<Race> {
        let target = self.writable(location)?;
        let StoreType::Disk(path) = target.kind.clone() else {
            return runtime::spawn(race_in_store(target, PutPayload::from_iter(parts).into())).await;
        };
        runtime::blocking(move || {
            let created = Staged::holding(&path, &parts).and_then(Staged::create);
            let failed =
                |error: std::io::Error| Error::Storage { location: target.shown.clone(), message: error.to_string() };
            if !created.map_err(failed)? {
                return Ok(Race::Lost);
            }
            sync_folder_of(&path).map(|()| Race::Won).map_err(|error| {
                Error::UnknownOutcome(format!("{} was written, but may not survive a power cut: {error}", target.shown))
            })
        })
        .await
    }

    /// Whether the store at `folder` refuses to create a file twice. Some look-alikes of S3 overwrite it.
    pub(crate) async fn honours_write_new(&self, folder: &str) -> Result<bool> {
        let probe = format!("{folder}/.probe-{}", uuid::Uuid::new_v4());
        let second = async {
            self.race(&probe, vec!["first".into()]).await?;
            self.race(&probe, vec!["second".into()]).await
        };
        let second = second.await;
        // A probe that stays behind does no harm.
        let _ = self.delete(&probe).await;
        match second {
            Err(Error::UnknownOutcome(message)) => Err(Error::Storage { location: super::redact(folder), message }),
            second => Ok(second? != Race::Won),
        }
    }
}

/// Creates an object unless it exists. Sending the same bytes again is safe, since at most one request can create it.
async fn race_in_store(target: StorePath, bytes: Bytes) -> Result<Race> {
    use object_store::Error::{AlreadyExists, NotFound, PermissionDenied, Precondition, Unauthenticated};
    let (store, path) = target.object()?;
    let delivery = Delivery::default();
    let mut options = PutOptions::from(PutMode::Create);
    options.extensions.insert(delivery.clone());
    let is_denied = |error: &object_store::Error| matches!(error, PermissionDenied { .. } | Unauthenticated { .. });
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(5)).with_factor(4.0);
    let mut waits = backoff.with_max_times(3).build();
    let mut is_first = true;
    loop {
        let Err(refusal) = store.put_opts(&path, bytes.clone().into(), options.clone()).await else {
            return Ok(Race::Won);
        };
        // S3 also answers "conflict" while another write is in flight, and that one may fail.
        let is_contended = matches!(refusal, AlreadyExists { .. } | Precondition { .. });
        if !is_contended && !delivery.was_sent() {
            return Err(target.store_error(&refusal));
        }
        let wait = waits.next();
        let error = match async { store.get(&path).await?.bytes().await }.await {
            Ok(stored) if stored != bytes => return Ok(Race::Lost),
            Ok(_) => return Ok(if is_contended && !delivery.is_uncertain() { Race::Tied } else { Race::Won }),
            Err(NotFound { .. }) if !delivery.is_uncertain() && (wait.is_none() || !is_contended) => {
                return Err(target.store_error(&refusal));
            }
            Err(error) if is_denied(&error) && is_denied(&refusal) && !delivery.is_uncertain() && is_first => {
                return Err(target.store_error(&refusal));
            }
            Err(NotFound { .. }) => refusal,
            Err(unreadable) => unreadable,
        };
        let Some(wait) = wait else {
            let shown = &target.shown;
            let error = target.store_error(&error);
            return Err(Error::UnknownOutcome(format!("It is not known whether {shown} was written. {error}")));
        };
        tokio::time::sleep(wait).await;
        is_first = false;
    }
}
