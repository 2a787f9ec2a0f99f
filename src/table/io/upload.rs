//! A file on its way to an object store, in parts if it is large. Dropping it takes the parts back.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::task::JoinSet;

use super::causes;
use super::part_copy::{Copied, CopySource};
use super::runtime::{runtime, spawn};
use super::unfinished::Unfinished;

/// The size of every part but the last, unless the store copies some. R2 takes no others.
const PART_BYTES: u64 = 10 << 20;
/// S3's minimum for every part but the last.
const LEAST_PART_BYTES: u64 = 5 << 20;
/// The most that the store copies in one request, which it must answer within the request timeout.
const MOST_COPIED_BYTES: u64 = 32 << 20;
/// The parts of one file that are held in memory while the next is filled.
const PARTS_AHEAD: usize = 2;
/// The parts of one file that the store copies at a time.
const COPIES_AHEAD: usize = 8;

pub(super) enum UploadError {
    Store(object_store::Error),
    /// The store did not make the file of copied parts. It may still take their bytes.
    NotCopied,
}

type Result<T> = std::result::Result<T, UploadError>;

impl<E: Into<object_store::Error>> From<E> for UploadError {
    fn from(error: E) -> Self {
        Self::Store(error.into())
    }
}

pub(super) struct Upload {
    store: Arc<dyn ObjectStore>,
    path: Path,
    /// The bytes that are in no part yet, and their number.
    unsent: VecDeque<Bytes>,
    unsent_bytes: u64,
    multipart: Option<Multipart>,
    /// The object that parts have been copied from, and those parts.
    source: Option<CopySource>,
    copied: Vec<Copied>,
    size: u64,
    /// Shared with the tasks that begin and abort its multipart upload, which may outlive it.
    unfinished: Arc<Unfinished>,
}

impl Upload {
    pub fn new(store: Arc<dyn ObjectStore>, path: Path) -> Self {
        Self {
            store,
            path,
            unsent: VecDeque::new(),
            unsent_bytes: 0,
            multipart: None,
            source: None,
            copied: vec![],
            size: 0,
            unfinished: Arc::new(Unfinished::new()),
        }
    }

    pub async fn append(&mut self, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        self.unsent_bytes += bytes.len() as u64;
        self.unsent.push_back(bytes);
        // What is left before a copied part must be a part itself.
        let kept = if self.source.is_some() { LEAST_PART_BYTES } else { 0 };
        while self.unsent_bytes > PART_BYTES + kept {
            self.send(PART_BYTES).await?;
        }
        Ok(())
    }

    /// How much of a range of this `length` must be appended, after `waiting` other bytes, before the store can copy
    /// the rest. `None` if the rest is too small for a part.
    pub fn lead(&self, waiting: u64, length: u64) -> Option<u64> {
        let before = self.unsent_bytes + waiting;
        let left = if self.source.is_some() { before } else { before % PART_BYTES };
        let lead = if left == 0 { 0 } else { LEAST_PART_BYTES.saturating_sub(left) };
        (length >= lead + LEAST_PART_BYTES).then_some(lead)
    }

