//! Some fields of a row as text, for a report or a note.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;

use super::fields::{column_at, field_at};
use super::union::route;
use crate::error::Result;
use crate::evolve::model::{Column, Path, Schema, Type, quote};
use crate::exec::values::{CastKind, assign};

/// Fields at any depth of structs, and the top-level columns that hold them.
#[derive(Clone)]
pub(super) struct Fields {
    pub roots: Vec<Column>,
    /// The path of each, and its route in `roots`.
    routes: Vec<(Path, Vec<usize>)>,
}

impl Fields {
    pub fn new(schema: &Schema, ids: &[i32]) -> Self {
        let holds_one = |column: &&Column| column.walk().any(|field| ids.contains(&field.id));
        let roots = schema.columns.iter().filter(holds_one).cloned().collect_vec();
        let routes = ids.iter().filter_map(|id| Some((schema.path(*id)?, route(&roots, *id)?))).collect();
        Self { roots, routes }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Column> {
        self.routes.iter().map(|(_, route)| column_at(&self.roots, route))
    }

    /// Their values, from those of the roots.
    pub fn values(&self, roots: &[ArrayRef]) -> Vec<ArrayRef> {
        self.routes.iter().map(|(_, route)| field_at(roots, route).0).collect()
    }

    /// For each row, the text of the only field, or of each with its name. NULL if there is no field.
    pub fn texts(&self, roots: &[ArrayRef], rows: usize) -> Result<StringArray> {
        match (self.iter().next(), &self.values(roots)[..]) {
            (None, _) => Ok(StringArray::new_null(rows)),
            (Some(field), [only]) => texts(field, only),
            (_, all) => Ok(self.named_texts(all)?.into()),
        }
    }

    /// For each row of the fields' `values`, text such as `qty = 'abc' and unit = NULL`.
    pub fn named_texts(&self, values: &[ArrayRef]) -> Result<Vec<String>> {
        let all: Vec<_> = self.iter().zip(values).map(|(field, values)| texts(field, values)).try_collect()?;
        let named = |row: usize| {
            let fields = self.iter().zip(&self.routes).zip(&all);
            let mut parts =
                fields.map(|((field, (path, _)), texts)| match texts.is_valid(row).then(|| texts.value(row)) {
                    Some(text) if field.ty == Type::String => format!("{path} = {}", quote(text)),
                    text => format!("{path} = {}", text.unwrap_or("NULL")),
                });
            parts.join(" and ")
        };
        Ok((0..values.first().map_or(0, |first| first.len())).map(named).collect())
    }
}

/// The values as a cast to `STRING` gives them, but bytes in hexadecimal.
pub(super) fn texts(field: &Column, values: &ArrayRef) -> Result<StringArray> {
    let has_bytes = field
        .walk()
        .any(|part| matches!(part.ty, Type::Binary | Type::Fixed(_) | Type::Geometry { .. } | Type::Geography { .. }));
    if !has_bytes {
        let (texts, _) = assign(values, &Column::new("", Type::String), CastKind::Written)?;
        return Ok(texts.as_string_view().iter().collect());
    }
    let formatter = ArrayFormatter::try_new(values, &FormatOptions::new().with_null("NULL"))?;
    Ok((0..values.len()).map(|row| values.is_valid(row).then(|| formatter.value(row).to_string())).collect())
}
