//! The files of statements that a run is made of.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::saved::{check_whole, unmarked_drops_for};
use crate::error::{Error, Result, invalid};
use crate::evolve::syntax::Statement;

/// A schema file or a saved plan, under the name that errors give it.
#[derive(Clone, Debug)]
pub struct SqlFile {
    name: String,
    pub(crate) statements: Vec<Statement>,
    /// The one catalog that the file may be applied to, if nothing else in it tells.
    catalog: Option<String>,
}

impl SqlFile {
    /// Fails as [`Statement::split`] does, and for a saved plan that has lost its end.
    pub fn new(name: impl Into<String>, sql: &str) -> Result<Self> {
        let file = Self { name: name.into(), statements: vec![], catalog: unmarked_drops_for(sql).map(Into::into) };
        check_whole(&file.name, sql)?;
        Ok(Self { statements: Statement::split(sql).map_err(|error| file.locate(1, error))?, ..file })
    }

    /// The file at `path`, or a folder's `.sql` files, at any depth and in the order of their names.
    pub fn read(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let read = |file: PathBuf| {
            let sql = std::fs::read_to_string(&file).map_err(|error| unreadable(&file, error))?;
            // As a failed download leaves it. A saved plan without changes has its first and last line.
            if sql.is_empty() && file == path.as_ref() {
                invalid!("{} is empty. Save or copy it again.", file.display());
            }
            Self::new(file.display().to_string(), &sql)
        };
        sql_files(path.as_ref())?.into_iter().map(read).collect()
    }

    pub(crate) fn check_catalog(&self, own_catalog: &str) -> Result<()> {
        match &self.catalog {
            Some(catalog) if catalog != own_catalog => invalid!(
                "{} undoes a run on the catalog {catalog}, and would drop tables of {own_catalog}. Apply it to {catalog}.",
                self.name
            ),
            _ => Ok(()),
        }
    }

    /// The error of the statement on `line`, saying where that is.
    pub(crate) fn locate(&self, line: u64, error: Error) -> Error {
        let name = &self.name;
        match error {
            Error::Syntax { line, column, message } => {
                Error::Syntax { line, column, message: format!("{message} (in {name})") }
            }
            Error::DataFusion(error) => Error::Invalid(format!("{name}:{line}: {error}")),
            error => error.in_context(|text| format!("{name}:{line}: {text}")),
        }
    }
}

/// `path` itself, unless it is a folder. Hidden files and folders are left out, as editors keep copies in them.
pub(crate) fn sql_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !std::fs::metadata(path).map_err(|error| unreadable(path, error))?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = vec![];
    for entry in
        WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
    {
        let entry = match entry {
            Ok(entry) => entry,
            // An editor's lock file is a link to nowhere.
            Err(error)
                if error
                    .path()
                    .and_then(Path::file_name)
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) =>
            {
                continue;
            }
            Err(error) => return Err(unreadable(path, error)),
        };
        if entry.file_type().is_file() && entry.path().extension().is_some_and(|end| end.eq_ignore_ascii_case("sql")) {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() {
        invalid!("The folder {} has no .sql file.", path.display());
    }
    Ok(files)
}

fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::Invalid(format!("Cannot read {}: {cause}", path.display()))
}
