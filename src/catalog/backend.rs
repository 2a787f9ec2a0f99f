//! What every kind of catalog can do.

use std::collections::HashSet;
use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;

use crate::error::{Error, Result, invalid};
use crate::io::{FileAccess, redact};
use crate::metadata::{Commit, Document};
use crate::model::{Definition, Name};

/// A namespace's levels, outermost first.
pub(crate) type Namespace = Vec<String>;

/// A table's place in its catalog.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TableName {
    pub namespace: Namespace,
    pub name: String,
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.namespace.iter().chain([&self.name]).map(Name::exact).format("."))
    }
}

/// A table as it was at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub name: TableName,
    pub document: Arc<Document>,
    /// Where `document` is stored, as the table's own metadata log would spell it.
    pub metadata_location: String,
    /// Reaches the table's files: with its credentials, and relative locations resolved.
    pub files: FileAccess,
    /// The folder that it was found in, if its catalog keeps tables by folder.
    pub folder: Option<String>,
}

#[async_trait]
pub(crate) trait Backend: Debug + Send + Sync {
    /// Every namespace, nested ones included.
    async fn list_namespaces(&self) -> Result<Vec<Namespace>>;

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool>;

    /// Fails with `AlreadyExists` if it does.
    async fn create_namespace(&self, namespace: &Namespace) -> Result<()>;

    /// Fails with `NotFound` if it is absent, and with `Invalid` if it is not empty.
    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()>;

    /// Loads no table. An absent namespace has none.
    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>>;

    /// The table as it is now, or `None` if it or its namespace is absent.
    async fn load(&self, name: &TableName) -> Result<Option<Table>>;

    /// Refuses a table that this kind of catalog cannot keep. It touches nothing, so a dry run can ask too.
    fn check(&self, _name: &TableName, _definition: &Definition, _location: Option<&str>) -> Result<()> {
        Ok(())
    }

    /// Fails with `AlreadyExists` if the table does, also after a lost race. The caller has seen to
    /// it that the namespace exists.
    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table>;

    /// Applies `commit`, which was made against `base`, atomically and durably.
    ///
    /// `Ok` means it landed, exactly once. `Conflict` means it did not and never will, so the caller may
    /// reload and plan again. `UnknownOutcome` means that reading back could not tell. Any other error
    /// means it did not land.
    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()>;

    /// Removes the table from the catalog and leaves its data files. Fails with `NotFound` if it is absent.
    async fn drop_table(&self, name: &TableName) -> Result<()>;
}

/// The errors that every backend words alike.
impl TableName {
    pub(crate) fn absent(&self) -> Error {
        Error::NotFound(format!("Table {self} does not exist."))
    }

    pub(crate) fn taken(&self) -> Error {
        Error::AlreadyExists(format!("Table {self} exists already."))
    }

    pub(super) fn conflict(&self) -> Error {
        Error::Conflict(format!("Another writer changed {self} first."))
    }

    pub(super) fn unknown_outcome(&self, cause: impl Display) -> Error {
        Error::UnknownOutcome(format!(
            "The outcome of the commit to {self} is unknown: it may have landed, or may yet. \
             Look at the table before you run the statement again. {cause}"
        ))
    }
}

/// As SQL spells it.
pub(crate) fn spell(namespace: &Namespace) -> impl Display {
    namespace.iter().map(Name::exact).join(".")
}

pub(super) fn namespace_absent(namespace: &Namespace) -> Error {
    Error::NotFound(format!("Schema {} does not exist.", spell(namespace)))
}

pub(super) fn namespace_taken(namespace: &Namespace) -> Error {
    Error::AlreadyExists(format!("Schema {} exists already.", spell(namespace)))
}

pub(super) fn namespace_not_empty(namespace: &Namespace) -> Error {
    Error::Invalid(format!("Schema {} is not empty. Drop its tables and nested schemas first.", spell(namespace)))
}

/// Fails as [`Backend::drop_namespace`] does, unless the namespace exists and is empty.
pub(super) async fn check_droppable(backend: &dyn Backend, namespace: &Namespace) -> Result<()> {
    if !backend.namespace_exists(namespace).await? {
        return Err(namespace_absent(namespace));
    }
    let is_nested = |other: &Namespace| other.len() > namespace.len() && other.starts_with(namespace);
    if !backend.list_tables(namespace).await?.is_empty() || backend.list_namespaces().await?.iter().any(is_nested) {
        return Err(namespace_not_empty(namespace));
    }
    Ok(())
}

impl Table {
    pub(super) fn new(name: &TableName, document: Document, metadata_location: String, files: &FileAccess) -> Self {
        let files = files.clone().with_table_location(document.location());
        Self { name: name.clone(), document: Arc::new(document), metadata_location, files, folder: None }
    }

    /// The `OLD=NEW` that leads from the stored location to the table's folder, and serves its neighbours too.
    pub(crate) fn rebase(&self) -> Option<String> {
        let (mut old, mut new) = (self.document.location(), self.folder.as_deref()?);
        for _ in 0..=self.name.namespace.len() {
            match (old.rsplit_once('/'), new.rsplit_once('/')) {
                (Some(outer_old), Some(outer_new)) if outer_old.1 == outer_new.1 => {
                    (old, new) = (outer_old.0, outer_new.0)
                }
                _ => break,
            }
        }
        let is_moved = self.files.absolute(old).ok()? != new;
        is_moved.then(|| format!("{}={}", redact(old), redact(new)))
    }

    /// The metadata files that a commit of `next` pushes out of the log, if the table wants them deleted.
    pub(super) fn expired_by(&self, next: &Document) -> Vec<String> {
        if !deletes_old_versions(next) {
            return vec![];
        }
        let (Ok(mut before), Ok(kept)) = (self.document.previous_files(), next.previous_files()) else { return vec![] };
        let kept: HashSet<_> = kept.iter().collect();
        before.retain(|file| !kept.contains(file) && file.contains(".metadata.json"));
        before
    }
}

pub(super) fn deletes_old_versions(document: &Document) -> bool {
    document.property("write.metadata.delete-after-commit.enabled") == Some(true)
}

/// Refuses a name that, as a folder, would not stay inside its parent.
pub(super) fn check_folder_name(name: &str) -> Result<()> {
    if ["", ".", ".."].contains(&name) || name.contains(['/', '\\']) || name.contains(char::is_control) {
        invalid!("{name:?} cannot be the name of a folder. Choose a name without slashes that is more than dots.");
    }
    Ok(())
}

/// A location as it is stored in a table: a URL without a trailing slash, whatever the working directory is later.
pub(super) fn stored_form(location: &str) -> Result<String> {
    let unmoved = FileAccess::default();
    let absolute = unmoved.absolute(location)?;
    let scheme = if unmoved.is_local(location)? { "file://" } else { "" };
    Ok(format!("{scheme}{}", absolute.trim_end_matches('/')))
}
