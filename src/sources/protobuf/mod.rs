//! Protobuf's `.proto` files.
//!
//! They are parsed and not compiled, so an import that only gives options, such as `validate.proto`, need not be at hand.

mod editions;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::prost_reflect::prost_types::field_descriptor_proto::{Label, Type as Scalar};
use protox::prost_reflect::prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto};

use super::Context;
use super::folder::Folder;
use super::walk::{Walk, commented, typed};
use crate::error::{Error, Result};
use crate::evolve::model::{Column, Fit, Target, Type};

/// The numbers of these fields in `descriptor.proto`. Each followed by an index, they spell a place in a file.
const MESSAGE: i32 = 4;
const NESTED_MESSAGE: i32 = 3;
const FIELD: i32 = 2;

/// The imports that are always known, and so never reported as missing.
const WELL_KNOWN: [&str; 7] = ["any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers"];

/// The chosen message of the file. A nested message is taken only by `NAMED`.
pub(super) fn parse(text: &str, context: &Context) -> Result<Target> {
    let (files, missing) = with_imports(parse_file(&context.folder.file_name, text)?, &context.folder)?;
    let mut types = Types { missing, ..Types::default() };
    for (index, file) in files.iter().enumerate() {
        types.register_file(index, file);
    }

    let is_candidate = |message: &&Message| {
        message.file == 0
            && !is_map_entry(message.proto)
            && (message.place.len() == 2 || context.choice.named.is_some())
    };
    let candidates = types.messages.values().filter(is_candidate).sorted_by_key(|message| &message.place).collect();
    let names = |message: &&Message| vec![message.proto.name().to_owned(), message.name.clone()];
    let message = context.choice.pick(candidates, "message", names)?;
    let columns =
        Converter { types: &types, open: vec![], met_again: HashSet::new() }.fields(&mut Walk::default(), message)?;
    Ok(Target { fit: Fit::Records, ..Target::new(columns) })
}

fn parse_file(name: &str, text: &str) -> Result<FileDescriptorProto> {
    let may_need_respelling = text.contains("edition") || text.contains("reserved");
    let (text, is_edition) = if may_need_respelling { editions::respell(text) } else { (text.into(), false) };
    // Only the debug form of the error has the line.
    let file =
        File::from_source(name, &text).map_err(|why| Error::Invalid(format!("It is not valid Protobuf: {why:?}")));
    let mut file = FileDescriptorProto::from(file?);
    if is_edition {
        file.syntax = None;
    }
    Ok(file)
}

/// The file, first, and all that it imports; and the imports that were not found.
fn with_imports(root: FileDescriptorProto, folder: &Folder) -> Result<(Vec<FileDescriptorProto>, Vec<String>)> {
    let mut pending = root.dependency.clone();
    pending.extend(WELL_KNOWN.map(|name| format!("google/protobuf/{name}.proto")));
    let mut files = vec![root];
    let mut missing = vec![];
    let mut seen = HashSet::new();
    while let Some(name) = pending.pop() {
        if !seen.insert(name.clone()) {
            continue;
        }
        match import(&name, folder)? {
            Some(file) => {
                pending.extend(file.dependency.iter().cloned());
                files.push(file);
            }
            None => missing.push(name),
        }
        if missing.len() > 100 {
            return Err(Error::Invalid(format!("It has over 100 imports that are missing, such as {}.", missing[0])));
        }
    }
    Ok((files, missing))
}

fn import(name: &str, folder: &Folder) -> Result<Option<FileDescriptorProto>> {
    if let Ok(file) = GoogleFileResolver::new().open_file(name) {
        return Ok(Some(file.into()));
    }
    if name.ends_with(".proto") && !name.starts_with('/') {
        for parents in 0..=folder.path().len() {
            if let Some(text) = folder.read(&("../".repeat(parents) + name))? {
                return parse_file(name, &text).map(Some);
            }
        }
    }
    Ok(None)
}

struct Message<'a> {
    /// The full name, with its package and the messages around it.
    name: String,
    proto: &'a DescriptorProto,
    file: usize,
    place: Vec<i32>,
}

#[derive(Default)]
struct Types<'a> {
    messages: HashMap<String, Message<'a>>,
    enums: HashSet<String>,
    /// The comments, by file and place.
    comments: HashMap<(usize, Vec<i32>), &'a str>,
    /// For each file, whether a plain field always has a value.
    is_proto3: Vec<bool>,
    missing: Vec<String>,
}

impl<'a> Types<'a> {
    fn register_file(&mut self, index: usize, file: &'a FileDescriptorProto) {
        self.is_proto3.push(file.syntax() == "proto3");
        self.enums.extend(file.enum_type.iter().map(|it| qualified(file.package(), it.name())));
        self.register(file.package(), &file.message_type, index, &[MESSAGE]);
        for location in file.source_code_info.iter().flat_map(|info| &info.location) {
            let comment = location.leading_comments.as_deref().or(location.trailing_comments.as_deref());
            if let Some(comment) = comment {
                self.comments.insert((index, location.path.clone()), comment);
            }
        }
    }

    fn register(&mut self, scope: &str, messages: &'a [DescriptorProto], file: usize, list: &[i32]) {
        for (index, proto) in (0..).zip(messages) {
            let name = qualified(scope, proto.name());
            let place = [list, &[index]].concat();
            self.enums.extend(proto.enum_type.iter().map(|it| qualified(&name, it.name())));
            self.register(&name, &proto.nested_type, file, &[&place[..], &[NESTED_MESSAGE]].concat());
            self.messages.entry(name.clone()).or_insert(Message { name, proto, file, place });
        }
    }

