//! From a location to the disk or store that holds it, and from their errors back to ours.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::{fmt, io};

use iceberg::io::FileIO;
use object_store::ObjectStore;
use object_store::client::{HttpClient, HttpError, HttpErrorKind};
use object_store::local::LocalFileSystem;
use object_store::path::Path;

use super::cloud::Settings;
use super::host_store::HostStore;
use super::location::{Address, Root, below, is_relative, redact, split_root, unusable};
use super::part_copy::{CopySource, CopySupport};
use super::patience::Contacts;
use super::s3_writes::DELETE_ENABLED;
use super::vended::Vended;
use super::{FileAccess, Properties, RequestSigner, StorageCredential, Vendor, causes, runtime};
use crate::error::{Error, Result, chain};

type Store = Arc<dyn ObjectStore>;

type Stores<K> = Mutex<HashMap<K, Store>>;

/// The settings and stores that decide where a location leads.
#[derive(Clone, Default)]
pub(super) struct Routes {
    pub rebases: Vec<(String, String)>,
    pub table: Option<String>,
    pub properties: Properties,
    vended: Option<Arc<Vended>>,
    signer: Option<Arc<dyn RequestSigner>>,
    /// An error with which every access fails.
    refusal: Option<Error>,
    /// An error with which every write fails.
    pub write_refusal: Option<Error>,
    /// An HTTP client that replaces the network.
    client: Option<HttpClient>,
    contacts: Contacts,
    copy_support: CopySupport,
    /// The stores built so far, by root and by the prefix of their vended credential.
    stores: Arc<Stores<(Root, Option<String>)>>,
    /// The last [`FileAccess::variant`], with the properties that it adds.
    variant: Arc<Mutex<Option<(Properties, FileAccess)>>>,
    /// An application's `FileIO` that serves every location, with the stores that stand for it by root.
    pub host_io: Option<(FileIO, Arc<Stores<String>>)>,
    /// A store that serves every location.
    only_store: Option<Store>,
}

impl FileAccess {
    pub(super) fn change(mut self, change: impl FnOnce(&mut Routes)) -> Self {
        let routes = Arc::make_mut(&mut self.routes);
        routes.variant = Arc::default();
        change(routes);
        self
    }

    /// Changes a setting that stores are built from, and so forgets those built so far.
    fn reconnect(self, change: impl FnOnce(&mut Routes)) -> Self {
        self.change(|routes| {
            change(routes);
            routes.stores = Arc::default();
        })
    }

    /// Puts `properties` on top of the present ones.
    pub(crate) fn with_properties(self, properties: &Properties) -> Self {
        self.reconnect(|routes| routes.properties = routes.properties.with(properties))
    }

    /// As [`Self::with_properties`], for a caller that asks again and again. It keeps the credentials that were found.
    pub(super) fn variant(&self, properties: Properties) -> Self {
        if properties.0.is_empty() {
            return self.clone();
        }
        let mut last = self.routes.variant.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = last.take().filter(|(added, _)| *added == properties);
        let files = kept.map_or_else(|| self.clone().with_properties(&properties), |(_, files)| files);
        *last = Some((properties, files.clone()));
        files
    }

    pub(crate) fn with_credentials(self, credentials: Vec<StorageCredential>, vendor: Arc<dyn Vendor>) -> Self {
        let vended = Some(Arc::new(Vended::new(credentials, vendor)));
        self.reconnect(|routes| routes.vended = vended)
    }

    pub(crate) fn with_signer(self, signer: Arc<dyn RequestSigner>) -> Self {
        self.reconnect(|routes| routes.signer = Some(signer))
    }

    pub(crate) fn refusing(self, refusal: Error) -> Self {
        self.change(|routes| routes.refusal = Some(refusal))
    }

    pub(crate) fn refusing_writes(self, refusal: Error) -> Self {
        self.change(|routes| routes.write_refusal = Some(refusal))
    }

    /// The properties that a catalog vended for `location`.
    pub(crate) fn vended_properties(&self, location: &str) -> Properties {
        self.routes
            .credential(&self.routes.redirect(location))
            .map(|credential| credential.properties)
            .unwrap_or_default()
    }

    /// Leaves all access to an application's own `FileIO`.
    pub(crate) fn through(self, io: FileIO) -> Self {
        self.change(|routes| routes.host_io = Some((io, Arc::default())))
    }

    /// Reads through `store`, whatever bucket or server a location names.
    pub(crate) fn of_store(store: Store) -> Self {
        Self::default().change(|routes| routes.only_store = Some(store))
    }

    pub(crate) fn with_client(self, client: HttpClient) -> Self {
        self.reconnect(|routes| routes.client = Some(client))
    }

    pub(crate) fn is_local(&self, location: &str) -> Result<bool> {
        Ok(matches!(Address::parse(&self.routes.redirect(location))?, Address::Disk(_)))
    }

