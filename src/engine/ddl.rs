//! Statements on whole tables, schemas and catalogs.

use std::collections::BTreeMap;

use datafusion::prelude::DataFrame;
use datafusion::sql::sqlparser::ast::Query;

use super::catalogs::Place;
use super::change::{Job, Mode};
use super::permission::Write;
use super::query::insert_into;
use super::run::Run;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::model::{Name, Plan};

impl Run<'_> {
    /// `CREATE TABLE .. AS query`. That takes two commits, so the first is taken back if the second does not land.
    pub async fn create_with_rows(&self, job: &Job<'_>, query: &Query) -> Result<Option<Plan>> {
        self.permit(Write::File)?;
        let plan = self.change(job).await?;
        if plan.as_ref().is_none_or(|plan| plan.base_version.is_some() || !plan.can_run()) {
            return Ok(plan);
        }
        if job.mode != Mode::Commit {
            self.notice("Dry run: the query's rows were not written.");
            return Ok(plan);
        }
        let (created, insert) = (job.place.require().await?, Run::new(self.session));
        let statement = insert_into(&job.change.table, query)?;
        match insert.gate.run(Box::pin(insert.query(statement)), self.gate.stopped()).await {
            Ok(_) => Ok(plan),
            Err(error @ Error::UnknownOutcome(_)) => Err(error),
            Err(error) => {
                let now = job.place.load().await?;
                if now.is_some_and(|now| now.metadata_location == created.metadata_location)
                    && created.document.current_snapshot_id()?.is_none()
                {
                    job.place.backend.drop_table(&job.place.name).await?;
                }
                Err(error)
            }
        }
    }

    pub async fn drop_table(&self, name: &[Name], if_exists: bool) -> Result<DataFrame> {
        self.permit(Write::Definition)?;
        let place = self.locate(name)?;
        self.gate.pass()?;
        match place.backend.drop_table(&place.name).await {
            Err(Error::NotFound(_)) if if_exists => {}
            Err(Error::NotFound(_)) => return Err(place.absence().await),
            Err(error) => return Err(error),
            Ok(()) if self.is_dry() => self.notice(format!("Dry run: {} would be dropped.", place.title)),
            Ok(()) => {}
        }
        self.no_rows()
    }

    pub async fn create_schema(&self, name: &[Name], if_not_exists: bool) -> Result<DataFrame> {
        let place = self.schema_to_write(name)?;
        match place.backend.create_namespace(&place.name.namespace).await {
            Err(Error::AlreadyExists(_)) if if_not_exists => self.no_rows(),
            outcome => outcome.and_then(|()| self.no_rows()),
        }
    }

    pub async fn drop_schema(&self, name: &[Name], if_exists: bool) -> Result<DataFrame> {
        let place = self.schema_to_write(name)?;
        match place.backend.drop_namespace(&place.name.namespace).await {
            Err(Error::NotFound(_)) if if_exists => self.no_rows(),
            outcome => outcome.and_then(|()| self.no_rows()),
        }
    }

    fn schema_to_write(&self, name: &[Name]) -> Result<Place> {
        self.permit(Write::Definition)?;
        self.gate.pass()?;
        self.locate_schema(name)
    }

    pub async fn create_catalog(
        &self,
        name: &Name,
        properties: BTreeMap<String, String>,
        rebases: Vec<(String, String)>,
    ) -> Result<DataFrame> {
        self.permit(Write::Definition)?;
        if self.session.context.catalog_names().iter().any(|known| known == name.as_str()) {
            return Err(Error::AlreadyExists(format!("Catalog {name} exists already. Choose another name.")));
        }
        let builder = Catalog::builder(name.as_str());
        // Never both, or a stored token would go to whatever address the statement gives.
        let builder = if properties.is_empty() { builder.user_config() } else { builder.properties(properties) };
        let builder = rebases.into_iter().fold(builder, |builder, (old, new)| builder.rebase(old, new));
        self.session.register_catalog(builder.open().await?);
        self.no_rows()
    }
}
