//! Creating a file that only one writer may create, and knowing afterwards who did.

use std::time::Duration;

use bytes::Bytes;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutOptions, PutPayload};

use super::disk::{Staged, sync_folder_of};
use super::http::Doubt;
use super::routes::{StorePath, StoreType};
use super::{FileAccess, runtime};
use crate::error::{Error, Result};

/// Who created a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Race {
    Won,
    Lost,
    /// The file has our bytes, though we were refused. They came with another copy of our request, or from a writer
    /// who wanted the same.
    Tied,
}

const ATTEMPTS: u32 = 4;

impl FileAccess {
    /// Creates the file, or fails with [`Error::AlreadyExists`]. Of several writers, one succeeds.
    ///
    /// A lost reply is settled by reading back. If that fails too, the error is [`Error::UnknownOutcome`].
    pub async fn write_new(&self, location: &str, bytes: Bytes) -> Result<()> {
        match self.race(location, vec![bytes]).await? {
            Race::Won => Ok(()),
            _ => Err(Error::AlreadyExists(format!("{} exists already.", self.route(location)?.shown))),
        }
    }

    /// The file is `parts`, one after another.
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

/// Sending the same bytes again is safe, since at most one request can create the object.
async fn race_in_store(target: StorePath, bytes: Bytes) -> Result<Race> {
    use object_store::Error::{AlreadyExists, NotFound, PermissionDenied, Precondition, Unauthenticated};
    let (store, path) = target.object()?;
    let (doubt, mut options) = (Doubt::default(), PutOptions::from(PutMode::Create));
    options.extensions.insert(doubt.clone());
    let is_denied = |error: &object_store::Error| matches!(error, PermissionDenied { .. } | Unauthenticated { .. });
    let mut attempt = 0;
    loop {
        let Err(refusal) = store.put_opts(&path, bytes.clone().into(), options.clone()).await else {
            return Ok(Race::Won);
        };
        // S3 also answers "conflict" while another write is in flight, and that one may fail.
        let is_contended = matches!(refusal, AlreadyExists { .. } | Precondition { .. });
        if !is_contended && !doubt.was_sent() {
            return Err(target.store_error(&refusal));
        }
        attempt += 1;
        let is_last = attempt == ATTEMPTS;
        let error = match async { store.get(&path).await?.bytes().await }.await {
            Ok(stored) if stored != bytes => return Ok(Race::Lost),
            Ok(_) => return Ok(if is_contended && !doubt.is_raised() { Race::Tied } else { Race::Won }),
            Err(NotFound { .. }) if !doubt.is_raised() && (is_last || !is_contended) => {
                return Err(target.store_error(&refusal));
            }
            Err(error) if is_denied(&error) && is_denied(&refusal) && !doubt.is_raised() && attempt == 1 => {
                return Err(target.store_error(&refusal));
            }
            Err(NotFound { .. }) => refusal,
            Err(unreadable) => unreadable,
        };
        if is_last {
            let (shown, error) = (&target.shown, target.store_error(&error));
            return Err(Error::UnknownOutcome(format!("It is not known whether {shown} was written. {error}")));
        }
        tokio::time::sleep(Duration::from_millis(4u64.pow(attempt - 1) * 5)).await;
    }
}
