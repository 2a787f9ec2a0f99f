//! A catalog that is only folders, laid out as Spark's Hadoop catalog does it.

mod commit;
mod folder;
mod version;

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use super::names::{check_folder_name, namespace_taken};
use super::ops::check_droppable;
use super::{Capabilities, CatalogOps, Namespace, Table, TableName, TableOps};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::Definition;
use crate::table::io::{FileAccess, Properties, redact};
use crate::table::metadata::{Commit, TableMetadata};
use folder::{Contents, Folder};

const ALLOW_OBJECT_STORE: &str = "commit.allow-object-store";

/// Hides the folder of a dropped namespace, in which dropped tables have left their data files.
const DROPPED: &str = ".dropped";

/// Deeper folders are not listed as namespaces, which also ends a cycle of links.
const MAX_DEPTH: usize = 8;

const NO_RENAME: &str = "A filesystem catalog cannot rename a table: its name is its folder, which its files name too.";

#[derive(Debug)]
pub(super) struct Filesystem {
    pub warehouse: String,
    files: FileAccess,
    allow_object_store: bool,
    /// Whether the store has been seen to refuse a second creation of one file.
    probed: AtomicBool,
}

impl Filesystem {
    pub fn new(warehouse: &str, properties: &Properties, files: &FileAccess) -> Result<Self> {
        files.absolute(warehouse)?;
        Ok(Self {
            warehouse: super::table::stored_form(warehouse)?,
            files: files.clone(),
            allow_object_store: properties.flag(ALLOW_OBJECT_STORE)?.unwrap_or(false),
            probed: AtomicBool::new(false),
        })
    }

    fn path<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Result<String> {
        let descend = |path, name: &String| check_folder_name(name).map(|()| format!("{path}/{name}"));
        names.into_iter().try_fold(self.warehouse.clone(), descend)
    }

    fn folder(&self, name: &TableName) -> Result<Folder> {
        let path = self.path(name.namespace.iter().chain([&name.name]))?;
        Ok(Folder { name: name.clone(), path, files: self.files.clone() })
    }

    /// The folders in a namespace's folder, and what each is.
    async fn children(&self, namespace: &Namespace) -> Result<Vec<(String, Contents)>> {
        let Ok(path) = self.path(namespace) else { return Ok(vec![]) };
        let names = self.files.list_children(&path).await?.folders;
        let names = names.into_iter().map(|name| TableName { namespace: namespace.clone(), name });
        let folders: Vec<_> = names.filter_map(|name| self.folder(&name).ok()).collect();
        let inspect = |folder: Folder| async move { Ok((folder.name.name.clone(), folder.contents().await?)) };
        futures::stream::iter(folders).map(inspect).buffered(32).try_collect().await
    }

    /// What the folder of this name is. It need not exist.
    async fn contents(&self, namespace: &Namespace) -> Result<Contents> {
        let Some((name, parent)) = namespace.split_last() else { return Ok(Contents::Other) };
        self.folder(&TableName { namespace: parent.to_vec(), name: name.clone() })?.contents().await
    }

    /// Whether a folder that is no table's counts as a namespace.
    async fn is_in_use(&self, namespace: &Namespace) -> Result<bool> {
        let path = self.path(namespace)?;
        // Stores with real folders go on listing one that has been emptied.
        if !self.files.folder_exists(&path).await? {
            return Ok(false);
        }
        // Another engine may have put tables into the folder since it was dropped.
        let is_dropped = self.files.exists(&format!("{path}/{DROPPED}")).await?;
        Ok(!is_dropped || !self.list_tables(namespace).await?.is_empty())
    }

    async fn first_version(
        &self,
        name: &TableName,
        definition: &Definition,
        location: Option<&str>,
    ) -> Result<TableMetadata> {
        self.validate_table(name, definition, location)?;
        let folder = self.folder(name)?;
        let as_namespace = [&name.namespace[..], std::slice::from_ref(&name.name)].concat();
        self.check_writable().await?;
        if !self.list_tables(&as_namespace).await?.is_empty() {
            invalid!("Cannot create the table {name}: a schema has that name. Choose another.");
        }
        let location = location.map_or_else(|| Ok(folder.path.clone()), super::table::stored_form)?;
        TableMetadata::create(definition, &location)
    }
}

#[async_trait]
impl TableOps for Filesystem {
    async fn load(&self, name: &TableName) -> Result<Option<Table>> {
        match self.folder(name) {
            Ok(folder) => folder.load().await,
            Err(_) => Ok(None),
        }
    }

    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table> {
        self.folder(name)?.create(self.first_version(name, definition, location).await?).await
    }

