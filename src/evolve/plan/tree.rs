//! A schema in which finding, moving and removing a field each take constant time.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use smallvec::SmallVec;

use crate::error::{Error, Result, suggestion};
use crate::evolve::model::{Column, Name, NameIndex, Path, Position, Type};

/// A field's place in a [`Tree`]. It stays valid after the field is removed.
pub(super) type Node = usize;

/// The table itself, as the parent of its top-level columns.
pub(super) const ROOT: Node = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Leaf,
    Struct,
    List,
    Map,
}

pub(super) struct Tree<'a> {
    slots: Vec<Slot<'a>>,
    by_id: HashMap<i32, Node, RandomState>,
    /// The fields by parent and name. Other engines allow siblings that differ only by case.
    by_name: NameIndex,
}

struct Slot<'a> {
    field: Field<'a>,
    shape: Shape,
    parent: Node,
    previous: Option<Node>,
    next: Option<Node>,
    first_child: Option<Node>,
    last_child: Option<Node>,
}

/// A field's own attributes. The type is only meaningful for a leaf.
enum Field<'a> {
    /// The field as the table has it. Most fields stay so.
    Stored(&'a Column),
    Changed(Box<Column>),
}

impl Field<'_> {
    fn get(&self) -> &Column {
        match self {
            Self::Stored(field) => field,
            Self::Changed(field) => field,
        }
    }
}

impl<'a> Slot<'a> {
    fn new(field: Field<'a>, shape: Shape, parent: Node) -> Self {
        Self { field, shape, parent, previous: None, next: None, first_child: None, last_child: None }
    }
}

impl Shape {
    fn of(ty: &Type) -> Self {
        match ty {
            Type::Struct(_) => Self::Struct,
            Type::List(_) => Self::List,
            Type::Map(_) => Self::Map,
            _ => Self::Leaf,
        }
    }
}

/// A copy of `field` without what is below it.
fn childless(field: &Column) -> Column {
    if field.ty.is_nested() { field.with_type(Type::Struct(vec![])) } else { field.clone() }
}

impl<'a> Tree<'a> {
    pub fn new(columns: &'a [Column]) -> Self {
        // With room for new columns, or the first would have all the others moved.
        let capacity = columns.len() * 9 / 8 + 16;
        let mut tree = Self {
            slots: Vec::with_capacity(capacity),
            by_id: HashMap::with_capacity_and_hasher(capacity, RandomState::default()),
            by_name: NameIndex::with_capacity(capacity),
        };
        tree.slots.push(Slot::new(Field::Changed(Column::new("", Type::Unknown).into()), Shape::Struct, ROOT));
        for column in columns {
            tree.graft(ROOT, column, Field::Stored);
        }
        tree
    }

    /// Adds `column` and all below it as the last child of `parent`.
    pub fn append(&mut self, parent: Node, column: &Column) -> Node {
        self.graft(parent, column, |field| Field::Changed(childless(field).into()))
    }

    fn graft<'c>(&mut self, parent: Node, column: &'c Column, hold: fn(&'c Column) -> Field<'a>) -> Node {
        let node = self.slots.len();
        self.slots.push(Slot::new(hold(column), Shape::of(&column.ty), parent));
        self.by_id.insert(column.id, node);
        self.by_name.insert(parent, &column.name, node);
        self.link(node, self.slots[parent].last_child);
        for child in column.ty.children() {
            self.graft(node, child, hold);
        }
        node
    }

    pub fn remove(&mut self, node: Node) {
        for id in self.subtree(node).into_iter().map(|node| self.field(node).id).collect::<Vec<_>>() {
            self.by_id.remove(&id);
        }
        self.unindex(node);
        self.unlink(node);
    }

    pub fn rename(&mut self, node: Node, name: &str) {
        self.unindex(node);
        self.field_mut(node).name = name.into();
        self.by_name.insert(self.parent(node), name, node);
    }

    /// Moves `node` behind its sibling `previous`, or to the front.
    pub fn place(&mut self, node: Node, previous: Option<Node>) {
        self.unlink(node);
        self.link(node, previous);
    }

    /// The field's own attributes. For its whole type, see [`Tree::column`].
    pub fn field(&self, node: Node) -> &Column {
        self.slots[node].field.get()
    }

    /// The field's own attributes, to change any but its name and ID.
    pub fn field_mut(&mut self, node: Node) -> &mut Column {
        let field = &mut self.slots[node].field;
        if let Field::Stored(stored) = field {
            *field = Field::Changed(childless(stored).into());
        }
        let Field::Changed(changed) = field else { unreachable!("it has just been copied") };
        changed
    }

    /// The field with all below it.
    pub fn column(&self, node: Node) -> Column {
        let mut children = self.children(node).map(|child| self.column(child));
        let mut only_child = || children.next().expect("lists and maps keep their children");
        self.field(node).with_type(match self.shape(node) {
            Shape::Leaf => self.field(node).ty.clone(),
            Shape::List => Type::List(Box::new(only_child())),
            Shape::Map => Type::Map(Box::new([only_child(), only_child()])),
            Shape::Struct => Type::Struct(children.collect()),
        })
    }

    /// The top-level columns.
    pub fn into_columns(mut self) -> Vec<Column> {
        // Freed first, since this is when a plan takes the most memory.
        self.by_id = HashMap::default();
        self.by_name = NameIndex::with_capacity(0);
        let mut columns = Vec::with_capacity(self.children(ROOT).count());
        columns.extend(self.children(ROOT).map(|node| self.column(node)));
        columns
    }