    /// The full name of a type that is named within `scope`. The innermost scope that has it wins.
    fn resolve(&self, scope: &str, name: &str) -> Option<String> {
        let (scope, name) = name.strip_prefix('.').map_or((scope, name), |name| ("", name));
        let scopes = std::iter::successors(Some(scope), |scope| scope.rsplit_once('.').map(|(outer, _)| outer));
        let mut names = scopes.chain([""]).map(|scope| qualified(scope, name));
        names.find(|name| self.messages.contains_key(name) || self.enums.contains(name))
    }
}

fn qualified(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") }
}

fn is_map_entry(message: &DescriptorProto) -> bool {
    message.options.as_ref().is_some_and(|options| options.map_entry())
}

struct Converter<'a> {
    types: &'a Types<'a>,
    /// The messages that enclose the current field.
    open: Vec<&'a str>,
    /// Those of them that were found within themselves.
    met_again: HashSet<&'a str>,
}

impl<'a> Converter<'a> {
    fn fields(&mut self, walk: &mut Walk, message: &'a Message<'a>) -> Result<Vec<Column>> {
        self.open.push(&message.name);
        let mut indices = 0..;
        let columns = walk.columns(&message.proto.field, FieldDescriptorProto::name, |walk, name, field| {
            let place = [&message.place[..], &[FIELD, indices.next().unwrap_or_default()]].concat();
            let lines = self.types.comments.get(&(message.file, place)).into_iter().flat_map(|text| text.lines());
            let comment = lines.map(|line| line.trim_start_matches(['*', '/']).trim()).join(" ");
            Ok(commented(walk.field(name, |walk| self.field(walk, message, field))?, Some(&comment)))
        });
        self.open.pop();
        columns
    }

    /// The column for a field. One that is never null on the wire may be `NOT NULL` in the table, but need not be.
    fn field(&mut self, walk: &mut Walk, owner: &'a Message<'a>, field: &FieldDescriptorProto) -> Result<Column> {
        let message = self.types.resolve(&owner.name, field.type_name()).and_then(|it| self.types.messages.get(&it));
        let mut child = |name: &str, owner: &'a Message<'a>, field: &FieldDescriptorProto| {
            walk.field(name, |walk| self.value(walk, owner, field)).map(Column::or_required)
        };
        Ok(match field.label() {
            Label::Repeated => match message.filter(|it| is_map_entry(it.proto)).map(|it| (it, &it.proto.field[..])) {
                Some((entry, [key, value])) => {
                    let key = child("key", entry, key)?.with_required(true);
                    typed(Type::Map(Box::new([key, child("value", entry, value)?]))).or_required()
                }
                _ => typed(Type::List(Box::new(child("element", owner, field)?))).or_required(),
            },
            Label::Required => self.value(walk, owner, field)?.with_required(true),
            Label::Optional => {
                let may_be_absent = !self.types.is_proto3[owner.file]
                    || field.proto3_optional()
                    || field.oneof_index.is_some()
                    || message.is_some();
                let column = self.value(walk, owner, field)?;
                if may_be_absent { column } else { column.or_required() }
            }
        })
    }

    fn value(&mut self, walk: &mut Walk, owner: &Message, field: &FieldDescriptorProto) -> Result<Column> {
        let Some(name) = &field.type_name else { return Ok(typed(scalar(field.r#type()))) };
        let Some(full_name) = self.types.resolve(&owner.name, name) else {
            return Err(walk.fault(match &self.types.missing[..] {
                [] => format!("has the type {name}, which is not defined. Import its file."),
                missing => format!(
                    "has the type {name}, which is not defined, and these imports were not found: {}. \
                     Put them beside the file, or in a folder above it.",
                    missing.iter().sorted().join(", ")
                ),
            }));
        };
        let Some(message) = self.types.messages.get(&full_name) else { return Ok(typed(Type::String)) };
        Ok(match (full_name.strip_prefix("google.protobuf."), &message.proto.field[..]) {
            (Some("Timestamp"), _) => typed(Type::Timestamptz).or_types([Type::TimestamptzNs]),
            (Some("Struct" | "Value" | "ListValue"), _) => typed(Type::String).or_types([Type::Variant]),
            (Some(wrapper), [value]) if wrapper.ends_with("Value") => typed(scalar(value.r#type())),
            (_, []) => walk.untyped(format_args!("is the message {name}, which has no fields. Give it one.")),
            _ if self.open.contains(&&*full_name) => {
                self.met_again.insert(&message.name);
                walk.recursive(message.proto.name())
            }
            _ => {
                let column = typed(Type::Struct(self.fields(walk, message)?));
                let is_recursive = self.met_again.remove(&*full_name);
                if is_recursive { walk.enclosing_itself(message.proto.name(), column) } else { column }
            }
        })
    }
}

fn scalar(ty: Scalar) -> Type {
    match ty {
        Scalar::Bool => Type::Boolean,
        Scalar::Int32 | Scalar::Sint32 | Scalar::Sfixed32 => Type::Int,
        Scalar::Int64 | Scalar::Sint64 | Scalar::Sfixed64 | Scalar::Uint32 | Scalar::Fixed32 => Type::Long,
        Scalar::Uint64 | Scalar::Fixed64 => Type::Decimal { precision: 20, scale: 0 },
        Scalar::Float => Type::Float,
        Scalar::Double => Type::Double,
        Scalar::Bytes | Scalar::Message | Scalar::Group => Type::Binary,
        Scalar::String | Scalar::Enum => Type::String,
    }
}