    async fn stage(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Option<Table>> {
        Ok(Some(Table::staged(name, self.first_version(name, definition, location).await?, &self.files)))
    }

    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()> {
        let next = base.metadata.apply(commit, &base.metadata_location)?;
        if base.is_staged {
            return self.folder(&base.name)?.create(next).await.map(drop);
        }
        self.validate_table(&base.name, next.definition(), None)?;
        self.check_writable().await?;
        self.folder(&base.name)?.commit(base, commit, &next).await
    }
}

#[async_trait]
impl CatalogOps for Filesystem {
    fn capabilities(&self) -> Capabilities {
        Capabilities { rename_obstacle: Some(NO_RENAME), ..Capabilities::default() }
    }

    async fn list_namespaces(&self) -> Result<Vec<Namespace>> {
        let mut found = vec![];
        let mut pending = vec![Namespace::new()];
        while let Some(parent) = pending.pop() {
            for (name, contents) in self.children(&parent).await? {
                let namespace = [&parent[..], &[name]].concat();
                if contents == Contents::Other && self.is_in_use(&namespace).await? {
                    if namespace.len() < MAX_DEPTH {
                        pending.push(namespace.clone());
                    }
                    found.push(namespace);
                }
            }
        }
        found.sort();
        Ok(found)
    }

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool> {
        Ok(self.path(namespace).is_ok()
            && self.is_in_use(namespace).await?
            && self.contents(namespace).await? == Contents::Other)
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        let path = self.path(namespace)?;
        if self.namespace_exists(namespace).await? {
            return Err(namespace_taken(namespace));
        }
        let levels = || (1..=namespace.len()).map(|depth| namespace[..depth].to_vec());
        for level in levels() {
            if self.contents(&level).await? != Contents::Other {
                invalid!(
                    "{} holds a table's files, so it cannot be a schema's folder. Choose another name.",
                    redact(&self.path(&level)?)
                );
            }
        }
        if namespace.len() > 1 && namespace[1..].iter().any(|name| name == "metadata") {
            invalid!(
                "A nested schema cannot be called metadata: its parent would look like a table. Choose another name."
            );
        }
        self.check_writable().await?;
        self.files.create_folder(&path).await?;
        for level in levels() {
            self.files.delete(&format!("{}/{DROPPED}", self.path(&level)?)).await?;
        }
        Ok(())
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        check_droppable(self, namespace).await?;
        self.check_writable().await?;
        let path = self.path(namespace)?;
        self.files.prune_folder(&path).await?;
        if self.files.folder_exists(&path).await? {
            self.files.write(&format!("{path}/{DROPPED}"), Default::default()).await?;
        }
        Ok(())
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let children = self.children(namespace).await?.into_iter();
        Ok(children.filter(|(_, contents)| *contents == Contents::Table).map(|(name, _)| name).collect())
    }

    fn validate_table(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<()> {
        let folder = self.folder(name)?;
        if definition.properties.contains_key("write.metadata.path") {
            invalid!(
                "A table in a filesystem catalog cannot set write.metadata.path: its metadata is found by its folder. Leave it out."
            );
        }
        let leads_to = |location: &str| self.files.absolute(location.trim_end_matches('/'));
        if location.map(leads_to).transpose()?.is_some_and(|place| Some(place) != leads_to(&folder.path).ok()) {
            invalid!("A filesystem catalog keeps {name} at {}. Leave LOCATION out.", redact(&folder.path));
        }
        Ok(())
    }

    async fn check_writable(&self) -> Result<()> {
        if !self.files.may_delete(&self.warehouse)? {
            invalid!(
                "A filesystem catalog cannot be changed under s3.delete-enabled=false, as it must delete metadata \
                 files. Use another kind of catalog."
            );
        }
        if self.files.is_local(&self.warehouse)? || self.probed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let warehouse = redact(&self.warehouse);
        self.files.check_writable(&self.warehouse)?;
        if !self.allow_object_store {
            invalid!(
                "{warehouse} is not on a local disk, and there Spark and other Java engines can overwrite a commit \
                 to a filesystem catalog. If none writes to these tables, set the property {ALLOW_OBJECT_STORE}=true. \
                 Otherwise use a REST or SQL catalog."
            );
        }
        if !self.files.honours_write_new(&self.warehouse).await? {
            return Err(Error::Unsupported(format!(
                "The store at {warehouse} ignores conditional writes, so one commit could overwrite another. \
                 Use a REST or SQL catalog."
            )));
        }
        self.probed.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn rename(&self, _: &Table, _: &TableName) -> Result<()> {
        Err(Error::Unsupported(NO_RENAME.into()))
    }

    async fn drop_table(&self, name: &TableName, _purge: bool) -> Result<()> {
        let folder = self.folder(name).map_err(|_| name.absent())?;
        if folder.contents().await? != Contents::Table {
            return Err(name.absent());
        }
        self.check_writable().await?;
        folder.remove_versions().await
    }
}