    /// A text that is the same for all spellings of one file's location, and starts with that of its folder.
    pub(crate) fn identity(&self, location: &str) -> Result<String> {
        let location = self.routes.redirect(location);
        Ok(match Address::parse(&location)? {
            Address::Disk(path) => path.display().to_string(),
            Address::Remote(Root::S3 { bucket }, key) => format!("s3://{bucket}/{key}"),
            Address::Remote(Root::Gcs { bucket }, key) => format!("gs://{bucket}/{key}"),
            Address::Remote(Root::Azure { container, host }, key) => {
                let account = host.as_deref().and_then(|host| host.split('.').next()).unwrap_or_default();
                format!("abfs://{container}@{account}/{key}")
            }
            Address::Remote(Root::Web { .. }, _) => location,
        })
    }

    pub(super) fn is_s3(&self, location: &str) -> Result<bool> {
        let is_hosted = self.routes.host_io.is_some();
        Ok(!is_hosted
            && matches!(Address::parse(&self.routes.redirect(location))?, Address::Remote(Root::S3 { .. }, _)))
    }

    /// Whether the settings let a file at `location` be deleted. Where they do not, the bucket's owner clears up.
    pub(crate) fn may_delete(&self, location: &str) -> Result<bool> {
        Ok(!self.is_s3(location)? || Properties(self.properties(location)).flag(DELETE_ENABLED)? != Some(false))
    }

    pub(crate) fn is_web(&self, location: &str) -> Result<bool> {
        Ok(matches!(Address::parse(&self.routes.redirect(location))?, Address::Remote(Root::Web { .. }, _)))
    }
}

impl Routes {
    fn redirect(&self, location: &str) -> String {
        let rebase = |location: &str| {
            let onto = |new: &str, rest: &str| format!("{}{rest}", new.strip_suffix('/').unwrap_or(new));
            self.rebases.iter().find_map(|(old, new)| below(location, old).map(|rest| onto(new, rest)))
        };
        rebase(location).unwrap_or_else(|| match &self.table {
            // A table whose own location is relative spells its files from the same starting point.
            Some(table) if is_relative(location) && below(location, table).is_none() => {
                let joined = format!("{}/{}", table.trim_end_matches('/'), location.trim_start_matches("./"));
                rebase(&joined).unwrap_or(joined)
            }
            _ => location.into(),
        })
    }

    pub fn absolute(&self, location: &str) -> Result<String> {
        let location = self.redirect(location);
        Ok(match Address::parse(&location)? {
            Address::Disk(path) => path.display().to_string(),
            Address::Remote(..) => location,
        })
    }

    fn credential(&self, location: &str) -> Option<StorageCredential> {
        self.vended.as_ref()?.credential(location)
    }

    /// The object at `location`, if S3 may copy from it to `target`: both are in one bucket, under one credential.
    pub fn copy_source(&self, location: &str, target: &str) -> Result<Option<CopySource>> {
        if self.host_io.is_some() {
            return Ok(None);
        }
        let Address::Remote(Root::S3 { bucket }, key) = Address::parse(&self.redirect(location))? else {
            return Ok(None);
        };
        let is_one_store = Arc::ptr_eq(&self.route(location)?.object()?.0, &self.route(target)?.object()?.0);
        Ok(if is_one_store { self.copy_support.source(&bucket, &key) } else { None })
    }

    pub fn route(&self, location: &str) -> Result<StorePath> {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let location = self.redirect(location);
        if let Some(store) = self.only_store.clone() {
            let path = match Address::parse(&location) {
                Ok(Address::Remote(_, path)) => path,
                _ => Path::parse(split_root(&location).1).map_err(|error| unusable(&location, error))?,
            };
            return Ok(StorePath {
                shown: redact(&location),
                kind: StoreType::Remote { store, path, read_only: true },
            });
        }
        if let Some((io, stores)) = &self.host_io {
            let (root, key) = split_root(&location);
            let path = Path::parse(key).map_err(|error| unusable(&location, error))?;
            let mut stores = stores.lock().unwrap_or_else(PoisonError::into_inner);
            let store =
                stores.entry(root.into()).or_insert_with(|| Arc::new(HostStore { io: io.clone(), root: root.into() }));
            return Ok(StorePath {
                shown: redact(&location),
                kind: StoreType::Remote { store: store.clone(), path, read_only: false },
            });
        }
        let (root, path) = match Address::parse(&location)? {
            Address::Disk(path) => {
                return Ok(StorePath { shown: path.display().to_string(), kind: StoreType::Disk(path) });
            }
            Address::Remote(root, path) => (root, path),
        };
        let (prefix, vended_properties) =
            self.credential(&location).map(|credential| (credential.prefix, credential.properties)).unzip();
        let mut stores = self.stores.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (root, prefix);
        let store = match stores.get(&key) {
            Some(store) => store.clone(),
            None => {
                let settings = Settings {
                    own: self.properties.clone(),
                    vended_properties: vended_properties.unwrap_or_default(),
                    vended: self.vended.clone().map(|vended| (vended, location.clone())),
                    signer: self.signer.clone(),
                    client: self.client.clone(),
                    contacts: self.contacts.clone(),
                };
                stores.entry(key.clone()).or_insert(settings.build(&key.0)?).clone()
            }
        };
        let read_only = matches!(key.0, Root::Web { .. });
        Ok(StorePath { shown: redact(&location), kind: StoreType::Remote { store, path, read_only } })
    }
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rebases: Vec<_> = self.rebases.iter().map(|(old, new)| (redact(old), redact(new))).collect();
        f.debug_struct("Routes")
            .field("properties", &self.properties)
            .field("rebases", &rebases)
            .finish_non_exhaustive()
    }
}

