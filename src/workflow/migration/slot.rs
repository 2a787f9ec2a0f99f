//! Decides the name and version of a file that is to be generated.

use super::{Folder, MigrationFile, Records, State, Version};
use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Name, quote};
use crate::evolve::syntax::{Destination, ParseOptions};
use crate::table::io::redact;

/// The name and version of a new file.
pub(crate) struct Slot {
    /// The file's name; `None` names it after its version and description.
    pub name: Option<String>,
    pub version: Version,
    /// Whether a file of that name is there, to be replaced.
    pub replaces: bool,
    /// The description of the file that is replaced.
    pub description: Option<String>,
}

/// The table that a new file changes.
pub(crate) struct Owner<'a> {
    pub title: &'a str,
    pub records: Records,
    /// Whether a name in a file stands for it.
    pub is_named: &'a dyn Fn(&[Name]) -> bool,
}

/// A `.sql` file that is in the folder already.
struct Neighbour<'a> {
    name: &'a str,
    version: Option<Version>,
    file: Result<MigrationFile>,
}

impl Destination {
    /// The folder, and the file's name if the path gives one.
    pub(crate) fn split(&self) -> Result<(&str, Option<&str>)> {
        let (folder, last) = self.path.split_at(self.path.rfind('/').map_or(0, |slash| slash + 1));
        if Folder::is_sql(last) {
            if last.starts_with('.') {
                invalid!("MIGRATE ignores hidden files, such as {last}. Choose a name without the first dot.");
            }
            return Ok((folder, Some(last)));
        }
        if self.path.is_empty() || last.trim_start_matches('.').contains('.') {
            invalid!("INTO {} names no file or folder. End it with .sql or with /.", quote(&redact(&self.path)));
        }
        Ok((&self.path, None))
    }
}

impl Slot {
    /// The slot for a new file. Fails unless it would be the next to run on `table`, and would harm no other.
    pub fn find(folder: &Folder, into: &Destination, table: &Owner, options: &ParseOptions) -> Result<Self> {
        let neighbours = folder.each(options).map(|(name, file)| {
            let version = file.as_ref().map(|file| file.version).ok().or(Version::of_file_name(name).ok().flatten());
            Neighbour { name, version, file }
        });
        let mut others: Vec<_> = neighbours.collect();
        let name = into.split()?.1;
        let wanted = wanted_version(into)?;
        let is_own = |file: &MigrationFile| file.table.as_deref().is_some_and(table.is_named);
        let replaced = others.iter().position(|other| match name {
            Some(name) => other.name == name,
            None => wanted.is_some() && other.version == wanted && other.file.as_ref().ok().is_none_or(is_own),
        });
        let replaced = replaced.map(|index| others.remove(index));
        if let Some(replaced) = &replaced
            && !into.overwrite
        {
            return Err(folder.taken(replaced.name));
        }
        let had = table.records.versions().next_back().unwrap_or_default();
        let version = match wanted.or(replaced.as_ref().and_then(|replaced| replaced.version)) {
            Some(version) => version,
            None => others.iter().filter_map(|other| other.version).fold(had, Version::max).next()?,
        };
        if let Some(rival) = others.iter().find(|other| other.version == Some(version)) {
            return Err(Error::AlreadyExists(format!("{} has version {version}. Choose another.", rival.name)));
        }
        if version <= had {
            invalid!("{} has had migration {had}, so {version} could not run. Write a new, later file.", table.title);
        }
        for other in others {
            match other.file {
                Ok(file) if is_own(&file) && table.records.state(&file) == State::Pending => invalid!(
                    "{} is pending for {}, so a new file would repeat its steps. \
                     MIGRATE UP first, or write that file again with OVERWRITE and VERSION '{}'.",
                    file.name,
                    table.title,
                    file.version
                ),
                // It may be pending. A file that is named outright may lie among any other scripts.
                Err(error) if name.is_none() && other.version.is_some() => return Err(error),
                _ => {}
            }
        }
        Ok(Self {
            name: name.or(replaced.as_ref().map(|replaced| replaced.name)).map(String::from),
            version,
            replaces: replaced.is_some(),
            description: replaced.and_then(|replaced| replaced.file.ok()).filter(is_own).map(|file| file.description),
        })
    }
}

/// The version that `VERSION` or the file's name gives.
fn wanted_version(into: &Destination) -> Result<Option<Version>> {
    let typed = into.version.as_deref().map(Version::of_migration).transpose()?;
    match (typed, into.split()?.1.map(Version::of_file_name).transpose()?.flatten()) {
        (Some(typed), Some(named)) if typed != named => {
            invalid!("VERSION says {typed}, but the file's name says {named}. Leave out one of them.")
        }
        (typed, named) => Ok(typed.or(named)),
    }
}
