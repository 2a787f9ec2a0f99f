//! What one statement did, with every name resolved.

use std::sync::Arc;

use crate::evolve::model::{Allowance, Name, Plan};
use crate::evolve::syntax::TypedName;
use crate::table::catalog::{TableName, spell};
use crate::table::metadata::TableMetadata;

/// A table's place among a session's catalogs. With an empty name, it stands for its schema.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TableIdentifier {
    pub catalog: String,
    pub name: TableName,
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    /// The statement names this table or schema, whether or not it changes it.
    Stated(TableIdentifier),
    CreateSchema(TableIdentifier),
    DropSchema(TableIdentifier),
    Evolve(Box<Evolution>),
    Rename {
        from: TableIdentifier,
        to: TableIdentifier,
        metadata: Arc<TableMetadata>,
    },
    Drop {
        table: TableIdentifier,
        plan: Plan,
        /// The statement expects that.
        is_empty: bool,
    },
    /// Something that a saved plan cannot hold, and why.
    Unsavable(&'static str),
}

/// A table that a rehearsed statement creates or changes.
#[derive(Clone, Debug)]
pub(crate) struct Evolution {
    pub table: TableIdentifier,
    pub typed: TypedName,
    pub plan: Plan,
    pub allow: Vec<Allowance>,
    pub before: Option<Arc<TableMetadata>>,
    /// As `before`, if the plan cannot run.
    pub after: Option<Arc<TableMetadata>>,
}

/// How names are written, so that they resolve alike in any namespace of the session's own catalog.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    pub own_catalog: String,
    pub catalogs: Vec<String>,
}

impl TableIdentifier {
    pub fn schema(&self) -> Self {
        let name = TableName { namespace: self.name.namespace.clone(), name: String::new() };
        Self { catalog: self.catalog.clone(), name }
    }
}

impl Spelling {
    pub fn table(&self, table: &TableIdentifier) -> String {
        format!("{}.{}", self.schema(table), Name::exact(&table.name.name))
    }

    pub fn schema(&self, TableIdentifier { catalog, name }: &TableIdentifier) -> String {
        let looks_like_catalog = name.namespace.len() > 1 && self.catalogs.contains(&name.namespace[0]);
        match *catalog != self.own_catalog || looks_like_catalog {
            true => format!("{}.{}", Name::exact(catalog), spell(&name.namespace)),
            false => spell(&name.namespace).to_string(),
        }
    }
}
