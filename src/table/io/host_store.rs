//! An application's `FileIO` as an object store, so that its tables are reached as it reaches them.

use std::fmt;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use iceberg::io::FileIO;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

/// A store that can get, put and delete, which is all that `FileIO` can.
#[derive(Clone)]
pub(super) struct HostStore {
    pub io: FileIO,
    /// The prefix that turns a key back into a location.
    pub root: String,
}

impl HostStore {
    fn location(&self, path: &Path) -> String {
        format!("{}{path}", self.root)
    }

    fn lacks(&self, operation: &str) -> Error {
        Error::NotImplemented { operation: operation.into(), implementer: self.to_string() }
    }
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Generic { store: "FileIO", source: error.into() }
}

#[async_trait]
impl ObjectStore for HostStore {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let input = self.io.new_input(self.location(path)).map_err(failed)?;
        let size = match input.metadata().await {
            Ok(metadata) => metadata.size,
            Err(error) if input.exists().await.is_ok_and(|exists| !exists) => {
                return Err(Error::NotFound { path: path.to_string(), source: error.into() });
            }
            Err(error) => return Err(failed(error)),
        };
        let range = options.range.map_or(Ok(0..size), |range| range.as_range(size)).map_err(failed)?;
        let wanted = range.clone();
        let body = futures::stream::once(async move { input.reader().await?.read(wanted).await });
        Ok(GetResult {
            payload: GetResultPayload::Stream(body.map(|bytes| bytes.map_err(failed)).boxed()),
            meta: ObjectMeta {
                location: path.clone(),
                last_modified: Default::default(),
                size,
                e_tag: None,
                version: None,
            },
            range,
            attributes: Default::default(),
        })
    }

    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        if options.mode != PutMode::Overwrite {
            return Err(self.lacks("a conditional write"));
        }
        self.io.new_output(self.location(path)).map_err(failed)?.write(payload.into()).await.map_err(failed)?;
        Ok(PutResult { e_tag: None, version: None })
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let delete = |(store, path): (Self, Result<Path>)| async move {
            let path = path?;
            store.io.delete(store.location(&path)).await.map(|()| path).map_err(failed)
        };
        futures::stream::repeat(self.clone()).zip(paths).then(delete).boxed()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(self.lacks("a write in parts"))
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        futures::stream::iter([Err(self.lacks("listing"))]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(self.lacks("listing"))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(self.lacks("copying"))
    }
}

impl fmt::Display for HostStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "FileIO({})", self.root)
    }
}

/// Not derived, since the `Debug` of `FileIO` prints its credentials.
impl fmt::Debug for HostStore {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
