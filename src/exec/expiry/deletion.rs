//! The only code that deletes a committed file. It stores its list before the commit, so that a later run can finish,
//! and deletes only what no snapshot reaches once the table has been read back.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::folders::{Folders, name_of};
use super::reach::Reach;
use crate::error::{Error, Result};
use crate::evolve::model::Count;
use crate::progress::Reporter;
use crate::table::catalog::Table;
use crate::table::format::CONCURRENT_READS;
use crate::table::io::{ListedFile, found};

const LIST_PREFIX: &str = "expiry-";
const FORMAT: u32 = 1;

#[derive(Default)]
pub(crate) struct Deletion {
    /// The files that only the removed snapshots reach.
    pub(super) expired: Vec<String>,
    /// Files of ours that were never committed. They are in no list: only a run that has shut out their writers may delete them.
    pub(super) orphans: Vec<String>,
    /// Whether folders that have become empty are removed.
    pub(super) prunes_folders: bool,
    /// The files in the lists of earlier runs that are still there, and that no snapshot reaches, with their sizes.
    unfinished: HashMap<String, u64>,
    /// The locations of those lists, and of its own.
    lists: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredList {
    format: u32,
    files: Vec<String>,
}

impl Deletion {
    /// A deletion that finishes the lists which are among the table's `unreached` files.
    pub(super) async fn resuming(table: &Table, unreached: &[ListedFile]) -> Result<Self> {
        let start = format!("{LIST_PREFIX}{}", table.metadata.own_mark());
        let is_list = |location: &&String| name_of(location).starts_with(&start);
        let mut deletion = Self::default();
        let mut listed = HashSet::new();
        for location in unreached.iter().map(|file| &file.location).filter(is_list) {
            let Some(json) = found(table.files.read(location).await)? else { continue };
            let Some(list) = serde_json::from_slice::<StoredList>(&json).ok().filter(|list| list.format == FORMAT)
            else {
                let message = "it is no list of expired files that this release knows. Remove it".into();
                return Err(Error::Damaged { location: location.clone(), message });
            };
            listed.extend(list.files.iter().filter_map(|file| table.files.identity(file).ok()));
            deletion.lists.push(location.clone());
        }
        let is_listed = |file: &&ListedFile| {
            !listed.is_empty() && table.files.identity(&file.location).is_ok_and(|it| listed.contains(&it))
        };
        deletion.unfinished =
            unreached.iter().filter(is_listed).map(|file| (file.location.clone(), file.size)).collect();
        Ok(deletion)
    }

    /// Whether it deletes this unreached file already.
    pub(super) fn has(&self, location: &String) -> bool {
        self.unfinished.contains_key(location) || self.lists.contains(location)
    }

    pub(super) fn count(&self) -> u64 {
        (self.expired.len() + self.orphans.len() + self.unfinished.len()) as u64
    }

    pub(super) fn unfinished_bytes(&self) -> u64 {
        self.unfinished.values().sum()
    }

    pub(super) fn is_resumed(&self) -> bool {
        !self.lists.is_empty()
    }

    /// Whether it deletes files that a running statement of ours may be about to commit.
    pub fn sweeps(&self) -> bool {
        !self.orphans.is_empty()
    }

    /// Stores the list. Call it before the commit.
    pub async fn store(&mut self, table: &Table) -> Result<()> {
        let metadata = &table.metadata;
        table.files.check_writable(&metadata.metadata_folder())?;
        if !self.expired.is_empty() {
            let location = format!("{}/{LIST_PREFIX}{}", metadata.metadata_folder(), metadata.new_file_name(".json"));
            let list = StoredList { format: FORMAT, files: self.expired.clone() };
            table.files.write(&location, serde_json::to_vec(&list).expect("it has only strings").into()).await?;
            self.lists.push(location);
        }
        Ok(())
    }

    /// Deletes the files that no snapshot of `now` reaches, which is the table as it was loaded after the commit.
    pub async fn run(&self, now: &Table, progress: &Reporter) -> Result<()> {
        if self.count() == 0 && self.lists.is_empty() {
            return Ok(());
        }
        let reach = Reach::read(now, false, progress).await?;
        reach.check_whole(&reach.roots().keys().copied().collect_vec())?;
        let folders = Folders::of(now)?;
        let own_names = folders.own_names(&reach);
        let is_free = |location: &&String| {
            let is_unreached = now.files.identity(location).is_ok_and(|identity| reach.find(&identity).is_none());
            is_unreached && !own_names.contains(name_of(location)) && folders.contain(location)
        };
        let doomed = self.orphans.iter().chain(self.unfinished.keys()).chain(&self.expired).filter(is_free);
        let deletes = doomed.map(|location| delete(now, location)).collect_vec();
        let task = progress.start("Deleting files", deletes.len());
        let outcomes = stream::iter(deletes).buffered(CONCURRENT_READS).inspect(|_| task.finish_file());
        let failures = outcomes.collect::<Vec<_>>().await.into_iter().filter_map(Result::err).collect_vec();
        if let Some(first) = failures.first() {
            return Err(first
                .clone()
                .after(&format!("{} could not be deleted.", Count::Exactly(failures.len() as u64).of("file"))));
        }
        if self.prunes_folders && now.files.is_local(&now.metadata.data_folder())? {
            now.files.prune_folder(&now.metadata.data_folder()).await?;
        }
        for list in &self.lists {
            now.files.delete(list).await?;
        }
        Ok(())
    }
}

async fn delete(table: &Table, location: &str) -> Result<()> {
    table.files.delete(location).await?;
    // Hadoop keeps a checksum beside each local file.
    match location.rsplit_once('/') {
        Some((folder, name)) if table.files.is_local(location)? => {
            table.files.delete(&format!("{folder}/.{name}.crc")).await
        }
        _ => Ok(()),
    }
}
