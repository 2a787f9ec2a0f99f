//! What one statement did, with every name resolved.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::Claim;
use crate::evolve::model::{Allowance, Name, Plan, Target};
use crate::evolve::syntax::{Expected, TypedName, render};
use crate::table::catalog::{Namespace, TableName, spell};
use crate::table::metadata::TableMetadata;

/// A table's place among a session's catalogs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TableIdentifier {
    pub catalog: String,
    pub name: TableName,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NamespaceIdentifier {
    pub catalog: String,
    pub levels: Namespace,
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    /// A statement of a saved plan has run, which counts as done at these versions.
    Claim(TableIdentifier, Claim),
    /// The statement names this table, whether or not it changes it.
    Stated(TableIdentifier),
    StatedNamespace(NamespaceIdentifier),
    CreateSchema(NamespaceIdentifier),
    DropSchema(NamespaceIdentifier),
    Evolve(Box<Evolution>),
    Rename {
        from: TableIdentifier,
        to: TableIdentifier,
        metadata: Arc<TableMetadata>,
    },
    Drop {
        table: TableIdentifier,
        plan: Plan,
        expected: Expected,
    },
    /// Something that a saved plan cannot hold, and why.
    Unsavable(&'static str),
}

/// A table that a statement of a dry run creates or changes.
#[derive(Clone, Debug)]
pub(crate) struct Evolution {
    pub table: TableIdentifier,
    pub typed: TypedName,
    pub plan: Plan,
    pub allow: Vec<Allowance>,
    pub before: Option<Arc<TableMetadata>>,
    /// The table after the statement, which is as before if the plan cannot run.
    pub after: Option<Arc<TableMetadata>>,
}

/// How names are written, so that they resolve alike in any namespace of the session's own catalog.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    pub own_catalog: String,
    pub catalogs: Vec<String>,
    /// Where each Iceberg catalog is, which tells it from another of its name.
    pub addresses: BTreeMap<String, String>,
}

impl TableIdentifier {
    pub fn namespace(&self) -> NamespaceIdentifier {
        NamespaceIdentifier { catalog: self.catalog.clone(), levels: self.name.namespace.clone() }
    }
}

impl Spelling {
    pub fn table(&self, table: &TableIdentifier) -> String {
        format!("{}.{}", self.schema(&table.namespace()), Name::exact(&table.name.name))
    }

    /// The mark of a table that is created at this place from `target`. It is the same if the run is repeated.
    pub fn creation(&self, table: &TableIdentifier, target: &Target) -> String {
        let statement = render::create_or_evolve(&table.name.to_string(), target);
        let inputs = json!([table.catalog, self.addresses.get(&table.catalog), statement]);
        hex::encode(&Sha256::digest(inputs.to_string())[..8])
    }

    pub fn schema(&self, NamespaceIdentifier { catalog, levels }: &NamespaceIdentifier) -> String {
        let looks_like_catalog = levels.len() > 1 && self.catalogs.contains(&levels[0]);
        if *catalog != self.own_catalog || looks_like_catalog {
            format!("{}.{}", Name::exact(catalog), spell(levels))
        } else {
            spell(levels).to_string()
        }
    }
}
