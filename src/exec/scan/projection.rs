//! Matching a table's columns with a file's, by field ID and at every depth.

use std::collections::{HashMap, HashSet};
use std::slice;

use datafusion::arrow::array::StructArray;
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::ScalarValue;
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::reader::TableReader;
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Name, NameMapping, Type};
use crate::table::format::{
    ContentFile, FieldPath, Leaves, Literal, Part, Reshape, arrow_type, column_type, default_value, element_field,
    entries_field, entry_fields, struct_fields, variant_fields,
};

/// A field of a file.
#[derive(Clone, Debug)]
struct Node {
    id: Option<i32>,
    field: FieldRef,
    /// The position, among the file's Parquet columns, of the first one at or below this field.
    first_leaf: usize,
    children: Vec<Node>,
}

/// A struct's fields, a list's element, or a map's key and value.
fn children_of(ty: &DataType) -> &[FieldRef] {
    match ty {
        DataType::Struct(fields) => fields,
        DataType::List(element) => slice::from_ref(element),
        DataType::Map(entries, _) => children_of(entries.data_type()),
        _ => &[],
    }
}

pub(crate) fn has_ids(fields: &[FieldRef]) -> bool {
    let has_id = |field: &FieldRef| field.metadata().contains_key(PARQUET_FIELD_ID_META_KEY);
    fields.iter().any(|field| has_id(field) || has_ids(children_of(field.data_type())))
}

/// The IDs of the fields that a file has columns for, by their own IDs or by the name mapping.
pub(crate) fn stored_ids(reader: &TableReader, file: &ContentFile, fields: &Fields) -> Result<HashSet<i32>> {
    let mut nodes = FileSchema::new(reader, file, fields)?.nodes;
    let mut ids = HashSet::new();
    while let Some(node) = nodes.pop() {
        ids.extend(node.id);
        nodes.extend(node.children);
    }
    Ok(ids)
}

impl Node {
    /// The nodes for `fields`. `names` are what the mapping calls them, if not what the file does.
    fn list(fields: &[FieldRef], names: &[&str], mapping: Option<&NameMapping>, next_leaf: &mut usize) -> Vec<Self> {
        let node = |(position, field): (usize, &FieldRef)| {
            let mapped = mapping.and_then(|mapping| mapping.get(names.get(position).copied().unwrap_or(field.name())));
            let own_id = field.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
            let names: &[&str] = match field.data_type() {
                DataType::List(_) => &["element"],
                DataType::Map(..) => &["key", "value"],
                _ => &[],
            };
            let first_leaf = *next_leaf;
            let children = Self::list(children_of(field.data_type()), names, mapped, next_leaf);
            *next_leaf += usize::from(children.is_empty());
            Self { id: own_id.or(mapped.and_then(|entry| entry.id)), field: field.clone(), first_leaf, children }
        };
        fields.iter().enumerate().map(node).collect()
    }

    fn find(nodes: &[Self], id: i32) -> Option<&Self> {
        nodes.iter().find_map(|node| if node.id == Some(id) { Some(node) } else { Self::find(&node.children, id) })
    }

    /// Whether its values can be read as those of `field`.
    fn fits(&self, field: &Column) -> bool {
        let child_fits = |child: &Column| Self::find(&self.children, child.id).is_none_or(|node| node.fits(child));
        match (&field.ty, self.field.data_type()) {
            (Type::Struct(_) | Type::Variant, DataType::Struct(_))
            | (Type::List(_), DataType::List(_))
            | (Type::Map(_), DataType::Map(..)) => field.ty.children().iter().all(child_fits),
            (ty, stored) => can_read(stored, &arrow_type(ty)),
        }
    }

    /// The nodes that remain when only these leaves are read.
    fn retain(nodes: &[Self], leaves: &Leaves) -> Vec<Self> {
        let kept = |node: &Self| {
            let children = Self::retain(&node.children, leaves);
            let is_read = !children.is_empty() || leaves.contains_key(&node.first_leaf);
            is_read.then(|| Self { children, field: node.field.clone(), ..*node })
        };
        nodes.iter().filter_map(kept).collect()
    }