    /// Has the store append a range of `source`, whose [`Self::lead`] has been appended.
    pub async fn copy(&mut self, source: &CopySource, range: Range<u64>) -> Result<()> {
        self.source = Some(source.clone());
        if self.unsent_bytes > 0 {
            self.send(self.unsent_bytes).await?;
        }
        let mut start = range.start;
        for parts_left in (1..=(range.end - range.start).div_ceil(MOST_COPIED_BYTES)).rev() {
            let end = start + (range.end - start) / parts_left;
            self.multipart().await?.copy(source, start..end).await?;
            self.copied.push((start..end, self.size));
            self.size += end - start;
            start = end;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        let last = self.take(self.unsent_bytes);
        let Self { store, path, multipart, source, copied, size, .. } = self;
        let Some(mut multipart) = multipart else {
            return Ok(spawn(async move { store.put(&path, last).await.map(drop) }).await?);
        };
        if last.content_length() > 0 {
            multipart.send(last).await?;
        }
        wait_for(&mut multipart.copies, 0).await?;
        wait_for(&mut multipart.parts, 0).await?;
        spawn(async move {
            let completed = multipart.complete().await;
            let Some(source) = source else { return Ok(completed?) };
            match completed {
                // R2 copies parts, and only now refuses them for their different sizes.
                Err(error) if ["InvalidPart", "EntityTooSmall"].iter().any(|code| causes(&error).contains(code)) => {}
                Err(error) => return Err(error.into()),
                Ok(()) if source.is_intact(&*store, &path, size, &copied).await => return Ok(()),
                Ok(()) => {}
            }
            source.note_refusal();
            Err(UploadError::NotCopied)
        })
        .await
    }

    async fn send(&mut self, length: u64) -> Result<()> {
        let part = self.take(length);
        self.multipart().await?.send(part).await
    }

    /// The first of the unsent bytes.
    fn take(&mut self, mut length: u64) -> PutPayload {
        self.unsent_bytes -= length;
        let mut taken = vec![];
        while length > 0
            && let Some(mut first) = self.unsent.pop_front()
        {
            if first.len() as u64 > length {
                self.unsent.push_front(first.split_off(length as usize));
            }
            length -= first.len() as u64;
            taken.push(first);
        }
        taken.into_iter().collect()
    }

    async fn multipart(&mut self) -> Result<&mut Multipart> {
        let multipart = match self.multipart.take() {
            Some(multipart) => multipart,
            None => spawn(Multipart::begin(self.store.clone(), self.path.clone(), self.unfinished.clone())).await?,
        };
        Ok(self.multipart.insert(multipart))
    }
}

/// An upload that the store keeps, and bills, until it is completed or aborted.
struct Multipart {
    open: Option<(Box<dyn MultipartUpload>, Arc<Unfinished>)>,
    parts: JoinSet<Result<()>>,
    copies: JoinSet<Result<()>>,
}

impl Multipart {
    async fn begin(store: Arc<dyn ObjectStore>, path: Path, unfinished: Arc<Unfinished>) -> Result<Self> {
        let open = Some((store.put_multipart(&path).await?, unfinished));
        Ok(Self { open, parts: JoinSet::new(), copies: JoinSet::new() })
    }

    fn upload(&mut self) -> &mut dyn MultipartUpload {
        &mut *self.open.as_mut().expect("it is open until it is consumed").0
    }

    async fn send(&mut self, part: PutPayload) -> Result<()> {
        wait_for(&mut self.parts, PARTS_AHEAD - 1).await?;
        let sent = self.upload().put_part(part);
        self.parts.spawn_on(async { Ok(sent.await?) }, runtime().handle());
        Ok(())
    }

    async fn copy(&mut self, source: &CopySource, range: Range<u64>) -> Result<()> {
        wait_for(&mut self.copies, COPIES_AHEAD - 1).await?;
        let copied = source.clone().fill(self.upload().put_part(PutPayload::new()), range);
        self.copies.spawn_on(async { copied.await.then_some(()).ok_or(UploadError::NotCopied) }, runtime().handle());
        Ok(())
    }

    async fn complete(mut self) -> object_store::Result<()> {
        self.upload().complete().await?;
        self.open = None;
        Ok(())
    }
}

/// Waits until no more than `count` of the parts are on their way.
async fn wait_for(parts: &mut JoinSet<Result<()>>, count: usize) -> Result<()> {
    while parts.len() > count
        && let Some(sent) = tokio::task::unconstrained(parts.join_next()).await
    {
        sent??;
    }
    Ok(())
}

impl Drop for Multipart {
    fn drop(&mut self) {
        let Some((mut upload, unfinished)) = self.open.take() else { return };
        let running = [&mut self.parts, &mut self.copies].map(std::mem::take);
        runtime().spawn(async move {
            for mut parts in running {
                parts.shutdown().await;
            }
            // The statement has its own error to report.
            let _ = upload.abort().await;
            drop(unfinished);
        });
    }
}
