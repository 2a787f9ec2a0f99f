//! Local files that appear whole and survive a power cut. `object_store` does not sync.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::MmapMut;
use tempfile::NamedTempFile;

use super::Children;
use super::unfinished::Unfinished;

/// The size of the chunks in which a long file goes to the disk, so that its sync has little left to wait for.
const CHUNK_BYTES: usize = 512 << 10;

/// The size of a copy's buffer, and of the blocks that it writes past the page cache.
const BUFFER_BYTES: u64 = 1 << 20;
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// The bytes of its target's name that a staged file keeps.
const NAME_ENDING: usize = 80;

/// A file under a hidden name, beside the place where it will appear. Dropping it removes it.
pub(super) struct Staged {
    file: NamedTempFile,
    target: PathBuf,
    /// After `file`, so that it is dropped later.
    _unfinished: Unfinished,
}

impl Staged {
    pub fn new(target: &Path, unfinished: Unfinished) -> io::Result<Self> {
        let folder = folder_of(target);
        // Made by `create_new`, since a temporary file's own mode would lock other engines out.
        // It ends like its target, by which an expiry knows one that a killed run has left.
        let name = target.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let suffix = format!("-{}.tmp", &name[name.floor_char_boundary(name.len().saturating_sub(NAME_ENDING))..]);
        let make = || {
            tempfile::Builder::new().prefix(".staged-").suffix(&suffix).make_in(folder, |path| File::create_new(path))
        };
        let file = make().or_else(|_| create_folder(folder).and_then(|()| make()))?;
        Ok(Self { file, target: target.into(), _unfinished: unfinished })
    }

    pub fn holding(target: &Path, parts: &[impl AsRef<[u8]>]) -> io::Result<Self> {
        let staged = Self::new(target, Unfinished::new())?;
        let mut writer = BufWriter::new(staged.file.as_file());
        let mut written = 0;
        for chunk in parts.iter().flat_map(|part| part.as_ref().chunks(CHUNK_BYTES)) {
            writer.write_all(chunk)?;
            start_writeback(writer.get_ref(), written, chunk.len() as u64);
            written += chunk.len() as u64;
        }
        writer.into_inner()?;
        Ok(staged)
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.file.as_file();
        let start = file.stream_position()?;
        allocate(file, start, bytes.len() as u64);
        file.write_all(bytes)?;
        start_writeback(file, start, bytes.len() as u64);
        Ok(())
    }

    /// Appends a range of another file. Fails with [`io::ErrorKind::UnexpectedEof`] if that ends before it.
    pub fn append_from(&mut self, mut source: &File, range: Range<u64>) -> io::Result<()> {
        let length = range.end - range.start;
        source.seek(SeekFrom::Start(range.start))?;
        if length < BUFFER_BYTES {
            let mut bytes = vec![0; length as usize];
            source.read_exact(&mut bytes)?;
            return self.append(&bytes);
        }
        let mut file = self.file.as_file();
        let start = file.stream_position()?;
        let (mut memory, page) = huge_page()?;
        allocate(file, start, length);
        let mut at = start;
        while at < start + length {
            let next = (start + length).min((at + 1).next_multiple_of(BUFFER_BYTES));
            let bytes = &mut memory[page..][..(next - at) as usize];
            source.read_exact(bytes)?;
            let written = if next - at == BUFFER_BYTES { write_direct(file, bytes)? } else { 0 };
            file.write_all(&bytes[written..])?;
            at = next;
        }
        start_writeback(file, start, length);
        Ok(())
    }

