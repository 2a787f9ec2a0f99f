//! What a statement wants, with its columns fetched from wherever it says they are.

use std::borrow::Cow;

use datafusion::sql::sqlparser::ast::Query;
use itertools::Itertools;

use super::job::Job;
use crate::error::{Error, Result, invalid};
use crate::evolve::diff::diff;
use crate::evolve::model::{Column, Definition, FORMAT_VERSION, Fit, Lineage, Name, Step, Target};
use crate::evolve::syntax::{ColumnSource, Request};
use crate::session::engine::context::StatementContext;
use crate::session::engine::query::{columns_of, select_all};
use crate::session::engine::resolved::ResolvedTable;
use crate::sources::{Choice, FileTarget, from_file};
use crate::table::catalog::Table;
use crate::table::io::redact;

/// `LIKE` leaves these out, as two tables must never share a folder.
const LOCATION_KEYS: [&str; 5] =
    ["location", "write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"];

/// A statement's steps, or the target that they are worked out from.
#[derive(Clone)]
pub(super) enum ResolvedTarget<'a> {
    Steps(&'a [Step]),
    Target(Cow<'a, Target>),
    /// Another table's definition, whose format is only a floor.
    Like(Target),
    /// The metadata file of the table with this UUID.
    Metadata(Target, String),
    /// One of the table's own schemas, and the statement's clauses.
    SchemaId(i32, &'a Target),
}

impl<'a> ResolvedTarget<'a> {
    pub async fn read(cx: &StatementContext<'_>, job: &Job<'a>) -> Result<ResolvedTarget<'a>> {
        let (source, clauses) = match &job.change.request {
            Request::Steps(steps) => return Ok(ResolvedTarget::Steps(steps)),
            Request::Target { source, target } => (source, &**target),
        };
        let found = match source {
            ColumnSource::ColumnList => return Ok(ResolvedTarget::Target(Cow::Borrowed(clauses))),
            ColumnSource::SchemaId(id) => return Ok(ResolvedTarget::SchemaId(*id, clauses)),
            ColumnSource::Query(query) | ColumnSource::Rows(query) => schema_of(cx, query).await?,
            ColumnSource::Like(name) | ColumnSource::Table(name) => {
                match (stored_definition(cx, name).await?, source) {
                    (None, _) => schema_of(cx, &*select_all(name)?).await?,
                    (Some(definition), ColumnSource::Table(_)) => data_of(&definition),
                    (Some(definition), _) if clauses.properties.contains_key(FORMAT_VERSION) => like(&definition),
                    (Some(definition), _) => return Ok(ResolvedTarget::Like(with_clauses(like(&definition), clauses))),
                }
            }
            ColumnSource::File { location, named, by_field_id } => {
                let choice = Choice { table: job.table.name.name.clone(), named: named.clone() };
                let FileTarget { target, table_uuid, has_field_ids } =
                    from_file(&cx.state, &job.table.catalog.files, location, choice).await?;
                if *by_field_id && !has_field_ids {
                    invalid!("{} has no Iceberg field IDs. Leave out BY FIELD ID.", redact(location));
                }
                let target = Target { by_field_id: *by_field_id, ..target };
                match table_uuid {
                    Some(uuid) => return Ok(ResolvedTarget::Metadata(with_clauses(target, clauses), uuid)),
                    None => target,
                }
            }
        };
        Ok(ResolvedTarget::Target(Cow::Owned(with_clauses(found, clauses))))
    }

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

    pub fn steps(&self, resolved: &ResolvedTable, table: &Table) -> Result<Cow<'a, [Step]>> {
        self.check_location(resolved, table)?;
        let current = table.metadata.definition();
        let mut steps = match self {
            Self::Steps(steps) => return Ok(Cow::Borrowed(steps)),
            Self::Target(target) => diff(current, target)?,
            Self::Like(target) => {
                let is_downgrade =
                    |step: &Step| matches!(step, Step::UpgradeFormat(to) if *to < current.format_version);
                diff(current, target)?.into_iter().filter(|step| !is_downgrade(step)).collect()
            }
            Self::Metadata(target, uuid) => {
                let is_own = table.metadata.uuid().is_some_and(|own| own.eq_ignore_ascii_case(uuid));
                diff(current, &Target { by_field_id: target.by_field_id || is_own, ..target.clone() })?
            }
            Self::SchemaId(id, clauses) => {
                diff(current, &with_clauses(stored_schema(resolved, current, *id)?, clauses))?
            }
        };
        let has_using = self.for_new_table().is_ok_and(|target| !target.using.is_empty() && !target.add_only);
        if has_using && Lineage::is_in(&current.properties) {
            steps.push(Step::CatchUp { using: vec![] });
        }
        let rewrite_data = Step::RewriteData { filter: None };
        if self.for_new_table().is_ok_and(|target| target.rewrites_data) && !steps.contains(&rewrite_data) {
            steps.push(Step::IfNeeded(rewrite_data.into()));
        }
        Ok(Cow::Owned(steps))
    }

    fn check_location(&self, resolved: &ResolvedTable, table: &Table) -> Result<()> {
        let Some(typed) = self.location() else { return Ok(()) };
        let files = &resolved.catalog.files;
        let stored = table.metadata.location();
        if files.absolute(typed)?.trim_end_matches('/') != files.absolute(stored)?.trim_end_matches('/') {
            invalid!("{} is at {}, and a table is never moved. Leave out LOCATION.", resolved.title, redact(stored));
        }
        Ok(())
    }
}

