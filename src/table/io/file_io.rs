//! [`FileAccess`] as the `iceberg` crate's storage.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use iceberg::io::{
    FileIO, FileIOBuilder, FileMetadata, FileRead, FileWrite, InputFile, OutputFile, Storage, StorageConfig,
    StorageFactory,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::disk::Staged;
use super::routes::{StorePath, StoreType};
use super::upload::Upload;
use super::{FileAccess, Properties, runtime};
use crate::error::Error;

impl FileAccess {
    pub(crate) fn file_io(&self) -> FileIO {
        match &self.routes.host_io {
            Some((io, _)) => io.clone(),
            None => FileIOBuilder::new(Arc::new(self.clone())).build(),
        }
    }
}

impl From<Error> for iceberg::Error {
    fn from(error: Error) -> Self {
        Self::new(iceberg::ErrorKind::Unexpected, "File access failed").with_source(error)
    }
}

/// Always fails, as it would write out credentials. The storage traits demand the implementation.
impl Serialize for FileAccess {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("FileAccess holds credentials, and cannot be serialized"))
    }
}

/// Always fails. The storage traits demand the implementation.
impl<'de> Deserialize<'de> for FileAccess {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(serde::de::Error::custom("FileAccess cannot be deserialized"))
    }
}

#[typetag::serde]
impl StorageFactory for FileAccess {
    fn build(&self, config: &StorageConfig) -> iceberg::Result<Arc<dyn Storage>> {
        let properties: Properties = config.props().iter().collect();
        Ok(Arc::new(if properties.0.is_empty() { self.clone() } else { self.clone().with_properties(&properties) }))
    }
}

#[async_trait]
#[typetag::serde]
impl Storage for FileAccess {
    async fn exists(&self, path: &str) -> iceberg::Result<bool> {
        Ok(Self::exists(self, path).await?)
    }

    async fn metadata(&self, path: &str) -> iceberg::Result<FileMetadata> {
        Ok(FileMetadata { size: self.length(path).await? })
    }

    async fn read(&self, path: &str) -> iceberg::Result<Bytes> {
        Ok(Self::read(self, path).await?)
    }

    async fn reader(&self, path: &str) -> iceberg::Result<Box<dyn FileRead>> {
        Ok(Box::new(Reader { files: self.clone(), location: path.into() }))
    }

    async fn write(&self, path: &str, bytes: Bytes) -> iceberg::Result<()> {
        Ok(Self::write(self, path, bytes).await?)
    }

    async fn writer(&self, path: &str) -> iceberg::Result<Box<dyn FileWrite>> {
        let target = self.writable(path)?;
        let sink = match target.kind.clone() {
            StoreType::Disk(path) => Sink::Disk(
                runtime::blocking(move || Staged::new(&path)).await.map_err(|error| target.disk_error(&error))?,
            ),
            StoreType::Remote { store, path, .. } => Sink::Store(Box::new(Upload::new(store, path))),
        };
        Ok(Box::new(Writer { target, sink: Some(sink), size: 0 }))
    }

    async fn delete(&self, path: &str) -> iceberg::Result<()> {
        Ok(Self::delete(self, path).await?)
    }

    async fn delete_prefix(&self, path: &str) -> iceberg::Result<()> {
        self.delete_stream(futures::stream::iter(self.list(path).await?).boxed()).await
    }

    async fn delete_stream(&self, mut paths: BoxStream<'static, String>) -> iceberg::Result<()> {
        while let Some(path) = paths.next().await {
            Self::delete(self, &path).await?;
        }
        Ok(())
    }

    fn new_input(&self, path: &str) -> iceberg::Result<InputFile> {
        Ok(InputFile::new(Arc::new(self.clone()), path.into()))
    }

    fn new_output(&self, path: &str) -> iceberg::Result<OutputFile> {
        Ok(OutputFile::new(Arc::new(self.clone()), path.into()))
    }
}

struct Reader {
    files: FileAccess,
    location: String,
}

#[async_trait]
impl FileRead for Reader {
    async fn read(&self, range: Range<u64>) -> iceberg::Result<Bytes> {
        Ok(self.files.read_range(&self.location, range).await?)
    }
}

/// A file that appears, whole and durable, when it is closed.
struct Writer {
    target: StorePath,
    /// The destination. It is gone after a failure, so that a file with a gap in it can never be closed.
    sink: Option<Sink>,
    size: u64,
}

enum Sink {
    Disk(Staged),
    Store(Box<Upload>),
}

impl Writer {
    fn sink(&mut self) -> Result<Sink, Error> {
        self.sink.take().ok_or_else(|| Error::Invalid(format!("{} is closed.", self.target.shown)))
    }
}

#[async_trait]
impl FileWrite for Writer {
    async fn write(&mut self, bytes: Bytes) -> iceberg::Result<()> {
        self.size += bytes.len() as u64;
        self.sink = Some(match self.sink()? {
            Sink::Disk(mut file) => runtime::blocking(move || file.append(&bytes).map(|()| Sink::Disk(file)))
                .await
                .map_err(|error| self.target.disk_error(&error))?,
            Sink::Store(mut upload) => {
                upload.append(bytes).await.map_err(|error| self.target.store_error(&error))?;
                Sink::Store(upload)
            }
        });
        Ok(())
    }

    async fn close(&mut self) -> iceberg::Result<FileMetadata> {
        match self.sink()? {
            Sink::Disk(file) => runtime::blocking(|| file.replace())
                .await
                .map_err(|error| Error::Storage { location: self.target.shown.clone(), message: error.to_string() })?,
            Sink::Store(upload) => upload.finish().await.map_err(|error| self.target.store_error(&error))?,
        }
        Ok(FileMetadata { size: self.size })
    }
}
