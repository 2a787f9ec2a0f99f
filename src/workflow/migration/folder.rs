//! The migration files of one folder.

use bytes::Bytes;
use futures::TryStreamExt;

use super::{MigrationFile, Version};
use crate::error::{Error, Result, invalid};
use crate::evolve::syntax::ParseOptions;
use crate::table::io::{FileAccess, redact};

/// A folder's `.sql` files as they were read. Hidden files, other files and subfolders are not among them.
pub(crate) struct Folder {
    /// The location as it was typed, with a final `/`; empty for the working directory.
    location: String,
    files: Vec<(String, Bytes)>,
}

impl Folder {
    /// Reads the folder. Fails if the folder does not exist, since a mistyped name must not pass for a folder with
    /// nothing pending.
    pub async fn open(access: &FileAccess, location: &str) -> Result<Self> {
        let folder = Self::open_or_empty(access, location).await?;
        if folder.files.is_empty() && !access.folder_exists(&folder.path(".")).await? {
            return Err(Error::NotFound(if Self::is_sql(location) {
                format!("{} is not a folder. Name the folder that the file is in.", redact(location))
            } else {
                format!("There is no folder {}.", redact(&access.absolute(location)?))
            }));
        }
        Ok(folder)
    }

    /// The folder, unread.
    pub fn at(location: &str) -> Self {
        let slash = if location.is_empty() || location.ends_with('/') { "" } else { "/" };
        Self { location: format!("{location}{slash}"), files: vec![] }
    }

    pub async fn open_or_empty(access: &FileAccess, location: &str) -> Result<Self> {
        let mut folder = Self::at(location);
        let names = folder.names(access).await?;
        let paths: Vec<_> = names.iter().map(|name| folder.path(name)).collect();
        let contents: Vec<Bytes> = access.read_many(paths).try_collect().await?;
        folder.files = names.into_iter().zip(contents).collect();
        Ok(folder)
    }

    pub fn is_sql(name: &str) -> bool {
        name.to_ascii_lowercase().ends_with(".sql")
    }

    /// The names of the `.sql` files that are there now.
    async fn names(&self, access: &FileAccess) -> Result<Vec<String>> {
        let mut names = access.list_children(&self.path(".")).await?.files;
        names.retain(|name| Self::is_sql(name) && !name.starts_with('.'));
        Ok(names)
    }

    /// The location of a file, or with `.` of the folder itself.
    pub fn path(&self, name: &str) -> String {
        if name == "." && !self.location.is_empty() {
            self.location.clone()
        } else {
            format!("{}{name}", self.location)
        }
    }

    /// Every file as a migration, or why it is none.
    pub fn each<'a>(&'a self, options: &'a ParseOptions) -> impl Iterator<Item = (&'a str, Result<MigrationFile>)> {
        let shown = redact(&self.location);
        self.files.iter().map(move |(name, bytes)| (name.as_str(), MigrationFile::parse(&shown, name, bytes, options)))
    }

    /// The migrations, in order. Fails if a file is none, or if two have one version.
    pub fn migrations(&self, options: &ParseOptions) -> Result<Vec<MigrationFile>> {
        let mut files = self.each(options).map(|(_, file)| file).collect::<Result<Vec<_>>>()?;
        files.sort_by_key(|file| file.version);
        if let Some([one, other]) = files.windows(2).find(|pair| pair[0].version == pair[1].version) {
            invalid!(
                "{} and {} both have version {}. Give the one that has not run anywhere a new version.",
                redact(&self.path(&one.name)),
                other.name,
                one.version
            );
        }
        Ok(files)
    }

    pub fn taken(&self, name: &str) -> Error {
        Error::AlreadyExists(format!("{} exists already. OVERWRITE replaces it.", redact(&self.path(name))))
    }

    /// Writes a new file, and gives its absolute location. Of two authors of one version, at most one succeeds.
    pub async fn create(&self, access: &FileAccess, name: &str, version: Version, text: String) -> Result<String> {
        let path = self.path(name);
        let shown = redact(&access.absolute(&path)?);
        access.write_new(&path, text.into()).await.map_err(|error| match error {
            Error::AlreadyExists(_) => self.taken(name),
            error => error,
        })?;
        // Another description makes another name, which creating a file cannot guard against.
        let is_rival = |other: &String| other != name && Version::of_file_name(other).is_ok_and(|v| v == Some(version));
        if let Some(rival) = self.names(access).await?.into_iter().find(is_rival) {
            access.delete(&path).await?;
            return Err(Error::AlreadyExists(format!("{rival} has taken version {version}. Choose another.")));
        }
        Ok(shown)
    }
}
