//! A new file that is written from start to end, of new bytes and of ranges of another file.

use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::io::{FileMetadata, FileWrite};
use itertools::Itertools;

use super::disk::Staged;
use super::part_copy::CopySource;
use super::routes::{StorePath, StoreType};
use super::upload::{Upload, UploadError};
use super::{FileAccess, Unfinished, in_parallel, runtime};
use crate::error::{Error, Result};

/// The size of the pieces in which bytes are best handed to an [`Output`].
pub(crate) const PIECE_BYTES: usize = 4 << 20;
/// The number of pieces of another file that are fetched ahead.
const PIECES_AHEAD: usize = 3;
/// The most that a copy on disk does between two chances to stop it. Each may wait for a core that is encoding.
const STRETCH_BYTES: usize = 64 << 20;

/// A file that appears, whole and durable, when it is closed.
pub(crate) struct Output {
    files: FileAccess,
    target: StorePath,
    /// The destination. It is gone after a failure, so that a file with a gap in it can never be closed.
    sink: Option<Sink>,
    size: u64,
}

enum Sink {
    Disk(Staged),
    Store(Box<Upload>),
    Host(Box<dyn FileWrite>),
}

/// A file that an [`Output`] takes ranges of.
#[derive(Clone)]
pub(crate) struct Original {
    location: Arc<str>,
    in_store: Option<CopySource>,
}

impl Original {
    /// Whether the store is to copy its ranges. If it then does not, the output fails with [`Error::Unsupported`].
    pub fn is_copied_in_store(&self) -> bool {
        self.in_store.is_some()
    }

    /// The same file, whose bytes pass through this process.
    pub fn fetched(self) -> Self {
        Self { in_store: None, ..self }
    }

    fn ends_early(&self) -> Error {
        Error::Damaged { location: self.location.to_string(), message: "it ends early".into() }
    }
}

impl FileAccess {
    pub(crate) async fn create(&self, location: &str) -> Result<Output> {
        let target = self.writable(location)?;
        let sink = match (&self.routes.host_io, target.kind.clone()) {
            (Some((io, _)), _) => Sink::Host(io.new_output(location)?.writer().await?),
            (None, StoreType::Disk(path)) => {
                let unfinished = Unfinished::new();
                let staged = runtime::blocking(move || Staged::new(&path, unfinished)).await;
                Sink::Disk(staged.map_err(|error| target.disk_error(&error))?)
            }
            (None, StoreType::Remote { store, path, .. }) => Sink::Store(Box::new(Upload::new(store, path))),
        };
        Ok(Output { files: self.clone(), target, sink: Some(sink), size: 0 })
    }

    /// The file at `location`, for an output at `target`.
    pub(crate) fn original(&self, location: &str, target: &str) -> Result<Original> {
        Ok(Original { location: location.into(), in_store: self.routes.copy_source(location, target)? })
    }
}

impl Output {
    pub async fn append(&mut self, bytes: Bytes) -> Result<()> {
        self.size += bytes.len() as u64;
        self.sink = Some(match self.sink()? {
            Sink::Disk(mut file) => runtime::blocking(move || file.append(&bytes).map(|()| Sink::Disk(file)))
                .await
                .map_err(|error| self.target.disk_error(&error))?,
            Sink::Store(mut upload) => {
                upload.append(bytes).await.map_err(|error| self.upload_error(error))?;
                Sink::Store(upload)
            }
            Sink::Host(mut file) => file.write(bytes).await.map(|()| Sink::Host(file))?,
        });
        Ok(())
    }

    /// Appends these ranges of `original`. Where the store can copy them, they are not read.
    pub async fn copy(&mut self, original: &Original, ranges: Vec<Range<u64>>) -> Result<()> {
        let source = self.files.route(&original.location)?;
        if let (StoreType::Disk(path), StoreType::Disk(_)) = (source.kind.clone(), &self.target.kind) {
            return self.copy_on_disk(original, &source, path, ranges).await;
        }
        let mut to_fetch = vec![];
        for range in ranges {
            let waiting = to_fetch.iter().map(length).sum();
            let lead = match &self.sink {
                Some(Sink::Store(upload)) => upload.lead(waiting, length(&range)),
                _ => None,
            };
            let (Some(source), Some(lead)) = (&original.in_store, lead) else {
                to_fetch.push(range);
                continue;
            };
            to_fetch.push(range.start..range.start + lead);
            self.fetch(original, std::mem::take(&mut to_fetch)).await?;
            self.copy_in_store(source, range.start + lead..range.end).await?;
        }
        self.fetch(original, to_fetch).await
    }

