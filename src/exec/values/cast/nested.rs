//! Casts of structs, lists and maps, part by part. Fields match by name.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StructArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::filter;
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, ScalarValue, internal_err};
use itertools::Itertools;

use super::{Conversion, Destination, Report};
use crate::error::suggestion;
use crate::evolve::model::Name;
use crate::exec::values::arrays::{compacted, shown};
use crate::exec::values::family::map_entry;
use crate::exec::values::refuse;
use crate::table::format::{default_value, list_item, masked};

#[derive(Debug)]
pub(super) enum Nested {
    Struct {
        parts: Vec<Part>,
        /// The positions of the given fields that a written cast leaves out.
        left_out: Vec<usize>,
    },
    List(Conversion),
    Map([Conversion; 2]),
}

/// The source of a struct's field.
#[derive(Debug)]
pub(super) enum Part {
    Given(usize, Conversion),
    Default(ScalarValue),
}

/// Finds a field by its name, or else by that name in another letter case.
#[derive(Debug)]
pub(crate) struct FieldNames {
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
}

impl FieldNames {
    pub fn of(fields: &Fields) -> Self {
        let names = || fields.iter().map(|field| field.name()).zip(0..);
        Self {
            exact: names().map(|(name, at)| (name.clone(), at)).collect(),
            folded: names().map(|(name, at)| (name.to_lowercase(), at)).collect(),
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| self.folded.get(&name.to_lowercase())).copied()
    }
}

impl Nested {
    pub fn new(from: &DataType, to: &Destination) -> Result<Self> {
        if let (Some(given), Some(wanted)) = (list_item(from), list_item(&to.ty)) {
            return Ok(Self::List(Conversion::new(given.data_type(), &to.child(0, "element", wanted.data_type()))?));
        }
        if let (Some(given), Some(wanted)) = (map_entry(from), map_entry(&to.ty)) {
            let half = |at: usize, name| Conversion::new(given[at], &to.child(at, name, wanted[at]));
            return Ok(Self::Map([half(0, "key")?, half(1, "value")?]));
        }
        match (from, &to.ty) {
            (DataType::Struct(given), DataType::Struct(wanted)) => Self::of_structs(given, wanted, to),
            _ => internal_err!("{from} and {} do not nest alike", to.ty),
        }
    }

    fn of_structs(given: &Fields, wanted: &Fields, to: &Destination) -> Result<Self> {
        let names = FieldNames::of(wanted);
        let path = &to.path;
        let is_new = |name: &String| names.position(name).is_none();
        // `struct(1, 2)` names its fields c0 and c1.
        let is_unnamed = !given.is_empty()
            && given.iter().zip(0..).all(|(it, at)| *it.name() == format!("c{at}") && is_new(it.name()));
        if is_unnamed && given.len() != wanted.len() {
            refuse!("{path} has {} fields, but is given {}. Name them, as in {{a: 1}}.", wanted.len(), given.len());
        }
        let may_leave_out = to.kind.is_written() && !given.iter().all(|field| is_new(field.name()));
        let mut sources = vec![None; wanted.len()];
        let mut left_out = vec![];
        for (position, field) in given.iter().enumerate() {
            let name = Name::exact(field.name());
            match if is_unnamed { Some(position) } else { names.position(field.name()) } {
                Some(at) if sources[at].replace(position).is_some() => {
                    refuse!("{path} is given its field {name} twice. Keep one.");
                }
                Some(_) => {}
                None if may_leave_out => left_out.push(position),
                None => {
                    let nearest = suggestion(field.name(), wanted.iter().map(|field| field.name().as_str()));
                    refuse!(
                        "{path} has no field {name}, so its values would be lost. \
                         Add the field, or leave it out.{nearest}"
                    );
                }
            }
        }
        let parts = wanted.iter().zip(sources).enumerate().map(|(at, (field, source))| {
            let to = to.child(at, field.name(), field.data_type());
            Ok(match source {
                Some(position) => Part::Given(position, Conversion::new(given[position].data_type(), &to)?),
                None => Part::Default(default_of(&to)?),
            })
        });
        Ok(Self::Struct { parts: parts.collect::<Result<_>>()?, left_out })
    }

    pub fn apply(&self, values: &ArrayRef, report: &mut Report) -> Result<ArrayRef> {
        // A list or map may hold values that no row uses, which must fail nothing.
        match self {
            Self::List(element) => {
                let (_, offsets, items, nulls) = compacted(values)?.as_list::<i32>().clone().into_parts();
                list(element, &items, offsets, nulls, report)
            }
            Self::Map(halves) => {
                let (_, offsets, entries, nulls, _) = compacted(values)?.as_map().clone().into_parts();
                map(halves, [entries.column(0), entries.column(1)], offsets, nulls, report)
            }
            Self::Struct { parts, left_out } => {
                let given = |position: usize| within(values.as_struct().column(position), values.nulls());
                for position in left_out {
                    let nulls = given(*position)?.logical_nulls();
                    let name: Arc<str> = Name::exact(values.as_struct().fields()[*position].name()).to_string().into();
                    for row in (0..values.len()).filter(|row| nulls.as_ref().is_none_or(|it| it.is_valid(*row))) {
                        report.outcomes.leave_out(row, || name.clone());
                    }
                }
                let children = parts.iter().map(|part| match part {
                    Part::Given(position, conversion) => conversion.apply(&given(*position)?, report.outcomes),
                    Part::Default(value) => value.to_array_of_size(values.len()),
                });
                structs(children.collect::<Result<_>>()?, values.len(), values.nulls(), report.to)
            }
        }
    }
}

