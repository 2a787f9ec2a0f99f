//! The walk through a nested schema that every conversion needs: the path for errors, and the limits.

use std::collections::HashMap;
use std::fmt::Display;

use crate::error::{Error, Result, invalid};
use crate::evolve::model::{Column, MAX_DEPTH, MAX_FIELDS, Name, Path, Type};

/// A position in a source schema.
#[derive(Default)]
pub(super) struct Walk {
    path: Vec<String>,
    fields: usize,
}

impl Walk {
    /// Runs `visit` inside the field `name`. Limits are checked on the way down, because a small
    /// file that reuses a type can stand for a huge schema.
    pub fn enter<T>(&mut self, name: &str, visit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.fields += 1;
        if self.fields > MAX_FIELDS {
            invalid!("The schema has more than {MAX_FIELDS} fields, which is the limit. Split the table.");
        }
        if self.path.len() > MAX_DEPTH {
            let column = Name::exact(&self.path[0]);
            invalid!("Column {column} is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it.");
        }
        self.path.push(name.into());
        let visited = visit(self);
        self.path.pop();
        visited
    }

    /// The field `name`, as `convert` describes it. Its name matches in any letter case.
    pub fn field(&mut self, name: &str, convert: impl FnOnce(&mut Self) -> Result<Column>) -> Result<Column> {
        Ok(Column { name: name.into(), any_case: true, ..self.enter(name, convert)? })
    }

    /// The current field, if the source gives it no type. That is an error unless the table has it, in a type that
    /// can hold anything. `fault` continues "Column x ".
    pub fn untyped(&self, fault: impl Display) -> Column {
        let way_out = if self.path.is_empty() {
            ""
        } else {
            " To keep it as text, first give the table that column as a STRING."
        };
        let mut column = typed(Type::Unknown).or_types([Type::String, Type::Binary, Type::Variant]);
        column.unstated_mut().refusal = Some(format!("{}{way_out}", self.fault(fault)));
        column
    }

    pub fn without_counterpart(&self, source_type: &str) -> Column {
        self.untyped(format_args!("has the type {source_type}, which no Iceberg type holds."))
    }

    pub fn recursive(&self, name: &str) -> Column {
        self.untyped(format_args!("is recursive: {name} contains itself, and a table needs a fixed depth."))
    }

    /// `column`, the current field, whose type `name` was met again within it. Of such fields an error names the
    /// outermost. It keeps its type, for a table that has it with text further in.
    pub fn enclosing_itself(&self, name: &str, column: Column) -> Column {
        Column { unstated: self.recursive(name).unstated, ..column }
    }

    pub fn path(&self) -> Path {
        Path::new(&self.path)
    }

    pub fn path_in_any_case(&self) -> Path {
        Path(self.path.iter().map(Name::any_case).collect())
    }

    /// An error about the current field. `fault` continues "Column x ".
    pub fn fault(&self, fault: impl Display) -> Error {
        Error::Invalid(if self.path.is_empty() {
            format!("The schema {fault}")
        } else {
            format!("Column {} {fault}", self.path())
        })
    }

    pub fn unmapped(&self, source_type: impl Display, fix: &str) -> Error {
        self.fault(format_args!("has the type {source_type}, which no Iceberg type holds. {fix}"))
    }

    /// Refuses names that the current struct's fields, or the table's columns, cannot have.
    pub fn check_names<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let mut seen = HashMap::new();
        for (position, name) in (1..).zip(names) {
            if name.trim().is_empty() {
                return Err(self.fault(format_args!("has no name for field {position}. Give it one.")));
            }
            match seen.insert(name.to_lowercase(), name).map(|first| (self.path().child(first), first == name)) {
                Some((path, true)) => invalid!("Column {path} appears twice. Rename one of them."),
                Some((path, false)) => {
                    let second = self.path().child(name);
                    invalid!("Columns {path} and {second} differ only in letter case. Rename one of them.")
                }
                None => {}
            }
        }
        if seen.is_empty() { Err(self.fault("has no fields. It needs at least one.")) } else { Ok(()) }
    }

    /// The columns for the current struct's `fields`.
    pub fn columns<'a, F: 'a>(
        &mut self,
        fields: impl IntoIterator<Item = &'a F> + Clone,
        name: impl Fn(&'a F) -> &'a str,
        mut convert: impl FnMut(&mut Self, &'a str, &'a F) -> Result<Column>,
    ) -> Result<Vec<Column>> {
        self.check_names(fields.clone().into_iter().map(&name))?;
        fields.into_iter().map(|field| convert(self, name(field), field)).collect()
    }

    /// The decimal that holds these digits. A negative scale stands for zeros before the point.
    pub fn decimal(&self, precision: i64, scale: i64) -> Result<Type> {
        let digits = precision.max(scale).saturating_sub(scale.min(0));
        match (u8::try_from(digits), u8::try_from(scale.max(0))) {
            (Ok(precision @ 1..=38), Ok(scale)) => Ok(Type::Decimal { precision, scale }),
            _ => Err(self.unmapped(format_args!("decimal({precision}, {scale})"), "The limit is 38 digits.")),
        }
    }
}

/// A column that is yet to be named.
pub(super) fn typed(ty: Type) -> Column {
    Column::new("", ty)
}

/// The column with `text` as its comment, unless that is blank.
pub(super) fn commented(column: Column, text: Option<&str>) -> Column {
    Column { comment: text.map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned), ..column }
}
