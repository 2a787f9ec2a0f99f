//! The steps that every change is made of.

use super::{Column, Constant, Expression, Name, PartitionTerm, Path, RefKind, SortTerm, Target, Term, Type};

/// One change to a table. A path is spelled as the table has it when the step runs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Step {
    /// Creates the table. It is the only step of its plan.
    CreateTable(Box<Target>),
    /// Removes the table from its catalog, which undoes its creation. It is the only step of its plan.
    DropTable,
    /// Gives the table another name in its catalog. It is the last step of its plan, and a statement of its own.
    RenameTable {
        /// Its name, outermost part first. Empty for a step that was parsed without its table.
        from: Vec<Name>,
        /// Its new name. A bare one is in the same schema.
        to: Vec<Name>,
    },
    /// Raises the format version to this.
    UpgradeFormat(u8),
    /// Stops partitioning by a field.
    RemovePartitionField(PartitionRef),
    /// Takes a column out of the schema.
    DeleteColumn(Path),
    /// Gives a column another name.
    RenameColumn {
        /// The column.
        path: Path,
        /// Its new name.
        to: Name,
    },
    /// Widens a column.
    ChangeType {
        /// The column.
        path: Path,
        /// Its new type.
        to: Type,
    },
    /// Adds a column with a fresh field ID.
    AddColumn {
        /// The struct to add it to; empty for the table itself.
        parent: Path,
        /// The column.
        column: Box<Column>,
        /// Its place; `None` is last.
        position: Option<Position>,
    },
    /// Brings back a dropped column with its field ID, and so with its data.
    RestoreColumn {
        /// The path it comes back under.
        path: Path,
        /// The field; `None` is the one last dropped under `path`.
        field_id: Option<i32>,
        /// Its place; `None` is last.
        position: Option<Position>,
    },
    /// Sets or drops `NOT NULL`.
    SetNullability {
        /// The column.
        path: Path,
        /// Whether it becomes `NOT NULL`.
        required: bool,
    },
    /// Changes the value that writers store when given none. Existing rows keep theirs.
    SetDefault {
        /// The column.
        path: Path,
        /// The default; `None` drops it.
        value: Option<Constant>,
    },
    /// Changes a column's comment.
    SetComment {
        /// The column.
        path: Path,
        /// The comment; `None` drops it.
        comment: Option<String>,
    },
    /// Moves a column among its siblings.
    MoveColumn {
        /// The column.
        path: Path,
        /// Its new place.
        position: Position,
    },
    /// Replaces the key.
    SetIdentifierFields(Vec<Path>),
    /// Gives a partition field another name.
    RenamePartitionField {
        /// Its name.
        from: Name,
        /// Its new name.
        to: Name,
    },
    /// Partitions new files by one more field.
    AddPartitionField(PartitionTerm),
    /// Replaces the sort order; empty is unsorted.
    SetSortOrder(Vec<SortTerm>),
    /// Removes the property with this key.
    RemoveProperty(String),
    /// Sets a property.
    SetProperty {
        /// The key.
        key: String,
        /// The value.
        value: String,
    },
    /// An [`Step::AddColumn`] with `IF NOT EXISTS`, a drop with `IF EXISTS`, or a [`Step::RewriteData`] that acts only
    /// if files of an older partitioning remain. A plan has the step itself, or none.
    IfNeeded(Box<Step>),
    /// Gives a column a new field ID and a type, and rewrites its values.
    ConvertColumn {
        /// The column.
        path: Path,
        /// Its new type.
        to: Type,
        /// Its new value, from the row as it was before the statement.
        using: Expression,
        /// `UNDO USING`: its old value, from the row as the statement leaves it. It serves rows that are written later.
        undo: Option<Expression>,
    },
    /// Gives a value to the rows that have none.
    FillColumn {
        /// The column.
        path: Path,
        /// The value, from the row as it was before the statement.
        using: Expression,
    },
    /// Erases a dropped column from the table's files.
    PurgeColumn {
        /// The column.
        path: Path,
        /// Whether the table still has it, so that it is dropped first.
        drop: bool,
    },
    /// Gives converted and filled columns their values in the files of writers that had an older schema.
    CatchUp {
        /// Expressions that replace those in the table's lineage. Usually empty.
        using: Vec<(Path, Expression)>,
    },
    /// Writes the rows of `main` that are in an older partitioning, or not known to be sorted, in the table's layout.
    RewriteData {
        /// Only the files that may hold such rows.
        filter: Option<Expression>,
    },
    /// Removes a branch or a tag. Its snapshots stay until they expire.
    DropRef {
        /// Which of the two it is.
        kind: RefKind,
        /// Its name.
        name: Name,
        /// `EXPECT SNAPSHOT`: the snapshot that it must be at.
        snapshot_id: Option<i64>,
    },
    /// Removes snapshots, and deletes the files that no other reaches.
    ExpireSnapshots(Expiry),
}

