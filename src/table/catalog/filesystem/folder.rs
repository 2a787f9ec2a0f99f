//! One table's folder, and finding the newest of the versions in it.

use super::super::{Table, TableName};
use super::version::{SUFFIXES, Version, number, versions_among};
use crate::error::{Error, Result};
use crate::table::io::{FileAccess, found, is_relative, redact};
use crate::table::metadata::TableMetadata;

pub(super) const HINT: &str = "version-hint.text";

pub(super) struct Folder {
    pub name: TableName,
    pub path: String,
    pub files: FileAccess,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contents {
    Table,
    /// The files of a dropped table, or of one that another catalog keeps.
    Remains,
    Other,
}

impl Folder {
    pub fn location(&self, file: &str) -> String {
        format!("{}/metadata/{file}", self.path)
    }

    /// Reads no metadata file.
    pub async fn contents(&self) -> Result<Contents> {
        if self.hinted().await?.is_some() {
            return Ok(Contents::Table);
        }
        let metadata = self.location("");
        if !self.files.folder_exists(&metadata).await? {
            return Ok(Contents::Other);
        }
        let children = self.files.list_children(&metadata).await?;
        Ok(if children.files.iter().filter_map(|file| Version::of(file)).any(|version| version.is_ours) {
            Contents::Table
        } else if children.folders.iter().any(|folder| folder == "metadata") {
            // A namespace with a table called `metadata`.
            Contents::Other
        } else {
            Contents::Remains
        })
    }

    pub async fn load(&self) -> Result<Option<Table>> {
        let mut vanished = None;
        while let Some(newest) = self.newest().await? {
            if let Some(table) = self.read(&newest).await? {
                return Ok(Some(table));
            }
            if vanished.replace(newest.clone()).as_ref() == Some(&newest) {
                let location = redact(&self.location(&newest.file));
                return Err(Error::Storage { location, message: "it is listed, but cannot be found".into() });
            }
        }
        Ok(None)
    }

    /// The hint may lag, and deleted versions leave gaps, so only a listing can tell.
    pub async fn newest(&self) -> Result<Option<Version>> {
        if self.files.is_web(&self.path)? {
            return self.newest_without_listing().await;
        }
        let mut hint = self.hint().await?;
        loop {
            // The manifests, of which there are many more, mostly sort before the versions.
            let mut listed = versions_among(&self.files.list_files_after(&self.location(""), "v").await?);
            if listed.is_empty() {
                listed = self.versions().await?;
            }
            let newest = listed.iter().rfind(|version| version.is_ours).cloned();
            let ahead = hint.clone().filter(|hint| newest.as_ref().is_none_or(|newest| hint.number > newest.number));
            match &ahead {
                Some(ahead) if let Some(hinted) = self.with_stem(ahead.stem()).await? => return Ok(Some(hinted)),
                None if newest.is_some() => return Ok(newest),
                _ => {}
            }
            // A listing can miss versions while commits add and delete them. Those move the hint.
            if std::mem::replace(&mut hint, self.hint().await?) != hint {
                continue;
            }
            return match (newest, ahead) {
                (Some(newest), Some(missing)) if missing.is_ours => Err(self.lacks(&missing, &newest)),
                (None, _) if !listed.is_empty() => Err(self.foreign()),
                (newest, _) => Ok(newest),
            };
        }
    }

    async fn newest_without_listing(&self) -> Result<Option<Version>> {
        let Some(mut version) = self.hinted().await? else { return Ok(None) };
        while let Some(next) = self.numbered(version.number + 1).await? {
            version = next;
        }
        Ok(Some(version))
    }

    fn lacks(&self, missing: &Version, newest: &Version) -> Error {
        let message = format!(
            "{HINT} names {}, which is missing. Put that file back, or delete {HINT} to go on from {} \
             and lose what was committed since.",
            missing.file, newest.file
        );
        Error::Damaged { location: redact(&self.path), message }
    }

    fn foreign(&self) -> Error {
        Error::Unsupported(format!(
            "{} holds a table of a SQL, REST or Hive catalog, and only that catalog knows which version is current. \
             Open it through its catalog.",
            redact(&self.path)
        ))
    }

    /// Every metadata file, oldest first.
    pub async fn versions(&self) -> Result<Vec<Version>> {
        Ok(versions_among(&self.files.list_children(&self.location("")).await?.files))
    }

    /// The version that the hint names, under the first of its possible names.
    async fn hint(&self) -> Result<Option<Version>> {
        let Some(hint) = found(self.files.read(&self.location(HINT)).await)? else { return Ok(None) };
        let hint = String::from_utf8_lossy(&hint);
        let hint = hint.trim_start_matches('\u{feff}').trim();
        // DuckDB's tables name a file's stem.
        let is_stem = hint.len() < 100 && hint.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
        Ok(match number(hint) {
            Some(number) => Some(Version::ours(number, SUFFIXES[0])),
            None => Version::of(&format!("{hint}{}", SUFFIXES[0])).filter(|_| is_stem),
        })
    }

    /// The version that the hint names, if both exist. It may not be the newest.
    async fn hinted(&self) -> Result<Option<Version>> {
        match self.hint().await? {
            Some(hint) => self.with_stem(hint.stem()).await,
            None => Ok(None),
        }
    }

    pub async fn numbered(&self, number: u64) -> Result<Option<Version>> {
        self.with_stem(&format!("v{number}")).await
    }

    async fn with_stem(&self, stem: &str) -> Result<Option<Version>> {
        for version in SUFFIXES.iter().filter_map(|suffix| Version::of(&format!("{stem}{suffix}"))) {
            if self.files.exists(&self.location(&version.file)).await? {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    pub async fn read(&self, version: &Version) -> Result<Option<Table>> {
        let location = self.location(&version.file);
        let Some(bytes) = found(self.files.read(&location).await)? else { return Ok(None) };
        let metadata = TableMetadata::parse(&redact(&self.files.absolute(&location)?), bytes)?;
        self.table(metadata, version).map(Some)
    }

    pub fn table(&self, metadata: TableMetadata, version: &Version) -> Result<Table> {
        let stored = metadata.location();
        let folder = self.files.absolute(&self.path)?;
        let mut files = self.files.clone();
        // A relative location started at its writer's working directory. It can only mean this folder.
        if is_relative(stored) {
            files = files.with_rebase(stored, folder.clone());
        }
        let metadata_location = format!("{stored}/metadata/{}", version.file);
        Ok(Table::new(&self.name, metadata, metadata_location, &files).found_in(folder))
    }
}
