//! Local files that appear whole and survive a power cut. `object_store` does not sync.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file under a hidden name, beside the place where it will appear. Dropping it removes it.
pub(super) struct Staged {
    file: NamedTempFile,
    target: PathBuf,
}

impl Staged {
    pub fn new(target: &Path) -> io::Result<Self> {
        let folder = folder_of(target);
        create_folder(folder)?;
        // Made by `create_new`, since a temporary file's own mode would lock other engines out.
        let file = tempfile::Builder::new().prefix(".staged-").make_in(folder, |path| File::create_new(path))?;
        Ok(Self { file, target: target.into() })
    }

    pub fn holding(target: &Path, bytes: &[u8]) -> io::Result<Self> {
        let mut staged = Self::new(target)?;
        staged.append(bytes)?;
        Ok(staged)
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.as_file_mut().write_all(bytes)
    }

    /// Takes the target's place, durably.
    pub fn replace(self) -> io::Result<()> {
        self.file.as_file().sync_data()?;
        self.file.persist(&self.target)?;
        sync_folder_of(&self.target)
    }

    /// Takes the target's place. A power cut may undo that, or leave the file empty.
    pub fn replace_unsynced(self) -> io::Result<()> {
        self.file.persist(&self.target)?;
        Ok(())
    }

    /// Appears as the target, unless that exists. It is durable after [`sync_folder_of`].
    pub fn create(self) -> io::Result<bool> {
        self.file.as_file().sync_data()?;
        match self.file.persist_noclobber(&self.target) {
            Ok(_) => Ok(true),
            Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(refusal) => Err(refusal.error),
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub(super) fn sync_folder_of(path: &Path) -> io::Result<()> {
    // Only Unix can open a folder.
    if cfg!(unix) { File::open(folder_of(path))?.sync_all() } else { Ok(()) }
}

/// Creates the folder and those above it, durably.
pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.is_dir()).collect();
    if !missing.is_empty() {
        fs::create_dir_all(folder)?;
    }
    missing.into_iter().try_for_each(sync_folder_of)
}

/// Removes the folders under `folder` that hold no file, and then itself if it is empty.
pub(super) fn prune(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            prune(&entry.path())?;
        }
    }
    match fs::remove_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
        result => result,
    }
}
