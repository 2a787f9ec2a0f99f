//! The one type through which files are read and written.

use std::collections::BTreeMap;
use std::ops::Range;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::routes::{Routes, StorePath};
use super::{Properties, disk};
use crate::error::{Error, Result};

/// The number of files that [`FileAccess::read_many`] has in flight.
const CONCURRENT_READS: usize = 16;

/// Reads and writes files by location: local paths, `file:`, `s3:`, `gs:`, `abfs:`, `wasb:` and, read-only, `http:`.
///
/// Its futures run on any executor. Clones share their connections.
///
/// ```
/// # futures::executor::block_on(async {
/// # let folder = tempfile::tempdir().unwrap();
/// # let copy = folder.path().to_str().unwrap();
/// let files = datafusion_evolve::FileAccess::new([("s3.region", "eu-west-1")]).with_rebase("s3://lake", copy);
/// files.write("s3://lake/notes/a.txt", "hello".into()).await?;
/// assert_eq!(files.read_range(&format!("{copy}/notes/a.txt"), 1..3).await?, "el");
/// # Ok::<(), datafusion_evolve::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug, Default)]
pub struct FileAccess {
    pub(super) routes: Arc<Routes>,
}

/// The direct children of a folder, by name and in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Children {
    /// The names of its files.
    pub files: Vec<String>,
    /// The names of its folders.
    pub folders: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ListedFile {
    pub location: String,
    pub size: u64,
    pub modified_ms: i64,
}

impl FileAccess {
    /// File access with these storage properties, under their Iceberg names. What they leave open comes from the
    /// environment.
    pub fn new(properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        Self::default().with_properties(&properties.into_iter().collect::<Properties>())
    }

    /// Redirects the locations under `old` to `new`. It matches whole path segments, and the first match wins.
    pub fn with_rebase(self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.change(|routes| routes.rebases.push((old.into(), new.into())))
    }

    /// Resolves relative locations against a table's `location`, and not the working directory.
    pub fn with_table_location(self, location: impl Into<String>) -> Self {
        self.change(|routes| routes.table = Some(location.into()))
    }

    /// The resolved form of `location`: a plain absolute path for a local file, else a URL.
    pub fn absolute(&self, location: &str) -> Result<String> {
        self.routes.absolute(location)
    }

    /// The properties in effect for `location`, vended credentials included.
    pub fn properties(&self, location: &str) -> BTreeMap<String, String> {
        self.routes.properties.with(&self.vended_properties(location)).0
    }

    /// The whole file. Fails with [`Error::NotFound`] if there is none.
    pub async fn read(&self, location: &str) -> Result<Bytes> {
        let remote = |store: Store, path| async move { store.get(&path).await?.bytes().await };
        self.route(location)?.either(|path| fs::read(path).map(Bytes::from), remote).await
    }

