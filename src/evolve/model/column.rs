//! Columns, and the schema that holds them.

use serde_json::Value;

use super::{Constant, Name, Path, Type, Unstated};
use crate::error::{Error, Result, invalid};

/// The deepest nesting of types.
pub(crate) const MAX_DEPTH: usize = 100;
/// The most fields in a schema, nested ones included.
pub(crate) const MAX_FIELDS: usize = 100_000;

/// The highest ID of a column. Iceberg keeps those above for its metadata columns.
pub(crate) const HIGHEST_FIELD_ID: i32 = i32::MAX - 200;
/// The limit of Java's JSON parser on a value.
pub(crate) const LONGEST_TEXT: usize = 20_000_000;

/// Whether `text` is longer than [`LONGEST_TEXT`]. Java counts in UTF-16, which never takes more units than UTF-8 does.
pub(crate) fn is_too_long(text: &str) -> bool {
    text.len() > LONGEST_TEXT && text.encode_utf16().count() > LONGEST_TEXT
}

/// A column, a struct's field, a list's element, or a map's key or value.
#[derive(Clone, Debug)]
pub struct Column {
    /// Iceberg's field ID; 0 in a target that matches by name.
    pub id: i32,
    /// The name.
    pub name: String,
    /// The type.
    pub ty: Type,
    /// Whether it is `NOT NULL`.
    pub required: bool,
    /// The comment.
    pub comment: Option<String>,
    /// The value of rows older than the column, in Iceberg's JSON form.
    pub(crate) initial_default: Option<Box<Value>>,
    /// The value that a writer stores when given none, in Iceberg's JSON form.
    pub(crate) write_default: Option<Box<Value>>,
    /// In a target: whether the name was typed without quotes, and so matches in any letter case.
    pub(crate) any_case: bool,
    /// In a target: where the column comes from.
    pub(crate) origin: Origin,
    /// In a target: the attributes that its source leaves open.
    pub(crate) unstated: Option<Box<Unstated>>,
}

/// The way in which a target's column is matched with the table's.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Origin {
    #[default]
    SameName,
    RenamedFrom(Box<Name>),
    /// Former names, none of which needs to exist.
    Aliases(Box<[String]>),
    Restored,
}

impl Column {
    /// An optional column with no comment and no default.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            id: 0,
            name: name.into(),
            ty,
            required: false,
            comment: None,
            initial_default: None,
            write_default: None,
            any_case: false,
            origin: Origin::SameName,
            unstated: None,
        }
    }

    /// Sets `NOT NULL`.
    pub fn with_required(self, required: bool) -> Self {
        Self { required, ..self }
    }

    /// Sets the comment.
    pub fn with_comment(self, comment: impl Into<String>) -> Self {
        Self { comment: Some(comment.into()), ..self }
    }

    /// Sets the default, which must fit the type.
    pub fn with_default(self, default: &Constant) -> Result<Self> {
        let value = default
            .to_json(&self.ty)
            .map_err(|why| Error::Invalid(format!("The default of {} is wrong: {why}.", Name::exact(&self.name))))?;
        Ok(Self { initial_default: Some(value.clone().into()), write_default: Some(value.into()), ..self })
    }

    /// In a target, says which of the table's columns this one is: `RENAMED FROM`.
    pub fn renamed_from(self, old_name: impl Into<Name>) -> Self {
        Self { origin: Origin::RenamedFrom(Box::new(old_name.into())), ..self }
    }

    /// In a target, brings back the column last dropped under this name: `RESTORED`.
    pub fn restored(self) -> Self {
        Self { origin: Origin::Restored, ..self }
    }

    /// The value that a writer stores when given none.
    pub fn default(&self) -> Option<Constant> {
        Constant::from_json(self.write_default.as_deref()?, &self.ty)
    }

    /// A copy that has the type `ty`, and so does not copy the fields below it.
    pub(crate) fn with_type(&self, ty: Type) -> Self {
        Self {
            ty,
            name: self.name.clone(),
            comment: self.comment.clone(),
            initial_default: self.initial_default.clone(),
            write_default: self.write_default.clone(),
            origin: self.origin.clone(),
            unstated: self.unstated.clone(),
            ..*self
        }
    }

    /// This column after a conversion to `ty`. It has no initial default, as every file gets its values.
    pub(crate) fn converted(&self, ty: &Type) -> Self {
        let write_default = self.default().and_then(|default| default.to_json(ty).ok()).map(Box::new);
        Self { initial_default: None, write_default, ..self.with_type(ty.clone()) }
    }

    /// The name, with the way it matches.
    pub(crate) fn spelling(&self) -> Name {
        Name { text: self.name.clone(), any_case: self.any_case }
    }

    /// This column as `ADD COLUMN` would declare it: without IDs or hints, and with one default for old and new rows.
    pub(crate) fn as_declared(&self) -> Self {
        fn clear(column: &mut Column) {
            column.id = 0;
            column.any_case = false;
            column.origin = Origin::SameName;
            column.unstated = None;
            column.write_default = column.default().and_then(|default| default.to_json(&column.ty).ok()).map(Box::new);
            column.initial_default = column.write_default.clone();
            column.ty.children_mut().iter_mut().for_each(clear);
        }
        let mut column = self.clone();
        clear(&mut column);
        column
    }

    /// This column and all below it, parents first.
    pub(crate) fn walk(&self) -> impl Iterator<Item = &Column> {
        walk(std::slice::from_ref(self))
    }

    /// This field or the one below it that has the ID.
    pub(crate) fn field_mut(&mut self, id: i32) -> Option<&mut Column> {
        if self.id == id { Some(self) } else { self.ty.children_mut().iter_mut().find_map(|child| child.field_mut(id)) }
    }
}

