//! One table's folder, and finding the newest of the versions in it.

use bytes::Bytes;

use super::super::table::deletes_old_versions;
use super::super::{Table, TableName};
use crate::error::{Error, Result};
use crate::io::{FileAccess, found, is_relative, redact};
use crate::metadata::Document;

pub(super) const HINT: &str = "version-hint.text";

/// How a version's name can end, in the order that Java tries them.
const SUFFIXES: [&str; 3] = [".metadata.json", ".gz.metadata.json", ".metadata.json.gz"];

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

/// A metadata file in the folder.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Version {
    pub number: u64,
    pub file: String,
}

impl Version {
    /// Reads `v7.metadata.json`, or `00007-uuid.metadata.json` as other catalogs write it.
    pub fn of(file: &str) -> Option<Self> {
        let stem = SUFFIXES.iter().rev().find_map(|suffix| file.strip_suffix(suffix))?;
        let digits = stem.strip_prefix('v').or_else(|| Some(stem.split_once('-')?.0))?;
        Some(Self { number: digits.parse::<u32>().ok()?.into(), file: file.into() })
    }

    fn is_ours(&self) -> bool {
        self.file.starts_with('v')
    }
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
        Ok(if children.files.iter().filter_map(|file| Version::of(file)).any(|version| version.is_ours()) {
            Contents::Table
        } else if children.folders.iter().any(|folder| folder == "metadata") {
            // A namespace with a table called `metadata`.
            Contents::Other
        } else {
            Contents::Remains
        })
    }

    pub async fn load(&self) -> Result<Option<Table>> {
        let table = self.load_by_hint().await?;
        // Where old versions are deleted there can be gaps, and a hint that lags stops at the first.
        let is_newest = table.as_ref().is_some_and(|table| !deletes_old_versions(&table.document));
        // A web server has no listings.
        if is_newest || self.files.is_web(&self.path)? { Ok(table) } else { self.load_by_listing().await }
    }

    async fn load_by_hint(&self) -> Result<Option<Table>> {
        let Some(mut version) = self.hinted().await? else { return Ok(None) };
        while let Some(next) = self.numbered(version.number + 1).await? {
            version = next;
        }
        self.read(&version).await
    }

    pub async fn load_by_listing(&self) -> Result<Option<Table>> {
        let (mut vanished, mut last_hint) = (None, None);
        loop {
            let versions = self.versions().await?;
            let newest = match versions.iter().rfind(|version| version.is_ours()) {
                Some(newest) => newest.clone(),
                // A listing can miss every version while commits add and delete them. Those move the hint.
                None if versions.is_empty() => match self.hint().await? {
                    hint if hint == last_hint => return Ok(None),
                    hint => {
                        last_hint = hint;
                        continue;
                    }
                },
                None => self.hinted().await?.ok_or_else(|| self.foreign())?,
            };
            if let Some(table) = self.read(&newest).await? {
                return Ok(Some(table));
            }
            if vanished.replace(newest.clone()).as_ref() == Some(&newest) {
                let location = redact(&self.location(&newest.file));
                return Err(Error::Storage { location, message: "it is listed, but cannot be found".into() });
            }
        }
    }

    fn foreign(&self) -> Error {
        Error::Unsupported(format!(
            "{} holds a table of a SQL, REST or Hive catalog, and only that catalog knows which version is current. \
             Open it through its catalog.",
            redact(&self.path)
        ))
    }

    /// Every metadata file, oldest first. Of two with one number, the one that Java would read comes last.
    pub async fn versions(&self) -> Result<Vec<Version>> {
        let files = self.files.list_children(&self.location("")).await?.files;
        let mut versions: Vec<_> = files.iter().filter_map(|file| Version::of(file)).collect();
        versions.sort_by_key(|version| (version.number, std::cmp::Reverse(version.file.len())));
        Ok(versions)
    }

    async fn hint(&self) -> Result<Option<Bytes>> {
        found(self.files.read(&self.location(HINT)).await)
    }

    /// The version that the hint names, if both exist. It may not be the newest.
    async fn hinted(&self) -> Result<Option<Version>> {
        let Some(hint) = self.hint().await? else { return Ok(None) };
        let hint = String::from_utf8_lossy(&hint);
        let hint = hint.trim_start_matches('\u{feff}').trim();
        match hint.parse::<u32>() {
            Ok(number) => self.numbered(number.into()).await,
            // DuckDB's tables name a file's stem.
            Err(_) if hint.len() < 100 && hint.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c)) => {
                self.with_stem(hint).await
            }
            Err(_) => Ok(None),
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
        let document = Document::parse(&redact(&self.files.absolute(&location)?), bytes)?;
        self.table(document, version).map(Some)
    }

    pub fn table(&self, document: Document, version: &Version) -> Result<Table> {
        let (stored, folder) = (document.location(), self.files.absolute(&self.path)?);
        let mut files = self.files.clone();
        // A relative location started at its writer's working directory. It can only mean this folder.
        if is_relative(stored) {
            files = files.with_rebase(stored, folder.clone());
        }
        let metadata_location = format!("{stored}/metadata/{}", version.file);
        Ok(Table { folder: Some(folder), ..Table::new(&self.name, document, metadata_location, &files) })
    }
}
