//! One schema with every field that the table ever had, and moving values between its parts by field ID.

use std::collections::{HashMap, HashSet};
use std::slice;

use datafusion::arrow::datatypes::DataType;

use crate::error::Result;
use crate::evolve::model::{Column, Type};
use crate::table::format::{
    Part, Reshape, arrow_type, column_type, default_value, element_field, entries_field, entry_fields, struct_fields,
};

/// Adds the fields of `older` that `columns` lack, each optional and under a name of its own.
pub(super) fn merge(columns: &mut Vec<Column>, older: &[Column]) {
    let places: HashMap<_, _> = columns.iter().map(|column| column.id).zip(0..).collect();
    let mut names: HashSet<_> = columns.iter().map(|column| column.name.to_lowercase()).collect();
    for old in older {
        if let Some(place) = places.get(&old.id) {
            merge_field(&mut columns[*place], old);
            continue;
        }
        let mut retained = old.clone();
        retained.name = format!("{}_dropped_{}", old.name, old.id);
        while !names.insert(retained.name.to_lowercase()) {
            retained.name.push('_');
        }
        relax(&mut retained);
        columns.push(retained);
    }
}

/// Adds `older` to the struct with the ID `parent`, or else to the table, unless it is there.
pub(super) fn merge_under(columns: &mut Vec<Column>, parent: Option<i32>, older: &Column) {
    let Some(parent) = parent else { return merge(columns, slice::from_ref(older)) };
    let Some(way) = route(columns, parent) else { return };
    let parent = way[1..].iter().fold(&mut columns[way[0]], |field, place| &mut field.ty.children_mut()[*place]);
    if let Type::Struct(fields) = &mut parent.ty {
        merge(fields, slice::from_ref(older));
    }
}

fn merge_field(field: &mut Column, old: &Column) {
    match (&mut field.ty, &old.ty) {
        (Type::Struct(fields), Type::Struct(older)) => merge(fields, older),
        (ty, older) if ty.nests_like(older) => {
            for (child, old) in ty.children_mut().iter_mut().zip(older.children()) {
                merge_field(child, old);
            }
        }
        (ty, older) if ty.promotes_to(older) => {
            *field = Column { name: field.name.clone(), required: field.required, ..old.clone() }
        }
        _ => {}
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

/// The parts that make the top-level columns `to` of the columns `from`. A field that those lack reads its default.
pub(super) fn projection(from: &[Column], to: &[Column]) -> Result<Vec<Part>> {
    parts(from, to, column_type)
}

fn parts(from: &[Column], to: &[Column], type_of: fn(&Type) -> DataType) -> Result<Vec<Part>> {
    let by_id: HashMap<_, _> = from.iter().enumerate().map(|(place, field)| (field.id, (place, field))).collect();
    let part = |field: &Column| match by_id.get(&field.id) {
        Some((place, source)) => Ok(Part::Input(*place, reshape(source, field, type_of)?)),
        None => Ok(Part::Constant(default_value(field, |field| &field.initial_default)?.cast_to(&type_of(&field.ty))?)),
    };
    to.iter().map(part).collect()
}

/// The reshape that turns the values of one version of a field into those of another.
pub(super) fn reshape(from: &Column, to: &Column, type_of: fn(&Type) -> DataType) -> Result<Reshape> {
    let children = || parts(from.ty.children(), to.ty.children(), arrow_type);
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
