//! A table's own folders. No file outside them is ever deleted.

use std::collections::HashSet;

use super::reach::Reach;
use crate::error::Result;
use crate::table::catalog::Table;
use crate::table::io::ListedFile;

pub(super) struct Folders<'a> {
    table: &'a Table,
    /// Each folder that is in no other: as it is stored, and its identity with a slash.
    outermost: Vec<(String, String)>,
}

impl<'a> Folders<'a> {
    pub fn of(table: &'a Table) -> Result<Self> {
        let metadata = &table.metadata;
        let stored = [metadata.location().to_owned(), metadata.data_folder(), metadata.metadata_folder()];
        let mut all = vec![];
        for folder in stored.into_iter().filter(|_| !table.is_only_planned()) {
            let identity = format!("{}/", table.files.identity(&folder)?.trim_end_matches('/'));
            all.push((folder, identity));
        }
        all.sort_by(|(_, one), (_, other)| one.cmp(other));
        all.dedup_by(|(_, inner), (_, outer)| inner.starts_with(&*outer));
        Ok(Self { table, outermost: all })
    }

    pub fn contain(&self, location: &str) -> bool {
        let is_inside = |identity: String| self.outermost.iter().any(|(_, folder)| identity.starts_with(folder));
        self.table.files.identity(location).is_ok_and(is_inside)
    }

    /// The files in them that no snapshot reaches, the table's metadata files too. Notes the sizes of the others.
    pub async fn unreached(&self, reach: &mut Reach) -> Result<Vec<ListedFile>> {
        let mut unreached = vec![];
        for (folder, _) in &self.outermost {
            for file in self.table.files.list_files(folder).await? {
                match reach.find(&self.table.files.identity(&file.location)?) {
                    Some(index) => reach.note_size(index, file.size),
                    None => unreached.push(file),
                }
            }
        }
        let own_names = self.own_names(reach);
        unreached.retain(|file| !own_names.contains(name_of(&file.location)));
        Ok(unreached)
    }

    /// The names of the reached files that we wrote. They are unique, however a link or a mount spells the folder.
    pub fn own_names<'r>(&self, reach: &'r Reach) -> HashSet<&'r str> {
        let mark = self.table.metadata.own_mark();
        reach.nodes().map(|(_, node)| name_of(&node.location)).filter(|name| name.contains(&mark)).collect()
    }
}

pub(super) fn name_of(location: &str) -> &str {
    location.rsplit('/').next().unwrap_or(location)
}