/// The snapshots that an expiry removes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Expiry {
    /// Those that the table's retention settings let go.
    Due,
    /// The same, with this time in place of `history.expire.max-snapshot-age-ms`.
    OlderThan(Expression),
    /// Those that reach a file with values of this dropped column.
    HoldingColumn(Path),
}

/// A column's place among its siblings.
#[derive(Clone, Debug, PartialEq)]
pub enum Position {
    /// Before all others.
    First,
    /// Straight after this one.
    After(Name),
}

/// The way in which a step names a partition field.
#[derive(Clone, Debug, PartialEq)]
pub enum PartitionRef {
    /// By its name or, failing that, as the identity of the top-level column of that name.
    Name(Name),
    /// By its transform and source.
    Term(Term),
}

impl Step {
    /// Whether the step may have to change data files.
    pub(crate) fn may_rewrite(&self) -> bool {
        match self {
            Self::IfNeeded(step) => step.may_rewrite(),
            step => matches!(
                step,
                Self::ConvertColumn { .. }
                    | Self::FillColumn { .. }
                    | Self::PurgeColumn { .. }
                    | Self::CatchUp { .. }
                    | Self::RestoreColumn { .. }
                    | Self::RewriteData { .. }
            ),
        }
    }

    /// The step without its condition.
    pub(crate) fn unconditional(&self) -> &Self {
        if let Self::IfNeeded(step) = self { step } else { self }
    }

    /// Whether the step changes the partitioning or the sort order.
    pub(crate) fn changes_layout(&self) -> bool {
        matches!(self, Self::AddPartitionField(_) | Self::RemovePartitionField(_) | Self::SetSortOrder(_))
    }

    /// The step's name in a plan's `op` column.
    pub fn op(&self) -> &'static str {
        match self {
            Self::CreateTable(_) => "create_table",
            Self::DropTable => "drop_table",
            Self::RenameTable { .. } => "rename_table",
            Self::UpgradeFormat(_) => "upgrade_format",
            Self::RemovePartitionField(_) => "remove_partition_field",
            Self::DeleteColumn(_) => "delete_column",
            Self::RenameColumn { .. } => "rename_column",
            Self::ChangeType { .. } => "type_change",
            Self::AddColumn { .. } => "add_column",
            Self::RestoreColumn { .. } => "restore_column",
            Self::SetNullability { .. } => "set_nullability",
            Self::SetDefault { .. } => "set_default",
            Self::SetComment { .. } => "set_comment",
            Self::MoveColumn { .. } => "move_column",
            Self::SetIdentifierFields(_) => "set_identifier_fields",
            Self::RenamePartitionField { .. } => "rename_partition_field",
            Self::AddPartitionField(_) => "add_partition_field",
            Self::SetSortOrder(_) => "set_sort_order",
            Self::RemoveProperty(_) => "remove_property",
            Self::SetProperty { .. } => "set_property",
            Self::IfNeeded(step) => step.op(),
            Self::ConvertColumn { .. } => "convert_column",
            Self::FillColumn { .. } => "fill_column",
            Self::PurgeColumn { .. } => "purge_column",
            Self::CatchUp { .. } => "catch_up",
            Self::RewriteData { .. } => "rewrite_data",
            Self::DropRef { kind: RefKind::Tag, .. } => "drop_tag",
            Self::DropRef { kind: RefKind::Branch, .. } => "drop_branch",
            Self::ExpireSnapshots(_) => "expire_snapshots",
        }
    }
}
