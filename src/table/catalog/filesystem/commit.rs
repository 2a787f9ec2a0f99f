//! Changing a table's folder. A commit is the appearance of the file with the next number.
//!
//! Creating that file proves less than it seems to: a number is free again once its file has been
//! deleted, by a drop or by `write.metadata.delete-after-commit.enabled`.

use super::super::Table;
use super::super::evidence::{CommitStatus, check_commit_status, file_name};
use super::super::table::deletes_old_versions;
use super::folder::{Folder, HINT};
use super::version::Version;
use crate::error::{Error, Result};
use crate::table::io::{Race, found};
use crate::table::metadata::{Commit, TableMetadata};

impl Folder {
    pub async fn create(&self, metadata: TableMetadata) -> Result<Table> {
        if self.load().await?.is_some() {
            return Err(self.name.taken());
        }
        // Never compressed, so that two creators contend for one name.
        let first = Version::ours(1, ".metadata.json");
        // What a dropped table left behind would mislead readers.
        self.remove(HINT).await?;
        let has_won = self.race(&first, metadata.to_json()).await?;
        let now = self.load().await.map_err(|error| self.name.unknown_outcome(error))?;
        if !now.map_or(has_won, |now| now.metadata.uuid() == metadata.uuid()) {
            if has_won {
                let _ = self.remove(&first.file).await;
            }
            return Err(self.name.taken());
        }
        self.write_hint(&first).await;
        self.table(metadata, &first)
    }

    pub async fn commit(&self, base: &Table, commit: &Commit, next: &TableMetadata) -> Result<()> {
        let old = Version::of(file_name(&base.metadata_location)).ok_or_else(|| self.name.conflict())?;
        // The base's codec names the file, so that writers who change the codec still contend for one name.
        let number = old.number + 1;
        let new = Version::ours(number, base.metadata.file_suffix());
        let parts = base.metadata.encode(next.to_json());
        if self.numbered(number).await?.is_some() || !self.stands(base, &old).await? {
            return Err(self.name.conflict());
        }
        let (has_won, refusal) = match self.race(&new, parts).await {
            Ok(false) if self.files.is_local(&self.path)? => return Err(self.name.conflict()),
            Ok(has_won) => (has_won, self.name.conflict()),
            // The file is not there, but another copy of the request may have made it, and later commits deleted it.
            Err(refusal @ Error::Storage { .. }) if deletes_old_versions(next) => (false, refusal),
            Err(error) => return Err(error),
        };
        let status = self.confirm(base, commit, &old, &new, has_won).await;
        match status.map_err(|error| self.name.unknown_outcome(error))? {
            CommitStatus::Committed => {}
            CommitStatus::Absent => return Err(refusal),
            CommitStatus::Unclear => {
                return Err(self.name.unknown_outcome("The versions around it have been deleted."));
            }
        }
        self.write_hint(&new).await;
        // By name in this folder: the log of a copied table lists the original's files.
        for file in base.expired_by(next) {
            if Version::of(file_name(&file)).is_some_and(|version| version.number < old.number) {
                let _ = self.remove(file_name(&file)).await;
            }
        }
        Ok(())
    }

    /// Whether the version's file now holds `parts`.
    async fn race(&self, version: &Version, parts: Vec<bytes::Bytes>) -> Result<bool> {
        match self.files.race(&self.location(&version.file), parts).await {
            Err(Error::UnknownOutcome(cause)) => Err(self.name.unknown_outcome(cause)),
            race => Ok(race? != Race::Lost),
        }
    }

    /// Whether the file of `base` is still there, and not that of a new table under the same name.
    async fn stands(&self, base: &Table, version: &Version) -> Result<bool> {
        let Some(start) = found(self.files.read_range(&self.location(&version.file), 0..512).await)? else {
            return Ok(false);
        };
        // Writers put the UUID near the start, which mostly spares reading the rest.
        if base.metadata.uuid().is_some_and(|uuid| String::from_utf8_lossy(&start).contains(uuid)) {
            return Ok(true);
        }
        Ok(self.read(version).await?.is_some_and(|stored| stored.metadata.uuid() == base.metadata.uuid()))
    }

    /// Whether the commit is on the chain of versions that readers follow. If not, its file is withdrawn.
    async fn confirm(
        &self,
        base: &Table,
        commit: &Commit,
        old: &Version,
        new: &Version,
        has_won: bool,
    ) -> Result<CommitStatus> {
        let by_race = if has_won { CommitStatus::Committed } else { CommitStatus::Absent };
        let is_newest = self.newest().await?.as_ref() == Some(new);
        let stands = self.stands(base, old).await?;
        if is_newest && stands {
            return Ok(by_race);
        }
        let now = self.load().await?.filter(|now| base.is_same_table(now));
        let keeps_all = |now: &Table| !deletes_old_versions(&base.metadata) && !deletes_old_versions(&now.metadata);
        let is_new = |file: &String| file_name(file) == new.file;
        let verdict = match now {
            Some(now) if stands && (is_new(&now.metadata_location) || keeps_all(&now)) => return Ok(by_race),
            // The table was dropped, and our file would bring it back.
            Some(now) if is_new(&now.metadata_location) => CommitStatus::Absent,
            Some(now) if now.metadata.previous_files()?.iter().any(is_new) => return Ok(by_race),
            Some(now) => check_commit_status(base, commit, &now).await,
            None => CommitStatus::Absent,
        };
        let is_ours = |stored: Table| base.is_same_table(&stored);
        if has_won && self.read(new).await?.is_some_and(is_ours) {
            self.remove(&new.file).await?;
        }
        Ok(verdict)
    }

    /// Readers do without the hint, so a failure here is none of the commit's.
    async fn write_hint(&self, version: &Version) {
        let _ = self.remove_checksum(HINT).await;
        let _ = self.files.write_unsynced(&self.location(HINT), version.number.to_string().into()).await;
    }

    /// Drops the table. The newest version goes last, so an interrupted drop leaves the table as it was.
    pub async fn remove_versions(&self) -> Result<()> {
        let mut versions = self.versions().await?;
        while let Some(newest) = versions.last().map(|version| version.number) {
            for version in &versions {
                self.remove(&version.file).await?;
            }
            // A commit may have slipped in meanwhile.
            versions = self.versions().await?;
            versions.retain(|version| version.number > newest);
        }
        self.remove(HINT).await?;
        self.files.sync_removal(&self.location(HINT)).await
    }

    async fn remove(&self, file: &str) -> Result<()> {
        self.remove_checksum(file).await?;
        self.files.delete(&self.location(file)).await
    }

    /// Hadoop keeps a checksum beside a local file, and refuses the file if they differ.
    async fn remove_checksum(&self, file: &str) -> Result<()> {
        if self.files.is_local(&self.path)? {
            self.files.delete(&self.location(&format!(".{file}.crc"))).await
        } else {
            Ok(())
        }
    }
}
