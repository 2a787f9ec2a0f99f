//! dbt's property files, which describe models, seeds, snapshots and the tables of sources.

use serde::Deserialize;
use serde_json::Value;

use super::walk::{Walk, commented, typed};
use super::{Context, ddl, yaml};
use crate::error::Result;
use crate::evolve::model::{Column, Fit, Name, Path, Target, Type};

#[derive(Deserialize)]
struct Properties {
    models: Option<Vec<Model>>,
    seeds: Option<Vec<Model>>,
    snapshots: Option<Vec<Model>>,
    sources: Option<Vec<DbtSource>>,
}

#[derive(Deserialize)]
struct DbtSource {
    name: String,
    tables: Option<Vec<Model>>,
}

#[derive(Deserialize)]
struct Model {
    name: String,
    config: Option<Config>,
    columns: Option<Vec<ModelColumn>>,
    constraints: Option<Vec<Constraint>>,
    latest_version: Option<String>,
    versions: Option<Vec<Version>>,
}

#[derive(Deserialize)]
struct Config {
    alias: Option<String>,
    contract: Option<Contract>,
}

#[derive(Deserialize)]
struct Contract {
    enforced: Option<bool>,
}

#[derive(Deserialize)]
struct Version {
    v: String,
    config: Option<Config>,
    columns: Option<Vec<ModelColumn>>,
}

/// A column or, in a version, which of the model's columns it has.
#[derive(Deserialize)]
struct ModelColumn {
    name: Option<String>,
    data_type: Option<String>,
    description: Option<String>,
    constraints: Option<Vec<Constraint>>,
    include: Option<Value>,
    exclude: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Constraint {
    r#type: String,
    columns: Option<Vec<String>>,
}

/// A column, with the rest of its name below some depth: a struct's fields are listed as `address.city`.
type DottedColumn<'a> = (&'a str, &'a ModelColumn);

pub(super) fn parse(text: &str, context: &Context) -> Result<Target> {
    let Properties { models, seeds, snapshots, sources } = yaml::load(text, "a valid dbt property file")?;
    let tables = sources.into_iter().flatten().flat_map(|DbtSource { name, tables }| {
        tables.into_iter().flatten().map(move |table| Model { name: format!("{name}.{}", table.name), ..table })
    });
    let models = [models, seeds, snapshots].into_iter().flatten().flatten().chain(tables).collect();
    let names = |model: &Model| {
        let alias = model.config.as_ref().and_then(|config| config.alias.clone());
        [model.name.clone()].into_iter().chain(alias).collect()
    };
    context.choice.pick(models, "model", names)?.at_latest_version().target()
}

impl Model {
    fn at_latest_version(mut self) -> Self {
        let versions = self.versions.take().unwrap_or_default().into_iter();
        let rank = |it: &Version| (Some(&it.v) == self.latest_version.as_ref(), it.v.parse::<f64>().ok());
        let latest = versions.max_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(a.v.cmp(&b.v)));
        let Some(Version { config, columns, .. }) = latest else { return self };
        let (own, filters): (Vec<_>, Vec<_>) = columns.into_iter().flatten().partition(|it| it.name.is_some());
        let is_inherited = |column: &ModelColumn| {
            let passes = |filter: &ModelColumn| {
                let listed = filter.include.as_ref().and_then(Value::as_array);
                listed.is_none_or(|names| names.iter().any(|name| name == column.name()))
                    && !filter.exclude.iter().flatten().any(|name| name == column.name())
            };
            filters.iter().all(passes) && own.iter().all(|other| other.name != column.name)
        };
        let mut columns: Vec<_> = self.columns.into_iter().flatten().filter(is_inherited).collect();
        columns.extend(own);
        let config = config.filter(|config| config.contract.is_some()).or(self.config);
        Self { columns: Some(columns), config, ..self }
    }

    fn target(&self) -> Result<Target> {
        let is_enforced = self.config.as_ref().and_then(|config| config.contract.as_ref()?.enforced) == Some(true);
        let columns: Vec<_> = self.columns.iter().flatten().map(|column| (column.name(), column)).collect();
        let key = columns.iter().filter(|(_, column)| self.constrains(column, "primary_key"));
        let key: Vec<_> = key.map(|(name, _)| Path(name.split('.').map(Name::any_case).collect())).collect();
        let target = Target::new(self.fields(&mut Walk::default(), &columns, is_enforced)?);
        let key = (!key.is_empty()).then_some(key);
        Ok(Target { fit: Fit::Declared, key, ..target.keep_other_columns(!is_enforced) })
    }

