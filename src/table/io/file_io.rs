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

use super::{FileAccess, Properties};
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
        Ok(Box::new(self.create(path).await?))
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