    /// Adds the fewest leaves that tell where this field is null.
    fn add_presence_leaves(&self, leaves: &mut Leaves) {
        match (self.field.data_type(), &self.children[..]) {
            (DataType::Map(..), entry) => {
                for child in entry {
                    child.add_presence_leaves(leaves);
                }
            }
            (_, [first, ..]) => first.add_presence_leaves(leaves),
            (ty, []) => drop(leaves.entry(self.first_leaf).or_insert_with(|| ty.clone())),
        }
    }
}

/// The place of a field in a file.
pub(super) enum FieldLocation<'a> {
    /// In this Arrow field, which starts at this Parquet column.
    InFile(&'a FieldRef, usize),
    /// Nowhere, though its parent is there.
    Absent,
    ParentAbsent,
}

/// The fields of one file, under the table's IDs.
pub(super) struct FileSchema<'a> {
    reader: &'a TableReader,
    file: &'a ContentFile,
    nodes: Vec<Node>,
    is_mapped: bool,
}

impl<'a> FileSchema<'a> {
    pub fn new(reader: &'a TableReader, file: &'a ContentFile, fields: &Fields) -> Result<Self> {
        let is_mapped = !has_ids(fields);
        let misfits = |mapping: &NameMapping, field: &Column| {
            Node::find(&Node::list(fields, &[], Some(mapping), &mut 0), field.id).is_some_and(|node| !node.fits(field))
        };
        let mapping = is_mapped.then(|| reader.mappings.of_file(&reader.table.metadata, file, misfits)).transpose()?;
        let nodes = Node::list(fields, &[], mapping.as_deref(), &mut 0);
        Ok(Self { reader, file, nodes, is_mapped })
    }

