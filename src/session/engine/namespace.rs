//! The place in a catalog that a schema's name stands for.

use std::sync::Arc;

use itertools::Itertools;

use crate::error::{Error, Result, nearest};
use crate::session::provider::IcebergCatalogProvider;
use crate::table::catalog::{Namespace, spell};
use crate::workflow::changeset::NamespaceIdentifier;

/// The namespace that needs no `CREATE SCHEMA`.
const DEFAULT_NAMESPACE: &str = "default";

/// Where a namespace is, or would be.
#[derive(Clone, Debug)]
pub(super) struct ResolvedNamespace {
    pub catalog: Arc<IcebergCatalogProvider>,
    pub levels: Namespace,
}

impl ResolvedNamespace {
    pub fn identifier(&self) -> NamespaceIdentifier {
        NamespaceIdentifier { catalog: self.catalog.name.clone(), levels: self.levels.clone() }
    }

    /// Whether statements can use the namespace. The default one is made when it is first needed.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.levels == [DEFAULT_NAMESPACE] || self.catalog.ops.namespace_exists(&self.levels).await?)
    }

    /// Fails unless a table can be created in the namespace.
    pub async fn prepare(&self) -> Result<()> {
        let ops = &self.catalog.ops;
        if ops.namespace_exists(&self.levels).await? {
            return Ok(());
        }
        if self.levels == [DEFAULT_NAMESPACE] {
            return match ops.create_namespace(&self.levels).await {
                Err(Error::AlreadyExists(_)) => Ok(()),
                outcome => outcome,
            };
        }
        let advice = match &self.levels[..] {
            [first, rest @ ..] if !rest.is_empty() && ops.namespace_exists(&rest.to_vec()).await? => {
                format!(" If {first} is a catalog's name, open this one under it, as with --catalog.")
            }
            _ => self.suggest_similar().await,
        };
        let schema = spell(&self.levels);
        Err(Error::NotFound(format!("Schema {schema} does not exist. CREATE SCHEMA {schema} makes it.{advice}")))
    }

    /// ` Did you mean the schema x?`, or nothing.
    pub async fn suggest_similar(&self) -> String {
        self.similar_among(&self.catalog.ops.list_namespaces().await.unwrap_or_default())
    }

    pub fn similar_among(&self, all: &[Namespace]) -> String {
        let typed = self.levels.join(".");
        let others = all.iter().map(|namespace| namespace.join(".")).collect_vec();
        if others.contains(&typed) {
            return String::new();
        }
        let nearest = nearest(&typed, others.iter().map(String::as_str));
        nearest.map(|name| format!(" Did you mean the schema {name}?")).unwrap_or_default()
    }
}
