//! One schema with every field that the table ever had, and moving values between its parts by field ID.

use std::collections::{HashMap, HashSet};

use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use crate::error::Result;
use crate::evolve::model::{Column, Type};
use crate::table::format::{
    Part, Reshape, arrow_type, column_type, default_value, element_field, entries_field, entry_fields, struct_fields,
};

/// Adds the fields of `older` that `columns` lack, each optional and under a name of its own. `older` may have many
/// versions of a field, newest first.
pub(super) fn merge(columns: &mut Vec<Column>, older: &[&Column]) {
    let mut places: HashMap<_, _> = columns.iter().map(|column| column.id).zip(0..).collect();
    let mut names: HashSet<_> = columns.iter().map(|column| column.name.to_lowercase()).collect();
    let mut versions = vec![vec![]; columns.len()];
    for old in older.iter().copied() {
        if let Some(place) = places.get(&old.id) {
            versions[*place].push(old);
            continue;
        }
        let mut retained = old.clone();
        retained.name = format!("{}_dropped_{}", old.name, old.id);
        while !names.insert(retained.name.to_lowercase()) {
            retained.name.push('_');
        }
        relax(&mut retained);
        places.insert(old.id, columns.len());
        columns.push(retained);
        versions.push(vec![]);
    }
    columns.iter_mut().zip(&versions).for_each(|(field, older)| merge_field(field, older));
}

/// Adds those of `older` that are not there to the struct with the ID `parent`, or else to the table.
pub(super) fn merge_under(columns: &mut Vec<Column>, parent: Option<i32>, older: &[&Column]) {
    let Some(parent) = parent else { return merge(columns, older) };
    let Some(way) = route(columns, parent) else { return };
    let parent = way[1..].iter().fold(&mut columns[way[0]], |field, place| &mut field.ty.children_mut()[*place]);
    if let Type::Struct(fields) = &mut parent.ty {
        merge(fields, older);
    }
}

fn merge_field(field: &mut Column, older: &[&Column]) {
    let mut alike = vec![];
    for old in older {
        if field.ty.nests_like(&old.ty) {
            alike.push(old.ty.children());
        } else if field.ty.promotes_to(&old.ty) {
            *field = Column { name: field.name.clone(), required: field.required, ..Column::clone(old) };
        }
    }
    if let Type::Struct(fields) = &mut field.ty {
        return merge(fields, &alike.into_iter().flatten().collect_vec());
    }
    for (place, child) in field.ty.children_mut().iter_mut().enumerate() {
        merge_field(child, &alike.iter().map(|children| &children[place]).collect_vec());
    }
}

fn relax(field: &mut Column) {
    field.required = false;
    field.ty.children_mut().iter_mut().for_each(relax);
    if let Type::Map(entry) = &mut field.ty {
        entry[0].required = true;
    }
}

/// The columns, and at any depth the fields of structs, that `keep` accepts. An emptied struct goes too.
pub(super) fn retain(columns: &[Column], keep: &impl Fn(&Column) -> bool) -> Vec<Column> {
    columns.iter().filter(|column| keep(column)).filter_map(|column| retain_below(column, keep)).collect()
}

fn retain_below(field: &Column, keep: &impl Fn(&Column) -> bool) -> Option<Column> {
    Some(field.with_type(match &field.ty {
        Type::Struct(fields) => {
            let kept = retain(fields, keep);
            if kept.is_empty() {
                return None;
            }
            Type::Struct(kept)
        }
        Type::List(element) => Type::List(retain_below(element, keep)?.into()),
        Type::Map(entry) => Type::Map([retain_below(&entry[0], keep)?, retain_below(&entry[1], keep)?].into()),
        primitive => primitive.clone(),
    }))
}

/// Makes columns of others, which it has by ID with their places.
pub(super) struct Projector<'a>(HashMap<i32, (usize, &'a Column)>);

impl<'a> Projector<'a> {
    pub fn of(from: &'a [Column]) -> Self {
        Self(from.iter().enumerate().map(|(place, field)| (field.id, (place, field))).collect())
    }

    /// The parts that make the top-level columns `to`. A field that is not there reads its default.
    pub fn columns(&self, to: &[Column]) -> Result<Vec<Part>> {
        self.parts(to, column_type)
    }

    fn parts(&self, to: &[Column], type_of: fn(&Type) -> DataType) -> Result<Vec<Part>> {
        let part = |field: &Column| match self.0.get(&field.id) {
            Some((place, source)) => Ok(Part::Input(*place, reshape(source, field, type_of)?)),
            None => {
                Ok(Part::Constant(default_value(field, |field| &field.initial_default)?.cast_to(&type_of(&field.ty))?))
            }
        };
        to.iter().map(part).collect()
    }
}

/// The reshape that turns the values of one version of a field into those of another.
pub(super) fn reshape(from: &Column, to: &Column, type_of: fn(&Type) -> DataType) -> Result<Reshape> {
    let children = || Projector::of(from.ty.children()).parts(to.ty.children(), arrow_type);
    Ok(match (&from.ty, &to.ty) {
        (Type::Struct(_), Type::Struct(fields)) => Reshape::Struct(struct_fields(fields), children()?),
        (Type::List(from), Type::List(to)) => Reshape::List(element_field(to), reshape(from, to, arrow_type)?.into()),
        (Type::Map(_), Type::Map(entry)) => {
            Reshape::Map(entries_field(entry), Reshape::Struct(entry_fields(entry), children()?).into())
        }
        _ => Reshape::Cast(type_of(&to.ty)),
    })
}

/// The place of the field with this ID among its siblings, after those of the structs around it.
pub(super) fn route(columns: &[Column], id: i32) -> Option<Vec<usize>> {
    columns.iter().enumerate().find_map(|(place, column)| {
        let below = if column.id == id { vec![] } else { route(column.ty.children(), id)? };
        Some([vec![place], below].concat())
    })
}

/// The [`route`] to each field, by ID.
pub(super) fn routes(columns: &[Column]) -> HashMap<i32, Vec<usize>> {
    let of_column = |(place, column): (usize, &Column)| {
        let below = routes(column.ty.children()).into_iter().chain([(column.id, vec![])]);
        below.map(move |(id, way)| (id, [vec![place], way].concat()))
    };
    columns.iter().enumerate().flat_map(of_column).collect()
}
