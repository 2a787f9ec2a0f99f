//! The statements that writers run, and how each shows in the tables afterwards.

use datafusion_evolve::{Result, Session, SqlFile, Transform};

use super::setup::{CatalogKind, Setup};
use super::tables::Tables;
use super::world::World;
use crate::catalogs::fake::catalog::Staging;

pub struct Statement {
    /// `#` stands for the writer's number.
    pub sql: &'static str,
    /// How often it is drawn.
    pub weight: u32,
    /// Whether a schedule that starts so can draw it.
    pub suits: fn(Setup, &World) -> bool,
    /// How many times it has taken effect, given the writer's number. `None` if it leaves no mark of its own.
    pub effects: Option<fn(&Tables, i32) -> usize>,
}

impl Statement {
    pub const fn new(sql: &'static str, weight: u32, effects: fn(&Tables, i32) -> usize) -> Self {
        Self { sql, weight, suits: |_, _| true, effects: Some(effects) }
    }

    pub const fn only_if(self, suits: fn(Setup, &World) -> bool) -> Self {
        Self { suits, ..self }
    }

    pub fn sql_of(&self, writer: usize) -> String {
        self.sql.replace('#', &writer.to_string())
    }

    /// Runs it, and returns its notices. Several statements are applied as a file, all or nothing.
    pub async fn run(&self, session: &Session, writer: usize) -> Result<Vec<String>> {
        let sql = self.sql_of(writer);
        if let [statement] = &datafusion_evolve::Statement::split(&sql)?[..] {
            return Ok(session.execute(statement).await?.notices);
        }
        let changeset = session.rehearse(&[SqlFile::new("plan.sql", &sql)?]).await?;
        Ok(session.apply(&changeset).await?.notices().to_vec())
    }
}

pub const MIGRATIONS: [(&str, &str); 2] =
    [("0001", "ALTER TABLE t ADD COLUMN m1 INT"), ("0002", "ALTER TABLE t ADD COLUMN m2 INT")];

pub const STATEMENTS: &[Statement] = &[
    Statement::new("INSERT INTO t (id, v, q) VALUES (#, #, '#')", 5, |tables, n| tables.count_rows(n, Some(n))),
    Statement::new("INSERT INTO t (id, q) VALUES (#, '#')", 2, |tables, n| tables.count_rows(n, None)),
    Statement::new("ALTER TABLE t ALTER COLUMN v SET NOT NULL", 2, |tables, _| tables.is_required("v").into()),
    Statement::new("ALTER TABLE t ADD COLUMN c# INT", 2, |tables, n| tables.count_columns(&format!("c{n}"))),
    Statement::new("ALTER TABLE t RENAME COLUMN a# TO b#", 1, |tables, n| tables.count_columns(&format!("b{n}"))),
    Statement::new("ALTER TABLE t DROP COLUMN a#", 1, |tables, n| 1 - tables.count_columns(&format!("a{n}"))),
    Statement::new("ALTER TABLE t SET TBLPROPERTIES ('k#' = 'set')", 1, |tables, n| {
        tables.definition.properties.contains_key(&format!("k{n}")).into()
    }),
    Statement::new("ALTER TABLE t ADD PARTITION FIELD bucket(4, id)", 1, |tables, _| {
        tables.definition.partitioning.iter().filter(|field| field.transform == Transform::Bucket(4)).count()
    }),
    Statement::new("ALTER TABLE t SET TBLPROPERTIES ('format-version' = '3')", 1, |tables, _| {
        (tables.definition.format_version == 3).into()
    })
    .only_if(|setup, _| setup.format_version < 3),
    Statement::new("MIGRATE UP FROM 's3://bucket/migrations/'", 2, |tables, _| tables.count_columns("m2")),
    Statement::new("ALTER TABLE t ADD COLUMN p# INT; ALTER TABLE s ADD COLUMN p# INT", 4, |tables, n| {
        tables.count_columns(&format!("p{n}"))
    })
    .only_if(|setup, _| matches!(setup.catalog, CatalogKind::Rest | CatalogKind::Sql)),
    Statement::new("CREATE TABLE empty# (id INT)", 1, |tables, n| {
        tables.created.contains_key(&format!("empty{n}")).into()
    }),
    Statement::new("CREATE TABLE u# AS SELECT # AS id", 1, created_rows),
    // Without staging, one that fails drops its empty table, and no catalog can make that drop conditional.
    Statement::new("CREATE TABLE u AS SELECT # AS id", 2, created_rows)
        .only_if(|_, world| world.rest.staging == Staging::Honoured),
];

fn created_rows(tables: &Tables, writer: i32) -> usize {
    tables.created.values().flatten().filter(|row| row.id() == writer).count()
}