    fn constrains(&self, column: &ModelColumn, kind: &str) -> bool {
        let lists_it =
            |it: &&Constraint| it.columns.iter().flatten().any(|name| name.eq_ignore_ascii_case(column.name()));
        let of_model = self.constraints.iter().flatten().filter(lists_it);
        column.constraints.iter().flatten().chain(of_model).any(|constraint| constraint.r#type == kind)
    }

    fn fields(&self, walk: &mut Walk, entries: &[DottedColumn], is_enforced: bool) -> Result<Vec<Column>> {
        let mut groups: indexmap::IndexMap<&str, (Vec<&ModelColumn>, Vec<_>)> = indexmap::IndexMap::new();
        for &(name, column) in entries {
            match name.split_once('.') {
                Some((parent, rest)) => groups.entry(parent).or_default().1.push((rest, column)),
                None => groups.entry(name).or_default().0.push(column),
            }
        }
        walk.check_names(groups.iter().flat_map(|(name, (own, _))| std::iter::repeat_n(*name, own.len().max(1))))?;
        let field = |(name, (own, inner)): (&&str, &(Vec<&ModelColumn>, Vec<DottedColumn>))| {
            let own = own.first().copied();
            let data_type = own.and_then(|own| own.data_type.as_deref()).filter(|it| !it.trim().is_empty());
            let column = walk.field(name, |walk| match data_type.map(|it| it.trim().to_lowercase()).as_deref() {
                Some("array") if !inner.is_empty() => {
                    let element = walk.field("element", |walk| self.structure(walk, inner, is_enforced))?;
                    Ok(typed(Type::List(Box::new(element))))
                }
                None | Some("struct" | "record") if !inner.is_empty() => self.structure(walk, inner, is_enforced),
                Some("struct" | "record") => {
                    let fault =
                        format!("is a struct without fields. List each as a column, such as {}.city.", walk.path());
                    Ok(walk.untyped(fault).or_types([Type::Struct(vec![])]))
                }
                _ => self.value(walk, data_type),
            })?;
            let required = own.is_some_and(|it| self.constrains(it, "not_null") || self.constrains(it, "primary_key"));
            // dbt fills in `{{ doc('..') }}` from other files.
            let description = own.and_then(|own| own.description.as_deref()).filter(|text| !text.contains("{{"));
            let column = commented(column.with_required(required), description);
            Ok(if required || is_enforced { column } else { column.or_required() })
        };
        groups.iter().map(field).collect()
    }

    fn structure(&self, walk: &mut Walk, entries: &[DottedColumn], is_enforced: bool) -> Result<Column> {
        Ok(typed(Type::Struct(self.fields(walk, entries, is_enforced)?)))
    }

    fn value(&self, walk: &mut Walk, data_type: Option<&str>) -> Result<Column> {
        let Some(text) = data_type else {
            let mut column = typed(Type::Unknown);
            let unstated = column.unstated_mut();
            unstated.any_type = true;
            unstated.refusal = Some(walk.fault("is new to the table, but has no data_type. Give it one.").to_string());
            return Ok(column);
        };
        let mut column = ddl::warehouse_type(walk, text)?.unwrap_or_else(|| walk.without_counterpart(text));
        if !["int2", "int4", "int16", "int32", "float32"].contains(&&*text.trim().to_lowercase()) {
            widen_numbers(&mut column);
        }
        Ok(column)
    }
}

/// The file does not say whose types it has. Every integer has 64 bits in BigQuery and 38 digits in Snowflake, and every
/// float has 64 bits in both.
fn widen_numbers(column: &mut Column) {
    let (wide, narrow) = match column.ty {
        Type::Int => (Type::Long, Type::Int),
        Type::Long => (Type::Long, Type::Long),
        Type::Float => (Type::Double, Type::Float),
        _ => return column.ty.children_mut().iter_mut().for_each(widen_numbers),
    };
    let unstated = column.unstated_mut();
    unstated.digits = (wide == Type::Long).then_some((if narrow == Type::Int { 10 } else { 19 }, 0));
    unstated.types.push(narrow);
    column.ty = wide;
}

impl ModelColumn {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }
}