/// The resolved location of one file or folder.
#[derive(Clone)]
pub(super) struct StorePath {
    /// Its location, fit for an error message.
    pub shown: String,
    pub kind: StoreType,
}

#[derive(Clone)]
pub(super) enum StoreType {
    Disk(PathBuf),
    Remote { store: Store, path: Path, read_only: bool },
}

impl StorePath {
    pub fn writable(self) -> Result<Self> {
        match self.kind {
            StoreType::Remote { read_only: true, .. } => Err(Error::Unsupported(format!(
                "Cannot write {}: http and https locations are read-only. Name a folder or a bucket.",
                self.shown
            ))),
            _ => Ok(self),
        }
    }

    pub fn object(&self) -> Result<(Store, Path)> {
        static DISK: LazyLock<Store> = LazyLock::new(|| Arc::new(LocalFileSystem::new()));
        match &self.kind {
            StoreType::Disk(path) => {
                Ok((DISK.clone(), Path::from_absolute_path(path).map_err(|error| unusable(&self.shown, error))?))
            }
            StoreType::Remote { store, path, .. } => Ok((store.clone(), path.clone())),
        }
    }

    /// Runs `local` on a local file, and `remote` on any other.
    pub async fn either<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        local: impl FnOnce(&std::path::Path) -> io::Result<T> + Send + 'static,
        remote: impl FnOnce(Store, Path) -> F,
    ) -> Result<T> {
        match self.kind.clone() {
            StoreType::Disk(path) => {
                runtime::blocking(move || local(&path)).await.map_err(|error| self.disk_error(&error))
            }
            StoreType::Remote { .. } => self.in_store(remote).await,
        }
    }

    /// Runs `call` through `object_store`, wherever the file is.
    pub async fn in_store<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        call: impl FnOnce(Store, Path) -> F,
    ) -> Result<T> {
        let (store, path) = self.object()?;
        runtime::spawn(call(store, path)).await.map_err(|error| self.store_error(&error))
    }

    pub fn disk_error(&self, error: &io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => self.absent(),
            _ => Error::Storage { location: self.shown.clone(), message: error.to_string() },
        }
    }

    pub fn store_error(&self, error: &object_store::Error) -> Error {
        // Such as why there are no credentials.
        if let Some(ours @ Error::Invalid(_)) = Error::within(error) {
            return Error::Storage { location: self.shown.clone(), message: ours.to_string() };
        }
        let message = causes(error);
        let no_bucket = ["NoSuchBucket", "ContainerNotFound"].iter().any(|code| message.contains(code));
        match error {
            object_store::Error::NotFound { .. } if !no_bucket => self.absent(),
            _ => {
                // What comes before the request says again, at length, which file it was for.
                let message = message.split_once("Error performing ").map_or(&*message, |(_, request)| request);
                let advice = match self.endpoint_setting() {
                    Some(key) if is_unanswered(error) => format!(". Check the property {key}."),
                    _ => String::new(),
                };
                Error::Storage {
                    location: self.shown.clone(),
                    message: message.trim_end_matches([':', ' ']).to_owned() + &advice,
                }
            }
        }
    }

    fn endpoint_setting(&self) -> Option<&'static str> {
        let settings =
            [("s3", "s3.endpoint"), ("gs", "gcs.service.host"), ("abfs", "adls.endpoint"), ("wasb", "adls.endpoint")];
        settings.into_iter().find(|(scheme, _)| self.shown.starts_with(scheme)).map(|(_, key)| key)
    }

    fn absent(&self) -> Error {
        Error::NotFound(format!("{} does not exist.", self.shown))
    }
}

fn is_unanswered(error: &(dyn std::error::Error + 'static)) -> bool {
    let mut causes = chain(error).filter_map(|it| it.downcast_ref::<HttpError>());
    causes.any(|cause| matches!(cause.kind(), HttpErrorKind::Connect | HttpErrorKind::Timeout))
}