    pub fn shape(&self, node: Node) -> Shape {
        self.slots[node].shape
    }

    pub fn parent(&self, node: Node) -> Node {
        self.slots[node].parent
    }

    /// The parent's field ID; `None` at the top level.
    pub fn id_of_parent(&self, parent: Node) -> Option<i32> {
        (parent != ROOT).then(|| self.field(parent).id)
    }

    pub fn previous(&self, node: Node) -> Option<Node> {
        self.slots[node].previous
    }

    pub fn position(&self, node: Node) -> Position {
        self.previous(node).map_or(Position::First, |previous| Position::After(Name::exact(&self.field(previous).name)))
    }

    pub fn children(&self, node: Node) -> impl Iterator<Item = Node> + '_ {
        std::iter::successors(self.slots[node].first_child, |child| self.slots[*child].next)
    }

    /// `node` and all below it.
    pub fn subtree(&self, node: Node) -> Vec<Node> {
        let mut nodes = vec![node];
        for index in 0.. {
            let Some(&parent) = nodes.get(index) else { break };
            nodes.extend(self.children(parent));
        }
        nodes
    }

    /// `node`, its parent, and so on up to a top-level column.
    pub fn ancestry(&self, node: Node) -> impl Iterator<Item = Node> + '_ {
        std::iter::successors(Some(node), |node| Some(self.parent(*node))).take_while(|node| *node != ROOT)
    }

    pub fn by_id(&self, id: i32) -> Option<Node> {
        self.by_id.get(&id).copied()
    }

    /// Whether the field is still in the schema.
    pub fn holds(&self, node: Node) -> bool {
        node == ROOT || self.by_id(self.field(node).id) == Some(node)
    }

    pub fn path(&self, node: Node) -> Path {
        let names: Vec<_> = self.ancestry(node).map(|node| &self.field(node).name).collect();
        Path::new(names.into_iter().rev())
    }

    /// The children of `parent` that have this name in any letter case.
    pub fn find_any_case(&self, parent: Node, name: &str) -> SmallVec<[Node; 2]> {
        self.by_name.find(parent, name, |node| (self.parent(node), &self.field(node).name))
    }

    pub fn child(&self, parent: Node, name: &Name) -> Result<Node> {
        let same_name = self.find_any_case(parent, name.as_str());
        let exact = same_name.iter().find(|node| self.field(**node).name == name.as_str());
        let found = if name.any_case && same_name.len() == 1 { same_name.first() } else { exact };
        found.copied().ok_or_else(|| {
            let siblings = self.children(parent).map(|child| self.field(child).name.as_str());
            let path = self.path(parent).child(name.as_str());
            let advice = match self.shape(parent) {
                Shape::List => " Inside a list, the path goes through element, as in items.element.price.".into(),
                Shape::Map => " Inside a map, the path goes through key or value, as in prices.value.net.".into(),
                _ => suggestion(name.as_str(), siblings),
            };
            Error::NotFound(format!("There is no column {path}.{advice}"))
        })
    }

    /// The field at `path`; [`ROOT`] if it is empty.
    pub fn find(&self, path: &Path) -> Result<Node> {
        path.names().iter().try_fold(ROOT, |parent, name| self.child(parent, name))
    }

    /// The fields that Java knows by this dotted name. It lets a path skip `element` and `value`.
    pub fn by_dotted_name(&self, parent: Node, dotted: &str) -> Vec<Node> {
        let named = |name: &str| -> Vec<Node> {
            self.find_any_case(parent, name).into_iter().filter(|node| self.field(*node).name == name).collect()
        };
        let mut found = named(dotted);
        for (dot, _) in dotted.match_indices('.') {
            found.extend(
                named(&dotted[..dot]).into_iter().flat_map(|child| self.by_dotted_name(child, &dotted[dot + 1..])),
            );
        }
        if found.is_empty()
            && matches!(self.shape(parent), Shape::List | Shape::Map)
            && let Some(content) = self.slots[parent].last_child
        {
            return self.by_dotted_name(content, dotted);
        }
        found
    }

    /// Whether the field is a map's key or lies inside one.
    pub fn is_in_map_key(&self, node: Node) -> bool {
        self.ancestry(node).any(|node| self.shape(self.parent(node)) == Shape::Map && self.previous(node).is_none())
    }

    /// Whether the field is a list's element, a map's key or value, or lies inside one.
    pub fn is_in_collection(&self, node: Node) -> bool {
        self.ancestry(node).any(|node| self.shape(self.parent(node)) != Shape::Struct)
    }

    fn unindex(&mut self, node: Node) {
        let Slot { parent, field, .. } = &self.slots[node];
        self.by_name.remove(*parent, &field.get().name, node);
    }

    fn link(&mut self, node: Node, previous: Option<Node>) {
        let parent = self.parent(node);
        let next = previous.map_or(self.slots[parent].first_child, |previous| self.slots[previous].next);
        self.join(parent, previous, Some(node));
        self.join(parent, Some(node), next);
    }

    fn unlink(&mut self, node: Node) {
        let Slot { parent, previous, next, .. } = self.slots[node];
        self.join(parent, previous, next);
    }

    /// Makes two siblings neighbours; `None` stands for an end of their list.
    fn join(&mut self, parent: Node, left: Option<Node>, right: Option<Node>) {
        match left {
            Some(left) => self.slots[left].next = right,
            None => self.slots[parent].first_child = right,
        }
        match right {
            Some(right) => self.slots[right].previous = left,
            None => self.slots[parent].last_child = left,
        }
    }
}
