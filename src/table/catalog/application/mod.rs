//! An application's own `iceberg::Catalog`.

mod capture;
mod translate;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::{ErrorKind, NamespaceIdent, TableIdent};

use super::commit_status::{RequestOutcome, RetryPolicy};
use super::evidence::{find_commit, find_creation, find_rename};
use super::names::namespace_taken;
use super::ops::check_droppable;
use super::table::stored_form;
use super::{Capabilities, CatalogOps, Namespace, Table, TableName, TableOps};
use crate::error::{Error, Result};
use crate::evolve::model::Definition;
use crate::table::io::FileAccess;
use crate::table::metadata::{Commit, TableMetadata};

pub(super) struct Application(pub Arc<dyn iceberg::Catalog>);

/// The catalog's own `Debug` may print its credentials.
impl std::fmt::Debug for Application {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Application").finish_non_exhaustive()
    }
}

fn namespace_ident(namespace: &Namespace) -> Result<NamespaceIdent> {
    Ok(NamespaceIdent::from_strs(namespace)?)
}

fn table_ident(name: &TableName) -> Result<TableIdent> {
    Ok(TableIdent::new(namespace_ident(&name.namespace)?, name.name.clone()))
}

fn metadata(name: &TableName, metadata: &iceberg::spec::TableMetadata) -> Result<TableMetadata> {
    let source = format!("The metadata of {name} in its catalog");
    match serde_json::to_vec(metadata) {
        Ok(json) => TableMetadata::parse(&source, json.into()),
        Err(error) => Err(Error::Damaged { location: source, message: error.to_string() }),
    }
}

fn adopt(name: &TableName, table: &iceberg::table::Table) -> Result<Table> {
    let files = FileAccess::default().through(table.file_io().clone());
    Ok(Table::new(
        name,
        metadata(name, table.metadata())?,
        table.metadata_location().unwrap_or_default().into(),
        &files,
    ))
}

/// The trait has no error kind for a lost reply, so any that is not a plain refusal leaves doubt.
fn attempt<T>(name: &TableName, result: iceberg::Result<T>) -> RequestOutcome<T> {
    let error = match result {
        Ok(done) => return RequestOutcome::Done(done),
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::CatalogCommitConflicts => RequestOutcome::Refused(name.conflict()),
        ErrorKind::TableAlreadyExists => RequestOutcome::Refused(name.taken()),
        ErrorKind::TableNotFound => RequestOutcome::Refused(name.absent()),
        ErrorKind::NamespaceNotFound | ErrorKind::FeatureUnsupported | ErrorKind::PreconditionFailed => {
            RequestOutcome::Refused(error.into())
        }
        _ => RequestOutcome::Unknown(error.into()),
    }
}

impl Application {
    async fn fetch(&self, name: &TableName) -> Result<Option<iceberg::table::Table>> {
        let ident = table_ident(name)?;
        match self.0.load_table(&ident).await {
            Ok(table) => Ok(Some(table)),
            Err(error) if matches!(error.kind(), ErrorKind::TableNotFound | ErrorKind::NamespaceNotFound) => Ok(None),
            // Not every catalog uses those kinds.
            Err(_) if self.0.table_exists(&ident).await.is_ok_and(|exists| !exists) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

#[async_trait]
impl TableOps for Application {
    async fn load(&self, name: &TableName) -> Result<Option<Table>> {
        self.fetch(name).await?.map(|table| adopt(name, &table)).transpose()
    }

    async fn create(&self, name: &TableName, definition: &Definition, location: Option<&str>) -> Result<Table> {
        let namespace = namespace_ident(&name.namespace)?;
        let location = location.map(stored_form).transpose()?;
        let send = || async {
            let creation = match translate::creation(name, definition, location.clone()) {
                Ok(creation) => creation,
                Err(error) => return RequestOutcome::Unsent(error),
            };
            let created = self.0.create_table(&namespace, creation).await;
            attempt(name, created.and_then(|table| Ok(adopt(name, &table)?)))
        };
        RetryPolicy::default().send_and_check_status(name, send, || find_creation(self, name, definition)).await
    }

    async fn commit(&self, base: &Table, commit: &Commit) -> Result<()> {
        let name = &base.name;
        // Its requirements are weaker than ours, so look once more just before.
        let is_base =
            |table: &iceberg::table::Table| table.metadata_location().unwrap_or_default() == base.metadata_location;
        let table = self.fetch(name).await?.filter(is_base).ok_or_else(|| name.conflict())?;
        let transaction = match commit.first_snapshot() {
            Some(_) => translate::append(name, &table, commit).await?,
            None => translate::evolution(base, &table, commit).await?,
        };
        let send = || async {
            match capture::commit_of(&table, transaction.clone()).await {
                Ok(commit) => attempt(name, self.0.update_table(commit).await.map(drop)),
                Err(error) => RequestOutcome::Unsent(error),
            }
        };
        RetryPolicy::default().send_and_check_status(name, send, || find_commit(self, base, commit)).await
    }
}

#[async_trait]
impl CatalogOps for Application {
    fn capabilities(&self) -> Capabilities {
        Capabilities { keeps_snapshots: false, ..Capabilities::default() }
    }

    async fn list_namespaces(&self) -> Result<Vec<Namespace>> {
        let mut all = BTreeSet::new();
        let mut pending = self.0.list_namespaces(None).await?;
        while let Some(namespace) = pending.pop() {
            if all.insert(namespace.to_vec()) {
                pending.extend(self.0.list_namespaces(Some(&namespace)).await?);
            }
        }
        Ok(all.into_iter().collect())
    }

    async fn namespace_exists(&self, namespace: &Namespace) -> Result<bool> {
        Ok(self.0.namespace_exists(&namespace_ident(namespace)?).await?)
    }

    async fn create_namespace(&self, namespace: &Namespace) -> Result<()> {
        match self.0.create_namespace(&namespace_ident(namespace)?, HashMap::new()).await {
            Err(error) if error.kind() == ErrorKind::NamespaceAlreadyExists => Err(namespace_taken(namespace)),
            result => Ok(result.map(drop)?),
        }
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        check_droppable(self, namespace).await?;
        Ok(self.0.drop_namespace(&namespace_ident(namespace)?).await?)
    }

    async fn list_tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        if !self.namespace_exists(namespace).await? {
            return Ok(vec![]);
        }
        let tables = self.0.list_tables(&namespace_ident(namespace)?).await?;
        Ok(itertools::sorted(tables.into_iter().map(|table| table.name)).collect())
    }

    async fn rename(&self, table: &Table, to: &TableName) -> Result<()> {
        let source = table_ident(&table.name)?;
        let destination = table_ident(to)?;
        let send = || async { attempt(to, self.0.rename_table(&source, &destination).await) };
        RetryPolicy::default().send_and_check_status(&table.name, send, || find_rename(self, table, to)).await
    }

    async fn drop_table(&self, name: &TableName, _purge: bool) -> Result<()> {
        let ident = table_ident(name)?;
        let send = || async { attempt(name, self.0.drop_table(&ident).await) };
        RetryPolicy::default().drop_and_check_status(self, name, send).await
    }
}