/// The value of a field that is not given.
pub(super) fn default_of(field: &Destination) -> Result<ScalarValue> {
    match field.column {
        Some(column) => Ok(default_value(column, |column| &column.write_default)?),
        None => ScalarValue::try_new_null(&field.ty),
    }
}

/// A field's values, with NULL wherever its struct is.
fn within(values: &ArrayRef, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
    match parent.filter(|parent| parent.null_count() > 0) {
        Some(parent) if !values.nulls().is_some_and(|own| own.contains(parent)) => masked(values, parent),
        _ => Ok(values.clone()),
    }
}

pub(super) fn structs(
    fields: Vec<ArrayRef>,
    rows: usize,
    nulls: Option<&NullBuffer>,
    ty: &DataType,
) -> Result<ArrayRef> {
    let DataType::Struct(wanted) = ty else { return internal_err!("{ty} is no struct") };
    let fields = fields.iter().map(|values| within(values, nulls)).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new_with_length(wanted.clone(), fields, nulls.cloned(), rows)?))
}

/// Casts the items of all rows, and gives each row the outcomes of its own.
fn items(
    conversion: &Conversion,
    items: &ArrayRef,
    offsets: &OffsetBuffer<i32>,
    nulls: Option<&NullBuffer>,
    report: &mut Report,
) -> Result<ArrayRef> {
    let mut outcomes = report.outcomes.fresh();
    let converted = conversion.apply(items, &mut outcomes)?;
    report.outcomes.absorb(outcomes, |item, _| {
        let row = offsets.partition_point(|start| *start as usize <= item).checked_sub(1)?;
        (row + 1 < offsets.len() && nulls.is_none_or(|nulls| nulls.is_valid(row))).then_some(row)
    });
    Ok(converted)
}

pub(super) fn list(
    element: &Conversion,
    given: &ArrayRef,
    offsets: OffsetBuffer<i32>,
    nulls: Option<NullBuffer>,
    report: &mut Report,
) -> Result<ArrayRef> {
    let Some(field) = list_item(report.to) else { return internal_err!("{} is no list", report.to) };
    let items = items(element, given, &offsets, nulls.as_ref(), report)?;
    Ok(Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls)?))
}

/// A row in which a key has become NULL, or the same as another, is no map.
pub(super) fn map(
    halves: &[Conversion; 2],
    given: [&ArrayRef; 2],
    mut offsets: OffsetBuffer<i32>,
    mut nulls: Option<NullBuffer>,
    report: &mut Report,
) -> Result<ArrayRef> {
    let DataType::Map(field, is_sorted) = report.to else { return internal_err!("{} is no map", report.to) };
    let mut keys = items(&halves[0], given[0], &offsets, nulls.as_ref(), report)?;
    let mut values = items(&halves[1], given[1], &offsets, nulls.as_ref(), report)?;
    if !halves[0].is_identity() {
        let encoded =
            RowConverter::new(vec![SortField::new(keys.data_type().clone())])?.convert_columns(&[keys.clone()])?;
        let mut is_map = vec![true; offsets.len() - 1];
        for (row, ends) in offsets.windows(2).enumerate() {
            let entries = ends[0] as usize..ends[1] as usize;
            let repeated = entries.clone().duplicates_by(|entry| encoded.row(*entry)).next();
            let misfit = entries.clone().find(|entry| keys.is_null(*entry)).or(repeated);
            is_map[row] = misfit.is_none() && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            if let Some(entry) = misfit {
                let shown = || format!("a map with the key {}", shown(given[0], entry));
                report.misfit::<()>(row, shown, "that key would be NULL, or the same as another");
            }
        }
        let lengths = offsets.lengths().collect_vec();
        let lengths = lengths.into_iter().zip(&is_map);
        let kept = lengths.clone().flat_map(|(length, is_map)| std::iter::repeat_n(Some(*is_map), length));
        let kept = kept.collect::<BooleanArray>();
        (keys, values) = (filter(&keys, &kept)?, filter(&values, &kept)?);
        offsets =
            OffsetBuffer::from_lengths(lengths.map(|(length, is_map)| if *is_map { length } else { 0 }).collect_vec());
        nulls = Some(NullBuffer::from(is_map)).filter(|nulls| nulls.null_count() > 0);
    }
    let count = keys.len();
    let entries = structs(vec![keys, values], count, None, field.data_type())?.as_struct().clone();
    Ok(Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, *is_sorted)?))
}