    /// Takes the target's place, durably.
    pub fn replace(self) -> io::Result<()> {
        self.file.as_file().sync_data()?;
        self.file.persist(&self.target)?;
        sync_folder_of(&self.target)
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

/// Memory, and where a huge page starts in it. From small pages, which lie scattered, a direct write to a virtual disk can
/// take twice as long. If the system gives no huge page, the place is still aligned as such a write needs.
fn huge_page() -> io::Result<(MmapMut, usize)> {
    let memory = MmapMut::map_anon(2 * HUGE_PAGE_BYTES)?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    let start = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
    Ok((memory, start))
}

/// Writes aligned bytes past the page cache, and gives how many: none if the file system cannot. That takes a quarter of the
/// processor time of the kernel's own copy, and crowds nothing out of memory. It spares no sync.
#[cfg(target_os = "linux")]
fn write_direct(file: &File, bytes: &[u8]) -> io::Result<usize> {
    use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
    use rustix::io::{Errno, write};

    let flags = fcntl_getfl(file)?;
    let written = fcntl_setfl(file, flags | OFlags::DIRECT).and_then(|()| write(file, bytes));
    fcntl_setfl(file, flags)?;
    match written {
        Err(Errno::INVAL | Errno::OPNOTSUPP | Errno::INTR) => Ok(0),
        written => Ok(written?),
    }
}

#[cfg(not(target_os = "linux"))]
fn write_direct(_: &File, _: &[u8]) -> io::Result<usize> {
    Ok(0)
}

/// Asks for the blocks of a range at once, which is quicker than one for each page that is written. It is only a hint.
fn allocate(_file: &File, _start: u64, _length: u64) {
    #[cfg(target_os = "linux")]
    if _length >= CHUNK_BYTES as u64 {
        let _ = rustix::fs::fallocate(_file, rustix::fs::FallocateFlags::KEEP_SIZE, _start, _length);
    }
}

/// Asks for a range to be written out early. It is only a hint, which spares no sync. Linux starts to write these pages
/// out, and keeps them since they are dirty.
fn start_writeback(_file: &File, _start: u64, _length: u64) {
    #[cfg(target_os = "linux")]
    if _length >= CHUNK_BYTES as u64 {
        let _ = rustix::fs::fadvise(_file, _start, _length.try_into().ok(), rustix::fs::Advice::DontNeed);
    }
}

pub(super) fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    Staged::holding(path, &[bytes])?.replace()
}

/// Replaces the file without a sync. Readers see the old contents or the new. A power cut may undo the write, or leave
/// the file empty.
pub(super) fn write_unsynced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    Staged::holding(path, &[bytes])?.file.persist(path)?;
    Ok(())
}

pub(super) fn read_range(path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
    // A damaged file can ask for any length.
    const MOST_RESERVED: u64 = 16 << 20;
    let mut file = File::open(path)?;
    let length = range.end.saturating_sub(range.start);
    if range.start > 0 {
        file.seek(SeekFrom::Start(range.start))?;
    }
    let mut bytes = Vec::with_capacity(length.min(MOST_RESERVED) as usize);
    match file.take(length).read_to_end(&mut bytes)? {
        0 => Err(io::Error::other(format!("it has no bytes in the range {range:?}"))),
        _ => Ok(bytes),
    }
}

/// Lists a folder. It asks about no file, so it is quick and also names one that is deleted meanwhile.
pub(super) fn children(folder: &Path) -> io::Result<Children> {
    let mut children = Children::default();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir());
        let names = if is_folder { &mut children.folders } else { &mut children.files };
        names.extend(entry.file_name().into_string());
    }
    Ok(children)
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
        // Under its own kind, the error could pass for the absence of a file.
        let failed = |error| io::Error::other(format!("cannot create the folder {}: {error}", folder.display()));
        fs::create_dir_all(folder).map_err(failed)?;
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

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const LENGTH: u64 = 5 * BUFFER_BYTES + 1;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(0), ..Default::default() })]
        #[test]
        fn a_file_has_just_the_ranges_that_were_appended(ends in vec((0..=LENGTH, 0..=LENGTH), 1..5)) {
            let folder = tempfile::tempdir()?;
            let (from, to) = (folder.path().join("from"), folder.path().join("to"));
            let bytes = Vec::from_iter(0..251u8).repeat(LENGTH as usize / 250);
            fs::write(&from, &bytes[..LENGTH as usize])?;
            let (source, mut staged, mut expected) = (File::open(from)?, Staged::new(&to, Unfinished::new())?, vec![]);
            for (start, end) in ends.into_iter().map(|(one, other)| (one.min(other), one.max(other))) {
                staged.append_from(&source, start..end)?;
                staged.append(b"new")?;
                expected.extend_from_slice(&[&bytes[start as usize..end as usize], b"new"].concat());
            }
            staged.replace()?;
            prop_assert!(fs::read(&to)? == expected);
            let past_the_end = Staged::new(&to, Unfinished::new())?.append_from(&source, 1..LENGTH + 1);
            prop_assert_eq!(past_the_end.map_err(|error| error.kind()), Err(io::ErrorKind::UnexpectedEof));
        }
    }
}
