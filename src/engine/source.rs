//! What a statement wants, with its columns fetched from wherever it says they are.

use std::borrow::Cow;

use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{Query, Statement as SqlStatement};
use itertools::Itertools;

use super::catalogs::Place;
use super::change::Job;
use super::query::select_all;
use super::run::Run;
use crate::catalog::Table;
use crate::diff::diff;
use crate::error::{Error, Result, invalid};
use crate::io::redact;
use crate::model::{Column, Definition, FORMAT_VERSION, Fit, Name, Step, Target};
use crate::syntax::{Request, Source};
use crate::target::{FileTarget, from_file};

/// `LIKE` leaves these out, as two tables must never share a folder.
const LOCATION_KEYS: [&str; 5] =
    ["location", "write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"];

/// It is read once, so that a retry wants what the first attempt wanted.
pub(super) enum Wanted<'a> {
    Steps(&'a [Step]),
    Target(Cow<'a, Target>),
    /// Another table's definition, whose format is only a floor.
    Like(Target),
    /// The metadata file of the table with this UUID.
    Metadata(Target, String),
    /// One of the table's own schemas, and the statement's clauses.
    SchemaId(i32, &'a Target),
}

impl Run<'_> {
    pub async fn wanted<'a>(&self, job: &Job<'a>) -> Result<Wanted<'a>> {
        let (source, clauses) = match &job.change.request {
            Request::Steps(steps) => return Ok(Wanted::Steps(steps)),
            Request::Target { source, target } => (source, &**target),
        };
        let found = match source {
            Source::ColumnList => return Ok(Wanted::Target(Cow::Borrowed(clauses))),
            Source::SchemaId(id) => return Ok(Wanted::SchemaId(*id, clauses)),
            Source::Query(query) | Source::Rows(query) => self.schema_of(query.clone()).await?,
            Source::Like(name) | Source::Table(name) => match (self.stored_definition(name).await?, source) {
                (None, _) => self.schema_of(select_all(name)?).await?,
                (Some(definition), Source::Table(_)) => data_of(&definition),
                (Some(definition), _) if clauses.properties.contains_key(FORMAT_VERSION) => like(&definition),
                (Some(definition), _) => return Ok(Wanted::Like(with_clauses(like(&definition), clauses))),
            },
            Source::File { location, by_field_id } => {
                let FileTarget { target, table_uuid, has_field_ids } =
                    from_file(&self.state, &job.place.catalog.files, location, &job.place.name.name).await?;
                if *by_field_id && !has_field_ids {
                    invalid!("{} has no Iceberg field IDs. Leave out BY FIELD ID.", redact(location));
                }
                let target = Target { by_field_id: *by_field_id, ..target };
                match table_uuid {
                    Some(uuid) => return Ok(Wanted::Metadata(with_clauses(target, clauses), uuid)),
                    None => target,
                }
            }
        };
        Ok(Wanted::Target(Cow::Owned(with_clauses(found, clauses))))
    }

    async fn stored_definition(&self, name: &[Name]) -> Result<Option<Definition>> {
        let Some(place) = self.find(name) else { return Ok(None) };
        Ok(place.load().await?.map(|table| table.document.definition().clone()))
    }

    /// Plans the query, and does not run it.
    async fn schema_of(&self, query: Box<Query>) -> Result<Target> {
        let plan = self.plan_query(DataFusionStatement::Statement(Box::new(SqlStatement::Query(query)))).await?;
        // Until its types are coerced, a union has those of its first branch.
        let plan = self.state.analyzer().execute_and_check(plan, self.state.config_options(), |_, _| {})?;
        Target::from_arrow(plan.schema().as_arrow())
    }
}

