//! A file on its way to an object store, in parts if it is large. Dropping it takes the parts back.

use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayloadMut, Result};
use tokio::task::JoinSet;

use super::runtime::{runtime, spawn};
use super::unfinished::Unfinished;

/// The size of every part but the last. R2 takes no others.
const PART_BYTES: usize = 10 << 20;
/// The parts of one file that are held in memory while the next is filled.
const PARTS_AHEAD: usize = 2;

pub(super) struct Upload {
    store: Arc<dyn ObjectStore>,
    path: Path,
    part: PutPayloadMut,
    multipart: Option<Multipart>,
}

impl Upload {
    pub fn new(store: Arc<dyn ObjectStore>, path: Path) -> Self {
        Self { store, path, part: PutPayloadMut::new(), multipart: None }
    }

    pub async fn append(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            if self.part.content_length() == PART_BYTES {
                let mut multipart = match self.multipart.take() {
                    Some(multipart) => multipart,
                    None => spawn(Multipart::begin(self.store.clone(), self.path.clone())).await?,
                };
                multipart.send(std::mem::take(&mut self.part)).await?;
                self.multipart = Some(multipart);
            }
            self.part.push(bytes.split_to(bytes.len().min(PART_BYTES - self.part.content_length())));
        }
        Ok(())
    }

    pub async fn finish(self) -> Result<()> {
        let Self { store, path, part, multipart } = self;
        let Some(mut multipart) = multipart else {
            return spawn(async move { store.put(&path, part.freeze()).await.map(drop) }).await;
        };
        multipart.send(part).await?;
        multipart.wait_for(0).await?;
        spawn(multipart.complete()).await
    }
}

/// An upload that the store keeps, and bills, until it is completed or aborted.
struct Multipart {
    open: Option<(Box<dyn MultipartUpload>, Unfinished)>,
    parts: JoinSet<Result<()>>,
}

impl Multipart {
    async fn begin(store: Arc<dyn ObjectStore>, path: Path) -> Result<Self> {
        let unfinished = Unfinished::new();
        Ok(Self { open: Some((store.put_multipart(&path).await?, unfinished)), parts: JoinSet::new() })
    }

    fn upload(&mut self) -> &mut dyn MultipartUpload {
        &mut *self.open.as_mut().expect("it is open until it is consumed").0
    }

    async fn send(&mut self, part: PutPayloadMut) -> Result<()> {
        self.wait_for(PARTS_AHEAD - 1).await?;
        let sent = self.upload().put_part(part.freeze());
        self.parts.spawn_on(sent, runtime().handle());
        Ok(())
    }

    /// Waits until no more than `count` parts are on their way.
    async fn wait_for(&mut self, count: usize) -> Result<()> {
        while self.parts.len() > count
            && let Some(sent) = tokio::task::unconstrained(self.parts.join_next()).await
        {
            sent??;
        }
        Ok(())
    }

    async fn complete(mut self) -> Result<()> {
        self.upload().complete().await?;
        self.open = None;
        Ok(())
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        let Some((mut upload, unfinished)) = self.open.take() else { return };
        let mut parts = std::mem::take(&mut self.parts);
        runtime().spawn(async move {
            parts.shutdown().await;
            // The statement has its own error to report.
            let _ = upload.abort().await;
            drop(unfinished);
        });
    }
}
