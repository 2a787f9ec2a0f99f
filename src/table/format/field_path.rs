//! A nested field, together with the way to it.

use std::collections::HashMap;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::filter;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::arrow::{arrow_type, column_type};
use crate::evolve::model::{Column, Schema, Type};

/// Finds the fields of a schema by ID, in constant time.
pub(crate) struct FieldIndex<'a>(HashMap<i32, (&'a Column, Option<i32>)>);

impl<'a> FieldIndex<'a> {
    pub fn of(schema: &'a Schema) -> Self {
        let children = |parent: &'a Column| parent.ty.children().iter().map(move |child| (child, Some(parent.id)));
        let top = schema.columns.iter().map(|column| (column, None));
        Self(top.chain(schema.fields().flat_map(children)).map(|entry| (entry.0.id, entry)).collect())
    }

    pub fn get(&self, id: i32) -> Option<FieldPath> {
        let (field, mut parent_id) = *self.0.get(&id)?;
        let mut root = field.clone();
        while let Some(id) = parent_id {
            let (parent, grandparent_id) = self.0[&id];
            parent_id = grandparent_id;
            let ty = match &parent.ty {
                Type::List(_) => Type::List(root.into()),
                Type::Map(entry) if entry[0].id == root.id => Type::Map([root, entry[1].clone()].into()),
                Type::Map(entry) => Type::Map([entry[0].clone(), root].into()),
                _ => Type::Struct(vec![root]),
            };
            let initial_default = parent.initial_default.clone();
            root = Column { id, required: parent.required, initial_default, ..Column::new(&parent.name, ty) };
        }
        Some(FieldPath::new(root, id))
    }
}

/// One field, under a top-level column from which all that does not lead to it is cut away.
#[derive(Clone, Debug)]
pub(crate) struct FieldPath {
    pub root: Column,
    /// The position of the child to take at each level.
    route: Vec<usize>,
}

impl FieldPath {
    fn new(root: Column, id: i32) -> Self {
        let mut route = vec![];
        let mut column = &root;
        while column.id != id {
            let is_value = matches!(&column.ty, Type::Map(entry) if entry[0].walk().all(|field| field.id != id));
            route.push(usize::from(is_value));
            column = &column.ty.children()[usize::from(is_value)];
        }
        Self { root, route }
    }

    pub fn top_level(root: Column) -> Self {
        Self { root, route: vec![] }
    }

    pub fn field(&self) -> &Column {
        self.route.iter().fold(&self.root, |parent, child| &parent.ty.children()[*child])
    }

    /// The fields around it, outermost first.
    pub fn ancestors(&self) -> impl Iterator<Item = &Column> {
        self.route.iter().scan(&self.root, |next, child| {
            let parent: &Column = next;
            *next = &parent.ty.children()[*child];
            Some(parent)
        })
    }

    pub fn is_top_level(&self) -> bool {
        self.route.is_empty()
    }

    /// The type that queries see the field as.
    pub fn arrow_type(&self) -> DataType {
        if self.is_top_level() { column_type(&self.root.ty) } else { arrow_type(&self.field().ty) }
    }

    /// The values of a field that is not repeated, from those of `root`.
    pub fn values(&self, root: &ArrayRef) -> ArrayRef {
        self.route.iter().fold(root, |parent, child| parent.as_struct().column(*child)).clone()
    }

    /// Whether it is inside a list or map, and so has any number of values in a row.
    pub fn is_repeated(&self) -> bool {
        self.ancestors().any(|parent| !matches!(parent.ty, Type::Struct(_)))
    }
}

/// Shows `visit`, for `column` and each field below it, the values whose parent is not null.
pub(crate) fn visit_values(
    column: &Column,
    array: &ArrayRef,
    visit: &mut impl FnMut(&Column, &ArrayRef),
) -> Result<()> {
    visit(column, array);
    if !column.ty.is_nested() {
        return Ok(());
    }
    let present = match array.nulls() {
        Some(nulls) => filter(array, &BooleanArray::new(nulls.inner().clone(), None))?,
        None => array.clone(),
    };
    let used = |offsets: &[i32], values: &ArrayRef| {
        let first = offsets[0] as usize;
        let last = offsets[offsets.len() - 1] as usize;
        values.slice(first, last - first)
    };
    let children = match present.data_type() {
        DataType::List(_) => vec![used(present.as_list::<i32>().offsets(), present.as_list::<i32>().values())],
        DataType::Map(..) => {
            let map = present.as_map();
            vec![used(map.offsets(), map.keys()), used(map.offsets(), map.values())]
        }
        _ => present.as_struct().columns().to_vec(),
    };
    column.ty.children().iter().zip(&children).try_for_each(|(child, array)| visit_values(child, array, visit))
}