impl Wanted<'_> {
    pub fn for_new_table(&self) -> Result<&Target> {
        match self {
            Self::Target(target) => Ok(target),
            Self::Like(target) | Self::Metadata(target, _) => Ok(target),
            Self::SchemaId(..) | Self::Steps(_) => {
                invalid!("A new table has no stored schemas. Give it a column list, or LIKE another table.")
            }
        }
    }

    pub fn location(&self) -> Option<&str> {
        match self {
            Self::SchemaId(_, clauses) => clauses.location.as_deref(),
            _ => self.for_new_table().ok()?.location.as_deref(),
        }
    }

    pub fn steps(&self, place: &Place, table: &Table) -> Result<Cow<'_, [Step]>> {
        self.check_location(place, table)?;
        let current = table.document.definition();
        let steps = match self {
            Self::Steps(steps) => return Ok(Cow::Borrowed(steps)),
            Self::Target(target) => diff(current, target)?,
            Self::Like(target) => {
                let is_downgrade =
                    |step: &Step| matches!(step, Step::UpgradeFormat(to) if *to < current.format_version);
                diff(current, target)?.into_iter().filter(|step| !is_downgrade(step)).collect()
            }
            Self::Metadata(target, uuid) => {
                let is_own = table.document.uuid().is_some_and(|own| own.eq_ignore_ascii_case(uuid));
                diff(current, &Target { by_field_id: target.by_field_id || is_own, ..target.clone() })?
            }
            Self::SchemaId(id, clauses) => diff(current, &with_clauses(stored_schema(place, current, *id)?, clauses))?,
        };
        Ok(Cow::Owned(steps))
    }

    fn check_location(&self, place: &Place, table: &Table) -> Result<()> {
        let Some(typed) = self.location() else { return Ok(()) };
        let (files, stored) = (&place.catalog.files, table.document.location());
        if files.absolute(typed)?.trim_end_matches('/') != files.absolute(stored)?.trim_end_matches('/') {
            invalid!("{} is at {}, and a table is never moved. Leave out LOCATION.", place.title, redact(stored));
        }
        Ok(())
    }
}

/// What was found elsewhere, overruled by what the statement says itself.
fn with_clauses(mut found: Target, clauses: &Target) -> Target {
    found.renames.extend(clauses.renames.iter().cloned());
    found.properties.extend(clauses.properties.clone());
    Target {
        keep_other_columns: found.keep_other_columns || clauses.keep_other_columns,
        drop_other_properties: found.drop_other_properties || clauses.drop_other_properties,
        key: found.key.filter(|_| !clauses.keep_other_columns),
        partitioning: clauses.partitioning.clone().or(found.partitioning),
        sort_order: clauses.sort_order.clone().or(found.sort_order),
        location: clauses.location.clone(),
        ..found
    }
}

fn like(definition: &Definition) -> Target {
    let mut target = Target::from(definition);
    target.properties.retain(|key, _| !LOCATION_KEYS.contains(&key.as_str()));
    target
}

/// Not by way of Arrow, which has no types for UUIDs and shapes.
fn data_of(definition: &Definition) -> Target {
    fn strip(column: &mut Column) {
        (column.comment, column.initial_default, column.write_default) = (None, None, None);
        column.any_case = true;
        column.ty.children_mut().iter_mut().for_each(strip);
    }
    let mut columns = definition.schema.columns.iter().map(Column::as_declared).collect_vec();
    columns.iter_mut().for_each(strip);
    Target { fit: Fit::Data, ..Target::new(columns) }
}

fn stored_schema(place: &Place, current: &Definition, id: i32) -> Result<Target> {
    let schemas = &current.history.schemas;
    let Some(stored) = schemas.iter().find(|stored| stored.id == id) else {
        let ids = schemas.iter().map(|stored| stored.id).sorted().tail(20).join(", ");
        return Err(Error::NotFound(format!("{} has no schema {id}. Its latest are {ids}.", place.title)));
    };
    let schema = stored.schema()?;
    let key = schema.identifier_ids.iter().filter_map(|id| schema.path(*id));
    Ok(Target { by_field_id: true, ..Target::new(schema.columns.clone()).primary_key(key) })
}