    pub fn locate(&self, path: &FieldPath) -> FieldLocation<'_> {
        fn find<'n>(nodes: &'n [Node], parent: Option<&Column>, column: &Column) -> Option<&'n Node> {
            match parent.map(|parent| &parent.ty) {
                Some(ty @ (Type::List(_) | Type::Map(_))) => {
                    nodes.get(ty.children().iter().position(|child| child.id == column.id)?)
                }
                _ => nodes.iter().find(|node| node.id == Some(column.id)),
            }
        }
        let mut nodes = &self.nodes;
        let mut parent = None;
        for ancestor in path.ancestors() {
            let Some(node) = find(nodes, parent, ancestor) else { return FieldLocation::ParentAbsent };
            nodes = &node.children;
            parent = Some(ancestor);
        }
        match find(nodes, parent, path.field()) {
            Some(node) if !self.is_overridden(path.field()) => FieldLocation::InFile(&node.field, node.first_leaf),
            _ => FieldLocation::Absent,
        }
    }

    /// The leaves to read, and how to make `columns` of the batches that hold them.
    pub fn project(&self, columns: &[Column]) -> Result<(Leaves, Vec<Part>)> {
        let mut leaves = Leaves::new();
        self.parts(columns, &self.nodes, column_type, &mut leaves)?;
        // Positions in a batch count only the fields that are read, which the first pass has found.
        let parts = self.parts(columns, &Node::retain(&self.nodes, &leaves), column_type, &mut Leaves::new())?;
        Ok((leaves, parts))
    }

    /// The value of a column that the file lacks: its partition value, its initial default, or NULL.
    pub fn fill(&self, column: &Column) -> Result<ScalarValue> {
        if let Some(value) = self.reader.identity_value(self.file, column.id) {
            return value.typed(&arrow_type(&column.ty)).ok_or_else(|| self.misfit(column, "a partition value"));
        }
        let has_value = |field: &Column| {
            self.reader.identity_value(self.file, field.id).is_some_and(|value| *value != Literal::Null)
        };
        match &column.ty {
            Type::Struct(fields) if column.walk().any(has_value) => {
                let children = fields.iter().map(|field| Ok(self.fill(field)?.to_array()?)).collect::<Result<_>>()?;
                Ok(ScalarValue::Struct(StructArray::new(struct_fields(fields), children, None).into()))
            }
            _ => default_value(column, |column| &column.initial_default),
        }
    }

    /// Whether to pass over what the file has. The specification puts a partition value before the name mapping.
    fn is_overridden(&self, column: &Column) -> bool {
        column.ty == Type::Unknown || self.is_mapped && self.reader.identity_value(self.file, column.id).is_some()
    }

    fn parts(
        &self,
        columns: &[Column],
        nodes: &[Node],
        type_of: fn(&Type) -> DataType,
        leaves: &mut Leaves,
    ) -> Result<Vec<Part>> {
        let by_id: HashMap<_, _> = nodes.iter().enumerate().map(|(position, node)| (node.id, position)).collect();
        let part = |column: &Column| match by_id.get(&Some(column.id)) {
            Some(&position) if !self.is_overridden(column) => {
                Ok(Part::Input(position, self.reshape(column, &nodes[position], type_of, leaves)?))
            }
            _ if column.ty == Type::String => Ok(Part::Constant(self.fill(column)?.cast_to(&type_of(&column.ty))?)),
            _ => Ok(Part::Constant(self.fill(column)?)),
        };
        columns.iter().map(part).collect()
    }

    fn reshape(
        &self,
        column: &Column,
        node: &Node,
        type_of: fn(&Type) -> DataType,
        leaves: &mut Leaves,
    ) -> Result<Reshape> {
        let mut child = |column, node| self.reshape(column, node, arrow_type, leaves);
        Ok(match (&column.ty, node.field.data_type(), &node.children[..]) {
            (Type::Struct(fields), DataType::Struct(_), nodes) => {
                let parts = self.parts(fields, nodes, arrow_type, leaves)?;
                if parts.iter().all(|part| matches!(part, Part::Constant(_))) {
                    node.add_presence_leaves(leaves);
                }
                Reshape::Struct(struct_fields(fields), parts)
            }
            (Type::List(element), DataType::List(_), [node]) => {
                Reshape::List(element_field(element), child(element, node)?.into())
            }
            (Type::Map(entry), DataType::Map(..), [key, value]) => {
                let parts = vec![Part::Input(0, child(&entry[0], key)?), Part::Input(1, child(&entry[1], value)?)];
                Reshape::Map(entries_field(entry), Reshape::Struct(entry_fields(entry), parts).into())
            }
            (Type::Variant, DataType::Struct(_), nodes) => self.variant(column, nodes, leaves)?,
            (ty, stored, []) if can_read(stored, &type_of(ty)) => {
                leaves.insert(node.first_leaf, type_of(ty));
                Reshape::Cast(type_of(ty))
            }
            (_, stored, _) => return Err(self.misfit(column, &stored.to_string())),
        })
    }

    fn variant(&self, column: &Column, nodes: &[Node], leaves: &mut Leaves) -> Result<Reshape> {
        let position = |name: &str| nodes.iter().position(|node| node.field.name() == name);
        let (Some(metadata), Some(value), 2) = (position("metadata"), position("value"), nodes.len()) else {
            return Err(Error::Unsupported(format!(
                "{} holds {} as a shredded variant, which cannot be read. Select the other columns.",
                self.file.file_path,
                Name::exact(&column.name)
            )));
        };
        for node in nodes {
            node.add_presence_leaves(leaves);
        }
        let parts = [metadata, value].map(|position| Part::Input(position, Reshape::Cast(DataType::Binary)));
        Ok(Reshape::Struct(variant_fields(), parts.into()))
    }

    fn misfit(&self, column: &Column, found: &str) -> Error {
        let message =
            format!("for {} it has {found}, which cannot be read as {}", Name::exact(&column.name), column.ty);
        Error::Damaged { location: self.file.file_path.clone(), message }
    }
}

/// Whether a cast keeps the meaning of stored values. Imported files need more than Iceberg's promotions.
pub(super) fn can_read(stored: &DataType, wanted: &DataType) -> bool {
    use DataType::*;
    match (stored, wanted) {
        (Null, _) | (Float16, Float32 | Float64) | (Float32, Float64) => true,
        (Date32 | Timestamp(..), Timestamp(..)) | (Time32(_) | Time64(_), Time64(_)) => true,
        (Int32, Date32) | (Int64, Timestamp(..) | Time64(_)) => true,
        (Utf8 | Binary, Utf8 | Utf8View | Binary) | (FixedSizeBinary(_), Binary) | (Binary, FixedSizeBinary(_)) => true,
        (Decimal128(_, from), Decimal128(_, to)) => from == to,
        (_, Int32 | Int64) => stored.is_integer(),
        _ => stored == wanted,
    }
}