/// Compares what a table stores; a target's hints do not count.
impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
            && self.name == other.name
            && self.required == other.required
            && self.comment == other.comment
            && self.initial_default == other.initial_default
            && self.write_default == other.write_default
            && self.ty == other.ty
    }
}

/// A table's columns and its key.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Schema {
    /// The top-level columns, in order.
    pub columns: Vec<Column>,
    /// The IDs of the identifier fields, ascending.
    pub identifier_ids: Vec<i32>,
}

impl Schema {
    /// Every field at every depth, parents first.
    pub fn fields(&self) -> impl Iterator<Item = &Column> {
        walk(&self.columns)
    }

    /// The field with this ID. Takes linear time.
    pub fn field(&self, id: i32) -> Option<&Column> {
        self.fields().find(|field| field.id == id)
    }

    /// The field with this ID, last, after its ancestors. Takes linear time.
    pub(crate) fn ancestry(&self, id: i32) -> Option<Vec<&Column>> {
        fn search(columns: &[Column], id: i32) -> Option<Vec<&Column>> {
            columns.iter().find_map(|column| {
                let mut ancestry = if column.id == id { vec![] } else { search(column.ty.children(), id)? };
                ancestry.insert(0, column);
                Some(ancestry)
            })
        }
        search(&self.columns, id)
    }

    /// The path of the field with this ID. Takes linear time.
    pub fn path(&self, id: i32) -> Option<Path> {
        Some(Path::new(self.ancestry(id)?.into_iter().map(|column| &column.name)))
    }

    /// The field at `path`. Takes linear time.
    pub fn find(&self, path: &Path) -> Option<&Column> {
        let (first, rest) = path.0.split_first()?;
        let top = first.pick(&self.columns, |column| &column.name)?;
        rest.iter().try_fold(top, |parent, name| name.pick(parent.ty.children(), |column| &column.name))
    }
}

fn walk(columns: &[Column]) -> impl Iterator<Item = &Column> {
    let mut stack = vec![columns.iter()];
    std::iter::from_fn(move || {
        loop {
            match stack.last_mut()?.next() {
                Some(column) => {
                    if column.ty.is_nested() {
                        stack.push(column.ty.children().iter());
                    }
                    return Some(column);
                }
                None => stack.pop(),
            };
        }
    })
}

/// Refuses columns past [`MAX_DEPTH`] or [`MAX_FIELDS`].
pub(crate) fn check_size(columns: &[Column]) -> Result<()> {
    let mut level = vec![columns];
    let mut fields = 0;
    for _ in 0..=MAX_DEPTH {
        fields += level.iter().map(|siblings| siblings.len()).sum::<usize>();
        if fields > MAX_FIELDS {
            invalid!("The schema has more than {MAX_FIELDS} fields, which is the limit. Split the table.");
        }
        level = level.into_iter().flatten().map(|column| column.ty.children()).filter(|all| !all.is_empty()).collect();
    }
    if !level.is_empty() {
        invalid!("Types are nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten the column.");
    }
    Ok(())
}
