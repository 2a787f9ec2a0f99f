//! What a schedule starts from: a kind of catalog, and the tables `db.t` and `db.s` in it.

use std::collections::BTreeMap;
use std::path::Path;

use datafusion_evolve::{Result, Session};
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::support::insert_late;
use CatalogKind::*;

pub const WAREHOUSE: &str = "s3://bucket";
/// No socket is opened: the simulation's network takes every request.
const ADDRESS: &str = "http://127.0.0.1";

/// Each writer has a column `a#` to itself. The rewrites convert `q`, fill `f` and purge `x`.
const COLUMNS: &str = "id INT NOT NULL, v INT, a1 INT, a2 INT, a3 INT, q STRING, f INT, x INT";
pub const FIELD_ID_OF_ID: i32 = 1;
pub const FIELD_ID_OF_V: i32 = 2;
pub const FIELD_ID_OF_FIRST_Q: i32 = 6;
pub const FIELD_ID_OF_X: i32 = 8;

/// The `id` of the row that the other engine neither changes nor deletes.
pub const KEPT_ROW: i32 = 102;
const FIRST_ROWS: [i32; 2] = [101, KEPT_ROW];
/// The `id` of a row that was written for the old `q`, and committed after a conversion.
const LATE_ROW: i32 = 103;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CatalogKind {
    Filesystem,
    Rest,
    Sql,
    Glue,
    Hive,
    /// Hive before 2.3.10, which ignores a commit's condition, so that only the lock protects a table.
    OldHive,
}

/// Each with how often it is drawn.
const CATALOGS: &[(CatalogKind, u32)] = &[(Filesystem, 4), (Rest, 12), (Sql, 2), (Glue, 3), (Hive, 2), (OldHive, 2)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Setup {
    pub catalog: CatalogKind,
    pub format_version: u8,
    pub has_rows: bool,
    pub has_late_row: bool,
    /// `id` is the identifier field.
    pub has_key: bool,
    /// The table is partitioned by `q`, so that a conversion also adds a spec.
    pub is_partitioned: bool,
    /// The schema and the spec with the highest IDs are unused, so that removing them changes the next IDs.
    pub has_unused_metadata: bool,
    /// It keeps one old metadata file only, which takes evidence away and frees version numbers.
    pub is_forgetful: bool,
}

impl Setup {
    pub fn draw(random: &mut impl Rng) -> Self {
        let catalog = CATALOGS.choose_weighted(random, |(_, weight)| *weight).unwrap().0;
        let format_version = *[1, 2, 2, 3].choose(random).unwrap();
        let has_rows = random.random_bool(0.8);
        // Format 1 does not allow a partition's source to be converted.
        let is_partitioned = format_version > 1 && random.random_bool(0.5);
        Self {
            catalog,
            format_version,
            has_rows,
            // Our INSERT refuses to commit after the source of its partition has been converted.
            has_late_row: has_rows && !is_partitioned && random.random_bool(0.35),
            has_key: catalog == Rest && has_rows && format_version < 3 && random.random_bool(0.6),
            is_partitioned,
            // Only REST has another engine to remove them.
            has_unused_metadata: catalog == Rest && random.random_bool(0.6),
            is_forgetful: random.random_bool(0.3),
        }
    }

    /// The `id` of each row that the table starts with.
    pub fn row_ids(self) -> impl Iterator<Item = i32> {
        FIRST_ROWS.into_iter().filter(move |_| self.has_rows).chain(self.has_late_row.then_some(LATE_ROW))
    }

    pub async fn create_tables(self, session: &Session) -> Result<()> {
        let partitioning = if self.is_partitioned { "PARTITIONED BY (bucket(2, q))" } else { "" };
        let properties = self.table_properties().iter().map(|(key, value)| format!("'{key}' = '{value}'")).join(", ");
        session.sql("CREATE SCHEMA db; CREATE TABLE s (id INT)").await?;
        session.sql(&format!("CREATE TABLE t ({COLUMNS}) {partitioning} TBLPROPERTIES ({properties})")).await?;
        session.sql("ALTER TABLE t ADD COLUMN a4 INT").await?;
        if self.has_key {
            session.sql("ALTER TABLE t SET IDENTIFIER FIELDS (id)").await?;
        }

        let insert = |id: i32| format!("INSERT INTO t (id, v, q, x) VALUES ({id}, {id}, '{id}', {id})");
        if self.has_rows {
            session.sql(&FIRST_ROWS.map(insert).join(";")).await?;
        }
        if self.has_late_row {
            let convert = "ALTER TABLE t ALTER COLUMN q TYPE INT USING CAST(q AS INT) ALLOW (breaks_readers)";
            insert_late(session, &insert(LATE_ROW), convert).await?;
        }
        if self.has_unused_metadata {
            session.sql("ALTER TABLE t ADD COLUMN unused INT; ALTER TABLE t DROP COLUMN unused").await?;
            session.sql("ALTER TABLE t ADD PARTITION FIELD bucket(8, v)").await?;
            session.sql("ALTER TABLE t DROP PARTITION FIELD bucket(8, v)").await?;
        }
        Ok(())
    }

    fn table_properties(self) -> Vec<(&'static str, String)> {
        let mut properties = vec![
            ("format-version", self.format_version.to_string()),
            ("commit.retry.min-wait-ms", "0".into()),
            ("commit.retry.num-retries", "3".into()),
        ];
        if self.is_forgetful {
            properties.push(("write.metadata.previous-versions-max", "1".into()));
            properties.push(("write.metadata.delete-after-commit.enabled", "true".into()));
        }
        properties
    }
}

impl CatalogKind {
    pub fn properties(self, database: &Path, metastore_uri: &str) -> BTreeMap<&'static str, String> {
        let own = match self {
            Filesystem => vec![("commit.allow-object-store", "true".into())],
            Rest => vec![("uri", ADDRESS.into())],
            Sql => vec![("uri", format!("sqlite:///{}", database.display()))],
            Glue => vec![("type", "glue".into()), ("glue.endpoint", ADDRESS.into())],
            Hive | OldHive => vec![("uri", metastore_uri.into()), ("iceberg.hive.lock-check-max-wait-ms", "0".into())],
        };
        let shared = [
            ("warehouse", WAREHOUSE),
            ("commit.status-check.min-wait-ms", "0"),
            // Requests that overlap would take their turns in any order.
            ("concurrent-requests", "1"),
            ("s3.endpoint", ADDRESS),
            ("client.region", "us-east-1"),
            ("client.access-key-id", "dummy"),
            ("client.secret-access-key", "dummy"),
            ("s3.anonymous", "true"),
            ("s3.retry.min-wait-ms", "1"),
        ];
        shared.into_iter().map(|(key, value)| (key, value.into())).chain(own).collect()
    }
}
