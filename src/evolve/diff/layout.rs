//! The difference in key, partitioning and sort order.

use std::collections::HashMap;

use itertools::Itertools;

use crate::error::{Error, Result, invalid, suggestion};
use crate::evolve::model::{
    Definition, Fit, Name, PartitionField, PartitionTerm, Path, Schema, SortField, Step, Target, Term,
};

pub(super) fn names_columns(target: &Target) -> bool {
    target.key.as_ref().is_some_and(|key| !key.is_empty())
        || target.partitioning.as_ref().is_some_and(|terms| !terms.is_empty())
        || target.sort_order.as_ref().is_some_and(|terms| !terms.is_empty())
}

/// The step that sets the key, if that differs. `schema` is the one that the column steps leave, here and below.
pub(super) fn key(schema: &Schema, target: &Target) -> Result<Option<Step>> {
    let paths = match &target.key {
        Some(paths) => &paths[..],
        None if target.fit == Fit::Exact && !target.keep_other_columns => &[],
        None => return Ok(None),
    };
    let fields = paths.iter().map(|path| resolve(schema, path, "PRIMARY KEY")).collect::<Result<Vec<_>>>()?;
    let (ids, paths): (Vec<_>, Vec<_>) = fields.into_iter().sorted_by_key(|(id, _)| *id).dedup().unzip();
    Ok((ids != schema.identifier_ids).then_some(Step::SetIdentifierFields(paths)))
}

#[derive(Default)]
pub(super) struct PartitionSteps {
    pub removals: Vec<Step>,
    pub renames: Vec<Step>,
    pub additions: Vec<Step>,
}

/// The steps that change the partition spec. `successors` has the new ID of each converted field, which keeps its part
/// in the spec.
pub(super) fn partitioning(
    current: &Definition,
    schema: &Schema,
    successors: &HashMap<i32, i32>,
    target: &Target,
) -> Result<PartitionSteps> {
    let mut steps = PartitionSteps::default();
    let Some(wanted) = &target.partitioning else { return Ok(steps) };
    let live = current.live_partitioning().collect_vec();
    let source_of = |field: &PartitionField| successors.get(&field.source_id).copied().unwrap_or(field.source_id);
    let mut listed = vec![];
    for PartitionTerm { term, name } in wanted {
        let (source_id, source) = resolve(schema, &term.source, "PARTITIONED BY")?;
        let term = Term { transform: term.transform.clone(), source };
        if listed.contains(&(source_id, term.transform.clone())) {
            invalid!("PARTITIONED BY lists {term} twice. Keep one.");
        }
        listed.push((source_id, term.transform.clone()));

        let is_same = |field: &PartitionField| source_of(field) == source_id && field.transform == term.transform;
        let exact_name = name.as_ref().map(|name| Name::exact(name.as_str()));
        match (
            name.as_ref().and_then(|name| name.pick(&live, |field| &field.name)),
            live.iter().find(|field| is_same(field)),
        ) {
            (Some(named), _) if is_same(named) => {}
            (Some(named), _) => invalid!(
                "Partition field {} is {}, and cannot become {term}. Give the new field another name.",
                Name::exact(&named.name),
                current.term(&named.transform, named.source_id)
            ),
            (None, Some(same)) => steps
                .renames
                .extend(exact_name.map(|to| Step::RenamePartitionField { from: Name::exact(&same.name), to })),
            (None, None) => steps.additions.push(Step::AddPartitionField(PartitionTerm { term, name: exact_name })),
        }
    }
    let unlisted = live.iter().filter(|field| !listed.contains(&(source_of(field), field.transform.clone())));
    steps.removals.extend(
        unlisted
            .map(|field| Step::RemovePartitionField(field.reference(current.term(&field.transform, field.source_id)))),
    );
    Ok(steps)
}

pub(super) fn sort_order(reshaped: &Definition, target: &Target) -> Result<Option<Step>> {
    let Some(wanted) = &target.sort_order else { return Ok(None) };
    let mut fields = vec![];
    let mut terms = vec![];
    for wanted in wanted {
        let (source_id, source) = resolve(&reshaped.schema, &wanted.term.source, "SORTED BY")?;
        let transform = wanted.term.transform.clone();
        let field = SortField {
            transform: transform.clone(),
            source_id,
            descending: wanted.descending,
            nulls_first: wanted.nulls_first,
        };
        terms.push(field.spelled(Term { transform, source }));
        fields.push(field);
    }
    Ok((fields != reshaped.sort_order).then_some(Step::SetSortOrder(terms)))
}

/// The field's ID, and its path in the stored spelling.
pub(super) fn resolve(schema: &Schema, path: &Path, clause: &str) -> Result<(i32, Path)> {
    let mut siblings = &schema.columns[..];
    let mut id = 0;
    let mut stored = Path::default();
    for name in path.names() {
        let Some(column) = name.pick(siblings, |column| &column.name) else {
            let advice = suggestion(name.as_str(), siblings.iter().map(|column| column.name.as_str()));
            return Err(Error::NotFound(format!(
                "{clause} names {path}, which is not a column of the target.{advice}"
            )));
        };
        siblings = column.ty.children();
        id = column.id;
        stored = stored.child(&column.name);
    }
    Ok((id, stored))
}
