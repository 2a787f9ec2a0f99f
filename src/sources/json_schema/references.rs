//! Follows `$ref`, within a file and to files beside it. A URL is only a name: nothing is fetched from it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use percent_encoding::percent_decode_str;
use referencing::{Draft, Registry, Resolved, Resolver, Retrieve, Uri, uri};
use serde_json::{Value, json};
use url::Url;

use super::Document;
use crate::error::{Error, Result};
use crate::sources::folder::Folder;
use crate::sources::{json, yaml};
use crate::table::io::redact;

pub(super) struct References<'a> {
    registry: Registry<'a>,
    files: Arc<Files>,
}

impl<'a> References<'a> {
    /// Reads every file that is referred to. One that cannot be had is an error only where a column needs it.
    pub fn of(root: &'a Value, folder: &Arc<Folder>) -> Result<Self> {
        let mut own = Url::parse("file:///").map_err(not_valid)?;
        if let Ok(mut path) = own.path_segments_mut() {
            path.extend(folder.path()).push(&folder.file_name);
        }
        let id = root["$id"].as_str().or(root["id"].as_str()).and_then(|id| own.join(id).ok());
        let files = Arc::new(Files { folder: folder.clone(), own, id, failures: Mutex::default() });
        let registry = Registry::new().retriever(files.clone() as Arc<dyn Retrieve>).draft(draft(root));
        let registry = registry.add(files.own.as_str(), draft(root).create_resource_ref(root));
        Ok(Self { registry: registry.and_then(|registry| registry.prepare()).map_err(not_valid)?, files })
    }

    /// The resolver of the references in `root`.
    pub fn of_root(&self, root: &Value) -> Result<Resolver<'_>> {
        let resolver = self.registry.resolver(uri::from_str(self.files.own.as_str()).map_err(not_valid)?);
        resolver.in_subresource(draft(root).create_resource_ref(root)).map_err(not_valid)
    }

    /// Looks up a reference. The error continues "Column x ".
    pub fn follow<'r>(&self, resolver: &Resolver<'r>, reference: &str) -> Result<Resolved<'r>, String> {
        // Singer's schemas end so for a whole file.
        let reference = reference.strip_suffix('/').filter(|rest| rest.ends_with('#')).unwrap_or(reference);
        let file = reference.split('#').next().unwrap_or_default();
        let address = resolver.resolve_uri(&resolver.base_uri().borrow(), file).ok();
        let failures = self.files.failures.lock().unwrap_or_else(PoisonError::into_inner);
        let shown = redact(reference);
        match address.and_then(|address| failures.get(address.as_str())) {
            Some(why) => Err(format!("refers to {shown}. {why}")),
            None => {
                resolver.lookup(reference).map_err(|_| format!("refers to {shown}, which is not defined. Define it."))
            }
        }
    }
}

fn not_valid(why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("It is not a valid JSON Schema: {why}"))
}

/// The draft of a schema. One whose `$schema` is its author's own is read as the latest.
fn draft(root: &Value) -> Draft {
    match Draft::default().detect(root) {
        Draft::Unknown => Draft::default(),
        draft => draft,
    }
}

struct Files {
    folder: Arc<Folder>,
    /// The first file's path, and its `$id`. References are taken relative to either.
    own: Url,
    id: Option<Url>,
    /// The reason why a file could not be read, by its address.
    failures: Mutex<HashMap<String, String>>,
}

impl Files {
    fn read(&self, address: &str) -> Result<Value> {
        let relative = |url: Url| self.id.iter().chain([&self.own]).find_map(|base| base.make_relative(&url));
        let Some(path) = Url::parse(address).ok().and_then(relative) else {
            return Err(Error::Invalid("Nothing is fetched: save it beside the file, and refer to it by name.".into()));
        };
        let path = percent_decode_str(&path).decode_utf8_lossy();
        // An `$id` often lacks the file's ending.
        for path in ["", ".json", ".schema.json"].map(|ending| format!("{path}{ending}")) {
            let Some(text) = self.folder.read(&path)? else { continue };
            let Document(mut schema) = if path.ends_with(".yaml") || path.ends_with(".yml") {
                yaml::load(&text, "valid YAML")?
            } else {
                json::parse(&json::without_comments(&text))?
            };
            if Draft::default().detect(&schema) == Draft::Unknown
                && let Some(schema) = schema.as_object_mut()
            {
                schema.remove("$schema");
            }
            return Ok(schema);
        }
        Err(Error::Invalid(format!("There is no file {} beside it. Put it there.", redact(&path))))
    }
}

impl Retrieve for Files {
    fn retrieve(&self, address: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let read = self.read(address.as_str());
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        match read {
            Err(why) if failures.len() >= 100 => Err(why.into()),
            Err(why) => {
                failures.insert(address.to_string(), why.to_string());
                Ok(json!({}))
            }
            Ok(schema) => Ok(schema),
        }
    }
}