    /// Makes the file appear, and gives its size.
    pub async fn finish(&mut self) -> Result<u64> {
        match self.sink()? {
            Sink::Disk(file) => runtime::blocking(|| file.replace())
                .await
                .map_err(|error| Error::Storage { location: self.target.shown.clone(), message: error.to_string() })?,
            Sink::Store(upload) => upload.finish().await.map_err(|error| self.upload_error(error))?,
            Sink::Host(mut file) => _ = file.close().await?,
        }
        Ok(self.size)
    }

    async fn copy_on_disk(
        &mut self,
        original: &Original,
        source: &StorePath,
        path: PathBuf,
        ranges: Vec<Range<u64>>,
    ) -> Result<()> {
        let mut parts = ranges.into_iter().flat_map(|range| pieces(range, STRETCH_BYTES)).peekable();
        while parts.peek().is_some() {
            let Sink::Disk(mut file) = self.sink()? else { unreachable!("a path on disk has a staged file") };
            let (path, mut bytes) = (path.clone(), 0);
            let fits = |part: &Range<u64>| {
                bytes += length(part);
                bytes <= STRETCH_BYTES as u64
            };
            let stretch = parts.peeking_take_while(fits).collect_vec();
            self.size += stretch.iter().map(length).sum::<u64>();
            let copy =
                move |from| stretch.into_iter().try_for_each(|part| file.append_from(&from, part)).map(|()| file);
            let copied = runtime::blocking(|| File::open(path).map(copy)).await;
            self.sink = match copied.map_err(|error| source.disk_error(&error))? {
                Ok(file) => Some(Sink::Disk(file)),
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(original.ends_early()),
                Err(error) => return Err(self.target.disk_error(&error)),
            };
        }
        Ok(())
    }

    async fn copy_in_store(&mut self, source: &CopySource, range: Range<u64>) -> Result<()> {
        let Sink::Store(mut upload) = self.sink()? else { unreachable!("only an upload gives a lead") };
        self.size += length(&range);
        upload.copy(source, range).await.map_err(|error| self.upload_error(error))?;
        self.sink = Some(Sink::Store(upload));
        Ok(())
    }

    async fn fetch(&mut self, original: &Original, ranges: Vec<Range<u64>>) -> Result<()> {
        let shared = (self.files.clone(), original.clone());
        let fetch = move |piece: Range<u64>| {
            let (files, original) = shared.clone();
            in_parallel(async move {
                let bytes = files.read_range(&original.location, piece.clone()).await?;
                if bytes.len() as u64 == length(&piece) { Ok(bytes) } else { Err(original.ends_early()) }
            })
        };
        let all = ranges.into_iter().flat_map(|range| pieces(range, PIECE_BYTES)).collect_vec();
        let mut fetched = stream::iter(all).map(fetch).buffered(PIECES_AHEAD).boxed();
        while let Some(bytes) = fetched.try_next().await.inspect_err(|_| self.sink = None)? {
            self.append(bytes).await?;
        }
        Ok(())
    }

    fn sink(&mut self) -> Result<Sink> {
        self.sink.take().ok_or_else(|| Error::Invalid(format!("{} is closed.", self.target.shown)))
    }

    fn upload_error(&self, error: UploadError) -> Error {
        match error {
            UploadError::Store(error) => self.target.store_error(&error),
            UploadError::NotCopied => Error::Unsupported(format!("The store did not copy into {}.", self.target.shown)),
        }
    }
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

fn pieces(range: Range<u64>, bytes: usize) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(bytes).map(move |start| start..end.min(start + bytes as u64))
}

#[async_trait]
impl FileWrite for Output {
    async fn write(&mut self, bytes: Bytes) -> iceberg::Result<()> {
        Ok(self.append(bytes).await?)
    }

    async fn close(&mut self) -> iceberg::Result<FileMetadata> {
        Ok(FileMetadata { size: self.finish().await? })
    }
}
