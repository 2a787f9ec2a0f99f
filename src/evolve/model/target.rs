//! The table that a user wants.

use std::collections::BTreeMap;

use super::{
    Allowance, Column, Definition, Engine, Expression, FORMAT_VERSION, Hazard, NAME_MAPPING, Name, OWN_PREFIX,
    PartitionTerm, Path, SortTerm, Term, Transform,
};

/// The wanted table, as `EVOLVE TO` and its clauses state it. A part that is not set is left alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    pub(crate) columns: Vec<Column>,
    pub(crate) fit: Fit,
    /// Whether columns match by their `id`, and not by name.
    pub(crate) by_field_id: bool,
    pub(crate) keep_other_columns: bool,
    pub(crate) add_only: bool,
    /// `REWRITE DATA`.
    pub(crate) rewrites_data: bool,
    /// The engine whose `SHOW CREATE TABLE` this is.
    pub(crate) printed_by: Option<Engine>,
    /// `RENAME (..)`; each path is spelled as the table has it now.
    pub(crate) renames: Vec<(Path, Name)>,
    /// The `USING`s; each path is spelled as the target has it.
    pub(crate) using: Vec<(Path, Expression)>,
    /// The `UNDO USING`s, by the same paths.
    pub(crate) undo_using: Vec<(Path, Expression)>,
    /// The wanted key. `None` clears the key of an exact, whole list, and otherwise leaves it.
    pub(crate) key: Option<Vec<Path>>,
    pub(crate) partitioning: Option<Vec<PartitionTerm>>,
    pub(crate) sort_order: Option<Vec<SortTerm>>,
    /// The wanted properties, with `format-version`, and the table's `COMMENT` under `comment`.
    pub(crate) properties: BTreeMap<String, String>,
    pub(crate) drop_other_properties: bool,
    pub(crate) location: Option<String>,
    /// The `ALLOW (..)` of a target built in code. A statement keeps its own beside its target.
    pub(crate) allow: Vec<Allowance>,
    pub(crate) expect_version: Option<String>,
}

/// The attributes that a target's columns state, and so how closely the table must follow them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Fit {
    /// Names, types, nullability, defaults, comments, order and key.
    #[default]
    Exact,
    /// Data that the table must be able to hold: add as optional, widen and relax, nothing else.
    Data,
    /// A data contract, which has no defaults and may omit comments and the key.
    /// Types and nullability are exact; what it omits stays.
    Declared,
    /// The schema of a stream or of another database. Like a contract, but it speaks only of records to come: older rows lack its newer
    /// fields, so in a table that exists it makes no column required.
    Records,
}

impl Target {
    /// Exactly these columns, as a column list in SQL says.
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), ..Self::default() }
    }

    /// The wanted columns.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// `KEEP OTHER COLUMNS`: unlisted columns, the order and the key stay.
    pub fn keep_other_columns(self, keep: bool) -> Self {
        Self { keep_other_columns: keep, ..self }
    }

    /// `ADD ONLY`: a table that exists gets the columns that it lacks, at any depth, and no other change.
    pub fn add_only(self, add_only: bool) -> Self {
        Self { add_only, ..self }
    }

    /// `RENAME (path TO name)`, with the path as the table has it now.
    pub fn rename(mut self, path: impl Into<Path>, to: impl Into<Name>) -> Self {
        self.renames.push((path.into(), to.into()));
        self
    }

    /// `USING`: how the column at `path` gets its values if it is new, has another type or becomes `NOT NULL`.
    pub fn using(mut self, path: impl Into<Path>, using: Expression) -> Self {
        self.using.push((path.into(), using));
        self
    }

    /// `UNDO USING`: how the column at `path` gets its old values back, if its `USING` converts it and that is undone.
    pub fn undo_using(mut self, path: impl Into<Path>, undo: Expression) -> Self {
        self.undo_using.push((path.into(), undo));
        self
    }

    /// `PRIMARY KEY (..)`.
    pub fn primary_key(self, key: impl IntoIterator<Item = Path>) -> Self {
        Self { key: Some(key.into_iter().collect()), ..self }
    }

    /// `PARTITIONED BY (..)`.
    pub fn partitioned_by(self, terms: impl IntoIterator<Item = PartitionTerm>) -> Self {
        Self { partitioning: Some(terms.into_iter().collect()), ..self }
    }

    /// `SORTED BY (..)`.
    pub fn sorted_by(self, terms: impl IntoIterator<Item = SortTerm>) -> Self {
        Self { sort_order: Some(terms.into_iter().collect()), ..self }
    }

    /// One entry of `TBLPROPERTIES (..)`.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(key.into(), value.into());
        self
    }

    /// `DROP OTHER PROPERTIES`.
    pub fn drop_other_properties(self, drop: bool) -> Self {
        Self { drop_other_properties: drop, ..self }
    }

    /// One entry of `ALLOW (..)`: for these columns or, given none, for all.
    pub fn allow(mut self, hazard: Hazard, columns: impl IntoIterator<Item = Path>) -> Self {
        self.allow.push(Allowance { hazard, paths: columns.into_iter().collect(), max: None });
        self
    }

    /// `EXPECT VERSION '..'`.
    pub fn expect_version(self, version: impl Into<String>) -> Self {
        Self { expect_version: Some(version.into()), ..self }
    }
}

/// The target that states all of a definition, by name. It leaves out the name mapping, the `evolve.*`
/// properties, and a spec or sort order that has an unknown transform.
impl From<&Definition> for Target {
    fn from(definition: &Definition) -> Self {
        let partitioning = definition.live_partitioning().map(|field| {
            let term = definition.term(&field.transform, field.source_id);
            PartitionTerm { name: (field.name != term.default_name(true)).then(|| Name::exact(&field.name)), term }
        });
        let partitioning = partitioning.collect::<Vec<_>>();
        let sort_order = definition.sort_terms();
        let is_known = |term: &Term| !matches!(term.transform, Transform::Other(_));
        let mut properties = definition.properties.clone();
        properties.retain(|key, _| key != NAME_MAPPING && !key.starts_with(OWN_PREFIX));
        properties.insert(FORMAT_VERSION.into(), definition.format_version.to_string());
        let key = definition.key();
        Self {
            columns: definition.schema.columns.iter().map(Column::as_declared).collect(),
            key: (!key.is_empty()).then_some(key),
            partitioning: partitioning.iter().all(|field| is_known(&field.term)).then_some(partitioning),
            sort_order: sort_order.iter().all(|field| is_known(&field.term)).then_some(sort_order),
            properties,
            ..Self::default()
        }
    }
}
