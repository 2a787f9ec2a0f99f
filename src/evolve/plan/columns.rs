//! Steps that add, restore, drop, rename or move a column.

use super::draft::Draft;
use super::row::Row;
use super::tree::{Node, ROOT, Shape};
use crate::error::{Error, Result, invalid, suggestion};
use crate::evolve::model::{Column, HIGHEST_FIELD_ID, Hazard, Name, Path, Position, Question, Step, check_size};

impl Draft<'_> {
    pub(super) fn add_column(&mut self, parent: &Path, column: &Column, position: &Option<Position>) -> Result<Row> {
        let parent = self.struct_at(parent, &column.name)?;
        check_size(std::slice::from_ref(column))?;
        let declared = column.as_declared();
        let mut numbered = declared.clone();
        // A new table's columns have the first IDs.
        numbered.id = if self.is_new { self.rows.len() as i32 + 1 } else { self.next_column_id()? };
        self.number(numbered.ty.children_mut())?;
        let (node, position) = self.insert(parent, numbered, position)?;
        let path = self.tree.path(node);
        let values = Some(declared.declaration());
        let step = Step::AddColumn { parent: path.parent(), column: Box::new(declared), position };
        let mut row = self.column_row(step, node).values(None, values);
        if self.dropped.last_named(self.tree.id_of_parent(parent), &column.spelling()).is_some() {
            let advice = "RESTORED or RESTORE COLUMN would bring back the data of the dropped column of this name.";
            row.warn(Hazard::LikelyRestore, format!("It starts empty; {advice}"));
        }
        Ok(row.undone_by([Step::DeleteColumn(path)]))
    }

    pub(super) fn restore_column(&mut self, path: &Path, id: Option<i32>, position: &Option<Position>) -> Result<Row> {
        let Some(name) = path.names().last() else { invalid!("RESTORE COLUMN needs a column's path.") };
        let parent = self.struct_at(&path.parent(), name.as_str())?;
        let parent_id = self.tree.id_of_parent(parent);
        let by_name = self.dropped.last_named(parent_id, name);
        let found = id.map_or(by_name, |id| self.dropped.with_id(parent_id, id));
        let Some(mut column) = found.filter(|column| self.tree.by_id(column.id).is_none()).cloned() else {
            return Err(Error::NotFound(match id {
                Some(id) => format!("Cannot restore {path}: no stored schema has a dropped field {id} in that place."),
                None => format!(
                    "Cannot restore {path}: no stored schema has a dropped column of that name.{}",
                    suggestion(name.as_str(), self.dropped.names_under(parent_id))
                ),
            }));
        };
        // Without the ID, the step also serves a table that numbered its fields otherwise.
        let field_id = id.filter(|id| by_name.is_none_or(|last| last.id != *id));
        if field_id.is_some() {
            column.name = name.as_str().into();
        }
        let was_required = column.required;
        let way_back = self.way_back(&column, parent);
        column.required = was_required && (self.is_always_given(&way_back) || self.has_no_null(&column));
        let values = Some(column.declaration());
        let (node, position) = self.insert(parent, column, position)?;
        let path = self.tree.path(node);
        let mut row = self.column_row(Step::RestoreColumn { path: path.clone(), field_id, position }, node);
        row.way_back = way_back;
        if was_required && !self.tree.field(node).required {
            row.remark("It was NOT NULL, and comes back optional.");
        }
        Ok(row.values(None, values).undone_by([Step::DeleteColumn(path)]))
    }

    pub(super) fn delete_column(&mut self, path: &Path) -> Result<Row> {
        let node = self.column_at(path)?;
        let path = self.tree.path(node);
        let column = self.tree.column(node);
        let mut row = self.column_row(Step::DeleteColumn(path.clone()), node).values(Some(column.declaration()), None);
        if self.refuse_collection_child(&mut row, node, "be dropped") {
            return Ok(row);
        }
        Ok(row.undone_by(self.take_out(node)))
    }

    /// Removes the field for the next row, and gives the steps that bring it back.
    pub(super) fn take_out(&mut self, node: Node) -> Vec<Step> {
        let path = self.tree.path(node);
        let column = self.tree.column(node);
        let position = Some(self.tree.position(node));
        let mut undo = if column.id > self.before.history.last_column_id {
            vec![Step::AddColumn { parent: path.parent(), column: Box::new(column.as_declared()), position }]
        } else {
            // It can only be found again under the name that a stored schema has for it.
            let stored = path.parent().child(self.stored_names.get(&node).unwrap_or(&column.name));
            let mut steps = vec![Step::RestoreColumn { path: stored.clone(), field_id: None, position }];
            if stored != path {
                steps.push(Step::RenameColumn { path: stored, to: Name::exact(&column.name) });
            }
            steps
        };
        for property in self.take_column_properties(node) {
            undo.push(Step::SetProperty { key: property.key, value: property.value });
        }
        self.note_orphans(node);
        self.tree.remove(node);
        undo
    }

    pub(super) fn rename_column(&mut self, path: &Path, to: &Name) -> Result<Option<Row>> {
        let node = self.column_at(path)?;
        let path = self.tree.path(node);
        let from = self.tree.field(node).name.clone();
        if from == to.as_str() {
            return Ok(None);
        }
        let step = Step::RenameColumn { path: path.clone(), to: Name::exact(to.as_str()) };
        let mut row = self.column_row(step, node).values(Some(from.clone()), Some(to.as_str().into()));
        if self.refuse_collection_child(&mut row, node, "be renamed") {
            return Ok(Some(row));
        }
        self.check_name_is_free(self.tree.parent(node), to.as_str(), Some(node))?;
        let properties = self.take_column_properties(node);
        self.tree.rename(node, to.as_str());
        self.put_column_properties(properties);
        self.stored_names.entry(node).or_insert_with(|| from.clone());

        let renamed = self.tree.path(node);
        self.rename_converted_partition_field(node, &path)?;
        row.warn(Hazard::BreaksQueries, format!("Queries must now say {}.", Name::exact(to.as_str())));
        Ok(Some(row.undone_by([Step::RenameColumn { path: renamed, to: Name::exact(from) }])))
    }

    pub(super) fn move_column(&mut self, path: &Path, position: &Position) -> Result<Option<Row>> {
        let node = self.column_at(path)?;
        let previous = self.anchor(self.tree.parent(node), position)?;
        if previous == Some(node) {
            invalid!("Cannot move {path} after itself. Name another column, or FIRST.");
        }
        if previous == self.tree.previous(node) {
            return Ok(None);
        }
        let path = self.tree.path(node);
        let old = self.tree.position(node);
        let mut row = self.column_row(Step::MoveColumn { path: path.clone(), position: position.clone() }, node);
        if self.refuse_collection_child(&mut row, node, "be moved") {
            return Ok(Some(row));
        }
        self.tree.place(node, previous);
        let new = self.tree.position(node);
        row = row.values(Some(old.to_string()), Some(new.to_string()));
        row.planned.step = Step::MoveColumn { path: path.clone(), position: new };
        Ok(Some(row.undone_by([Step::MoveColumn { path, position: old }])))
    }

    pub(super) fn column_at(&self, path: &Path) -> Result<Node> {
        match self.tree.find(path)? {
            ROOT => invalid!("A column's path cannot be empty."),
            node => Ok(node),
        }
    }

    /// The row of a step on the column at `node`.
    pub(super) fn column_row(&self, step: Step, node: Node) -> Row {
        let mut row = Row::new(step).named(self.tree.path(node).plain());
        row.node = Some(node);
        row.planned.field_id = Some(self.tree.field(node).id);
        if self.tree.is_in_map_key(node) {
            row.block("A map's key cannot change. Give the map its new type and a USING.");
        }
        row
    }

    /// Blocks `row` if `node` is a list's element or a map's key or value, which have only a type.
    pub(super) fn refuse_collection_child(&self, row: &mut Row, node: Node, action: &str) -> bool {
        let parent = self.tree.parent(node);
        let is_child = self.tree.shape(parent) != Shape::Struct;
        if is_child && !row.is_blocked() {
            row.block(format!(
                "A list's element or a map's value cannot {action}. Change {} itself.",
                self.tree.path(parent)
            ));
        }
        is_child
    }

    /// Whether the column is proved to have a value in every row, and every file to be able to give it.
    fn has_no_null(&self, column: &Column) -> bool {
        let nulls = self.facts.prove(Question::Nulls(column.id));
        let lacking = self.facts.prove(Question::FilesLacking(column.id));
        nulls.is_zero() && (lacking.is_zero() || column.initial_default.is_some())
    }

    fn struct_at(&self, path: &Path, new_child: &str) -> Result<Node> {
        let node = self.tree.find(path)?;
        let child = path.child(new_child);
        match self.tree.shape(node) {
            Shape::Struct => Ok(node),
            Shape::List => {
                invalid!("Cannot add {child}: {path} is a list. Put element in the path, as in items.element.price.")
            }
            Shape::Map => {
                invalid!("Cannot add {child}: {path} is a map. Put value in the path, as in prices.value.net.")
            }
            Shape::Leaf => {
                invalid!("Cannot add {child}: {path} is {}, not a struct. Check the path.", self.tree.field(node).ty)
            }
        }
    }

    fn anchor(&self, parent: Node, position: &Position) -> Result<Option<Node>> {
        match position {
            Position::First => Ok(None),
            Position::After(name) => self.tree.child(parent, name).map(Some),
        }
    }

    /// Inserts `column`, and returns the new node and its position in the stored spelling.
    fn insert(
        &mut self,
        parent: Node,
        column: Column,
        position: &Option<Position>,
    ) -> Result<(Node, Option<Position>)> {
        self.check_name_is_free(parent, &column.name, None)?;
        let previous = position.as_ref().map(|position| self.anchor(parent, position)).transpose()?;
        let node = self.tree.append(parent, &column);
        let Some(previous) = previous else { return Ok((node, None)) };
        self.tree.place(node, previous);
        Ok((node, Some(self.tree.position(node))))
    }

    fn check_name_is_free(&self, parent: Node, name: &str, except: Option<Node>) -> Result<()> {
        let Some(taken) = self.tree.find_any_case(parent, name).into_iter().find(|node| Some(*node) != except) else {
            return Ok(());
        };
        let existing = self.tree.path(taken);
        Err(Error::AlreadyExists(if self.tree.field(taken).name == name {
            format!("Column {existing} already exists. Choose another name.")
        } else {
            format!(
                "{} differs from the column {existing} only by letter case, which some engines cannot read. \
                 To change its spelling, use RENAME COLUMN or RENAMED FROM.",
                Name::exact(name)
            )
        }))
    }

    /// Gives the fields new IDs: siblings before their children, as Java does. A REST server numbers a new table so,
    /// whatever it is sent.
    pub(super) fn number(&mut self, fields: &mut [Column]) -> Result<()> {
        for field in fields.iter_mut() {
            field.id = self.next_column_id()?;
        }
        fields.iter_mut().try_for_each(|field| self.number(field.ty.children_mut()))
    }

    pub(super) fn next_column_id(&mut self) -> Result<i32> {
        if self.last_column_id >= HIGHEST_FIELD_ID {
            invalid!("Cannot add a column: the table has used up its field IDs.");
        }
        self.last_column_id += 1;
        Ok(self.last_column_id)
    }
}
