//! The files that a schema file refers to. They are found by relative paths alone, and so are on its own host.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use futures::executor::block_on;

use super::file::{File, MAX_SCHEMA_FILE, MIB};
use crate::error::{Error, Result, invalid};
use crate::table::io::{FileAccess, redact};

const MAX_FILES: usize = 1_000;

/// The folder of a schema file. It blocks, so it is for the parser's own thread.
pub(super) struct Folder {
    files: FileAccess,
    /// The location's parts between slashes.
    parts: Vec<String>,
    /// The number of parts that name the host, or the root of the disk.
    root: usize,
    pub file_name: String,
    files_read: AtomicUsize,
    bytes_read: AtomicU64,
}

impl Folder {
    /// The folder of `file`. `length` is that of the file's own text, which counts towards the limit.
    pub fn of(file: &File, length: usize) -> Result<Self> {
        let location = redact(&file.files.absolute(&file.location)?);
        let mut parts: Vec<_> = location.split(['/', std::path::MAIN_SEPARATOR]).map(str::to_owned).collect();
        Ok(Self {
            files: file.files.clone(),
            file_name: parts.pop().unwrap_or_default(),
            parts,
            root: if location.contains("://") { 3 } else { 1 },
            files_read: 1.into(),
            bytes_read: (length as u64).into(),
        })
    }

    /// The names of the folders from the root down to this one.
    pub fn path(&self) -> &[String] {
        self.parts.get(self.root..).unwrap_or_default()
    }

    /// The text of the file at a relative path, if there is one.
    pub fn read(&self, path: &str) -> Result<Option<String>> {
        let Some(location) = self.locate(path) else { return Ok(None) };
        let text = match block_on(File::new(&self.files, &location).text()) {
            Err(Error::NotFound(_)) => return Ok(None),
            Err(Error::Invalid(why)) => invalid!("It needs {path}. {why}"),
            text => text?,
        };
        if self.files_read.fetch_add(1, Ordering::Relaxed) >= MAX_FILES {
            invalid!("It needs more than {MAX_FILES} files, which is the limit. Join them.");
        }
        let length = text.len() as u64;
        if self.bytes_read.fetch_add(length, Ordering::Relaxed) + length > MAX_SCHEMA_FILE {
            invalid!(
                "With the files that it needs, it is larger than {} MiB, the limit. Keep only what this table needs.",
                MAX_SCHEMA_FILE / MIB
            );
        }
        Ok(Some(text))
    }

    /// The other files in the folder whose names end so. A web server lists none.
    pub fn others(&self, ending: &str) -> Vec<String> {
        let children = block_on(self.files.list_children(&(self.parts.join("/") + "/"))).unwrap_or_default();
        let is_wanted = |name: &String| *name != self.file_name && name.to_lowercase().ends_with(ending);
        children.files.into_iter().filter(is_wanted).collect()
    }

    fn locate(&self, path: &str) -> Option<String> {
        if path.starts_with('/') || path.contains([':', '?', '#', '\\', '\0']) {
            return None;
        }
        let mut parts: Vec<&str> = self.parts.iter().map(String::as_str).collect();
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." if parts.len() <= self.root => return None,
                ".." => drop(parts.pop()),
                name => parts.push(name),
            }
        }
        Some(parts.join("/"))
    }
}
