//! Our statements, parsed.

use std::collections::BTreeMap;

use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::Query;

use crate::evolve::model::{Allowance, Name, Step, Target};

/// A table as it was typed: `table`, `namespace.table`, `catalog.namespace.table`, or longer
/// for a nested namespace.
pub(crate) type TypedName = Vec<Name>;

#[derive(Clone, Debug)]
pub(crate) enum Command {
    Change(Change),
    Migrate(Migrate),
    ExplainMigration {
        verbose: bool,
        subject: Subject,
        into: Option<Destination>,
    },
    ShowMigrations {
        folder: String,
    },
    Browse(Browse),
    DropTable {
        table: TypedName,
        if_exists: bool,
        expected: Expected,
    },
    /// `DROP TABLE .. PURGE`.
    PurgeTable {
        table: TypedName,
        if_exists: bool,
    },
    CreateSchema {
        name: Vec<Name>,
        if_not_exists: bool,
    },
    DropSchema {
        name: Vec<Name>,
        if_exists: bool,
    },
    CreateCatalog {
        name: Name,
        properties: BTreeMap<String, String>,
        rebases: Vec<(String, String)>,
    },
    InsertByName {
        table: TypedName,
        query: Box<Query>,
    },
    CopyFrom {
        table: TypedName,
        location: String,
    },
    /// A statement that DataFusion plans.
    Other(Box<DataFusionStatement>),
}

/// `USE`, and the `SHOW` statements on a catalog.
#[derive(Clone, Debug)]
pub(crate) enum Browse {
    Use(Vec<Name>),
    Catalogs,
    /// `SHOW SCHEMAS` in this catalog, or in the session's own.
    Schemas(Option<Name>),
    Tables(Vec<Name>),
    /// `SHOW VIEWS` in this schema or, without one, in all of the session's own catalog.
    Views(Vec<Name>),
    Describe(TypedName),
    Properties(TypedName),
    CreateTable(TypedName),
}

/// The statement that `EXPLAIN MIGRATION` previews.
#[derive(Clone, Debug)]
pub(crate) enum Subject {
    Change(Change),
    Migrate(Migrate),
}

/// A statement that changes one table in one commit.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub table: TypedName,
    pub request: Request,
    pub if_absent: IfAbsent,
    pub if_present: IfPresent,
    pub allow: Vec<Allowance>,
    pub expect_version: Option<String>,
    /// The table's `RENAMED FROM`.
    pub renamed_from: Option<TypedName>,
}

impl Change {
    /// A plain `ALTER TABLE`.
    pub fn new(table: TypedName, request: Request) -> Self {
        let if_absent = IfAbsent::Fail;
        let if_present = IfPresent::Change;
        Self { table, request, if_absent, if_present, allow: vec![], expect_version: None, renamed_from: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum IfAbsent {
    Fail,
    Skip,
    Create,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum IfPresent {
    Fail,
    Skip,
    Change,
}

#[derive(Clone, Debug)]
pub(crate) enum Request {
    /// A wanted table. `target` holds the clauses, and the columns too if `source` is [`ColumnSource::ColumnList`].
    Target { source: ColumnSource, target: Box<Target> },
    /// Typed steps, in typed order.
    Steps(Vec<Step>),
}

/// The source of a target's columns.
#[derive(Clone, Debug)]
pub(crate) enum ColumnSource {
    ColumnList,
    Like(TypedName),
    SchemaId(i32),
    Table(TypedName),
    Query(Box<Query>),
    File {
        location: String,
        named: Option<String>,
        by_field_id: bool,
    },
    /// `CREATE TABLE .. AS query`: the query's columns, and then its rows.
    Rows(Box<Query>),
}

/// `INTO 'path' [VERSION '0007'] [DESCRIPTION 'text'] [OVERWRITE]`.
#[derive(Clone, Debug)]
pub(crate) struct Destination {
    pub path: String,
    pub version: Option<String>,
    pub description: Option<String>,
    pub overwrite: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Migrate {
    Up { folder: String, to: Option<String> },
    Down { folder: String, to: String, allow: Vec<Allowance> },
}

impl Migrate {
    pub fn folder(&self) -> &str {
        let (Self::Up { folder, .. } | Self::Down { folder, .. }) = self;
        folder
    }
}

/// The conditions that a table must meet to be dropped.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Expected {
    pub version: Option<String>,
    /// The value of its property `evolve.creation`.
    pub creation: Option<String>,
    /// Whether it must have no snapshot.
    pub is_empty: bool,
}