    /// A part of the file, cut short if the file ends within it.
    pub async fn read_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        if range.start == range.end {
            return Ok(Bytes::new());
        }
        let wanted = range.clone();
        let remote = |store: Store, path| async move { store.get_range(&path, wanted).await };
        self.route(location)?.either(|path| disk::read_range(path, range).map(Bytes::from), remote).await
    }

    /// Several parts of the file. Those that lie close together share a request.
    pub async fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let wanted: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
        let read = |store: Store, path| async move { store.get_ranges(&path, &wanted).await };
        let mut parts = self.route(location)?.in_store(read).await?.into_iter();
        Ok(ranges.iter().map(|range| if range.is_empty() { None } else { parts.next() }.unwrap_or_default()).collect())
    }

    /// The files in the order given, with several being read at a time.
    pub fn read_many<L: Into<String>, I: IntoIterator<Item = L>>(
        &self,
        locations: I,
    ) -> impl Stream<Item = Result<Bytes>> + Send + Unpin + use<L, I> {
        let reads: Vec<(Self, String)> =
            locations.into_iter().map(|location| (self.clone(), location.into())).collect();
        let read = |(files, location): (Self, String)| async move { files.read(&location).await };
        futures::stream::iter(reads).map(read).buffered(CONCURRENT_READS).boxed()
    }

    /// The file's size in bytes.
    pub async fn length(&self, location: &str) -> Result<u64> {
        let local = |path: &std::path::Path| match fs::metadata(path)? {
            file if file.is_dir() => Err(io::ErrorKind::NotFound.into()),
            file => Ok(file.len()),
        };
        self.route(location)?.either(local, |store, path| async move { Ok(store.head(&path).await?.size) }).await
    }

    /// A text that changes whenever the file's bytes do.
    pub async fn fingerprint(&self, location: &str) -> Result<String> {
        let local = |path: &std::path::Path| {
            let file = fs::metadata(path)?;
            // A program can set the time of modification back, but not this one.
            #[cfg(unix)]
            let changed = (file.ctime(), file.ctime_nsec());
            #[cfg(not(unix))]
            let changed = file.modified()?;
            Ok(format!("{} {changed:?}", file.len()))
        };
        let remote = |store: Arc<dyn ObjectStore>, path| async move {
            let file = store.head(&path).await?;
            Ok(format!("{} {} {:?}", file.size, file.last_modified, file.e_tag))
        };
        self.route(location)?.either(local, remote).await
    }

    /// Whether a file is there. A folder is not a file.
    pub async fn exists(&self, location: &str) -> Result<bool> {
        Ok(found(self.length(location).await)?.is_some())
    }

    /// Creates or replaces the file. It appears whole, and is on disk when this returns.
    pub async fn write(&self, location: &str, bytes: Bytes) -> Result<()> {
        self.put(location, bytes, disk::write).await
    }

    /// As [`Self::write`], for a file that may be lost.
    pub(crate) async fn write_unsynced(&self, location: &str, bytes: Bytes) -> Result<()> {
        self.put(location, bytes, disk::write_unsynced).await
    }

    async fn put(
        &self,
        location: &str,
        bytes: Bytes,
        local: fn(&std::path::Path, &[u8]) -> io::Result<()>,
    ) -> Result<()> {
        let payload = bytes.clone().into();
        let remote = |store: Store, path| async move { store.put(&path, payload).await.map(drop) };
        self.writable(location)?.either(move |path| local(path, &bytes), remote).await
    }

    /// Removes the file, if there is one. It fails for an object under `s3.delete-enabled=false`.
    pub async fn delete(&self, location: &str) -> Result<()> {
        if !self.may_delete(location)? {
            let message = "s3.delete-enabled=false forbids deleting it. Leave that to the bucket's owner.".into();
            return Err(Error::Storage { location: super::redact(location), message });
        }
        let remote = |store: Store, path| async move { store.delete(&path).await };
        found(self.writable(location)?.either(|path| fs::remove_file(path), remote).await).map(drop)
    }

    /// The location of every file under `folder`, at any depth and in order. An absent folder has none.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.list_files(folder).await?.into_iter().map(|file| file.location).collect())
    }

    pub(crate) async fn list_files(&self, folder: &str) -> Result<Vec<ListedFile>> {
        let prefix = folder.trim_end_matches('/').to_owned();
        let list = |store: Store, path: Path| async move {
            let describe = |object: ObjectMeta| {
                let name = name_within(&path, &object.location);
                let modified_ms = object.last_modified.timestamp_millis();
                (!name.is_empty()).then(|| ListedFile {
                    location: format!("{prefix}/{name}"),
                    size: object.size,
                    modified_ms,
                })
            };
            store.list(Some(&path)).map_ok(describe).try_collect::<Vec<_>>().await
        };
        Ok(itertools::sorted(self.route(folder)?.in_store(list).await?.into_iter().flatten()).collect())
    }

    /// The files and folders directly in `folder`. An absent folder has none.
    pub async fn list_children(&self, folder: &str) -> Result<Children> {
        let list = |store: Store, path: Path| async move {
            let listing = store.list_with_delimiter(Some(&path)).await?;
            Ok(Children {
                files: listing.objects.iter().map(|object| name_within(&path, &object.location)).collect(),
                folders: listing.common_prefixes.iter().map(|folder| name_within(&path, folder)).collect(),
            })
        };
        let children = found(self.route(folder)?.either(disk::children, list).await)?.unwrap_or_default();
        Ok(Children { files: sorted(children.files), folders: sorted(children.folders) })
    }

    /// The names of the files directly in `folder` that sort after `start`. A store does not send the others.
    pub(crate) async fn list_files_after(&self, folder: &str, start: &'static str) -> Result<Vec<String>> {
        let list = |store: Store, path: Path| async move {
            let objects = store.list_with_offset(Some(&path), &path.clone().join(start));
            objects.map_ok(|object| name_within(&path, &object.location)).try_collect::<Vec<_>>().await
        };
        let names = found(self.route(folder)?.either(|path| Ok(disk::children(path)?.files), list).await)?;
        Ok(names.into_iter().flatten().filter(|name| name.as_str() > start && !name.contains('/')).collect())
    }

    /// Whether the folder exists. On an object store, it does while something is in it.
    pub(crate) async fn folder_exists(&self, folder: &str) -> Result<bool> {
        let remote = |store: Store, path| async move { Ok(store.list(Some(&path)).try_next().await?.is_some()) };
        self.route(folder)?.either(|path| Ok(path.is_dir()), remote).await
    }

    pub(crate) async fn create_folder(&self, folder: &str) -> Result<()> {
        let remote = |store: Store, path: Path| async move { store.put(&path.join(KEEP), "".into()).await.map(drop) };
        self.writable(folder)?.either(disk::create_folder, remote).await
    }

    /// Removes the folder, unless files are in it at some depth.
    pub(crate) async fn prune_folder(&self, folder: &str) -> Result<()> {
        if !self.may_delete(folder)? {
            return Ok(());
        }
        let remote = |store: Store, path: Path| async move { store.delete(&path.join(KEEP)).await };
        found(self.writable(folder)?.either(disk::prune, remote).await).map(drop)
    }

    /// Makes the removal of a local file durable.
    pub(crate) async fn sync_removal(&self, location: &str) -> Result<()> {
        self.route(location)?.either(disk::sync_folder_of, |_, _| async { Ok(()) }).await
    }

    /// The store and key of `location`, for reading. One store is always the same `Arc`.
    pub(crate) fn resolve(&self, location: &str) -> Result<(Store, Path)> {
        self.route(location)?.object()
    }

    /// The store of a bucket or server, whatever is rebased in it.
    pub(crate) fn store_of(&self, root: &str) -> Result<Store> {
        Ok(self.clone().change(|routes| routes.rebases.clear()).resolve(root)?.0)
    }

    pub(crate) fn check_writable(&self, location: &str) -> Result<()> {
        self.writable(location).map(drop)
    }

    pub(super) fn route(&self, location: &str) -> Result<StorePath> {
        self.routes.route(location)
    }

    pub(super) fn writable(&self, location: &str) -> Result<StorePath> {
        self.routes.write_refusal.clone().map_or(Ok(()), Err)?;
        self.route(location)?.writable()
    }
}

type Store = Arc<dyn ObjectStore>;

/// The empty object that holds a folder open on an object store.
const KEEP: &str = ".keep";

/// Turns [`Error::NotFound`] into `None`.
pub(crate) fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        result => result.map(Some),
    }
}

fn name_within(folder: &Path, path: &Path) -> String {
    path.as_ref().strip_prefix(folder.as_ref()).unwrap_or_default().trim_start_matches('/').to_owned()
}

/// The names in order, without empty ones. Hadoop marks a folder with an object of the folder's own name, which here
/// has no name left.
fn sorted(names: impl IntoIterator<Item = String>) -> Vec<String> {
    itertools::sorted(names.into_iter().filter(|name| !name.is_empty())).collect()
}