async fn stored_definition(cx: &StatementContext<'_>, name: &[Name]) -> Result<Option<Definition>> {
    let Some(resolved) = cx.resolver().find(name) else { return Ok(None) };
    Ok(resolved.load().await?.map(|table| table.metadata.definition().clone()))
}

/// Plans the query, and does not run it.
async fn schema_of(cx: &StatementContext<'_>, query: &Query) -> Result<Target> {
    Target::from_arrow(&*columns_of(cx, query).await?)
}

/// What was found elsewhere, overruled by what the statement says itself.
fn with_clauses(mut found: Target, clauses: &Target) -> Target {
    found.renames.extend(clauses.renames.iter().cloned());
    found.using.extend(clauses.using.iter().cloned());
    found.undo_using.extend(clauses.undo_using.iter().cloned());
    found.properties.extend(clauses.properties.clone());
    Target {
        keep_other_columns: found.keep_other_columns || clauses.keep_other_columns,
        add_only: found.add_only || clauses.add_only,
        printed_by: found.printed_by.or(clauses.printed_by),
        drop_other_properties: found.drop_other_properties || clauses.drop_other_properties,
        key: found.key.filter(|_| !clauses.keep_other_columns),
        partitioning: clauses.partitioning.clone().or(found.partitioning),
        sort_order: clauses.sort_order.clone().or(found.sort_order),
        location: clauses.location.clone(),
        rewrites_data: clauses.rewrites_data,
        ..found
    }
}

fn like(definition: &Definition) -> Target {
    let mut target = Target::from(definition);
    target.properties.retain(|key, _| !LOCATION_KEYS.contains(&key.as_str()));
    target
}

/// The target that can hold a table's data. It is not made by way of Arrow, which has no types for UUIDs and shapes.
fn data_of(definition: &Definition) -> Target {
    fn strip(column: &mut Column) {
        column.comment = None;
        column.initial_default = None;
        column.write_default = None;
        column.any_case = true;
        column.ty.children_mut().iter_mut().for_each(strip);
    }
    let mut columns = definition.schema.columns.iter().map(Column::as_declared).collect_vec();
    columns.iter_mut().for_each(strip);
    Target { fit: Fit::Data, ..Target::new(columns) }
}

fn stored_schema(resolved: &ResolvedTable, current: &Definition, id: i32) -> Result<Target> {
    let schemas = &current.history.schemas;
    let Some(stored) = schemas.iter().find(|stored| stored.id == id) else {
        let ids = schemas.iter().map(|stored| stored.id).sorted().tail(20).join(", ");
        return Err(Error::NotFound(format!("{} has no schema {id}. Its latest are {ids}.", resolved.title)));
    };
    let schema = stored.schema()?;
    let key = schema.identifier_ids.iter().filter_map(|id| schema.path(*id));
    Ok(Target { by_field_id: true, ..Target::new(schema.columns.clone()).primary_key(key) })
}
